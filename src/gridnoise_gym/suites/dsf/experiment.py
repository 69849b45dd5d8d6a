"""The baseline agents of Dynamic Stocks and Flows, under each reward function."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from gridnoise_gym import registry
from gridnoise_gym.experiments import conditions, config, env_entries
from gridnoise_gym.experiments.base import Arrays, Experiment, ExperimentFile, Tables
from gridnoise_gym.learners.base import Group
from gridnoise_gym.report import statistics
from gridnoise_gym.report.statistics import axis
from gridnoise_gym.suites.dsf.agents import AGENTS, ENV_ID, anytime_score, mean_rewards
from gridnoise_gym.tasks.dsf import CONDITIONS, REWARD_FUNCTIONS


class DSFExperiment(Experiment):
    """An experiment in which each agent plays one episode in each condition of the task.

    Each kind of baseline agent is a case.
    """

    kind, cases, job_size = "dsf", AGENTS, 500

    class File(ExperimentFile):
        """The keys of a file for Dynamic Stocks and Flows."""

        conditions: Annotated[Sequence[str], config.choices(CONDITIONS)] = list(CONDITIONS)
        noise: object = {}

    file: File

    def read(self, folder: Path) -> None:
        self.conditions, self.noise = self.file.conditions, conditions.read_noise(self.file.noise)
        registry.make(ENV_ID, self.noise)

    def run_group(self, case: int, group: Group) -> Arrays:
        noise = self.noise | {"noise_seed": env_entries.noise_seeds(self.noise, group.seeds)}
        play = functools.partial(mean_rewards, AGENTS[case], group.seeds, **noise)
        rewards = [
            [play(condition=c, reward_function=f) for f in REWARD_FUNCTIONS]
            for c in self.conditions
        ]
        return {"mean_reward": np.moveaxis(np.array(rewards), 2, 0)}

    def tabulate(self, case: int, results: Arrays) -> Tables:
        agent, functions = [{"agent": AGENTS[case]}], axis("reward_function", REWARD_FUNCTIONS)
        rewards = results["mean_reward"]  # by agent, condition, function
        overall = {"mean_reward": rewards.mean(axis=1)}
        if set(self.conditions) == set(CONDITIONS):
            overall["anytime_score"] = anytime_score(
                dict(zip(self.conditions, rewards.swapaxes(0, 1), strict=True))
            )
        axes = agent, axis("condition", self.conditions), functions
        tables = statistics.tables(results["seeds"], {"mean_reward": rewards}, *axes)
        return tables | {"overall": statistics.summarise_all(overall, agent, functions)}

    def headline(self, tables: Tables) -> pd.DataFrame:
        return statistics.spread(tables["overall"], ["metric", "reward_function"], "agent", 3)
