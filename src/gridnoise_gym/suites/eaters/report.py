"""The report of the episodic-memory experiment."""

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.levels import by_level, level_name
from gridnoise_gym.report import plots, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.eaters.experiment import EpisodicMemoryExperiment

_BASELINES = ("random", "greedy")


def write(page: Page, experiment: EpisodicMemoryExperiment, tables: Tables) -> None:
    """Fill the page."""
    page.paragraph(
        f"Each of {experiment.agents} agents plays {experiment.iterations} iterations of "
        f"{experiment.actions} actions. Bars, bands and ± are 95% intervals over agents."
    )
    y_label = f"score after {experiment.scored_actions} actions"
    page.heading(y_label.capitalize())
    scores = tables["summary"].query("metric == 'score'")
    levels = by_level(scores[scores["iteration"] == experiment.iterations])
    page.finding(
        f"In the last iteration ({level_name(levels[0][0])}), the {y_label} is "
        f"{wording.ranking(levels[0][1], 'agent', 0)}."
    )
    page.paragraph(wording.about_noise(level for level, _ in levels))
    style = plots.styles(scores["agent"])
    style["random"] = {"color": "black", "linestyle": ":"}  # grey would vanish over the bars
    figure, parts = plots.by_level(scores, 3, (3.1, 2.8))
    for axes, rows in parts:
        for name, line in rows[rows["agent"].isin(_BASELINES)].groupby("agent", sort=False):
            plots.band(axes, line.assign(place=line["iteration"] - 1), "place", name, **style[name])
        plots.bars(axes, rows[~rows["agent"].isin(_BASELINES)], "iteration", "agent", style)
    plots.label(figure, "iteration", y_label)
    page.figure("score", figure, "The eaters with a memory, between the random and the greedy one.")
    page.table(experiment.headline(tables))

    if len(tables["curves"]):
        page.heading("Correct evaluations")
        page.figure(
            "accuracy",
            plots.lines_by_level(
                tables["curves"], "actions", "agent", "share of correct evaluations"
            ),
            "Of the values that an eater recalled, the share that were what the move's cell held. "
            "A move for which it recalled nothing does not count.",
        )
        page.table(experiment.headline(tables, "accuracy"))
