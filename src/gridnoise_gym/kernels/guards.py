"""Guards, which wrap a user's rules or learner so that kernels check each of its answers.

Kernels trust what rules and learners return, and numba tells two NamedTuple classes apart only by
their names and fields. So each version of a user's code gets a guard class with a name of its own.
"""

import functools
import itertools
from collections import namedtuple
from collections.abc import Callable, Iterator
from typing import Any, cast

from numba.core.compiler_lock import global_compiler_lock

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.cache import is_built_in
from gridnoise_gym.kernels.dispatch import implements
from gridnoise_gym.kernels.jit import F, inline
from gridnoise_gym.kernels.snapshots import Snapshot, forget_compiled_functions, snapshot

_numbers = itertools.count(1)
_latest: dict[tuple[type, ...], type["Guard"]] = {}


class Guard(tuple[Any, int]):
    """The base of the guard classes, which are NamedTuples of `inner` and `n_states`."""

    inner: Any  # the user's rules or learner
    n_states: int  # 0 if the states have no index
    checks: dict[Callable[..., Any], Callable[..., Any]]  # the checking version of each stub
    if_stale: str  # the error message for code that was edited
    if_out_of_bounds: str  # the error message for a failed bounds check

    classes: tuple[type, ...]  # the classes of the NamedTuples in `inner`
    version: Snapshot

    @classmethod
    def is_current(cls) -> bool:
        """Return whether a user's code is unchanged since the class that wraps it was made.

        That class is a guard, which stands for one version of the user's rules or learner.
        """
        return cls.version == snapshot(cls.classes)

    @classmethod
    def before_compiling(cls) -> None:
        """Raise if a user's code has been edited since the class that wraps it was made.

        That class is a guard, which stands for one version of the user's rules or learner. Kernels
        compile one by one, and all those of one guard class must see the same code.
        """
        if not cls.is_current():
            raise GridnoiseError(cls.if_stale)

    def __reduce__(self) -> tuple[Any, ...]:
        return cast(Guard, type(self).__bases__[0]).around, tuple(self)

    @classmethod
    def around(cls, inner: Any, n_states: int = 0) -> Any:
        """Wrap a user's rules or learner in a guard, through which kernels check its answers.

        Each version of the user's code gets a guard class of its own. Built-in rules and learners
        are returned as they are.
        """
        if is_built_in(type(inner)):
            return inner
        classes = tuple(dict.fromkeys(_classes_in(inner)))
        with global_compiler_lock:
            if classes not in _latest or not _latest[classes].is_current():
                _latest[classes] = _new_guard_class(cls, classes)
            return cast(Any, _latest[classes])(inner, n_states)


def explaining(kernel: F, guarded: Any) -> F:
    """Wrap a kernel so that an IndexError in a user's code becomes an error that explains it.

    `guarded` is the rules or the learner that the kernel runs. If that is built in, the kernel is
    returned as it is.
    """

    @functools.wraps(kernel)
    def call(*arguments: Any) -> Any:
        try:
            return kernel(*arguments)
        except IndexError as error:
            raise GridnoiseError(guarded.if_out_of_bounds) from error

    return cast(F, call) if isinstance(guarded, Guard) else kernel


@inline
def whole(value: Any) -> int:
    """Convert the result of a user's function to an int, or to -1 if it returned None."""
    return -1 if value is None else int(value)


def _classes_in(value: Any) -> Iterator[type]:
    if isinstance(value, tuple):
        if hasattr(value, "_fields"):
            yield type(value)
        for item in value:
            yield from _classes_in(item)


def _new_guard_class(base: type[Guard], classes: tuple[type, ...]) -> type[Guard]:
    name = f"{classes[0].__name__}Guard{next(_numbers)}"
    fields = namedtuple(name, ["inner", "n_states"])  # type: ignore[misc]
    # The class belongs to the user's module, which keeps its kernels out of the disk cache.
    own = {"__module__": classes[0].__module__, "classes": classes, "version": snapshot(classes)}
    guard: type[Guard] = type(name, (base, fields), own)
    forget_compiled_functions()
    for stub, check in base.checks.items():
        implements(stub, guard)(check)
    return guard
