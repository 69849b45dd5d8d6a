"""States in forms that people and agents can read: a task's named fields, and observations."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.unwrap import peel
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import states_of

if TYPE_CHECKING:
    from pandas import DataFrame


def describe(game: Task, indices: Array) -> "DataFrame":
    """Return a data frame with each of some checked state indices, and the game's own fields."""
    import pandas as pd

    fields = {
        name: np.asarray(each) for name, each in game.describe(states_of(game, indices)).items()
    }
    for name, values in fields.items():
        if name == "state" or values.shape != indices.shape:
            raise checks.GridnoiseError(
                f"{type(game).__name__}.describe must give each field one value for each state, "
                f"and a name other than 'state'. For {len(indices)} states, {name!r} has the shape "
                f"{values.shape}."
            )
    return pd.DataFrame({"state": indices} | fields)


class Observer:
    """Turns the state indices of one game into the observations that an env gives.

    Args:
        env: The env, with its wrappers.
        game: Its task or, if that has many boards, its game on the one numbered `board`.
        board: That number, or None.
    """

    def __init__(self, env: gym.Env[Any, Any], game: Task, board: int | None) -> None:
        self._native: Any = env.unwrapped
        self._game, self._board, self._refusal = game, board, ""
        try:
            peel(env, "MDP.observations")
        except checks.GridnoiseError as error:  # The rest of an MDP needs no observations.
            self._refusal = str(error)

    def __call__(self, indices: Array) -> Array:
        """Return the observation of each state, or raise if a wrapper would change them."""
        if self._refusal:
            raise checks.GridnoiseError(self._refusal)
        return np.asarray(self._native.view_game(self._game, self._board, indices)[0])
