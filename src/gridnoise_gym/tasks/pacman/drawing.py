"""Pacman as text and as pixels."""

from typing import Any

import numpy as np

from gridnoise_gym.kernels.jit import Array, kernel
from gridnoise_gym.tasks import bits, drawing
from gridnoise_gym.tasks.drawing import Canvas, Colour, Pen
from gridnoise_gym.tasks.grid import DX, DY
from gridnoise_gym.tasks.pacman import places
from gridnoise_gym.tasks.pacman.board import CAPSULE, CELL, FOOD, PACMAN, SCARED_STEPS, Board
from gridnoise_gym.tasks.pacman.numbering import count_ghosts, first_item_word, has_item
from gridnoise_gym.tasks.pacman.observations import steps_scared

_PUPIL: Colour = (24, 40, 140)
_GHOST_COLOURS: tuple[Colour, ...] = (
    drawing.RED,
    (255, 150, 215),
    (56, 220, 235),
    (255, 160, 60),
    drawing.GREEN,
    (175, 115, 255),
    (190, 195, 205),
    (176, 122, 84),
)


def _items_left(board: Board, state: Array) -> tuple[Array, Array]:
    """Return the cells that still hold food, and those that still hold a capsule."""
    items = bits.items_left(state, first_item_word(board))
    cells, is_food = board.item_cells[items], items < board.n_food
    return cells[is_food], cells[~is_food]


def _ghost_cells(board: Board, state: Array) -> list[int]:
    return list(state[CELL + 1 : first_item_word(board)])


def write_symbols(board: Board, state: Array, symbols: Array) -> None:
    """Write the text symbols of Pacman, the ghosts and the remaining items into `symbols`.

    They are the layout's symbols, with `S` for a scared ghost and `X` for Pacman on a ghost's cell.
    """
    food, capsules = _items_left(board, state)
    symbols[food], symbols[capsules] = FOOD, CAPSULE
    ghosts = _ghost_cells(board, state)
    for ghost, cell in enumerate(ghosts):
        symbols[cell] = "S" if steps_scared(state, ghost) else "G"
    symbols[state[CELL]] = "X" if state[CELL] in ghosts else PACMAN


def draw_pixels(board: Board, state: Array, canvas: Canvas, facing: int) -> None:
    """Draw Pacman, the ghosts and the items on a canvas, so that none hides another."""
    food, capsules = _items_left(board, state)
    canvas.stamp(food, drawing.paint_dot, 0.09, drawing.CREAM)
    canvas.stamp(capsules, drawing.paint_dot, 0.22, drawing.CREAM)

    pacman, ghosts = state[CELL], _ghost_cells(board, state)
    canvas.stamp(pacman, drawing.paint_eater, DX[facing], DY[facing], drawing.YELLOW)
    for cell in set(ghosts):
        here = [ghost for ghost, other in enumerate(ghosts) if other == cell]
        looks = tuple((_GHOST_COLOURS[ghost], steps_scared(state, ghost)) for ghost in here)
        canvas.stamp(cell, _paint_ghosts, looks)
        for items, radius in ((food, 0.07), (capsules, 0.12)):
            if cell in items:
                canvas.stamp(cell, drawing.paint_dot, radius, drawing.CREAM, 0.66)
    if pacman in ghosts:
        canvas.stamp(pacman, _paint_clash)


@kernel
def mark_cells(board: Any, states: Array, codes: Array) -> None:
    """Give each cell of each state a code for what is on it, so that its tile can be reused.

    A code has one bit each for food, a capsule and Pacman, then two bits for each ghost, and above
    those the timer of scared ghosts.
    """
    for i in range(len(states)):
        state, out = states[i], codes[i]
        for item in range(len(board.item_cells)):
            cell = places.item_cell(board, state, item)
            out[cell] = has_item(board, state, item) << (item >= board.n_food)
        out[state[CELL]] |= 4
        for ghost in range(count_ghosts(board)):
            steps = steps_scared(state, ghost)
            out[state[CELL + 1 + ghost]] |= (2 if steps else 1) << 3 + 2 * ghost | steps << 32


def _paint_clash(pen: Pen) -> None:
    """Paint sparks in the corners of a cell that Pacman shares with a ghost."""
    for x, y in ((0, 0), (0, 1), (1, 0), (1, 1)):
        dx, dy = 0.5 - x, 0.5 - y
        points = [(x, y), (x + 0.44 * dx, y + 0.2 * dy), (x + 0.2 * dx, y + 0.44 * dy)]
        pen.polygon(points, drawing.YELLOW)


def _paint_ghosts(pen: Pen, looks: tuple[tuple[Colour, int], ...]) -> None:
    """Paint the ghosts on one cell as a single body, with an upright stripe for each."""
    left, width = 0.1, 0.8
    for stripe, (colour, steps) in enumerate(looks):
        body = _scared_colour(steps) if steps else colour
        begin, end = (left + width * k / len(looks) for k in (stripe, stripe + 1))
        xs = np.linspace(begin, end, 49)
        across = (xs - left) / width
        top = 0.48 - 0.4 * np.sqrt(np.maximum(0, 1 - (2 * across - 1) ** 2))
        hem = 0.87 + 0.05 * np.cos(6 * np.pi * across)
        pen.polygon([*zip(xs, top, strict=True), *zip(xs[::-1], hem[::-1], strict=True)], body)
        # A scared ghost keeps its own colour on its hem.
        pen.polygon([(begin, 0.76), (end, 0.76), *zip(xs[::-1], hem[::-1], strict=True)], colour)
    all_scared = all(steps for _, steps in looks)
    for x in (0.35, 0.65):
        pen.disc(x, 0.42, 0.07 if all_scared else 0.115, drawing.WHITE)
        pen.disc(
            x, 0.44, 0.03 if all_scared else 0.06, drawing.BACKGROUND if all_scared else _PUPIL
        )


def _scared_colour(steps: int) -> Colour:
    """Return the colour of a scared ghost: a blue that pales as its time runs out."""
    gone = SCARED_STEPS - steps
    return 40 + 3 * gone, 70 + 3 * gone, 255
