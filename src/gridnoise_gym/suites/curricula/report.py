"""The report on curricula."""

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.envs.priorities import BY_GAPS
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.report.panels import board_panel
from gridnoise_gym.suites.curricula.experiment import LEADS, REGRET, UNIFORM, Curricula

_SHOWN = 4  # boards at each end
_METRICS = {"mean_score": "mean score", "worst_tenth": "worst tenth"}
_LEADERS = {REGRET: "the exact regret", BY_GAPS: "the oracle's gaps"}
_LEARNED = 0.1  # the least score that counts: a tenth of the way from random to optimal play
_PRIORITIES = {
    UNIFORM: "All boards are drawn equally often. This is training without a curriculum.",
    "regret": "The board's exact optimum, from the solver, minus the agent's recent mean return.",
    BY_GAPS: "What the agent's actions cost in a recent episode, by the solver's value of each.",
    "best_return": "The usual guess at the regret: the best return seen, minus the recent mean.",
    "learnability": "p (1 - p) for the agent's rate p of wins. It is highest at even odds.",
    "failure_rate": "The share of episodes that the agent does not win. No agent trains by it.",
}


def findings(tables: Tables) -> list[str]:
    """Say whether replay by regret trains a better agent, and how well priorities rank boards."""
    best = tables["agents"]["mean_score"].max()
    if best < _LEARNED:
        found = [
            f"No agent has learned: the best scores {best:z.3f} on unseen boards, where random "
            "play scores 0 and optimal play 1. So this run cannot say which curriculum trains "
            "better. To give the agents more training, raise the setting steps."
        ]
    else:
        scores = wording.ranking(tables["summary"].query("metric == 'mean_score'"), "priority", 3)
        first, *found = [
            _verdict(tables[table], _LEADERS[priority])
            for priority, table in LEADS.items()
            if table in tables
        ] or [""]
        found.insert(0, f"{first} The mean score on unseen boards is {scores}.".lstrip())
    stages = [
        f"{stage.capitalize()} in training, it is {wording.ranking(rows, 'ranker', 2)}."
        for stage, rows in tables["ranking"].groupby("stage", sort=False)
    ]
    if stages:
        found.append(
            "A priority that orders boards by their true regret has a rank correlation of 1, and "
            f"chance has 0. {' '.join(stages)}"
        )
    return found


def _verdict(gaps: pd.DataFrame, leader: str) -> str:
    """Say where replay by `leader` is ahead or behind, as far as the tests show."""
    if (gaps["verdict"] == "untested").all():
        return f"One agent gives no interval, and so no verdict on replay by {leader}."
    where = gaps["over"] + " in the " + gaps["metric"].map(_METRICS)
    parts = [
        f"{verb} {wording.listed(where[gaps['verdict'] == verdict])}"
        for verdict, verb in (("wins", "beats"), ("loses", "loses to"))
        if (gaps["verdict"] == verdict).any()
    ]
    if not parts:
        return (
            f"Replay by {leader} is not shown to train a better or a worse agent than "
            f"{wording.listed(gaps['over'].unique())}."
        )
    text = f"Replay by {leader} {', and '.join(parts)}."
    if undecided := (~gaps["verdict"].isin(["wins", "loses"])).sum():
        text += f" The tests leave {undecided} of {len(gaps)} comparisons undecided."
    return text


def write(page: Page, experiment: Curricula, tables: Tables) -> None:
    """Write the findings, figures and tables of a run on curricula onto its report's page."""
    ranking, summary = tables["ranking"], tables["summary"]
    for finding in findings(tables):
        page.finding(finding)
    noise = wording.under(experiment.game.table)
    page.heading("The task and the priorities")
    page.paragraph(
        f"A PPO agent learns a game on many mazes, called boards, {noise}. "
        "A curriculum gives each board a priority, and replays those with a high priority more "
        "often. A board's regret is its optimal return minus the agent's, so it says how much is "
        "left to learn there. These are the priorities:"
    )
    page.terms(_PRIORITIES)
    page.paragraph(wording.about_noise([experiment.game.table]))
    page.paragraph(wording.about_means(experiment.agents, "agent"))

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
    for priority, table in LEADS.items():
        if (gaps := tables.get(table)) is None:
            continue
        page.paragraph(
            f"The next table gives the score under {priority} minus that under each other "
            "priority, paired by seed. Verdicts come from t-tests at 5%, with Holm's correction "
            "for their number. A tie means that the test shows no difference."
        )
        cells = statistics.with_interval(gaps, 3) + " (" + gaps["verdict"] + ")"
        page.table(statistics.spread(gaps.assign(cell=cells), ["over"], "metric"))

    page.heading("The boards with the most and the least regret")
    boards = tables["boards"][tables["boards"]["priority"] == UNIFORM]
    titled = boards.assign(title="regret " + statistics.with_interval(boards, 0))
    rows = {"most": titled.nlargest(_SHOWN, "value"), "least": titled.nsmallest(_SHOWN, "value")}
    groups = {
        name: [board_panel(experiment.game.task, row.board, row.title) for row in each.itertuples()]
        for name, each in rows.items()
    }
    page.panels("boards", groups, "Unseen boards, with the regret after training on uniform draws.")


def _scores(summary: pd.DataFrame) -> Figure:
    parts = summary.groupby(summary["metric"].map(_METRICS), sort=False)
    figure, panels = plots.titled_panels(parts, 2, (3.2, 1.6))
    for axes, rows in panels:
        error = (rows["ci_high"] - rows["value"]).fillna(0)
        axes.errorbar(rows["value"], rows["priority"], xerr=error, fmt="o", color=plots.COLOURS[0])
        axes.set_ylim(len(rows) - 0.5, -0.5)
    figure.supxlabel("score", fontsize=10)
    return figure
