"""Rules that are looked up in tables. The state is its index, so a step is a few loads."""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import look_up
from gridnoise_gym.kernels.interface import implements
from gridnoise_gym.kernels.jit import Array, Record, inline


class Table(NamedTuple):
    """An enumerated task, with all its transitions and rewards stored in arrays."""

    # These four arrays have a row for each state index.
    statuses: Array
    poses: Array
    items: Array
    masks: Array  # [index, action]
    # The clean outcomes of a state and an action are `firsts[row]:firsts[row + 1]`, for
    # `row = index * n_actions + action`. One more row, the last, holds the starts.
    firsts: Array
    ends: Array
    successors: Array
    rewards: Array
    # These two say, for each support, which columns of the last two arrays hold its targets. A
    # support has no columns until it is prepared.
    first_targets: Array
    n_targets: Array
    # These two are indexed by [items, column].
    jump_successors: Array
    jump_rewards: Array


@inline
def _index(state: Array) -> Any:
    return np.uint64(state[0])  # an unsigned index spares the test for a negative one


@implements(task.start, Table)
def _start(rules: Table, state: Array, stream: Record) -> None:
    first = rules.firsts[len(rules.firsts) - 2]
    state[0] = rules.successors[look_up(stream, rules.ends, first)]


@implements(task.step, Table)
def _step(rules: Table, state: Array, action: int, stream: Record) -> float:
    row = np.uint64(state[0] * rules.masks.shape[1] + action)
    outcome = np.uint64(look_up(stream, rules.ends, rules.firsts[row]))
    state[0] = rules.successors[outcome]
    return float(rules.rewards[outcome])


@implements(task.land, Table)
def _land(
    rules: Table, state: Array, action: int, support: int, target: int, stream: Record
) -> float:
    if rules.statuses[_index(state)] != task.PLAYING:  # a user's episode may end at its start
        return 0.0
    items, column = rules.items[_index(state)], np.uint64(rules.first_targets[support] + target)
    state[0] = rules.jump_successors[items, column]
    return float(rules.jump_rewards[items, column])


@implements(task.status, Table)
def _status(rules: Table, state: Array) -> int:
    return int(rules.statuses[_index(state)])


@implements(task.count_targets, Table)
def _count_targets(rules: Table, state: Array, support: int) -> int:
    return int(rules.n_targets[support])


@implements(task.pose_number, Table)
def _pose_number(rules: Table, state: Array) -> int:
    return int(rules.poses[_index(state)])


@implements(task.is_open, Table)
def _is_open(rules: Table, state: Array, action: int) -> bool:
    return bool(rules.masks[_index(state), action])


@implements(task.encode, Table)
def _encode(rules: Table, state: Array) -> int:
    return int(state[0])


@implements(task.decode, Table)
def _decode(rules: Table, index: int, state: Array) -> None:
    state[0] = index


@implements(task.observe_vector, Table)
def _observe_vector(rules: Table, state: Array, out: Array) -> None:
    for index in range(len(out)):
        out[index] = 0.0
    out[_index(state)] = 1.0
