"""What the experiments share that train each tabular agent both clean and in noise."""

from pathlib import Path
from typing import Any

from gridnoise_gym import checks
from gridnoise_gym.agents.cohort import PopulationResult
from gridnoise_gym.agents.settings import ALGORITHMS, TabularSettings
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Code, Experiment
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
            found.check_episodes_end()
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
        return worlds

    def check_agents(self) -> None:
        for learner in self.learners:
            with config.within(learner.name):
                self.check_learner(learner.tabular_settings)
        super().check_agents()

    def check_learner(self, settings: TabularSettings) -> None:
        """Raise if the experiment cannot take this learner."""

    def code_of(self, case: int) -> Code:
        of_env = map(self.cases[case][0].entry.get, CODE_KEYS)
        return (*of_env, *(each.algorithm for each in self.learners)), True

    def mdp(self, world: World, stop: Array) -> MDP:
        """Return the MDP of a world."""
        mdp = MDP.from_env(world.on_tables())
        mdp.stop = stop
        return mdp

    def train(
        self, world: World, learner: LearnerEntry, group: Group, level: Level, **plan: Any
    ) -> dict[tuple[int, int], PopulationResult]:
        """Return the results by the budget's position, and 0 for clean or 1 for noisy training."""
        population = TabularTrainer(learner, world).population(group, world)
        plan |= {"rounds": 1, "stop": group.stop}
        return {
            (b, noisy): population.train(context, train_games=budget, **plan)
            for b, budget in enumerate(self.budgets)
            for noisy, context in enumerate([NO_NOISE, level])
        }
