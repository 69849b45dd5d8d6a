"""Reading and checking the transition tables that a user gives."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array

_SUM_TOLERANCE = 1e-6  # float32 probabilities pass, and so does 1 - 0.8 - 0.2, which is below 0


class Transitions(NamedTuple):
    """Every outcome of an MDP. Each array is by `[outcome]`, sorted by `rows`."""

    n_states: int
    n_actions: int
    rows: Array  # state * n_actions + action
    probabilities: Array
    successors: Array
    rewards: Array
    terminated: Array

    def name(self, row: int) -> str:
        """Return the state and the action of a row in words, for an error message."""
        return "state {}, action {}".format(*divmod(row, self.n_actions))

    def check(self) -> None:
        """Raise unless every row is a distribution over states, with finite rewards."""
        is_state = (self.successors >= 0) & (self.successors < self.n_states)
        for what, values, good in (
            ("a probability", self.probabilities, self.probabilities >= -_SUM_TOLERANCE),
            ("a reward", self.rewards, np.isfinite(self.rewards)),
            ("a next state", self.successors, is_state),
        ):
            if not good.all():
                bad = good.argmin()
                raise GridnoiseError(
                    f"The row of {self.name(self.rows[bad])} has {what} of {values[bad]}."
                )
        sums = np.bincount(self.rows, self.probabilities, self.n_states * self.n_actions)
        if len(bad_rows := np.flatnonzero(np.abs(sums - 1) > _SUM_TOLERANCE)):
            raise GridnoiseError(
                f"The row of {self.name(bad_rows[0])} sums to {sums[bad_rows[0]]:.9g}, not to 1."
            )


def numbers(name: str, value: object, *shapes: tuple[int, ...]) -> Array:
    """Return `value` as an array of floats, which must have one of `shapes` if any are given."""
    try:
        array = np.asarray(value, float)
    except (ValueError, TypeError):
        raise GridnoiseError(
            f"{name} must be an array of numbers, not {checks.shown(value)}."
        ) from None
    if shapes and array.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise GridnoiseError(f"{name} must have the shape {wanted}, not {array.shape}.")
    return array


def state_set(name: str, value: Any, n_states: int) -> Array:
    """Return a boolean mask `[state]`, given either such a mask or a list of states."""
    if np.ndim(value) == 1 and len(value) and np.asarray(value).dtype == bool:
        return np.asarray(numbers(name, value, (n_states,)) != 0)
    members = np.zeros(n_states, bool)
    for state in value if np.iterable(value) else [value]:
        index = checks.integer(f"A state in {name}", state, 0, n_states - 1)
        if members[index]:
            raise GridnoiseError(
                f"{name} lists state {index} twice. For a flag per state, use booleans."
            )
        members[index] = True
    return members


def from_toy_text(table: Any, n_states: int, n_actions: int, legal: Array) -> Transitions:
    """Read `P[state][action]`, lists of `(probability, next state, reward, terminated)`."""
    entries = []
    for row in range(n_states * n_actions):
        state, action = divmod(row, n_actions)
        try:
            entries += [
                (row, float(p), checks.integer("", successor, -(2**63)), float(reward), bool(ends))
                for p, successor, reward, ends in table[state][action]
            ]
        except (LookupError, TypeError, ValueError) as error:
            if isinstance(error, LookupError) and not legal[state, action]:
                continue
            raise GridnoiseError(
                f"The row of state {state}, action {action} is missing, or is not a list of "
                "(probability, next state, reward, terminated)."
            ) from None
    columns = np.array(entries, "i8, f8, i8, f8, ?")
    return Transitions(n_states, n_actions, *(columns[f"f{k}"] for k in range(5)))


def subset(outcomes: Transitions, keep: Array) -> Transitions:
    """Return the outcomes that `keep` selects, as a mask or as positions."""
    return Transitions(*outcomes[:2], *(column[keep] for column in outcomes[2:]))


def staying(outcomes: Transitions, rows: Array, reward: float, terminated: bool) -> Transitions:
    """Return the outcomes with each of `rows` replaced by a self-loop that pays `reward`."""
    size = len(rows)
    loops = rows, np.ones(size), rows // outcomes.n_actions, np.full(size, float(reward))
    others = subset(outcomes, ~np.isin(outcomes.rows, rows))
    columns = zip(others[2:], (*loops, np.full(size, terminated)), strict=True)
    joined = Transitions(*outcomes[:2], *map(np.concatenate, columns))
    return subset(joined, np.argsort(joined.rows, kind="stable"))


def absorbing(outcomes: Transitions, ends: Array) -> Transitions:
    """Return the outcomes with the states in the mask `ends` made absorbing, with no reward."""
    return staying(outcomes, np.flatnonzero(ends.repeat(outcomes.n_actions)), 0, True)


def legal_actions(masks: object, n_states: int, n_actions: int) -> Array:
    """Return a user's action masks as booleans `[state, action]`. None makes all legal."""
    shape = n_states, n_actions
    return np.ones(shape, bool) if masks is None else numbers("action_masks", masks, shape) != 0


