"""What the observations of all games on mazes share: their walls, and the centred view's frame."""

import numpy as np

from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.kernels.memory import copy_bytes
from gridnoise_gym.tasks.mazes.walls import OPEN, Walled, row_of

_BYTES_OF_BITS = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little")


@inline
def start_grid(maze: Walled, state: Array, out: Array) -> None:
    """Begin a `"grid"` observation with the walls in its first plane and zeros elsewhere."""
    for i in range(len(out)):
        out[i] = 0
    whole_row = (1 << maze.width) - 1
    for y in range(maze.height):  # what spills into the next row is zeros
        walls = ~row_of(maze, state, y) & whole_row
        copy_bytes(out, y * maze.width, _BYTES_OF_BITS, 8 * (walls & 255), 8)
        for x in range(8, maze.width, 8):
            copy_bytes(out, y * maze.width + x, _BYTES_OF_BITS, 8 * (walls >> x & 255), 8)


@inline
def start_flags(maze: Walled, state: Array, first: int, out: Array) -> None:
    """Fill a `"vector"` observation from `first` on: a flag for each wall cell, and then zeros."""
    for y in range(maze.height):
        row, begin = ~row_of(maze, state, y), np.uint64(first + y * maze.width)
        for x in range(maze.width):
            out[begin + np.uint64(x)] = row >> x & 1
    for i in range(np.uint64(first + maze.height * maze.width), np.uint64(len(out))):
        out[i] = 0


@inline
def write_centred_walls(maze: Walled, state: Array, top: int, left: int, out: Array) -> None:
    """Write the first plane of a centred view whose top left cell is at `top` and `left`.

    A few bytes may spill into the second plane, so clear that afterwards.
    """
    side = out.shape[1]
    for y in range(side):
        # The first and the last row are walls, as is everything beyond them.
        row = row_of(maze, state, min(max(top + y, 0), maze.height - 1)) & OPEN
        walls = ~(row << max(-left, 0) >> max(left, 0))
        for x in range(0, side, 8):
            copy_bytes(out, y * side + x, _BYTES_OF_BITS, 8 * (walls >> x & 255), 8)


@inline
def clear_all_but_walls(out: Array) -> None:
    """Set all planes of a centred view to zero, except for the first."""
    side, flat = out.shape[1], out.flat
    for i in range(np.uint64(side * side), np.uint64(out.size)):
        flat[i] = 0


@inline
def is_in_view(y: int, x: int, side: int) -> int:
    """Return 1 if a row and a column, counted from a view's corner, lie inside it, and else 0."""
    return int((np.uint64(y) < np.uint64(side)) & (np.uint64(x) < np.uint64(side)))


@kernel
def mark_walls(maze: Walled, states: Array, codes: Array) -> None:
    """Give each wall cell a code that says which cells around it are walls, to pick its tile.

    The code takes the bits from 48 on, and leaves the lower ones to the game.
    """
    for i in range(len(states)):
        for y in range(maze.height):
            rows = 0, 0, 0
            for near in range(y - 1, y + 2):
                inside = 0 <= near < maze.height
                walls = ~row_of(maze, states[i], near) & (1 << maze.width) - 1 if inside else 0
                rows = rows[1], rows[2], walls << 1
            for x in range(maze.width):
                pattern = rows[0] >> x & 7 | (rows[1] >> x & 7) << 3 | (rows[2] >> x & 7) << 6
                codes[i, y * maze.width + x] = (pattern >> 4 & 1) * pattern << 48
