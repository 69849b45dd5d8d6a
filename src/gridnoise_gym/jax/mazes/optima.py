"""Exact optimal returns of levels, from the solver on the host, for use under `jit`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from gridnoise_gym.envs.optima import solve_boards
from gridnoise_gym.jax.base import read_context, read_time_limit
from gridnoise_gym.jax.mazes.env import MazeJaxEnv, MazeParams
from gridnoise_gym.jax.mazes.levels import Level
from gridnoise_gym.jax.oracle import Options
from gridnoise_gym.kernels.jit import Array


def optimal_returns(
    env: MazeJaxEnv, params: MazeParams, levels: Level, options: Options, workers: int
) -> jax.Array:
    """Return the optimal return of each level of a batch, or NaN if it is no valid board."""
    levels = env.game.format.checked(levels, is_batch=True)
    shape = levels.board.shape
    # The host cannot raise a plain error, so what it would refuse is found out here.
    sample = env.problem.replace(user="optimal_returns")
    if not isinstance(params.max_steps_in_episode, jax.core.Tracer):
        sample = sample.replace(time_limit=params.time_limit)
    if not any(isinstance(each, jax.core.Tracer) for each in (params.record, params.slip)):
        sample = sample.replace(noise=params.context)
    sample.on_boards(env.boards[:1])[0].check_solvable()

    # Under `vmap` each level may have its own params, so each takes its settings along.
    slip = jax.lax.bitcast_convert_type(jnp.float32(params.slip), jnp.uint32)
    settings = jnp.append(params.record, jnp.stack([slip, jnp.uint32(params.max_steps_in_episode)]))
    return jax.pure_callback(
        functools.partial(_solve, env, options, workers),
        jax.ShapeDtypeStruct(shape, jnp.float32),
        levels,
        env.is_valid(levels),
        jnp.broadcast_to(settings, (*shape, len(settings))),
        vmap_method="broadcast_all",
    )


def _solve(env: MazeJaxEnv, options: Options, workers: int, *given: Level | jax.Array) -> Array:
    """Solve the valid levels of a batch on the host, in one call for each distinct setting."""
    levels, is_valid, settings = jax.tree.map(np.asarray, given)
    returns = np.full(is_valid.shape, np.nan, np.float32)
    for setting in np.unique(settings[is_valid], axis=0):
        chosen = is_valid & (settings == setting).all(axis=-1)
        noise = read_context(setting[:-2], setting.view(np.float32)[-2])
        some = jax.tree.map(lambda leaf, chosen=chosen: leaf[chosen], levels)
        problems = env.problems_on(some, noise, read_time_limit(setting[-1]))
        returns[chosen] = solve_boards(problems, workers, **options._asdict())
    return returns
