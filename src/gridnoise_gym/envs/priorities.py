"""What finished episodes say about each board, and the priorities of replay that follow."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gridnoise_gym.kernels.jit import Array, short_kernel

# `idle` counts the episodes on other boards since the last one here. `optimal` is NaN until solved.
# `mean_cost` is the mean of what `costs_of_step` adds up to in an episode.
RECORD = np.dtype(
    [(name, np.int64) for name in ("board", "episodes", "idle")]
    + [(name, np.float64) for name in ("mean_return", "best_return", "win_rate", "optimal")]
    + [("mean_cost", np.float64)],
    align=True,
)

BY_GAPS = "oracle_gaps"  # the priority that needs the oracle
PRIORITIES: dict[str, Callable[[Array], Array]] = {
    "regret": lambda records: records["optimal"] - records["mean_return"],
    "best_return": lambda records: records["best_return"] - records["mean_return"],
    "learnability": lambda records: records["win_rate"] * (1 - records["win_rate"]),
    BY_GAPS: lambda records: records["mean_cost"],
    "uniform": lambda records: np.zeros(len(records)),
}


def new_records(boards: Array) -> Array:
    """Create the replay statistics for boards on which no episode has been played yet."""
    records = np.zeros(len(boards), RECORD)
    records["board"], records["best_return"], records["optimal"] = boards, -np.inf, np.nan
    return records


def costs_of_step(info: dict[str, Any], truncated: Array) -> Array:
    """Return what a step under `VectorOracle` cost each env: its gap, and any value cut off.

    In expectation, the costs of an episode's steps add up to the agent's regret.
    """
    left = info.get("final_info", info)["optimal_value"]
    return np.asarray(info["gap"] + np.where(truncated, left, 0))


@short_kernel
def add_episodes(
    records: Array, places: Array, returns: Array, wins: Array, costs: Array, memory: int
) -> None:
    """Update the boards' means, and their best returns, with some finished episodes.

    `places` says which record each episode belongs to. Means are plain averages for the first
    `memory` episodes. After that each new episode has the weight `1 / memory`, and the older ones
    fade.
    """
    for k in range(len(places)):
        record = records[places[k]]
        record.episodes += 1
        record.idle = 0
        share = 1 / min(record.episodes, memory)
        record.mean_return += share * (returns[k] - record.mean_return)
        record.win_rate += share * (wins[k] - record.win_rate)
        record.mean_cost += share * (costs[k] - record.mean_cost)
        record.best_return = max(record.best_return, returns[k])
