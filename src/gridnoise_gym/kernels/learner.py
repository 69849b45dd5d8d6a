"""The functions that a tabular learner provides, as stubs that kernels call, and their guard.

A learner is a NamedTuple of its settings, and implements the stubs for that type with
`@implements`. All that one agent learns is in its `tables`: an array, or a tuple of arrays.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.dice import below
from gridnoise_gym.kernels.dispatch import interface_stub
from gridnoise_gym.kernels.guards import Guard, whole
from gridnoise_gym.kernels.jit import Array, F, Record, inline

_PENALTIES = np.array([-np.inf, 0.0])


class Step(NamedTuple):
    """One step to learn from.

    Attributes:
        state: The number of the state before it.
        action: The action that the agent chose, whether or not it slipped.
        reward: Its reward.
        next_state: The number of the state after it; `state` again if it `terminated`.
        terminated: Whether the episode has ended, so that nothing more can be earned.
        truncated: Whether the time limit cuts the episode off here.
        next_action: The action chosen in `next_state`, if the learner sets `on_policy = True`.
        legal: By `[state, action]`: whether the action is legal.
    """

    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool
    truncated: bool
    next_action: int
    legal: Array


def _stub(default: F) -> F:
    return interface_stub("a learner", default)


@_stub
def new_tables(learner: Any, n_states: int, n_actions: int) -> Any:
    """Create one agent's tables as they are before learning.

    This runs as plain Python, so it may allocate arrays.
    """
    raise GridnoiseError("The learner does not implement new_tables.")


@_stub
def action_value(learner: Any, tables: Any, state: int, action: int) -> float:
    """Return the agent's value of an action in a state.

    Greedy play takes the legal action with the largest value, and breaks ties at random.
    """
    raise GridnoiseError("The learner does not implement action_value.")


@_stub
def update(learner: Any, tables: Any, step: Step, stream: Record) -> None:
    """Update the agent's `tables` in place from one step of experience."""
    raise GridnoiseError("The learner does not implement update.")


@_stub
def choose_action(learner: Any, tables: Any, state: int, legal: Array, stream: Record) -> int:
    """Choose the action to take in training, among those that `legal[action]` marks.

    A learner that leaves it out explores by its values, as the setting `exploration` says.
    """
    if len(legal):  # Without the return below, numba would infer that the result is None.
        raise GridnoiseError("The learner does not implement choose_action.")
    return 0


@inline
def if_legal(value: float, is_legal: bool) -> float:
    """Return `value` if the action is legal, and minus infinity if it is not.

    It adds a penalty, because a conditional would be a branch that is hard to predict.
    """
    return float(value + _PENALTIES[np.uint8(is_legal)])


@inline
def max_legal(values: Array, legal: Array) -> float:
    """Return the largest of one state's `values` among its `legal` actions."""
    if len(values) < len(legal):
        raise GridnoiseError("A learner's values need an entry for each action.")
    best = -np.inf
    for action in range(len(legal)):
        value = if_legal(values[action], legal[action])
        best = value if value > best else best
    return float(best)


@inline
def argmax_legal(values: Array, legal: Array, stream: Record) -> int:
    """Return a legal action with the largest of one state's `values`. Ties are broken at random."""
    best, count = max_legal(values, legal), 0
    for action in range(len(legal)):
        count += legal[action] & (values[action] == best)
    rank = below(stream, count) if count > 1 else 0
    chosen = passed = 0
    for action in range(len(legal) - 1):
        passed += legal[action] & (values[action] == best)
        chosen += passed <= rank
    return chosen


@inline
def _number(value: Any) -> float:
    return np.nan if value is None else float(value)


def _action_value(guard: Guard, tables: Any, state: int, action: int) -> float:
    value = _number(action_value(guard.inner, tables, state, action))
    if not abs(value) < 1e300:
        raise GridnoiseError(
            "The learner's action_value must return a finite number. Have its values diverged?"
        )
    return value


def _update(guard: Guard, tables: Any, step: Step, stream: Record) -> None:
    update(guard.inner, tables, step, stream)


def _choose_action(guard: Guard, tables: Any, state: int, legal: Array, stream: Record) -> int:
    action = whole(choose_action(guard.inner, tables, state, legal, stream))
    if not (0 <= action < len(legal) and legal[action]):
        raise GridnoiseError("The learner's choose_action must return a legal action.")
    return action


class LearnerGuard(Guard):
    """The guard that checks each answer of a user's learner."""

    checks = {  # noqa: RUF012
        action_value: _action_value,
        update: _update,
        choose_action: _choose_action,
    }
    if_stale = "The learner was edited after this agent was made. Make it again."
    if_out_of_bounds = (
        "The learner used an index past the end of an array. Check the shapes that new_tables "
        "gives. Only a learner with on_policy = True has a next_action."
    )
