"""The experiment that measures the LoCA regret of the reference learners in the gridworld."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import conditions, config, env_entries
from gridnoise_gym.experiments.base import Arrays, Experiment, ExperimentFile, Tables
from gridnoise_gym.learners.base import Group
from gridnoise_gym.noise import Noise
from gridnoise_gym.report import statistics
from gridnoise_gym.suites.loca.agents import LEARNERS, LoCALearner
from gridnoise_gym.suites.loca.regret import LoCASchedule

_SCHEDULE = [field.name for field in dataclasses.fields(LoCASchedule)]
_PHASES = {"loca": (1, 2, 3), "default": (3,)}
ADAPTED = 0.95  # if a smaller share of the last tests reaches T2, the regret is still growing


class LoCAExperiment(Experiment):
    """An experiment that runs each learner through all three phases, and the third alone."""

    kind, job_size = "loca", 2

    class File(ExperimentFile):
        """The keys of a LoCA file. `LoCASchedule` checks those that are its fields."""

        learners: object = Field(list(LEARNERS))
        noise: object = Field({})
        phase1_steps: object = LoCASchedule.phase1_steps
        phase2_steps: object = LoCASchedule.phase2_steps
        phase3_steps: object = LoCASchedule.phase3_steps
        test_every: object = LoCASchedule.test_every
        test_games: object = LoCASchedule.test_games

    file: File

    def read(self, folder: Path) -> None:
        self.schedule = LoCASchedule(**{key: self.settings[key] for key in _SCHEDULE})
        self.noise = conditions.read_noise(self.file.noise)
        checks.choice("support", self.noise.get("support", "legal"), ("legal", "all"))
        self.cases = config.each("learners", self.file.learners, _read_learner)
        config.distinct("learners", [name for name, _ in self.cases])
        self.settings["learners"] = [
            {"name": name, **dataclasses.asdict(each)} for name, each in self.cases
        ]

    def run_group(self, case: int, group: Group) -> Arrays:
        learner, noise_seeds = self.cases[case][1], env_entries.noise_seeds(self.noise, group.seeds)
        shares = np.empty((len(group.agents), len(_PHASES), self.schedule.n_tests))
        for agent, seed in enumerate(group.seeds.tolist()):
            noise = Noise(**self.noise | {"noise_seed": noise_seeds[agent]})
            for k, phases in enumerate(_PHASES.values()):
                shares[agent, k] = learner.shares(phases, self.schedule, noise, seed, group.stop)
        return {"shares": shares}

    def tabulate(self, case: int, results: Arrays) -> Tables:
        agent, plan = [{"agent": self.cases[case][0]}], self.schedule
        regrets = plan.regret(results["shares"]).T
        metrics = {f"{name}_regret": values for name, values in zip(_PHASES, regrets, strict=True)}
        steps = statistics.axis("steps", plan.test_every * np.arange(1, plan.n_tests + 1))
        curves = statistics.summarise(
            results["shares"], "reached_t2", agent, statistics.axis("protocol", _PHASES), steps
        )
        tables = statistics.tables(results["seeds"], metrics, agent)
        tables["summary"]["last_share"] = results["shares"][..., -1].mean(axis=0)
        return tables | {"curves": curves}

    def headline(self, tables: Tables) -> pd.DataFrame:
        summary = tables["summary"]
        cells, is_growing = statistics.with_interval(summary, 2), summary["last_share"] < ADAPTED
        cells = cells.mask(is_growing, "at least " + cells)
        table = statistics.spread(summary.assign(cell=cells), ["agent"], "metric")
        if is_growing.any():
            table.attrs["notes"] = [
                f'"At least" marks a regret that was still growing when phase 3 ended: fewer than '
                f"{ADAPTED:.0%} of the last tests reached T2."
            ]
        return table


def _read_learner(entry: object) -> tuple[str, LoCALearner]:
    name, algorithm, given = config.learner_entry(entry, "q_learning")
    return name, checks.settings_of(LoCALearner, given | {"algorithm": algorithm})
