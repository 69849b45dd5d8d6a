"""The benchmark's report."""

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.analysis import statistics
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import plots, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.benchmark.cells import Cell
from gridnoise_gym.suites.benchmark.experiment import Benchmark
from gridnoise_gym.suites.benchmark.running import EPISODES


def write(page: Page, experiment: Benchmark, tables: Tables) -> None:
    """Fill the page."""
    summary, agents = tables["summary"], tables["agents"]
    track, style = summary["track"].unique()[-1], plots.styles(summary["agent"])
    own = [entrant.name for entrant, _ in experiment.cases]  # and not those set beside them
    last = summary[(summary["track"] == track) & summary["agent"].isin(own)]
    best = last.nlargest(1, "value")
    where = "overall" if track == "overall" else f"on the track {track}"
    who = f"{best['agent'].item()} scores" + (" highest" if len(last) > 1 else "")
    page.finding(
        f"{who} {where}: {statistics.with_bounds(best, 2).item()}. "
        "Random play scores 0, and optimal play 1."
    )
    page.paragraph(
        f"This is version {experiment.version} of the benchmark. A score is (return - random) / "
        "(optimal - random), with exact bounds. A track's score is the interquartile mean over its "
        "cells and runs, with a 95% bootstrap interval that is stratified by cell."
    )
    page.paragraph(wording.about_noise(cell.context for _, cell in experiment.cases))
    if sampled := list(agents.loc[~agents["exact"], "agent"].unique()):
        page.paragraph(
            f"{', '.join(sampled)} acted by chance, so each return is the mean of {EPISODES:,} "
            "episodes. All other returns are exact."
        )
    page.figure("scores", _scores(summary, style), "Each track's score, with its interval.")
    page.table(experiment.headline(tables))

    page.heading("Performance profiles")
    caption = "The share of runs that score above a threshold. A higher curve is better."
    page.figure(
        "profiles",
        _lines(tables["profiles"], ["track"], "threshold", "share of runs", style),
        caption,
    )
    if "improvement" in tables:
        page.heading("Probability of improvement")
        page.paragraph(
            "The chance that a run of the row's agent beats one of the column's in a cell, "
            f"{where}. A tie counts half."
        )
        chances = tables["improvement"].query("track == @track")
        chances = chances.assign(
            cell=statistics.with_bounds(chances, 2), other="over " + chances["other"]
        )
        page.table(statistics.spread(chances, ["agent"], "other"))

    page.heading("Every cell")
    page.paragraph("Mean scores, with 95% intervals over runs.")
    cells = tables["cells"].rename(columns={"cell": "name"})
    page.table(
        statistics.spread(cells.assign(agent=cells["agent"] + " "), ["track", "name"], "agent", 2)
    )
    curves = tables["curves"].groupby(["agent", "track", "cell"]).filter(lambda rows: len(rows) > 1)
    if len(curves):
        figure = _lines(curves, ["track", "cell"], "steps", "score", style)
        page.figure(
            "curves", figure, "This run's scores at each checkpoint. A cell's score is their mean."
        )
    bounds = agents.groupby(["track", "cell"])[["random_return", "optimal_return"]].first()
    described = [_described(cell, bounds) for cell in experiment.cells if cell[:2] in bounds.index]
    page.table(pd.DataFrame(described))


def _described(cell: Cell, bounds: pd.DataFrame) -> dict[str, str]:
    random, optimal = bounds.loc[cell[:2]]
    return {
        "track": cell.track,
        "name": cell.name,
        "scored under": ", ".join(f"{key} {value}" for key, value in cell.context.items())
        or "no noise",
        "clean steps": f"{cell.clean_steps if cell.context else cell.steps:,}",
        "all steps": f"{cell.steps:,}",
        "random": f"{random:.1f}",
        "optimal": f"{optimal:.1f}",
    }


def _scores(summary: pd.DataFrame, style: dict[str, dict[str, str]]) -> Figure:
    parts, names = summary.groupby("track", sort=False), list(style)
    figure, all_axes = plots.panels(len(parts), 3, (2.9, 0.7 + 0.22 * len(names)), sharex=True)
    for axes, (track, rows) in zip(all_axes, parts, strict=True):
        places, colours = (
            rows["agent"].map(names.index),
            [style[name]["color"] for name in rows["agent"]],
        )
        axes.barh(places, rows["value"], 0.7, color=colours)
        axes.hlines(places, rows["ci_low"], rows["ci_high"], color="black", linewidth=1.4)
        axes.axvline(1, color=plots.GREY, linestyle="--", linewidth=1)
        axes.set(title=track, ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
        axes.grid(axis="y", visible=False)
    figure.supxlabel("score", fontsize=10)
    return figure


def _lines(
    frame: pd.DataFrame, by: list[str], x: str, y_label: str, style: dict[str, dict[str, str]]
) -> Figure:
    parts = frame.groupby(by, sort=False)
    figure, all_axes = plots.panels(len(parts), 3, (3.0, 2.5))
    for axes, (names, rows) in zip(all_axes, parts, strict=True):
        for name, line in rows.groupby("agent", sort=False):
            plots.band(axes, line, x, name, **style[name])
        axes.set_title(": ".join(names))
    plots.label(figure, x, y_label)
    return figure
