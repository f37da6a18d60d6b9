"""A tile of a matrix product that stays in registers: 8 rows of one to three vectors, as a flat tuple."""

from typing import Any

from numba import types
from numba.core import cgutils

from pcup.geometry.jit import intrinsic
from pcup.geometry.simd import broadcast, dot_pairs, row_addresses, vector

ROWS = 8


def _places(context: Any, builder: Any, kinds: Any, args: Any, rows: int, vectors: int) -> list[Any]:
    """The addresses of so many vectors in so many rows, from the element that the first two arguments name."""
    starts = row_addresses(context, builder, kinds, args, rows)
    return [cgutils.gep(builder, start, n) for start in starts for n in range(vectors)]


@intrinsic
def tile_of(typing: Any, array: Any, at: Any, like: Any) -> Any:
    """Each row is the floats from `array[at]` on. The tuple `like` gives its number of vectors at compile time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row = [builder.load(place, align=4) for place in _places(context, builder, signature.args, args, 1, len(like))]
        return context.make_tuple(builder, signature.return_type, row * ROWS)

    return types.UniTuple(vector, ROWS * len(like))(array, at, like), emit


@intrinsic
def add_pairs(typing: Any, column: Any, top: Any, weights: Any, at: Any, tile: Any) -> Any:
    """Adds the products of the 8 pairs from `column[top]` down with the pairs from `weights[at]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors, sums = len(tile) // ROWS, iter(cgutils.unpack_tuple(builder, args[4]))
        row = [builder.load(p, align=4) for p in _places(context, builder, signature.args[2:], args[2:], 1, vectors)]
        factors = (broadcast(builder, place) for place in _places(context, builder, signature.args, args, ROWS, 1))
        added = [dot_pairs(builder, next(sums), factor, weight) for factor in factors for weight in row]
        return context.make_tuple(builder, tile, added)

    return tile(column, top, weights, at, tile), emit


@intrinsic
def spill(typing: Any, array: Any, at: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        places = _places(context, builder, signature.args, args, ROWS, len(tile) // ROWS)
        for value, place in zip(cgutils.unpack_tuple(builder, args[2]), places, strict=True):
            builder.store(value, place, align=4)

    return types.void(array, at, tile), emit
