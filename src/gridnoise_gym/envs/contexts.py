"""Changing the contexts of many envs at once, without a Python object for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import as_number, checked_field


def changed(contexts: Array, changes: Mapping[str, Any], which: Array | None = None) -> Array:
    """Return a copy of `CONTEXT` records, with `changes` checked and applied where `which` is true.

    Each change is one value, or a sequence with a value for every record.
    """
    result = contexts.copy()
    for name, value in changes.items():
        column = _column(name, value, len(contexts))
        np.copyto(result[name], column, where=True if which is None else which, casting="unsafe")
    clashes = result[(result["distribution"] == weights.POISSON) & (result["std"] != 0)]
    if len(clashes):
        weights.unpack(clashes[0])  # `Noise` raises the error
    weights.derive(result)
    return result


def _column(name: str, value: Any, size: int) -> Any:
    if not isinstance(value, list | tuple | range) and getattr(value, "ndim", 0) == 0:
        return _stored(name, value)
    if len(value) != size or getattr(value, "ndim", 1) != 1:
        raise checks.GridnoiseError(
            f"{name} must be one value, or one for each of the {size} envs, "
            f"not {checks.shown(value)}."
        )
    if hasattr(value, "dtype") and (array := np.asarray(value)).dtype.kind in "iuf":
        # All the numbers are valid if their extremes are. A NaN counts as both extremes.
        _stored(name, array.min())
        _stored(name, array.max())
        return array + 0  # -0.0 becomes 0.0
    return [_stored(name, item) for item in value]


def _stored(name: str, value: object) -> Any:
    return as_number(name, checked_field(name, value))
