"""The reports of the three two-stage experiments, and of people's visits in the LoCA variant."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.experiments.base import Experiment, Tables
from gridnoise_gym.noise import by_level, columns_of, level_name, level_of
from gridnoise_gym.people.players import PlayersAnalysis, case_of
from gridnoise_gym.people.reading import describe_rows
from gridnoise_gym.people.report import add_cautions
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.two_stage.sweeps import FACTORS
from gridnoise_gym.suites.two_stage.visits import ends_of_phases

_LABELS = {"reward": "mean reward", "p_better": "share of better first choices"}
_BOOTSTRAPPING = {True: "values bootstrapped across trials", False: "each trial ends"}
_TRANSITIONS = plots.styles(["common", "rare"])


def _introduce(page: Page, experiment: Experiment) -> None:
    page.paragraph(f"Each figure is over {experiment.agents:,} runs, with its 95% interval.")


def _after_the_change(summary: pd.DataFrame, series: str) -> str:
    """Say how often each learner or player makes the better first choice after a reward changes.

    The sentence is about the first trial of the last phase of the two-stage LoCA task.
    """
    rows = summary.query("metric == 'p_better'")
    rows = rows[rows["phase"] == rows["phase"].max()]
    rows = rows[rows["visit"] == rows["visit"].min()]
    if rows.empty:
        return "The data have no first choice in a phase that has a better one."
    return (
        f"At the first visit of phase {rows['phase'].iloc[0]}, the share of better first choices "
        f"is {wording.ranking(rows, series, 2)}."
    )


def write_loca(page: Page, experiment: Experiment, tables: Tables) -> None:
    """Fill the report of the experiment `two-stage-loca` with its finding, figures and table."""
    page.finding(_after_the_change(tables["summary"], "agent"))
    _introduce(page, experiment)
    _add_visits(page, tables["summary"], "agent")
    page.table(experiment.headline(tables))


def write_visits(found: PlayersAnalysis, folder: Path) -> Path:
    """Write the report of `gridnoise analyze two-stage-loca` into a folder, and return its path."""
    with Page(folder, "The two-stage task with a local change") as page:
        (env, *_), rows = next(iter(found.summary.groupby(case_of(found.summary))))
        page.finding(f"{env}, {level_name(level_of(rows))}. {_after_the_change(rows, 'player')}")
        page.paragraph(wording.about_noise(level for level, _ in by_level(found.summary)))
        add_cautions(page, found.cautions)
        page.paragraph(describe_rows(found.rows))
        add_players_visits(page, found.summary)
    return page.path


def add_players_visits(page: Page, summary: pd.DataFrame) -> None:
    """Add the players' trial-by-trial results in the two-stage LoCA task to a report.

    Each env and noise level gets a section.
    """
    for number, ((env, *_), rows) in enumerate(summary.groupby(case_of(summary)), 1):
        page.heading(f"Visit by visit: {env}, {level_name(level_of(rows))}")
        _add_visits(page, rows, "player", f"case{number}-")
        page.table(ends_of_phases(rows).drop(columns=case_of(rows)))


def _add_visits(page: Page, summary: pd.DataFrame, series: str, prefix: str = "") -> None:
    style = plots.styles(summary[series])
    for metric, rows in summary.groupby("metric", sort=False):
        phases = [(f"phase {phase}", own) for phase, own in rows.groupby("phase")]
        size = 9.3 / max(len(phases), 2), 2.8
        figure, panels = plots.titled_panels(phases, 3, size, sharey=metric != "reward")
        for axes, own in panels:
            for agent, line in own.groupby(series, sort=False):
                plots.band(axes, line, "visit", agent, **style[agent])
        plots.label(figure, "visit to a second stage", _LABELS[metric])
        caption = f"The {_LABELS[metric]} at each visit."
        page.figure(prefix + metric.replace("_", "-"), figure, caption)


def write_sweeps(page: Page, experiment: Experiment, tables: Tables) -> None:
    """Fill the report of the experiment `two-stage-loca-sensitivity` with its results by sweep."""
    counts = experiment.headline(tables).sum()
    # Each run gives one choice, and a few that agree by chance leave a t-test with no variance.
    is_enough = counts["cells"] * 0.5 ** (experiment.agents - 1) < 0.05
    page.finding(
        f"After the local change, the model-based learner chooses better in "
        f"{counts['model_based wins']} of {counts['cells']} cells, and worse in {counts['loses']}. "
        f"Too close to call: {counts['too close']}."
        if is_enough
        else f"The runs are too few to say which learner chooses better: {experiment.agents} can "
        "all agree by chance in some cell, so do not rely on the table's wins and losses."
    )
    page.paragraph(wording.about_noise(level for level, _ in by_level(tables["summary"])))
    _introduce(page, experiment)
    page.paragraph(
        "A learner wins a cell if it takes the better first choice more often at the first visit "
        "of phase 3, by a paired t-test at 5% with Holm's correction for the number of cells. "
        "With bootstrapping, "
        "phase 2's loop adds the value of its state to itself, which at a high discount hides the "
        "lower reward."
    )
    page.table(experiment.headline(tables))
    first_visit = tables["summary"].query("metric == 'p_better'")
    for number, (sweep, rows) in enumerate(first_visit.groupby("sweep", sort=False), 1):
        page.heading(sweep)
        varied = [
            key
            for key in dict.fromkeys(FACTORS + columns_of(rows))
            if key != "bootstrap" and rows[key].nunique() > 1
        ]
        if not varied:
            varied = [FACTORS[0]]
        rows = rows.assign(cell=rows[varied].map("{:g}".format).agg("\n".join, axis=1))
        halves = rows.groupby(rows["bootstrap"].map(_BOOTSTRAPPING), sort=False)
        width = min(4 + 0.25 * rows["cell"].nunique(), 16)
        figure, panels = plots.titled_panels(halves, 1, (width, 2.7))
        for axes, own in panels:
            plots.bars(axes, own, "cell", "agent", plots.styles(rows["agent"]))
            axes.set_ylim(0, 1)
        plots.label(figure, ", ".join(varied).replace("_", " "), _LABELS["p_better"])
        page.figure(f"sweep{number}", figure, "At the first visit of phase 3.")


def stay_panels(frame: pd.DataFrame, by: str, size: plots.Size, columns: int) -> Figure:
    """Draw the classic bar plot of stay probabilities, with a panel for each value of `by`."""
    groups = [(str(name)[:30], rows) for name, rows in frame.groupby(by, sort=False)]
    figure, panels = plots.titled_panels(groups, columns, size)
    for axes, rows in panels:
        plots.bars(axes, rows, "reward", "transition", _TRANSITIONS)
        axes.set_ylim(0, 1)
    plots.label(figure, "the trial before", "stay probability")
    return figure


def write_stay(page: Page, experiment: Experiment, tables: Tables) -> None:
    """Fill the report of the experiment `stay-probability` with its finding, figure and table."""
    runs = tables["agents"].set_index(["reward", "agent", "transition", "agent_number"])["p_stay"]
    gains = runs.xs("rewarded") - runs.xs("unrewarded")
    means = statistics.mean_with_interval(gains.groupby(["agent", "transition"], sort=False))
    cells = statistics.with_interval(means, 2).where(means["n"] > 0, "an unknown amount")
    parts = (
        f"{name} by {cells[name, 'common']} and {cells[name, 'rare']}"
        for name in tables["agents"]["agent"].unique()
    )
    page.finding(
        "A reward changes the chance of repeating the first choice, after a common and after a "
        f"rare transition: for {'; for '.join(parts)}."
    )
    _introduce(page, experiment)
    figure = stay_panels(tables["summary"], "agent", (3.1, 2.8), 3)
    page.figure("stay-probability", figure, "How often the first choice was repeated.")
    page.table(experiment.headline(tables))
