"""A gymnax env that samples the arrays of `arrays.py`. It knows no rule of any task."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.jax import arrays
from gridnoise_gym.noise import Noise

NO_LIMIT = 2**31 - 1
_READ_WHOLE = 256  # a row of jumps up to this width is quicker to read than to bisect
_USER = "gridnoise_gym.jax.make"
# From 1.0 on, gymnax's `step` applies the time limit, and gives `truncated` as a value of its own.
_GYMNAX_TRUNCATES = hasattr(environment.Environment, "is_truncated")


@struct.dataclass
class EnvState(environment.EnvState):  # type: ignore[misc]
    """The state of a JAX env: its `index`, as in `MDP`, and the episode's steps so far, `time`."""

    index: jax.Array


class EnvParams(struct.PyTreeNode):  # type: ignore[misc]
    """The params of a JAX env, which hold all that depends on the context.

    `replace` may change the first two fields.
    """

    max_steps_in_episode: int | jax.Array
    slip: jax.Array
    jump_ends: jax.Array  # [row, column]: the clean step, each branch, then each target
    branch_targets: jax.Array  # [row, branch]
    n_targets: jax.Array
    landings: jax.Array  # [items, target]
    landing_rewards: jax.Array  # [items, target]
    record: jax.Array  # the context's bytes. As an array, it stays with a slice of a stack.
    task_identity: bytes = struct.field(pytree_node=False)

    @property
    def context(self) -> Noise:
        """The noise that a JAX env's params encode. It cannot be read under `jit` or `vmap`."""
        self.check_single()
        noise = arrays.context_of(self.record)
        slip = np.float32(self.slip)
        return noise if slip == np.float32(noise.slip) else noise.replace(slip=float(str(slip)))

    def check_single(self) -> None:
        """Raise if a JAX env's params are a stack for several noise settings."""
        if self.jump_ends.ndim != 2:
            raise checks.GridnoiseError(
                "These params are a stack of contexts. Use jax.vmap over them, or take one: "
                "jax.tree.map(lambda leaf: leaf[i], params)."
            )


def _pick(
    end_at: Callable[[jax.Array], jax.Array],
    first: int | jax.Array,
    last: int | jax.Array,
    most: int,
    draw: jax.Array,
) -> jax.Array:
    """Find by bisection the outcome that a random `draw` picks from a row of cumulative chances.

    That is the first position from `first` to `last` at which `end_at` is above `draw`. There are
    at most `most` positions. `jnp.searchsorted` would copy each env's whole row.
    """
    for bit in reversed(range((most - 1).bit_length())):
        further = jnp.minimum(first + 2**bit, last)
        first = jnp.where(end_at(further - 1) <= draw, further, first)
    return first


def _draws(key: jax.Array, count: int) -> jax.Array:
    """Draw `count` uniform whole numbers below `DRAWS` from a JAX key."""
    return jax.random.bits(key, (count,), jnp.uint32) >> 1


def _below(draw: jax.Array, count: jax.Array) -> jax.Array:
    return jax.lax.rem(draw.astype(jnp.int32), count.astype(jnp.int32))


