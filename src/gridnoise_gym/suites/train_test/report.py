"""The report of a train-test experiment."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.mdp.distances import nominal_jump_probability
from gridnoise_gym.noise import by_level, columns_of, level_name, level_of
from gridnoise_gym.report import plots, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.train_test import comparison, films
from gridnoise_gym.suites.train_test.experiment import TrainTest

_MEANINGS = {
    "generalization": "Generalization trains in the clean game.",
    "learnability": "Learnability trains in the noisy MDP that it is tested in.",
    "random": "Random takes any legal action.",
    "optimal": "Optimal is the best possible expected return.",
    "clean_optimal": "Clean_optimal is the exact return of the clean game's optimal policy.",
}
_TESTED = (
    "Verdicts are paired t-tests at 5%, with Holm's correction for the number of comparisons in "
    "the run. Where all agents have the same gap, the sign test takes the t-test's place."
)


def _finding(experiment: TrainTest, tables: Tables) -> str:
    if len(tables.get("verdicts", ())):
        return wording.verdicts(tables["verdicts"])
    env, learner = experiment.cases[0]
    rows = tables["summary"].query("metric == 'final_return'")
    rows = rows[(rows["env"] == env.name) & (rows["agent"] == learner.name)]
    level, rows = by_level(rows)[1 if len(experiment.design.levels) > 1 else 0]
    return (
        f"For {learner.name} in {env.name} ({level_name(level)}), the final returns are "
        f"{wording.ranking(rows, 'protocol')}."
    )


def _has_not_learned(experiment: TrainTest, tables: Tables) -> bool:
    """Return whether no protocol's trained agents beat random play on average, at any level.

    The answer is False if the run has no random play to compare with.
    """
    rows = tables["summary"].query("metric == 'final_return'")
    returns = rows.pivot(
        index=[*comparison.CASE, *columns_of(rows)], columns="protocol", values="value"
    )
    trained = [protocol.name for protocol in experiment.design.learning]
    if "random" not in returns or not trained:
        return False
    return bool((returns[trained].max(axis=1) <= returns["random"]).all())


def write(page: Page, experiment: TrainTest, tables: Tables) -> None:
    """Write the findings, figures and tables of a train-test experiment onto its report's page."""
    design, plan = experiment.design, experiment.design.plan
    page.finding(_finding(experiment, tables))
    if _has_not_learned(experiment, tables):
        page.finding("At no level do the trained agents earn more than random play on average.")
    page.paragraph(wording.about_noise(design.levels))
    page.paragraph(
        f"Agents: {experiment.agents}. Rounds: {plan.rounds}, each of {plan.train_games} training "
        f"episodes and {plan.test_games} greedy test episodes. "
        + " ".join(_MEANINGS[each.name] for each in design.protocols if isinstance(each.entry, str))
        + f" The final return is the mean of the last tests: {design.final_rounds} of them. "
        "Bands and ± are 95% intervals over agents."
    )
    if len(design.levels) > plots.MAX_PANELS:
        page.paragraph(
            f"A figure has at most {plots.MAX_PANELS} panels, spread evenly over the levels. The "
            "tables have all levels."
        )
    if design.exact_agents:
        regrets = tables["agents"].groupby([*comparison.CASE, "protocol"])["final_regret"].count()
        text = (
            f"The optimum and the regrets are exact, and cover the first agents: "
            f"{design.exact_agents} of them. Regret is the optimal return minus that of the last "
            "greedy policy."
        )
        if not regrets.all():
            text += (
                " There is none where the states cannot be enumerated, or for an agent that played "
                "as an object and may answer one observation in two ways."
            )
        page.paragraph(text)
    for case, (env, learner) in enumerate(experiment.cases):
        if experiment.has_many_cases and not design.pictures:
            break
        page.heading(f"{env.name}, {learner.name}")
        of_case = {
            name: frame[(frame["env"] == env.name) & (frame["agent"] == learner.name)]
            for name, frame in tables.items()
        }
        prefix = f"case{case}-" if experiment.n_cases > 1 else ""
        _write_case(page, of_case, prefix)
        if "films" in of_case:
            films.write(page, env.problem, of_case, prefix)
    if experiment.has_many_cases and len(tables.get("verdicts", ())):
        _write_verdicts(page, tables)
    page.heading("Final return")
    page.table(comparison.returns_table(tables))
    page.heading("Interquartile mean")
    text = (
        "The mean final return of the middle half of the agents, with its 95% bootstrap interval."
    )
    if "gap" in tables:
        text += (
            " P(improvement) is the chance that a clean-trained agent beats a noise-trained one."
        )
    page.paragraph(text)
    page.table(comparison.robust_table(tables))
    if (tables["summary"]["metric"] == "final_regret").any():
        page.heading("Final regret")
        page.table(comparison.returns_table(tables, "final_regret"))


