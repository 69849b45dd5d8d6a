"""The report on curricula."""

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.analysis import statistics
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import plots, wording
from gridnoise_gym.report.boards import gallery
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.curricula.experiment import UNIFORM, Curricula

_SHOWN = 4  # boards at each end
_METRICS = {"mean_score": "mean score", "worst_tenth": "worst tenth"}


def finding(gaps: pd.DataFrame) -> str:
    """Say where replay by regret is ahead or behind, as far as the tests show."""
    if (gaps["verdict"] == "untested").any():
        return "One agent gives no interval, and so no verdict on replay by the exact regret."
    where = gaps["over"] + " in the " + gaps["metric"].map(_METRICS)
    parts = [
        f"{verb} {wording.listed(where[gaps['verdict'] == verdict])}"
        for verdict, verb in (("wins", "beats"), ("loses", "loses to"))
        if (gaps["verdict"] == verdict).any()
    ]
    if not parts:
        return (
            "On unseen boards, replay by the exact regret is too close to call against "
            f"{wording.listed(gaps['over'].unique())}, in the mean score and in the worst tenth."
        )
    ties = (gaps["verdict"] == "ties").sum()
    rest = f" Too close to call: {ties} of {len(gaps)} comparisons." * bool(ties)
    return f"On unseen boards, replay by the exact regret {', and '.join(parts)}.{rest}"


def write(page: Page, experiment: Curricula, tables: Tables) -> None:
    """Fill the page."""
    ranking, summary = tables["ranking"], tables["summary"]
    if "gaps" in tables:
        page.finding(finding(tables["gaps"]))
    for stage, rows in ranking.groupby("stage", sort=False):
        page.finding(
            f"{stage.capitalize()} in training, the rank correlation with a board's true regret is "
            f"{wording.ranking(rows, 'ranker', 2)}."
        )
    page.paragraph(
        "A board's regret is its optimal return minus the agent's exact return. The priority "
        "regret estimates it as the exact optimum minus the recent mean return. best_return puts "
        "the best return seen in place of the optimum. learnability is p (1 - p) for the rate p of "
        f"wins, and failure_rate is 1 - p. Figures are means of {experiment.agents} agents, with "
        "95% intervals."
    )

    page.heading("Which priority ranks boards by their regret?")
    early, last = experiment.checkpoints
    page.paragraph(
        f"Agents that train on uniform draws pause after {early:,} steps (early) and {last:,} "
        f"(late). They play {experiment.episodes} episodes on each of {experiment.n_ranked} "
        "training boards, which give each priority. A priority that is equal on all boards ranks "
        "nothing, and is left out."
    )
    if len(ranking):
        figure, (axes,) = plots.panels(1, 1, (5.5, 2.8))
        plots.bars(axes, ranking, "ranker", "stage", plots.styles(ranking["stage"]))
        axes.set_ylabel("rank correlation with true regret")
        plots.legend(figure)
        page.figure("ranking", figure, "Spearman's correlation: 1 is the true order, 0 is chance.")
        page.table(statistics.spread(ranking, ["ranker"], "stage", 2))

    page.heading("Does replay by regret train a better agent?")
    page.paragraph(
        f"Each agent trains on {experiment.n_training:,} boards, and gets its exact score on "
        f"{experiment.n_test} others with other walls. Random play scores 0, and optimal play 1. "
        "The worst tenth is the mean over the tenth of those boards where an agent scores least."
    )
    page.figure("scores", _scores(summary), "Scores on unseen boards, by the priority of training.")
    page.table(experiment.headline(tables))
    if "gaps" in tables:
        page.paragraph(
            "The lead of replay by regret, paired by seed. Verdicts come from t-tests at 5%, with "
            "Holm's correction for their number."
        )
        gaps = tables["gaps"]
        cells = statistics.with_interval(gaps, 3) + " (" + gaps["verdict"] + ")"
        page.table(statistics.spread(gaps.assign(cell=cells), ["over"], "metric"))

    page.heading("The boards with the most and the least regret")
    boards = tables["boards"][tables["boards"]["priority"] == UNIFORM]
    titled = boards.assign(title="regret " + statistics.with_interval(boards, 0))
    rows = {"most": titled.nlargest(_SHOWN, "value"), "least": titled.nsmallest(_SHOWN, "value")}
    figure = gallery({name: (experiment.task, each) for name, each in rows.items()})
    page.figure("boards", figure, "Unseen boards, with the regret after training on uniform draws.")


def _scores(summary: pd.DataFrame) -> Figure:
    parts = summary.groupby(summary["metric"].map(_METRICS), sort=False)
    figure, panels = plots.titled_panels(parts, 2, (3.2, 1.6))
    for axes, rows in panels:
        error = (rows["ci_high"] - rows["value"]).fillna(0)
        axes.errorbar(rows["value"], rows["priority"], xerr=error, fmt="o", color=plots.COLOURS[0])
        axes.set_ylim(len(rows) - 0.5, -0.5)
    figure.supxlabel("score", fontsize=10)
    return figure
