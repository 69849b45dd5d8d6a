"""Pacman's rules on a board that lives in the state: its places, its start and its observations."""

from typing import Any

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import below, uniform
from gridnoise_gym.kernels.dispatch import implementations, implements
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel, short_kernel
from gridnoise_gym.kernels.memory import copy_bytes
from gridnoise_gym.tasks.pacman import centred, numbering, observations, places, rules
from gridnoise_gym.tasks.pacman.board import ANY_COLOUR, CELL, NO_ITEM, Board
from gridnoise_gym.tasks.pacman.generator import (
    ALL_BEFORE,
    EVEN_BEFORE,
    EVEN_COLUMNS,
    OPEN,
    Maze,
    count_bits,
    finish_board,
    generate,
    lowest_bit,
)

N_BLOCKS = 3  # their sizes follow the rows in a state, and the board's number ends it
_COUNT = 2**15 - 1
_BYTES_OF_BITS = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little")

for _stub in (
    task.step,
    task.land,
    task.status,
    task.count_targets,
    task.pose_number,
    task.encode,
):
    implements(_stub, Maze)(implementations[_stub][Board])


@implements(task.start, Maze)
def _start(maze: Maze, state: Array, stream: Record) -> None:
    k = _weighted(stream, maze.ends) if len(maze.ends) else below(stream, maze.count)
    if len(maze.starts):
        for field in range(len(state)):
            state[field] = maze.starts[np.uint64(k), field]
    else:
        _start_on(maze, maze.listed[k] if len(maze.listed) else maze.start + k * maze.stride, state)


@inline
def _weighted(stream: Record, ends: Array) -> int:
    """Draw a random position in a list, given the cumulative probabilities `ends`."""
    draw, low, high = uniform(stream), 0, len(ends) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if draw < ends[middle] else (middle + 1, high)
    return low


@inline
def _start_on(maze: Any, board: int, state: Array) -> None:
    """Generate a numbered board, and set `state` to the start of an episode on it."""
    generate(maze, board, state)
    _begin(maze, state)


@short_kernel
def start_laid_out(maze: Any, board: int, state: Array) -> None:
    """Start an episode in a state that already holds its walls, start cells and food."""
    finish_board(maze, board, state)
    _begin(maze, state)


@inline
def _begin(maze: Any, state: Array) -> None:
    rules.set_up(maze, state)
    for block in range(N_BLOCKS):
        size = 1
        for mover in range(len(maze.homes)):
            size *= places.block_choices(maze, state, block, mover)
        state[maze.first_row + maze.height + block] = size


start_on = short_kernel(_start_on)


@inline
def _row(maze: Maze, state: Array, y: int) -> int:
    return int(state[np.uint64(maze.first_row + y)])


@inline
def _exits(maze: Maze, state: Array, cell: int) -> int:
    return int(state[np.uint64(maze.first_exits + (cell >> 4))] >> 4 * (cell & 15) & 15)


@implements(task.is_open, Maze)
def _is_open(maze: Maze, state: Array, action: int) -> bool:
    return bool(_exits(maze, state, state[CELL]) >> action & 1)  # no look at a cell's record


@implements(places.cell_of, Maze)
def _cell_of(maze: Maze, state: Array, mover: int) -> Record:
    cell = state[CELL + mover]
    return maze.cells[np.uint64(_exits(maze, state, cell) * maze.height * maze.width + cell)]


@implements(places.rank_of, Maze)
def _rank_of(maze: Maze, state: Array, mover: int) -> int:
    cell = maze.cells[np.uint64(state[CELL + mover])]
    row = _row(maze, state, cell.y)
    return (row >> ALL_BEFORE & _COUNT) + count_bits(row & (1 << cell.x) - 1)


@implements(places.home_of, Maze)
def _home_of(maze: Maze, state: Array, mover: int) -> int:
    return int(state[np.uint64(maze.first_home + mover)])


@implements(places.item_cell, Maze)
def _item_cell(maze: Maze, state: Array, item: int) -> int:
    return int(state[np.uint64(maze.first_food + item)])


@implements(places.item_under_pacman, Maze)
def _item_under_pacman(maze: Maze, state: Array) -> int:
    found = NO_ITEM
    for item in range(maze.n_food):
        found = item if state[np.uint64(maze.first_food + item)] == state[CELL] else found
    return found


