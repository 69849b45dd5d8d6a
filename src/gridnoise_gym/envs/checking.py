"""A checker for users' tasks, as Gymnasium has `check_env` for envs."""

import itertools
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from gridnoise_gym.core.checks import GridnoiseError, shown
from gridnoise_gym.envs.single import NoisyEnv
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.tables import enumerated
from gridnoise_gym.tasks import Task, TaskLike, make_task

_EPISODES, _STEPS = 20, 200


def check_task(task: TaskLike, **arguments: Any) -> None:
    """Check a user's task, and raise a `GridnoiseError` that names the first mistake found.

    It plays random episodes with each observation and support, and draws them. If the task can be
    enumerated, it also compares the rules with their tables, from every state.

    Args:
        task: A `Task`: an object, a class or a `"module:Class"`.
        **arguments: The arguments of the task's class.
    """
    built = make_task(task, arguments)
    obs_types = list(built.obs_types)
    if built.is_enumerable and "index" not in obs_types:
        obs_types.append("index")
    supports = [s for s in built.supports if built.is_enumerable or s in built.unlisted_supports]
    for obs_type, support in itertools.product(obs_types, supports):
        _check_play(NoisyEnv(built, obs_type=obs_type, support=support, mean=0.1, std=0.1))
    if built.is_enumerable:
        tables = enumerated(built, "check_task")
        for support in supports:
            tables.prepare(support)


def _check_play(env: NoisyEnv) -> None:
    env.reset(seed=0)
    for seed in range(_EPISODES):
        after_another = _episode(env, seed)
        _check_drawing(env.task, env.state_records[0])
        env.state_records[:] = 0
        if not data_equivalence(after_another, _episode(env, seed), exact=True):
            raise GridnoiseError(
                f"The seed {seed} gave two different episodes. start must set all of the state, "
                "and all chance must come from the stream."
            )


def _episode(env: NoisyEnv, seed: int) -> list[Any]:
    env.action_space.seed(seed)
    steps: list[Any] = [env.reset(seed=seed)]
    for _ in range(_STEPS):
        steps.append(env.step(env.action_space.sample()))
        if steps[-1][2]:
            break
    for obs, *_ in steps:
        if obs not in env.observation_space:
            raise GridnoiseError(
                f"The {env.obs_type!r} observation {shown(obs)} is not in its space, "
                f"{shown(env.observation_space)}."
            )
    return steps


def _check_drawing(task: Task, state: Array) -> None:
    if not isinstance(task.text(state), str):
        raise GridnoiseError("text must return a string.")
    picture = np.asarray(task.picture(state))
    if picture.dtype != np.uint8 or picture.shape[2:] != (3,):
        raise GridnoiseError(
            "picture must return uint8 pixels of shape (height, width, 3), "
            f"not {picture.dtype} of shape {picture.shape}."
        )
    cell = task.player_cell(state) if task.board_shape else None
    if cell and not all(0 <= k < n for k, n in zip(cell, task.board_shape or (), strict=True)):
        raise GridnoiseError(f"player_cell gave {cell}, outside board_shape {task.board_shape}.")
