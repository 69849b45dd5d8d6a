"""Writing a square of a board as planes of 0 and 1.

It is written in vector instructions, which numba does not find by itself.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def plane_writer(side: int, values: tuple[int, ...]) -> Any:
    """Build a compiled function that writes a square of a board as planes of 0 and 1, one for each
    of `values`. Compiled code calls it as `write(board, corner, width, out)`.

    `board` has a byte for each cell, in rows of `width`, and the square starts at the cell
    `corner`. `out` is of bytes or floats. Both are contiguous, and no index is ever checked.
    """
    byte, index = ir.IntType(8), ir.IntType(32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def vector_at(number: int, offset: Any, length: int) -> Any:
            array = context.make_array(signature.args[number])(context, builder, arguments[number])
            kind = ir.VectorType(context.get_data_type(signature.args[number].dtype), length)
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        def pick(first: Any, second: Any, places: list[int]) -> Any:
            return builder.shuffle_vector(first, second, ir.VectorType(index, len(places))(places))

        _, corner, width, _ = arguments
        area = side * side
        cells = ir.VectorType(byte, area)(None)
        for row in range(side):
            start = builder.add(corner, builder.mul(width, width.type(row)))
            loaded = builder.load(vector_at(0, start, side), align=1)
            repeated = pick(loaded, loaded, [place % side for place in range(area)])
            cells = pick(cells, repeated, [k + area * (k // side == row) for k in range(area)])
        convert = (
            builder.uitofp if isinstance(signature.args[3].dtype, types.Float) else builder.zext
        )
        for plane, value in enumerate(values):
            holds = builder.icmp_unsigned("==", cells, cells.type([value] * area))
            target = vector_at(3, index(plane * area), area)
            builder.store(convert(holds, target.type.pointee), target, align=1)
        return context.get_dummy_value()

    def write(typing_context: Any, board: Any, corner: Any, width: Any, out: Any) -> Any:
        if board.dtype != types.uint8 or not board.layout == out.layout == "C":
            return None
        return types.none(board, types.intp, types.intp, out), generate

    return intrinsic(write)
