"""Double Q-learning (van Hasselt 2010).

The largest of some noisy values is too high on average. So one table picks the next action, and
the other values it.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels import learning
from gridnoise_gym.kernels.jit import Array, Record
from gridnoise_gym.learners import (
    Step,
    action_value,
    argmax_legal,
    below,
    implements,
    new_tables,
    update,
)


class DoubleQLearner(NamedTuple):
    """The settings of Double Q-learning, which mean the same as those of `QLearner`."""

    step_size: float = 0.05
    discount: float = 0.9
    initial_value: float = 0.0


@implements(new_tables, DoubleQLearner)
def _new_tables(learner: DoubleQLearner, n_states: int, n_actions: int) -> Array:
    return np.full((n_states, 2, n_actions), learner.initial_value)


@implements(action_value, DoubleQLearner)
def _action_value(learner: DoubleQLearner, q: Array, state: int, action: int) -> Any:
    return (q[state, 0, action] + q[state, 1, action]) / 2


@implements(update, DoubleQLearner)
def _update(learner: DoubleQLearner, q: Array, step: Step, stream: Record) -> None:
    this, after, future = below(stream, 2), step.next_state, 0.0
    if not step.terminated:
        future = q[after, 1 - this, argmax_legal(q[after, this], step.legal[after], stream)]
    learning.update(learner, q[step.state, this], step.action, step.reward, future)
