"""Memory for kernels: aligned arrays, arrays on the stack, raw copies and pinned arguments."""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gridnoise_gym.kernels.jit import Array, short_kernel

_CACHE_LINE = 64


def aligned(array: Array) -> Array:
    """Copy an array to the start of a cache line, so that no short row lies across two lines."""
    memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    copy = memory[-memory.ctypes.data % _CACHE_LINE :][: array.nbytes].view(array.dtype)
    copy.reshape(array.shape)[...] = array
    return copy.reshape(array.shape)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def on_stack(typing_context: Any, size: Any, dtype: Any) -> Any:
    """Allocate an array of a constant size on the stack. Only compiled code can call this, and the
    array lasts until the calling function returns.

    The compiler knows that such an array overlaps nothing, so it vectorises loops over several.
    """
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = types.Array(dtype.instance_type, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = context.get_data_type(dtype.instance_type)
        length, width = (
            context.get_constant(types.intp, number)
            for number in (size.literal_value, context.get_abi_sizeof(item))
        )
        array = context.make_array(kind)(context, builder)
        data = cgutils.alloca_once(builder, item, size=size.literal_value)
        layout = {"shape": [length], "strides": [width], "itemsize": width}
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(size, dtype), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_bytes(typing_context: Any, target: Any, to: Any, source: Any, at: Any, count: Any) -> Any:
    """Copy `count` bytes from offset `at` of `source` to offset `to` of `target`.

    Both are contiguous arrays of bytes. Only compiled code can call this, and nothing is checked.
    """
    if not all(each.layout == "C" and each.dtype.bitwidth == 8 for each in (target, source)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(number: int) -> Any:
            array = context.make_array(signature.args[number])(context, builder, arguments[number])
            return builder.gep(array.data, [arguments[number + 1]])

        cgutils.raw_memcpy(builder, address(0), address(2), arguments[4], ir.IntType(64)(1))
        return context.get_dummy_value()

    return types.none(target, types.intp, source, types.intp, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def row_of_each(typing_context: Any, arrays: Any, row: Any) -> Any:
    """Return `arrays[row]` for one array, or a tuple with that row of each array in a tuple.

    Only compiled code can call this, and nothing is checked.
    """
    is_tuple = isinstance(arrays, types.BaseTuple)
    wholes = list(arrays) if is_tuple else [arrays]
    rows = [whole.copy(ndim=whole.ndim - 1) for whole in wholes]
    cls = getattr(arrays, "instance_class", None)
    kind = types.BaseTuple.from_types(rows, cls) if is_tuple else rows[0]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[0]) if is_tuple else arguments[:1]
        found = [
            context.get_function(operator.getitem, part(whole, row))(builder, [value, arguments[1]])
            for part, whole, value in zip(rows, wholes, given, strict=True)
        ]
        return context.make_tuple(builder, kind, found) if is_tuple else found[0]

    return kind(arrays, row), generate


@intrinsic  # type: ignore[untyped-decorator]
def unpin(typing_context: Any, kind: Any, address: Any) -> Any:
    """Load a tuple of kernel arguments that was stored in memory ahead of the call.

    `kind` gives the tuple's type, and `address` says where it lies. Only compiled code can call
    this.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(arguments[1], pointer), align=8)

    return kind.instance_type(kind, address), generate


@intrinsic  # type: ignore[untyped-decorator]
def _size_of(typing_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.intp, context.get_abi_sizeof(arguments[0].type))

    return types.intp(values), generate


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing_context: Any, values: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, place = arguments
        builder.store(value, builder.inttoptr(place, value.type.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.none(values, address), generate


@short_kernel
def _pin(values: Any, address: int, room: int) -> int:
    """Write `values` at `address` in numba's native layout, if they fit in `room` bytes.

    Return the number of bytes that they need.
    """
    size: int = _size_of(values)
    if size <= room:
        _store(values, address)
    return size


class Pinned:
    """A tuple of arguments that is converted for kernels once, and then read from its `address`.

    numba takes each array apart at each call, which for a single env costs several times the step.
    A pinned tuple pays that cost only once.

    The address is valid while this object lives. The arrays in it are the caller's own, not copies.
    It must not be copied or pickled.
    """

    def __init__(self, *values: Any) -> None:
        self.values, self.kind = values, numba.typeof(values)
        pin: Any = _pin
        write = pin.compile((self.kind, types.intp, types.intp))
        self._memory: Array = np.empty(write(values, 0, 0) // 8 + 1, np.int64)
        self.address = self._memory.ctypes.data
        write(values, self.address, self._memory.nbytes)

    def __reduce__(self) -> Any:
        raise TypeError("A copy of a Pinned would point into the original's arrays.")
