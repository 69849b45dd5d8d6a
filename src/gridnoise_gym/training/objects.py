"""Training agents one at a time, each as an object with `learn` and `predict`."""

import functools
from typing import Any

from gridnoise_gym.agents.policies import AgentPolicy, RandomPolicy
from gridnoise_gym.envs.wrappers import SelectContext
from gridnoise_gym.training.budget import Budget, Checkpoints, budgeted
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
            look(number, k, AgentPolicy(agent))

        for number, seed in enumerate(seeds.tolist()):
            if self.learner.algorithm == "random":
                for k in range(len(checkpoints.counts)):
                    look(number, k, RandomPolicy())
                continue
            budget = Budget(checkpoints, functools.partial(look_at, number), group.stop)
            env = make_env(entry, noise_seed=int(noise_seeds(entry, seeds)[number]))
            if checkpoints.unit == "steps":
                env = budgeted(env, curriculum.selector, budget)
            else:
                env = SelectContext(env, curriculum.selector, curriculum.observe)
            env.reset(seed=seed)  # so that results repeat even if the agent never seeds its env
            budget.spend(functools.partial(self.learner.make, env, seed))
