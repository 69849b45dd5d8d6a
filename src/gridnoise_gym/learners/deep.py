"""Our deep learners, as experiments train them. torch is imported only when one trains."""

import copy
import dataclasses
from typing import Any, Self, cast

import numpy as np
from gymnasium.vector import VectorEnv

from gridnoise_gym.core import checks, extras
from gridnoise_gym.envs.oracle import VectorOracle
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.replay import BoardReplay
from gridnoise_gym.learners.base import Curriculum, Group, Learner, Look, Testing, Trained
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.learners.cohort import Rounds
from gridnoise_gym.learners.deep_settings import BatchedDQNSettings, DeepSettings, ImitationSettings
from gridnoise_gym.learners.objects import AnyEnv, ObjectLearner
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.policies import Policy
from gridnoise_gym.tasks.base import CENTRED


class _DeepLearner(Learner):
    """A learner whose settings are a `DeepSettings`."""

    def __init__(self, settings_class: type[DeepSettings], given: dict[str, Any]) -> None:
        self._settings_class = settings_class
        self.settings = dataclasses.asdict(checks.settings_of(settings_class, given))

    def without_warm_up(self) -> Self:
        other = copy.copy(self)
        if "learning_starts" in self.settings:
            other.settings = self.settings | {"learning_starts": 0}
        return other


class SB3Learner(_DeepLearner, ObjectLearner):
    """One of our learners on Stable-Baselines3.

    Args:
        class_name: The class of its agents, in `gridnoise_gym.sb3`.
        settings_class: The class of its settings.
        obs_type: The observations that it prefers.
        given: The settings that differ from the defaults.
    """

    def __init__(
        self,
        class_name: str,
        settings_class: type[DeepSettings],
        obs_type: str,
        given: dict[str, Any],
    ) -> None:
        super().__init__(settings_class, given)
        self._class_name, self._obs_type = class_name, obs_type

    @property
    def obs_type(self) -> str:
        return self._obs_type

    @property
    def vector_envs(self) -> int | None:
        return self.settings.get("vector_envs")

    def make(self, env: AnyEnv, seed: int) -> Any:
        agent_class = checks.imported("algorithm", f"gridnoise_gym.sb3:{self._class_name}")
        return agent_class(env, seed=seed % 2**32, **self.settings)  # NumPy's seed has 32 bits.

    def check(self, curriculum: Curriculum, tested_in: Problem) -> None:
        extras.require_deep_learning()
        curriculum.problem.check_transfer_to(tested_in)
        env: Any = self.trial_env(curriculum)
        self._settings_class.check_env(env)
        if self.settings.get("replay"):
            BoardReplay(env, self.settings["replay"])


class ImitationLearner(SB3Learner):
    """The learner `imitation`, which the solver teaches."""

    def __init__(self, given: dict[str, Any]) -> None:
        super().__init__("ImitationAgent", ImitationSettings, CENTRED, given)

    def check(self, curriculum: Curriculum, tested_in: Problem) -> None:
        super().check(curriculum, tested_in)
        VectorOracle(cast(VectorEnv[Any, Any, Any], self.trial_env(curriculum)))


class BatchedDQNLearner(_DeepLearner):
    """The learner `batched_dqn`, which trains all agents of a job at once."""

    takes_offered_planes = True

    def __init__(self, given: dict[str, Any]) -> None:
        super().__init__(BatchedDQNSettings, given)

    def check(self, curriculum: Curriculum, tested_in: Problem) -> None:
        extras.require_torch()
        curriculum.problem.check_transfer_to(tested_in)
        BatchedDQNSettings.check_env(curriculum.problem.env())

    def agents_per_job(self, curriculum: Curriculum) -> int:
        # On a CPU more agents gain nothing, because their weights leave the cache.
        return 25 if self.settings["device"] == "cpu" else 250

    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        dqns, counts = self._dqns(group, curriculum), checkpoints.counts
        if checkpoints.unit == "steps":
            dqns.train_steps(counts, curriculum.selector, stop=group.stop)
        else:
            plan = Rounds(1, counts[-1], 1)._asdict()
            dqns.train(curriculum.selector, [], keep_after=counts, stop=group.stop, **plan)
        for number, k in np.ndindex(len(group.agents), len(counts)):
            look(number, k, agent_policy(dqns.agent(number, counts[k])))

    def train_and_test(self, group: Group, curriculum: Curriculum, testing: Testing) -> Trained:
        """Train a group's DQNs in rounds, and let all play each round's tests in one batch."""
        dqns = self._dqns(group, curriculum)
        result = dqns.train(
            curriculum.selector,
            testing.levels,
            keep_after=testing.stages,
            test_env=testing.problem.env(),
            stop=group.stop,
            **testing.plan._asdict(),
        )
        for episodes in testing.stages:
            testing.look(agent_policy(dqns.agent(0, episodes)))
        kept: list[Policy] = [agent_policy(dqns.agent(number)) for number in range(testing.keep)]
        return Trained(result.returns, kept)

    def _dqns(self, group: Group, curriculum: Curriculum) -> Any:
        """Build the untrained `BatchedDQN` for a group's agents."""
        return checks.imported("algorithm", "gridnoise_gym.deep:BatchedDQN")(
            curriculum.problem.env(),
            group.agents,
            seed=group.seed,
            own_noise=curriculum.problem.own_noise,
            observe_context=curriculum.observe,
            **self.settings,
        )
