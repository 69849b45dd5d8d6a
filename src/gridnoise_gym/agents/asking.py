"""Calling a user's `predict`, with the memory and the observations that it expects."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.kernels.jit import Array

Observations: TypeAlias = Any  # an array `[batch, ...]`, or a dict of such arrays
Memory: TypeAlias = Any  # the state that `predict` returned, which only the agent can read

_FILLED = {"deterministic", "action_masks", "state", "episode_start"}
_OBSERVING = gym.ObservationWrapper, gym.wrappers.FrameStackObservation


def rows_of(batch: Observations, which: Any) -> Observations:
    """Return some rows of an array, or of each array in a dict."""
    if isinstance(batch, dict):
        return {key: values[which] for key, values in batch.items()}
    return batch[which]


class Asker:
    """Calls `agent.predict` in Stable-Baselines3's convention, with the arguments that it names.

    Args:
        agent: Anything with `predict`.
        normalise: Whether to apply a model's `VecNormalize` even if `predict` is the user's own,
            which otherwise is trusted to do that.
        **always: Arguments to pass whether or not `predict` names them.
    """

    def __init__(self, agent: Any, normalise: bool = False, **always: Any) -> None:
        if not callable(predict := getattr(agent, "predict", None)):
            raise checks.GridnoiseError(
                f"An agent needs predict, and {checks.shown(agent)} has none."
            )
        self._predict, self._always = predict, always
        parameters = inspect.signature(predict).parameters
        self._names = list(parameters)[1:]
        self.takes_state = "state" in self._names
        self._forwards = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        is_librarys = str(getattr(predict, "__module__", "")).startswith(("stable_base", "sb3_"))
        model = getattr(predict, "__self__", agent)
        self._prepare = _preparation(model) if is_librarys or normalise else lambda obs: obs

    def __call__(
        self, obs: Observations, memory: Memory, starts: Array, **optional: Any
    ) -> tuple[Array, Memory]:
        """Return the actions, and the memory to pass at the next step; None if there is none.

        `starts[batch]` marks the episodes that have just begun.
        """
        recall = {"state": memory, "episode_start": starts}
        given = {name: value for name, value in (optional | recall).items() if name in self._names}
        if memory is not None and self._forwards:
            given |= recall
        answer = self._predict(self._prepare(obs), **given | self._always)
        if not isinstance(answer, tuple):
            return np.asarray(answer), None
        return np.asarray(answer[0]), self._memory_in(answer)

    def through_one_episode(self) -> Callable[[Observations], Array]:
        """Return a function from each observation of a new episode, in turn, to its action."""
        memory, is_first = None, True

        def act(obs: Observations) -> Array:
            nonlocal memory, is_first
            action, memory = self(obs, memory, np.array([is_first]))
            is_first = False
            return action

        return act

    def _memory_in(self, answer: tuple[Any, ...]) -> Memory:
        """The second part of an answer, if `predict` could take it back."""
        second = answer[1] if len(answer) > 1 else None
        if second is None or self.takes_state:
            return second
        if self._forwards:  # it may hand a state on to a model, but an empty dict is no state
            return None if isinstance(second, dict | list | tuple) and not second else second
        if unfilled := [name for name in self._names if name not in _FILLED]:
            warnings.warn(
                f"predict returns a second value, which is ignored. If {unfilled[0]!r} is the "
                "agent's memory, call it 'state'. Otherwise each step is played as a first one.",
                stacklevel=2,
            )
        return None


def _preparation(model: Any) -> Callable[[Observations], Observations]:
    """Return what turns the env's observations into those that a model has learned on."""
    if not hasattr(model, "get_vec_normalize_env"):
        return lambda obs: obs
    layers = [model.get_env()]
    while hasattr(layers[-1], "venv"):
        layers.append(layers[-1].venv)
    if any(type(layer).__name__ == "VecFrameStack" for layer in layers):
        raise checks.GridnoiseError(
            "The model learns on stacked frames, and tests cannot stack frames. Give an agent "
            "whose predict keeps the earlier ones in its state."
        )
    inner = getattr(layers[-1], "envs", [None])[0]
    while isinstance(inner, gym.Wrapper) and not isinstance(inner, _OBSERVING):
        inner = inner.env
    if isinstance(inner, _OBSERVING):
        warnings.warn(
            f"The model learns behind {type(inner).__name__}, and is tested on the env's own "
            "observations. If they differ, give an agent whose predict changes them likewise.",
            stacklevel=2,
        )
    if normaliser := model.get_vec_normalize_env():
        return normaliser.normalize_obs  # type: ignore[no-any-return]
    # A saved model keeps no statistics, but its last observation shows that it had some.
    # An on-policy model also keeps a raw one only then.
    last = model._last_obs
    is_outside = last is not None and not model.observation_space.contains(rows_of(last, 0))
    if is_outside or (hasattr(model, "rollout_buffer") and model._last_original_obs is not None):
        warnings.warn(
            "The model learned under VecNormalize, and has lost it, so its observations are not "
            "normalised. Load it with env=VecNormalize.load(...).",
            stacklevel=2,
        )
    return lambda obs: obs
