"""Stay probabilities: how often a first choice is repeated, by what the trial before brought."""

import numpy as np
import pandas as pd

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.report.statistics import share

# These are the four kinds of previous trial, in the order of the classic plot.
CELLS = [
    {"reward": r, "transition": t} for r in ("rewarded", "unrewarded") for t in ("common", "rare")
]
CELL_NAMES = [" ".join(cell.values()) for cell in CELLS]
# Each index weights the four cells: one for the main effect of reward, and one for its interaction
# with the transition.
INDICES = {"model_free_index": (1, 1, -1, -1), "model_based_index": (1, -1, -1, 1)}


def _cells_and_stays(choice1: Array, state: Array, reward: Array) -> tuple[Array, Array]:
    cell = np.int8(2) * (reward[..., :-1] <= 0) + (choice1 != state)[..., :-1]
    return cell, choice1[..., 1:] == choice1[..., :-1]


def count_stays(choice1: Array, state: Array, reward: Array) -> tuple[Array, Array]:
    """Count the repeated first choices, and all pairs of trials, after each kind of trial.

    The trials run along the last axis, and the results have the four `CELLS` there.
    """
    cell, stayed = _cells_and_stays(choice1, state, reward)
    pairs = cell[..., None] == np.arange(4)
    return (pairs & stayed[..., None]).sum(axis=-2), pairs.sum(axis=-2)


def stays_by_person(trials: pd.DataFrame) -> tuple[Array, Array]:
    """Count each person's repeated first choices and pairs of trials in the two-stage task.

    `trials` has the valid trials in order. Both results are indexed `[person, kind]`, where the
    kind says whether the earlier trial was rewarded, and whether its transition was common.
    """
    person = trials["person"].to_numpy()
    if "stay" in trials:
        cell = 3 - 2 * trials["previous_reward"].to_numpy() - trials["previous_common"].to_numpy()
        stayed, follows = trials["stay"].to_numpy(bool), np.ones(len(trials), bool)
    else:
        cell, stayed = _cells_and_stays(
            *(trials[r].to_numpy() for r in ("choice1", "state", "reward"))
        )
        person, follows = person[1:], trials["follows"].to_numpy()[1:]
    places, size = 4 * person + cell, 4 * (person[-1] + 1)
    stays, pairs = (np.bincount(places[own], minlength=size) for own in (follows & stayed, follows))
    return stays.reshape(-1, 4), pairs.reshape(-1, 4)


def measures(stays: Array, pairs: Array) -> dict[str, Array]:
    """Compute the four stay probabilities, and the model-free and the model-based index.

    A kind of trial without any pair makes its probability and both indices NaN.
    """
    p_stay = share(stays, pairs)
    cells = {name: p_stay[..., k] for k, name in enumerate(CELL_NAMES)}
    return cells | {name: (p_stay * signs).sum(axis=-1) for name, signs in INDICES.items()}
