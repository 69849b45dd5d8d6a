"""The exact return, win probability and occupancy of a policy."""

import functools
from collections.abc import Callable

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.clean import CleanPart
from gridnoise_gym.mdp.compiled import Reachable, closure, suits
from gridnoise_gym.mdp.dynamics import Dynamics
from gridnoise_gym.mdp.factored import FactoredSweeps
from gridnoise_gym.mdp.sweeps import ADVICE, NO_DISCOUNT, Course, settle
from gridnoise_gym.mdp.transitions import numbers
from gridnoise_gym.tasks.factored import Player


def greedy_policy(q: Array) -> Array:
    """Return probabilities `[state, action]` that are uniform over the best actions of `q`."""
    q = numbers("q", q)
    if not q.ndim or not q.shape[-1] or np.isnan(q).any():
        raise checks.GridnoiseError("q must hold a value for each action, and none of them NaN.")
    best = q == q.max(axis=-1, keepdims=True)
    return np.asarray(best / best.sum(axis=-1, keepdims=True))


def are_probabilities(rows: Array) -> Array:
    """Return whether each `rows[..., :]` is not negative and sums to 1, within float32 rounding."""
    sums = np.einsum("...a->...", np.where(rows < 0, np.nan, rows))  # `sum` is slow on short rows.
    return np.asarray(np.abs(sums - 1) <= 1e-5)


class PolicyTable:
    """A validated policy, given as actions or probabilities, with or without an axis of steps."""

    def __init__(self, given: object, clean: CleanPart, horizon: int | None, masked: bool) -> None:
        self._n_actions = clean.n_actions
        n_states = clean.n_states
        if given is None:
            given = greedy_policy((clean.legal | (not masked)).T)
        try:
            array = np.array(given)
        except ValueError:
            array = np.empty(0, object)
        action_shapes = (n_states,), (horizon, n_states)
        self._is_actions = array.dtype.kind in "iu" and array.shape in action_shapes
        one_step = (n_states,) if self._is_actions else (n_states, clean.n_actions)
        if array.dtype.kind not in "iufb" or array.shape not in [one_step, (horizon, *one_step)]:
            by_step = f", or either with a first axis of {horizon} steps" if horizon else ""
            raise checks.GridnoiseError(
                f"A policy is whole-number actions of shape ({n_states},) or probabilities of "
                f"shape ({n_states}, {clean.n_actions}){by_step}; "
                f"not {array.dtype} of shape {array.shape}."
            )
        self.is_stationary = array.shape == one_step
        self._steps = array.reshape(-1, *one_step)
        self._check_values(clean.playing)
        self._first = self._probabilities(0)
        illegal = ~clean.legal & clean.playing
        self.keeps_legal = not any(self.at(step)[illegal].any() for step in range(len(self._steps)))

    def at(self, step: int) -> Array:
        """Return the policy's probabilities `[action, state]` at one step of an episode."""
        return self._first if self.is_stationary else self._probabilities(step)

    def _probabilities(self, step: int) -> Array:
        if self._is_actions:
            return np.asarray(np.arange(self._n_actions)[:, None] == self._steps[step], float)
        rows = self._steps[step].astype(float)
        return np.ascontiguousarray((rows / rows.sum(axis=1, keepdims=True)).T)

    def _check_values(self, playing: Array) -> None:
        steps = self._steps
        # A policy may hold anything for terminal states, so give those action 0.
        steps[:, ~playing] = 0 if self._is_actions else np.arange(self._n_actions) == 0
        if self._is_actions:
            bad = (steps < 0) | (steps >= self._n_actions)
            wanted = f"an action from 0 to {self._n_actions - 1}"
        else:
            bad, wanted = ~are_probabilities(steps), "probabilities that sum to 1"
        if bad.any():
            step, state = np.argwhere(bad)[0]
            when = "" if self.is_stationary else f" at step {step}"
            raise checks.GridnoiseError(
                f"The policy of state {state}{when} must be {wanted}, "
                f"not {checks.shown(steps[step, state].tolist())}."
            )


