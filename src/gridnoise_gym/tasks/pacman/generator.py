"""Pacman's boards from their numbers. A released board never changes."""

from typing import NamedTuple

import numpy as np

from gridnoise_gym.kernels.jit import Array, inline
from gridnoise_gym.kernels.memory import on_stack
from gridnoise_gym.tasks.mazes.walls import N_SPOTS, add_counts, around, grow_walls

GHOST_DISTANCE, FOOD_DISTANCE = 3, 2  # from Pacman at the start, by rows plus columns


class Maze(NamedTuple):
    """The `rules` of Pacman on generated boards. `Board` has the first seven fields too.

    Saved states hold a hash of this class's name and of its values, in their order.
    """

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
    # These are the fields of a `Pool`.
    listed: Array
    start: int
    stride: int
    count: int  # type: ignore[assignment]
    starts: Array
    ends: Array


_EXITS = np.array(
    [sum((bits >> at & 1) << way for way, at in enumerate((1, 7, 5, 3))) for bits in range(512)],
    np.int8,
)


@inline
def generate(maze: Maze, board: int, state: Array) -> None:
    """Generate the walls, the movers and the food of a numbered board, into `state`."""
    rows, order = state[maze.first_row :], on_stack(N_SPOTS, np.int64)
    size = grow_walls(maze, board, len(maze.homes) + maze.n_food, rows, order)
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
    add_counts(rows, maze.height)
    state[len(state) - 1] = board


@inline
def _note_exits(maze: Maze, rows: Array, state: Array) -> None:
    for word in range(maze.first_exits, maze.first_row):
        state[np.uint64(word)] = 0
    for y in range(1, maze.height - 1):
        for x in range(1, maze.width - 1):
            cell, exits = y * maze.width + x, np.int64(_EXITS[np.uint32(around(rows, y, x))])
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
