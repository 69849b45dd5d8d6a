"""Training many DQNs at once, as a `BatchedDQN`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gridnoise_gym.agents.agent_policies import agent_policy
from gridnoise_gym.agents.cohort import Rounds
from gridnoise_gym.agents.policies import Policy
from gridnoise_gym.training.budget import Checkpoints
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.trainer import Curriculum, Group, Look, Testing, Trained, Trainer
from gridnoise_gym.training.worlds import World, has_own_noise, make_env

if TYPE_CHECKING:
    from gridnoise_gym.deep import BatchedDQN


class BatchedTrainer(Trainer):
    """For `batched_dqn`."""

    def __init__(self, learner: LearnerEntry, world: World) -> None:
        super().__init__(learner, world)
        # On a CPU more agents gain nothing, because their weights leave the cache.
        self.agents_per_job = 25 if learner.settings["device"] == "cpu" else 250

    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        dqns, (counts, unit, _) = self._dqns(group, curriculum), checkpoints
        if unit == "steps":
            dqns.train_steps(counts, curriculum.selector, stop=group.stop)
        else:
            plan = Rounds(1, counts[-1], 1)._asdict()
            dqns.train(curriculum.selector, [], keep_after=counts, stop=group.stop, **plan)
        for number, k in np.ndindex(len(group.agents), len(counts)):
            look(number, k, agent_policy(dqns.agent(number, counts[k])))

    def train_and_test(self, group: Group, curriculum: Curriculum, testing: Testing) -> Trained:
        """All agents play their tests at once."""
        dqns, test_env = self._dqns(group, curriculum), make_env(self.world.entry)
        options: dict[str, Any] = {"keep_after": testing.stages, **testing.plan._asdict()}
        result = dqns.train(
            curriculum.selector, testing.tests, test_env=test_env, stop=group.stop, **options
        )
        for episodes in testing.stages:
            testing.look(agent_policy(dqns.agent(0, episodes)))
        kept: list[Policy] = [agent_policy(dqns.agent(number)) for number in range(testing.keep)]
        return Trained(result.returns, kept)

    def _dqns(self, group: Group, curriculum: Curriculum) -> "BatchedDQN":
        entry = self.world.changed(curriculum.env).entry
        dqns: BatchedDQN = self.learner.agent_class(
            make_env(entry),
            group.agents,
            seed=group.seed,
            own_noise=has_own_noise(entry),
            observe_context=curriculum.observe,
            **self.learner.settings,
        )
        return dqns
