"""Transfer regret: what the policy that is optimal in one MDP loses in another."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.model import MDP, Horizon, as_mdp
from gridnoise_gym.mdp.solving import best_actions
from gridnoise_gym.mdp.sweeps import LARGEST_SCALE, TOLERANCE, settle
from gridnoise_gym.noise import Noise

_EQUAL_WITHIN = 2 * TOLERANCE * LARGEST_SCALE  # the solver's largest error, for two values


def lead_over_random(optimal: float, random: float) -> float:
    """Return `optimal - random`, which scores divide by, or NaN if it is only rounding error."""
    lead = optimal - random
    return lead if lead > max(_EQUAL_WITHIN, TOLERANCE * abs(optimal)) else np.nan


def regret_of(optimal: float, value: float) -> float:
    """Return `optimal - value`, or 0 where only the solver's rounding makes that negative."""
    regret = optimal - value
    return 0.0 if -max(_EQUAL_WITHIN, TOLERANCE * abs(optimal)) <= regret < 0 else regret


class Standing:
    """A policy's return beside the best and the random one. Those are computed when first read.

    Attributes:
        value: The policy's expected return in the target.
    """

    def __init__(self, value: float, target: MDP, **options: Any) -> None:
        self.value, self._target, self._options = value, target, options

    @functools.cached_property
    def optimal(self) -> float:
        """The best expected return of any policy in the MDP where the scored policy plays."""
        return self._target.solve(**self._options).value

    @functools.cached_property
    def random(self) -> float:
        """The expected return of uniform random play in the MDP where the scored policy plays."""
        return self._target.evaluate(None, **self._options).value

    @property
    def regret(self) -> float:
        """The optimal return minus the scored policy's return, in the MDP where it plays."""
        return regret_of(self.optimal, self.value)

    @property
    def share(self) -> float:
        """The regret as a share of `optimal - random`; NaN if no policy beats the random one."""
        return self.regret / lead_over_random(self.optimal, self.random)

    def __repr__(self) -> str:
        names = "value", "optimal", "random", "regret", "share"
        figures = ", ".join(f"{name}={getattr(self, name):.6g}" for name in names)
        return f"{type(self).__name__}({figures})"


class Transfer(Standing):
    """How the source's optimal policy does in the target."""

    def __init__(self, source: MDP, target: MDP, **options: Any) -> None:
        horizon, discount, masked = target.checked(**options)
        if horizon is None:
            q = source.solve(horizon=None, discount=discount, masked=masked).q
            value = target.evaluate(best_actions(q.T).T, **options).value
            super().__init__(value, target, **options)
            return
        solved, played = source.dynamics(masked), target.dynamics(masked)

        def sweep(values: Array) -> Array:
            """Apply one sweep of value iteration in one MDP, and evaluate its policy in another.

            `values[0]` holds the optimal values of the MDP that the policy is made for. `values[1]`
            holds that policy's values in the MDP where it plays. Return both for one more step.
            """
            q = solved.best_backup(values[0], discount)
            returns = played.expect(discount * values[1]) + played.rewards
            return np.stack([q.max(axis=0), np.einsum("as,as->s", best_actions(q), returns)])

        values = settle(sweep, np.zeros((2, target.n_states)), horizon, discount)
        super().__init__(float(target.start @ values[1]), target, **options)


def transfer_regret(
    source: Any,
    target: Any,
    *,
    horizon: Horizon = "env",
    discount: float = 1.0,
    masked: bool = True,
) -> Transfer:
    """Compute what the optimal policy of `source`, uniform over its ties, loses in `target`.

    Args:
        source: An env or an `MDP`. Either argument may instead be a `Noise`, or changes to the
            other's context: `transfer_regret(Noise(), env)` starts from the clean task.
        target: The env or `MDP` to play in. Two envs must have the same states.
        horizon: As for `MDP.solve`, but by default the target's. So are `discount` and `masked`.
    """
    if isinstance(source, Noise | Mapping):
        second = as_mdp(target)
        first = second.beside(source)
    else:
        first = as_mdp(source)
        second = first.beside(target)
    return Transfer(first, second, horizon=horizon, discount=discount, masked=masked)
