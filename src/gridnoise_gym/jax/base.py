"""What all our gymnax envs share: the time limit, the spaces, `info`, and drawing a state."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar, cast

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.jax import draws, oracle
from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import Task

NO_LIMIT = 2**31 - 1
# From 1.0 on, gymnax's `step` applies the time limit, and gives `truncated` as a value of its own.
_IS_NEW_GYMNAX = hasattr(environment.Environment, "is_truncated")
_ORACLE_KEYS = "optimal_q", "optimal_value", "gap"

State: TypeAlias = environment.EnvState
Info = dict[str, Any]
Tree = TypeVar("Tree")


def read_context(record: Array, slip: float | Array) -> Noise:
    """Decode the `record` of some params, with their `slip`, which a user may have replaced."""
    noise, rounded = weights.unpack(np.array(record).view(weights.CONTEXT)[0]), np.float32(slip)
    return noise if rounded == np.float32(noise.slip) else noise.replace(slip=float(str(rounded)))


def read_time_limit(max_steps_in_episode: int | Array) -> int | None:
    """Convert the time limit of some params to the form that the solver takes."""
    return None if max_steps_in_episode == NO_LIMIT else int(max_steps_in_episode)


class Params(struct.PyTreeNode):  # type: ignore[misc]
    """The params of a JAX env, which hold all that depends on the context.

    `replace` may change the first two fields.
    """

    max_steps_in_episode: int | jax.Array
    slip: jax.Array
    record: jax.Array  # the context's bytes. As an array, it stays with a slice of a stack.
    values: oracle.Values | None
    task_identity: bytes = struct.field(pytree_node=False)

    @property
    def context(self) -> Noise:
        """The noise that a JAX env's params encode. It cannot be read under `jit` or `vmap`."""
        self.check_single()
        return read_context(self.record, self.slip)

    @property
    def time_limit(self) -> int | None:
        """The time limit as the solver takes it. It cannot be read under `jit` or `vmap`."""
        return read_time_limit(self.max_steps_in_episode)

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


def for_each(function: Callable[[Tree], jax.Array], batch: Tree, n_axes: int) -> jax.Array:
    """Apply a function of one state or level to a batch that has `n_axes` axes in front."""
    for _ in range(n_axes):
        function = jax.vmap(function)
    return function(batch)


