"""Training agents one at a time, each as an object with `learn` and `predict`."""

import functools
from typing import Any

from gridnoise_gym.agents.agent_policies import agent_policy
from gridnoise_gym.agents.policies import RandomPolicy
from gridnoise_gym.training.budget import Budget, Checkpoints
from gridnoise_gym.training.counted_envs import training_env
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.trainer import Curriculum, Group, Look, Trainer
from gridnoise_gym.training.worlds import World, make_env, noise_seeds


class ObjectTrainer(Trainer):
    """For users' classes, the learners on Stable-Baselines3, and tables that grow as they learn."""

    def __init__(self, learner: LearnerEntry, world: World) -> None:
        super().__init__(learner, world.preferring(learner.obs_type))
        self.agents_per_job = 5 if learner.is_tabular else 1

    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        entry, seeds = self.world.changed(curriculum.env).entry, group.seeds

        def look_at(number: int, k: int, agent: Any) -> None:
            look(number, k, agent_policy(agent))

        for number, seed in enumerate(seeds.tolist()):
            if self.learner.algorithm == "random":
                for k in range(len(checkpoints.counts)):
                    look(number, k, RandomPolicy())
                continue
            seeing = functools.partial(look_at, number)
            budget = Budget(checkpoints, seeing, group.stop, self.learner.vector_envs)
            plain = make_env(entry, noise_seed=int(noise_seeds(entry, seeds)[number]))
            mode = self.learner.autoreset_mode
            env = training_env(plain, curriculum.selector, curriculum.observe, budget, mode)
            env.reset(seed=seed)  # so that results repeat even if the agent never seeds its env
            budget.spend(functools.partial(self.learner.make, env, seed))
