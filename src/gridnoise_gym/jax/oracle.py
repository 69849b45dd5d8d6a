"""The optimal values that params hold for `oracle=True`."""

import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from flax import struct

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.solved import Game, SolvedGames
from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.threads import count_workers
from gridnoise_gym.noise import Noise


class Options(NamedTuple):
    """What the values mean: their `discount`, and whether they keep to legal actions."""

    discount: float = 1.0
    masked: bool = True

    @classmethod
    def checked(cls, discount: object = 1.0, masked: object = True) -> "Options":
        """Check a user's `discount` and `masked`, and return them."""
        return cls(checks.number("discount", discount, 0, 1), checks.flag("masked", masked))


class Values(struct.PyTreeNode):  # type: ignore[misc]
    """Optimal action values `q[board, state index, action]`, and the `slip` that they hold for."""

    q: jax.Array
    slip: jax.Array
    masked: bool = struct.field(pytree_node=False)


def options_of(oracle: object) -> Options | None:
    """Check the argument `oracle` of `make`, and return its options, or None if it is off."""
    if not isinstance(oracle, Mapping):
        return Options() if checks.flag("oracle", oracle) else None
    checks.known_keys("option of the oracle", oracle, Options._fields)
    return Options.checked(**oracle)


def solve(
    problem: Problem, options: Options, contexts: Sequence[Noise], boards: list[int], n_states: int
) -> Values:
    """Solve a problem on some boards under each context, and return the values as a stack.

    A task without boards has the one number 0. States that no episode can reach get NaN.
    """
    games = [Game.of(n, record.tobytes()) for record in weights.pack(contexts) for n in boards]
    # The caller has checked its own budget, which bounds these tables too.
    solved = SolvedGames(problem, *options, sys.maxsize, count_workers(None))
    solved.provide(games)
    q = np.full((len(games), n_states, problem.task.n_actions), np.nan, np.float32)
    for game, out in zip(games, q, strict=True):
        solved.copy_into(game, out)
    slips = np.array([noise.slip for noise in contexts], np.float32)
    return Values(q.reshape(len(contexts), len(boards), *q.shape[1:]), slips, options.masked)