def with_illegal_rows(outcomes: Transitions, legal: Array) -> tuple[Transitions, Array]:
    """Give each illegal action without a row a self-loop that pays the lowest reward, at most 0.

    Returns the outcomes, and the rows that were filled in.
    """
    sums = np.bincount(outcomes.rows, np.abs(outcomes.probabilities), legal.size)
    rows = np.flatnonzero((sums == 0) & ~legal.ravel())
    least = outcomes.rewards[np.isfinite(outcomes.rewards)].min(initial=0)
    return staying(outcomes, rows, least, False), rows


def _ongoing(outcomes: Transitions, start: Array) -> Array:
    """Return a mask `[state]` of where an episode can be before it has ended."""
    n, going = outcomes.n_states, subset(outcomes, ~outcomes.terminated)
    firsts = np.flatnonzero(start)
    sources = np.concatenate([going.rows // going.n_actions, np.full(len(firsts), n)])
    edges = np.ones(len(sources)), (sources, np.concatenate([going.successors, firsts]))
    found = csgraph.breadth_first_order(sparse.csr_array(edges, shape=(n + 1, n + 1)), n)[0]
    return np.isin(np.arange(n), found)


def ends_as_states(outcomes: Transitions, start: Array) -> tuple[Transitions, Array, Array, Array]:
    """Make termination a property of states, where the table gives it for each outcome.

    A table may end an episode on a state where others go on. Such outcomes lead to an added state.
    Return the outcomes, masks of the ongoing and terminal states, and those the added one replaces.
    """
    ongoing = _ongoing(outcomes, start)
    ambiguous = outcomes.terminated & ongoing[outcomes.successors]
    played = ongoing[outcomes.rows // outcomes.n_actions]
    replaced = np.unique(outcomes.successors[ambiguous & played])
    if len(replaced):
        successors = np.where(ambiguous, outcomes.n_states, outcomes.successors)
        outcomes = outcomes._replace(n_states=outcomes.n_states + 1, successors=successors)
        ongoing = np.append(ongoing, False)
    ends = (
        np.isin(np.arange(outcomes.n_states), outcomes.successors[outcomes.terminated]) & ~ongoing
    )
    return absorbing(outcomes, ends), ongoing, ends, replaced


def start_probabilities(start: Any, n_states: int) -> Array:
    """Return the start distribution `[state]`, given either that or a single state."""
    if np.ndim(start) == 0:
        return state_set("start", [start], n_states).astype(float)
    probabilities = numbers("start", start, (n_states,))
    if not (
        (probabilities >= -_SUM_TOLERANCE).all() and abs(probabilities.sum() - 1) <= _SUM_TOLERANCE
    ):
        raise GridnoiseError("start must be a state, or probabilities of the states that sum to 1.")
    return probabilities.clip(0)
