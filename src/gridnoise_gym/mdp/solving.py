"""The optimal value and policy, by value iteration."""

import collections
import functools
from collections.abc import Callable, Sequence

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.compiled import Reachable, closure, suits
from gridnoise_gym.mdp.dynamics import Dynamics
from gridnoise_gym.mdp.evaluating import Evaluation, PolicyTable
from gridnoise_gym.mdp.factored import FactoredSweeps
from gridnoise_gym.mdp.sweeps import UnsettledError, settle

TIE = 1e-9  # actions within this share of a state's best value count as tied with the best


class Solution:
    """The optimal values and policy of an MDP. Properties are computed when first read.

    Attributes:
        value: The expected return from the start.
        horizon: The number of steps, or None.
        discount: The discount.
    """

    def __init__(self, worlds: Sequence[Dynamics], horizon: int | None, discount: float) -> None:
        """Solve an MDP by value iteration, given `worlds`: its transitions under each noise.

        With several, each Q-value is the lowest that any of them gives.
        """
        self._worlds, self.horizon, self.discount = worlds, horizon, discount
        compiled = self._compiled(worlds[0].clean.start > 0)
        values = compiled[1] if compiled else self.values
        self.value = min(float(each.clean.start @ values) for each in worlds)
        if horizon is None and discount == 1:
            self._check_attained()

    def __repr__(self) -> str:
        shown = f"value={self.value:.6g}, horizon={self.horizon}, discount={self.discount:g}"
        name = "RobustSolution" if isinstance(self, RobustSolution) else "Solution"
        return f"{name}({shown})"

    @functools.cached_property
    def values(self) -> Array:
        """The expected return by `[state]`, with the whole horizon ahead."""
        return np.asarray(self.q.max(axis=1))

    @functools.cached_property
    def q(self) -> Array:
        """The first step's Q-values `[state, action]`; minus infinity for a masked action."""
        if compiled := self._compiled(self._worlds[0].clean.playing):
            return self._backup(compiled[0]).T
        last = collections.deque[Array](maxlen=1)
        self._iterate(last.append)
        return last[0].T

    def _compiled(self, sources: Array) -> tuple[Array, Array] | None:
        """Run compiled value iteration over the states that those marked in `sources` lead to.

        Return the optimal values before the last sweep, and after it. Return None if the compiled
        method does not apply to this MDP, or would be slower.
        """
        world, *others = self._worlds
        if others or not (self.horizon and suits(world, self.horizon)):
            return None
        return Reachable(world, world.allowed, sources).best_values(self.horizon, self.discount)

    def _check_attained(self) -> None:
        """Raise if undiscounted value iteration has converged to values that no policy attains.

        That happens if a zero-reward cycle lets the agent postpone a penalty for ever.
        """
        world, *others = self._worlds
        is_best = best_actions(self.q.T) > 0
        can_end = closure(
            ~world.clean.playing, lambda known: (is_best * world.expect(known)).sum(0)
        )
        if can_end.all() and not others:
            return  # Drawing among the best actions ends every episode, so it attains the values.
        policy = PolicyTable(self.policy, world.clean, None, True)
        attained = np.array([Evaluation(each, policy, None, 1.0).values for each in self._worlds])
        if (attained < self.values - 1e-6 * (1 + np.abs(self.values))).any():
            raise UnsettledError(
                "Without a time limit this MDP's values are those of no policy, because an episode "
                "can wait for free. Give a horizon, or a lower discount."
            )

    @functools.cached_property
    def policy(self) -> Array:
        """A best action by `[step, state]`; without a horizon, by state alone."""
        n_actions, n_states = self._worlds[0].clean.legal.shape
        dtype = np.int8 if n_actions <= 128 else np.int32
        if self.horizon is None:
            return self._stationary_policy().astype(dtype)
        policy, step = np.empty((self.horizon, n_states), dtype), self.horizon

        def record(q: Array) -> None:
            nonlocal step
            step -= 1
            policy[step] = q.argmax(axis=0)

        self._iterate(record)
        policy[:step] = policy[step]  # the sweeps converged early, so earlier steps are alike
        return policy

    def _stationary_policy(self) -> Array:
        """Return, for each state, the action that first reached its optimal value in the sweeps.

        Without a discount, a cycle can tie with the path to the goal, but only in a later sweep.
        """
        states = np.arange(len(self.values))
        policy = self._backup(np.zeros(len(states))).argmax(axis=0)
        margin = 1e-13 * np.abs(self.values)

        def improve(q: Array) -> None:
            better = q.max(axis=0) > q[policy, states] + margin
            policy[better] = q[:, better].argmax(axis=0)

        self._iterate(improve)
        return np.asarray(policy)

    def _backup(self, values: Array) -> Array:
        backups = (each.best_backup(values, self.discount) for each in self._worlds)
        return functools.reduce(np.minimum, backups)

    def _iterate(self, watch: Callable[[Array], None]) -> Array:
        def sweep(values: Array) -> Array:
            watch(q := self._backup(values))
            return np.asarray(q.max(axis=0))

        return settle(sweep, np.zeros(self._worlds[0].clean.n_states), self.horizon, self.discount)


class FactoredSolution(Solution):
    """A `Solution` whose `value` comes from a task's factored sweeps.

    The arrays by state cover states that no episode reaches, so the general solver finds them, in
    the `dynamics` that it makes when one is first read.
    """

    def __init__(
        self, sweeps: FactoredSweeps, discount: float, dynamics: Callable[[], Dynamics]
    ) -> None:
        self.horizon, self.discount, self._dynamics = sweeps.horizon, discount, dynamics
        self.value = sweeps.expected_sum("best", "return", discount)

    @functools.cached_property
    def _worlds(self) -> Sequence[Dynamics]:  # type: ignore[override]
        return [self._dynamics()]


class RobustSolution(Solution):
    """The policy that is best against the worst of some contexts (Iyengar 2005).

    The worst is chosen anew at each state and action. Where the context stays fixed, `value` is
    therefore only a lower bound, and another policy may have a higher least return.
    """

    @functools.cached_property
    def returns(self) -> Array:
        """The robust policy's exact return under each noise setting that it was solved for."""
        policy = PolicyTable(self.policy, self._worlds[0].clean, self.horizon, True)
        evaluations = (
            Evaluation(each, policy, self.horizon, self.discount) for each in self._worlds
        )
        return np.array([each.value for each in evaluations])


def best_actions(q: Array) -> Array:
    """Return probabilities `[action, state]` that are uniform over the best actions of `q`."""
    best = q.max(axis=0)
    ties = q >= best - TIE * np.maximum(np.abs(best), 1)
    return np.asarray(ties / ties.sum(axis=0))