class Evaluation:
    """The exact performance of a policy. Properties are computed when first read.

    Attributes:
        value: The expected return from the start.
    """

    def __init__(
        self, dynamics: Dynamics, policy: PolicyTable, horizon: int | None, discount: float
    ) -> None:
        self._dynamics, self._policy, self._horizon = dynamics, policy, horizon
        self._discount, start = discount, dynamics.clean.start
        self._is_compiled = suits(dynamics, horizon) and policy.is_stationary
        if self._is_compiled:
            self.value = float(start @ self._expected_sum(dynamics.rewards, discount, start > 0))
        else:
            self.value = float(start @ self.values)

    def __repr__(self) -> str:
        return f"Evaluation(value={self.value:.6g}, horizon={self._horizon})"

    @functools.cached_property
    def values(self) -> Array:
        """The expected return by `[state]`, with the whole horizon ahead."""
        dynamics = self._dynamics
        return self._expected_sum(dynamics.rewards, self._discount, dynamics.clean.playing)

    @functools.cached_property
    def q(self) -> Array:
        """The expected return by `[state, action]` of one first action, and then the policy's.

        It is minus infinity for a blocked move, unless the policy takes those or `masked` is False.
        """
        dynamics, later = self._dynamics, np.zeros(self._dynamics.clean.n_states)
        if self._horizon != 1:
            later = self._expected_sum(
                dynamics.rewards, self._discount, dynamics.clean.playing, first_step=1
            )
        return dynamics.best_backup(later, self._discount).T

    @functools.cached_property
    def win_probability(self) -> float:
        """The probability that the evaluated policy wins an episode within the horizon."""
        clean = self._dynamics.clean
        wins_now = self._dynamics.expect(clean.won.astype(float)) * clean.playing
        return float(clean.start @ self._expected_sum(wins_now, 1.0, clean.start > 0, NO_DISCOUNT))

    @functools.cached_property
    def occupancy(self) -> Array:
        """How often an episode takes each `[state, action]`, on average and undiscounted."""
        return self._followed(1.0).visits.T

    def values_in(self, states: Array) -> Array:
        """Return `values` in the `states` that `MDP.reachable` gives for this policy (internal)."""
        return np.asarray(self.values[states])

    def course_in(self, states: Array) -> Course:
        """Return the course of episodes in the `states` that `MDP.reachable` gives (internal)."""
        visits, left, weight = self._followed(self._discount)
        return Course(visits.sum(axis=0)[states], left[states], weight)

    def _followed(self, discount: float) -> Course:
        """Follow the policy's episodes, and return their course, with visits `[action, state]`."""
        clean = self._dynamics.clean
        if self._horizon is None and discount == 1:
            self._check_episodes_end()
        counts, present, step = np.zeros(clean.legal.shape), clean.start, 0

        def sweep(length: Array) -> Array:
            nonlocal present, step
            flow, weight = self._policy.at(step) * (present * clean.playing), discount**step
            counts[:] += weight * flow
            present, step = self._dynamics.advance(flow), step + 1
            # This total grows by the share of unfinished episodes, so it settles as they end.
            return np.asarray(length + flow.sum() * (1 if self._horizon else weight))

        settle(sweep, np.zeros(clean.n_states), self._horizon, 1.0, NO_DISCOUNT)
        return Course(counts, present * clean.playing, discount**step)

    @property
    def length(self) -> float:
        """The expected number of steps of an episode."""
        return float(self.occupancy.sum())

    def _check_episodes_end(self) -> None:
        """Raise if the policy can reach a state from which it never reaches a terminal one."""
        dynamics, policy, clean = self._dynamics, self._policy.at(0), self._dynamics.clean
        reached = closure(clean.start > 0, lambda known: dynamics.advance(policy * known))
        can_end = closure(~clean.playing, lambda known: (policy * dynamics.expect(known)).sum(0))
        if (endless := reached & ~can_end).any():
            raise checks.GridnoiseError(
                f"Under this policy no episode ends once it is in state {endless.argmax()}, so its "
                f"length and its occupancy are infinite. {NO_DISCOUNT}"
            )

    def _expected_sum(
        self,
        rewards: Array,
        discount: float,
        wanted: Array,
        advice: str = ADVICE,
        first_step: int = 0,
    ) -> Array:
        """Return the policy's expected sum of `rewards` from `first_step` on, by `[state]`.

        The result is right only in the states that the mask `wanted` marks.
        """
        n_steps = self._horizon and self._horizon - first_step
        if n_steps and self._is_compiled:
            executed = self._dynamics.executed(chosen := self._policy.at(0))
            paid = np.einsum("as,as->s", chosen, rewards)
            reachable = Reachable(self._dynamics, executed > 0, wanted)
            return reachable.expected_sums(executed, paid, n_steps, discount)

        def sweep(values: Array, step: int = 0) -> Array:
            q = self._dynamics.expect(discount * values)
            q += rewards
            return np.asarray(np.einsum("as,as->s", self._policy.at(step), q))

        values = np.zeros(rewards.shape[1])
        if self._policy.is_stationary:
            return settle(sweep, values, n_steps, discount, advice)
        for step in reversed(range(first_step, self._horizon or 0)):
            values = sweep(values, step)
        return values


class FactoredEvaluation(Evaluation):
    """An `Evaluation` by a task's factored sweeps. `values` and `q` need the general solver.

    Args:
        sweeps: The sweeps, which must allow every action that the policy takes.
        rows: The policy by `[reachable state, action]`, or None for random play.
        discount: From 0 to 1.
        general: Makes the general solver's evaluation of the same policy.
    """

    def __init__(
        self,
        sweeps: FactoredSweeps,
        rows: Array | None,
        discount: float,
        general: Callable[[], Evaluation],
    ) -> None:
        self._sweeps, self._rows, self._general = sweeps, rows, general
        self._horizon, self._discount = sweeps.horizon, discount
        self._player: Player = "random" if rows is None else sweeps.player_of(rows)
        self.value = sweeps.expected_sum(self._player, "return", discount)

    @functools.cached_property
    def values(self) -> Array:
        return self._general().values

    @functools.cached_property
    def q(self) -> Array:
        return self._general().q

    @functools.cached_property
    def win_probability(self) -> float:
        return self._sweeps.expected_sum(self._player, "win")

    @functools.cached_property
    def occupancy(self) -> Array:
        indices, visits = self._sweeps.reachable, self._visits
        chosen = self._sweeps.random_rows() if self._rows is None else self._rows
        counts = np.zeros((self._sweeps.n_states, chosen.shape[1]))
        counts[indices] = visits[:, None] * chosen
        return counts

    @property
    def length(self) -> float:
        return float(self._visits.sum())

    def values_in(self, states: Array) -> Array:
        return self._sweeps.values(self._player, self._discount)

    def course_in(self, states: Array) -> Course:
        return self._course(self._discount)

    @functools.cached_property
    def _visits(self) -> Array:
        return self._course(1.0).visits

    def _course(self, discount: float) -> Course:
        can_be_endless = self._horizon is None and discount == 1
        if can_be_endless and self._sweeps.expected_sum(self._player, "end") < 1 - 1e-9:
            raise checks.GridnoiseError(
                "Under this policy some episodes never end, so its length and its occupancy are "
                f"infinite. {NO_DISCOUNT}"
            )
        return self._sweeps.course(self._player, discount)
