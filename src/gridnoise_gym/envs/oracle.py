"""Wrappers that add the solver's values to `info`, and so grade every step."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from gridnoise_gym.core import checks
from gridnoise_gym.envs.actions import checked_action, checked_actions
from gridnoise_gym.envs.common import EnvCore, not_started
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.single import NoisyEnv
from gridnoise_gym.envs.solved import Game, Lookup, SolvedGames
from gridnoise_gym.envs.vector import NoisyVectorEnv
from gridnoise_gym.envs.wrappers import AnyVectorWrapper, SelectContext, own_copy
from gridnoise_gym.kernels import lookup
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.model import MEMORY_BUDGET
from gridnoise_gym.mdp.unwrap import peel, peel_vector
from gridnoise_gym.tasks.boards import BoardTask


class _Grader:
    """What both oracles share: the values of the states that a native env is in.

    A copy or a pickle leaves out the solved games, and solves them again when it needs them.
    """

    def __init__(
        self, native: EnvCore, user: str, discount: float, masked: bool, memory_budget: int
    ) -> None:
        self._native, self._user = native, user
        self._options = (
            checks.number("discount", discount, 0, 1),
            checks.flag("masked", masked),
            checks.integer("memory_budget", memory_budget, 1),
        )
        self.solved  # noqa: B018  (An env that cannot be solved is refused at once.)

    @functools.cached_property
    def solved(self) -> SolvedGames:
        """The games that have been solved, which begin with one of the env's own."""
        native, task = self._native, self._native.task
        problem, workers = Problem.of_native(native, self._user), getattr(native, "workers", 1)
        solved = SolvedGames(problem, *self._options, workers)
        board = int(task.boards[0]) if isinstance(task, BoardTask) else 0
        solved.provide([Game.of(board, native.live.contexts[:1].tobytes())])
        return solved

    @functools.cached_property
    def _present(self) -> Lookup:
        envs = self._native.live
        return Lookup(self.solved, self._native.task, envs.states, envs.contexts)

    @functools.cached_property
    def _past(self) -> Lookup:
        envs = self._native.live
        return Lookup(self.solved, self._native.task, envs.states.copy(), envs.contexts.copy())

    def now(self, method: str) -> tuple[Array, Array]:
        """Return each env's optimal values `[env, action]` and their maxima, until the next call.

        `method` names the caller, for the error if no episode has started.
        """
        if not self._native.has_started:
            raise not_started(method)
        return self._present(len(self._native.live.states))

    def in_final_states(self, which: Array, states: Array) -> tuple[Array, Array]:
        """Return the same for the last `states` of the envs numbered `which`, which have restarted.

        The values are those under the noise of the last step, so `now` must not be called between
        that step and this.
        """
        past, count = self._past, len(which)
        past.sheet.states[:count] = states
        past.sheet.contexts[:count] = self._present.sheet.known_contexts[which]
        return past(count)

    def blocked(self, move: str) -> checks.GridnoiseError:
        """Build the error for a blocked move, which the words `move` describe."""
        return checks.GridnoiseError(
            f"{move} is blocked, and this oracle's values are for legal moves only. Choose among "
            f'those that info["action_mask"] allows, or use {self._user}(..., masked=False).'
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_native", "_user", "_options")}


class Oracle(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that adds the optimal values of each state to `info`, and the cost of each action.

    `optimal_q` holds the optimal value of each action in the state that is observed now, and
    `optimal_value` the largest of those, which is 0 once the episode has terminated. `gap` is what
    the action just taken cost: the `optimal_value` before the step, minus that action's
    `optimal_q`. It is 0 after a reset. All are values of the game without its time limit, under the
    env's present noise.

    Args:
        env: An env that can be solved, on a fixed board or on generated ones. Any `SelectContext`
            goes inside the oracle.
        discount: The weight of each later step's reward.
        masked: Whether only legal actions are allowed. A blocked move then has the value minus
            infinity, and taking it is an error.
        memory_budget: The bytes for solved boards and contexts. Beyond it, the least recently used
            one is dropped.
    """

    keeps_problem = keeps_observations = reads_context = True

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        discount: float = 1.0,
        masked: bool = True,
        memory_budget: int = MEMORY_BUDGET,
    ) -> None:
        native, _ = peel(env, "Oracle", keep_observations=False, allowed=SelectContext)
        if not isinstance(native, NoisyEnv):
            raise checks.GridnoiseError(
                "Oracle wraps an env of this package from gym.make, and VectorOracle a native one "
                f"from gym.make_vec; not {checks.shown(env)}."
            )
        native.check_free("Oracle")
        self._native = native
        self._grader = _Grader(native, "Oracle", discount, masked, memory_budget)
        gym.utils.RecordConstructorArgs.__init__(
            self, discount=discount, masked=masked, memory_budget=memory_budget
        )
        gym.Wrapper.__init__(self, env)

    def optimal_q(self) -> Array:
        """Return the optimal value of each action in the present state, as after `set_state`."""
        return np.array(self._grader.now("optimal_q")[0][0])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and add the optimal values of its first state to `info`."""
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, self._graded(info, 0.0)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Take a step, and add its gap and the optimal values of the next state to `info`."""
        # The state or the noise may have been set since the last step, so this looks again.
        q, values = self._grader.now("step")
        gap = values.item() - q.item(int(checked_action(self._native.task, action)))
        if gap == np.inf:
            raise self._grader.blocked(f"The action {action}")
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, self._graded(info, gap)

    def _graded(self, info: dict[str, Any], gap: float) -> dict[str, Any]:
        q, values = self._grader.now("step")
        return info | {"optimal_q": q[0].copy(), "optimal_value": values.item(), "gap": gap}


class VectorOracle(AnyVectorWrapper):
    """A wrapper that does for a native vector env what `Oracle` does for one, with its arguments.

    `info["gap"]` always goes with the step's rewards. With next-step autoreset it is 0 for an env
    that restarts. With same-step autoreset, `info["final_info"]` has all three keys too, with the
    values of the episode's last state.
    """

    keeps_mdp = keeps_problem = keeps_observations = reads_context = True
    is_declared = False  # A benchmark allows the oracle of a learner that it marks as using one.

    def __init__(
        self,
        envs: VectorEnv[Any, Any, Any],
        *,
        discount: float = 1.0,
        masked: bool = True,
        memory_budget: int = MEMORY_BUDGET,
    ) -> None:
        self._native: NoisyVectorEnv = peel_vector(envs, "VectorOracle")
        if self._native.device != "cpu":
            raise checks.GridnoiseError("VectorOracle needs an env with device='cpu'.")
        if not self.is_declared:
            self._native.check_free("VectorOracle")
        self._grader = _Grader(self._native, "VectorOracle", discount, masked, memory_budget)
        super().__init__(envs)
        self._everyone = np.ones(self.num_envs, bool)
        # These are the values that the last step found, and the env's `n_changes` at that time.
        self._last = np.empty((0, 0)), np.empty(0), -1

    def optimal_q(self) -> Array:
        """Return the optimal values `[env, action]` in the present states, as after `set_state`."""
        return self._grader.now("optimal_q")[0].copy()

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start episodes, and add the optimal values of their first states to `info`."""
        which = self._native.marked_by(options)
        obs, info = self.env.reset(seed=seed, options=own_copy(options))
        q, values = self._grader.now("reset")
        _report_for(which, info, q[which], values[which], 0.0)
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Step every env, and add the gaps and the optimal values of the next states to `info`."""
        gaps = self._gaps_of(actions)
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_info" in info:
            ended = info["_final_info"]
            last = self._grader.in_final_states(ended.nonzero()[0], self._native.final_states)
            _report_for(ended, info["final_info"], *last, gaps[ended])
        q, values = self._grader.now("step")
        self._last = q, values, self._native.n_changes
        _report(self._everyone, info, q.copy(), values.copy(), gaps)
        return obs, rewards, terminated, truncated, info

    def _gaps_of(self, actions: Any) -> Array:
        """Return what each env's action costs in its present state, or raise if one is blocked."""
        native, (q, values, n_changes) = self._native, self._last
        if n_changes != native.n_changes:  # The states or the noise have been set since then.
            q, values = self._grader.now("step")
        gaps = np.empty(len(values))
        if type(actions) is not np.ndarray or (actions.dtype, actions.shape) != (int, gaps.shape):
            actions = checked_actions(native.task, actions, len(gaps))
        if (first := lookup.grade(q, values, actions, native.ended, gaps)) >= 0:
            checked_actions(native.task, actions, len(gaps))
            raise self._grader.blocked(f"The action {actions[first]} of env {first}")
        return gaps


def _report(which: Array, info: dict[str, Any], q: Array, values: Array, gaps: Array) -> None:
    """Add the oracle's keys to a vector env's `info`, each with the mask `which` of its envs."""
    info["optimal_q"], info["optimal_value"], info["gap"] = q, values, gaps
    info["_optimal_q"], info["_optimal_value"], info["_gap"] = which[None].repeat(3, 0)


def _report_for(
    which: Array, info: dict[str, Any], q: Array, values: Array, gaps: Array | float
) -> None:
    """Add the oracle's keys to `info`, given only for the envs that `which` marks. Others get 0."""
    all_q, (all_values, all_gaps) = np.zeros((len(which), q.shape[1])), np.zeros((2, len(which)))
    all_q[which], all_values[which], all_gaps[which] = q, values, gaps
    _report(which, info, all_q, all_values, all_gaps)
