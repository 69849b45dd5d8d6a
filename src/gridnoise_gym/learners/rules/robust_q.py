"""Q-learning that expects some of its actions to slip.

This is Q(kappa) of Klima, Bloembergen, Kaisers and Tuyls (2019), for random failures. Trained in
the clean game, its greedy policy converges to one that is optimal under that `slip`.
"""

from typing import NamedTuple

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
from gridnoise_gym.learners.rules.q_learning import new_q, q_value


class RobustQLearner(NamedTuple):
    """The settings of robust Q-learning.

    `expected_slip` is the share of actions that it expects a random legal one to replace. The
    others mean the same as in `QLearner`.
    """

    step_size: float = 0.05
    discount: float = 0.9
    initial_value: float = 0.0
    expected_slip: float = 0.2

    ranges = {"expected_slip": (0, 1)}  # type: ignore[misc]  # noqa: RUF012


implements(new_tables, RobustQLearner)(new_q)
implements(action_value, RobustQLearner)(q_value)


@implements(update, RobustQLearner)
def _update(learner: RobustQLearner, q: Array, step: Step, stream: Record) -> None:
    values, legal, total, count = q[step.next_state], step.legal[step.next_state], 0.0, 0
    for action in range(len(legal)):
        total += values[action] * legal[action]
        count += legal[action]
    best = max_legal(values, legal)
    future = 0.0 if step.terminated else best + learner.expected_slip * (total / count - best)
    learning.update(learner, q[step.state], step.action, step.reward, future)
