"""Pacman's `"egocentric"` observation: square planes with Pacman at their centre."""

from typing import Any

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.interface import implements
from gridnoise_gym.kernels.jit import Array, inline
from gridnoise_gym.tasks.mazes.views import clear_all_but_walls, is_in_view
from gridnoise_gym.tasks.pacman import numbering, places
from gridnoise_gym.tasks.pacman.board import CELL, SCARED_STEPS, Board
from gridnoise_gym.tasks.pacman.observations import steps_scared

# Only boards with capsules have the last three of these planes.
WALLS, FOOD, GHOSTS, CAPSULES, SCARED_GHOSTS, SCARED_TIME = range(6)


def plane_highs(board: Any) -> tuple[int, ...]:
    """Return the largest value in each plane of the centred view, for a `Board` or a `Maze`."""
    ghosts = max(numbering.count_ghosts(board), 1)
    if numbering.has_capsules(board):
        return 1, 1, ghosts, 1, ghosts, SCARED_STEPS
    return 1, 1, ghosts


@implements(task.observe_centred, Board)
def _observe_centred(board: Board, state: Array, out: Array) -> None:
    side, corner = out.shape[1], board.cells[len(board.cells) - 1]
    top, left = corner_of_view(board, state, side)
    for y in range(top, top + side):
        for x in range(left, left + side):
            is_inside = 0 <= y <= corner.y and 0 <= x <= corner.x
            wall = board.walls[y * (corner.x + 1) + x] if is_inside else 1
            out[WALLS, y - top, x - left] = wall
    write_things(board, state, out)


@inline
def corner_of_view(board: Any, state: Array, side: int) -> tuple[int, int]:
    """Return the board's row and column of the top left cell of a view that is centred on Pacman.

    The view is `side` cells wide. Both numbers can be negative.
    """
    centre = board.cells[np.uint64(state[CELL])]
    return centre.y - side // 2, centre.x - side // 2


@inline
def write_things(board: Any, state: Array, out: Array) -> None:
    """Write the food, the capsules and the ghosts into their planes of the centred view."""
    side = out.shape[1]
    clear_all_but_walls(out)
    top, left = corner_of_view(board, state, side)
    for item in range(len(board.item_cells)):
        y, x, is_seen = _place(board, places.item_cell(board, state, item), top, left, side)
        plane = FOOD if item < board.n_food else CAPSULES
        out[plane, y, x] |= is_seen & numbering.has_item(board, state, item)
    for ghost in range(numbering.count_ghosts(board)):
        y, x, is_seen = _place(board, state[CELL + 1 + ghost], top, left, side)
        out[GHOSTS, y, x] += is_seen
        if numbering.has_capsules(board) and is_seen and steps_scared(state, ghost):
            out[SCARED_GHOSTS, y, x] += 1
            out[SCARED_TIME, y, x] = steps_scared(state, ghost)


@inline
def _place(board: Any, cell: int, top: int, left: int, side: int) -> tuple[Any, Any, int]:
    """Return a board cell's row and column in Pacman's centred view, and 1 to say that it is seen.

    Return three zeros if the cell lies outside the view. Callers write in either case, since a
    branch here would be hard to predict.
    """
    record = board.cells[np.uint64(cell)]
    y, x = record.y - top, record.x - left
    is_seen = is_in_view(y, x, side)
    return np.uint64(y * is_seen), np.uint64(x * is_seen), is_seen
