"""The walls of a board that lives in the state: how they are generated, and how cells are counted.

A released board never changes, so neither may any draw here. A board is made at each reset, so it
is kept small: its *rows* take one word of the state each. A *spot* is a cell's `32 * y + x`.
"""

from typing import Any, Protocol

import numpy as np

from gridnoise_gym.kernels.hashing import absorb
from gridnoise_gym.kernels.jit import Array, inline

MIN_SIDE, MAX_SIDE = 5, 31
N_SPOTS = 32 * 32
MAZE_ROOT = np.uint64(int.from_bytes(b"gn-mazes"))

# A row's word has a bit for each open cell. Above those it counts the open cells of the earlier
# rows, and the even ones among them: those whose row and column sum to an even number.
OPEN, ALL_BEFORE, EVEN_BEFORE = 2**32 - 1, 32, 48
EVEN_COLUMNS = 0x55555555
_COUNT = 2**15 - 1
_ALL_OPEN = 0o777


class Walled(Protocol):
    """The `rules` of a game whose states hold the rows of their board, from `first_row` on."""

    @property
    def height(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def first_row(self) -> int: ...


def _may_become_wall(pattern: int) -> bool:
    """Return whether the centre of a 3 x 3 square may become a wall, given its open cells.

    It must narrow an open 2 x 2 square, and the ways through the centre must go on around it. So
    a board stays connected, and never loses a loop.
    """
    ring = [pattern >> bit & 1 for bit in (1, 2, 5, 8, 7, 6, 3, 0, 1)]  # clockwise from north
    n_squares = sum(all(ring[k : k + 3]) for k in range(0, 8, 2))
    return bool(pattern >> 4 & 1 and n_squares and sum(ring[:8:2]) - n_squares <= 1)


_MAY_BECOME_WALL = np.array([_may_become_wall(pattern) for pattern in range(512)], np.int8)


def rows_of(is_open: Array) -> Array:
    """Pack the flags `is_open[y, x]` into a word for each row."""
    return np.asarray(is_open @ (1 << np.arange(is_open.shape[1])))


def open_cells(maze: Walled, state: Array) -> Array:
    """Return by `[y, x]` whether each cell of a state's board is not a wall."""
    rows = state[maze.first_row :][: maze.height, None]
    return np.asarray(rows >> np.arange(maze.width) & 1, bool)


@inline
def room_on(height: int, width: int) -> int:
    """Return how many things a generated board has room for, with the player among them."""
    return (height - 2) * (width - 2) // 2


@inline
def count_bits(bits: int) -> int:
    """Count the bits that are set in a 32-bit number."""
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    return ((bits + (bits >> 4) & 0x0F0F0F0F) * 0x01010101 & OPEN) >> 24


@inline
def row_of(maze: Walled, state: Array, y: int) -> int:
    """Return the word of one row of a state's board."""
    return int(state[np.uint64(maze.first_row + y)])


@inline
def around(rows: Array, y: Any, x: Any) -> int:
    """Return the open cells of the 3 x 3 square around a cell, as nine bits in reading order."""
    above, level, below = rows[np.uint32(y - 1)], rows[np.uint32(y)], rows[np.uint32(y + 1)]
    return int(above >> x - 1 & 7 | (level >> x - 1 & 7) << 3 | (below >> x - 1 & 7) << 6)


@inline
def draw_below(board: int, draw: int, n: int) -> Any:
    """Return the random number below `n` that a numbered board gets in its draw number `draw`."""
    bits = absorb(absorb(MAZE_ROOT, board), draw)
    return (bits >> np.uint64(32)) * np.uint64(n) >> np.uint64(32)


@inline
def grow_walls(maze: Walled, board: int, least_open: int, rows: Array, order: Array) -> int:
    """Generate the walls of a numbered board into `rows`, leaving at least `least_open` cells open.

    `order` gets the spots of all inner cells in a random order. Return how many those are, which
    is also the number of draws that were used.
    """
    size = 0
    rows[0] = rows[maze.height - 1] = order[0] = 0
    for y in range(1, maze.height - 1):
        rows[y] = (1 << maze.width - 1) - 2
        for x in range(1, maze.width - 1):
            place = draw_below(board, size, size + 1)
            order[np.uint32(size)] = order[place]
            order[place] = 32 * y + x
            size += 1
    # Some pillars come first, and each makes a loop. Then walls grow until the ways are narrow.
    spare = at_first = size - least_open
    for k in range(size):
        if 3 * k > size and spare < at_first:
            break
        y, x = order[k] >> 5, order[k] & 31
        is_wall = int(around(rows, y, x) == _ALL_OPEN)
        rows[np.uint32(y)] ^= is_wall << x
        spare -= is_wall
    for k in range(size):
        y, x = order[k] >> 5, order[k] & 31
        is_wall = _MAY_BECOME_WALL[np.uint32(around(rows, y, x))] & (spare > 0)
        rows[np.uint32(y)] ^= is_wall << x
        spare -= is_wall
    return size


@inline
def add_counts(rows: Array, height: int) -> None:
    """Store in each row's word how many open cells lie above it, in all and of the even colour."""
    n_open = n_even = 0
    for y in range(height):
        row = rows[y]
        rows[y] = row | n_open << ALL_BEFORE | n_even << EVEN_BEFORE
        n_open += count_bits(row)
        n_even += count_bits(row & EVEN_COLUMNS << (y & 1))


@inline
def count_above(row: int, by_colour: bool, colour: int) -> int:
    """Return how many open cells lie above a row of the board, from the counts in its word.

    With `by_colour`, only cells of the chessboard colour `colour` count, where 0 is even.
    """
    every, even = row >> ALL_BEFORE & _COUNT, row >> EVEN_BEFORE
    # No conditional on the colour: it would be a branch that is hard to predict.
    return even ^ (even ^ every - even) & -colour if by_colour else every


@inline
def rank_in(row: int, x: int) -> int:
    """Return how many open cells come before column `x` of a row, in reading order."""
    return count_above(row, False, 0) + count_bits(row & (1 << x) - 1)


@inline
def find_open(
    maze: Walled, rows: Array, rank: int, by_colour: bool, colour: int
) -> tuple[int, int]:
    """Return the `y` and `x` of the open cell that has `rank` open cells before it in `rows`.

    With `by_colour`, only cells of the chessboard colour `colour` count, where 0 is even.
    """
    y = 0
    for later in range(1, maze.height - 1):
        y += count_above(rows[np.uint64(later)], by_colour, colour) <= rank
    row = rows[np.uint64(y)]
    bits = row & (EVEN_COLUMNS << (y + colour & 1) if by_colour else OPEN)
    skipped = rank - count_above(row, by_colour, colour)
    for k in range(maze.width - 3):  # a count that never varies spares a branch
        bits &= bits - (k < skipped)
    return y, count_bits((bits & -bits) - 1)
