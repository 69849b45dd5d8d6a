"""Solving and evaluating with a task's factored sweeps, where it offers them."""

import functools

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.lanes import aligned_zeros
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.sweeps import ADVICE, NO_DISCOUNT, settle
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.factored import Goal, Player

# A call takes enough steps to outweigh Python, and few enough to stop soon when it should.
_PAIRS_PER_CALL, _VALUES_PER_CALL = 32, 2**25
_STEPS_OF_SEARCH = 8  # in each call, while looking for the states that can be reached
_LEAST_DISCOUNT = 1e-100  # Any lower one makes only the first step count.


class FactoredSweeps:
    """The exact answers that follow from a task's `FactoredSteps`, for one horizon.

    All sweeps come in pairs, as `FactoredSteps` asks, and an odd horizon adds a single one.
    """

    def __init__(
        self, task: Task, noise: Noise, masked: bool, horizon: int | None, stop: Array
    ) -> None:
        steps = self._steps = task.factored_steps(noise, masked)
        self._masked, self.horizon, self.stop = masked, horizon, stop
        self.n_states = task.n_poses * (task.n_items or 0)
        self._stride = min(max(_VALUES_PER_CALL // steps.n_slots, 1), _PAIRS_PER_CALL)

    def expected_sum(self, player: Player, goal: Goal = "return", discount: float = 1.0) -> float:
        """Return the expected return of the policy `player` from the start of an episode.

        With another `goal`, return instead its chance to win or to finish.
        """
        steps, horizon = self._steps, self.horizon
        if discount < _LEAST_DISCOUNT:
            horizon, discount = 1, 1.0
        back_up = steps.sweeper(player, goal, discount)

        def sweep(values: Array, pairs: int = 1) -> Array:
            check_stop(self.stop)
            after = second if values is first else first
            after[:] = values
            back_up(after, 2 * pairs)
            return after

        first, second = aligned_zeros(steps.n_slots), aligned_zeros(steps.n_slots)
        values = first
        if horizon and horizon % 2:
            back_up(values, 1)
        if horizon != 1:
            pairs, advice = horizon and horizon // 2, ADVICE if goal == "return" else NO_DISCOUNT
            values = settle(sweep, values, pairs, discount**2, advice, self._stride)
        return float(values[steps.start]) / discount

    @property
    def reachable(self) -> Array:
        """The indices of the states in which an episode can act, in rising order."""
        return self._reached[0]

    @property
    def legal(self) -> Array:
        """Whether each action is legal in each reachable state, by `[state, action]`."""
        return self._steps.legal_in(self._reached[1])

    def player_of(self, rows: Array) -> Array:
        """Convert a policy from probabilities `[reachable state, action]` to the solver's layout.

        That layout is `[action, slot]`, where a slot is a state's position in the array of values.
        """
        policy = aligned_zeros(rows.shape[1] * self._steps.n_slots).reshape(rows.shape[1], -1)
        policy[:, self._reached[1]] = rows.T
        return policy

    def random_rows(self) -> Array:
        """Return the probabilities of random play by `[reachable state, action]`."""
        allowed = self.legal | (not self._masked)
        return np.asarray(allowed / allowed.sum(axis=1, keepdims=True))

    def visits(self, player: Player) -> Array:
        """Return how many steps an episode of the policy `player` spends in each state, on average.

        Only the reachable states are listed, in the order of their indices.
        """
        horizon, (present, visits) = self.horizon, self._at_start()

        def sweep(total: Array, pairs: int = 1) -> Array:
            check_stop(self.stop)
            self._steps.advance(present, visits, 2 * pairs, player)
            return np.array([visits.sum()])  # It settles as the episodes end.

        if horizon != 1:
            settle(sweep, np.zeros(1), horizon and horizon // 2, 1.0, NO_DISCOUNT, self._stride)
        if horizon and horizon % 2:
            self._steps.advance(present, visits, 1, player)
        return np.asarray(visits[self._reached[1]])

    @functools.cached_property
    def _reached(self) -> tuple[Array, Array]:
        """The sorted indices of the reachable states, and their positions in the array of values.

        Following the distribution of random play finds them all.
        """
        present, visits = self._at_start()
        left, n_found = self.horizon or np.inf, 0
        while left > 0:
            check_stop(self.stop)
            self._steps.advance(present, visits, int(min(left, _STEPS_OF_SEARCH)), "random")
            before, n_found = n_found, int(np.count_nonzero(visits))
            if n_found == before:
                break
            np.sign(present, out=present)  # A long search would otherwise underflow.
            left -= _STEPS_OF_SEARCH
        slots = np.flatnonzero(visits)
        indices = self._steps.indices_of(slots)
        order = indices.argsort()
        return indices[order], slots[order]

    def _at_start(self) -> tuple[Array, Array]:
        """Return the distribution over states at an episode's start, and as many zeros.

        The zeros are for summing the time spent in each state. Both arrays are in the solver's
        order of states.
        """
        present, visits = aligned_zeros(2 * self._steps.n_slots).reshape(2, -1)
        present[self._steps.start] = 1
        return present, visits
