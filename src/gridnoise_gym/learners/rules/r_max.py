"""R-max (Brafman and Tennenholtz 2002): a planner on a counted model.

A state and an action are known after some tries, whose outcomes are their model from then on. All
others are taken to pay the largest reward for ever, which draws the agent to them. It acts greedily
on the model's values, in training and in tests.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array, Record, inline
from gridnoise_gym.learners import (
    Step,
    action_value,
    argmax_legal,
    choose_action,
    implements,
    max_legal,
    new_tables,
    update,
)
from gridnoise_gym.learners.rules.dyna_q import lists_exactly

_ENDED = -1


class RMaxLearner(NamedTuple):
    """The settings of R-max.

    Attributes:
        discount: The weight of the next state's value. It must be below 1.
        known_after: The tries that make a state and an action known.
        max_reward: No reward of one step is larger.
        tolerance: Planning ends when a sweep changes no value by more than this.
    """

    discount: float = 0.9
    known_after: int = 5
    max_reward: float = 1000.0
    tolerance: float = 0.01

    ranges = {  # type: ignore[misc]  # noqa: RUF012
        "discount": (0, 0.9999),
        "known_after": (1, 10**4),
        "max_reward": (0, 1e9),
        "tolerance": (1e-9, 1e9),
    }

    def is_sound(self, *arrays: Array) -> bool:
        """Return whether a stored R-max agent's tables are consistent and in range."""
        q, tries, _, successors, _, known, n_known = arrays
        in_range = ((successors >= _ENDED) & (successors < len(q))).all()
        in_range &= ((tries >= 0) & (tries <= self.known_after)).all()
        return bool(in_range and lists_exactly(known, n_known, tries == self.known_after))


class RMaxTables(NamedTuple):
    """An R-max agent's values and model. The first four arrays are indexed `[state, action]`."""

    q: Array
    tries: Array
    rewards: Array  # the sum of the rewards of those tries
    successors: Array  # where each try led: a state, or `_ENDED`
    values: Array  # by state: the largest of its legal `q`
    known: Array  # [k, 2]: the states and actions, in the order in which they became known
    n_known: Array  # one number


@implements(new_tables, RMaxLearner)
def _new_tables(learner: RMaxLearner, n_states: int, n_actions: int) -> RMaxTables:
    shape, largest = (n_states, n_actions), learner.max_reward / (1 - learner.discount)
    return RMaxTables(
        q=np.full(shape, largest),
        tries=np.zeros(shape, np.int32),
        rewards=np.zeros(shape),
        successors=np.zeros((*shape, learner.known_after), np.int32),
        values=np.full(n_states, largest),
        known=np.zeros((n_states * n_actions, 2), np.uint32),
        n_known=np.zeros(1, np.int64),
    )


@implements(action_value, RMaxLearner)
def _action_value(learner: RMaxLearner, tables: RMaxTables, state: int, action: int) -> Any:
    return tables.q[state, action]


@implements(choose_action, RMaxLearner)
def _choose_action(
    learner: RMaxLearner, tables: RMaxTables, state: int, legal: Array, stream: Record
) -> int:
    return argmax_legal(tables.q[state], legal, stream)


@inline
def _back_up(learner: RMaxLearner, tables: RMaxTables, legal: Array, k: int) -> float:
    """Recompute an action value of an R-max agent from the rewards and successors that it recorded.

    The state and action are the `k`-th pair that the agent has tried often enough to count as
    known. Return how much the value of that state changed.
    """
    state, action, future = tables.known[k, 0], tables.known[k, 1], 0.0
    for try_ in range(learner.known_after):
        after = tables.successors[state, action, try_]
        future += 0.0 if after == _ENDED else tables.values[np.uint32(after)]
    total = tables.rewards[state, action] + learner.discount * future
    tables.q[state, action] = total / learner.known_after
    before, tables.values[state] = tables.values[state], max_legal(tables.q[state], legal[state])
    return float(abs(tables.values[state] - before))


@implements(update, RMaxLearner)
def _update(learner: RMaxLearner, tables: RMaxTables, step: Step, stream: Record) -> None:
    state, action, tries = step.state, step.action, tables.tries[step.state, step.action]
    if step.reward > learner.max_reward:
        raise GridnoiseError("r_max met a reward above its max_reward. Raise that setting.")
    if tries == learner.known_after:
        return
    tables.tries[state, action] += 1
    tables.rewards[state, action] += step.reward
    tables.successors[state, action, tries] = _ENDED if step.terminated else step.next_state
    if tries + 1 < learner.known_after:
        return
    last = tables.n_known[0]
    tables.known[last, 0], tables.known[last, 1] = state, action
    tables.n_known[0] += 1
    # The other values need planning only if this pair has changed its state's value.
    change = np.inf if _back_up(learner, tables, step.legal, last) else 0.0
    while change > learner.tolerance:
        change = 0.0
        for k in range(last, -1, -1):
            change = max(change, _back_up(learner, tables, step.legal, k))
