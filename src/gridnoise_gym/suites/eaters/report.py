"""The report of the episodic-memory experiment."""

import pandas as pd

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.noise import by_level, is_noisy, level_name
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.eaters.experiment import EpisodicMemoryExperiment

_BASELINES = ("random", "greedy")
_STRATEGIES = {
    "random": "It takes any legal move, and has no memory.",
    "greedy": "It knows what food is worth, and moves to the best neighbouring cell.",
    "unbiased": "It recalls the stored moment that shares the most features with the present one. "
    "All features count alike, even those that have no bearing on the move.",
    "activation": "It recalls in the same way, but weights each feature by its activation: how "
    "often and how lately the eater had attended to that feature.",
}
_ANSWERS = {
    "wins": "Weighting recall by activation helps",
    "loses": "Weighting recall by activation does harm",
    "ties": "This run does not show whether weighting recall by activation helps",
    "untested": "One agent gives no verdict on whether weighting recall by activation helps",
}
_EFFECTS_OF_NOISE = {
    "loses": "noise lowers that gain",
    "wins": "noise raises that gain",
    "ties": "noise is not shown to change that gain",
    "untested": "one agent gives no verdict on what noise does to that gain",
}
_MOST_LEVELS = 3  # a sentence names at most this many noise levels


def findings(experiment: EpisodicMemoryExperiment, tables: Tables) -> list[str]:
    """Return the report's findings: whether activation helps recall, and how noise changes that."""
    scores = tables["summary"].query("metric == 'score'")
    levels = by_level(scores[scores["iteration"] == experiment.iterations])
    place = next((k for k, (level, _) in enumerate(levels) if not is_noisy(level)), 0)
    level, rows = levels[place]
    result = (
        f"In the last game, played {wording.under(level)}, the score is "
        f"{wording.ranking(rows, 'agent', 0)}."
    )
    if "gaps" not in tables:
        return [
            result,
            "To see whether activation helps, run both the strategies activation and unbiased.",
        ]
    gains, changes = (
        tables["gaps"][tables["gaps"]["metric"] == name] for name in ("gain", "change_of_gain")
    )
    gain = gains.iloc[[place]]
    return [
        f"{_ANSWERS[gain['verdict'].item()]}: its gain over unbiased recall is "
        f"{statistics.with_interval(gain, 0).item()} points. {result}",
        _effect_of_noise(changes),
    ]


def _effect_of_noise(changes: pd.DataFrame) -> str:
    if changes.empty:
        return "To see what noise does to that gain, run both a clean level and a noisy one."
    sentences = []
    for verdict, effect in _EFFECTS_OF_NOISE.items():
        rows = changes[changes["verdict"] == verdict]
        if len(rows) > _MOST_LEVELS:
            sentences.append(f"At {len(rows)} of {len(changes)} noisy levels, {effect}.")
        elif len(rows):
            levels = wording.listed(level_name(level) for level, _ in by_level(rows))
            amounts = wording.listed(statistics.with_interval(rows, 0))
            sentences.append(f"At {levels}, {effect}: the change is {amounts}.")
    return " ".join(sentences)


def _explain(page: Page, experiment: EpisodicMemoryExperiment) -> None:
    page.heading("The task and the strategies")
    page.paragraph(
        "An eater moves through a maze and sees the 5 x 5 cells around it. Food pays 5 points, and "
        "bonus food 10. An eater with a memory is not told so: it stores each moment, and values "
        "a move by what followed it in the most similar one. An iteration is one game of "
        f"{experiment.actions} actions. Each eater plays {experiment.iterations}, and keeps its "
        "memory between them."
    )
    page.terms({name: _STRATEGIES[name] for name in experiment.cases})
    if experiment.settings["shuffle_weights"]:
        page.paragraph("This run is a control: it gives the activations to the wrong features.")
    page.paragraph(wording.about_noise(experiment.levels))
    page.paragraph(wording.about_means(experiment.agents, "agent"))


def _write_gains(page: Page, gaps: pd.DataFrame) -> None:
    page.heading("What activation gains")
    page.paragraph(
        "The gain is the score of activation minus that of unbiased in the last iteration, paired "
        "by seed. Its change is the gain at a noisy level minus the gain without noise. The "
        "p-values are those of t-tests, with Holm's correction, and a verdict needs p below 0.05."
    )
    p_values = gaps["p"].map(lambda p: " (p < 0.001)" if p < 0.001 else f" (p = {p:.3f})")
    cells = statistics.with_interval(gaps, 0) + p_values.where(gaps["p"].notna(), "")
    gaps = gaps.assign(cell=cells, metric=gaps["metric"].str.replace("_", " "))
    named = [rows.assign(level=level_name(level)) for level, rows in by_level(gaps)]
    page.table(statistics.spread(pd.concat(named), ["level"], "metric"))


def write(page: Page, experiment: EpisodicMemoryExperiment, tables: Tables) -> None:
    """Fill the report of the episodic-memory experiment with its findings, figures and tables."""
    for finding in findings(experiment, tables):
        page.finding(finding)
    _explain(page, experiment)
    if "gaps" in tables:
        _write_gains(page, tables["gaps"])

    y_label = f"score after {experiment.scored_actions} actions"
    page.heading(y_label.capitalize())
    scores = tables["summary"].query("metric == 'score'")
    style = plots.styles(scores["agent"])
    style["random"] = {"color": "black", "linestyle": ":"}  # grey would vanish over the bars
    figure, parts = plots.by_level(scores, 3, (3.1, 2.8))
    for axes, rows in parts:
        for name, line in rows[rows["agent"].isin(_BASELINES)].groupby("agent", sort=False):
            plots.band(axes, line.assign(place=line["iteration"] - 1), "place", name, **style[name])
        plots.bars(axes, rows[~rows["agent"].isin(_BASELINES)], "iteration", "agent", style)
    plots.label(figure, "iteration", y_label)
    page.figure("score", figure, "Bars are the eaters with a memory, and lines those without.")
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
