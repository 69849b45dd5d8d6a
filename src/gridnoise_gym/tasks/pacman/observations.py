"""Pacman's `"vector"` and `"grid"` observations, each beside its shape."""

from typing import Any

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.interface import implements
from gridnoise_gym.kernels.jit import Array, inline
from gridnoise_gym.tasks import bits
from gridnoise_gym.tasks.grid import start_planes
from gridnoise_gym.tasks.pacman import numbering, places
from gridnoise_gym.tasks.pacman.board import CELL, SCARED, SCARED_STEPS, TIMER, Board

# Each ghost's plane follows Pacman's. A board with capsules then has a plane for those, and one
# for each ghost's timer.
FOOD_PLANE, PACMAN_PLANE = 1, 2


@inline
def steps_scared(state: Array, ghost: int) -> int:
    """Return for how many more steps a ghost is scared, or 0 if it is not."""
    return int(state[TIMER] * (state[SCARED] >> ghost & 1))


def vector_size(board: Board) -> int:
    """Return the length of Pacman's `"vector"` observation.

    It has each mover's x and y, a flag for each item and, with capsules, each ghost's timer.
    """
    timers = numbering.count_ghosts(board) if numbering.has_capsules(board) else 0
    return 2 * (1 + numbering.count_ghosts(board)) + len(board.item_cells) + timers


@inline
def write_positions(board: Any, state: Array, out: Array) -> None:
    """Write each mover's x and y, scaled from 0 to 1, at the start of a vector observation."""
    corner = board.cells[len(board.cells) - 1]
    for mover in range(len(board.homes)):
        cell = places.cell_of(board, state, mover)
        out[2 * mover] = np.float32(cell.x) / np.float32(corner.x)
        out[2 * mover + 1] = np.float32(cell.y) / np.float32(corner.y)


@implements(task.observe_vector, Board)
def _observe_vector(board: Board, state: Array, out: Array) -> None:
    n_movers, n_items = 1 + numbering.count_ghosts(board), len(board.item_cells)
    write_positions(board, state, out)
    bits.write_flags(state, numbering.first_item_word(board), n_items, out[2 * n_movers :])
    if numbering.has_capsules(board):
        for ghost in range(n_movers - 1):
            out[2 * n_movers + n_items + ghost] = steps_scared(state, ghost) / SCARED_STEPS


def plane_highs(board: Any) -> list[int]:
    """Return the largest value in each plane of Pacman's `"grid"` observation.

    That is 1, except in the planes that hold how long a ghost stays scared.
    """
    highs = [1] * (PACMAN_PLANE + 1 + numbering.count_ghosts(board))
    if numbering.has_capsules(board):
        highs += [1] + [SCARED_STEPS] * numbering.count_ghosts(board)
    return highs


@implements(task.observe_grid, Board)
def _observe_grid(board: Board, state: Array, out: Array) -> None:
    start_planes(board.walls, out)
    write_planes(board, state, len(board.walls), out)


@inline
def write_planes(board: Any, state: Array, area: int, out: Array) -> None:
    """Write the items and the movers into a `"grid"` observation that so far has only walls."""
    n_ghosts = numbering.count_ghosts(board)
    capsule_plane = PACMAN_PLANE + 1 + n_ghosts
    for item in range(len(board.item_cells)):
        plane = FOOD_PLANE if item < board.n_food else capsule_plane
        cell = places.item_cell(board, state, item)
        out[np.uint64(plane * area + cell)] = numbering.has_item(board, state, item)
    for mover in range(1 + n_ghosts):
        out[np.uint64((PACMAN_PLANE + mover) * area + state[CELL + mover])] = 1
    if numbering.has_capsules(board):
        for ghost in range(n_ghosts):
            cell = state[CELL + 1 + ghost]
            out[(capsule_plane + 1 + ghost) * area + cell] = steps_scared(state, ghost)
