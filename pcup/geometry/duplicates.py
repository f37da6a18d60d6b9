"""Finding duplicates among points."""

import numpy as np

from pcup.geometry.jit import kernel

RESOLUTION = 2.0**-80  # points that differ by less are one point: their squared distances would underflow


def first_occurrences(xyz: np.ndarray) -> np.ndarray:
    """[N] mask of the finite points that no earlier row repeats."""
    steps = np.rint(np.ascontiguousarray(xyz, np.float64) / RESOLUTION) + 0.0  # adding zero turns -0.0 into 0.0
    first = np.empty(len(xyz), bool)
    _mark_first(steps.view(np.uint64), np.full(2 << len(xyz).bit_length(), -1), first)
    return first


@kernel
def _mark_first(bits: np.ndarray, table: np.ndarray, first: np.ndarray) -> None:
    """`table` is a hash table of rows, at most half full."""
    mask = np.uint64(len(table) - 1)
    for i in range(len(bits)):
        key = np.uint64(0)
        for axis in range(3):
            key ^= bits[i, axis]
            key = (key ^ (key >> np.uint64(32))) * np.uint64(0x2545F4914F6CDD1D)
            key ^= key >> np.uint64(29)
        j = table[key & mask]
        while j >= 0 and (bits[i, 0] != bits[j, 0] or bits[i, 1] != bits[j, 1] or bits[i, 2] != bits[j, 2]):
            key += np.uint64(1)
            j = table[key & mask]
        first[i] = j < 0
        if j < 0:
            table[key & mask] = i
