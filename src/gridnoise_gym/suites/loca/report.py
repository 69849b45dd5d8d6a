"""The report of the LoCA gridworld."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.noise import is_noisy
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.loca.experiment import ADAPTED, LoCAExperiment
from gridnoise_gym.suites.loca.regret import TEST_ARGUMENTS
from gridnoise_gym.tasks.loca import COLUMNS, ROWS, T1, T2, LoCA

_TITLES = {
    "loca": "after phases 1 and 2 (LoCA regret)",
    "default": "phase 3 alone (default regret)",
}
_ALGORITHMS = {
    "q_learning": "Q-learning. It has no model, and updates the value of its last move alone.",
    "sarsa_lambda": "Sarsa with traces. It has no model, and updates all its recent moves.",
    "model_based": "It learns a model of the grid, and plans in it after every step.",
}


def findings(experiment: LoCAExperiment, summary: pd.DataFrame) -> list[str]:
    """Return the report's findings: each learner's LoCA regret, and which did not adapt."""
    rows, noise = summary.query("metric == 'loca_regret'"), wording.under(experiment.noise)
    share, found = rows["last_share"], []
    adapted, partly = rows[share >= ADAPTED], rows[(share > 0) & (share < ADAPTED)]
    if len(adapted):
        found.append(
            f"The LoCA regret {noise} is {wording.ranking(adapted, 'agent', 2)}. It counts the "
            "steps, in thousands, that a learner loses before it adapts to a changed reward."
        )
    if len(partly):
        bounds = "at least " + statistics.with_interval(partly, 2) + " for " + partly["agent"]
        shares = partly["last_share"].map(" ({:.0%} of its last tests took the better exit)".format)
        found.append(
            f"When the run {noise} ended, the LoCA regret was still growing. In thousands of "
            f"steps, it is {wording.listed(bounds + shares)}."
        )
    if len(never := rows.loc[share == 0, "agent"]):
        found.append(
            f"After {experiment.schedule.phase3_steps:,} steps {noise}, {wording.listed(never)} "
            "had not adapted: no last test took the better exit. To measure that regret, raise "
            "phase3_steps."
        )
    return found


def write(page: Page, experiment: LoCAExperiment, tables: Tables) -> None:
    """Fill the report of the LoCA experiment with its findings, figures and tables."""
    for finding in findings(experiment, tables["summary"]):
        page.finding(finding)
    _explain(page, experiment)

    page.heading("How soon each learner heads for T2")
    page.terms({name: _ALGORITHMS[learner.algorithm] for name, learner in experiment.cases})
    page.paragraph(
        f"{wording.about_means(experiment.agents, 'run')} Regrets are in thousands of steps."
    )
    page.table(experiment.headline(tables))
    curves = tables["curves"].assign(thousands=tables["curves"]["steps"] / 1000)
    style = plots.styles(curves["agent"])
    parts = curves.groupby(curves["protocol"].map(_TITLES), sort=False)
    figure, panels = plots.titled_panels(parts, 2, (3.6, 3.0))
    for axes, rows in panels:
        for agent, line in rows.groupby("agent", sort=False):
            plots.band(axes, line, "thousands", agent, **style[agent])
        axes.set_ylim(-0.03, 1.03)
    plots.label(figure, "steps of phase 3, in thousands", "share of tests that reach T2")
    page.figure("loca", figure, "The tests during phase 3. A regret is the area above a curve.")


def _explain(page: Page, experiment: LoCAExperiment) -> None:
    plan = experiment.schedule
    page.heading("The task")
    page.paragraph(
        "LoCA stands for local change adaptation. An agent walks on a grid until it leaves by one "
        "of two exits: T1 on the right, or T2 on the left. From the last column, beside T1, there "
        "is no way back."
    )
    page.figure("grid", _grid(), "The grid in each phase. Episodes start in the shaded cells.")
    page.terms(
        {
            "Phase 1": f"For {plan.phase1_steps:,} steps, T1 pays more than T2.",
            "Phase 2": f"For {plan.phase2_steps:,} steps, T1 pays less than T2. The agent starts "
            "beside T1, so it meets the change only there.",
            "Phase 3": f"For {plan.phase3_steps:,} steps, the agent starts anywhere again. After "
            f"every {plan.test_every:,} steps it is tested: it plays {plan.test_games} greedy "
            "episodes from the middle, which should now end at T2.",
            "LoCA regret": "The steps of phase 3, each weighted by the share of tests that miss "
            "T2. An agent that carries the change over to the whole grid at once has 0.",
            "Default regret": "The same for a new agent that skips phases 1 and 2. It shows how "
            "fast the agent learns in the first place.",
        }
    )
    if is_noisy(experiment.noise):
        page.paragraph(
            f"{wording.about_noise([experiment.noise])} Under noise even the best policy can miss "
            "T2, and a regret then grows for as long as phase 3 lasts."
        )


def _grid() -> Figure:
    """Draw the LoCA grid in each phase, with the cells where episodes start and each exit's pay."""
    figure, all_axes = plots.panels(3, 1, (5.5, 0.95))
    first_test, last_test = TEST_ARGUMENTS["start_columns"]
    for phase, axes in enumerate(all_axes, 1):
        rules, first_start = LoCA(phase).rules, COLUMNS - 1 if phase == 2 else 0
        axes.add_patch(Rectangle((first_start, 0), COLUMNS - first_start, ROWS, color="#cfe5f5"))
        axes.vlines(range(COLUMNS + 1), 0, ROWS, color=plots.GREY, linewidth=0.4)
        axes.hlines(range(ROWS + 1), 0, COLUMNS, color=plots.GREY, linewidth=0.4)
        axes.plot([COLUMNS - 0.5] * ROWS, [row + 0.5 for row in range(ROWS)], "k>", markersize=3)
        for name, number, left in (("T2", T2, -4), ("T1", T1, COLUMNS)):
            colour = "#8fd9b6" if number == rules.better_exit else "#e3e6ec"
            axes.add_patch(Rectangle((left, 0), 4, ROWS, color=colour))
            text = f"{name}\npays {rules.rewards[number]:g}"
            axes.text(left + 2, ROWS / 2, text, ha="center", va="center", fontsize=11)
        axes.set(xlim=(-4, COLUMNS + 4), ylim=(0, ROWS), aspect="equal")
        axes.set_title(f"Phase {phase}", fontsize=11)
        axes.set_axis_off()
    width = last_test + 1 - first_test
    all_axes[-1].add_patch(
        Rectangle((first_test, 0), width, ROWS, color=plots.COLOURS[0], zorder=3)
    )
    middle = first_test + width / 2, ROWS / 2
    all_axes[-1].text(*middle, "tests\nstart", ha="center", va="center", fontsize=11, color="white")
    return figure
