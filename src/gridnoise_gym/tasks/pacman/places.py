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
    """Return the record of the cell on which Pacman (`mover` 0) or a ghost stands in `state`.

    It holds the cells that moves lead to, `next`; the open directions, `exits`; and `x` and `y`.
    """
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
    """Return how many arrangements of Pacman and the ghosts a jump can land on within one `block`.

    A block puts each of them on the chessboard colour of its start, on the other colour, or on any.
    """
    return int(board.block_sizes[block])


@_stub
def block_choices(board: Board, state: Array, block: int, mover: int) -> int:
    """Return on how many cells the jumps of one `block` can put Pacman (`mover` 0) or a ghost.

    A block puts each of them on the chessboard colour of its start, on the other colour, or on any.
    """
    return int(board.block_choices[block, mover])


@_stub
def block_cell(board: Board, state: Array, block: int, mover: int, choice: int) -> int:
    """Return cell number `choice`, in reading order, of those where a jump can put `mover`.

    Mover 0 is Pacman, and the others are ghosts. `block` says which cells count: those of the
    chessboard colour of the mover's start, those of the other colour, or all.
    """
    return int(board.block_cells[block, mover, choice])
