"""One agent's tables, which are an array or a tuple of arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridnoise_gym import learners
from gridnoise_gym.core import checks
from gridnoise_gym.kernels.cache import is_built_in
from gridnoise_gym.kernels.jit import Array

LearnerTables = Array | tuple[Array, ...]


def arrays_of(tables: LearnerTables) -> list[Array]:
    """Return an agent's tables as a list of arrays, whether they are one array or a tuple."""
    return list(tables) if isinstance(tables, tuple) else [tables]


def each(function: Callable[[Array], Array], tables: LearnerTables) -> Any:
    """Apply `function` to each array, and return the results in the structure of `tables`."""
    if not isinstance(tables, tuple):
        return function(tables)
    return getattr(tables, "_make", tuple)(map(function, tables))


def first_tables(learner: Any, n_states: int, n_actions: int) -> LearnerTables:
    """Create an untrained agent's tables with the learner's `new_tables`, and check them.

    The arrays are copied, so that none shares memory with another.
    """
    tables = learners.new_tables(learner, n_states, n_actions)
    arrays = arrays_of(tables)
    if not arrays or not all(
        isinstance(array, np.ndarray) and array.ndim and array.dtype.kind in "biuf"
        for array in arrays
    ):
        raise checks.GridnoiseError(
            "new_tables must return an array of numbers, or a tuple of such arrays; not "
            f"{checks.shown(tables)}. Keep a single number in an array of length 1."
        )
    if not is_built_in(type(learner)):
        again = arrays_of(learners.new_tables(learner, n_states, n_actions))
        if not all(
            np.array_equal(*pair, equal_nan=True) for pair in zip(arrays, again, strict=True)
        ):
            raise checks.GridnoiseError(
                "new_tables gives other tables at each call, which no seed controls. All agents "
                "start from the same ones, and draw from the stream in update."
            )
    copied: LearnerTables = each(lambda array: np.array(array, order="C"), tables)
    return copied


def corners(tables: LearnerTables, smaller: Sequence[Array]) -> list[Array]:
    """Return a view of the first rows and columns of each of an agent's tables.

    Each view has the shape of the array at the same position in `smaller`.
    """
    pairs = zip(arrays_of(tables), smaller, strict=True)
    return [table[tuple(map(slice, small.shape))] for table, small in pairs]


def filled(tables: LearnerTables, smaller: Sequence[Array]) -> Any:
    """Copy the `smaller` arrays into the leading corners of `tables`, and return `tables`."""
    for corner, small in zip(corners(tables, smaller), smaller, strict=True):
        corner[...] = small
    return tables


def can_grow(learner: Any, n_actions: int) -> bool:
    """Return whether a learner's tables can grow as states are met.

    That holds if its new tables for more states begin with its new tables for fewer.
    """
    fewer, more = (first_tables(learner, n_states, n_actions) for n_states in (8, 16))
    pairs = zip(corners(more, arrays_of(fewer)), arrays_of(fewer), strict=True)
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
