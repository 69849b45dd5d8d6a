"""Q-learning (Watkins and Dayan 1992), which learns the values of the greedy policy."""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels import learning
from gridnoise_gym.kernels.jit import Array, Record
from gridnoise_gym.learners import (
    Step,
    action_value,
    implements,
    max_legal,
    new_tables,
    update,
)


class QLearner(NamedTuple):
    """The settings of Q-learning. The defaults are those of Bono (2022).

    Attributes:
        step_size: The share of each error that an update corrects.
        discount: The weight of the next state's value.
        initial_value: Every value before learning.
    """

    step_size: float = 0.05
    discount: float = 0.9
    initial_value: float = 0.0


@implements(new_tables, QLearner)
def new_q(learner: Any, n_states: int, n_actions: int) -> Array:
    """Create a `[state, action]` table that is filled with the learner's initial value."""
    return np.full((n_states, n_actions), learner.initial_value)


@implements(action_value, QLearner)
def q_value(learner: Any, q: Array, state: int, action: int) -> Any:
    """Return the value that the table `q` holds for a state and an action."""
    return q[state, action]


@implements(update, QLearner)
def _update(learner: QLearner, q: Array, step: Step, stream: Record) -> None:
    best = max_legal(q[step.next_state], step.legal[step.next_state])
    future = 0.0 if step.terminated else best
    learning.update(learner, q[step.state], step.action, step.reward, future)
