"""The benchmark's report."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.analysis import statistics
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import plots, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.benchmark.aggregates import OVERALL
from gridnoise_gym.suites.benchmark.cells import Cell
from gridnoise_gym.suites.benchmark.experiment import Benchmark

_ENOUGH_RUNS = 10  # for the bootstrap's intervals to be about as wide as they should


def findings(summary: pd.DataFrame, own: Sequence[str]) -> list[str]:
    """Say who is ahead among all learners, and among the run's `own`, as far as intervals show."""
    found = []
    for track in _main_tracks(summary):
        rows = summary[summary["track"] == track]
        ours = rows[rows["agent"].isin(own)]
        text = f"{_where(track)}, {_ahead(rows)}."
        if len(ours) < len(rows) and set(statistics.leaders(rows)["agent"]) != set(own):
            text += f" In this run, {_ahead(ours)}."
        if absent := [name for name in summary["agent"].unique() if name not in set(rows["agent"])]:
            text += f" Not ranked, for want of a score there: {wording.listed(absent)}."
        found.append(text)
    few = summary[summary["n"].between(2, _ENOUGH_RUNS - 1)].drop_duplicates("agent")
    counts = [
        f"{n} runs are too few for {wording.listed(rows['agent'])}" for n, rows in few.groupby("n")
    ]
    if counts:
        found.append(f"{'; '.join(counts)}: below {_ENOUGH_RUNS}, the intervals are too narrow.")
    return found


def _main_tracks(summary: pd.DataFrame) -> list[str]:
    """Return the overall track if the run has it, and otherwise each of its tracks."""
    tracks = list(summary["track"].unique())
    return [OVERALL] if OVERALL in tracks else tracks


def _where(track: str) -> str:
    return "Overall" if track == OVERALL else f"On the track {track}"


def _ahead(rows: pd.DataFrame) -> str:
    """Name the highest of some rows of the summary, or all that are too close to it to call."""
    top = statistics.leaders(rows)
    scores = statistics.with_bounds(top, 2)
    if len(top) == 1:
        return f"{top['agent'].item()} scores{' highest:' * (len(rows) > 1)} {scores.item()}"
    why = ", as one run gives no interval" * bool((top["n"] == 1).any())
    lead = " lead, and" * (len(top) < len(rows))
    return f"{wording.listed(top['agent'] + ' at ' + scores)}{lead} are too close to call{why}"


def write(page: Page, experiment: Benchmark, tables: Tables) -> None:
    """Fill the page."""
    summary, agents = tables["summary"], tables["agents"]
    style, own = plots.styles(summary["agent"]), [entrant.name for entrant, _ in experiment.cases]
    for finding in findings(summary, own):
        page.finding(finding)
    page.paragraph(
        f"This is version {experiment.version} of the benchmark. A score is (return - random) / "
        "(optimal - random), with exact bounds. A track's score is the interquartile mean over its "
        "cells and runs, with a 95% bootstrap interval that is stratified by cell. Random play "
        "scores 0, and optimal play 1. Scores whose intervals overlap are too close to call."
    )
    if "run" in agents:
        others = agents[~agents["agent"].isin(own)].groupby("run", sort=False)["agent"].unique()
        runs = (f"{run}, with {wording.listed(names)}" for run, names in others.items())
        page.paragraph(
            f"Set beside this run: {'; '.join(runs)}. Their scores on tracks that this run lacks "
            "are left out. The files beside-*.csv hold the tables of this page."
        )
    page.paragraph(wording.about_noise(cell.context for _, cell in experiment.cases))
    if sampled := list(agents.loc[~agents["exact"], "agent"].unique()):
        page.paragraph(
            f"{', '.join(sampled)} acted by chance, so each return is the mean of "
            f"{experiment.rules.episodes:,} "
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
            "The chance that a run of the row's agent beats one of the column's in a cell. "
            "A tie counts half."
        )
        chances = tables["improvement"]
        chances = chances.assign(
            cell=statistics.with_bounds(chances, 2), other="over " + chances["other"]
        )
        for track in _main_tracks(summary):
            if len(rows := chances[chances["track"] == track]):
                page.paragraph(f"{_where(track)}:")
                table = statistics.spread(rows, ["agent"], "other")
                page.table(table[["agent", *"over " + table["agent"]]])

    page.heading("Every cell")
    page.paragraph("Mean scores, with 95% intervals over runs.")
    cells = tables["cells"]
    cells = cells.assign(name=cells["track"] + ": " + cells["cell"], agent=cells["agent"] + " ")
    page.table(statistics.spread(cells.drop(columns="cell"), ["name"], "agent", 2))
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
    figure, panels = plots.titled_panels(parts, 3, (2.9, 0.7 + 0.22 * len(names)), sharex=True)
    for axes, rows in panels:
        places = rows["agent"].map(names.index)
        colours = [style[name]["color"] for name in rows["agent"]]
        axes.barh(places, rows["value"], 0.7, color=colours)
        axes.hlines(places, rows["ci_low"], rows["ci_high"], color="black", linewidth=1.4)
        axes.axvline(1, color=plots.GREY, linestyle="--", linewidth=1)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.set_yticks(range(len(names)), names)
        axes.grid(axis="y", visible=False)
    figure.supxlabel("score", fontsize=10)
    return figure


def _lines(
    frame: pd.DataFrame, by: list[str], x: str, y_label: str, style: dict[str, dict[str, str]]
) -> Figure:
    parts = [(": ".join(names), rows) for names, rows in frame.groupby(by, sort=False)]
    figure, panels = plots.titled_panels(parts, 3, (3.0, 2.5))
    for axes, rows in panels:
        for name, line in rows.groupby("agent", sort=False):
            plots.band(axes, line, x, name, **style[name])
    plots.label(figure, x, y_label)
    return figure
