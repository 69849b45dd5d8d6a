"""Reading an MDP's arrays in our layout, pymdptoolbox's or QuantEcon's."""

from typing import Any

import numpy as np
from scipy import sparse

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.transitions import (
    Transitions,
    absorbing,
    legal_actions,
    numbers,
    state_set,
    subset,
)

ORDERS = ("state_first", "action_first")
_WHICH_ORDER = (
    "With as many actions as states, the shape does not show the order of the axes. Give "
    "order='state_first' for [state, action, next state], or order='action_first' for "
    "pymdptoolbox's [action, state, next state]."
)


def read_arrays(
    transitions: Any,
    rewards: Any,
    terminal: Any,
    masks: Any,
    order: str | None,
    pairs: tuple[Any, Any],
) -> tuple[Transitions, Array, bool]:
    """Read the arrays that a user gave to `from_arrays`.

    Return their outcomes, the legal `[state, action]`, and whether rewards are per action.

    `pairs` are QuantEcon's `s_indices` and `a_indices`. See `from_arrays` for the rest.
    """
    if order is not None:
        checks.choice("order", order, ORDERS)
    if pairs[0] is None and pairs[1] is None:
        matrix, action_first = _read_transitions(transitions, order)
        paid = _read_rewards(rewards, matrix.shape, action_first)
        # Symmetric transitions read the same in both orders, but the rewards may not.
        is_square = matrix.shape[0] == matrix.shape[1] ** 2
        if order is None and is_square and not (action_first or sparse.issparse(transitions)):
            swapped = _read_rewards(rewards, matrix.shape, True)
            if not np.array_equal(paid, swapped, equal_nan=True):
                raise GridnoiseError(_WHICH_ORDER)
    else:
        matrix, paid = _read_pairs(transitions, rewards, *pairs)
    n_states, n_actions = matrix.shape[1], matrix.shape[0] // matrix.shape[1]
    forbidden = np.asarray(np.isneginf(paid).all(axis=1))
    legal = legal_actions(masks, n_states, n_actions) & ~forbidden.reshape(n_states, n_actions)
    entries, ends = matrix.tocoo(), state_set("terminal", terminal, n_states)
    rows, successors = entries.row.astype(np.int64), entries.col
    by_action = paid.shape[1] == 1
    outcome_rewards = paid[rows, 0 if by_action else successors]
    outcomes = Transitions(
        n_states, n_actions, rows, entries.data, successors, outcome_rewards, ends[successors]
    )
    return absorbing(subset(outcomes, ~forbidden[rows]), ends), legal, by_action


def _is_matrix_list(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)
    return is_list and np.iterable(value) and any(map(sparse.issparse, value))


def _joined(name: str, matrices: Any) -> sparse.csr_array:
    """Interleave one matrix per action into one with the rows `state * n_actions + action`."""
    parts = [sparse.csr_array(each, dtype=float) for each in matrices]
    if any(part.shape != (parts[0].shape[0],) * 2 for part in parts):
        raise GridnoiseError(f"The matrices of {name} must all have the shape (states, states).")
    stacked = sparse.vstack(parts, format="csr")
    return stacked[np.arange(stacked.shape[0]).reshape(len(parts), -1).T.ravel()]


def _dense(name: str, value: Any) -> Array:
    """Convert `value` to floats, even if it is an object array with one matrix per action."""
    is_nested = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    return numbers(name, list(value) if is_nested else value)


def _read_transitions(value: Any, order: str | None) -> tuple[sparse.csr_array, bool]:
    """Read a user's transitions into a matrix `[state * n_actions + action, next state]`.

    Also return whether the user's first axis was that of the actions.
    """
    if _is_matrix_list(value):
        if order == "state_first":
            raise GridnoiseError("A list of sparse matrices has the order 'action_first'.")
        return _joined("transitions", value), True
    given = value if sparse.issparse(value) else _dense("transitions", value)
    shape = given.shape
    if sparse.issparse(given):
        if len(shape) == 2 and all(shape) and shape[0] % shape[1] == 0:
            matrix, n = sparse.csr_array(given, dtype=float), shape[1]
            if order != "action_first":
                return matrix, False
            return _joined("transitions", [matrix[k : k + n] for k in range(0, shape[0], n)]), True
    elif len(shape) == 3 and all(shape):
        fitting = [name for axis, name in enumerate(ORDERS) if shape[axis] == shape[2]]
        if order is None and len(fitting) == 2 and (given != given.swapaxes(0, 1)).any():
            raise GridnoiseError(_WHICH_ORDER)
        if fitting and order in (None, *fitting):
            action_first = (order or fitting[0]) == "action_first"
            rows = (given.swapaxes(0, 1) if action_first else given).reshape(-1, shape[2])
            return sparse.csr_array(rows), action_first
    raise GridnoiseError(
        "transitions must have the shape (states, actions, states), or with order='action_first' "
        f"(actions, states, states), or if sparse (states * actions, states); not {shape}."
    )


def _read_rewards(value: Any, shape: tuple[int, int], action_first: bool) -> Array:
    """Return rewards by `[row, next state]`, or `[row, 1]` if the next state does not matter."""
    n_states, n_actions = shape[1], shape[0] // shape[1]
    if _is_matrix_list(value):
        return numbers("rewards", _joined("rewards", value).toarray(), shape)
    whole = (n_actions, n_states, n_states) if action_first else (n_states, n_actions, n_states)
    given = value.toarray() if sparse.issparse(value) else _dense("rewards", value)
    paid = numbers("rewards", given, (n_states,), (n_states, n_actions), whole)
    if paid.ndim == 1:
        paid = paid.repeat(n_actions)
    return (paid.swapaxes(0, 1) if action_first and paid.ndim == 3 else paid).reshape(shape[0], -1)


def _read_pairs(
    transitions: Any, rewards: Any, s_indices: object, a_indices: object
) -> tuple[sparse.csr_array, Array]:
    """Read QuantEcon's form, with a row for each legal pair of a state and an action.

    Return the whole matrix of transitions, and the rewards `[row, 1]`.
    """
    given = transitions if sparse.issparse(transitions) else numbers("transitions", transitions)
    if given.ndim != 2 or not all(given.shape):
        raise GridnoiseError(
            f"With s_indices, transitions must have the shape (pairs, states), not {given.shape}."
        )
    n_pairs, n_states = given.shape
    states = checks.indices("s_indices", s_indices, n_states)
    actions = checks.indices("a_indices", a_indices, 2**31)
    if not len(states) == len(actions) == n_pairs:
        raise GridnoiseError(f"s_indices and a_indices must each name all {n_pairs} rows.")
    n_actions = int(actions.max()) + 1
    rows = states * n_actions + actions
    if len(np.unique(rows)) < n_pairs:
        raise GridnoiseError("s_indices and a_indices name a state and an action twice.")
    paid = np.full((n_states * n_actions, 1), -np.inf)
    paid[rows, 0] = numbers("rewards", rewards, (n_pairs,))
    entries = sparse.coo_array(given, dtype=float)
    placed = entries.data, (rows[entries.row], entries.col)
    return sparse.csr_array(placed, shape=(len(paid), n_states)), paid
