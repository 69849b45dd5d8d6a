"""The report of the LoCA gridworld."""

from gridnoise_gym.experiments.base import Experiment, Tables
from gridnoise_gym.report import plots, wording
from gridnoise_gym.report.page import Page

_TITLES = {"loca": "after phases 1 and 2", "default": "from scratch"}


def write(page: Page, experiment: Experiment, tables: Tables) -> None:
    """Fill the page."""
    regrets = tables["summary"].query("metric == 'loca_regret'")
    page.finding(
        f"The LoCA regret, in thousands of steps, is {wording.ranking(regrets, 'agent', 1)}. "
        "A learner that adapts at once has none."
    )
    page.paragraph(wording.about_noise([experiment.settings["noise"]]))
    page.paragraph(
        f"Means of {experiment.agents} runs, with 95% intervals. "
        "A regret is the area over a curve, "
        "in thousands of steps: the LoCA regret on the left, and the default regret on the right."
    )
    curves = tables["curves"].assign(thousands=tables["curves"]["steps"] / 1000)
    style = plots.styles(curves["agent"])
    parts = curves.groupby(curves["protocol"].map(_TITLES), sort=False)
    figure, panels = plots.titled_panels(parts, 2, (4.6, 3.0))
    for axes, rows in panels:
        for agent, line in rows.groupby("agent", sort=False):
            plots.band(axes, line, "thousands", agent, **style[agent])
    plots.label(figure, "steps of phase 3, in thousands", "share of tests that reach T2")
    page.figure("loca", figure, "Greedy episodes from the middle of the grid, during phase 3.")
    page.table(experiment.headline(tables))
