"""The tables of a train-test experiment."""

import numpy as np
import pandas as pd

from gridnoise_gym.experiments.base import Arrays, Tables, newer_array
from gridnoise_gym.noise import Level, columns_of, is_noisy, level_columns, level_name, level_of
from gridnoise_gym.report import statistics
from gridnoise_gym.report.resampling import (
    bootstrap,
    interquartile_mean,
    probability_of_improvement,
)
from gridnoise_gym.report.statistics import axis, summarise_all
from gridnoise_gym.suites.train_test import pictures
from gridnoise_gym.suites.train_test.design import Design
from gridnoise_gym.suites.train_test.protocols import PAIR

CASE = ["env", "agent"]


def tabulate(design: Design, case: dict[str, str], results: Arrays) -> Tables:
    """Turn the results of one case of a train-test experiment into its rows of each CSV table."""
    names, plan = design.names, design.plan
    levels = [case], level_columns(design.levels)
    axes = *levels, axis("protocol", names)
    episodes = axis("training_games", plan.train_games * np.arange(1, plan.rounds + 1))
    seeds, returns = results["seeds"], results["returns"]  # by agent, level, protocol, round
    final = returns[..., -design.final_rounds :].mean(axis=-1)
    metrics = {"final_return": final}
    if design.exact_agents:
        metrics["exact_return"] = results["exact_return"]
        regrets = newer_array(results, "regret")
        if regrets is None:  # Jobs from before 0.3.0 hold only the optimum of legal actions.
            regrets = results["optimal_return"][..., None] - results["exact_return"]
        metrics["final_regret"] = regrets
    middle = bootstrap(interquartile_mean, [final], "final_return_iqm", *axes)
    tables = {
        "summary": pd.concat([summarise_all(metrics, *axes), middle], ignore_index=True),
        "agents": statistics.by_agent(seeds, metrics, *axes).dropna(subset="final_return"),
        "curves": statistics.summarise(returns, "return", *axes, episodes),
    }
    if set(PAIR) <= set(names):
        pair = [final[..., names.index(name)] for name in PAIR]
        paired = {"gap": pair[0] - pair[1], "explored_by_one": results["explored_by_one"]}
        chance = bootstrap(probability_of_improvement, pair, "probability_of_improvement", *levels)
        tables["gap"] = pd.concat([summarise_all(paired, *levels), chance], ignore_index=True)
        tables["pairs"] = statistics.by_agent(seeds, paired, *levels)
        tables["verdicts"] = _verdicts(tables["gap"], design.levels)
    if design.pictures and "film_actions" in results:
        tables |= pictures.tabulate(
            results,
            [case],
            level_columns([design.pictures.level]),
            axis("protocol", [protocol.name for protocol in design.learning]),
            axis("training_games", design.pictures.stages),
        )
    return tables


def _verdicts(gaps: pd.DataFrame, levels: list[Level]) -> pd.DataFrame:
    """Add to each noisy level's gap in return a verdict on whether training without noise wins.

    Each gap is tested alone, with no correction for their number. Only those rows are returned.
    """
    rows = _rows(gaps, "gap")[list(map(is_noisy, levels))]
    return rows.assign(clean_training=statistics.verdicts(rows))


def with_corrected_verdicts(tables: Tables) -> Tables:
    """Add p-values and verdicts with Holm's correction to the table `verdicts`, if there is one.

    The chance that any of the corrected verdicts calls a true tie a win or a loss is at most 5%.
    """
    if "verdicts" not in tables:
        return tables
    p_holm, corrected = statistics.corrected_verdicts(rows := tables["verdicts"])
    return tables | {"verdicts": rows.assign(p_holm=p_holm, clean_training_holm=corrected)}


def _conditions(frame: pd.DataFrame) -> list[str]:
    """Return the columns that label rows: the noise level, and the case if there are several."""
    return CASE + columns_of(frame) if len(frame.groupby(CASE)) > 1 else columns_of(frame)


def _rows(frame: pd.DataFrame, metric: str) -> pd.DataFrame:
    return frame[frame["metric"] == metric]


def returns_table(tables: Tables, metric: str = "final_return") -> pd.DataFrame:
    """Return a readable table of a metric, by noise level and protocol.

    For the final return it also has the gap between clean and noisy training.
    """
    frame = _rows(tables["summary"], metric)
    if "gap" in tables and metric == "final_return":
        gap = _rows(tables["gap"], "gap").assign(protocol="gap")
        frame = pd.concat([frame, gap], ignore_index=True)
    return statistics.spread(frame, _conditions(frame), "protocol")


def robust_table(tables: Tables) -> pd.DataFrame:
    """Return a readable table of the interquartile means and the probability of improvement."""
    frame = _rows(tables["summary"], "final_return_iqm")
    frame = frame.assign(cell=statistics.with_bounds(frame, 0))
    if "gap" in tables:
        chance = _rows(tables["gap"], "probability_of_improvement")
        chance = chance.assign(protocol="P(improvement)", cell=statistics.with_bounds(chance, 2))
        frame = pd.concat([frame, chance], ignore_index=True)
    return statistics.spread(frame, _conditions(frame), "protocol")


def verdict_table(tables: Tables) -> pd.DataFrame:
    """Return a readable table of where clean training wins, loses or ties, and by how much.

    It has a row for each env and noise level, and a column for each learner.
    """
    frame = tables["verdicts"]
    if frame.empty:
        return returns_table(tables)
    frame = frame.assign(
        level=[level_name(level_of(frame.iloc[[k]])) for k in range(len(frame))],
        cell=frame["clean_training_holm"] + " " + frame["value"].map(_signed),
    )
    return statistics.spread(frame, ["env", "level"], "agent")


def _signed(gap: float) -> str:
    """Format a gap with its sign. A small gap keeps two digits, so that no win shows as +0."""
    return f"{gap:+z.0f}" if abs(gap) >= 10 else f"{round(gap, 9):+z.2g}"
