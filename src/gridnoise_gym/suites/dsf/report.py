"""The reports on Dynamic Stocks and Flows: one on the agents, and one on people's data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.people.reading import players_word
from gridnoise_gym.people.report import add_cautions, add_reading, add_table
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.dsf.agents import AGENTS, COMPLEXITY, RANDOM_FLOW_STD
from gridnoise_gym.suites.dsf.agreement import HALVES, PEOPLE
from gridnoise_gym.suites.dsf.analysis import DSFAnalysis
from gridnoise_gym.suites.dsf.experiment import DSFExperiment
from gridnoise_gym.tasks.dsf import N_TARGETS, REWARD_FUNCTIONS

_MARKERS = {"null": "s", "random": "x", "controller": "^"}
_REWARD_FUNCTIONS = {
    "absolute": "1 on the goal, and less with the distance from it, down to -1.",
    "progress": "1 if the distance from the goal has not grown, and otherwise -1.",
    "weighted": "The share of the distance that the action removed: 1 for reaching the goal, 0 "
    "for doing nothing, and at worst -1.",
}
_AGENTS = {
    "null": "It does nothing.",
    "random": f"It adds or removes a random amount, with standard deviation {RANDOM_FLOW_STD:g}.",
    "controller": "It forecasts the inflow from what it has seen, and aims for the goal.",
}
_CONDITIONS = {
    "Lin+": "The inflow rises in a straight line.",
    "Lin-": "The inflow falls in a straight line.",
    "NonL+": "The inflow rises along a logarithmic curve.",
    "NonL-": "The inflow falls along a logarithmic curve.",
    "Seq2": "The inflow repeats a cycle of two values.",
    "Seq4": "The inflow repeats a cycle of four values.",
    "Seq2Nos": "The inflow repeats a cycle of two values, plus or minus 1 by the toss of a coin.",
    "Del2": "The inflow rises, and each action takes effect one step late.",
    "Del3": "The inflow rises, and each action takes effect two steps late.",
}


def _colour(agents: list[str], agent: str) -> str:
    return plots.COLOURS[agents.index(agent) % len(plots.COLOURS)]


def _by_condition(
    agents: pd.DataFrame, people: pd.DataFrame | None = None, models: Sequence[str] = ()
) -> Figure:
    """Plot the mean reward in each DSF condition, with a panel for each reward function.

    `agents` has a column for each baseline and model. People's scores are drawn as box plots.
    """
    functions = agents.groupby("reward_function", sort=False)
    figure, all_axes = plots.panels(len(functions), 3, (3.2, 3.1))
    for axes, (function, rows) in zip(all_axes, functions, strict=True):
        places = np.arange(len(rows))
        if people is not None:
            scores = [
                people.loc[people["condition"] == name, function] for name in rows["condition"]
            ]
            axes.boxplot(
                scores,
                positions=places,
                widths=0.5,
                label=players_word(people["subject"]),
                medianprops={"color": "black"},
                flierprops={"markersize": 3},
            )
        for agent in (names := [*AGENTS, *models]):
            values = rows[agent if agent in AGENTS else f"agent {agent}"]
            style: dict[str, Any] = {
                "color": _colour(names, agent),
                "fillstyle": "none",
                "label": agent,
            }
            axes.plot(places, values, _MARKERS.get(agent, "D"), **style)
        axes.set_xticks(places, rows["condition"], rotation=60)
        axes.set(title=function, ylim=(-1.08, 1.08))
    plots.label(figure, "condition", "mean reward")
    return figure


def _balance(random: pd.DataFrame) -> str:
    """Say under which reward function a random agent earns nearest to 0, if that is clear."""
    size, margin = random["value"].abs(), random["ci_high"] - random["value"]
    sizes = random.assign(value=size, ci_low=size - margin, ci_high=size + margin)
    sizes = statistics.as_shown(sizes.sort_values("value", kind="stable"), 3)
    names = statistics.overlapping(sizes, sizes.iloc[0])["reward_function"]
    if names.empty:
        return "One episode in each condition gives no verdict on the most balanced reward function"
    if len(names) == 1:
        return f"The {names.item()} reward function is the closest to balanced"
    return f"Which of {wording.listed(names)} is the closest to balanced is left open by this run"


def _explain(page: Page, experiment: DSFExperiment) -> None:
    page.heading("The task")
    page.paragraph(
        "A player keeps the water in a tank at a goal for 100 steps. At each step an unknown "
        "amount flows in, and the player adds or removes water. A condition is one pattern of that "
        "inflow. Each step is scored by three reward functions:"
    )
    page.terms(_REWARD_FUNCTIONS)
    page.paragraph(f"Three agents play in each condition, {wording.under(experiment.noise)}:")
    page.terms(_AGENTS)
    page.paragraph(wording.about_noise([experiment.noise]))
    if experiment.noise.get("mean") or experiment.noise.get("std"):
        page.paragraph(
            f"In this task, a jump sets the water to a whole number from 0 to {N_TARGETS - 1}. It "
            "is rewarded like any step, so an agent can earn from a jump without acting."
        )
    page.paragraph(wording.about_means(experiment.agents, "episode"))


def write(page: Page, experiment: DSFExperiment, tables: Tables) -> None:
    """Fill the report of the `dsf` experiment with its finding, figure and tables."""
    summary, overall = tables["summary"], tables["overall"]
    random = overall.query("agent == 'random' and metric == 'mean_reward'")
    page.finding(
        f"{_balance(random)}: {wording.under(experiment.noise)}, a random agent earns "
        f"{wording.ranking(random, 'reward_function', 3)}. A balanced function would give it 0."
    )
    _explain(page, experiment)

    page.heading("How balanced each function is")
    page.paragraph(
        "What the random agent earns in a step: its mean over the conditions, and its mean in the "
        "lowest and the highest of them."
    )
    earned = summary.query("agent == 'random'").groupby("reward_function", sort=False)["value"]
    page.table(earned.agg(mean="mean", lowest="min", highest="max").round(3).reset_index())

    page.heading("Each agent, over the conditions")
    if (overall["metric"] == "anytime_score").any():
        weights = ", ".join(f"{name} {weight}" for name, weight in COMPLEXITY.items())
        page.paragraph(
            "The anytime score is a mean that weights the nine conditions by their complexity. The "
            "paper leaves that measure open. Ours is the count of numbers that a player must "
            f"learn: {weights}."
        )
    page.table(experiment.headline(tables))

    page.heading("Each condition")
    page.terms({name: _CONDITIONS[name] for name in experiment.conditions})
    wide = summary.pivot_table("value", ["reward_function", "condition"], "agent", sort=False)
    caption = "The mean reward of a step, with a panel for each reward function."
    page.figure("mean-reward", _by_condition(wide.reset_index()), caption)
    page.table(statistics.spread(summary, ["reward_function", "condition"], "agent", 3))


def finding(analysis: DSFAnalysis) -> str:
    """Sum up a DSF analysis in words: the people's median reward, and the closest agents."""
    people = analysis.people[analysis.people["included"]]
    if people.empty:
        return "No one's rows add up, so no one is scored."
    text = (
        f"Of {len(people):,} {players_word(people['subject'])}, the median earns a weighted reward "
        f"of {people['weighted'].median():.2f}, where doing nothing earns 0 and perfect play 1."
    )
    errors = analysis.agreement.pivot(index="condition", columns="agent", values="rmse")
    if errors.empty:
        return text
    means = errors.drop(columns=HALVES, errors="ignore").mean().nsmallest(2)
    conditions = "conditions" if len(errors) > 1 else "condition"
    text += (
        f" In the {len(errors)} {conditions} compared, the agents' lowest "
        "mean RMSEs from their curve are "
        + wording.listed(f"{error:.2f} for {name}" for name, error in means.items())
    )
    if HALVES in errors and errors[HALVES].notna().all():
        text += f", against {errors[HALVES].mean():.2f} between two halves of them"
    return f"{text}. These have no interval, so they name no winner."


