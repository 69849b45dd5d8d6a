"""What all our gymnax envs share: the time limit, the spaces, `info`, and drawing a state."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.jax import arrays
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import Task

NO_LIMIT = 2**31 - 1
# From 1.0 on, gymnax's `step` applies the time limit, and gives `truncated` as a value of its own.
_IS_NEW_GYMNAX = hasattr(environment.Environment, "is_truncated")

State = environment.EnvState
Info = dict[str, Any]


class Params(struct.PyTreeNode):  # type: ignore[misc]
    """The params of a JAX env, which hold all that depends on the context.

    `replace` may change the first two fields.
    """

    max_steps_in_episode: int | jax.Array
    slip: jax.Array
    record: jax.Array  # the context's bytes. As an array, it stays with a slice of a stack.
    task_identity: bytes = struct.field(pytree_node=False)

    @property
    def context(self) -> Noise:
        """The noise that a JAX env's params encode. It cannot be read under `jit` or `vmap`."""
        self.check_single()
        noise = arrays.context_of(self.record)
        slip = np.float32(self.slip)
        return noise if slip == np.float32(noise.slip) else noise.replace(slip=float(str(slip)))

    @property
    def time_limit(self) -> int | None:
        """The time limit as the solver takes it. It cannot be read under `jit` or `vmap`."""
        limit = int(self.max_steps_in_episode)
        return None if limit == NO_LIMIT else limit

    def check_single(self) -> None:
        """Raise if a JAX env's params are a stack for several noise settings."""
        if self.record.ndim != 1:
            raise checks.GridnoiseError(
                "These params are a stack of contexts. Use jax.vmap over them, or take one: "
                "jax.tree.map(lambda leaf: leaf[i], params)."
            )


class Step(NamedTuple):
    """The outcome of one noisy step. Its state still has the old `time`."""

    state: State
    reward: jax.Array
    jumped: jax.Array
    slipped: jax.Array


def inner_state(state: State) -> State:
    """Return our own state from inside those of wrappers, such as gymnax's `LogWrapper`."""
    while hasattr(state, "env_state"):
        state = state.env_state
    return state


