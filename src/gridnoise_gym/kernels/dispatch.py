"""Interfaces of compiled code: stubs that run what was registered for their first argument's type.

Tasks have one such interface, and learners another.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.extending import overload

from gridnoise_gym.core.checks import GridnoiseError, shown
from gridnoise_gym.kernels.cache import is_built_in
from gridnoise_gym.kernels.jit import CHECKED_OPTIONS, INLINE_OPTIONS, F
from gridnoise_gym.kernels.sources import note_implementation

# This maps each stub, and then each type of rules or of learner, to the function that is run.
implementations: dict[Callable[..., Any], dict[type, Callable[..., Any]]] = {}


def implements(stub: Callable[..., Any], rules_type: type) -> Callable[[F], F]:
    """Register the decorated function as the implementation of `stub` for `rules_type`.

    That type is the NamedTuple class of a task's rules or of a learner.
    """
    if stub not in implementations or not hasattr(rules_type, "_fields"):
        raise GridnoiseError(
            "implements takes a function of kernels.interface or learners and a NamedTuple class, "
            f"not {shown(stub)} and {shown(rules_type)}."
        )

    def register(function: F) -> F:
        if is_built_in(rules_type) and not is_built_in(function):
            raise GridnoiseError(
                f"The rules of {rules_type.__name__} are fixed. Give yours a type of its own."
            )
        implementations[stub][rules_type] = function
        note_implementation(rules_type, function)
        return function

    return register


def _with_attributes(value: Any) -> Any:
    """View a structured array as a recarray, and return any other value as it is.

    Python can then read the fields as attributes, as compiled code does.
    """
    is_records = isinstance(value, np.ndarray) and value.dtype.names
    return value.view(np.recarray) if is_records else value


def interface_stub(owner: str, default: F) -> F:
    """Turn `default` into a stub that runs the function registered for its first argument's type.

    `default` itself runs for types that have registered none. `owner` describes that argument in
    error messages.
    """

    @functools.wraps(default)
    def stub(rules: Any, *arguments: Any, **named: Any) -> Any:
        if not any(type(rules) in by_type for by_type in implementations.values()):
            raise GridnoiseError(f"{default.__name__} takes {owner}, not {shown(rules)}.")
        function = implementations[stub].get(type(rules), default)
        return function(rules._make(map(_with_attributes, rules)), *arguments, **named)

    def compile_with(options: dict[str, Any], built_in: bool) -> None:
        @overload(stub, jit_options=options, strict=False)  # type: ignore[untyped-decorator]
        def select(*arguments: Any) -> Callable[..., Any] | None:
            rules_type = arguments[0].instance_class
            if hasattr(rules_type, "before_compiling"):  # see `guards.Guard`
                rules_type.before_compiling()
            function = implementations[stub].get(rules_type, default)
            return function if is_built_in(function) == built_in else None

    implementations[stub] = {}
    compile_with(INLINE_OPTIONS, built_in=True)
    compile_with(CHECKED_OPTIONS, built_in=False)
    return cast(F, stub)
