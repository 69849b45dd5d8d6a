"""A policy's return and score in one MDP: exact if a table can hold it, or else sampled."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gridnoise_gym.agents.evaluation import Actor
from gridnoise_gym.agents.policies import NoTableError, Policy, States
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.evaluating import greedy_policy
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.mdp.transfer import lead_over_random
from gridnoise_gym.tasks.outcomes import playable

Returns = TypeVar("Returns", float, Array)


class Scorer:
    """Scores policies in an MDP.

    Args:
        mdp: It has a time limit.
        states: Its states, as the agent sees them.
        play: `play(actor, seed)` gives the returns of some episodes there. Without it, a return
            that cannot be exact is NaN.
        known: The `optimal` and the `random` return, where those are known. It adds the others.
    """

    def __init__(
        self,
        mdp: MDP,
        states: States,
        play: Callable[[Actor, int], Array] | None = None,
        known: dict[str, float] | None = None,
    ) -> None:
        self.mdp, self._play, self._known = mdp, play, {} if known is None else known
        self._states = states._replace(indices=np.flatnonzero(~mdp.terminal))

    @property
    def optimal(self) -> float:
        """The optimal return."""
        if "optimal" not in self._known:
            self._known["optimal"] = self.mdp.solve().value
        return self._known["optimal"]

    @property
    def random(self) -> float:
        """The return of the policy that takes any legal action."""
        if "random" not in self._known:
            self._known["random"] = self.mdp.evaluate(None).value
        return self._known["random"]

    def score(self, value: Returns) -> Returns:
        """Scale a return to 0 for random play and 1 for optimal play; NaN if those are equal."""
        return (value - self.random) / lead_over_random(self.optimal, self.random)

    def value_of(self, policy: Policy, seed: int = 0) -> tuple[float, bool]:
        """Return a policy's return, and whether it is exact. `seed` seeds any episodes."""
        return self.ask(policy, seed)()

    def ask(self, policy: Policy, seed: int = 0) -> Callable[[], tuple[float, bool]]:
        """Do the part of `value_of` that needs the policy. Any thread may call the rest."""
        try:
            table = policy.table(self._states)
        except NoTableError:
            played = self._play(policy.scored_actor(seed), seed) if self._play else np.array(np.nan)
            return lambda: (float(played.mean()), False)
        playing = self._states.indices
        random = greedy_policy(playable(self.mdp.action_mask[playing]))
        if table.shape == self.mdp.action_mask.shape and np.array_equal(table[playing], random):
            return lambda: (self.random, True)  # as a tabular agent plays a board that it never saw
        return lambda: (self.mdp.evaluate(table).value, True)
