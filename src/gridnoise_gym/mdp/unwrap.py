"""Reading the task, the context and the time limit of a wrapped env."""

from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from gridnoise_gym.core import checks
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import Task

# Wrappers that change neither transitions, rewards nor observations.
_NEUTRAL = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)
_OBSERVING = (wrappers.FrameStackObservation, gym.ObservationWrapper)
# Our own vector wrappers set `keeps_mdp` if they change no action or reward. They set
# `keeps_problem` if they also leave the observations and the context alone.
_RECORDING_VECTOR = wrappers.vector.RecordEpisodeStatistics
_NEUTRAL_VECTOR = (_RECORDING_VECTOR, gym.vector.VectorObservationWrapper)


def peel(
    env: Any,
    user: str,
    keep_observations: bool = True,
    until: str | None = None,
    allowed: type | tuple[()] = (),
) -> tuple[Any, int | None]:
    """Return the env inside all wrappers, and its time limit. Errors name `user` as the caller.

    Callers bypass the wrappers, so a wrapper that may change the MDP is refused. With
    `keep_observations`, so is one that changes observations. The outermost wrapper that has an
    attribute named `until` counts as the inner env. The caller may name one more class of wrapper
    that is `allowed`.
    """
    limits, neutral = [], _NEUTRAL if keep_observations else _NEUTRAL + _OBSERVING
    inner = None
    while isinstance(env, gym.Wrapper):
        if inner is None and until and hasattr(env, until):
            inner = env
        if isinstance(env, wrappers.TimeLimit):
            limits.append(int(env._max_episode_steps))
        elif inner is None and not (isinstance(env, (neutral, allowed)) or _only_reports(env)):
            raise checks.GridnoiseError(
                f"{user} works on the task itself, and would ignore the wrapper "
                f"{type(env).__name__}. Pass the env as gym.make returns it."
            )
        env = env.env
    return inner or env, min(limits, default=None)


def _only_reports(wrapper: object) -> bool:
    """Return whether a wrapper only adds to `info`, as an oracle or SB3's `Monitor` does."""
    return type(wrapper).__name__ == "Monitor" or "keeps_problem" in vars(type(wrapper))


def unwrap(env: Any, user: str, keep_observations: bool = True) -> tuple[Task, Noise, int | None]:
    """Return the task, the context and the time limit of an env of this package."""
    env, time_limit = peel(env, user, keep_observations)
    task, context = getattr(env, "task", None), getattr(env, "context", None)
    if not isinstance(task, Task) or not isinstance(context, Noise):
        raise checks.GridnoiseError(
            f"{user} needs a single env of this package, from gym.make or add_noise, "
            f"not {checks.shown(env)}."
        )
    return task, context, time_limit


def peel_vector(envs: Any, user: str, keep_observations: bool = False) -> Any:
    """Return the native vector env inside wrappers that change no action, reward or info."""
    while isinstance(envs, gym.vector.VectorWrapper):
        own = vars(type(envs))
        if keep_observations:
            is_neutral = isinstance(envs, _RECORDING_VECTOR) or own.get("keeps_problem")
        else:
            is_neutral = isinstance(envs, _NEUTRAL_VECTOR) or own.get("keeps_mdp")
        if not is_neutral:
            raise checks.GridnoiseError(
                f"{user} works on the task itself, and would ignore the wrapper "
                f"{type(envs).__name__}. Pass the env as gym.make_vec returns it."
            )
        envs = envs.env
    if not isinstance(getattr(envs, "task", None), Task) or not hasattr(envs, "num_envs"):
        raise checks.GridnoiseError(
            f"{user} needs a native vector env of this package, not {checks.shown(envs)}."
        )
    return envs


def unwrap_vector(
    envs: Any, user: str, keep_observations: bool = False
) -> tuple[Task, Noise, int | None]:
    """Return the task, the context and the time limit of a vector env with one context."""
    envs = peel_vector(envs, user, keep_observations)
    if (context := envs.shared_context) is None:
        raise checks.GridnoiseError(
            f"{user} needs one context for all envs, since a board's optimum depends on it."
        )
    return envs.task, context, envs.max_episode_steps
