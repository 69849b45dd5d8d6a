"""Repeating a sweep over all states, for a horizon or until the values converge."""

import threading
from collections.abc import Callable, Iterator

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.kernels.jit import Array

TOLERANCE = 1e-9  # relative to the largest value, or to `LARGEST_SCALE` if that is less
LARGEST_SCALE = 1e3  # so that one huge penalty does not loosen the tolerance of all values
_ROUNDING = 4e-15
_MAX_SWEEPS = 2_000_000
ADVICE = "Give a horizon, or a lower discount."


def _counting(horizon: int | None, stride: int) -> Iterator[tuple[int, int]]:
    """Yield each stride's sweeps and the total after it. On the main thread, show slow progress."""
    may_show = threading.current_thread() is threading.main_thread()
    last = horizon or _MAX_SWEEPS
    with progress_bar("Sweeps", horizon) as advance:
        for done in range(0, last, stride):
            yield (count := min(stride, last - done)), done + count
            if may_show:
                advance(count)


def settle(
    sweep: Callable[..., Array],
    values: Array,
    horizon: int | None,
    discount: float,
    advice: str = ADVICE,
    stride: int = 1,
) -> Array:
    """Return `values` after `horizon` sweeps, or earlier once they have converged.

    No sweep changes the values by more than the one before. So the last change bounds what the
    remaining sweeps could do, and once that is within `TOLERANCE` they are left out. That is
    tested after every `stride` sweeps. Above 1, it needs a `sweep(values, count)` that does many.
    """
    patience, earlier_change = max(len(values), 20_000), np.inf
    for count, done in _counting(horizon, stride):
        if count > 1:
            values = sweep(values, count - 1)
        before, values = values, sweep(values)
        changes, sizes = np.abs(values - before), np.abs(values)
        change, scale = changes.max(), min(sizes.max(), LARGEST_SCALE)
        to_come = np.inf if horizon is None else horizon - done
        if discount < 1:
            to_come = min(to_come, discount / (1 - discount))
        if change == 0 or change * to_come <= TOLERANCE * scale:
            return values
        if horizon is None and (changes <= _ROUNDING * np.maximum(sizes, scale)).all():
            return values
        if horizon is None and discount == 1 and done % patience == 0:
            if change > earlier_change * (1 - 1e-9):
                break
            earlier_change = change
    raise GridnoiseError(
        "Without a time limit this does not settle: some episodes never end, or take too long. "
        + advice
    )
