"""The checks of each answer that a user's learner gives."""

from typing import Any

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels import learner as stubs
from gridnoise_gym.kernels.guards import Guard, whole
from gridnoise_gym.kernels.jit import Array, Record, inline


@inline
def _number(value: Any) -> float:
    return np.nan if value is None else float(value)


def _action_value(guard: Guard, tables: Any, state: int, action: int) -> float:
    value = _number(stubs.action_value(guard.inner, tables, state, action))
    if not abs(value) < 1e300:
        raise GridnoiseError(
            "The learner's action_value must return a finite number. Have its values diverged?"
        )
    return value


def _update(guard: Guard, tables: Any, step: stubs.Step, stream: Record) -> None:
    stubs.update(guard.inner, tables, step, stream)


def _choose_action(guard: Guard, tables: Any, state: int, legal: Array, stream: Record) -> int:
    action = whole(stubs.choose_action(guard.inner, tables, state, legal, stream))
    if not (0 <= action < len(legal) and legal[action]):
        raise GridnoiseError("The learner's choose_action must return a legal action.")
    return action


class LearnerGuard(Guard):
    """Around a user's learner."""

    checks = {  # noqa: RUF012
        stubs.action_value: _action_value,
        stubs.update: _update,
        stubs.choose_action: _choose_action,
    }
    if_stale = "The learner was edited after this agent was made. Make it again."
    if_out_of_bounds = (
        "The learner used an index past the end of an array. Check the shapes that new_tables "
        "gives. Only a learner with on_policy = True has a next_action."
    )
