"""SARSA (Rummery and Niranjan 1994), which learns the values of the policy that explores."""

from typing import NamedTuple

from gridnoise_gym.kernels import learning
from gridnoise_gym.kernels.jit import Array, Record
from gridnoise_gym.learners import (
    Step,
    action_value,
    implements,
    new_tables,
    update,
)
from gridnoise_gym.learners.rules.q_learning import new_q, q_value


class SarsaLearner(NamedTuple):
    """The settings of SARSA, which mean the same as those of `QLearner`."""

    step_size: float = 0.05
    discount: float = 0.9
    initial_value: float = 0.0

    on_policy = True  # type: ignore[misc]


implements(new_tables, SarsaLearner)(new_q)
implements(action_value, SarsaLearner)(q_value)


@implements(update, SarsaLearner)
def _update(learner: SarsaLearner, q: Array, step: Step, stream: Record) -> None:
    future = 0.0 if step.terminated else q[step.next_state, step.next_action]
    learning.update(learner, q[step.state], step.action, step.reward, future)
