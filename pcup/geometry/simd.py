"""A vector of 16 floats for Numba kernels, so that sums over edges stay in registers.

LLVM maps it to whatever the processor has: one AVX-512 register, two of AVX2 or four of NEON.
NumPy has no bfloat16, so an array of int16 stands for such numbers, and one of int32 for pairs of them.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from pcup.geometry.jit import intrinsic

WIDTH = 16
VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_BITS, _HALVES = ir.VectorType(ir.IntType(32), WIDTH), ir.VectorType(ir.IntType(16), WIDTH)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any):
        super().__init__(manager, numba_type, VECTOR)


def address_of(context: Any, builder: Any, kinds: Any, args: Any) -> Any:
    """Of the element that the first two arguments, an array and a tuple of indices, name."""
    array_type, index_type = kinds[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    at = [context.cast(builder, value, kind, types.intp) for value, kind in index]
    return cgutils.get_item_pointer(context, builder, array_type, array, at)


def row_addresses(context: Any, builder: Any, kinds: Any, args: Any, rows: int, kind: Any = VECTOR) -> list[Any]:
    """Pointers to a `kind` at that element, and at those under it in the following rows."""
    first = address_of(context, builder, kinds, args)
    stride = builder.extract_value(context.make_array(kinds[0])(context, builder, args[0]).strides, 0)
    steps = [builder.mul(stride, stride.type(row)) for row in range(rows)]
    return [cgutils.pointer_add(builder, first, step, kind.as_pointer()) for step in steps]


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(VECTOR, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def broadcast(builder: Any, address: Any) -> Any:
    """The 32 bits there, in every lane."""
    return _splat(builder, builder.load(builder.bitcast(address, ir.FloatType().as_pointer())))


def dot_pairs(builder: Any, start: Any, a: Any, b: Any) -> Any:
    """In each lane, `start` plus the dot product of two pairs of bfloat16. Only AVX512-BF16 has this."""
    binding.initialize_native_asmparser()  # LLVM's own name for the instruction needs a type that llvmlite lacks
    return builder.asm(ir.FunctionType(VECTOR, [VECTOR] * 3), "vdpbf16ps $3, $2, $0", "=v,0,v,v", [start, a, b], False)


@intrinsic
def filled(typing: Any, value: Any) -> Any:
    return vector(types.float32), lambda context, builder, signature, args: _splat(builder, args[0])


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """The 16 floats from `array[at]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature.args, args)
        if array.dtype != types.int16:
            return builder.load(builder.bitcast(address, VECTOR.as_pointer()), align=4)
        halves = builder.load(builder.bitcast(address, _HALVES.as_pointer()), align=2)
        return builder.bitcast(builder.shl(builder.zext(halves, _BITS), _BITS([16] * WIDTH)), VECTOR)

    return vector(array, at), emit


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Starts to fetch `array[at]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        number, address = (
            ir.IntType(32),
            builder.bitcast(address_of(context, builder, signature.args, args), cgutils.voidptr_t),
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])  # to read, into the nearest cache, as data

    return types.void(array, at), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, stored = address_of(context, builder, signature.args, args), args[2]
        if array.dtype == types.int16:
            rounded = builder.add(builder.bitcast(stored, _BITS), _BITS([0x8000] * WIDTH))
            stored = builder.trunc(builder.lshr(rounded, _BITS([16] * WIDTH)), _HALVES)
        builder.store(stored, builder.bitcast(address, stored.type.as_pointer()), align=2)

    return types.void(array, at, value), emit


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    return vector(a, b), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def subtract(typing: Any, a: Any, b: Any) -> Any:
    return vector(a, b), lambda context, builder, signature, args: builder.fsub(*args)


@intrinsic
def multiply(typing: Any, a: Any, b: Any) -> Any:
    return vector(a, b), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def total(typing: Any, a: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for step in (8, 4, 2, 1):
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, _BITS([n ^ step for n in range(WIDTH)])))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(a), emit


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return vector(a, b), emit


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """b where a is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return vector(a, b), emit


@intrinsic
def where_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return vector(a, b, then, otherwise), emit


@intrinsic
def tagged(typing: Any, a: Any, tag: Any) -> Any:
    """With a number below 256 in place of each float's lowest bits, so that it goes along when they are sorted."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tags = builder.bitcast(_splat(builder, builder.bitcast(args[1], ir.FloatType())), _BITS)
        kept = builder.and_(builder.bitcast(args[0], _BITS), _BITS([~255] * WIDTH))
        return builder.bitcast(builder.or_(kept, tags), VECTOR)

    return vector(a, types.int32), emit


@intrinsic
def load_rows(typing: Any, matrix: Any, at: Any, like: Any) -> Any:
    """A vector from each of the rows from `matrix[at]` down. The tuple `like` gives their number at compile time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [builder.load(at, align=4) for at in row_addresses(context, builder, signature.args, args, len(like))]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(vector, len(like))(matrix, at, like), emit


@intrinsic
def store_columns(typing: Any, table: Any, corner: Any, out: Any, at: Any, like: Any) -> Any:
    """Copies 8 columns of a table of 32-bit words, from `table[corner]` on, to 8 successive rows from `out[at]` on.

    The tuple `like` gives the number of words in those rows, a power of two, at compile time.
    """
    words, row = len(like), ir.VectorType(ir.IntType(32), 8)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = [builder.load(at, align=4) for at in row_addresses(context, builder, signature.args, args, words, row)]
        while len(rows) > 1:  # each round zips the first half with the second
            half, size = len(rows) // 2, rows[0].type.count
            zipped = ir.VectorType(ir.IntType(32), 2 * size)([n // 2 + n % 2 * size for n in range(2 * size)])
            rows = [builder.shuffle_vector(a, b, zipped) for a, b in zip(rows[:half], rows[half:], strict=True)]
        place = address_of(context, builder, signature.args[2:], args[2:])
        builder.store(rows[0], builder.bitcast(place, rows[0].type.as_pointer()), align=4)

    return types.void(table, corner, out, at, like), emit


@intrinsic
def add_product(typing: Any, array: Any, at: Any, rows: Any, start: Any) -> Any:
    """start + the sum of rows[f] times the f-th float from `array[at]` on, in two chains that overlap.

    Where the array holds pairs of bfloat16, so must the rows.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, sums = address_of(context, builder, signature.args, args), [args[3], None]
        for f, row in enumerate(cgutils.unpack_tuple(builder, args[2])):
            factor, before = broadcast(builder, builder.gep(first, [ir.IntType(32)(f)])), sums[f % 2]
            if array.dtype == types.int32:
                sums[f % 2] = dot_pairs(builder, before or VECTOR(None), factor, row)
            else:
                term = builder.fmul(factor, row, flags=["contract"])
                sums[f % 2] = term if before is None else builder.fadd(before, term, flags=["contract"])
        return builder.fadd(*sums)

    return vector(array, at, rows, start), emit
