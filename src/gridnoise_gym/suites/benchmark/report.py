"""The benchmark's report."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.report.panels import board_panel
from gridnoise_gym.suites.benchmark.aggregates import OVERALL
from gridnoise_gym.suites.benchmark.cells import Cell
from gridnoise_gym.suites.benchmark.experiment import NOT_LEARNING, Benchmark
from gridnoise_gym.suites.benchmark.findings import (
    findings,
    is_script,
    main_tracks,
    reads_solver,
    where,
)
from gridnoise_gym.suites.benchmark.running import env_of
from gridnoise_gym.suites.benchmark.standings import marked_names, own_learners, standings
from gridnoise_gym.tasks.boards import with_boards

Styles = dict[str, dict[str, Any]]
_WORST = 4  # boards that are shown of each learner


def write(page: Page, experiment: Benchmark, tables: Tables) -> None:
    """Write the findings, tables and figures of a benchmark run onto its report's page."""
    if experiment.is_short:
        _write_trial(page, experiment, tables)
        return
    rows, agents = standings(tables), tables["agents"]
    style, own = plots.styles(agents["agent"]), own_learners(agents)
    for finding in findings(rows, own):
        page.finding(finding)
    _write_standings(page, experiment, tables, style)
    if is_script(agents["agent"]).any():
        page.paragraph(
            f"{NOT_LEARNING} is a rule for Pacman that sees the whole board. It walks to the "
            "nearest food by a path that keeps away from the ghosts. It is not ranked."
        )
    if reads_solver(agents["agent"]).any():
        page.paragraph(
            "A learner that reads the solver is told the optimal value of every action while it "
            "trains. It shows what its network can do, and is not ranked."
        )
    page.paragraph(
        f"This is version {experiment.version} of the benchmark. A score is (return - random) / "
        "(optimal - random), with exact bounds. A track's score is the interquartile mean over its "
        "cells and runs, with a 95% bootstrap interval that is stratified by cell. Random play "
        "scores 0, and optimal play 1. A winner needs an interval that overlaps no other."
    )
    if rows["track"].str.contains("/").any():
        page.paragraph(
            "Where only a part of a track was run, its cells are shown in its place, as "
            "track/cell. A cell's score is the mean over its runs, with Student's 95% interval."
        )
    if "run" in agents:
        others = agents[~agents["agent"].isin(own)].groupby("run", sort=False)["agent"].unique()
        runs = (f"{run}, with {wording.listed(names)}" for run, names in others.items())
        page.paragraph(
            f"Set beside this run: {'; '.join(runs)}. Their scores in cells that this run lacks "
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
    if len(tables["summary"]):
        _write_tracks(page, tables, style)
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


def _write_standings(page: Page, experiment: Benchmark, tables: Tables, style: Styles) -> None:
    rows, agents, table = standings(tables), tables["agents"], experiment.headline(tables)
    names = marked_names(agents)
    if OVERALL in table:  # so that a phone shows it without scrolling
        table.insert(1, OVERALL, table.pop(OVERALL))
    own = [names[name] for name in own_learners(agents)]
    page.table(table, marked=[place for place, name in enumerate(table["agent"]) if name in own])
    caption = "The scores with their intervals. Random play scores 0, and optimal play 1."
    page.figure("scores", _scores(rows, names, style), caption)


def _write_tracks(page: Page, tables: Tables, style: Styles) -> None:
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
        for track in main_tracks(standings(tables)):
            if len(rows := chances[chances["track"] == track]):
                page.paragraph(f"{where(track)}:")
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
    task = with_boards(env_of(experiment.rules, cell).problem.task, "The report")
    means = tables["boards"].groupby(["agent", "board"], sort=False)["value"].mean().reset_index()
    worst = {
        name: [
            board_panel(task, row.board, f"score {row.value:z.2f}")
            for row in rows.nsmallest(_WORST, "value").itertuples()
        ]
        for name, rows in means.groupby("agent", sort=False)
    }
    caption = "Each learner's worst unseen boards, by its mean score over its runs and cells."
    page.panels("worst-boards", worst, caption)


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


def _scores(scores: pd.DataFrame, labels: dict[str, str], style: Styles) -> Figure:
    parts, names = scores.groupby("track", observed=True), list(scores["agent"].unique())
    figure, panels = plots.titled_panels(parts, 3, (2.9, 0.7 + 0.22 * len(names)), sharex=True)
    for axes, rows in panels:
        places = rows["agent"].map(names.index)
        colours = [style[name]["color"] for name in rows["agent"]]
        axes.barh(places, rows["value"], 0.7, color=colours)
        axes.hlines(places, rows["ci_low"], rows["ci_high"], color="black", linewidth=1.4)
        axes.axvline(1, color=plots.GREY, linestyle="--", linewidth=1)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.set_yticks(range(len(names)), [labels[name] for name in names])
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
