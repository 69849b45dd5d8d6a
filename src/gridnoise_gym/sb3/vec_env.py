"""The native vector env in the shape of Stable-Baselines3's `VecEnv`."""

import dataclasses
import functools
import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from gridnoise_gym import registry
from gridnoise_gym.core import checks
from gridnoise_gym.envs import NoisyVectorEnv
from gridnoise_gym.envs.common import METADATA, checked_options, not_started
from gridnoise_gym.envs.replay import BoardReplay
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.envs.wrappers import VectorSelectContext, has_wrapper
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import FIELDS, ContextLike, Observed, as_changes, observed_fields
from gridnoise_gym.tasks.outcomes import playable

_BY_ENV = ("context", "n_targets")
_SHARED = ("render_mode", "task", "obs_type", "view_radius", "max_episode_steps")
_OWN = ("observation_space", "action_space", "metadata")
_METHODS = ("action_masks", "set_boards", "set_context", "render")
_ATTRIBUTES = (*_BY_ENV, *_SHARED, *_OWN, *_METHODS, "spec", "_max_episode_steps")
_VECTOR_ARGUMENTS = ("num_envs", "vectorization_mode", "autoreset_mode", "workers")


class NoisyVecEnv(VecEnv):
    """Many envs in one compiled loop, as a `VecEnv` of Stable-Baselines3. It equals `make_vec_env`
    over the same id, step for step.

    Like a `Monitor`, it adds `info["episode"]` when an episode ends.

    Args:
        env_id: An id of this package. Or a native vector env with same-step autoreset, perhaps
            inside wrappers; it then takes no `n_envs` or `arguments`.
        n_envs: The number of envs; 1 by default.
        seed: Env `i` starts from `seed + i`. A model's own `seed` replaces it.
        selector: A `ContextSet`, `ContextRanges` or `ContextSchedule`, to vary the context.
        observe_context: As `observe` of `SelectContext`.
        full_infos: Whether every env gets its `info` at every step. Otherwise only those that end
            an episode do, and `reset_infos` stays empty. Training reads no more, and is faster.
        **arguments: Of `gym.make_vec`. Each field of the context takes one value, or one for each
            env.
    """

    def __init__(
        self,
        env_id: str | VectorEnv[Any, Any, Any],
        n_envs: int | None = None,
        *,
        seed: int | None = None,
        selector: Selector | None = None,
        observe_context: Observed = False,
        full_infos: bool = True,
        **arguments: Any,
    ) -> None:
        if observed_fields("observe_context", observe_context) and selector is None:
            raise checks.GridnoiseError("observe_context needs a selector, such as ContextSet().")
        self.vector_env: Any = _vector_env(env_id, n_envs, arguments)
        self._native, size = self.vector_env.unwrapped, self.vector_env.num_envs
        self._full_infos = checks.flag("full_infos", full_infos)
        if selector is not None:
            self.vector_env = VectorSelectContext(self.vector_env, selector, observe_context)
        super().__init__(
            size, self.vector_env.single_observation_space, self.vector_env.single_action_space
        )
        self.metadata = dict(METADATA)
        self._returns, self._lengths = np.zeros(size), np.zeros(size, np.int64)
        self._masks: Array | None = None
        self._began = time.time()
        if seed is not None:
            self.seed(checks.integer("seed", seed, 0))

    def reset(self) -> Any:
        """Start new episodes, with the seeds of `seed()` and the options of `set_options()`."""
        options = [checked_options(each, ["board", "context"]) for each in self._options]
        if len(options) != self.num_envs:
            raise checks.GridnoiseError(f"set_options needs one dict, or {self.num_envs} of them.")
        boards = [each.get("board") for each in options]
        given = {"board": boards} if any(board is not None for board in boards) else {}
        given |= self._changed_contexts([as_changes(each.get("context")) for each in options])
        obs, info = self.vector_env.reset(seed=self._seeds, options=given or None)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        self._keep_masks(info)
        if self._full_infos:
            self.reset_infos = _split(info, slice(None))
        return obs

    def step_async(self, actions: Array) -> None:
        """Store the actions that the next call of `step_wait` will take."""
        self._actions = actions

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        """Step every env, and restart those that end."""
        obs, rewards, terminated, truncated, info = self.vector_env.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        self._keep_masks(info)
        ended, size = terminated | truncated, self.num_envs
        if self._full_infos:
            infos = _split(info | {"TimeLimit.truncated": np.zeros(size, bool)}, slice(None))
        else:
            infos = [{} for _ in range(size)]
        if len(which := ended.nonzero()[0]):
            self._end_episodes(which, info, truncated & ~terminated, infos)
        return obs, rewards.astype(np.float32), ended, infos

    def _end_episodes(
        self, which: Array, info: dict[str, Any], truncated: Array, infos: list[dict[str, Any]]
    ) -> None:
        """Put the last info of each episode that has just ended into its env's place in `infos`.

        That info gains the terminal observation, and the episode's return and length as
        Stable-Baselines3's `Monitor` reports them.
        """
        more = {"TimeLimit.truncated": truncated, "terminal_observation": info["final_obs"]}
        last_infos, seconds = _split(info["final_info"] | more, which), time.time() - self._began
        for i, last in zip(which.tolist(), last_infos, strict=True):
            total, length = round(self._returns.item(i), 6), self._lengths.item(i)
            last["episode"] = {"r": total, "l": length, "t": round(seconds, 6)}
            if self._full_infos:
                del infos[i]["TimeLimit.truncated"]
                if "gap" in last:  # An oracle's gap belongs to the episode that has ended.
                    infos[i]["gap"] = 0.0
                self.reset_infos[i] = infos[i]
            infos[i] = last
        self._returns[which] = self._lengths[which] = 0

    def _keep_masks(self, info: dict[str, Any]) -> None:
        self._masks = playable(info["action_mask"]) if "action_mask" in info else None

    def action_masks(self) -> Array:
        """Return booleans, indexed `[env, action]`, that mark the actions that are legal now."""
        if not self._native.task.n_actions:
            raise checks.GridnoiseError("This task's action is a number, and has no mask.")
        if self._masks is None:
            raise not_started("action_masks")
        return self._masks.copy()

    def set_context(
        self, context: ContextLike | None = None, /, *, mask: Any = None, **changes: Any
    ) -> None:
        """Change the noise from the next step on, in all envs or in those that `mask` marks."""
        if has_wrapper(self.vector_env, VectorSelectContext):
            raise checks.GridnoiseError("The selector sets the context of this env.")
        self._native.set_context(context, mask=mask, **changes)

    def set_boards(self, boards: Sequence[int] | Array | None, weights: Any = None) -> None:
        """Make all later episodes start on one of these generated boards, given by their numbers.

        `weights` gives each board's relative chance of being drawn.
        """
        if has_wrapper(self.vector_env, BoardReplay):
            raise checks.GridnoiseError("BoardReplay sets the boards of this env.")
        self._native.set_boards(boards, weights)

    def _changed_contexts(self, changes: list[dict[str, Any]]) -> dict[str, Any]:
        """Combine each env's own changes to its context into one reset option for the vector env.

        Return an empty dict if there are no changes.
        """
        if not any(changes):
            return {}
        pairs = zip(self._native.context, changes, strict=True)
        noises = [noise.replace(**change) for noise, change in pairs]
        return {"context": {name: [getattr(n, name) for n in noises] for name in FIELDS}}

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method as if on each of some single envs, and return a list of the results.

        The method is `action_masks`, `set_boards`, `set_context` or `render`.
        """
        which = self._checked_indices(indices)
        if method_name == "action_masks":
            return list(self.action_masks()[slice(None) if indices is None else which])
        if method_name == "set_context":
            self.set_context(*args, mask=np.isin(np.arange(self.num_envs), which), **kwargs)
            return [None] * len(which)
        if method_name == "set_boards":
            if len(set(which)) < self.num_envs:
                raise checks.GridnoiseError("All envs share their boards. Leave out indices.")
            self.set_boards(*args, **kwargs)
            return [None] * len(which)
        if method_name == "render":
            pictures = self._native.render()
            return [pictures[i] for i in which]
        raise AttributeError(
            f"No method {method_name!r}. {checks.suggestion(method_name, _METHODS)}"
        )

    def has_attr(self, attr_name: str) -> bool:
        """Return whether the envs offer Stable-Baselines3 an attribute or method of this name."""
        if attr_name == "action_masks":
            return bool(self._native.task.n_actions)
        return attr_name in _ATTRIBUTES

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return an attribute or a method of each of some envs, as if they were single ones."""
        if not self.has_attr(attr_name):
            raise AttributeError(
                f"No attribute {attr_name!r}. {checks.suggestion(attr_name, _ATTRIBUTES)}"
            )
        which = self._checked_indices(indices)
        if attr_name in _METHODS:
            return [functools.partial(self._call_one, i, attr_name) for i in which]
        if attr_name == "spec" and self._native.spec:
            return list(map(self._single_spec, which))
        value = getattr(self if attr_name in _OWN else self._native, attr_name.lstrip("_"))
        return [value[i] if attr_name in _BY_ENV else value for i in which]

    def _call_one(self, index: int, method_name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self.env_method(method_name, *args, indices=index, **kwargs)[0]

    def _single_spec(self, index: int) -> EnvSpec:
        """Return the spec from which `gym.make` builds the env at position `index` by itself."""
        spec = self._native.spec
        kwargs = {
            name: value[index] if name in FIELDS and np.ndim(value) else value
            for name, value in spec.kwargs.items()
            if name not in (*_VECTOR_ARGUMENTS, "max_episode_steps")
        }
        limit = self._native.max_episode_steps
        return dataclasses.replace(spec, kwargs=kwargs, max_episode_steps=limit)  # type: ignore[no-any-return]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        """Raise an error, because setting an attribute of the envs would change no episode."""
        raise checks.GridnoiseError(
            f"Setting {attr_name!r} would change nothing. To change the noise, use set_context."
        )

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        """Return, for each env, whether it counts as wrapped in `wrapper_class`.

        That is true only for `Monitor`, whose work this class does.
        """
        return [wrapper_class is Monitor for _ in self._checked_indices(indices)]

    def get_images(self) -> Sequence[Array | None]:
        """Return a rendered picture of each env."""
        return self.env_method("render")

    def close(self) -> None:
        """Close the render window, if there is one."""
        self.vector_env.close()

    def _checked_indices(self, indices: Any) -> list[int]:
        size = self.num_envs
        if indices is None:
            return list(range(size))
        given = indices if np.iterable(indices) else [indices]
        return [checks.integer("An index", i, -size, size - 1) % size for i in given]


def _vector_env(given: object, n_envs: int | None, arguments: dict[str, Any]) -> Any:
    """Make a same-step vector env from an id, or check and return one that a user has made."""
    if not isinstance(given, VectorEnv):
        size = checks.integer("n_envs", 1 if n_envs is None else n_envs, 1)
        if taken := arguments.keys() & {"autoreset_mode", "device", "copy"}:
            raise checks.GridnoiseError(f"{min(taken)} cannot be set here.")
        env_id = registry.checked_id(given)
        return gym.make_vec(env_id, size, autoreset_mode=AutoresetMode.SAME_STEP, **arguments)
    native = given.unwrapped
    if not isinstance(native, NoisyVectorEnv) or native.device != "cpu" or not native.copy:
        raise checks.GridnoiseError(
            "Stable-Baselines3 needs a native vector env of this package, with device='cpu' and "
            f"copy=True; not {checks.shown(native)}."
        )
    if native.autoreset_mode is not AutoresetMode.SAME_STEP:
        raise checks.GridnoiseError('Make the vector env with autoreset_mode="SameStep".')
    if has_wrapper(given, DictInfoToList):
        raise checks.GridnoiseError("The adapter lists the infos itself. Leave out DictInfoToList.")
    misplaced = list(arguments)
    if n_envs not in (None, native.num_envs):
        misplaced.append("n_envs")
    if misplaced:
        raise checks.GridnoiseError(
            f"{misplaced[0]} belongs in the gym.make_vec that made this env."
        )
    return given


def _split(info: dict[str, Any], which: Array | slice) -> list[dict[str, Any]]:
    """Split a vector env's `info` of arrays into one dict for each env that `which` selects."""
    infos: list[dict[str, Any]] = [{} for _ in info["jumped"][which]]
    for key, values in info.items():
        if isinstance(values, np.ndarray) and not key.startswith(("_", "final_")):
            column = values[which].tolist() if values.ndim == 1 else values[which]
            for each, value in zip(infos, column, strict=True):
                each[key] = value
    return infos