@inline
def _colour(maze: Any, state: Array, block: int, mover: int) -> int:
    """Return the chessboard colour, 0 or 1, of the cells on which some jumps put Pacman or a ghost.

    With `block` 0 that is the colour of the cell where `mover` starts, and with 1 the other colour.
    """
    home = maze.cells[np.uint64(places.home_of(maze, state, mover))]
    return int(home.x + home.y + block & 1)


@inline
def _count_before(row: int, block: int, colour: int) -> int:
    """Return how many open cells lie above a row of the board, from counts packed into `row`.

    Only cells of the chessboard colour `colour` count, unless `block` is `ANY_COLOUR`.
    """
    every, even = row >> ALL_BEFORE & _COUNT, row >> EVEN_BEFORE
    # No conditional on the colour: it would be a branch that is hard to predict.
    return every if block == ANY_COLOUR else even ^ (even ^ every - even) & -colour


@implements(places.block_choices, Maze)
def _block_choices(maze: Maze, state: Array, block: int, mover: int) -> int:
    last_row = _row(maze, state, maze.height - 1)
    return _count_before(last_row, block, _colour(maze, state, block, mover))


@implements(places.block_size, Maze)
def _block_size(maze: Any, state: Array, block: int) -> int:
    return int(state[np.uint64(maze.first_row + maze.height + block)])


@implements(places.block_cell, Maze)
def _block_cell(maze: Maze, state: Array, block: int, mover: int, choice: int) -> int:
    colour, y = _colour(maze, state, block, mover), 0
    for later in range(1, maze.height - 1):
        y += _count_before(_row(maze, state, later), block, colour) <= choice
    row = _row(maze, state, y)
    bits = row & (OPEN if block == ANY_COLOUR else EVEN_COLUMNS << (y + colour & 1))
    skipped = choice - _count_before(row, block, colour)
    for k in range(maze.width - 3):  # a count that never varies spares a branch
        bits &= bits - (k < skipped)
    return y * maze.width + lowest_bit(bits)


@implements(task.observe_grid, Maze)
def _observe_grid(maze: Maze, state: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0
    whole_row = (1 << maze.width) - 1
    for y in range(maze.height):  # what spills into the next row is zeros
        walls = ~_row(maze, state, y) & whole_row
        copy_bytes(out, y * maze.width, _BYTES_OF_BITS, 8 * (walls & 255), 8)
        for x in range(8, maze.width, 8):
            copy_bytes(out, y * maze.width + x, _BYTES_OF_BITS, 8 * (walls >> x & 255), 8)
    observations.write_planes(maze, state, maze.height * maze.width, out)


@implements(task.observe_centred, Maze)
def _observe_centred(maze: Maze, state: Array, out: Array) -> None:
    side = out.shape[1]
    top, left = centred.corner_of_view(maze, state, side)
    for y in range(side):  # what spills into the next row or plane is overwritten later
        # The first and the last row are walls, as is everything beyond them.
        row = _row(maze, state, min(max(top + y, 0), maze.height - 1)) & OPEN
        walls = ~(row << max(-left, 0) >> max(left, 0))
        for x in range(0, side, 8):
            copy_bytes(out, y * side + x, _BYTES_OF_BITS, 8 * (walls >> x & 255), 8)
    centred.write_things(maze, state, out)


@implements(task.observe_vector, Maze)
def _observe_vector(maze: Any, state: Array, out: Array) -> None:
    observations.write_positions(maze, state, out)
    walls, area = 2 * len(maze.homes), maze.height * maze.width
    for y in range(maze.height):
        row, first = ~_row(maze, state, y), np.uint64(walls + y * maze.width)
        for x in range(maze.width):
            out[first + np.uint64(x)] = row >> x & 1
    for i in range(np.uint64(walls + area), np.uint64(len(out))):
        out[i] = 0
    for item in range(maze.n_food):
        cell = places.item_cell(maze, state, item)
        out[walls + area + cell] = numbering.has_item(maze, state, item)


@kernel
def mark_walls(maze: Maze, states: Array, codes: Array) -> None:
    """Give each wall cell a code that says which cells around it are walls, to pick its tile."""
    for i in range(len(states)):
        for y in range(maze.height):
            rows = 0, 0, 0
            for near in range(y - 1, y + 2):
                inside = 0 <= near < maze.height
                walls = ~_row(maze, states[i], near) & (1 << maze.width) - 1 if inside else 0
                rows = rows[1], rows[2], walls << 1
            for x in range(maze.width):
                pattern = rows[0] >> x & 7 | (rows[1] >> x & 7) << 3 | (rows[2] >> x & 7) << 6
                codes[i, y * maze.width + x] = (pattern >> 4 & 1) * pattern << 48
