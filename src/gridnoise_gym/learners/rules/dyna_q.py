"""Dyna-Q (Sutton 1990), as in section 8.2 of Sutton and Barto (2018).

Its model is the last outcome of each state and action. After each step it replays some of those.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels import learning
from gridnoise_gym.kernels.jit import Array, Record, inline
from gridnoise_gym.learners import (
    Step,
    action_value,
    below,
    implements,
    max_legal,
    new_tables,
    update,
)
from gridnoise_gym.learners.rules.q_learning import new_q

_ENDED, _UNTRIED = -1, -2


class DynaQLearner(NamedTuple):
    """The settings of Dyna-Q.

    `planning_steps` is the number of replays after each step, and the others mean the same as in
    `QLearner`.
    """

    step_size: float = 0.05
    discount: float = 0.9
    initial_value: float = 0.0
    planning_steps: int = 5

    ranges = {"planning_steps": (0, 10**6)}  # type: ignore[misc]  # noqa: RUF012

    def is_sound(self, *arrays: Array) -> bool:
        """Return whether a stored Dyna-Q agent's tables are consistent and in range."""
        q, _, successors, tried, n_tried = arrays
        in_range = ((successors >= _UNTRIED) & (successors < len(q))).all()
        return bool(in_range and lists_exactly(tried, n_tried, successors != _UNTRIED))


class DynaTables(NamedTuple):
    """A Dyna-Q agent's values and model. The first three arrays are indexed `[state, action]`."""

    q: Array
    rewards: Array
    successors: Array  # a state, `_ENDED` or `_UNTRIED`
    tried: Array  # [k, 2]: the states and actions, in the order of their first try
    n_tried: Array  # one number


@implements(new_tables, DynaQLearner)
def _new_tables(learner: DynaQLearner, n_states: int, n_actions: int) -> DynaTables:
    q = new_q(learner, n_states, n_actions)
    model = np.zeros(q.shape), np.full(q.shape, _UNTRIED, np.int32)
    return DynaTables(q, *model, np.zeros((q.size, 2), np.uint32), np.zeros(1, np.int64))


@implements(action_value, DynaQLearner)
def _action_value(learner: DynaQLearner, tables: DynaTables, state: int, action: int) -> Any:
    return tables.q[state, action]


@inline
def _replay(learner: Any, tables: DynaTables, legal: Array, state: Any, action: Any) -> None:
    after = tables.successors[state, action]
    future = 0.0 if after == _ENDED else max_legal(tables.q[after], legal[after])
    learning.update(learner, tables.q[state], action, tables.rewards[state, action], future)


@implements(update, DynaQLearner)
def _update(learner: DynaQLearner, tables: DynaTables, step: Step, stream: Record) -> None:
    state, action, count = step.state, step.action, tables.n_tried
    if tables.successors[state, action] == _UNTRIED:
        tables.tried[count[0], 0], tables.tried[count[0], 1] = state, action
        count[0] += 1
    tables.rewards[state, action] = step.reward
    tables.successors[state, action] = _ENDED if step.terminated else step.next_state
    _replay(learner, tables, step.legal, state, action)
    for _ in range(learner.planning_steps):
        pair = tables.tried[below(stream, count[0])]
        _replay(learner, tables, step.legal, pair[0], pair[1])


def lists_exactly(pairs: Array, count: Array, marked: Array) -> bool:
    """Return whether the first `count[0]` of `pairs` are exactly the true entries of `marked`.

    Each pair is a state and an action, and their order does not matter.
    """
    listed = sorted(pairs[: count[0]].tolist())
    return bool(count[0] == len(listed) and listed == np.argwhere(marked).tolist())
