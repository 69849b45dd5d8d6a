"""Finding the states that an episode can reach, and sweeping over only those in a kernel.

The sweeps serve every context whose step is a small sparse matrix: see `Dynamics.sparse_step`.
Each is a true sweep, as in `sweeps.settle`, so the time limit stays exact.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.dynamics import Dynamics
from gridnoise_gym.mdp.sweeps import settle

# A call takes enough sweeps to outweigh Python, and few enough to stop soon after they converge.
_SWEEPS_PER_CALL, _ENTRIES_PER_CALL = 32, 2**21
_LEAST_HORIZON = 30  # fewer sweeps take less time than finding and copying the reachable states


def suits(dynamics: Dynamics, horizon: int | None) -> bool:
    """Return whether compiled sweeps can solve an MDP, and would be faster than NumPy's."""
    return dynamics.is_sparse and horizon is not None and horizon >= _LEAST_HORIZON


class _Rows(NamedTuple):
    """A sparse matrix. Unsigned indices spare the kernel a test for negative ones."""

    firsts: Array
    columns: Array
    chances: Array

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "_Rows":
        return cls(matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data)


class _Options(NamedTuple):
    """What each state chooses from, by `[state, choice]`. A given policy is a single choice."""

    rows: Array  # the row that holds its step
    rewards: Array
    slips: Array  # the chance that a slip executes it
    no_slip: float


@kernel
def _search(step: _Rows, pools: _Rows, taken: Array, is_seen: Array, queue: Array, end: int) -> int:
    """Search breadth first from the nodes in `queue[:end]`, following only the actions `taken`.

    Each node that is found joins the queue. Return the queue's new length.
    """
    n_actions, n_states = taken.shape
    at = 0
    while at < end:
        node = queue[at]
        at += 1
        for action in range(n_actions if node < n_states else 1):
            if node < n_states and not taken[action, node]:
                continue
            rows = step if node < n_states else pools
            row = action * n_states + node if node < n_states else node - n_states
            for entry in range(rows.firsts[row], rows.firsts[row + 1]):
                after = rows.columns[entry]
                if rows.chances[entry] > 0 and not is_seen[after]:
                    is_seen[after], queue[end] = True, after
                    end += 1
    return end


@inline
def _multiply(rows: _Rows, values: Array, out: Array, first: int) -> None:
    for row in range(len(rows.firsts) - 1):
        total = 0.0
        for entry in range(rows.firsts[row], rows.firsts[row + 1]):
            total += rows.chances[entry] * values[rows.columns[entry]]
        out[np.uint64(first + row)] = total


@kernel
def _sweep(
    step: _Rows, pools: _Rows, choices: _Options, values: Array, ahead: Array, count: int
) -> None:
    """Apply `count` sweeps of value iteration to `values`, in place.

    `values` holds the states and then the pools of jumps. `ahead` is scratch space.
    """
    n_states, n_choices = choices.rows.shape
    for _ in range(count):
        _multiply(pools, values, values, n_states)
        _multiply(step, values, ahead, 0)
        if n_choices == 1:
            for state in range(n_states):
                values[state] = choices.rewards[state, 0] + ahead[choices.rows[state, 0]]
            continue
        for state in range(n_states):
            best, slipped = -np.inf, 0.0
            for choice in range(n_choices):
                later = ahead[choices.rows[state, choice]]
                best = max(best, choices.rewards[state, choice] + choices.no_slip * later)
                slipped += choices.slips[state, choice] * later
            values[state] = best + slipped


def reachable_nodes(dynamics: Dynamics, taken: Array, sources: Array) -> Array:
    """Return the sorted nodes of an MDP's graph that the states marked in `sources` lead to.

    A node is a state whose episode has not ended, or a pool, which stands for a jump that lands
    evenly on all targets. Only the actions `taken[action, state]` are followed.
    """
    clean, (step, pools) = dynamics.clean, dynamics.sparse_step
    is_seen, queue = np.zeros(step.shape[1], bool), np.empty(step.shape[1], np.int64)
    is_seen[: clean.n_states] = sources | ~clean.playing
    first = np.flatnonzero(sources & clean.playing)
    queue[: len(first)] = first
    taken = np.ascontiguousarray(taken)
    end = _search(_Rows.of(step), _Rows.of(pools), taken, is_seen, queue, len(first))
    return np.sort(queue[:end])


