"""An MDP in the forms that other tools read."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gridnoise_gym.core.checks import TooLargeError
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.dynamics import Dynamics

ToyText = dict[int, dict[int, list[tuple[float, int, float, bool]]]]

_CHUNK_ENTRIES = 2**19
# Peak bytes for each entry: a sparse matrix both in chunks and joined, or a tuple with its numbers.
_SPARSE_BYTES, _TUPLE_BYTES = 32, 170


def in_chunks(n_rows: int, row_length: int) -> Iterator[slice]:
    """Yield slices of rows that are small enough to hold in memory at once."""
    size = max(1, _CHUNK_ENTRIES // row_length)
    return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))


def _row_chunks(dynamics: Dynamics) -> Iterator[tuple[slice, sparse.csr_array]]:
    row_length = dynamics.n_targets if dynamics.is_noisy else 1
    for chunk in in_chunks(dynamics.clean.legal.size, row_length):
        pairs = np.divmod(np.arange(chunk.start, chunk.stop), dynamics.clean.n_actions)
        yield chunk, dynamics.rows(*pairs)


def _check_size(dynamics: Dynamics, entry_bytes: int, budget: int) -> None:
    clean = dynamics.clean
    noisy_rows = int(clean.playing.sum()) * clean.n_actions if dynamics.is_noisy else 0
    entries = clean.transitions.nnz + noisy_rows * dynamics.n_targets
    if entries * entry_bytes > budget:
        raise TooLargeError(
            f"This export could take {entries * entry_bytes / 2**20:,.0f} MB, more than the "
            f"memory_budget of {budget / 2**20:,.0f} MB. Raise it in MDP.from_env, or use row(), "
            "solve() and evaluate(), which stay within it."
        )


def to_sparse(dynamics: Dynamics, budget: int) -> sparse.csr_array:
    """Return all transitions as a sparse matrix, or raise if it may exceed `budget` bytes."""
    _check_size(dynamics, _SPARSE_BYTES, budget)
    matrix = sparse.vstack([rows for _, rows in _row_chunks(dynamics)], format="csr")
    matrix.sum_duplicates()
    return matrix


def to_dense(dynamics: Dynamics) -> Array:
    """Return all transition probabilities as an array `[state, action, next state]`."""
    n_actions, n_states = dynamics.clean.legal.shape
    dense = np.zeros((n_states * n_actions, n_states))
    for chunk, rows in _row_chunks(dynamics):
        rows.toarray(out=dense[chunk])
    return dense.reshape(n_states, n_actions, n_states)


def to_toy_text(dynamics: Dynamics, budget: int, slips: bool) -> ToyText:
    """Return all transitions as Gymnasium's toy-text table `P[state][action]`.

    Raise if the table may exceed `budget` bytes.
    """
    _check_size(dynamics, _TUPLE_BYTES * (dynamics.clean.n_actions if slips else 1), budget)
    clean, table = dynamics.clean, dynamics.clean.task.rules

    def entries(
        chances: Array, successors: Array, rewards: Array
    ) -> list[tuple[float, int, float, bool]]:
        columns = chances, successors, rewards, ~clean.playing[successors]
        return list(zip(*(column[chances > 0].tolist() for column in columns), strict=True))

    result: ToyText = {}
    actions = np.arange(clean.n_actions)
    for state in range(clean.n_states):
        states, items = np.full_like(actions, state), table.items[state]
        jumps = dynamics.dense.on_host(dynamics.dense.rows(states, actions))
        result[state] = {action: [] for action in range(clean.n_actions)}
        shares = dynamics.shares(states, actions)
        for taken, chosen in np.argwhere(shares).tolist():
            row, share = state * clean.n_actions + taken, shares[taken, chosen]
            span = slice(table.firsts[row], table.firsts[row + 1])
            chances = share * clean.probabilities[span] * dynamics.stay[taken, state]
            landings = dynamics.landings[items], dynamics.landing_rewards[items]
            result[state][chosen] += entries(chances, table.successors[span], table.rewards[span])
            result[state][chosen] += entries(share * jumps[taken], *landings)
    return result
