"""Computing the benchmark's tables from each agent's score in each cell."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.report import resampling, statistics
from gridnoise_gym.suites.benchmark.cells import TRACKS, Cell

OVERALL = "overall"
THRESHOLDS = np.linspace(-0.2, 1, 61).round(2)
_profile = functools.partial(resampling.performance_profile, thresholds=THRESHOLDS)
_SUMMARY = ["agent", "track", "metric", "value", "ci_low", "ci_high", "n"]
_DIGITS = 9  # scores that differ only by the solver's rounding are ties


def matrices(agents: pd.DataFrame, cells: Sequence[Cell]) -> dict[str, dict[str, Array]]:
    """Return each learner's scores by `[run, cell]`, in a dict by track and then by learner.

    A run is included only if it has a score in every cell of the track.
    """
    found: dict[str, dict[str, Array]] = {track: {} for track in (*TRACKS, OVERALL)}
    for name, rows in agents.groupby("agent", sort=False):
        wide = rows.pivot(index="agent_number", columns=["track", "cell"], values="score")
        for track, by_name in found.items():
            wanted = [(cell.track, cell.name) for cell in cells if track in (cell.track, OVERALL)]
            if wanted and set(wanted) <= set(wide) and len(whole := wide[wanted].dropna()):
                by_name[name] = whole.to_numpy().round(_DIGITS)
    return {track: by_name for track, by_name in found.items() if by_name}


def aggregates(agents: pd.DataFrame, cells: Sequence[Cell]) -> Tables:
    """Compute the benchmark's summary and comparison tables from the table of agents' scores."""
    summary, profiles, improvement = [], [], []
    for track, by_name in matrices(agents, cells).items():
        for name, scores in by_name.items():
            who, n = {"agent": name, "track": track}, {"n": len(scores)}
            middle = resampling.stratified(resampling.interquartile_mean, scores)
            summary.append(who | {"metric": "score"} | _numbers(middle) | n)
            profile = resampling.stratified(_profile, scores)._asdict()
            shares = {"threshold": THRESHOLDS, "metric": "share_above"}
            profiles.append(pd.DataFrame(who | shares | profile | n))
        for first, second in itertools.permutations(by_name, 2):
            pair = by_name[first], by_name[second]
            chance = resampling.stratified(resampling.probability_of_improvement, *pair)
            who = {"agent": first, "other": second, "track": track, "metric": "p_improvement"}
            improvement.append(who | _numbers(chance))
    grouped = agents.groupby(["agent", "track", "cell"], sort=False)["score"]
    wide = agents.assign(cell=agents["track"] + "/" + agents["cell"]).pivot_table(
        "score", ["agent", "agent_number"], "cell", sort=False
    )
    tables = {
        "summary": pd.DataFrame(summary, columns=_SUMMARY),
        "cells": statistics.mean_with_interval(grouped).reset_index(),
        "profiles": pd.concat(profiles or [pd.DataFrame()], ignore_index=True),
        "improvement": pd.DataFrame(improvement),
        "scores": wide.rename_axis(columns=None).reset_index(),
    }
    tables["cells"].insert(3, "metric", "score")
    if "training_score" in agents:
        gaps = agents.assign(gap=agents["training_score"] - agents["score"]).dropna(subset="gap")
        by_cell = gaps.groupby(["agent", "track", "cell"], sort=False)["gap"]
        tables["gaps"] = statistics.mean_with_interval(by_cell).reset_index()
        tables["gaps"].insert(3, "metric", "gap")
    return {name: table for name, table in tables.items() if len(table) or name == "summary"}


def _numbers(interval: resampling.Interval) -> dict[str, float]:
    return {name: float(number) for name, number in interval._asdict().items()}
