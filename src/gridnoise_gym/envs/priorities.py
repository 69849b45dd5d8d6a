"""What finished episodes say about each board, and the priorities of replay that follow."""

from collections.abc import Callable

import numpy as np

from gridnoise_gym.kernels.jit import Array, short_kernel

# `idle` counts the episodes on other boards since the last one here. `optimal` is NaN until solved.
RECORD = np.dtype(
    [(name, np.int64) for name in ("board", "episodes", "idle")]
    + [(name, np.float64) for name in ("mean_return", "best_return", "win_rate", "optimal")],
    align=True,
)

PRIORITIES: dict[str, Callable[[Array], Array]] = {
    "regret": lambda records: records["optimal"] - records["mean_return"],
    "best_return": lambda records: records["best_return"] - records["mean_return"],
    "learnability": lambda records: records["win_rate"] * (1 - records["win_rate"]),
    "uniform": lambda records: np.zeros(len(records)),
}


def new_records(boards: Array) -> Array:
    """Create the replay statistics for boards on which no episode has been played yet."""
    records = np.zeros(len(boards), RECORD)
    records["board"], records["best_return"], records["optimal"] = boards, -np.inf, np.nan
    return records


@short_kernel
def add_episodes(records: Array, places: Array, returns: Array, wins: Array, memory: int) -> None:
    """Update the boards' mean return, best return and win rate with some finished episodes.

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
        record.best_return = max(record.best_return, returns[k])
