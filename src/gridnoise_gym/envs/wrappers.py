"""Wrappers that choose the context at each reset, and that show it to the agent."""

import secrets
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import DictInfoToList

from gridnoise_gym.core import checks
from gridnoise_gym.envs.common import EnvCore, checked_seed
from gridnoise_gym.envs.selectors import Selector, selector_from
from gridnoise_gym.envs.single import NoisyEnv
from gridnoise_gym.envs.vector import NoisyVectorEnv
from gridnoise_gym.kernels import selection
from gridnoise_gym.kernels.dice import seeded_streams
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import FIELDS, Observed, observed_fields

if TYPE_CHECKING:
    AnyVectorWrapper = VectorWrapper[Any, Any, Any]
else:  # older versions of Gymnasium take no parameters here
    AnyVectorWrapper = VectorWrapper


class Chooser:
    """An object that counts envs' episodes and steps, and sets their contexts by a selector."""

    def __init__(
        self, envs: object, kind: type[EnvCore], selector: object, observe: Observed
    ) -> None:
        if not isinstance(envs, kind):
            raise checks.GridnoiseError(
                "SelectContext wraps an env of this package from gym.make, and VectorSelectContext "
                f"a native one from gym.make_vec; not {checks.shown(envs)}."
            )
        if not isinstance(selector, Selector):
            raise checks.GridnoiseError(
                "selector must be a ContextSet, ContextRanges or ContextSchedule, "
                f"not {checks.shown(selector)}."
            )
        self.selector, self.observe = selector, observed_fields("observe", observe)
        self._live, self._selection = envs, selector.selection
        self._bases = envs.context_records.copy()
        selector.prepare(envs.task, self._bases)
        size = len(self._bases)
        self.clocks = np.zeros(size, selection.CLOCK)
        self._rewind(range(size), [secrets.randbits(63) for _ in range(size)])
        self.nobody = np.zeros(size, bool)
        self.by_step = self._selection.mode == selection.BY_STEP

    def _rewind(self, which: Sequence[int], seeds: Sequence[int]) -> None:
        self.clocks[["episode", "step", "chosen", "switch"]][which] = (-1, 0, 0, selection.NEVER)
        self.clocks["first_counter"][which] = seeded_streams(seeds)["counter"]

    def reset(self, which: Array, seeds: dict[int, int]) -> None:
        """Choose contexts for the envs that `which` marks, which are starting an episode.

        An env that has a seed in `seeds` first has its episode and step counters rewound.
        """
        if seeds:
            self._rewind(list(seeds), list(seeds.values()))
        self.choose(which)

    def choose(self, starting: Array) -> None:
        """Choose new noise settings for the envs that `starting` marks as beginning an episode.

        Envs whose schedule switches at this step get new ones too.
        """
        contexts = self._live.context_records
        selection.select_contexts(self._selection, self._bases, self.clocks, starting, contexts)

    def levels(self) -> Array:
        """Return the context fields that the agent observes, as a float32 array `[env, field]`."""
        contexts = self._live.context_records
        return np.stack([contexts[name] for name in self.observe], axis=1).astype(np.float32)

    def space(self, space: spaces.Space[Any]) -> spaces.Space[Any]:
        """Return the observation space with any observed fields of the context added."""
        if not self.observe:
            return space
        high = np.array([FIELDS[name].values[1] for name in self.observe], np.float32)
        return spaces.Dict({"obs": space, "context": spaces.Box(np.zeros_like(high), high)})


def has_wrapper(env: object, *kinds: type) -> bool:
    """Return whether one of these classes is among the wrappers of a single or a vector env."""
    if isinstance(env, kinds):
        return True
    return isinstance(env, gym.Wrapper | VectorWrapper) and has_wrapper(env.env, *kinds)


def _reads_context(env: object) -> bool:
    """Return whether one of an env's wrappers reads its context at each step, as an oracle does."""
    if not isinstance(env, gym.Wrapper | VectorWrapper):
        return False
    return hasattr(type(env), "reads_context") or _reads_context(env.env)


def _innermost(env: object) -> object:
    if has_wrapper(env, SelectContext, VectorSelectContext):
        raise checks.GridnoiseError("This env has a selector already, and can have only one.")
    if _reads_context(env):
        raise checks.GridnoiseError(
            "The oracle would not see the contexts that a selector outside it sets. Put the "
            "selector inside the oracle."
        )
    if has_wrapper(env, gym.wrappers.Autoreset):
        raise checks.GridnoiseError("Autoreset would hide resets. Put it outside SelectContext.")
    if has_wrapper(env, DictInfoToList):
        raise checks.GridnoiseError(
            "A selector adds to the dict of infos. Put DictInfoToList outside it."
        )
    return getattr(env, "unwrapped", env)


