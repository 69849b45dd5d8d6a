"""What tabular and deep populations share: their seeds, their env and their arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSet, Selector
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.seeding import MAX_AGENTS, agent_seeds
from gridnoise_gym.noise import ContextLike, as_changes


@dataclass(frozen=True)
class PopulationResult:
    """The results of training a population.

    Attributes:
        returns: The mean return of each test, by `[agent, test context, round]`.
        seeds: The seeds by `[agent]`. A tabular agent object with that seed learns the same values.
        steps: The total number of steps, in training and in tests.
        q: The final values by `[agent, state index, action]`, if they were asked for.
        tried: Like `q`: whether the agent took that action in that state during training.
    """

    returns: Array
    seeds: Array
    steps: int
    q: Array | None = None
    tried: Array | None = None

    def __repr__(self) -> str:
        agents, tests, rounds = self.returns.shape
        last = self.returns[:, :, -1].mean(axis=0).round(1).tolist() if agents else []
        return (
            f"PopulationResult({agents:,} agents, {tests} tests, {rounds:,} rounds, "
            f"{self.steps:,} steps, mean returns of the last round {last})"
        )


class Rounds(NamedTuple):
    """The number of rounds, and the episodes of training and of each test in a round."""

    rounds: int
    train_games: int
    test_games: int

    def checked(self) -> "Rounds":
        """Return the numbers of rounds and episodes as ints, or raise if one is out of range."""
        return Rounds(
            checks.integer("rounds", self.rounds, 1, 10**7),
            checks.integer("train_games", self.train_games, 0, 10**12),
            checks.integer("test_games", self.test_games, 1, 10**12),
        )


class Cohort:
    """The base class of populations: independent agents in one env.

    `Population` describes the arguments.
    """

    settings: Any

    def __init__(
        self, env: gym.Env[Any, Any], agents: int | range, seed: int, own_noise: bool
    ) -> None:
        if not isinstance(agents, range):
            agents = range(checks.integer("agents", agents, 1, MAX_AGENTS))
        checks.integer("The number of agents", len(agents), 0, MAX_AGENTS)
        if agents:
            checks.integer("An agent's number", agents[0], 0)
            checks.integer("An agent's number", agents[-1], 0)
        self.seeds = agent_seeds(seed, agents)
        self.own_noise = checks.flag("own_noise", own_noise)
        self._problem = Problem.of(env, "A population")
        env.get_wrapper_attr("check_free")(self._problem.user)
        if self._problem.time_limit is None:
            raise checks.GridnoiseError("A population needs an env with max_episode_steps.")
        self._time_limit = self._problem.time_limit

    @property
    def _seed_masks(self) -> Array:
        """The number that each agent XORs into every `noise_seed`, to get noisy MDPs of its own.

        It is the agent's seed, or 0 if all agents share the same noisy MDPs.
        """
        return self.seeds if self.own_noise else np.zeros_like(self.seeds)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.seeds):,} agents, {self.settings})"


def selector_and_tests(
    context: ContextLike | Selector | None, tests: Sequence[ContextLike] | None
) -> tuple[Selector, list[dict[str, Any]]]:
    """Convert a user's choice of the noise for training and for tests into one standard form.

    Return a selector, which picks the noise settings of training, and a list with each test's
    changes to the env's own noise settings.
    """
    if tests is not None and not isinstance(tests, list | tuple):
        raise checks.GridnoiseError(f"tests must be a list of contexts, not {checks.shown(tests)}.")
    if isinstance(context, Selector):
        selector, default_test = context, {}
    else:
        default_test = as_changes(context)
        selector = ContextSet([default_test])
    return selector, [default_test] if tests is None else list(map(as_changes, tests))


def stop_flag(stop: Array | None) -> Array:
    """Return the caller's stop flag after checking it, or for None a flag that is never set."""
    if stop is not None and getattr(stop, "shape", None) != (1,):
        raise checks.GridnoiseError("stop must be an array of one boolean.")
    return np.zeros(1, bool) if stop is None else stop


def rising(name: str, counts: Sequence[int]) -> list[int]:
    """Return `counts` as a list, or raise unless they are whole numbers that never decrease."""
    found = checks.indices(name, counts, 2**62)
    if (np.diff(found) < 0).any():
        raise checks.GridnoiseError(f"{name} must rise, and {checks.shown(counts)} does not.")
    return list(found.tolist())
