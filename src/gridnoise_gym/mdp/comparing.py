"""Checking a user's task: its rules and its tables must agree when given the same random draws."""

from typing import Any

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels import interface as task, weights
from gridnoise_gym.kernels.dice import below, seeded_streams
from gridnoise_gym.kernels.enumeration import START
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel
from gridnoise_gym.kernels.sampler import noisy_step, start_episode
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import Task

# Short walks from every state try each rule. Long ones expose state that the index leaves out.
_SHORT_WALK, _LONG_WALK, _LONG_WALKS = 8, 2000, 50

_AGREES, _NO_NOISE, _POSE, _START, _STEP, _JUMP = range(6)
_FAULTS = {
    _NO_NOISE: "takes_noise is false, but tables have noise in every state",
    _POSE: "pose_number is not the index modulo n_poses",
    _START: "start gave another state than its table has. It must set all of the state",
    _STEP: "a step went otherwise than its table says. The index must hold all of the state that "
    "matters, decode must undo encode, and count_targets must be the same in all states",
    _JUMP: "a jump went otherwise than its table says. Where land leads and what it pays may "
    "depend on nothing but the items and the target",
}


def compare_with_rules(source: Task, table: Table, support: str, purpose: str) -> None:
    """Raise if the rules of `source` disagree with `table`, in clean steps or in jumps."""
    everywhere, starts = np.arange(len(table.statuses)), np.full(_LONG_WALKS, START)
    clean, noisy = Noise(support=support), Noise(mean=0.5, std=0.5, support=support)
    state, index, streams = source.blank_state(), np.zeros(1, np.int64), seeded_streams([0, 0, 1])
    for noise, firsts, steps in (
        (clean, starts, _LONG_WALK),
        (noisy, everywhere, _SHORT_WALK),
        (noisy, starts, _LONG_WALK),
    ):
        context = weights.pack([noise])
        fault, where = source.run(_walk, table, state, index, streams, context, firsts, steps)
        if fault != _AGREES:
            raise GridnoiseError(
                f"{purpose} needs the task as tables, but in the state with index {where}, "
                f"{_FAULTS[fault]}."
            )


@kernel
def _walk(
    rules: Any,
    table: Table,
    state: Array,
    index: Array,
    streams: Array,
    contexts: Array,
    firsts: Array,
    steps: int,
) -> tuple[int, int]:
    """Play random actions by a task's rules and by its table, to find where the two disagree.

    The walks begin at each of `firsts`. Return the first fault and its state index.

    `streams` holds two equal random streams, for the rules and the table, and one to draw actions.
    """
    for first in firsts:
        if first == START:
            start_episode(rules, state, streams[0])
            start_episode(table, index, streams[1])
            if task.encode(rules, state) != index[0]:
                return _START, index[0]
        else:
            index[0] = first
            task.decode(rules, first, state)
            if task.status(rules, state) != task.PLAYING or task.encode(rules, state) != first:
                continue  # a terminal state, or an index that stands for no state
        for _ in range(steps):
            where = index[0]
            if task.status(table, index) != task.PLAYING:
                break
            fault = _step_both(rules, table, state, index, streams, contexts[0])
            if fault != _AGREES:
                return fault, where
    return _AGREES, 0


@inline
def _step_both(
    rules: Any, table: Table, state: Array, index: Array, streams: Array, context: Record
) -> int:
    if not task.takes_noise(rules, state):
        return _NO_NOISE
    if task.pose_number(rules, state) != task.pose_number(table, index):
        return _POSE
    count = table.masks.shape[1]
    action = below(streams[2], count)
    reward, jumped, _ = noisy_step(rules, state, action, context, streams[0], count)
    table_reward, table_jumped, _ = noisy_step(table, index, action, context, streams[1], count)
    agrees = reward == table_reward and jumped == table_jumped
    agrees &= task.encode(rules, state) == index[0]
    agrees &= task.status(rules, state) == task.status(table, index)
    for other in range(count):
        agrees &= task.is_open(rules, state, other) == task.is_open(table, index, other)
    if agrees and streams[0].counter == streams[1].counter:
        return _AGREES
    return _JUMP if jumped else _STEP
