"""The reports of `noise-kinds` and `indoor-training-why`."""

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.train_test.noise_kinds import NoiseKinds
from gridnoise_gym.suites.train_test.protocols import PAIR
from gridnoise_gym.suites.train_test.why import CAUSES, WhyCleanWins

_PROTOCOLS = (
    "Generalization trains in the clean game, and learnability in the noisy MDP of the test. The "
    "gap is the first one's return minus the second one's: above 0, training clean is better. "
    "Bars, bands and ± are 95% intervals over agents."
)


def _lost(transfer: pd.DataFrame, distance: float) -> str:
    """Return a finding on how much the clean game's best policy loses under each kind of noise.

    Each env counts once, however many noise seeds it has.
    """
    by_env = transfer.groupby(["kind", "env"], sort=False)["share_lost"]
    lost = by_env.mean().groupby("kind", sort=False).mean().dropna().sort_values()
    if lost.empty:
        return "Random play is optimal in these envs, so the optimum has no lead to lose."
    text = (
        f"At a total variation of {distance:g}, the clean game's best policy loses "
        f"{wording.listed(f'{share:z.0%} under {kind}' for kind, share in lost.items())}, as a "
        "share of the optimum's lead over random play and on average over the envs."
    )
    if (spread := (by_env.max() - by_env.min()).max()) > 0:
        text += (
            f" Between the noise seeds of one env, it varies by up to {100 * spread:.0f} points."
        )
    return text


def write_kinds(page: Page, experiment: NoiseKinds, tables: Tables) -> None:
    """Write the report of an experiment that compares kinds of noise onto a page."""
    transfer = tables["transfer"]
    page.finding(_lost(transfer[transfer["matched"]], experiment.matched))
    page.paragraph(wording.about_noise([dict.fromkeys([*transfer["field"], "mean"], -1)]))
    page.heading("What the clean game's best policy loses")
    page.paragraph(
        "Transfer regret is the optimal return under noise, minus the return there of the policy "
        "that is optimal without noise. The share lost divides it by optimal minus random. Total "
        "variation is the probability that the noise moves, averaged over states and actions. All "
        f"three are exact. Where the MDP depends on the noise seed, {experiment.exact_agents} "
        "seeds are solved."
    )
    caption = (
        "Share lost against distance from the clean game. Dots are seeds, and lines their mean."
    )
    page.figure("transfer", _transfer(tables["transfer"]), caption)

    page.heading(f"Training at a total variation of {experiment.matched:g}")
    page.paragraph(f"Agents: {experiment.agents}. {_PROTOCOLS}")
    for number, (agent, gaps) in enumerate(tables["gap"].groupby("agent", sort=False), 1):
        figure, panels = plots.titled_panels(gaps.groupby("env", sort=False), 3, (3.2, 3.1))
        for axes, rows in panels:
            plots.bars(axes, rows, "training_games", "kind", plots.styles(gaps["kind"]))
            axes.axhline(0, color=plots.GREY, linewidth=1)
        plots.label(figure, "training episodes", "gap in return")
        page.figure(f"gap{number}", figure, f"{agent}: above 0, training clean is better.")
    page.table(experiment.headline(tables))


def _transfer(transfer: pd.DataFrame) -> Figure:
    parts, style = transfer.groupby("env", sort=False), plots.styles(transfer["kind"])
    figure, panels = plots.titled_panels(parts, 3, (3.2, 3.1), sharex=True)
    x, y = "total_variation", "share_lost"
    for axes, rows in panels:
        for kind, own in rows.groupby("kind", sort=False):
            means = own.groupby("level")[[x, y]].mean()
            axes.plot([0, *means[x]], [0, *means[y]], label=kind, linewidth=1.4, **style[kind])
            axes.scatter(own[x], own[y], 9, style[kind]["color"])
    figure.axes[0].set_xlim(left=0)
    plots.label(figure, "total variation from the clean game", "share lost")
    return figure


def write_why(page: Page, experiment: WhyCleanWins, tables: Tables) -> None:
    """Write the report of an experiment that splits regret into its causes onto a page."""
    file, summary, agents = experiment.file, tables["summary"], tables["agents"]
    last = agents[agents["training_games"] == experiment.budgets[-1]]
    means = last.groupby(["protocol", "agent_number"])[["transfer_regret", "learning_error"]].mean()
    clean, noisy = (
        statistics.with_interval(statistics.mean_with_interval(means.loc[name]), 0) for name in PAIR
    )
    page.finding(
        f"After {experiment.budgets[-1]:,} episodes, training clean costs "
        f"{clean['transfer_regret']} in transfer regret and {clean['learning_error']} in "
        f"learning error, and training in the noise {noisy['learning_error']} in learning "
        "error, on average over the envs and learners."
    )
    page.paragraph(wording.about_noise(env.table for (env,) in experiment.cases))
    page.paragraph(f"Agents: {experiment.agents}. {_PROTOCOLS}")
    page.heading("Transfer regret and learning error")
    page.paragraph(
        "Regret is the optimal return under noise minus the exact return of an agent's greedy "
        "policy. Transfer regret is the part that a perfect learner of its training game would "
        "still have: none for learnability. The rest is learning error."
    )
    figure = _by_budget(summary.query("metric == 'learning_error'"), "learning error")
    transfer = summary[(summary["metric"] == "transfer_regret") & (summary["protocol"] == PAIR[0])]
    panels = transfer.groupby(["env", "agent"], sort=False)
    for axes, (_, rows) in zip(figure.axes, panels, strict=True):
        label, value = "transfer regret of generalization", rows["value"].iloc[0]
        axes.axhline(value, color=plots.GREY, linestyle="--", label=label)
    plots.legend(figure)
    page.figure("regret", figure, "Learning error against the budget, with the transfer regret.")

    page.heading("The hot stove")
    page.paragraph(
        "After an unlucky outcome an agent may avoid a good action, and so never learn that it "
        "was good (Denrell and March 2001). We count the states in which an agent has acted, and "
        f"now takes an optimal action with a probability below {file.stopped_below:g}. "
        "Optimal means in its training game, at its own discount. Such a state is burnt if the "
        f"agent values those actions below {file.burnt_below:g}; outbid if it has tried one "
        "but values another far higher; and untried otherwise. The gap without burns is what is "
        "left when both agents are given the optimal action in their burnt states."
    )
    figure = _by_budget(summary.query("metric == 'burnt'"), "burnt states")
    plots.legend(figure)
    page.figure("burnt", figure, "States in which an agent has come to avoid the optimal action.")
    page.table(experiment.headline(tables))
    page.heading("States with no optimal action still tried")
    counts = summary[summary["metric"].isin(CAUSES)].rename(columns={"training_games": "episodes"})
    page.table(statistics.spread(counts, ["env", "agent", "episodes", "protocol"], "metric"))


def _by_budget(summary: pd.DataFrame, y_label: str) -> Figure:
    """Plot a metric against the training budget, with a panel for each env and learner."""
    parts, style = summary.groupby(["env", "agent"], sort=False), plots.styles(PAIR)
    columns = count if (count := summary["agent"].nunique()) <= 4 else 3
    figure, all_axes = plots.panels(len(parts), columns, (2.4, 2.3), sharex=True)
    for axes, (names, rows) in zip(all_axes, parts, strict=True):
        for name, line in rows.groupby("protocol", sort=False):
            plots.band(axes, line, "training_games", name, marker="o", markersize=3, **style[name])
        axes.set(title="\n".join(names), xscale="log")
        budgets = rows["training_games"].unique()
        axes.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
        axes.minorticks_off()
    figure.supxlabel("training episodes", fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    return figure
