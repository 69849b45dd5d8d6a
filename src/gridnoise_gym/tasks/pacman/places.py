"""What Pacman's rules ask about their board.

The bodies here answer for a `Board`. Generated boards, which live in the state, give their own.
"""

import numpy as np

from gridnoise_gym.kernels.dispatch import interface_stub
from gridnoise_gym.kernels.jit import Array, F, Record
from gridnoise_gym.tasks.pacman.board import CELL, Board


def _stub(default: F) -> F:
    return interface_stub("Pacman's rules", default)


@_stub
def cell_of(board: Board, state: Array, mover: int) -> Record:
    """Return the record of the cell that a mover is on, with `next`, `exits`, `x` and `y`."""
    return board.cells[np.uint64(state[CELL + mover])]  # unsigned: no test for a negative index


@_stub
def rank_of(board: Board, state: Array, mover: int) -> int:
    """Return the number of a mover's cell among all the cells that the mover can reach."""
    return int(cell_of(board, state, mover).rank)


@_stub
def home_of(board: Board, state: Array, mover: int) -> int:
    """Return the cell on which a mover starts an episode."""
    return board.homes[mover]


@_stub
def item_under_pacman(board: Board, state: Array) -> int:
    """Return the item that lay on Pacman's current cell at the start, or `NO_ITEM`."""
    return int(cell_of(board, state, 0).item)


@_stub
def item_cell(board: Board, state: Array, item: int) -> int:
    """Return the cell on which a food or a capsule lies."""
    return int(board.item_cells[item])


@_stub
def block_size(board: Board, state: Array, block: int) -> int:
    """Return the number of jump targets in a block, which is one choice of chessboard colour."""
    return int(board.block_sizes[block])


@_stub
def block_choices(board: Board, state: Array, block: int, mover: int) -> int:
    """Return the number of cells on which the jump targets of a block can put a mover."""
    return int(board.block_choices[block, mover])


@_stub
def block_cell(board: Board, state: Array, block: int, mover: int, choice: int) -> int:
    """Return cell number `choice`, in reading order, of a mover's cells in a block of targets."""
    return int(board.block_cells[block, mover, choice])
