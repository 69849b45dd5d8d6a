"""The benchmark's main table: what the learners are compared on, and in which order they stand."""

import pandas as pd

from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.report import statistics
from gridnoise_gym.suites.benchmark.aggregates import OVERALL

DIGITS = 2  # of a score, wherever it is shown
_BLOCKED = (
    "* marks a learner that takes blocked moves: it can score above 1, because 1 is the score of "
    "the best policy that takes only legal actions."
)


def standings(tables: Tables) -> pd.DataFrame:
    """Return the scores of the main table as rows of a summary, with the best learner first.

    The column `track` holds each whole track. It also holds single cells, as "track/cell": those
    of a track that nobody ran whole, and those of a learner that ran no whole track. Learners are
    sorted by their overall score, or else by their mean. Those that lack some scores come last.
    """
    summary, cells = tables["summary"], tables["cells"].dropna(subset="value")
    labels = cells["track"] + "/" + cells["cell"]
    is_covered = cells["track"].isin(summary["track"]) & cells["agent"].isin(summary["agent"])
    single = cells.assign(track=labels)[labels.isin(labels[~is_covered])].drop(columns="cell")
    rows = pd.concat([part for part in (summary, single) if len(part)], ignore_index=True)
    rows["track"] = pd.Categorical(rows["track"], rows["track"].unique())  # keeps their order

    wide = rows.pivot(index="agent", columns="track", values="value").loc[rows["agent"].unique()]
    keys = pd.DataFrame(
        {"overall": wide.get(OVERALL), "count": wide.count(axis=1), "mean": wide.mean(axis=1)}
    )
    order = keys.sort_values(list(keys), ascending=False).index
    return rows.set_index("agent").loc[order].reset_index()


def own_learners(agents: pd.DataFrame) -> list[str]:
    """Return the names of this run's own learners, or none if no other run is shown beside it."""
    return list(agents.loc[agents["run"] == "", "agent"].unique()) if "run" in agents else []


def marked_names(agents: pd.DataFrame) -> dict[str, str]:
    """Return each learner's name as the report shows it.

    "(this run)" marks the run's own learners among others, and "*" those that take blocked moves.
    """
    names = {name: name for name in agents["agent"].unique()}
    for name in own_learners(agents):
        names[name] += " (this run)"
    for name in _taking_blocked_moves(agents):
        names[name] += " *"
    return names


def _taking_blocked_moves(agents: pd.DataFrame) -> list[str]:
    """Return the learners that are known to take blocked moves. Older runs did not record it."""
    if "blocked_moves" not in agents:
        return []
    return list(agents.loc[agents["blocked_moves"].eq(True), "agent"].unique())


def main_table(tables: Tables) -> pd.DataFrame:
    """Return the benchmark's scores as a readable table, with the best learner in the first row."""
    rows, agents = standings(tables), tables["agents"]
    cells = rows.assign(
        agent=rows["agent"].map(marked_names(agents)),
        runs=rows.groupby("agent")["n"].transform("min"),
        track=rows["track"].astype(str),
        cell=statistics.with_bounds(rows, DIGITS),
    )
    table = statistics.spread(cells, ["agent", "runs"], "track")
    table = table[["agent", "runs", *rows["track"].cat.categories]]
    if _taking_blocked_moves(agents):
        table.attrs["notes"] = [_BLOCKED]
    return table
