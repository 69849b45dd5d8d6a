"""The decorators with which this package compiles a function: `inline` and `kernel`."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.extending import register_jitable

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.cache import cache_for, is_built_in

Array: TypeAlias = npt.NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array; compiled code reads `record.field`
F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime there is no reference counting, which would otherwise cost more than a
# step, and no allocation. There is no fastmath either: results are the same on every machine.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINE_OPTIONS = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
CHECKED_OPTIONS = INLINE_OPTIONS | {"boundscheck": True}  # for users' functions

users_helpers: set[Callable[..., Any]] = set()


def unrolled(count: int) -> Any:
    """Return a sequence whose `len` is `count`, for a kernel to loop over.

    Up to 8 it is a tuple, whose length compiled code sees as a constant, so the loop unrolls.
    """
    return (None,) * count if count <= 8 else np.empty(count, np.int8)


def inline(function: F) -> F:
    """Let compiled code call `function`. From Python it stays a plain function."""
    if is_built_in(function):
        return cast(F, register_jitable(**INLINE_OPTIONS)(function))
    users_helpers.add(function)
    return cast(F, register_jitable(**CHECKED_OPTIONS)(function))


def kernel(function: F) -> F:
    """Compile `function` for calls from Python: cached on disk, and releasing the GIL."""
    return _compiled(function, nogil=True)


def short_kernel(function: F) -> F:
    """Compile `function` for calls from Python: cached on disk, and holding the GIL.

    Use it for a call so short that releasing the GIL would cost more than it saves.
    """
    return _compiled(function, nogil=False)


def _compiled(function: F, nogil: bool) -> F:
    if numba.config.DISABLE_JIT:
        return cast(F, _refuse_to_interpret)
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    dispatcher._cache = cache_for(function)
    return cast(F, dispatcher)


def _refuse_to_interpret(*arguments: Any) -> NoReturn:
    raise GridnoiseError(
        "gridnoise-gym cannot run with NUMBA_DISABLE_JIT set, because its kernels use machine "
        "instructions that Python lacks. Unset it. To debug a task's rules, use check_task, or "
        "call them from Python."
    )


def specialise(compiled: F, *examples: Any) -> F:
    """Compile a kernel for exactly the types of `examples`, and return its direct entry point.

    Calling it skips numba's look-up by type, which takes longer than a step. Nothing checks the
    types of later arguments.
    """
    return cast(F, cast(Any, compiled).compile(tuple(map(numba.typeof, examples))))