def choose(flag: jax.Array, if_true: State, if_false: State) -> State:
    """Return one of two states, by a flag that may be traced."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(flag, a, b), if_true, if_false)


class JaxEnv(environment.Environment, abc.ABC):  # type: ignore[misc]
    """One of our Gymnasium envs as a gymnax env. `gridnoise_gym.jax.make` builds it.

    Args:
        problem: The task, noise, time limit and observations of the Gymnasium env.
        space: Its space of observations.
        name: Its id.
        memory_budget: The most bytes for the arrays of the env and of one `params`.
    """

    _identity: bytes  # Params with this `task_identity` fit the env.
    _default: Params

    def __init__(
        self, problem: Problem, space: gym.Space[Any], name: str, memory_budget: int
    ) -> None:
        self.problem, self._space, self._name, self._budget = problem, space, name, memory_budget
        self._time_limit = min(problem.time_limit or NO_LIMIT, NO_LIMIT)

    @abc.abstractmethod
    def stacked_params(self, contexts: Sequence[Noise]) -> Params:
        """Build the params of several contexts, stacked along a first axis. This is internal."""

    @abc.abstractmethod
    def _start(self, key: jax.Array, params: Params) -> State:
        """Draw the first state of an episode."""

    @abc.abstractmethod
    def _advance(self, key: jax.Array, state: State, action: jax.Array, params: Params) -> Step:
        """Take one noisy step. It is ignored if the episode has ended or the action is none."""

    @abc.abstractmethod
    def _observe(self, state: State) -> jax.Array:
        """Return the observation of a state, or of each state of a batch."""

    @abc.abstractmethod
    def _legal(self, state: State) -> jax.Array:
        """Return booleans for the legal actions of a state, or of each state of a batch."""

    @abc.abstractmethod
    def _is_playing(self, state: State) -> jax.Array:
        """Return whether the episode goes on, whatever the time limit."""

    @abc.abstractmethod
    def _is_won(self, state: State) -> jax.Array:
        """Return whether the episode has been won."""

    @abc.abstractmethod
    def _on_host(self, state: State) -> tuple[Task, Array]:
        """Return a task that can draw a state, and the state in the form that this task takes."""

    @property
    def name(self) -> str:
        """The id of the env, or the name of its task's class if it has none."""
        return self._name

    @property
    def num_actions(self) -> int:
        """The number of actions."""
        return self.problem.task.n_actions

    @property
    def default_params(self) -> Params:
        """The params of the context that the env was made with."""
        return self._default

    def check_params(self, params: object) -> None:
        """Raise unless `params` belong to this env's task and hold a single context.

        This is internal.
        """
        if not isinstance(params, Params) or params.task_identity != self._identity:
            raise checks.GridnoiseError(
                "params must come from make or stack_params, for an env with the same task and "
                f"task arguments. This {type(params).__name__} does not."
            )
        params.check_single()

    def reset_env(self, key: jax.Array, params: Params) -> tuple[jax.Array, State]:
        """Draw a start state, and return its observation and the state."""
        self.check_params(params)
        state = self._start(key, params)
        return self._observe(state), state

    def step_env(
        self, key: jax.Array, state: State, action: int | jax.Array, params: Params
    ) -> tuple[jax.Array, State, jax.Array, jax.Array, Info]:
        """Take one noisy step, and return the observation, state, reward, end flag and info.

        It never resets: an episode that has ended stays as it is, and pays nothing.
        """
        self.check_params(params)
        action = jnp.asarray(action)
        if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
            raise checks.GridnoiseError(
                f"An action is one whole number, not {action.dtype} of shape {action.shape}. "
                "jax.vmap steps many envs."
            )
        step = self._advance(key, state, action.astype(jnp.int32), params)

        # Compiled code cannot raise, and another state's row must not answer for a bad action.
        is_action = (action >= 0) & (action <= self.num_actions - 1)
        counts = is_action & self._is_playing(state)
        reward = jnp.where(counts, step.reward, jnp.where(is_action, 0, jnp.nan))
        after = choose(counts, step.state, state).replace(time=state.time + 1)

        obs = self._observe(after)
        info = {
            "jumped": step.jumped & counts,
            "slipped": step.slipped & counts,
            "is_success": self._is_won(after),
            "terminated": self.is_terminated(after, params),
            "truncated": self.is_truncated(after, params),
            "discount": self.discount(after, params),
            "final_observation": obs,  # It outlasts the reset in `step`.
        }
        return obs, after, reward, self.is_terminal(after, params), info

    def get_obs(
        self, state: State, params: Params | None = None, key: jax.Array | None = None
    ) -> jax.Array:
        """Return the observation of a state, or of each state of a batch."""
        return self._observe(inner_state(state))

    def action_mask(self, state: State) -> jax.Array:
        """Return booleans for the legal actions of a state, or of each state of a batch."""
        return self._legal(inner_state(state))

    def is_terminated(self, state: State, params: Params) -> jax.Array:
        """Return whether the episode has reached a terminal state, whatever the time limit."""
        return ~self._is_playing(inner_state(state))

    def is_truncated(self, state: State, params: Params) -> jax.Array:
        """Return whether the episode has reached the time limit."""
        return inner_state(state).time >= params.max_steps_in_episode

    def is_terminal(self, state: State, params: Params) -> jax.Array:
        """Return whether the episode has ended, which before gymnax 1.0 includes the time limit."""
        ended = self.is_terminated(state, params)
        return ended if _IS_NEW_GYMNAX else ended | self.is_truncated(state, params)

    def render(
        self, state: State, params: Params | None = None, mode: str = "rgb_array"
    ) -> Array | str:
        """Draw one state as the Gymnasium env does. It cannot be called under `jit`.

        Return `(H, W, 3)` pixels, or text if `mode` is `"ansi"`.
        """
        checks.choice("mode", mode, ("rgb_array", "ansi"))
        state = inner_state(state)
        if isinstance(state.time, jax.core.Tracer) or np.ndim(state.time):
            raise checks.GridnoiseError(
                "render draws one state, outside jit and vmap. Take one from a batch with "
                "jax.tree.map(lambda leaf: leaf[i], states)."
            )
        task, fields = self._on_host(jax.device_get(state))
        return task.text(fields) if mode == "ansi" else task.picture(fields)

    def action_space(self, params: Params | None = None) -> spaces.Discrete:
        """Return the space of actions."""
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Params | None = None) -> spaces.Space:
        """Return the space of observations."""
        space = self._space
        if isinstance(space, gym.spaces.Discrete):
            return spaces.Discrete(int(space.n))
        assert isinstance(space, gym.spaces.Box)
        low, high = space.low, space.high
        if low.ndim > 1 and not _IS_NEW_GYMNAX:  # Its flattening wrapper leaves bounds unflattened.
            low, high = low.min(), high.max()
        return spaces.Box(low, high, space.shape, space.dtype)

    def _time_space(self, params: Params | None) -> spaces.Box:
        return spaces.Box(0, (params or self._default).max_steps_in_episode, (), jnp.int32)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # The env never changes, and rejax would otherwise copy all its arrays.
