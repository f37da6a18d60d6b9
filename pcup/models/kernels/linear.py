"""A linear layer in bfloat16, for processors with AVX512-BF16.

oneDNN multiplies as fast. But this reads its input from several arrays, writes to memory that is used again, and has no
code to generate for each shape, and together those cost half as much as the products.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.jit import inlined, kernel
from pcup.geometry.simd import WIDTH, add, filled, load, maximum, store
from pcup.models.kernels import buffer, raw
from pcup.models.kernels.tile import ROWS, add_pairs, spill, tile_of

MOST_PARTS = 5
_NO_PART, _NO_RESIDUAL = np.empty((0, 0), np.int32), np.empty((0, 0), np.int16)


class Packed(NamedTuple):
    weight: np.ndarray  # [blocks, pairs of inputs, 16 to 48 outputs]
    bias: np.ndarray
    outputs: int


def pack(weight: Tensor, bias: Tensor | None, widths: Sequence[int]) -> Packed:
    """For an input that comes in parts of these widths."""
    outputs, extra = len(weight), -len(weight) % WIDTH
    parts = [F.pad(part, (0, part.shape[1] % 2, 0, extra)) for part in weight.split(list(widths), 1)]
    block = next(n * WIDTH for n in (3, 2, 1) if (outputs + extra) % (n * WIDTH) == 0)
    pairs = raw(torch.cat(parts, 1).bfloat16(), pairs=True)
    blocks = buffer(len(pairs) // block, pairs.shape[1], block).numpy()  # aligned
    blocks[:] = pairs.reshape(len(blocks), block, -1).swapaxes(1, 2).view(np.float32)
    return Packed(blocks, raw(F.pad(weight.new_zeros(outputs) if bias is None else bias, (0, extra)).float()), outputs)


def linear(parts: Sequence[Tensor], layer: Packed, relu: bool, residual: Tensor | None) -> Tensor:
    """[N, outputs] from up to five [N, width] parts: float32 if it is narrower than a vector, as a network's end is."""
    count, short = len(parts[0]), max(0, ROWS - len(parts[0]))

    def padded(part: Tensor, columns: int) -> Tensor:
        return (F.pad(part, (0, columns, 0, short)) if columns or short else part).bfloat16().contiguous()

    arrays = [raw(padded(part, part.shape[1] % 2), pairs=True) for part in parts]
    added = _NO_RESIDUAL if residual is None else raw(padded(residual, len(layer.bias) - layer.outputs))
    out = buffer(count + short, len(layer.bias), dtype=torch.float if layer.outputs < WIDTH else torch.bfloat16)
    arrays += [_NO_PART] * (MOST_PARTS - len(parts))
    _linear(tuple(arrays), layer.weight, layer.bias, np.float32(0 if relu else -np.inf), added, raw(out))
    return out if not short and layer.outputs == len(layer.bias) else out[:count, : layer.outputs]


@inlined
def _block(
    parts: tuple, row: int, weight: np.ndarray, block: int, bias: np.ndarray, like: tuple, out: np.ndarray
) -> None:
    sums, at = tile_of(bias, (block * len(like) * WIDTH,), like), 0
    for part in parts:
        for pair in range(part.shape[1]):
            sums = add_pairs(part, (row, pair), weight, (block, at + pair, 0), sums)
        at += part.shape[1]
    spill(out, (0, 0), sums)


@kernel
def _linear(
    parts: tuple, weight: np.ndarray, bias: np.ndarray, least: float, residual: np.ndarray, out: np.ndarray
) -> None:
    width = weight.shape[2]
    sums = np.empty((ROWS, width), np.float32)
    for first in range(0, len(out), ROWS):
        row = min(first, len(out) - ROWS)
        for block in range(len(weight)):
            if width == 3 * WIDTH:
                _block(parts, row, weight, block, bias, (0, 0, 0), sums)
            elif width == 2 * WIDTH:
                _block(parts, row, weight, block, bias, (0, 0), sums)
            else:
                _block(parts, row, weight, block, bias, (0,), sums)
            for i in range(ROWS):
                for c in range(0, width, WIDTH):
                    values = maximum(filled(least), load(sums, (i, c)))
                    if len(residual):
                        values = add(values, load(residual, (row + i, block * width + c)))
                    store(out, (row + i, block * width + c), values)
