"""The explicit MDP of a noisy env."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import gymnasium as gym
import numpy as np
from scipy import sparse

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.cuda.driver import DeviceArray, Gpu, on_host
from gridnoise_gym.kernels.devices import resolve_device
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp import export, reading
from gridnoise_gym.mdp.clean import CleanPart, Enumeration, read_only
from gridnoise_gym.mdp.compiled import reachable_states
from gridnoise_gym.mdp.dynamics import Dynamics
from gridnoise_gym.mdp.evaluating import Evaluation, FactoredEvaluation, PolicyTable, greedy_policy
from gridnoise_gym.mdp.factored import FactoredSweeps
from gridnoise_gym.mdp.solving import FactoredSolution, RobustSolution, Solution
from gridnoise_gym.mdp.tables import check_same_states
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.noise import ContextLike, Noise, as_changes
from gridnoise_gym.tasks.boards import with_boards

if TYPE_CHECKING:
    from pandas import DataFrame

MEMORY_BUDGET = 2**29
Horizon = int | Literal["env"] | None


class MDP:
    """A task under one context, with explicit transitions. Make one with `MDP.from_env`.

    States have the indices of `obs_type="index"`. One whose episode has ended leads to itself and
    pays nothing.

    Attributes:
        context: The noise.
        horizon: The env's time limit, or None.
        n_states: The number of state indices.
        n_actions: The number of actions.
        device: `"cpu"` or `"cuda"`.
        stop: An array of one boolean. If another thread sets it, long work ends with `Stopped`.
    """

    def __init__(
        self,
        enumeration: Enumeration,
        context: Noise,
        horizon: int | None,
        memory_budget: int,
        gpu: Gpu | None = None,
        from_start: bool = False,
        observer: reading.Observer | None = None,
    ) -> None:
        self._observer = observer
        self._from_start = from_start  # whether only figures from the start will be read
        self._enumeration, self._task, self._budget = enumeration, enumeration.task, memory_budget
        self._gpu, self.device = gpu, "cuda" if gpu else "cpu"
        self.stop = np.zeros(1, bool)
        self._last: Dynamics | None = None
        self._sweeps: dict[tuple[bool, int | None], FactoredSweeps] = {}
        self._reachable: dict[bool, Array] = {}
        self.context, self.horizon = context, horizon
        if not self._task.has_factored_steps(context, masked=True):
            self.clean  # noqa: B018  (A task that cannot be solved is refused at once.)
        self.n_states = self._task.n_poses * (self._task.n_items or 0)
        self.n_actions = self._task.n_actions

    @functools.cached_property
    def clean(self) -> CleanPart:
        """The task's noise-free outcomes as matrices, prepared for this MDP's jumps (internal)."""
        clean = self._enumeration.clean
        clean.task.prepare_contexts(weights.pack([self.context]))
        return clean

    @property
    def start(self) -> Array:
        """The probability of starting in each `[state]`."""
        return read_only(self.clean.start)

    @functools.cached_property
    def terminal(self) -> Array:
        """Whether the episode has ended in each `[state]`."""
        return np.asarray(~self.clean.playing)

    @property
    def won(self) -> Array:
        """Whether the episode has been won in each `[state]`."""
        return read_only(self.clean.won)

    @property
    def action_mask(self) -> Array:
        """The legal actions by `[state, action]`, as the env gives them."""
        return read_only(self.clean.task.rules.masks)

    @classmethod
    def from_env(
        cls,
        env: gym.Env[Any, Any],
        memory_budget: int = MEMORY_BUDGET,
        *,
        board: int | None = None,
        device: str = "cpu",
    ) -> "MDP":
        """Return the MDP of an env in its current context. Later changes to the env are ignored.

        Args:
            env: An env from `gym.make` or `add_noise`, with any `obs_type`.
            memory_budget: The bytes for jump probabilities. Beyond it they are computed anew in
                each sweep, which gives the same answers more slowly.
            board: For an env with generated boards, the number of the one to take.
            device: Where jumps are computed, kept and multiplied: `"cpu"`, `"cuda"` or `"auto"`.
        """
        budget = checks.integer("memory_budget", memory_budget, 1)
        task, context, time_limit = unwrap(env, "MDP.from_env", keep_observations=False)
        if board is not None:
            numbered = with_boards(task, "MDP.from_env with a board")
            board = numbered.checked_board(board)
            env.unwrapped.check_boards(np.array([board]))  # type: ignore[attr-defined]
            task = numbered.fixed(board)
        gpu = Gpu() if resolve_device(device) == "cuda" else None
        enumeration, observer = (
            Enumeration(task, "MDP.from_env"),
            reading.Observer(env, task, board),
        )
        return cls(enumeration, context, time_limit, budget, gpu, observer=observer)

    def observations(self, states: Sequence[int] | Array | None = None) -> Array:
        """Return what the env shows in each of some states, or by default in all of them."""
        assert self._observer, "Only an MDP from from_env has observations."
        return self._observer(self._states(states, "MDP.observations"))

    def describe(self, states: Sequence[int] | Array | None = None) -> "DataFrame":
        """Return a data frame with a row for each of some states, or by default for all of them.

        The column `state` holds the index. The others are the task's own fields, such as positions.
        """
        return reading.describe(self._task, self._states(states, "MDP.describe"))

    def _states(self, given: Sequence[int] | Array | None, user: str) -> Array:
        if given is None:
            return np.arange(self._task.count_states(user))
        return checks.indices("states", given, self.n_states)

    def with_context(self, context: ContextLike | None = None, /, **changes: Any) -> "MDP":
        """Return this MDP with some fields of its context changed, without enumerating again."""
        noise = self.context.replace(**(as_changes(context) | changes))
        other = MDP(
            self._enumeration, noise, self.horizon, self._budget, self._gpu, observer=self._observer
        )
        other.stop = self.stop
        return other

    def dynamics(self, legal_only: bool = False) -> Dynamics:
        """Return the `Dynamics` that applies one noisy step to all states (internal).

        To save memory, only the last one is cached.
        """
        if self._last is None or self._last.legal_only != legal_only:
            self._last = self._new_dynamics(legal_only, self._budget)
        return self._last

    def _new_dynamics(self, legal_only: bool, budget: int) -> Dynamics:
        return Dynamics(
            self.clean, self.context, budget, legal_only, self.stop, self._gpu, self._from_start
        )

    def beside(self, other: "Variant | None") -> "MDP":
        """Return a second MDP on the same states as this one, for comparing the two (internal).

        `other` is a `Noise` or changes to this MDP's noise, or else an env or an MDP. Raise if its
        states differ.
        """
        if other is None or isinstance(other, Noise | Mapping):
            return self.with_context(other)
        mdp = as_mdp(other)
        check_same_states(self.clean.task, mdp.clean.task)
        return mdp

    @property
    def n_targets(self) -> int:
        """`N`, the number of targets where a jump can land."""
        return int(self.clean.task.landings(self.context.support)[0].shape[1])

    @property
    def rewards(self) -> Array:
        """The expected reward, by `[state, action]`."""
        return read_only(self.dynamics().rewards.T)

    @property
    def jump_probabilities(self) -> Array:
        """The probability of a jump, by `[state, action]`."""
        return read_only(self.dynamics().jump.T)

    @property
    def mean_jump_probability(self) -> float:
        """The mean probability of a jump, over the pairs of a state and an action that can occur.

        A pair counts if an episode can take it under at least one setting of the noise.
        """
        return float(self.jump_probabilities[self.live_rows()].mean())

    def live_rows(self, masked: bool = True) -> Array:
        """Return which `[state, action]` an episode can take under at least one context."""
        clean = self.clean
        return np.asarray((clean.possible & clean.playing & (clean.legal | (not masked))).T)

    def row(self, state: int, action: int) -> Array:
        """Return the probability of each next state after taking an action in a state."""
        return np.asarray(self.dynamics().rows(*self._pair(state, action)).toarray()[0])

    def clean_row(self, state: int, action: int) -> Array:
        """Return the probability of each next state after an action in a state, without noise."""
        return self.with_context(mean=0, std=0, slip=0).row(state, action)

    def target_probabilities(self, state: int, action: int) -> Array:
        """Return the probability of a jump to each target when `action` is chosen in `state`.

        Without slips that is `w_j / (N + sum(w))`, for the noise's weights `w` of the `N` targets.
        """
        dynamics = self.dynamics()
        return np.asarray(dynamics.dense.on_host(dynamics.jump_rows(*self._pair(state, action)))[0])

    def jump_rows(self, states: Any, actions: Any) -> DeviceArray:
        """Return the probability of a jump to each target, for some pairs of states and actions.

        The result is by `[pair, target]`, in an array on `device`.
        """
        return self.dynamics().jump_rows(*self._pairs(states, actions))

    def weight_rows(self, states: Any, actions: Any) -> DeviceArray:
        """Return the noise's weight `w_j` of each jump target, for pairs of states and actions.

        The result is by `[pair, target]`, in an array on `device`. It is 0 in terminal states.
        """
        return self.dynamics().dense.rows(*self._pairs(states, actions), normalised=False)

    def to_sparse(self) -> sparse.csr_array:
        """Return all transitions as a SciPy matrix `[state * n_actions + action, next state]`."""
        return export.to_sparse(self.dynamics(), self._budget)

    def to_dense(self) -> Array:
        """Return all transitions as `[state, action, next state]`, whatever memory that takes."""
        return export.to_dense(self.dynamics())

    def to_toy_text(self) -> export.ToyText:
        """Return `P[state][action]`, lists of `(probability, next state, reward, terminated)`."""
        return export.to_toy_text(self.dynamics(), self._budget, self.context.slip > 0)

    def solve(
        self, *, horizon: Horizon = "env", discount: float = 1.0, masked: bool = True
    ) -> Solution:
        """Return the optimal value and policy.

        Args:
            horizon: The number of steps; None for no limit. By default the env's time limit.
            discount: From 0 to 1.
            masked: Whether only legal actions may be taken.
        """
        steps, discount, masked = self.checked(horizon, discount, masked)
        if (sweeps := self._factored(masked, steps)) and sweeps.finds_optimum(steps, discount):
            return FactoredSolution(sweeps, discount, functools.partial(self.dynamics, masked))
        return Solution([self.dynamics(masked)], steps, discount)

    def solve_robust(
        self,
        contexts: "Sequence[Variant]",
        *,
        horizon: Horizon = "env",
        discount: float = 1.0,
        masked: bool = True,
    ) -> RobustSolution:
        """Return the policy that is best against the worst of some contexts, with its returns.

        Args:
            contexts: Each is a `Noise`, changes to this context, or an env on the same states.
            horizon: As for `solve`. So are `discount` and `masked`.
        """
        steps, discount, masked = self.checked(horizon, discount, masked)
        if not isinstance(contexts, list | tuple) or not contexts:
            raise checks.GridnoiseError(
                f"contexts must be a list of at least one, not {checks.shown(contexts)}."
            )
        budget = max(self._budget // len(contexts), 1)
        worlds = [self.beside(each)._new_dynamics(masked, budget) for each in contexts]
        return RobustSolution(worlds, steps, discount)

    def evaluate(
        self, policy: Any, *, horizon: Horizon = "env", discount: float = 1.0, masked: bool = True
    ) -> Evaluation:
        """Compute the exact return, win probability and occupancy of a policy.

        Args:
            policy: Actions `[state]` or probabilities `[state, action]`, either of them with or
                without a first axis of steps; or None for the uniform random policy.
            horizon: As for `solve`. So is `discount`.
            masked: Whether the random policy keeps to legal actions. Any other is taken as given.
                For a policy that keeps to them, it also makes `q` minus infinity for the rest.
        """
        steps, discount, masked = self.checked(horizon, discount, masked)
        if policy is None and (sweeps := self._factored(masked, steps)):
            general = functools.partial(self._evaluate_table, None, steps, discount, masked)
            return FactoredEvaluation(sweeps, None, discount, general)
        table = PolicyTable(policy, self.clean, steps, masked)
        general = functools.partial(self._evaluate_table, table, steps, discount, masked)
        if table.is_stationary and (sweeps := self._factored(table.keeps_legal, steps)):
            return FactoredEvaluation(sweeps, table.at(0).T[sweeps.reachable], discount, general)
        return general()

    def reachable(self, masked: bool) -> Array:
        """Return the states in which an episode can act, in rising order (internal).

        With `masked`, it takes only legal actions.
        """
        if sweeps := self._factored(masked, self.horizon):
            return sweeps.reachable
        if masked not in self._reachable:
            self._reachable[masked] = reachable_states(self.dynamics(masked))
        return self._reachable[masked]

    def reachable_start(self, masked: bool) -> Array:
        """Return the probability of starting in each state of `reachable(masked)` (internal)."""
        if sweeps := self._factored(masked, self.horizon):
            return sweeps.start
        return np.asarray(self.clean.start[self.reachable(masked)])

    def reachable_legal(self) -> Array:
        """Return the action mask `[state, action]` of the states that legal play reaches.

        The states are those in which an episode can act, in rising order. This method is internal.
        """
        if sweeps := self._factored(True, self.horizon):
            return sweeps.legal
        return np.asarray(self.clean.legal.T[self.reachable(masked=True)])

    def reachable_q(self, masked: bool, discount: float = 1.0) -> Array:
        """Return the optimal values `[state, action]` without the time limit (internal).

        The states are those of `reachable(masked)`. With `masked`, a blocked move has minus
        infinity. Raise if the values need a discount.
        """
        sweeps = self._factored(masked, self.horizon)
        if sweeps and sweeps.finds_optimum(None, discount):
            return sweeps.best_q(discount)
        states = self.reachable(masked)
        solution = Solution([self.dynamics(masked).within(states)], None, discount)
        return np.asarray(solution.q[states])

    def evaluate_reachable(self, rows: Array, masked: bool, discount: float = 1.0) -> Evaluation:
        """Evaluate a policy that is given only for the states where an episode can act.

        `rows` are checked probabilities `[state, action]`, or actions `[step, state]`, for those
        states in rising order. With `masked`, they are the states that legal actions reach. This
        method is internal.
        """

        def general() -> Evaluation:
            # The other states never count. Their actions need only be legal.
            legal, is_by_step = self.clean.legal.T, rows.dtype.kind in "iu"
            if is_by_step:
                table = np.tile(legal.argmax(axis=1).astype(rows.dtype), (len(rows), 1))
                table[:, self.reachable(masked)] = rows
            else:
                table = greedy_policy(legal)
                table[self.reachable(masked)] = rows
            return self._evaluate_table(table, self.horizon, discount, masked)

        if rows.dtype.kind == "f" and (sweeps := self._factored(masked, self.horizon)):
            return FactoredEvaluation(sweeps, rows, discount, general)
        return general()

    def _evaluate_table(
        self, policy: PolicyTable | Array | None, horizon: int | None, discount: float, masked: bool
    ) -> Evaluation:
        """Evaluate a policy exactly, from the MDP's enumerated tables of transitions."""
        if not isinstance(policy, PolicyTable):
            policy = PolicyTable(policy, self.clean, horizon, masked)
        return Evaluation(self.dynamics(masked and policy.keeps_legal), policy, horizon, discount)

    def _factored(self, masked: bool, horizon: int | None) -> FactoredSweeps | None:
        """Return a solver for this MDP that needs no list of transitions, or None if there is none.

        Only some tasks offer one, and only under some noise. It is cached for each `horizon` and
        for each value of `masked`, which says whether only legal actions are allowed.
        """
        if (masked, horizon) not in self._sweeps:
            if not self._task.has_factored_steps(self.context, masked):
                return None
            sweeps = FactoredSweeps(self._task, self.context, masked, horizon, self.stop)
            self._sweeps[masked, horizon] = sweeps
        self._sweeps[masked, horizon].stop = self.stop
        return self._sweeps[masked, horizon]

    def checked(
        self, horizon: Horizon, discount: float, masked: bool
    ) -> tuple[int | None, float, bool]:
        """Check a solver's `horizon`, `discount` and `masked`, and return the three (internal).

        The horizon `"env"` becomes the env's time limit.
        """
        steps = self.horizon if isinstance(horizon, str) and horizon == "env" else horizon
        return (
            None if steps is None else checks.integer("horizon", steps, 1),
            checks.number("discount", discount, 0, 1),
            checks.flag("masked", masked),
        )

    def _pair(self, state: int, action: int) -> tuple[Array, Array]:
        return (
            np.array([checks.integer("state", state, 0, self.n_states - 1)]),
            np.array([checks.integer("action", action, 0, self.n_actions - 1)]),
        )

    def _pairs(self, states: Any, actions: Any) -> tuple[Array, Array]:
        states = checks.indices("states", on_host("states", states), self.n_states)
        actions = checks.indices("actions", on_host("actions", actions), self.n_actions)
        if len(states) != len(actions):
            raise checks.GridnoiseError(
                f"There must be an action for each state, not {len(actions)} for {len(states)}."
            )
        return states, actions

    def __repr__(self) -> str:
        return f"MDP({self.n_states} states, {self.n_actions} actions, {self.context})"


EnvOrMDP: TypeAlias = gym.Env[Any, Any] | MDP
Variant: TypeAlias = EnvOrMDP | ContextLike  # names an MDP with the same states as another


def as_mdp(env: EnvOrMDP) -> MDP:
    """Return the MDP of an env. An MDP is returned unchanged."""
    return env if isinstance(env, MDP) else MDP.from_env(env)
