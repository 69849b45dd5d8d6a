"""Experiments on the two-stage tasks: the three phases of Li et al., and stay probabilities."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import conditions, config, env_entries
from gridnoise_gym.experiments.base import Arrays, Experiment, ExperimentFile, Tables
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Group
from gridnoise_gym.report import statistics
from gridnoise_gym.suites.two_stage.agents import LEARNERS, NO_CHOICE, run_trials
from gridnoise_gym.suites.two_stage.stays import CELLS, count_stays
from gridnoise_gym.suites.two_stage.visits import first_and_last

Entry = dict[str, Any]
_TRIALS_PER_JOB = 500_000


def read_learner(entry: object) -> Entry:
    """Check a two-stage learner's entry, and return its `name`, `algorithm` and all settings.

    An entry that is only a string names the algorithm.
    """
    name, algorithm, given = config.learner_entry(entry)
    learner: Any = checks.settings_of(
        LEARNERS[checks.choice("algorithm", algorithm, LEARNERS)], given
    )
    return {"name": name, "algorithm": algorithm, **dataclasses.asdict(learner)}


def play(env: Entry, learner: Entry, seeds: Array) -> Array:
    """Run an agent for each seed in a two-stage env, and return their `TRIAL` records."""
    _, algorithm, settings = config.learner_entry(learner)
    made = LEARNERS[algorithm](**settings)
    return run_trials(env_entries.make_env(env), made, seeds, env_entries.has_own_noise(env))


def chose_better(trials: Array) -> Array:
    """Return 1 for each trial whose first choice was the better one, and otherwise 0.

    The result is NaN where there was no first choice, or where neither was better.
    """
    return np.where(trials["better"] == NO_CHOICE, np.nan, trials["choice1"] == trials["better"])


def visit_axis(phases: Array) -> statistics.Axis:
    """Label each trial of a two-stage LoCA run, given the phase, or part, that it lies in.

    A label has that `phase`, and the trial's number within the phase, from 1, as `visit`.
    """
    numbers = pd.Series(phases).groupby(phases).cumcount() + 1
    return [{"phase": p, "visit": v} for p, v in zip(phases.tolist(), numbers, strict=True)]


class TwoStageExperiment(Experiment):
    """The base of the experiments that run learners in one two-stage env, each as a case."""

    def read(self, folder: Path) -> None:
        with config.within("env"):
            self.env = conditions.read_env(self.settings["env"], folder)
        self.cases = config.each("learners", self.settings["learners"], read_learner)
        config.distinct("learners", [learner["name"] for learner in self.cases])
        self.settings.update(env=self.env, learners=self.cases)
        self.phases = play(self.env, self.cases[0], np.zeros(1, np.int64))["phase"][0]

        self.job_size = max(1, _TRIALS_PER_JOB // len(self.phases))


class TwoStageLoCAExperiment(TwoStageExperiment):
    """An experiment that measures rewards and better first choices at each visit of each phase."""

    kind = "two-stage-loca"

    class File(ExperimentFile):
        """The keys of a file for the two-stage LoCA task."""

        env: object = "TwoStageLoCANoisy-v0"
        learners: object = Field(["model_free", "model_based"])

    def run_group(self, case: int, group: Group) -> Arrays:
        trials = play(self.env, self.cases[case], group.seeds)
        return {"reward": trials["reward"], "p_better": chose_better(trials)}

    def tabulate(self, case: int, results: Arrays) -> Tables:
        visits = visit_axis(self.phases)
        metrics = {name: results[name] for name in ("reward", "p_better")}
        agent = [{"agent": self.cases[case]["name"]}]
        return {"summary": statistics.summarise_all(metrics, agent, visits)}

    def headline(self, tables: Tables) -> pd.DataFrame:
        rows = first_and_last(tables["summary"])
        return statistics.spread(rows, ["metric", "phase", "visit"], "agent", 3)


class StayProbability(TwoStageExperiment):
    """An experiment that measures how often each learner repeats its first choice.

    The trials are split by the reward and the transition of the trial before.
    """

    kind = "stay-probability"

    class File(ExperimentFile):
        """The keys of a file for stay probabilities."""

        env: object = "TwoStageNoisy-v0"
        learners: object = Field(["hybrid"])

    def read(self, folder: Path) -> None:
        super().read(folder)
        checks.integer("env: trials", len(self.phases), 2)
        if not env_entries.make_env(self.env).get_wrapper_attr("task").rules.drifts:
            raise checks.GridnoiseError(
                "env: stay probabilities need the rewards of TwoStageNoisy-v0."
            )

    def run_group(self, case: int, group: Group) -> Arrays:
        trials = play(self.env, self.cases[case], group.seeds)
        stays, pairs = count_stays(trials["choice1"], trials["state"], trials["reward"])
        return {"stays": stays, "pairs": pairs}

    def tabulate(self, case: int, results: Arrays) -> Tables:
        metrics = {"p_stay": statistics.share(results["stays"], results["pairs"])}
        return statistics.tables(
            results["seeds"], metrics, [{"agent": self.cases[case]["name"]}], CELLS
        )

    def headline(self, tables: Tables) -> pd.DataFrame:
        return statistics.spread(tables["summary"], ["reward", "transition"], "agent", 3)
