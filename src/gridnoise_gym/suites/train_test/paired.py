"""What the experiments share that train each tabular agent both clean and in noise."""

from pathlib import Path
from typing import Any

import numpy as np

from gridnoise_gym import checks, own_code
from gridnoise_gym.agents.cohort import PopulationResult
from gridnoise_gym.agents.settings import ALGORITHMS, TabularSettings
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Experiment
from gridnoise_gym.experiments.conditions import CODE_KEYS, read_env, read_learner
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.levels import CLEAN, Level
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.tabular import TabularTrainer
from gridnoise_gym.training.trainer import Group
from gridnoise_gym.training.worlds import World

NO_NOISE = CLEAN | {"slip": 0.0}


class PairedTraining(Experiment):
    """Tabular learners in enumerable envs, at some budgets. A case begins with its `World`."""

    def read_shared(self, folder: Path, levels: list[Level]) -> list[World]:
        """Read `learners`, `budgets` and `envs`, which must leave the fields of `levels` alone."""
        settings = self.settings

        def learner(entry: Any) -> LearnerEntry:
            found = read_learner(entry, folder)
            if not found.is_own:
                checks.choice(
                    "algorithm", found.algorithm, [a for a in ALGORITHMS if a != "random"]
                )
            return found

        def world(entry: Any) -> World:
            found = World(read_env(entry, folder, levels))
            found.task.count_states("This experiment")
            if found.time_limit is None:
                raise checks.GridnoiseError(
                    "an episode here may never end. Give max_episode_steps."
                )
            return found

        budgets = config.each(
            "budgets", settings["budgets"], lambda n: checks.integer("it", n, 1, 10**9)
        )
        self.budgets = sorted(set(budgets))
        self.learners = config.each("learners", settings["learners"], learner)
        worlds = config.each("envs", settings["envs"], world)
        config.distinct("learners", [each.name for each in self.learners])
        config.distinct("envs", [each.entry["name"] for each in worlds])
        settings.update(
            budgets=self.budgets,
            learners=[each.entry for each in self.learners],
            envs=[each.entry for each in worlds],
        )
        self._own_code: dict[World, str] = {}
        return worlds

    def check_agents(self) -> None:
        for learner in self.learners:
            with config.within(learner.name):
                self.check_learner(learner.tabular_settings)
        for case in range(self.n_cases):
            self.own_code(case)

    def check_learner(self, settings: TabularSettings) -> None:
        """Raise if the experiment cannot take this learner."""

    def own_code(self, case: int) -> str:
        if (world := self.cases[case][0]) not in self._own_code:
            paths = *map(world.entry.get, CODE_KEYS), *(each.algorithm for each in self.learners)
            self._own_code[world] = own_code.hash_of(paths)
        return self._own_code[world]

    def mdp(self, world: World, stop: Array) -> MDP:
        """Return the MDP of a world."""
        mdp = MDP.from_env(world.on_tables())
        mdp.stop = stop
        return mdp

    def train(
        self, world: World, learner: LearnerEntry, agents: range, level: Level, **plan: Any
    ) -> dict[tuple[int, int], PopulationResult]:
        """Return the results by the budget's position, and 0 for clean or 1 for noisy training."""
        group = Group(agents, self.seed, plan["stop"])
        population = TabularTrainer(learner, world).population(group, world)
        return {
            (b, noisy): population.train(
                level if noisy else NO_NOISE, rounds=1, train_games=self.budgets[b], **plan
            )
            for b, noisy in np.ndindex(len(self.budgets), 2)
        }