def reachable_states(dynamics: Dynamics) -> Array:
    """Return the indices of the states in which the allowed actions can let an episode act."""
    clean = dynamics.clean
    if dynamics.is_sparse:
        nodes = reachable_nodes(dynamics, dynamics.allowed, clean.start > 0)
        return np.asarray(nodes[nodes < clean.n_states])
    acting = dynamics.allowed & clean.playing
    reached = closure(clean.start > 0, lambda known: dynamics.advance(acting * known))
    return np.flatnonzero(reached & clean.playing)


def closure(states: Array, neighbours: Callable[[Array], Array]) -> Array:
    """Grow the boolean mask `states` by its neighbours until no state is added, and return it.

    `neighbours` maps a mask, as floats, to an array that is positive at the neighbouring states.
    """
    while (added := (neighbours(states.astype(float)) > 0) & ~states).any():
        states = states | added
    return states


class Reachable:
    """The playing states that the actions `taken[action, state]` can reach from some `sources`."""

    def __init__(self, dynamics: Dynamics, taken: Array, sources: Array) -> None:
        self._dynamics, clean = dynamics, dynamics.clean
        (step, pools), nodes = dynamics.sparse_step, reachable_nodes(dynamics, taken, sources)
        self._states = nodes[nodes < clean.n_states]
        self._taken = taken[:, self._states].T
        self._places, self._actions = self._taken.nonzero()  # of each row
        # Leaving out the columns of ended episodes is right, because their values are 0.
        self._step = step[self._actions * clean.n_states + self._states[self._places]][:, nodes]
        self._pools = pools[nodes[len(self._states) :] - clean.n_states][:, nodes]

    def best_values(self, horizon: int, discount: float) -> tuple[Array, Array]:
        """Run value iteration over the reachable states, for `horizon` steps with `discount`.

        Return the optimal values by `[state]` before the last sweep, and after it.
        """
        dynamics, states, taken = self._dynamics, self._states, self._taken
        rows = np.zeros(taken.shape, np.int64)
        rows[taken] = np.arange(len(self._places))
        rewards = np.where(taken, dynamics.rewards[:, states].T, -np.inf)
        choices = _Options(rows, rewards, dynamics.slips_to[:, states].T, 1 - dynamics.slip)
        return self._settle(self._step, choices, horizon, discount)

    def expected_sums(self, executed: Array, paid: Array, horizon: int, discount: float) -> Array:
        """Return each state's expected sum of the rewards `paid[state]` under a policy.

        The policy executes each action with the probability `executed[action, state]`.
        """
        states, n_rows = self._states, len(self._places)
        shares = executed[self._actions, states[self._places]]
        mixing = sparse.csr_array(
            (shares, (self._places, np.arange(n_rows))), (len(states), n_rows)
        )
        rows = np.arange(len(states))[:, None]
        choices = _Options(rows, paid[states, None], np.zeros(rows.shape), 1.0)
        return self._settle(mixing @ self._step, choices, horizon, discount)[1]

    def _settle(
        self, step: sparse.csr_array, choices: _Options, horizon: int, discount: float
    ) -> tuple[Array, Array]:
        n_states, found = len(self._states), np.zeros((2, self._dynamics.clean.n_states))
        if not n_states:
            return found[0], found[1]
        # With the rows in order of their length, the processor predicts where each one ends.
        order = np.argsort(np.diff(step.indptr), kind="stable")
        tables: Any = (
            _Rows.of(step[order] * discount),
            _Rows.of(self._pools),
            _Options(
                np.argsort(order).astype(np.uint32)[choices.rows],
                np.ascontiguousarray(choices.rewards),
                np.ascontiguousarray(choices.slips),
                float(choices.no_slip),
            ),
        )
        live, ahead, before = np.zeros(step.shape[1]), np.empty(step.shape[0]), np.zeros(n_states)

        def sweep(values: Array, count: int = 1) -> Array:
            check_stop(self._dynamics.stop)
            before[:] = live[:n_states] = values
            _sweep(*tables, live, ahead, count)  # type: ignore[call-arg]
            return live[:n_states].copy()

        stride = int(np.clip(_ENTRIES_PER_CALL // (step.nnz + 1), 1, _SWEEPS_PER_CALL))
        last = settle(sweep, np.zeros(n_states), horizon, discount, stride=stride)
        found[:, self._states] = before, last
        return found[0], found[1]
