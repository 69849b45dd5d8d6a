"""Reading the task, the context and the time limit of a wrapped env."""

from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from gridnoise_gym import checks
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


def peel(
    env: Any, user: str, keep_observations: bool = True, until: str | None = None
) -> tuple[Any, int | None]:
    """Return the env inside all wrappers, and its time limit. Errors name `user` as the caller.

    Callers bypass the wrappers, so a wrapper that may change the MDP is refused. With
    `keep_observations`, so is one that changes observations. The outermost wrapper that has an
    attribute named `until` counts as the inner env.
    """
    limits, neutral = [], _NEUTRAL if keep_observations else _NEUTRAL + _OBSERVING
    inner = None
    while isinstance(env, gym.Wrapper):
        if inner is None and until and hasattr(env, until):
            inner = env
        if isinstance(env, wrappers.TimeLimit):
            limits.append(int(env._max_episode_steps))
        elif inner is None and not isinstance(env, neutral) and type(env).__name__ != "Monitor":
            raise checks.GridnoiseError(
                f"{user} works on the task itself, and would ignore the wrapper "
                f"{type(env).__name__}. Pass the env as gym.make returns it."
            )
        env = env.env
    return inner or env, min(limits, default=None)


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
