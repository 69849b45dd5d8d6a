"""A hand-written rule for Pacman that learns nothing, for comparison with the learners."""

from typing import cast

import numpy as np

from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.scoring.episodes import Actor
from gridnoise_gym.scoring.policies import Policy, States
from gridnoise_gym.tasks.outcomes import states_of
from gridnoise_gym.tasks.pacman import Pacman, numbering
from gridnoise_gym.tasks.pacman.board import CELL, NO_ITEM, Board
from gridnoise_gym.tasks.pacman.mazes import Mazes

MARGIN = 2
_FAR, _NO_WAY = 2**20, -1


@inline
def _measure_danger(board: Board, state: Array, danger: Array, queue: Array) -> None:
    """Set `danger[cell]` to the steps that the nearest Pacman ghost needs to reach each cell."""
    for cell in range(len(danger)):
        danger[cell] = _FAR
    at, end = 0, len(board.homes) - 1
    for ghost in range(end):
        queue[ghost] = state[CELL + 1 + ghost]
        danger[queue[ghost]] = 0
    while at < end:
        cell, at = queue[at], at + 1
        for way in range(4):
            after = board.cells[cell].next[way]
            if danger[after] == _FAR:
                danger[after], queue[end] = danger[cell] + 1, after
                end += 1


@inline
def _way_to_food(board: Board, state: Array, margin: int, room: Array) -> int:
    """Return Pacman's first move on the shortest safe path to food, or `_NO_WAY` if none is safe.

    A path is safe if each of its cells is more than `margin` steps from every ghost. The three rows
    of `room` hold those distances, each cell's first move, and the search's queue.
    """
    danger, first_way, queue = room[0], room[1], room[2]
    for cell in range(len(danger)):
        first_way[cell] = _NO_WAY
    at, end, queue[0], first_way[state[CELL]] = 0, 1, state[CELL], 0
    while at < end:
        cell, at = queue[at], at + 1
        for way in range(4):
            after = board.cells[cell].next[way]
            if first_way[after] == _NO_WAY and danger[after] > margin:
                first_way[after], queue[end] = way if at == 1 else first_way[cell], after
                end += 1
                item = board.cells[after].item
                if NO_ITEM < item < board.n_food and numbering.has_item(board, state, item):
                    return int(first_way[after])
    return _NO_WAY


@kernel
def _choose(board: Board, states: Array, room: Array, actions: Array) -> None:
    """Choose a move for each Pacman state by a fixed rule, and write the moves into `actions`.

    The rule heads for the nearest food that is safe to reach, and otherwise away from the ghosts.
    """
    for i in range(len(states)):
        state, danger, action = states[i], room[0], _NO_WAY
        _measure_danger(board, state, danger, room[2])
        for margin in range(MARGIN, 0, -1):
            if action == _NO_WAY:
                action = _way_to_food(board, state, margin, room)
        if action == _NO_WAY:
            here, farthest = board.cells[state[CELL]], -1
            for way in range(4):
                if here.exits >> way & 1 and danger[here.next[way]] > farthest:
                    action, farthest = way, danger[here.next[way]]
        actions[i] = max(action, 0)


class ScriptedPolicy(Policy):
    """A policy that walks to the nearest food, and keeps away from the ghosts.

    It looks for a path that stays more than two steps from every ghost, or else more than one. If
    there is no such path, it moves away from the nearest ghost. It sees the whole board.
    """

    tasks = Pacman, Mazes  # the only ones that it can play

    def actor(self, seed: int) -> Actor:
        raise TypeError("The scripted rule is only ever scored exactly, through its table.")

    def table(self, states: States) -> Array:
        board = cast(Board, states.task.rules)
        chosen = np.empty(len(states.indices), np.int64)
        room = np.empty((3, len(board.cells)), np.int64)
        _choose(board, states_of(states.task, states.indices), room, chosen)
        return chosen
