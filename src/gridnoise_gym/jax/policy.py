"""A user's JAX policy, in the form that the scorer takes."""

from collections.abc import Callable

import jax
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.agent_policies import BATCH, AskedPolicy, checked_probabilities
from gridnoise_gym.scoring.episodes import Actor, Turn
from gridnoise_gym.scoring.policies import NoTableError, States
from gridnoise_gym.tasks.outcomes import playable

# JAX compiles anew for each size of batch, so every batch is filled up to one of these.
_SIZES = 16, 128, BATCH


class FunctionPolicy(AskedPolicy):
    """A policy given as a function of observations and masks, both of which are JAX arrays."""

    def __init__(self, function: Callable[[jax.Array, jax.Array], jax.Array]) -> None:
        if not callable(function):
            raise checks.GridnoiseError(
                "policy must be a function of observations and masks, not "
                f"{checks.shown(function)}."
            )
        self._function = function

    def actor(self, seed: int) -> Actor:
        raise TypeError("A policy for JAX is only ever scored exactly, through its table.")

    def check_table(self, states: States, table: Array, numbers: range) -> None:
        try:
            super().check_table(states, table, numbers)
        except NoTableError as error:  # The scorer would go on to sample episodes.
            raise checks.GridnoiseError(str(error)) from None

    def answers(self, turn: Turn, rows: Array) -> Array:
        filled = np.resize(rows, min(size for size in _SIZES if size >= len(rows)))
        seen = turn.obs[filled], playable(np.asarray(turn.masks)[filled])
        observations, masks = jax.device_put(seen)
        answer = np.asarray(self._function(observations, masks))
        if answer.shape == masks.shape[:1] and answer.dtype.kind in "iu":
            return checks.indices("The policy's actions", answer[: len(rows)], masks.shape[1])
        if answer.shape != masks.shape:
            raise checks.GridnoiseError(
                f"policy must return whole-number actions of shape {masks.shape[:1]} or "
                f"probabilities of shape {masks.shape}, not {answer.dtype} of shape {answer.shape}."
            )
        return checked_probabilities("policy", answer, masks.shape)[: len(rows)]
