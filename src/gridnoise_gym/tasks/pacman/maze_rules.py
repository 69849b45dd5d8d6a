"""Pacman's rules on a board that lives in the state: its places, its start and its observations."""

from typing import Any

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dispatch import implementations, implements
from gridnoise_gym.kernels.jit import Array, Record, inline, short_kernel
from gridnoise_gym.tasks.mazes.pool import STARTED, draw_board
from gridnoise_gym.tasks.mazes.views import start_flags, start_grid, write_centred_walls
from gridnoise_gym.tasks.mazes.walls import count_above, find_open, rank_in, row_of
from gridnoise_gym.tasks.pacman import centred, numbering, observations, places, rules
from gridnoise_gym.tasks.pacman.board import ANY_COLOUR, CELL, NO_ITEM, Board
from gridnoise_gym.tasks.pacman.generator import Maze, finish_board, generate

N_BLOCKS = 3  # their sizes follow the rows in a state, and the board's number ends it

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
    board = draw_board(maze, state, stream)
    if board != STARTED:
        _start_on(maze, board, state)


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
    return rank_in(row_of(maze, state, cell.y), cell.x)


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


@implements(places.block_choices, Maze)
def _block_choices(maze: Maze, state: Array, block: int, mover: int) -> int:
    last_row = row_of(maze, state, maze.height - 1)
    return count_above(last_row, block != ANY_COLOUR, _colour(maze, state, block, mover))


@implements(places.block_size, Maze)
def _block_size(maze: Any, state: Array, block: int) -> int:
    return int(state[np.uint64(maze.first_row + maze.height + block)])


@implements(places.block_cell, Maze)
def _block_cell(maze: Maze, state: Array, block: int, mover: int, choice: int) -> int:
    colour = _colour(maze, state, block, mover)
    y, x = find_open(maze, state[maze.first_row :], choice, block != ANY_COLOUR, colour)
    return y * maze.width + x


@implements(task.observe_grid, Maze)
def _observe_grid(maze: Maze, state: Array, out: Array) -> None:
    start_grid(maze, state, out)
    observations.write_planes(maze, state, maze.height * maze.width, out)


@implements(task.observe_centred, Maze)
def _observe_centred(maze: Maze, state: Array, out: Array) -> None:
    top, left = centred.corner_of_view(maze, state, out.shape[1])
    write_centred_walls(maze, state, top, left, out)
    centred.write_things(maze, state, out)


@implements(task.observe_vector, Maze)
def _observe_vector(maze: Any, state: Array, out: Array) -> None:
    observations.write_positions(maze, state, out)
    walls, area = 2 * len(maze.homes), maze.height * maze.width
    start_flags(maze, state, walls, out)
    for item in range(maze.n_food):
        cell = places.item_cell(maze, state, item)
        out[walls + area + cell] = numbering.has_item(maze, state, item)
