"""Eight floats that compiled code loads, adds, multiplies and stores as one vector.

numba vectorises only long loops, and many only with `fastmath`. These `Lanes` are LLVM's own
vectors, so even a run of eight values uses vector instructions, and every machine rounds alike.
Kernels combine them with `+` and `*`. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gridnoise_gym.kernels.jit import Array

WIDTH = 8
Lanes: TypeAlias = Any  # `WIDTH` floats. They exist only inside compiled code.
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    """numba's type for `Lanes`."""


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit code for a vector's address, given an array and a position as the first arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


def _is_flat(array: Any) -> bool:
    return bool(array.dtype == types.float64 and array.ndim == 1 and array.layout == "C")


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, first: Any) -> Any:
    """Read `array[first : first + WIDTH]` from a flat array of float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return (_LANES(array, types.int64), emit) if _is_flat(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, first: Any, lanes: Any) -> Any:
    """Write a vector of floats into `array[first : first + WIDTH]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return (types.void(array, types.int64, _LANES), emit) if _is_flat(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def spread(typing: Any, number: Any) -> Any:
    """Return a vector that has the same number in each of its lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.Constant(_VECTOR, None)
        for lane in range(WIDTH):
            lanes = builder.insert_element(lanes, arguments[0], ir.IntType(32)(lane))
        return lanes

    return _LANES(types.float64), emit


@intrinsic  # type: ignore[untyped-decorator]
def larger(typing: Any, first: Any, second: Any) -> Any:
    """Return the larger of two values in each lane. Neither may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _LANES(_LANES, _LANES), emit


def aligned_zeros(count: int) -> Array:
    """Return an array of zeros that begins on a cache line, so that vectors load quickly."""
    zeros = np.zeros(count + WIDTH)
    first = -zeros.__array_interface__["data"][0] // 8 % WIDTH
    return np.asarray(zeros[first : first + count])


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Let compiled code apply the Python operator `symbol` to two SIMD vectors of floats.

    `instruction` names the LLVM instruction that does the work.
    """
    type_callable(symbol)(lambda typing: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(symbol, _LanesType, _LanesType)(
        lambda context, builder, signature, arguments: getattr(builder, instruction)(*arguments)
    )


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