def _write_verdicts(page: Page, tables: Tables) -> None:
    verdicts = tables["verdicts"]
    page.heading("Where clean training wins")
    page.paragraph(f"{_TESTED} The bars are each gap's own 95% interval, without that correction.")
    levels = plots.some(by_level(verdicts))
    names, style = list(verdicts["env"].unique()), plots.styles(verdicts["agent"])
    figure, all_axes = plots.panels(len(levels), 3, (4.6, 0.8 + 0.27 * len(names)), sharex=True)
    for axes, (level, rows) in zip(all_axes, levels, strict=True):
        for k, (agent, own) in enumerate(rows.groupby("agent", sort=False)):
            places = own["env"].map(names.index) + 0.7 * ((k + 0.5) / len(style) - 0.5)
            error, colour = own["ci_high"] - own["value"], style[agent]["color"]
            axes.errorbar(own["value"], places, None, error, "o", color=colour, ms=3, label=agent)
        axes.axvline(0, color=plots.GREY, linewidth=1)
        axes.set_yticks(range(len(names)), names)
        axes.set(title=level_name(level), ylim=(len(names) - 0.5, -0.5))
    plots.label(figure, "generalization minus learnability", "")
    page.figure("gaps", figure, "The gap in final return. Right of 0, training clean is better.")
    page.table(comparison.verdict_table(tables))


def _write_case(page: Page, tables: Tables, prefix: str) -> None:
    final, regret = (
        tables["summary"].query(f"metric == 'final_{name}'") for name in ("return", "regret")
    )
    figure, _ = plots.against_noise(final, "protocol", "final return")
    page.figure(f"{prefix}return-by-noise", figure, "Final return against the noise of the test.")
    if "gap" in tables:
        if len(verdicts := tables["verdicts"]):
            # With a single case, the page's headline already counts its verdicts.
            page.paragraph(f"{wording.verdicts(verdicts)} {_TESTED}" if prefix else _TESTED)
        gap = tables["gap"].query("metric == 'gap'")
        figure, all_axes = plots.against_noise(gap, "metric", "generalization minus learnability")
        for axes in all_axes:
            axes.axhline(0, color=plots.GREY, linewidth=1)
        caption = "The gap in final return, paired by agent. Above 0, training clean is better."
        page.figure(f"{prefix}gap", figure, caption)
    if tables["curves"]["training_games"].nunique() > 1:
        page.figure(
            f"{prefix}learning-curves",
            plots.lines_by_level(tables["curves"], "training_games", "protocol", "test return"),
            "Test return during training, at each level of noise.",
        )
    if len(regret):
        figure, _ = plots.against_noise(regret, "protocol", "final regret")
        page.figure(f"{prefix}regret", figure, "Exact regret against the noise of the test.")
    if len(random := final.query("protocol == 'random'")) > 1:
        figure, _ = plots.against_noise(random, "protocol", "return of the random agent")
        page.figure(f"{prefix}random-by-noise", figure, "The random agent against noise.")
    if "pairs" in tables and tables["pairs"]["explored_by_one"].notna().any():
        page.figure(
            f"{prefix}exploration",
            _exploration(tables["pairs"]),
            "Of the state-action pairs that either of an agent's two trainings tried, the share "
            "that only one did, against their gap. Dots are agents, and rings the means of levels.",
        )


def _exploration(pairs: pd.DataFrame) -> Figure:
    figure, (axes,) = plots.panels(1, 1, (7.5, 3.4))
    levels = pairs.groupby(columns_of(pairs))
    jumps = [nominal_jump_probability(level_of(rows)) for _, rows in levels]
    colours: dict[str, Any] = {"cmap": "viridis", "vmin": 0, "vmax": max(jumps) or 1}
    shades = np.array(jumps)[levels.ngroup()]
    axes.scatter(
        pairs["explored_by_one"],
        pairs["gap"],
        4,
        shades,
        alpha=0.3,
        linewidths=0,
        rasterized=True,
        **colours,
    )
    means = levels[["explored_by_one", "gap"]].mean()
    rings = axes.scatter(
        means["explored_by_one"], means["gap"], 45, jumps, edgecolors="black", **colours
    )
    axes.axhline(0, color=plots.GREY, linewidth=1)
    axes.set(xlabel="share explored by only one", ylabel="generalization minus learnability")
    figure.colorbar(rings, label="jump probability")
    return figure