class NoisyJaxEnv(environment.Environment):  # type: ignore[misc]
    """One of our Gymnasium envs as a gymnax env. `gridnoise_gym.jax.make` builds it.

    Attributes:
        mdp: The `MDP`, in the context of `default_params`.
        arrays: The task's arrays, which do not depend on the context.
    """

    def __init__(self, source: Any, memory_budget: int) -> None:
        problem = self.problem = Problem.of(source, _USER)
        task, context, time_limit = problem.task, problem.noise, problem.time_limit
        inner, n_states = source.unwrapped, task.count_states(_USER)
        if inner.obs_type == "rgb":
            raise checks.GridnoiseError(f"{_USER} offers every obs_type but 'rgb'.")
        self._name = source.spec.id if source.spec else type(task).__name__
        self._space, self._budget = inner.observation_space, memory_budget

        observations = f"the observations of {n_states:,} states"
        needed = arrays.observation_bytes(inner, n_states)
        arrays.check_room(needed, memory_budget, observations, "a smaller obs_type such as 'index'")
        self.mdp = problem.mdp()
        self._clean = self.mdp.clean
        on_host = arrays.task_arrays(inner, self._clean)
        self._n_bytes = sum(each.nbytes for each in on_host)
        arrays.check_room(self._n_bytes, memory_budget, "the clean outcomes", "a smaller board")

        counts = np.diff(on_host.firsts)
        self._most_outcomes, self._n_starts = int(counts[:-1].max()), int(counts[-1])
        self._time_limit = min(time_limit or NO_LIMIT, NO_LIMIT)
        with jax.ensure_compile_time_eval():  # the env may outlive a trace that it is made in
            self._default = self._params([context], 0)
            self.arrays = arrays.TaskArrays(*map(jnp.asarray, on_host))

    @property
    def name(self) -> str:
        """The id of the env, or the name of its task's class if it has none."""
        return str(self._name)

    @property
    def num_actions(self) -> int:
        """The number of actions."""
        return int(self.mdp.n_actions)

    @property
    def default_params(self) -> EnvParams:
        """The params of the context that the env was made with."""
        return self._default

    def stacked_params(self, contexts: Sequence[Noise]) -> EnvParams:
        """Build the params of several contexts, stacked along a first axis. This is internal."""
        return self._params(contexts, slice(None))

    def _params(self, contexts: Sequence[Noise], which: int | slice) -> EnvParams:
        stack = arrays.context_arrays(self._clean, contexts, self._n_bytes, self._budget)
        # For one context the limit stays an int, so that it can be the length of a scan.
        limit = self._time_limit
        return EnvParams(
            max_steps_in_episode=limit if which == 0 else jnp.full(len(contexts), limit, jnp.int32),
            task_identity=self._clean.task.identity,
            **{name: jnp.asarray(each[which]) for name, each in stack.items()},
        )

    def check_params(self, params: object) -> None:
        """Raise unless `params` belong to this env's task and hold a single context.

        This is internal.
        """
        if not isinstance(params, EnvParams) or params.task_identity != self._clean.task.identity:
            raise checks.GridnoiseError(
                "params must come from make or stack_params, for an env with the same task and "
                f"task arguments. This {type(params).__name__} does not."
            )
        params.check_single()

    def reset_env(self, key: jax.Array, params: EnvParams) -> tuple[jax.Array, EnvState]:
        """Draw a start state, and return its observation and the state."""
        self.check_params(params)
        ends = self.arrays.ends
        first, last = len(ends) - self._n_starts, len(ends) - 1
        outcome = _pick(ends.__getitem__, first, last, self._n_starts, _draws(key, 1)[0])
        state = EnvState(jnp.zeros((), jnp.int32), self.arrays.successors[outcome])
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: EnvState, action: int | jax.Array, params: EnvParams
    ) -> tuple[jax.Array, EnvState, jax.Array, jax.Array, dict[str, jax.Array]]:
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
        for_slip, for_jump, for_outcome = _draws(key, 3)
        index, playing = state.index, self.arrays.playing[state.index]

        # The draws that slip are a range, so their remainders are uniform and can pick the action.
        slipped = playing & (for_slip < jnp.uint32(params.slip * float(arrays.DRAWS)))
        taken = jnp.where(slipped, self._legal_action(index, for_slip), action.astype(jnp.int32))
        # A step is a jump or clean, never both, so one draw serves either.
        jumps, landing, paid = self._jump(index, taken, params, for_jump, for_outcome)
        successor, reward = self._clean_step(index, taken, for_outcome)
        jumped = playing & jumps

        # Compiled code cannot raise, and another state's row must not answer for a bad action.
        is_action = (action >= 0) & (action <= self.num_actions - 1)
        index = jnp.where(is_action, jnp.where(jumped, landing, successor), index)
        reward = jnp.where(is_action, jnp.where(jumped, paid, reward), jnp.nan)

        state = state.replace(time=state.time + 1, index=index)
        info = {
            "jumped": jumped & is_action,
            "slipped": slipped & is_action,
            "is_success": self.arrays.won[index],
            "terminated": self.is_terminated(state, params),
            "truncated": self.is_truncated(state, params),
            "discount": self.discount(state, params),
        }
        return self.get_obs(state), state, reward, self.is_terminal(state, params), info

    def _legal_action(self, index: jax.Array, draw: jax.Array) -> jax.Array:
        legal = self.arrays.legal[index]
        ranks = jnp.tri(self.num_actions, dtype=bool) & legal
        return (ranks.sum(axis=1) <= _below(draw, legal.sum())).sum(dtype=jnp.int32)

    def _jump(
        self,
        index: jax.Array,
        action: jax.Array,
        params: EnvParams,
        draw: jax.Array,
        for_target: jax.Array,
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Decide from two random draws whether noise replaces the outcome of an action in a state.

        Return that flag, and the next state and the reward that apply if it is true.
        """
        (n_rows, width), n_branches = params.jump_ends.shape, params.branch_targets.shape[1]
        row = (index * self.num_actions + action) % n_rows
        if width <= _READ_WHOLE:
            column = (params.jump_ends[row] <= draw).sum(dtype=jnp.int32)
        else:
            column = _pick(lambda at: params.jump_ends[row, at], 0, width - 1, width, draw)
        listed = params.branch_targets[row, jnp.clip(column - 1, 0, n_branches - 1)]
        listed = jnp.where(
            listed == arrays.ANY_TARGET, _below(for_target, params.n_targets), listed
        )
        target = jnp.where(column <= n_branches, listed, column - 1 - n_branches)
        place = index // self._clean.task.n_poses, target
        return column > 0, params.landings[place], params.landing_rewards[place]

    def _clean_step(
        self, index: jax.Array, action: jax.Array, draw: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        table, row = self.arrays, index * self.num_actions + action
        first, last = table.firsts[row], table.firsts[row + 1] - 1
        outcome = _pick(table.ends.__getitem__, first, last, self._most_outcomes, draw)
        return table.successors[outcome], table.rewards[outcome]

    def get_obs(
        self, state: EnvState, params: EnvParams | None = None, key: jax.Array | None = None
    ) -> jax.Array:
        """Return the observation of a state, or of each state of a batch."""
        return self.arrays.observations[state.index]

    def action_mask(self, state: EnvState) -> jax.Array:
        """Return booleans for the legal actions of a state, or of each state of a batch."""
        return self.arrays.legal[state.index]

    def is_terminated(self, state: EnvState, params: EnvParams) -> jax.Array:
        """Return whether the episode has reached a terminal state, whatever the time limit."""
        return ~self.arrays.playing[state.index]

    def is_truncated(self, state: EnvState, params: EnvParams) -> jax.Array:
        """Return whether the episode has reached the time limit."""
        return state.time >= params.max_steps_in_episode

    def is_terminal(self, state: EnvState, params: EnvParams) -> jax.Array:
        """Return whether the episode has ended, which before gymnax 1.0 includes the time limit."""
        ended = self.is_terminated(state, params)
        return ended if _GYMNAX_TRUNCATES else ended | self.is_truncated(state, params)

    def action_space(self, params: EnvParams | None = None) -> spaces.Discrete:
        """Return the space of actions."""
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: EnvParams | None = None) -> spaces.Space:
        """Return the space of observations."""
        space = self._space
        if not hasattr(space, "low"):
            return spaces.Discrete(self.mdp.n_states)
        return spaces.Box(space.low, space.high, space.shape, space.dtype)

    def state_space(self, params: EnvParams | None = None) -> spaces.Dict:
        """Return the space of states."""
        limit = (params or self._default).max_steps_in_episode
        time = spaces.Box(0, limit, (), jnp.int32)
        return spaces.Dict({"time": time, "index": spaces.Discrete(self.mdp.n_states)})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # The env never changes, and rejax would otherwise copy all its arrays.

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}, {self.mdp.n_states} states)"
