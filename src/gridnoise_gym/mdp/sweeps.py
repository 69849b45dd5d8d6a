"""Repeating a sweep over all states, for a horizon or until the values converge."""

import threading
import time
from collections.abc import Callable, Iterator

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from gridnoise_gym.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array

TOLERANCE = 1e-9  # relative to the largest value, or to `LARGEST_SCALE` if that is less
LARGEST_SCALE = 1e3  # so that one huge penalty does not loosen the tolerance of all values
_ROUNDING = 4e-15
_MAX_SWEEPS = 2_000_000
QUIET_SECONDS = 2.0
ADVICE = "Give a horizon, or a lower discount."


def _counting(horizon: int | None) -> Iterator[int]:
    """Count sweeps from 1, and show a progress bar in a terminal or notebook if they are slow."""
    numbers = iter(range(1, (horizon or _MAX_SWEEPS) + 1))
    deadline = time.monotonic() + QUIET_SECONDS
    may_show = threading.current_thread() is threading.main_thread()
    for done in numbers:
        yield done
        if may_show and time.monotonic() > deadline:
            break
    else:
        return
    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    columns = "Sweeps", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=hidden) as progress:
        bar = progress.add_task("", total=horizon)
        for done in numbers:
            progress.update(bar, completed=done)
            yield done


def settle(
    sweep: Callable[[Array], Array],
    values: Array,
    horizon: int | None,
    discount: float,
    advice: str = ADVICE,
) -> Array:
    """Return `values` after `horizon` sweeps, or earlier once they have converged.

    No sweep changes the values by more than the one before. So the last change bounds what the
    remaining sweeps could do, and once that is within `TOLERANCE` they are left out.
    """
    patience, earlier_change = max(len(values), 20_000), np.inf
    for done in _counting(horizon):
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
