"""Splitting generated boards into some for training and some whose walls are new."""

from typing import NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import MOST_BOARDS, AnyEnv, Problem
from gridnoise_gym.tasks.boards import BoardTask, with_boards

_SEARCHED = 100  # boards for each unseen one that is wanted


class BoardSplit(NamedTuple):
    """The numbers of the boards to train on, and of those to test on."""

    training: range
    test: list[int]


def board_split(env: AnyEnv, training: int, test: int) -> BoardSplit:
    """Choose boards for training, and boards for tests whose walls none of those has.

    Walls count as the same if a rotation or a reflection makes them so, and lava counts as wall.
    The training boards are the first ones, from 0. The test boards are the first after those, and
    differ from each other.

    Args:
        env: A single or a vector env with numbered boards, for the size of its boards.
        training: How many boards to train on.
        test: How many boards to test on.
    """
    task = with_boards(Problem.ignoring_view(env, "board_split").task, "board_split")
    first = range(checks.integer("training", training, 1, min(task.n_boards, MOST_BOARDS)))
    return BoardSplit(first, unseen_boards(task, first, checks.integer("test", test, 1, 10**5)))


def unseen_boards(task: BoardTask, training: range, count: int) -> list[int]:
    """Return the numbers of the first `count` boards after the range `training` with new walls.

    Walls are new if no rotation or reflection makes them those of a training board, or of a board
    that was already chosen. Raise if too few are found.
    """
    known, found = {_walls(task, board) for board in training}, list[int]()
    for board in range(training.stop, min(training.stop + _SEARCHED * count, task.n_boards)):
        if (walls := _walls(task, board)) not in known:
            known.add(walls)
            found.append(board)
        if len(found) == count:
            return found
    raise checks.GridnoiseError(
        f"Only {len(found)} boards with new walls were found after those of training, not {count}. "
        "Use more or larger boards, or train on fewer."
    )


def _walls(task: BoardTask, board: int) -> str:
    """Return a text that boards share if a rotation or a reflection gives them the same walls."""
    symbols = np.array([list(row) for row in task.layout(board).splitlines()])
    walls = np.isin(symbols, list(task.wall_symbols))
    turned = (np.rot90(each, k) for each in (walls, walls.T) for k in range(4))
    return min(f"{each.shape}{each.tobytes().hex()}" for each in turned)