def _models(analysis: DSFAnalysis) -> list[str]:
    return [name for name in analysis.agreement["agent"].unique() if name not in (*AGENTS, HALVES)]


def _distances(analysis: DSFAnalysis, who: str) -> Figure:
    """Plot the median distance from the goal at each step, for people and agents, by condition.

    The null and random agents are left out, because their large distances would flatten the rest.
    """
    conditions = plots.some(list(analysis.distances.groupby("condition", sort=False)))
    columns = 3 if len(conditions) > 4 else 2
    figure, all_axes = plots.panels(len(conditions), columns, (3.6, 2.4), sharex=True)
    agents = [*AGENTS, *_models(analysis)]
    for axes, (condition, rows) in zip(all_axes, conditions, strict=True):
        lines = rows.pivot(index="step", columns="agent", values="distance")
        axes.plot(lines[PEOPLE], color="black", linewidth=1.2, label=who, zorder=3)
        for agent in ["controller", *_models(analysis)]:
            axes.plot(lines[agent], color=_colour(agents, agent), linewidth=1.2, label=agent)
        axes.set_yscale("symlog", linthresh=0.1)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_title(condition)
    all_axes[0].set_ylim(bottom=0)
    plots.label(figure, "step", "median distance from the goal")
    return figure


def write_people(analysis: DSFAnalysis, folder: Path) -> Path:
    """Write the report of `gridnoise analyze dsf` into a folder, and return its path."""
    people, models = analysis.people, _models(analysis)
    who, marks = players_word(people["subject"]), analysis.summary
    for model in models:
        own = analysis.agreement[analysis.agreement["agent"] == model].set_index("condition")
        rewards = own[list(REWARD_FUNCTIONS)].stack()
        marks = marks.join(rewards.rename(f"agent {model}"), on=["condition", "reward_function"])
    with Page(folder, f"{who.capitalize()} in Dynamic Stocks and Flows") as page:
        page.finding(finding(analysis))
        add_cautions(page, analysis.cautions)
        figure = _by_condition(marks, people[people["included"]], models)
        caption = "Each player's mean reward, beside the baselines' means and the models' medians."
        page.figure("mean-reward", figure, caption)
        page.table(analysis.summary.round(3).rename(columns={"people": who}))
        if len(analysis.agreement):
            page.heading(f"How like the {who} each agent plays")
            caption = "The median distance from the goal. The scale is logarithmic above 0.1."
            page.figure("distance", _distances(analysis, who), caption)
            page.paragraph(
                "The RMSE and the squared correlation of those curves, and each agent's median "
                "reward. A random half against the rest shows how much of the error is sampling."
            )
            page.table(analysis.agreement.round(3))
        if len(analysis.faults):
            page.heading("Rows that do not add up")
            add_table(page, analysis.faulty_people(), "people")
        page.heading("Each player")
        add_table(page, people, "people")
        add_reading(page, analysis.notes, analysis.rows)
    return page.path
