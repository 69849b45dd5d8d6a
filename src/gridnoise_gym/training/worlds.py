"""An experiment's env, in the forms that agents train and play in."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym import own_code, registry
from gridnoise_gym.agents.evaluation import Evaluator, envs_of
from gridnoise_gym.checks import GridnoiseError
from gridnoise_gym.envs import NoisyEnv
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.envs.wrappers import SelectContext
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.levels import Level
from gridnoise_gym.mdp.tables import check_same_states, enumerated
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.noise import Observed, as_changes

_ENUMERATING = threading.Lock()


def make_env(entry: dict[str, Any], **more: Any) -> gym.Env[Any, Any]:
    """Make the env of an entry: a dict of its `id`, its `name` and its arguments."""
    return registry.make(entry["id"], env_arguments(entry) | more)


def env_arguments(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments among an env's entry."""
    return {key: value for key, value in entry.items() if key not in ("id", "name")}


def has_own_noise(entry: dict[str, Any]) -> bool:
    """Whether each agent meets MDPs of its own: it does unless the entry names a `noise_seed`."""
    return "noise_seed" not in entry


def noise_seeds(entry: dict[str, Any], seeds: Array) -> Array:
    """Return each agent's `noise_seed`: its own seed, unless the entry names one for all."""
    return seeds if has_own_noise(entry) else np.full_like(seeds, entry["noise_seed"])


class World:
    """The env of an experiment's entry.

    Attributes:
        task: Its task.
        is_enumerable: Whether populations and exact answers can use it.
        hides_state: Whether agents see only a part of the board, as those of a population cannot.
    """

    def __init__(self, entry: dict[str, Any]) -> None:
        self.entry = entry
        self.task, _, self.time_limit = unwrap(env := make_env(entry), "An experiment")
        self.hides_state = env.get_wrapper_attr("view_radius") is not None
        self.is_enumerable = self.task.is_enumerable and self.time_limit is not None
        self._changed: dict[str, World] = {}

    @property
    def is_portable(self) -> bool:
        """Whether another process could make it: the id is ours, or names its module."""
        env_id = self.entry["id"]
        return own_code.is_portable(env_id) or env_id in [
            built_in for built_in, _, _ in registry.ENVS
        ]

    def check(self, selectors: Sequence[Selector]) -> None:
        """Raise if the env cannot take a context of these selectors."""
        env = make_env(self.entry)
        for selector in selectors:
            SelectContext(env, selector)

    def check_episodes_end(self) -> None:
        """Raise if the task can be enumerated, and the env has no time limit."""
        if self.task.is_enumerable and self.time_limit is None:
            raise GridnoiseError("an episode here may never end. Give max_episode_steps.")

    def changed(self, arguments: dict[str, Any]) -> "World":
        """Return this world with other arguments of the task."""
        if arguments and repr(arguments) not in self._changed:
            self._changed[repr(arguments)] = World(self.entry | arguments)
        return self._changed.get(repr(arguments), self)

    def check_transfer(self, arguments: dict[str, Any], by_state: bool) -> None:
        """Raise unless what is learned under these `arguments` can be tested here."""
        ours, theirs = make_env(self.entry), make_env(self.entry | arguments)
        if by_state or self.entry.get("obs_type") == "index":
            worlds = self, self.changed(arguments)
            check_same_states(*(enumerated(each.task, "A tabular agent") for each in worlds))
        elif (ours.observation_space.shape, ours.action_space) != (
            theirs.observation_space.shape,
            theirs.action_space,
        ):
            raise GridnoiseError("training and tests must have the same actions and observations.")

    def preferring(self, obs_type: str | None) -> "World":
        """Return this world with these observations, if it has them and names none."""
        offered = obs_type in self.task.obs_types or (
            obs_type == "index" and self.task.is_enumerable
        )
        return World({"obs_type": obs_type} | self.entry) if offered else self

    def by_index(self) -> "World":
        """Return this world with state indices as observations, whatever the entry names."""
        return World(
            self.entry | {"obs_type": "index"} | ({"view_radius": None} if self.hides_state else {})
        )

    def on_tables(self) -> gym.Env[Any, Any]:
        """Return the env with its task enumerated. Consecutive jobs share the tables."""
        with _ENUMERATING:
            return _on_tables(self)

    def evaluator(
        self,
        levels: Sequence[Level],
        episodes: int,
        observe: Observed,
        noise_seed: int,
        **more: Any,
    ) -> Evaluator:
        """Return an evaluator of episodes at each level, in one agent's MDPs."""
        arguments = env_arguments(self.entry) | {"noise_seed": noise_seed} | more
        return Evaluator(envs_of(self.entry["id"], arguments), levels, episodes, observe)


@functools.lru_cache(maxsize=4)
def _on_tables(world: World) -> gym.Env[Any, Any]:
    task, context, time_limit = unwrap(make_env(world.entry), "An experiment")
    env = NoisyEnv(enumerated(task, "An experiment"), obs_type="index", **as_changes(context))
    return env if time_limit is None else gym.wrappers.TimeLimit(env, time_limit)
