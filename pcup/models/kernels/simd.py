"""A vector of 16 floats for Numba kernels, so that sums over edges stay in registers.

LLVM maps it to whatever the processor has: one AVX-512 register, two of AVX2 or four of NEON.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # Numba's stubs count the typing context among a call's arguments

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any):
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Of the element that the first two arguments, an array and a tuple of indices, name."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    at = [context.cast(builder, value, kind, types.intp) for value, kind in index]
    return cgutils.get_item_pointer(context, builder, array_type, array, at)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


@intrinsic
def filled(typing: Any, value: Any) -> Any:
    return vector(types.float32), lambda context, builder, signature, args: _splat(builder, args[0])


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """The 16 floats from `array[at]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, signature, args), _VECTOR.as_pointer()), align=4)

    return vector(array, at), emit


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Starts to fetch `array[at]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        number, address = (
            ir.IntType(32),
            builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t),
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])  # to read, into the nearest cache, as data

    return types.void(array, at), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), _VECTOR.as_pointer())
        builder.store(args[2], address, align=4)

    return types.void(array, at, value), emit


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    return vector(a, b), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return vector(a, b), emit


@intrinsic
def load_rows(typing: Any, matrix: Any, at: Any, like: Any) -> Any:
    """A vector from each of the rows from `matrix[at]` down. The tuple `like` gives their number at compile time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, signature, args)
        stride = builder.extract_value(context.make_array(matrix)(context, builder, args[0]).strides, 0)
        steps = [builder.mul(stride, stride.type(row)) for row in range(len(like))]
        rows = [builder.load(cgutils.pointer_add(builder, first, s, _VECTOR.as_pointer()), align=4) for s in steps]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(vector, len(like))(matrix, at, like), emit


@intrinsic
def add_product(typing: Any, array: Any, at: Any, rows: Any, start: Any) -> Any:
    """start + the sum of rows[f] times the f-th float from `array[at]` on, in two chains that overlap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, sums = _address(context, builder, signature, args), [args[3], None]
        for f, row in enumerate(cgutils.unpack_tuple(builder, args[2])):
            factor = _splat(builder, builder.load(builder.gep(first, [ir.IntType(32)(f)])))
            term = builder.fmul(factor, row, flags=["contract"])
            sums[f % 2] = term if sums[f % 2] is None else builder.fadd(sums[f % 2], term, flags=["contract"])
        return builder.fadd(*sums)

    return vector(array, at, rows, start), emit
