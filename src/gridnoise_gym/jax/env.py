"""A gymnax env that samples the arrays of `arrays.py`. It knows no rule of any task."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from gridnoise_gym.core import checks
from gridnoise_gym.jax import arrays, draws, oracle
from gridnoise_gym.jax.base import JaxEnv, Params, Step
from gridnoise_gym.jax.endings import find_endings
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import states_of

_READ_WHOLE = 256  # a row of jumps up to this width is quicker to read than to bisect


@struct.dataclass
class EnvState(environment.EnvState):  # type: ignore[misc]
    """The state of a JAX env: its `index`, as in `MDP`, and the episode's steps so far, `time`.

    If the task has terminal states that their index does not describe in full, `ending` is the
    number of that state, or else negative.
    """

    index: jax.Array
    ending: jax.Array | None = None


class EnvParams(Params):
    """The params of an enumerated task, with the tables of its jumps."""

    jump_ends: jax.Array  # [row, column]: the clean step, each branch, then each target
    branch_targets: jax.Array  # [row, branch]
    n_targets: jax.Array
    landings: jax.Array  # [items, target]
    landing_rewards: jax.Array  # [items, target]


class NoisyJaxEnv(JaxEnv):
    """An env whose states can be enumerated, as a gymnax env. `JaxEnv` has the arguments.

    Attributes:
        mdp: The `MDP`, in the context of `default_params`.
        arrays: The task's arrays, which do not depend on the context.
    """

    def _prepare(self, source: gym.Env[Any, Any]) -> None:
        problem, memory_budget = self.problem, self._budget
        n_states = problem.game.count_states(problem.user)
        observations = f"the observations of {n_states:,} states"
        needed = arrays.observation_bytes(self._space, n_states)
        arrays.check_room(needed, memory_budget, observations, "a smaller obs_type such as 'index'")
        board = problem.board  # A problem's own MDP on a board is right only from the start.
        self.mdp = problem.mdp() if board is None else MDP.from_env(source, board=board)
        self._clean = self.mdp.clean
        self._identity, self._endings = self._clean.task.identity, find_endings(self._clean)
        on_host = arrays.task_arrays(problem, self._clean, self._endings)
        self._n_bytes = sum(each.nbytes for each in on_host)
        arrays.check_room(self._n_bytes, memory_budget, "the clean outcomes", "a smaller board")

        counts = np.diff(on_host.firsts)
        self._most_outcomes, self._n_starts = int(counts[:-1].max()), int(counts[-1])
        self.arrays = arrays.TaskArrays(*map(jnp.asarray, on_host))

    def _params_on_host(self, contexts: Sequence[Noise]) -> EnvParams:
        used, values, n_states = self._n_bytes, None, self.mdp.n_states
        if self._options:
            used += 4 * len(contexts) * n_states * self.num_actions
            arrays.check_room(used, self._budget, "the optimal values", "oracle=False")
        jumps = arrays.context_arrays(self._clean, self._endings, contexts, used, self._budget)
        if self._options:
            boards = [self.problem.board or 0]
            values = oracle.solve(self.problem, self._options, contexts, boards, n_states)
        return EnvParams(**self._shared_fields(contexts), values=values, **jumps)

    def _start(self, drawn: jax.Array, params: EnvParams) -> EnvState:
        ends = self.arrays.ends
        first, last = len(ends) - self._n_starts, len(ends) - 1
        outcome = draws.bisect(ends.__getitem__, first, last, self._n_starts, drawn)
        return self._state(jnp.zeros((), jnp.int32), self.arrays.successors[outcome])

    def _count_draws(self, params: EnvParams) -> int:
        return 3

    def _draw_for_both(self, key: jax.Array, params: EnvParams) -> tuple[jax.Array, jax.Array]:
        for_step, for_start = jax.random.split(key)  # as gymnax does, so a key keeps its trajectory
        return draws.draw(for_step, self._count_draws(params)), draws.draw(for_start, 1)[0]

    def _advance(
        self, drawn: jax.Array, state: EnvState, action: jax.Array, params: EnvParams
    ) -> Step:
        for_slip, for_jump, for_outcome = drawn
        slipped = draws.happens(params.slip, for_slip)
        taken = jnp.where(slipped, draws.one_of(self._legal(state), for_slip), action)
        # A step is a jump or clean, never both, so one draw serves either.
        jumped, landing, paid = self._jump(state.index, taken, params, for_jump, for_outcome)
        successor, reward = self._clean_step(state.index, taken, for_outcome)
        after = self._state(state.time, jnp.where(jumped, landing, successor))
        return Step(after, jnp.where(jumped, paid, reward), jumped, slipped)

    def _state(self, time: jax.Array, successor: jax.Array) -> EnvState:
        """Build the state that an entry of the tables stands for: an index, or an ending."""
        if self._endings is None:
            return EnvState(time, successor)
        ending = jnp.maximum(successor - self.mdp.n_states, -1)
        index = jnp.where(ending < 0, successor, self.arrays.ending_indices[ending])
        return EnvState(time, index, ending)

    def _jump(
        self,
        index: jax.Array,
        action: jax.Array,
        params: EnvParams,
        drawn: jax.Array,
        for_target: jax.Array,
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Decide from two random draws whether noise replaces the outcome of an action in a state.

        Return that flag, and the next state and the reward that apply if it is true.
        """
        (n_rows, width), n_branches = params.jump_ends.shape, params.branch_targets.shape[1]
        row = (index * self.num_actions + action) % n_rows
        if width <= _READ_WHOLE:
            column = (params.jump_ends[row] <= drawn).sum(dtype=jnp.int32)
        else:
            column = draws.bisect(lambda at: params.jump_ends[row, at], 0, width - 1, width, drawn)
        listed = params.branch_targets[row, jnp.clip(column - 1, 0, n_branches - 1)]
        listed = jnp.where(
            listed == arrays.ANY_TARGET, draws.below(for_target, params.n_targets), listed
        )
        target = jnp.where(column <= n_branches, listed, column - 1 - n_branches)
        place = index // self._clean.task.n_poses, target
        return column > 0, params.landings[place], params.landing_rewards[place]

    def _clean_step(
        self, index: jax.Array, action: jax.Array, drawn: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        table, row = self.arrays, index * self.num_actions + action
        first, last = table.firsts[row], table.firsts[row + 1] - 1
        outcome = draws.bisect(table.ends.__getitem__, first, last, self._most_outcomes, drawn)
        return table.successors[outcome], table.rewards[outcome]

    def _observe(self, state: EnvState) -> jax.Array:
        row = state.index
        if state.ending is not None:
            row = jnp.where(state.ending < 0, row, self.arrays.ending_rows[state.ending])
        return self.arrays.observations[row]

    def _legal(self, state: EnvState) -> jax.Array:
        return self.arrays.legal[state.index]

    def _is_playing(self, state: EnvState) -> jax.Array:
        return self.arrays.playing[state.index]

    def _is_won(self, state: EnvState) -> jax.Array:
        return self.arrays.won[state.index]

    def _look_up(self, q: jax.Array, state: EnvState, params: EnvParams) -> jax.Array:
        return q[0, state.index]

    def _on_host(self, state: EnvState) -> tuple[Task, Array]:
        task = self.problem.game
        if self._endings and state.ending is not None and state.ending >= 0:
            return task, self._endings.states[state.ending]
        index = checks.integer("state.index", int(state.index), 0, self.mdp.n_states - 1)
        return task, states_of(task, np.array([index]))[0]

    def state_space(self, params: EnvParams | None = None) -> spaces.Dict:
        """Return the space of states."""
        index = spaces.Discrete(self.mdp.n_states)
        return spaces.Dict({"time": self._time_space(params), "index": index})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}, {self.mdp.n_states} states)"
