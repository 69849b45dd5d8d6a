"""The checks of each answer that a user's rules give."""

from typing import Any

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import NO_ROLL
from gridnoise_gym.kernels.dispatch import implementations
from gridnoise_gym.kernels.guards import Guard, whole
from gridnoise_gym.kernels.jit import Array, Record, inline


@inline
def _reward(value: Any) -> float:
    reward = np.nan if value is None else float(value)
    if not np.isfinite(reward):
        raise GridnoiseError("The task's step and land must return a finite reward.")
    return reward


@inline
def _check_move(rules: Guard, state: Array, stream: Record) -> None:
    if rules.n_states and task.status(rules, state) == task.PLAYING:
        task.encode(rules, state)
    # Enumeration tries even the least likely rolls. Its stream is never advanced from 0.
    if 0 <= stream.span <= 1 and stream.counter:
        raise GridnoiseError(
            "The calls of choose in one step share 53 random bits, and the task has used them up. "
            "Merge its chance events into fewer, or spread them over several steps."
        )


def _start(rules: Guard, state: Array, stream: Record) -> None:
    task.start(rules.inner, state, stream)
    _check_move(rules, state, stream)


def _step(rules: Guard, state: Array, action: Any, stream: Record) -> float:
    if task.status(rules, state) != task.PLAYING:  # an episode may have ended at its start
        return 0.0
    reward = _reward(task.step(rules.inner, state, action, stream))
    _check_move(rules, state, stream)
    return reward


def _land(
    rules: Guard, state: Array, action: Any, support: int, target: int, stream: Record
) -> float:
    stream.span = NO_ROLL
    reward = _reward(task.land(rules.inner, state, action, support, target, stream))
    _check_move(rules, state, stream)
    return reward


def _status(rules: Guard, state: Array) -> int:
    status = whole(task.status(rules.inner, state))
    if not task.PLAYING <= status <= task.LOST:
        raise GridnoiseError("The task's status must return PLAYING, WON or LOST.")
    return status


def _count_targets(rules: Guard, state: Array, support: int) -> int:
    count = whole(task.count_targets(rules.inner, state, support))
    if count < 1:
        raise GridnoiseError("The task's count_targets must return 1 or more.")
    return count


def _pose_number(rules: Guard, state: Array) -> int:
    return whole(task.pose_number(rules.inner, state))


def _action_number(rules: Guard, action: Any) -> int:
    return whole(task.action_number(rules.inner, action))


def _takes_noise(rules: Guard, state: Array) -> bool:
    return task.status(rules, state) == task.PLAYING and bool(task.takes_noise(rules.inner, state))


def _is_open(rules: Guard, state: Array, action: int) -> bool:
    return bool(task.is_open(rules.inner, state, action))


def _encode(rules: Guard, state: Array) -> int:
    index = whole(task.encode(rules.inner, state))
    if not 0 <= index < rules.n_states:
        raise GridnoiseError(
            "The task reached a state whose index is out of range: encode must return a number "
            "from 0 to n_items * n_poses - 1. Check those, and where start, step and land lead."
        )
    return index


def _decode(rules: Guard, index: int, state: Array) -> None:
    task.decode(rules.inner, index, state)


def _observe_vector(rules: Guard, state: Array, out: Array) -> None:
    out[:] = 0
    task.observe_vector(rules.inner, state, out)


def _observe_grid(rules: Guard, state: Array, out: Array) -> None:
    out[:] = 0
    task.observe_grid(rules.inner, state, out)


def _observe_centred(rules: Guard, state: Array, out: Array) -> None:
    task.observe_centred(rules.inner, state, out)


class TaskGuard(Guard):
    """The guard that checks each answer of a user's rules."""

    checks = {  # noqa: RUF012
        stub: globals()[f"_{stub.__name__}"]
        for stub in implementations
        if stub.__module__ == task.__name__
    }
    if_stale = "The task's rules were edited after this env was made. Make it again."
    if_out_of_bounds = (
        "The task's rules used an index past the end of an array. Check that state_size "
        "covers every field of the state, that make_space covers all that an observation "
        "writes, and the indices into the rules' own arrays."
    )


def guarded(rules: Any, n_states: int) -> Any:
    """Return a task's rules ready for kernels: a user's inside a guard, built-in ones unchanged."""
    has_index = type(rules) in implementations[task.encode] and n_states < 2**63
    return TaskGuard.around(rules, int(n_states) if has_index else 0)