class JaxEnv(environment.Environment, abc.ABC):  # type: ignore[misc]
    """One of our Gymnasium envs as a gymnax env. `gridnoise_gym.jax.make` builds it.

    Args:
        source: The Gymnasium env.
        problem: Its task, noise, time limit and observations.
        options: Those of the oracle, or None for none.
        memory_budget: The most bytes for the arrays of the env and of one `params`.
    """

    _identity: bytes  # Params with this `task_identity` fit the env.

    def __init__(
        self,
        source: gym.Env[Any, Any],
        problem: Problem,
        options: oracle.Options | None,
        memory_budget: int,
    ) -> None:
        self.problem, self._options, self._budget = problem, options, memory_budget
        self._name = source.spec.id if source.spec else type(problem.task).__name__
        self._space = source.unwrapped.observation_space
        self._time_limit = min(problem.time_limit or NO_LIMIT, NO_LIMIT)
        self._prepare(source)
        self._default = self._own_params()

    @abc.abstractmethod
    def _prepare(self, source: gym.Env[Any, Any]) -> None:
        """Build what does not depend on the context, and set `_identity`."""

    @abc.abstractmethod
    def _params_on_host(self, contexts: Sequence[Noise]) -> Params:
        """Build the params of several contexts in NumPy arrays, stacked along a first axis."""

    @abc.abstractmethod
    def _start(self, drawn: jax.Array, params: Params) -> State:
        """Return the first state of an episode, given one random draw."""

    @abc.abstractmethod
    def _count_draws(self, params: Params) -> int:
        """Return how many random draws a step takes."""

    @abc.abstractmethod
    def _advance(self, drawn: jax.Array, state: State, action: jax.Array, params: Params) -> Step:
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
    def _look_up(self, q: jax.Array, state: State, params: Params) -> jax.Array:
        """Return one state's row of the optimal values `q`, or NaN if they lack its board."""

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

    def stacked_params(self, contexts: Sequence[Noise]) -> Params:
        """Build the params of several contexts, stacked along a first axis. This is internal."""
        stack: Params = jax.device_put(self._params_on_host(contexts))
        return stack

    def _own_params(self) -> Params:
        """Build the params of the env's own context."""
        stack = self._params_on_host([self.problem.noise])
        own = jax.device_put(jax.tree.map(lambda leaf: leaf[0], stack))
        # For one context the limit stays an int, so that it can be the length of a scan.
        own = own.replace(max_steps_in_episode=self._time_limit)
        return cast(Params, own)

    def _shared_fields(self, contexts: Sequence[Noise]) -> dict[str, Any]:
        """Return the fields of `Params` for a stack of contexts, except for `values`."""
        return {
            "max_steps_in_episode": np.full(len(contexts), self._time_limit, np.int32),
            "slip": np.array([context.slip for context in contexts], np.float32),
            "record": weights.pack(contexts).view(np.uint32).reshape(len(contexts), -1),
            "task_identity": self._identity,
        }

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
        state = self._start(draws.draw(key, 1)[0], params)
        return self._observe(state), state

    @functools.partial(jax.jit, static_argnames="self")
    def step(
        self, key: jax.Array, state: State, action: int | jax.Array, params: Params | None = None
    ) -> tuple[Any, ...]:
        """Take one noisy step, and start a new episode if this one ends.

        Return the observation, state, reward, end flags and info. As in the installed gymnax, the
        flags are `terminated` and `truncated`, or before version 1.0 a single `done`.
        """
        params = params or self._default
        self.check_params(params)
        for_step, for_start = self._draw_for_both(key, params)
        after, reward, info = self._step(for_step, state, action, params)
        done = info["terminated"] | info["truncated"]
        state = choose(done, self._start(for_start, params), after)
        if params.values:
            info["final_info"] = {name: info[name] for name in _ORACLE_KEYS}
            info |= self._optimal_info(state, params)
        ends = (info["terminated"], info["truncated"]) if _IS_NEW_GYMNAX else (done,)
        return self._observe(state), state, reward, *ends, info

    def _draw_for_both(self, key: jax.Array, params: Params) -> tuple[jax.Array, jax.Array]:
        """Return the random draws for a step, and one more for the reset that may follow it."""
        drawn = draws.draw(key, self._count_draws(params) + 1)
        return drawn[:-1], drawn[-1]

    def step_env(
        self, key: jax.Array, state: State, action: int | jax.Array, params: Params
    ) -> tuple[jax.Array, State, jax.Array, jax.Array, Info]:
        """Take one noisy step, and return the observation, state, reward, end flag and info.

        It never resets: an episode that has ended stays as it is, and pays nothing.
        """
        self.check_params(params)
        drawn = draws.draw(key, self._count_draws(params))
        after, reward, info = self._step(drawn, state, action, params)
        return info["final_observation"], after, reward, self.is_terminal(after, params), info

    def _step(
        self, drawn: jax.Array, state: State, action: int | jax.Array, params: Params
    ) -> tuple[State, jax.Array, Info]:
        """Take the step that some random draws give, and return the state, reward and info."""
        action = jnp.asarray(action)
        if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
            raise checks.GridnoiseError(
                f"An action is one whole number, not {action.dtype} of shape {action.shape}. "
                "jax.vmap steps many envs."
            )
        step = self._advance(drawn, state, action.astype(jnp.int32), params)

        # Compiled code cannot raise, and another state's row must not answer for a bad action.
        is_action = (action >= 0) & (action <= self.num_actions - 1)
        counts = is_action & self._is_playing(state)
        reward = jnp.where(counts, step.reward, jnp.where(is_action, 0, jnp.nan))
        after = choose(counts, step.state, state).replace(time=state.time + 1)

        info = {
            "jumped": step.jumped & counts,
            "slipped": step.slipped & counts,
            "is_success": self._is_won(after),
            "terminated": self.is_terminated(after, params),
            "truncated": self.is_truncated(after, params),
            "discount": self.discount(after, params),
            "final_observation": self._observe(after),
        }
        if params.values:
            before = self.optimal_q(state, params)
            gap = before.max() - before[action]
            info["gap"] = jnp.where(is_action & jnp.isfinite(gap), gap, jnp.nan)
            info |= self._optimal_info(after, params)
        return after, reward, info

    def _optimal_info(self, state: State, params: Params) -> Info:
        q = self.optimal_q(state, params)
        return {"optimal_q": q, "optimal_value": q.max()}

    def optimal_q(self, state: State, params: Params | None = None) -> jax.Array:
        """Return the optimal value of each action in a state, or in each state of a batch.

        The params must come from `make(..., oracle=True)`. The result is NaN where their values do
        not hold: on a level that is not in the pool, and after `slip` has been replaced.
        """
        params, state = params or self._default, inner_state(state)
        self.check_params(params)
        if not (values := params.values):
            raise checks.GridnoiseError("optimal_q needs the params of make(..., oracle=True).")

        def look_up(one: State) -> jax.Array:
            ended = jnp.where(self._legal(one) | (not values.masked), 0, -jnp.inf)
            q = jnp.where(self._is_playing(one), self._look_up(values.q, one, params), ended)
            return jnp.where(jnp.float32(params.slip) == values.slip, q, jnp.nan)

        return for_each(look_up, state, jnp.ndim(state.time))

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