def own_copy(options: dict[str, Any] | None) -> dict[str, Any] | None:
    """Copy the options of a reset, since `RecordEpisodeStatistics` removes their `reset_mask`."""
    return None if options is None else dict(options)


def _refuse_context(options: object) -> None:
    if isinstance(options, dict) and "context" in options:
        raise checks.GridnoiseError(
            "The selector sets the context of this env. To set one, use an env without it."
        )


class SelectContext(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that sets the context at each reset, and adds `info["context_id"]`.

    A seeded reset rewinds the selector. Its contexts change the one that the env has now.

    Args:
        env: An env of this package.
        selector: A `ContextSet`, `ContextRanges` or `ContextSchedule`.
        observe: Whether observations become `{"obs": ..., "context": [mean, std]}`; or a list of
            the fields to show there, in which a `branching` of None is 0.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        selector: Selector | Mapping[str, Any],
        observe: Observed = False,
    ) -> None:
        # A spec stores the selector as a dict.
        if isinstance(selector, Mapping) and "class" in selector:
            selector = selector_from(selector)
        self._chooser = Chooser(_innermost(env), NoisyEnv, selector, observe)
        gym.utils.RecordConstructorArgs.__init__(
            self, selector=self._chooser.selector.record, observe=observe
        )
        gym.Wrapper.__init__(self, env)
        self.observation_space = self._chooser.space(env.observation_space)
        self._context_id = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode under the next context that the selector chooses."""
        _refuse_context(options)
        seed = checked_seed(seed)
        obs, info = self.env.reset(seed=seed, options=options)
        self._chooser.reset(~self._chooser.nobody, {} if seed is None else {0: seed})
        self._context_id = int(self._chooser.clocks["chosen"][0])
        return self._shown(obs), info | {"context_id": self._context_id}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Step the env, and switch its context if a schedule says so.

        `info["context_id"]` names the context of the next step.
        """
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._chooser.by_step:
            self._chooser.clocks["step"] += 1
            self._chooser.choose(self._chooser.nobody)
            self._context_id = int(self._chooser.clocks["chosen"][0])
        info["context_id"] = self._context_id
        return self._shown(obs), reward, terminated, truncated, info

    def _shown(self, obs: Any) -> Any:
        return {"obs": obs, "context": self._chooser.levels()[0]} if self._chooser.observe else obs


class VectorSelectContext(AnyVectorWrapper):
    """A wrapper that sets the contexts of a native vector env, as `SelectContext` does for one env.

    Each env has its own counters and its own draws.
    """

    _chooser_class, keeps_mdp = Chooser, True

    def __init__(
        self, env: VectorEnv[Any, Any, Any], selector: Selector, observe: Observed = False
    ) -> None:
        self._chooser = self._chooser_class(_innermost(env), NoisyVectorEnv, selector, observe)
        super().__init__(env)
        self._native = cast(NoisyVectorEnv, env.unwrapped)
        self.single_observation_space = self._chooser.space(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start episodes under the next contexts that the selector chooses."""
        _refuse_context(options)
        which = self._native.marked_by(options)
        obs, info = self.env.reset(seed=seed, options=own_copy(options))
        self._chooser.reset(which, self._native.seeds_by_env(seed, which))
        return self._shown(obs), self._with_ids(info, which)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Step every env, and choose a new context for each that restarts or is due to switch."""
        chooser, restarted = self._chooser, self._native.ended
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        chooser.clocks["step"] += ~restarted
        chooser.choose(restarted)
        if "final_obs" in info:
            ended = terminated | truncated
            self._with_ids(info["final_info"], ended)
            if chooser.observe:
                for i, level in zip(np.flatnonzero(ended), chooser.levels()[ended], strict=True):
                    info["final_obs"][i] = {"obs": info["final_obs"][i], "context": level}
            chooser.choose(ended)
        self._with_ids(info, ~chooser.nobody)
        return self._shown(obs), rewards, terminated, truncated, info

    def mask_noise_seeds(self, masks: Array) -> None:
        """Give each env noise of its own, by XORing its number in `masks` into the `noise_seed`.

        This applies to every context that is chosen from now on.
        """
        self._chooser.clocks["seed_mask"] = masks

    def _with_ids(self, info: dict[str, Any], which: Array) -> dict[str, Any]:
        info["context_id"] = self._chooser.clocks["chosen"] * which
        info["_context_id"] = which.copy()
        return info

    def _shown(self, obs: Any) -> Any:
        return {"context": self._chooser.levels(), "obs": obs} if self._chooser.observe else obs
