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
    """The error for bad input. Its message names the input and says what would be right."""


class LayoutError(GridnoiseError):
    """The error for a layout that cannot be read or played."""


class TooLargeError(GridnoiseError):
    """The error for a task with too many states for what was asked of it."""


class MissingExtraError(GridnoiseError, ImportError):
    """The error for an optional dependency that is not installed."""


class UnknownArgumentError(GridnoiseError, TypeError):
    """The error for an argument that an env does not take.

    It is also a TypeError, because libraries that probe for arguments catch that.
    """


class LayoutWarning(UserWarning):
    """The warning for a layout that can be played, but probably not as its author meant."""


def shown(value: object) -> str:
    """Format a value for an error message: short, and without NumPy's type names."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length()} bits"
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def suggestion(word: object, known: Iterable[str]) -> str:
    """Write the end of an error message about an unknown `word`.

    It suggests the nearest known name, and then lists all of them.
    """
    names = list(known)
    by_lower, typed = {name.lower(): name for name in names}, str(word).lower()
    swapped = [name for name in by_lower if sorted(name) == sorted(typed)]
    nearest = swapped or difflib.get_close_matches(typed, by_lower, n=1)
    guess = f"Did you mean {by_lower[nearest[0]]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}."


def number(name: str, value: object, low: float, high: float) -> float:
    """Return `value` as a float, or raise unless it is a number from `low` to `high`."""
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= value <= high:  # type: ignore[operator]
        raise GridnoiseError(
            f"{name} must be a number from {low:g} to {high:g}, not {shown(value)}."
        )
    return float(value) + 0.0  # -0.0 becomes 0.0


def integer(name: str, value: object, low: int, high: int = 2**63 - 1) -> int:
    """Return `value` as an int, or raise unless it is a whole number from `low` to `high`."""
    if type(value) is int and low <= value <= high:
        return value
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise _not_whole(name, value, low, high)
    return int(value)


def _not_whole(name: str, value: object, low: int, high: int) -> GridnoiseError:
    return GridnoiseError(
        f"{name} must be a whole number from {low} to {high}, not {shown(value)}."
    )


def whole_steps(value: object) -> int:
    """Check `total_timesteps` and return it as an int. A whole float such as `1e5` is accepted."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return integer("total_timesteps", value, 0)


def numbers_within(name: str, value: Any, low: float, high: float, *lengths: int) -> list[float]:
    """Return `value` as a flat list of floats, or raise unless all are from `low` to `high`.

    If any `lengths` are given, the list must have one of them.
    """
    array = np.array(value if np.iterable(value) else [], object)
    is_table = sum(length > 1 for length in array.shape) > 1
    items = [] if is_table and not lengths else array.ravel().tolist()
    if not items or (lengths and len(items) not in lengths):
        wanted = " or ".join(map(str, lengths)) or "some"
        raise GridnoiseError(f"{name} must be a list of {wanted} numbers, not {shown(value)}.")
    return [number(f"{name}[{k}]", item, low, high) for k, item in enumerate(items)]


def indices(name: str, value: Any, count: int) -> np.ndarray[Any, Any]:
    """Return `value` as an array, or raise unless it lists whole numbers in `range(count)`."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.empty(0, object)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise GridnoiseError(f"{name} must be a list of whole numbers, not {shown(value)}.")
    is_bad = (array < 0) | (array >= count)
    if is_bad.any():
        first = is_bad.argmax()
        raise _not_whole(f"{name}[{first}]", array[first], 0, count - 1)
    return array.astype(np.int64)


def flag(name: str, value: object) -> bool:
    """Return `value` as a bool, or raise if it is neither True nor False."""
    value = _scalar(value)
    if not isinstance(value, bool):
        raise GridnoiseError(f"{name} must be true or false, not {shown(value)}.")
    return value


def choice(name: str, value: object, known: Collection[str]) -> str:
    """Return `value` as a string, or raise with a suggestion unless it is one of `known`."""
    if not isinstance(value, str) or value not in known:
        raise GridnoiseError(f"{name} cannot be {shown(value)}. {suggestion(value, known)}")
    return str(value)


def mapping(name: str, value: Any, example: str) -> dict[Any, Any]:
    """Return `value` as a dict, or raise an error that shows `example` if it is not a mapping."""
    if not hasattr(value, "keys"):
        raise GridnoiseError(f"{name} must be a dict such as {example}, not {shown(value)}.")
    return dict(value)


def known_keys(what: str, given: Iterable[object], known: Collection[str]) -> None:
    """Raise for the first key in `given` that is not `known`.

    `what` names the kind of key in the message, as in "Unknown argument".
    """
    for key in given:
        if key not in known:
            raise GridnoiseError(f"Unknown {what} {shown(key)}. {suggestion(key, known)}")


def settings_of(kind: Callable[..., T], given: dict[str, Any]) -> T:
    """Build an agent's settings as `kind(**given)`, with a clear error for an unknown setting."""
    known_keys("agent setting", given, inspect.signature(kind).parameters)
    return kind(**given)


def known_arguments(given: Iterable[object], known: Collection[str]) -> None:
    """Raise for the first of an env's `given` arguments that is not `known`.

    The message repeats Python's own words for this mistake, because TorchRL looks for them.
    """
    for key in given:
        if key not in known:
            raise UnknownArgumentError(
                f"Unknown argument {shown(key)}. {suggestion(key, known)} "
                f"(The env got an unexpected keyword argument {shown(key)}.)"
            )


def imported(name: str, path: str) -> Any:
    """Import what a `"module"` or `"module:attribute"` path names, or raise a clear error."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        message = f"{name}: cannot import {path!r}: {error}."
        if isinstance(error, ModuleNotFoundError):
            message += " Install it, or add its folder to PYTHONPATH."
        raise GridnoiseError(message) from None


def _scalar(value: Any) -> Any:
    is_numpy = isinstance(value, np.generic | np.ndarray)
    return value.item() if is_numpy and value.ndim == 0 else value
