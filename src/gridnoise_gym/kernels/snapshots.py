"""Snapshots of what numba freezes into a user's code: its functions and the globals they read.

numba compiles once for each type, and never looks at a function or a global again. Comparing two
snapshots tells whether code compiled earlier is stale, as it is after a notebook cell is edited.
"""

import dis
import random
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.cache import is_built_in
from gridnoise_gym.kernels.dispatch import implementations
from gridnoise_gym.kernels.jit import users_helpers

Snapshot = tuple[Any, ...]

_GENERATORS = np.random.RandomState, np.random.Generator, random.Random


def snapshot(classes: tuple[type, ...]) -> Snapshot:
    """Record the user's functions for these classes and the globals that they read, so that a later
    edit can be detected.

    Raise if a function draws random numbers that no seed controls.
    """
    seen: set[Any] = set()
    return tuple(
        _frozen(by_type.get(cls), seen) for by_type in implementations.values() for cls in classes
    )


def forget_compiled_functions() -> None:
    """Make numba compile the stubs and users' helpers again when it next meets them."""
    context = cpu_target.typing_context
    with global_compiler_lock:
        context.refresh()
        for function in (*implementations, *users_helpers):
            for template in context.resolve_value_type(function).templates:
                template._impl_cache.clear()


def _frozen(value: Any, seen: set[Any]) -> Any:
    """Return a comparable record of `value`, following tuples and what users' functions read.

    Two records are equal only if compiled code would see the same value.
    """
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return type(value), *(_frozen(item, seen) for item in value)
    if isinstance(value, int | float | complex | str | np.generic):
        return type(value), repr(value)
    function = getattr(value, "py_func", value)  # This unwraps a helper made by `numba.njit`.
    if isinstance(function, FunctionType) and not is_built_in(function) and function not in seen:
        seen.add(function)
        is_library = str(function.__module__).partition(".")[0] in ("numpy", "numba")
        used = () if is_library else tuple(_values_read_by(function))
        if any(isinstance(getattr(each, "__self__", each), _GENERATORS) for each in used):
            raise GridnoiseError(
                f"The function {function.__name__} draws from np.random or random, which no seed "
                "controls and the solver cannot see. Use choose(stream, ...) in a task, and "
                "uniform(stream) or below(stream, n) in a learner."
            )
        return function, _frozen(used, seen)
    return id(value), value  # holding the value keeps its id from being used again


def _values_read_by(function: FunctionType) -> Iterator[Any]:
    yield from function.__defaults__ or ()
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    names = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        value = None
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                value = names.get(instruction.argval)
                yield value
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                is_module = isinstance(value, ModuleType)
                value = getattr(value, instruction.argval, None) if is_module else None
                yield value
    yield function.__code__
