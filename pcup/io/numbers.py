"""Choosing number types that lose nothing."""

import numpy as np
from numpy.typing import DTypeLike

from pcup.io.lazy import every

CHUNK = 1 << 15  # rows at a time: few enough to stay in the cache
EXACT_IN_FLOAT64 = 2**53

# Rounding that moves points by less than this share of the cloud's extent is far below any scan's spacing.
HARMLESS_ROUNDING = 1e-6


def fits(values: np.ndarray, dtype: DTypeLike) -> bool:
    """Whether every value survives the type."""
    if values.dtype == dtype:
        return True
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(values), CHUNK):
            part = values[start : start + CHUNK]
            cast = part.astype(dtype)
            # Equality alone would miss a negative number wrapping round into an unsigned type and back.
            same = (cast.astype(part.dtype) == part) & ((cast < 0) == (part < 0))
            if not same.all() and not (same | (np.isnan(part) & np.isnan(cast))).all():
                return False
    return True


def coordinate_type(xyz: np.ndarray) -> np.dtype:
    return np.dtype(np.float32 if fits(xyz, np.float32) else np.float64)


def float32_error(values: np.ndarray) -> float:
    """The furthest that float32 would move a value, or 0 where that is harmless at the cloud's size."""
    finite = values[np.isfinite(values).all(axis=1)]
    if not len(finite):
        return 0.0
    with np.errstate(over="ignore"):
        error = float(np.abs(finite.astype(np.float32) - finite).max())
    extent = max(float(np.ptp(column)) for column in finite.T) or float(np.abs(finite).max())
    return error if error > HARMLESS_ROUNDING * extent else 0.0


def as_integers(values: np.ndarray) -> np.ndarray:
    """A column of whole numbers as integers, which is how upsampling tells a label. Any other comes back as it is."""
    if values.dtype.kind != "f" or not len(values) or not every(lambda part: ~np.signbit(part[part == 0]), values):
        return values
    if fits(values, np.int32):
        return values.astype(np.int32)
    if max(values.max(), -values.min()) < EXACT_IN_FLOAT64 and fits(values, np.int64):
        return values.astype(np.int64)
    return values
