"""Repeating a sweep over all states, for a horizon or until the values converge."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.kernels.jit import Array

TOLERANCE = 1e-9  # relative to the largest value, or to `LARGEST_SCALE` if that is less
LARGEST_SCALE = 1e3  # so that one huge penalty does not loosen the tolerance of all values
_ROUNDING = 4e-15
_MAX_SWEEPS = 2_000_000
ADVICE = "Give a horizon, or a lower discount."
NO_DISCOUNT = "This figure is undiscounted: give a horizon."

# While a board is being solved: what to tell of its progress, and the share of each `settle`.
_board_progress: ContextVar[tuple[Callable[[float], object], float] | None] = ContextVar(
    "board_progress", default=None
)


class UnsettledError(GridnoiseError):
    """The error for values that exist only with a time limit or a lower discount."""


class Course(NamedTuple):
    """Where the episodes of a policy go.

    Attributes:
        visits: How many steps an episode takes from each state, each weighted by its discount.
        left: The probability that the horizon cuts an episode off in each state.
        last_weight: The discount's weight at that moment.
    """

    visits: Array
    left: Array
    last_weight: float


@contextlib.contextmanager
def sweeps_count_as(
    advance: Callable[[float], object], amount: float, n_solves: int
) -> Iterator[None]:
    """Report the calling thread's solver sweeps to the progress callback `advance`, inside `with`.

    A progress bar then moves even while one slow board is solved. The reports add up to `amount` at
    the end. `n_solves` is about how many runs of value iteration there will be.
    """
    left = amount

    def advance_within(share: float) -> None:
        nonlocal left
        advance(share := min(share, left))
        left -= share

    token = _board_progress.set((advance_within, amount / n_solves))
    try:
        yield
    finally:
        _board_progress.reset(token)
    advance(left)


def _counting(horizon: int | None, stride: int) -> Iterator[tuple[int, int]]:
    """Split the sweeps of a solve into strides, and show their progress if they are slow.

    Yield the length of each stride, and the count of sweeps that are done after it.

    Outside `sweeps_count_as`, only the main thread shows a bar.
    """
    last, board = horizon or _MAX_SWEEPS, _board_progress.get()
    with progress_bar("Sweeps", horizon) as advance:
        for done in range(0, last, stride):
            count = min(stride, last - done)
            yield count, done + count
            if board:
                board[0](board[1] * count / last)
            elif threading.current_thread() is threading.main_thread():
                advance(count)


def settle(
    sweep: Callable[..., Array],
    values: Array,
    horizon: int | None,
    discount: float,
    advice: str = ADVICE,
    stride: int = 1,
) -> Array:
    """Apply `sweep` to `values` `horizon` times, or until they converge, and return the result.

    No sweep changes the values by more than the one before. So the last change bounds what the
    remaining sweeps could do, and once that is within `TOLERANCE` they are left out. That is
    tested after every `stride` sweeps. Above 1, it needs a `sweep(values, count)` that does many.
    """
    patience, earlier_change = max(len(values), 20_000), np.inf
    for count, done in _counting(horizon, stride):
        if count > 1:
            values = sweep(values, count - 1)
        before, values = values, sweep(values)
        changes = values - before
        change = np.abs(changes, out=changes).max()
        to_come = np.inf if horizon is None else horizon - done
        if discount < 1:
            to_come = min(to_come, discount / (1 - discount))
        # The values' own scale is worth finding only if it can decide that they have settled.
        scale = LARGEST_SCALE
        if horizon is None or change * to_come <= TOLERANCE * scale:
            scale = min(max(values.max(), -values.min()), LARGEST_SCALE)
        if change == 0 or change * to_come <= TOLERANCE * scale:
            return values
        if horizon is None and (changes <= _ROUNDING * np.maximum(np.abs(values), scale)).all():
            return values
        del changes  # On a large board, a second such array would add to the peak of memory.
        if horizon is None and discount == 1 and done % patience < count:
            if change > earlier_change * (1 - 1e-9):
                break
            earlier_change = change
    raise UnsettledError(
        "Without a time limit this does not settle: some episodes never end, or take too long. "
        + advice
    )
