"""The package's errors, and the checks that turn bad input into them."""

import difflib
import inspect
import numbers
import pkgutil
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class GridnoiseError(ValueError):
    """Bad input. The message names it and says what would be right."""


class LayoutError(GridnoiseError):
    """A layout that cannot be read or played."""


class TooLargeError(GridnoiseError):
    """A task with too many states for what was asked of it."""


class MissingExtraError(GridnoiseError, ImportError):
    """An optional dependency that is not installed."""


class UnknownArgumentError(GridnoiseError, TypeError):
    """An argument that an env does not take. Libraries that probe for arguments catch TypeError."""


class LayoutWarning(UserWarning):
    """A layout that can be played, but probably not as its author meant."""


def shown(value: object) -> str:
    """A value as an error message quotes it: short, and without NumPy's type names."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length()} bits"
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def suggestion(word: object, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, and all of them."""
    names = list(known)
    by_lower, typed = {name.lower(): name for name in names}, str(word).lower()
    swapped = [name for name in by_lower if sorted(name) == sorted(typed)]
    nearest = swapped or difflib.get_close_matches(typed, by_lower, n=1)
    guess = f"Did you mean {by_lower[nearest[0]]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}."


def number(name: str, value: Any, low: float, high: float) -> float:
    """`value` as a float in `[low, high]`."""
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= value <= high:  # type: ignore[operator]
        raise GridnoiseError(
            f"{name} must be a number from {low:g} to {high:g}, not {shown(value)}."
        )
    return float(value) + 0.0  # -0.0 becomes 0.0


def integer(name: str, value: Any, low: int, high: int = 2**63 - 1) -> int:
    """`value` as an int in `[low, high]`."""
    if type(value) is int and low <= value <= high:
        return value
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise GridnoiseError(
            f"{name} must be a whole number from {low} to {high}, not {shown(value)}."
        )
    return int(value)


def whole_steps(value: Any) -> int:
    """`total_timesteps` as an int. People write it as `1e5` too."""
    is_whole = isinstance(value, float) and value.is_integer()
    return integer("total_timesteps", int(value) if is_whole else value, 0)


def numbers_within(name: str, value: Any, low: float, high: float, *lengths: int) -> list[float]:
    """`value` as a flat list of floats in `[low, high]`, of one of `lengths` if any are given."""
    array = np.array(value if np.iterable(value) else [], object)
    is_table = sum(length > 1 for length in array.shape) > 1
    items = [] if is_table and not lengths else array.ravel().tolist()
    if not items or (lengths and len(items) not in lengths):
        wanted = " or ".join(map(str, lengths)) or "some"
        raise GridnoiseError(f"{name} must be a list of {wanted} numbers, not {shown(value)}.")
    return [number(f"{name}[{k}]", item, low, high) for k, item in enumerate(items)]


def indices(name: str, value: Any, count: int) -> np.ndarray[Any, Any]:
    """`value` as an array of whole numbers from 0 to `count - 1`."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.empty(0, object)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise GridnoiseError(f"{name} must be a list of whole numbers, not {shown(value)}.")
    for bad in np.flatnonzero((array < 0) | (array >= count))[:1]:
        integer(f"{name}[{bad}]", array[bad], 0, count - 1)
    return array.astype(np.int64)


def flag(name: str, value: Any) -> bool:
    """`value` as a bool."""
    value = _scalar(value)
    if not isinstance(value, bool):
        raise GridnoiseError(f"{name} must be true or false, not {shown(value)}.")
    return value


def choice(name: str, value: Any, known: Collection[str]) -> str:
    """`value` as one of the `known` strings."""
    if not isinstance(value, str) or value not in known:
        raise GridnoiseError(f"{name} cannot be {shown(value)}. {suggestion(value, known)}")
    return str(value)


def mapping(name: str, value: Any, example: str) -> dict[Any, Any]:
    """`value` as a dict. `example` shows one."""
    if not hasattr(value, "keys"):
        raise GridnoiseError(f"{name} must be a dict such as {example}, not {shown(value)}.")
    return dict(value)


def known_keys(what: str, given: Iterable[Any], known: Collection[str]) -> None:
    """Refuse the first of `given` that is not `known`. `what` reads as in "Unknown argument"."""
    for key in given:
        if key not in known:
            raise GridnoiseError(f"Unknown {what} {shown(key)}. {suggestion(key, known)}")


def settings_of(kind: Callable[..., T], given: dict[str, Any]) -> T:
    """`kind(**given)`, with a clear error for a name that it does not take."""
    known_keys("agent setting", given, inspect.signature(kind).parameters)
    return kind(**given)


def known_arguments(given: Iterable[Any], known: Collection[str]) -> None:
    """`known_keys` for the arguments of an env. TorchRL looks for Python's own words."""
    for key in given:
        if key not in known:
            raise UnknownArgumentError(
                f"Unknown argument {shown(key)}. {suggestion(key, known)} "
                f"(The env got an unexpected keyword argument {shown(key)}.)"
            )


def imported(name: str, path: str) -> Any:
    """What `"module"` or `"module:attribute"` stands for."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        hint = " Install it, or add its folder to PYTHONPATH." * isinstance(
            error, ModuleNotFoundError
        )
        raise GridnoiseError(f"{name}: cannot import {path!r}: {error}.{hint}") from None


def _scalar(value: Any) -> Any:
    is_numpy = isinstance(value, np.generic | np.ndarray)
    return value.item() if is_numpy and value.ndim == 0 else value
