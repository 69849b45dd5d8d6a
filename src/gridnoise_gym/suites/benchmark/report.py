"""The benchmark's report."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.analysis import statistics
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import plots, wording
from gridnoise_gym.report.boards import gallery
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.benchmark.aggregates import OVERALL
from gridnoise_gym.suites.benchmark.cells import Cell
from gridnoise_gym.suites.benchmark.experiment import NOT_LEARNING, Benchmark
from gridnoise_gym.suites.benchmark.running import world_of
from gridnoise_gym.tasks.boards import with_boards

Styles = dict[str, dict[str, Any]]
_WORST = 4  # boards that are shown of each learner
_ENOUGH_RUNS = 10  # for the bootstrap's intervals to be about as wide as they should


def findings(summary: pd.DataFrame, own: Sequence[str]) -> list[str]:
    """Say who is ahead among all learners, and among the run's `own`, as far as intervals show."""
    found = []
    for track in _main_tracks(summary):
        rows = summary[summary["track"] == track]
        ours = rows[rows["agent"].isin(own)]
        text = f"{_where(track)}, {_ahead(rows)}."
        if 0 < len(ours) < len(rows) and set(statistics.leaders(rows)["agent"]) != set(own):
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
    if experiment.is_short:
        _write_trial(page, experiment, tables)
        return
    summary, agents = tables["summary"], tables["agents"]
    style, own = plots.styles(agents["agent"]), [each.name for each in experiment.entrants]
    learners = summary[summary["agent"] != NOT_LEARNING]
    for finding in findings(learners, own) or ["No learner ran a whole track, so none is ranked."]:
        page.finding(finding)
    if NOT_LEARNING in style:
        page.paragraph(
            f"{NOT_LEARNING} is a rule for Pacman that sees the whole board. It walks to the "
            "nearest food by a path that keeps away from the ghosts. It is not ranked."
        )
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
    labels = set(agents["track"] + "/" + agents["cell"])
    played = [cell for cell in experiment.cells if cell.label in labels]
    page.paragraph(wording.about_noise(cell.context for cell in played))
    if sampled := list(agents.loc[~agents["exact"], "agent"].unique()):
        page.paragraph(
            f"{', '.join(sampled)} acted by chance or had a memory, so each return is the mean "
            f"of {experiment.rules.episodes:,} episodes. All other returns are exact."
        )
    if len(summary):
        _write_tracks(page, experiment, tables, style)
    _write_cells(page, played, tables, style)
    if "gaps" in tables:
        _write_boards(page, experiment, tables)


def _write_trial(page: Page, experiment: Benchmark, tables: Tables) -> None:
    page.finding("This is a short run, and no score. It shows only that these learners run.")
    page.paragraph(
        f"Each trained for {experiment.cells[0].steps:,} steps in one cell of each track. The "
        "figures are on the scale of a score, with 0 for random play and 1 for optimal play."
    )
    page.table(experiment.headline(tables))


def _write_tracks(page: Page, experiment: Benchmark, tables: Tables, style: Styles) -> None:
    summary = tables["summary"]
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


def _write_cells(page: Page, played: list[Cell], tables: Tables, style: Styles) -> None:
    page.heading("Every cell")
    page.paragraph("Mean scores, with 95% intervals over runs.")
    cells = tables["cells"]
    cells = cells.assign(name=cells["track"] + ": " + cells["cell"], agent=cells["agent"] + " ")
    page.table(statistics.spread(cells.drop(columns="cell"), ["name"], "agent", 2))
    curves = tables["curves"].groupby(["agent", "track", "cell"]).filter(lambda rows: len(rows) > 1)
    if len(curves):
        figure = _lines(curves, ["track", "cell"], "steps", "score", style)
        caption = (
            "The scores at each checkpoint. On the tracks learning and adaptation, a cell's score "
            "is their mean. On the others it is the last."
        )
        page.figure("curves", figure, caption)
    bounds = tables["agents"].groupby(["track", "cell"])[["random_return", "optimal_return"]]
    page.table(pd.DataFrame([_described(cell, bounds.first()) for cell in played]))


def _write_boards(page: Page, experiment: Benchmark, tables: Tables) -> None:
    page.heading("Training boards and unseen boards")
    page.paragraph(
        "The generalization gap: the score on training boards minus that on unseen ones, at the "
        "end of training and under the same noise. It uses at most the first "
        f"{len(experiment.rules.test_boards)} training boards. Boards differ in difficulty, so "
        "even a rule that learns nothing has a small gap."
    )
    gaps = tables["gaps"]
    gaps = gaps.assign(name=gaps["track"] + ": " + gaps["cell"], agent=gaps["agent"] + " ")
    page.table(statistics.spread(gaps.drop(columns="cell"), ["name"], "agent", 2))
    if "boards" not in tables:
        return
    cell = next(cell for cell in experiment.cells if cell.has_boards)  # all share their boards
    task = with_boards(world_of(experiment.rules, cell, None).task, "The report")
    means = tables["boards"].groupby(["agent", "board"], sort=False)["value"].mean().reset_index()
    means["title"] = means["value"].map("score {:z.2f}".format)
    by_agent = means.groupby("agent", sort=False)
    figure = gallery({name: (task, rows.nsmallest(_WORST, "value")) for name, rows in by_agent})
    caption = "Each learner's worst unseen boards, by its mean score over its runs and cells."
    page.figure("worst-boards", figure, caption)


def _described(cell: Cell, bounds: pd.DataFrame) -> dict[str, str]:
    (random, optimal), under = bounds.loc[cell[:2]], cell.context | cell.tested
    return {
        "track": cell.track,
        "name": cell.name,
        "scored under": ", ".join(f"{key} {value}" for key, value in under.items()) or "no noise",
        "clean steps": f"{cell.clean_steps if cell.context else cell.steps:,}",
        "all steps": f"{cell.steps:,}",
        "random": f"{random:.1f}",
        "optimal": f"{optimal:.1f}",
    }


def _scores(summary: pd.DataFrame, style: Styles) -> Figure:
    parts, names = summary.groupby("track", sort=False), list(summary["agent"].unique())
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


def _lines(frame: pd.DataFrame, by: list[str], x: str, y_label: str, style: Styles) -> Figure:
    parts = [(": ".join(names), rows) for names, rows in frame.groupby(by, sort=False)]
    figure, panels = plots.titled_panels(parts, 3, (3.0, 2.5))
    for axes, rows in panels:
        for name, line in rows.groupby("agent", sort=False):
            plots.band(axes, line, x, name, **style[name])
    plots.label(figure, x, y_label)
    return figure
