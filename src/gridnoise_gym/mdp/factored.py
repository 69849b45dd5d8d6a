"""Solving and evaluating with a task's factored sweeps, where it offers them."""

import functools
from collections.abc import Callable

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.lanes import aligned_zeros
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.sweeps import ADVICE, NO_DISCOUNT, Course, settle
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

    def finds_optimum(self, horizon: int | None, discount: float) -> bool:
        """Return whether some policy is sure to attain the best values that these sweeps find."""
        return horizon is not None or discount < 1 or not self._steps.can_put_off_penalties

    def expected_sum(self, player: Player, goal: Goal = "return", discount: float = 1.0) -> float:
        """Return the expected return of the policy `player` from the start of an episode.

        With another `goal`, return instead its chance to win or to finish.
        """
        horizon, advice = self.horizon, ADVICE if goal == "return" else NO_DISCOUNT
        if discount < _LEAST_DISCOUNT:
            horizon, discount = 1, 1.0
        values = self._swept(self._steps.sweeper(player, goal, discount), horizon, discount, advice)
        return float(values[self._steps.start]) / discount

    def values(self, player: Player, discount: float) -> Array:
        """Return the expected return of the policy `player` from each reachable state.

        Each has the whole horizon ahead.
        """
        steps, horizon = self._steps, self.horizon
        if discount < _LEAST_DISCOUNT:
            horizon, discount = 1, 1.0
        back_up = steps.sweeper(player, "return", discount)
        values = self._swept(back_up, horizon, discount)
        if horizon and steps.first_odd < steps.n_slots:  # The odd steps' slots are a sweep behind.
            longer = self._swept(back_up, horizon + 1, discount)
            values[steps.first_odd :] = longer[steps.first_odd :]
        return np.asarray(values[self._reached[1]] / discount)

    def best_q(self, discount: float) -> Array:
        """Return the optimal values by `[reachable state, action]`, as if there were no horizon.

        An action that is not allowed has minus infinity.
        """
        steps, slots, legal = self._steps, self._reached[1], self.legal
        best = aligned_zeros(steps.n_slots)
        if discount < _LEAST_DISCOUNT:
            discount = 1.0
        else:
            best = self._swept(steps.sweeper("best", "return", discount), None, discount)
        q, values, n_actions = np.empty(legal.shape), aligned_zeros(steps.n_slots), len(legal.T)
        always = aligned_zeros(n_actions * steps.n_slots).reshape(n_actions, -1)
        for action in range(n_actions):
            always[:] = np.arange(n_actions)[:, None] == action
            back_up = steps.sweeper(always, "return", discount)
            for n_steps, rows in (1, slots < steps.first_odd), (2, slots >= steps.first_odd):
                values[:] = best
                back_up(values, n_steps)
                q[rows, action] = values[slots[rows]] / discount
        return np.where(legal | (not self._masked), q, -np.inf)

    def _swept(
        self,
        back_up: Callable[[Array, int], None],
        horizon: int | None,
        discount: float,
        advice: str = ADVICE,
    ) -> Array:
        """Sweep `horizon` times from values of 0, or until they settle, and return the values."""

        def sweep(values: Array, pairs: int = 1) -> Array:
            check_stop(self.stop)
            after = second if values is first else first
            after[:] = values
            back_up(after, 2 * pairs)
            return after

        first, second = aligned_zeros(self._steps.n_slots), aligned_zeros(self._steps.n_slots)
        if horizon and horizon % 2:
            back_up(first, 1)
        if horizon == 1:
            return first
        return settle(sweep, first, horizon and horizon // 2, discount**2, advice, self._stride)

    @property
    def reachable(self) -> Array:
        """The indices of the states in which an episode can act, in rising order."""
        return self._reached[0]

    @property
    def start(self) -> Array:
        """The probability that an episode starts in each reachable state."""
        return np.asarray(self._reached[1] == self._steps.start, float)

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

    def course(self, player: Player, discount: float) -> Course:
        """Return where the episodes of the policy `player` go, by reachable state."""
        steps, horizon, weight, length = self._steps, self.horizon, 1.0, 0.0
        present, visits = self._at_start()

        def advance(n_steps: int) -> None:
            # A discount needs each step's share alone, so it allows at most two steps at once.
            nonlocal weight, length
            first, added = present.copy(), aligned_zeros(steps.n_slots)
            steps.advance(present, added, n_steps, player)
            if steps.first_odd < steps.n_slots:  # The step before has left its shares behind.
                even, odd = np.split(present, [steps.first_odd])
                (even if n_steps % 2 else odd).fill(0)
            visits[:] += weight * (first + discount * (added - first))
            length += float(added.sum()) * (1 if horizon else weight)
            weight *= discount**n_steps

        def sweep(total: Array, pairs: int = 1) -> Array:
            check_stop(self.stop)
            for n_steps in [2 * pairs] if discount == 1 else [2] * pairs:
                advance(n_steps)
            return np.array([length])  # It settles as the episodes end.

        if horizon != 1:
            settle(sweep, np.zeros(1), horizon and horizon // 2, 1.0, NO_DISCOUNT, self._stride)
        if horizon and horizon % 2:
            advance(1)
        slots = self._reached[1]
        return Course(visits[slots], present[slots], weight)

    @functools.cached_property
    def _reached(self) -> tuple[Array, Array]:
        """The sorted indices of the reachable states, and their positions in the array of values.

        Following the distribution of random play finds them all. The horizon does not cut that
        short, because a state's value has the whole horizon ahead.
        """
        present, visits = self._at_start()
        n_found = 0
        while True:
            check_stop(self.stop)
            self._steps.advance(present, visits, _STEPS_OF_SEARCH, "random")
            before, n_found = n_found, int(np.count_nonzero(visits))
            if n_found == before:
                break
            np.sign(present, out=present)  # A long search would otherwise underflow.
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
