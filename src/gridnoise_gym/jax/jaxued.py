"""A maze game behind JaxUED's interface. It imports nothing of JaxUED."""

import functools

import jax
from gymnax.environments import spaces

from gridnoise_gym.jax.base import Info
from gridnoise_gym.jax.mazes.env import MazeJaxEnv, MazeParams
from gridnoise_gym.jax.mazes.game import MazeState
from gridnoise_gym.jax.mazes.levels import Level


class UnderspecifiedMazes:
    """A maze game with the methods of JaxUED's `UnderspecifiedEnv`. `for_jaxued` builds it."""

    def __init__(self, env: MazeJaxEnv) -> None:
        self._env, self.default_params = env, env.default_params
        self.action_mask, self.observation_space = env.action_mask, env.observation_space

    def action_space(self, params: MazeParams | None = None) -> spaces.Discrete:
        """Return the space of actions."""
        return self._env.action_space(params)

    def sample_level(self, rng: jax.Array, params: MazeParams | None = None) -> Level:
        """Draw a level from the pool, as a reset does."""
        level: Level = self._env.reset(rng, params)[1].level
        return level

    def reset_to_level(
        self, rng: jax.Array, level: Level, params: MazeParams | None = None
    ) -> tuple[jax.Array, MazeState]:
        """Start an episode on a level, and return the observation and the state."""
        obs, state = self._env.reset_to_level(rng, level, params)
        return obs, state

    @functools.partial(jax.jit, static_argnames="self")
    def step(
        self, rng: jax.Array, state: MazeState, action: jax.Array, params: MazeParams | None = None
    ) -> tuple[jax.Array, MazeState, jax.Array, jax.Array, Info]:
        """Take a step without any reset. The end flag covers the time limit too."""
        params = params or self.default_params
        obs, after, reward, _, info = self._env.step_env(rng, state, action, params)
        return obs, after, reward, info["terminated"] | info["truncated"], info

    step_env, reset_env_to_level = step, reset_to_level
