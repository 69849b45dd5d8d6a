"""Finding out whether an agent learned on the observations that a test would show it."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper

from gridnoise_gym.core import checks

Observations: TypeAlias = Any  # an array `[batch, ...]`, or a dict of such arrays
Preparation: TypeAlias = Callable[[Observations], Observations]

# These wrappers of Gymnasium and Stable-Baselines3 hand on observations and actions as they are.
# They are listed by name, because those in a subprocess show nothing else.
_HARMLESS = {
    *("Wrapper", "VectorWrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
    *("NormalizeReward", "TransformReward", "ClipReward", "Autoreset", "Monitor", "ActionMasker"),
    *("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage", "VecNormalize"),
    *("RewardWrapper", "VectorRewardWrapper", "VecEnv"),
    *("SelectContext", "VectorSelectContext", "BoardReplay", "CollectFrames"),
}
_OWN_PREDICT = "give an agent whose own predict prepares the observations and then asks the model"


def changing_wrapper(env: Any) -> str | None:
    """Return the name of a wrapper that may change observations or actions, if the env has one.

    The env may be Gymnasium's, single or vector, or a `VecEnv` of Stable-Baselines3. Any wrapper
    with a `reset` or a `step` that we do not know is suspect.
    """
    for layer in _layers(env):
        if isinstance(layer, str):
            if layer not in _HARMLESS:
                return layer
        elif not _own(layer, "keeps_observations"):
            classes = type(layer).__mro__
            owners = (
                next(cls for cls in classes if name in vars(cls)) for name in ("reset", "step")
            )
            if any(owner.__name__ not in _HARMLESS for owner in owners):
                return type(layer).__name__
    return None


def _own(layer: Any, name: str) -> Any:
    """Return a wrapper's own attribute, or None. `getattr` may find that of an inner wrapper."""
    return inspect.getattr_static(layer, name, None)


def _layers(env: Any) -> Iterator[Any]:
    """Yield each wrapper around an env, or only its name if it lives in another process."""
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield env
        yield from _layers(env.env)
    elif hasattr(env, "venv"):
        yield env
        yield from _layers(env.venv)
    elif hasattr(env, "vector_env"):
        yield from _layers(env.vector_env)
    elif hasattr(env, "envs"):
        for each in env.envs:
            yield from _layers(each)
    elif hasattr(env, "remotes") and not env.closed:
        for text in env.env_method("__str__"):  # such as "<Monitor<TimeLimit<NoisyEnv(...)>>>"
            yield from re.findall(r"<(\w+)(?=<|NoisyEnv\()", text)


def preparation(
    method: Callable[..., Any], agent: Any, space: spaces.Space[Any] | None, always: bool = False
) -> Preparation:
    """Return the function that turns an env's observations into those that an agent learned on.

    A method that the user wrote is trusted to do that itself. For a method of ours or of
    Stable-Baselines3 we find it out, and refuse the agent if we cannot.

    Args:
        method: The agent's `predict` or `action_probabilities`.
        agent: The agent.
        space: The space of the observations that the test would show, if it is known.
        always: Whether to treat `agent` as a model even if the user has replaced its method.
    """
    method = getattr(method, "func", method)  # It may be a `functools.partial`.
    owner, module = getattr(method, "__self__", agent), str(getattr(method, "__module__", ""))
    if module.startswith("gridnoise_gym."):
        _refuse_wrapper(getattr(owner, "learned_behind", None))
    elif always or module.startswith(("stable_baselines3.", "sb3_contrib.")):
        return _preparation_of_model(owner, space)
    return _unchanged


def _unchanged(obs: Observations) -> Observations:
    return obs


def _refuse_wrapper(name: str | None) -> None:
    if name:
        raise checks.GridnoiseError(
            f"The agent learned behind the wrapper {name}, which may change observations or "
            f"actions, and a test cannot repeat that. Either {_OWN_PREDICT} (earlier frames belong "
            "in its state); or, if the wrapper changes neither, set keeps_observations = True on "
            "it before training."
        )


def _preparation_of_model(model: Any, space: spaces.Space[Any] | None) -> Preparation:
    """Return the normalisation that a model of Stable-Baselines3 learned under, if any."""
    if not hasattr(model, "get_vec_normalize_env"):
        raise checks.GridnoiseError(
            "A policy of Stable-Baselines3 does not know whether it learned under VecNormalize or "
            f"another wrapper. Pass the model itself, or {_OWN_PREDICT}."
        )
    env = model.get_env()
    _refuse_wrapper(changing_wrapper(env))
    normalisers = [layer for layer in _layers(env) if _own(layer, "normalize_obs")]
    if not normalisers and _was_normalised(model):
        raise checks.GridnoiseError(
            "The model learned under VecNormalize, and has lost it. Load it with "
            f"env=VecNormalize.load(...), or {_OWN_PREDICT}."
        )
    seen = (normalisers[-1].venv if normalisers else model).observation_space
    if space is not None and not _is_alike(seen, space):
        raise checks.GridnoiseError(
            f"The model learned on {checks.shown(seen)}, and the test would show it "
            f"{checks.shown(space)}. Give the env the same obs_type and layout, or {_OWN_PREDICT}."
        )

    def normalise(obs: Observations) -> Observations:
        for normaliser in reversed(normalisers):
            obs = normaliser.normalize_obs(obs)
        return obs

    return normalise


def _was_normalised(model: Any) -> bool:
    """Return whether a saved model shows traces of a `VecNormalize`, which is saved apart."""
    if hasattr(model, "rollout_buffer"):  # An on-policy model keeps a raw observation only then.
        return model._last_original_obs is not None
    last, space = model._last_obs, model.observation_space
    if isinstance(last, dict):
        return not all(space[key].contains(row) for key, rows in last.items() for row in rows)
    return last is not None and not all(map(space.contains, last))


def _is_alike(seen: spaces.Space[Any], shown: spaces.Space[Any]) -> bool:
    """Return whether two spaces can be the same view of a game."""
    if isinstance(seen, spaces.Box) and seen.dtype == shown.dtype == np.uint8:
        # A model may transpose planes, and their highest values depend on the count of ghosts.
        return sorted(seen.shape) == sorted(shown.shape or ())
    if isinstance(seen, spaces.Dict) and isinstance(shown, spaces.Dict):
        return seen.keys() == shown.keys() and all(_is_alike(seen[k], shown[k]) for k in seen)
    return seen == shown
