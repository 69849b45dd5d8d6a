"""How the start of phase 3 in the two-stage LoCA task depends on the task and the learners."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Arrays, Experiment, ExperimentFile, Tables
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Group
from gridnoise_gym.noise import CLEAN, COLUMNS, FIELDS, LEVEL_FIELDS, level_columns
from gridnoise_gym.report import statistics
from gridnoise_gym.suites.two_stage.experiment import Entry, chose_better, play

AGENTS = ("model_free", "model_based")
_OF_ENV = {"p_common": 0.7} | CLEAN
_OF_LEARNER = {"step_size": 0.5, "discount": 0.1, "epsilon": 0.1, "bootstrap": True}
_DEFAULTS = _OF_ENV | _OF_LEARNER
_OTHER_LEVELS = [name for name in LEVEL_FIELDS if name not in CLEAN]  # columns only where named
FACTORS = [COLUMNS.get(key, key) for key in _DEFAULTS]
_METRICS = ("p_better", "reward", "phase3_p_better")


class TwoStageSweeps(Experiment):
    """An experiment that runs the model-free and the model-based learner over grids of settings.

    A grid is called a sweep. Each of its cells, one combination of settings, is a case.
    """

    kind, job_size = "two-stage-sweeps", 10_000

    class File(ExperimentFile):
        """The keys of a file of sweeps."""

        sweeps: object

    def read(self, folder: Path) -> None:
        sweeps = config.each("sweeps", self.settings["sweeps"], self._read_sweep)
        config.distinct("sweeps", [sweep[0][0] for sweep in sweeps])
        cases = list(itertools.chain(*sweeps))
        named = [key for key in _OTHER_LEVELS if any(key in cell for _, cell in cases)]
        self.cases = [
            (name, _DEFAULTS | {key: FIELDS[key].default for key in named} | cell)
            for name, cell in cases
        ]

    def _read_sweep(self, entry: object) -> list[tuple[str, Entry]]:
        """Check one entry of `sweeps`, and return each combination of its values with its name."""
        given = _DEFAULTS | config.table(entry, ("name", *_DEFAULTS, *_OTHER_LEVELS))
        name = config.text("name", given.pop("name", None))
        values = [config.entries(key, value) for key, value in given.items()]
        cells = [dict(zip(given, cell, strict=True)) for cell in config.crossed(values)]
        for cell in cells:
            _play(cell, AGENTS[0], np.zeros(0, np.int64))
        if len({tuple(cell.values()) for cell in cells}) < len(cells):
            raise checks.GridnoiseError("a value stands twice in one list.")
        return [(name, cell) for cell in cells]

    def run_group(self, case: int, group: Group) -> Arrays:
        cell = self.cases[case][1]
        trials = np.stack([_play(cell, agent, group.seeds) for agent in AGENTS], axis=1)
        last_phase = trials[..., trials["phase"][0, 0] == 3]
        better = chose_better(last_phase)
        values = better[..., 0], last_phase["reward"][..., 0], better.mean(axis=-1)
        return dict(zip(_METRICS, values, strict=True))

    def tabulate(self, case: int, results: Arrays) -> Tables:
        name, cell = self.cases[case]
        others = level_columns([{key: cell[key] for key in _OTHER_LEVELS if key in cell}])[0]
        labels = [{"sweep": name} | dict(zip(FACTORS, cell.values(), strict=False)) | others]
        metrics = {metric: results[metric] for metric in _METRICS}
        leads = {metric: values[:, 1] - values[:, 0] for metric, values in metrics.items()}
        return {
            "summary": statistics.summarise_all(metrics, labels, statistics.axis("agent", AGENTS)),
            "gap": statistics.summarise_all(leads, labels),
        }

    def headline(self, tables: Tables) -> pd.DataFrame:
        gap = tables["gap"].query("metric == 'p_better'")
        _, verdicts = statistics.corrected_verdicts(gap)
        wins, loses = verdicts == "wins", verdicts == "loses"
        counts = {
            "cells": 1,
            "model_based wins": wins,
            "loses": loses,
            "too close": ~(wins | loses),
        }
        by_sweep = gap.assign(**counts).groupby(["sweep", "bootstrap"], sort=False, as_index=False)
        return by_sweep[list(counts)].sum()


def _play(cell: Entry, agent: str, seeds: Array) -> Array:
    """Run an agent for each seed in the two-stage LoCA task, and return the records of its trials.

    `cell` is one combination of a sweep's settings, of both the env and the learner.
    """
    env = {"id": "TwoStageLoCANoisy-v0"} | {
        key: cell[key] for key in cell if key not in _OF_LEARNER
    }
    return play(env, {"algorithm": agent} | {key: cell[key] for key in _OF_LEARNER}, seeds)
