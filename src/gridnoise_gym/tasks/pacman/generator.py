"""Boards from their numbers. A released board never changes, so neither may any draw here.

A board is made at each reset, so it is kept small: a word of the state for each row.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels.hashing import absorb
from gridnoise_gym.kernels.jit import Array, inline
from gridnoise_gym.kernels.memory import on_stack

MIN_SIDE, MAX_SIDE = 5, 31
MAZE_ROOT = np.uint64(int.from_bytes(b"gn-mazes"))
GHOST_DISTANCE, FOOD_DISTANCE = 3, 2  # from Pacman at the start, by rows plus columns

# A row's word has a bit for each open cell. Above those it counts the open cells of the earlier
# rows, and the even ones among them: those whose row and column sum to an even number.
OPEN, ALL_BEFORE, EVEN_BEFORE = 2**32 - 1, 32, 48
EVEN_COLUMNS = 0x55555555
_ALL_OPEN = 0o777


class Maze(NamedTuple):
    """The `rules` of Pacman on generated boards. `Board` has the first seven fields too."""

    cells: Array  # by a set of exits, and then by cell
    item_cells: Array  # only the lengths of these two are read
    homes: tuple[int, ...]
    ghost_moves: Array
    clean_states: Array
    n_food: int
    directional: bool
    height: int
    width: int
    # Where a state holds the movers' first cells, the food's cells, the exits and the rows.
    first_home: int
    first_food: int
    first_exits: int  # four bits for each cell
    first_row: int
    # The boards to draw from: `count` of `listed` or, if that is empty, of a range.
    listed: Array
    start: int
    stride: int
    count: int  # type: ignore[assignment]
    starts: Array  # the first state on each of them, unless they are generated at each reset
    ends: Array  # their cumulative probabilities, unless those are equal


def _may_become_wall(pattern: int) -> bool:
    """Return whether the centre of a 3 x 3 square may become a wall, given its open cells.

    It must narrow an open 2 x 2 square, and the ways through the centre must go on around it. So
    a board stays connected, and never loses a loop.
    """
    ring = [pattern >> bit & 1 for bit in (1, 2, 5, 8, 7, 6, 3, 0, 1)]  # clockwise from north
    n_squares = sum(all(ring[k : k + 3]) for k in range(0, 8, 2))
    return bool(pattern >> 4 & 1 and n_squares and sum(ring[:8:2]) - n_squares <= 1)


_MAY_BECOME_WALL = np.array([_may_become_wall(pattern) for pattern in range(512)], np.int8)

_EXITS = np.array(
    [sum((bits >> at & 1) << way for way, at in enumerate((1, 7, 5, 3))) for bits in range(512)],
    np.int8,
)


@inline
def count_bits(bits: int) -> int:
    """Count the bits that are set in a 32-bit number."""
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    return ((bits + (bits >> 4) & 0x0F0F0F0F) * 0x01010101 & OPEN) >> 24


@inline
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest bit that is set in a number."""
    return count_bits((bits & -bits) - 1)


@inline
def _around(rows: Array, y: Any, x: Any) -> int:
    """Return the open cells of the 3 x 3 square around a cell, as nine bits in reading order."""
    above, level, below = rows[np.uint32(y - 1)], rows[np.uint32(y)], rows[np.uint32(y + 1)]
    return int(above >> x - 1 & 7 | (level >> x - 1 & 7) << 3 | (below >> x - 1 & 7) << 6)


@inline
def generate(maze: Maze, board: int, state: Array) -> None:
    """Generate the walls, the movers and the food of a numbered board, into `state`."""
    rows, order = state[maze.first_row :], on_stack(1024, np.int64)  # of inner cells, as 32 y + x
    key, size = absorb(MAZE_ROOT, board), 0
    rows[0] = rows[maze.height - 1] = order[0] = 0
    for y in range(1, maze.height - 1):
        rows[y] = (1 << maze.width - 1) - 2
        for x in range(1, maze.width - 1):
            place = (absorb(key, size) >> np.uint64(32)) * np.uint64(size + 1) >> np.uint64(32)
            order[np.uint32(size)] = order[place]
            order[place] = 32 * y + x
            size += 1
    # Some pillars come first, and each makes a loop. Then walls grow until the ways are narrow.
    spare = at_first = size - len(maze.homes) - maze.n_food
    for k in range(size):
        if 3 * k > size and spare < at_first:
            break
        y, x = order[k] >> 5, order[k] & 31
        is_wall = int(_around(rows, y, x) == _ALL_OPEN)
        rows[np.uint32(y)] ^= is_wall << x
        spare -= is_wall
    for k in range(size):
        y, x = order[k] >> 5, order[k] & 31
        is_wall = _MAY_BECOME_WALL[np.uint32(_around(rows, y, x))] & (spare > 0)
        rows[np.uint32(y)] ^= is_wall << x
        spare -= is_wall
    _place(maze, rows, order, size, state)
    finish_board(maze, board, state)


@inline
def finish_board(maze: Maze, board: int, state: Array) -> None:
    """Complete a Pacman `state` that holds a board's walls with the data that is derived from them.

    Store the directions in which one can leave each cell, and for each row the number of open cells
    above it, in all and of one chessboard colour. Store the board's number, `board`, in the last
    field.
    """
    rows = state[maze.first_row :]
    _note_exits(maze, rows, state)
    n_open = n_even = 0
    for y in range(maze.height):
        row = rows[y]
        rows[y] = row | n_open << ALL_BEFORE | n_even << EVEN_BEFORE
        n_open += count_bits(row)
        n_even += count_bits(row & EVEN_COLUMNS << (y & 1))
    state[len(state) - 1] = board


@inline
def _note_exits(maze: Maze, rows: Array, state: Array) -> None:
    for word in range(maze.first_exits, maze.first_row):
        state[np.uint64(word)] = 0
    for y in range(1, maze.height - 1):
        for x in range(1, maze.width - 1):
            cell, exits = y * maze.width + x, np.int64(_EXITS[np.uint32(_around(rows, y, x))])
            state[np.uint64(maze.first_exits + (cell >> 4))] |= exits << 4 * (cell & 15)


@inline
def _place(maze: Maze, rows: Array, order: Array, size: int, state: Array) -> None:
    """Put Pacman, the ghosts and the food on the open cells that come last in `order`."""
    n_open = 0
    for k in range(size):
        spot = order[np.uint32(n_open)] = order[k]
        n_open += rows[np.uint32(spot >> 5)] >> (spot & 31) & 1
    pacman, n_movers = order[n_open - 1], len(maze.homes)
    for thing in range(n_movers + maze.n_food):  # the food's fields follow the homes
        least = 0 if thing == 0 else GHOST_DISTANCE if thing < n_movers else FOOD_DISTANCE
        n_open -= 1
        k = n_open
        while k and abs((order[k] >> 5) - (pacman >> 5)) + abs(order[k] % 32 - pacman % 32) < least:
            k -= 1
        cell, order[k] = (order[k] >> 5) * maze.width + order[k] % 32, order[n_open]
        # A layout numbers its ghosts, and its food, in reading order.
        field = maze.first_home + thing
        first = maze.first_food if thing >= n_movers else maze.first_home + 1
        while field > first and state[field - 1] > cell:
            state[field] = state[field - 1]
            field -= 1
        state[field] = cell
