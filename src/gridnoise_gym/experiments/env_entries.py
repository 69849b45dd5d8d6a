"""An env as experiment and study files name it: a table of its id and its arguments."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym import registry
from gridnoise_gym.core import own_code
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.envs.wrappers import SelectContext
from gridnoise_gym.kernels.jit import Array


def make_env(entry: dict[str, Any], **more: Any) -> gym.Env[Any, Any]:
    """Make the env that a file's entry describes by its `id` and arguments, plus any in `more`."""
    return registry.make(entry["id"], env_arguments(entry) | more)


def env_arguments(entry: dict[str, Any]) -> dict[str, Any]:
    """Return an env's entry without its `id` and `name`, which leaves the env's arguments."""
    return {key: value for key, value in entry.items() if key not in ("id", "name")}


def has_own_noise(entry: dict[str, Any]) -> bool:
    """Return whether each agent meets noisy MDPs of its own in the env of a file's entry.

    That is so unless the entry names one `noise_seed` for all agents.
    """
    return "noise_seed" not in entry


def noise_seeds(entry: dict[str, Any], seeds: Array) -> Array:
    """Return each agent's `noise_seed`: its own seed, unless the entry names one for all."""
    return seeds if has_own_noise(entry) else np.full_like(seeds, entry["noise_seed"])


class EnvEntry:
    """One entry of a file's `envs`.

    Attributes:
        table: The entry in full, as `read_env` gives it.
        problem: What it describes. Jobs share its tables.
    """

    def __init__(self, table: dict[str, Any]) -> None:
        self.table = table
        problem = Problem.of(make_env(table), "An experiment")
        if has_own_noise(table):
            problem = problem.with_noise(noise_seed=0).replace(own_noise=True)
        self.problem = problem
        self._changed: dict[str, EnvEntry] = {}
        self._views: dict[str | None, Problem] = {}

    @property
    def name(self) -> str:
        """The name of the env in the result tables."""
        return str(self.table["name"])

    @property
    def is_portable(self) -> bool:
        """Whether another process could make the env: its id is built in, or names its module."""
        env_id = self.table["id"]
        return own_code.is_portable(env_id) or any(env_id == each for each, _, _ in registry.ENVS)

    def preferring(self, obs_type: str | None) -> Problem:
        """Return the description of an experiment's env, with observations of type `obs_type`.

        If the experiment's file names a type of observation for the env, that type is kept instead.
        """
        if "obs_type" in self.table:
            return self.problem
        return self._views.setdefault(obs_type, self.problem.seen_as(obs_type))

    def changed(self, arguments: dict[str, Any]) -> "EnvEntry":
        """Return an entry for the same env with some of the task's arguments replaced."""
        if arguments and repr(arguments) not in self._changed:
            self._changed[repr(arguments)] = EnvEntry(self.table | arguments)
        return self._changed.get(repr(arguments), self)

    def check_contexts(self, selectors: Iterable[Selector]) -> None:
        """Raise if the env cannot take some noise setting that one of `selectors` could pick."""
        env = self.problem.env()
        for selector in selectors:
            SelectContext(env, selector)

    def check_episodes_end(self) -> None:
        """Raise if an episode might never end: the task is enumerable and has no time limit."""
        if self.problem.task.is_enumerable and self.problem.time_limit is None:
            raise GridnoiseError("an episode here may never end. Give max_episode_steps.")
