"""The report that splits the regret on unseen boards."""

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.curricula.unseen import CONDITIONS, PARTS, PLACES, UnseenBoards

_NAMES = dict(
    zip(PARTS, ("taught network", "learning from rewards", "too few boards"), strict=True)
)


def findings(split: pd.DataFrame) -> list[str]:
    """Say for each game and learner which part of the regret is largest, as the intervals show.

    Only the fewest and the most training boards are put into words.
    """
    found = []
    for (env, agent), rows in split.groupby(["env", "agent"], sort=False):
        # On the most boards, the part for too few boards is 0 by its definition.
        has_most = rows["training_boards"] == rows["training_boards"].max()
        rows = rows[~(has_most & (rows["metric"] == "few_boards"))]
        counts = rows["training_boards"]
        sentences = [
            _largest_part(count, rows[counts == count])
            for count in sorted({counts.min(), counts.max()})
        ]
        found.append(f"{env}, {agent}: {' '.join(sentences)}")
    return found


def _digits(rows: pd.DataFrame) -> int:
    """Return the decimals for some regrets. A game with small rewards needs more."""
    return 1 if rows["value"].max() >= 10 else 2


def _largest_part(count: int, rows: pd.DataFrame) -> str:
    digits = _digits(rows)
    texts = dict(zip(rows["metric"], statistics.with_interval(rows, digits), strict=True))
    parts = statistics.as_shown(rows[rows["metric"].isin(PARTS)], digits)
    parts = parts.sort_values("value", ascending=False, kind="stable")
    first, others = parts.iloc[0], parts.iloc[1:]
    start = f"After training on {count:,} boards, the regret on unseen ones is {texts['regret']}"
    if first["n"] == 1:
        return f"{start}. One agent gives no interval, and so no verdict on its parts."
    # If the learner is ahead of the taught network, that network's part may exceed the whole.
    if rows.set_index("metric").loc["rewards", "value"] < 0:
        text = f"{start}. The taught network loses {texts['taught']}, so it is not shown to do "
        text += "better than this learner on the most boards."
        if "few_boards" in texts:
            text += f' The part "{_NAMES["few_boards"]}" is {texts["few_boards"]}.'
        return text
    if len(close := statistics.overlapping(others, first)):
        named = (
            f'"{_NAMES[part]}" ({texts[part]})' for part in [first["metric"], *close["metric"]]
        )
        return f"{start}. The parts {wording.listed(named)} are too close to call."
    return f'{start}. Its largest part is "{_NAMES[first["metric"]]}", {texts[first["metric"]]}.'


def write(page: Page, experiment: UnseenBoards, tables: Tables) -> None:
    """Write the findings, figures and tables of a run on unseen boards onto its report's page."""
    file, most, taught = experiment.file, experiment.counts[-1], experiment.taught.name
    page.paragraph(
        f"Each agent trains for {file.steps:,} steps on some generated mazes, called boards. It is "
        f"then scored on {file.test_boards:,} unseen boards, whose walls no training board has. "
        "Its regret on a board is the optimal return, which a solver finds, minus its own. "
        f"{wording.about_means(experiment.agents, 'agent')} They hold for these boards."
    )
    page.paragraph(wording.about_noise(each.table for each in experiment.games))
    page.paragraph(_about_agents(tables["agents"], file.episodes))
    if "split" in tables:
        split = tables["split"]
        for finding in findings(split):
            page.finding(finding)
        page.heading("Where does the regret on unseen boards come from?")
        page.paragraph(
            f"{taught} is a network that learns from the solver's value of every action, and not "
            "from rewards. Beside it, a learner's regret falls into three parts that add up to it:"
        )
        meanings = (
            f"What that network also loses, after training on {most:,} boards. Its scores below "
            "show how much of this arises only on boards that it never saw.",
            f"What the learner loses beyond that, after training on {most:,} boards too. If it has "
            "another network or view than the taught one, this part holds that difference too. "
            "The part is negative if the learner does better.",
            f"What the learner loses by training on fewer boards than {most:,}.",
        )
        page.terms(dict(zip(_NAMES.values(), meanings, strict=True)))
        named = split.replace({"metric": _NAMES})
        caption = "The parts of the regret on unseen boards, in each game's own points."
        page.figure("split", _split(named[named["metric"] != "regret"]), caption)
        cells = (
            statistics.with_interval(rows, _digits(rows)) for _, rows in named.groupby(CONDITIONS)
        )
        page.table(statistics.spread(named.assign(cell=pd.concat(cells)), CONDITIONS, "metric"))

    page.heading("Scores on training boards and on unseen ones")
    page.paragraph(
        "Random play scores 0, and optimal play 1. The score on training boards is that on the "
        f"first {file.test_boards:,} of them, or on all if there are fewer."
    )
    page.figure("scores", _scores(tables["summary"]), "Scores against the number of boards.")
    page.table(experiment.headline(tables))


def _about_agents(agents: pd.DataFrame, episodes: int) -> str:
    """Say whose returns are sampled, and who takes blocked moves."""
    sampled = agents.loc[~agents["exact"], "agent"].unique()
    text = "All returns are exact."
    if len(sampled):
        text = (
            f"No table holds the policy of {wording.listed(sampled)}, so each such return is the "
            f"mean of {episodes:,} episodes on a board. Any other return is exact."
        )
    if len(blocked := agents.loc[agents["blocked_moves"], "agent"].unique()):
        text += (
            " The optimum takes only legal actions, so the regret can be negative for those that "
            f"take blocked moves: {wording.listed(blocked)}."
        )
    return text


def _split(parts: pd.DataFrame) -> Figure:
    groups = parts.groupby(["agent", "env"], sort=False)
    titled = [(f"{env}\n{agent}", rows) for (agent, env), rows in groups]
    figure, panels = plots.titled_panels(titled, 3, (2.8, 2.8), sharey=False)
    for axes, rows in panels:
        plots.bars(axes, rows, "training_boards", "metric", plots.styles(_NAMES.values()))
    plots.label(figure, "training boards", "regret on unseen boards")
    return figure


def _scores(summary: pd.DataFrame) -> Figure:
    style, counts = plots.styles(summary["agent"]), summary["training_boards"].unique()
    places = {f"{place}_score": f"{place} boards" for place in PLACES}
    titled = [
        (f"{env}\non {words}", rows[rows["metric"] == metric])
        for metric, words in places.items()
        for env, rows in summary.groupby("env", sort=False)
    ]
    figure, panels = plots.titled_panels(titled, max(len(titled) // 2, 2), (2.8, 2.3), sharex=True)
    for axes, rows in panels:
        for name, line in rows.groupby("agent", sort=False):
            plots.band(axes, line, "training_boards", name, marker="o", markersize=3, **style[name])
        axes.set_xscale("log")
        axes.set_xticks(counts, [f"{count:,}" for count in counts])
        axes.minorticks_off()
    plots.label(figure, "training boards", "score")
    return figure
