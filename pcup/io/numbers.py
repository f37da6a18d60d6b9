"""Choosing number types that lose nothing."""

import numpy as np
from numpy.typing import DTypeLike

from pcup.io.lazy import every

CHUNK = 1 << 15  # rows at a time: few enough to stay in the cache
EXACT_IN_FLOAT64 = 2**53

# Rounding that moves points by less than this share of the cloud's extent is far below any scan's spacing.
HARMLESS_ROUNDING = 1e-6


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf"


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


def float32_shift(xyz: np.ndarray) -> tuple[np.ndarray, float]:
    """The furthest that float32 would move a value in each column, and the extent of the finite rows."""
    shift, low, high = np.zeros(xyz.shape[1]), np.full(xyz.shape[1], np.inf), np.full(xyz.shape[1], -np.inf)
    with np.errstate(over="ignore"):
        for start in range(0, len(xyz), CHUNK):
            part = xyz[start : start + CHUNK].T.copy()
            part = part.compress(np.isfinite(part).all(axis=0), axis=1)
            shift = np.maximum(shift, np.abs(part.astype(np.float32) - part).max(axis=1, initial=0))
            low = np.minimum(low, part.min(axis=1, initial=np.inf))
            high = np.maximum(high, part.max(axis=1, initial=-np.inf))
        return shift, max(0.0, float((high - low).max()) or float(np.abs(low).max()))


def float32_error(values: np.ndarray) -> float:
    """The furthest that float32 would move a value, or 0 where that is harmless at the cloud's size."""
    shift, extent = float32_shift(values)
    return float(shift.max()) if shift.max() > HARMLESS_ROUNDING * extent else 0.0


def float32_holds_digits(values: np.ndarray) -> bool:
    """Whether every number comes back from float32 when it is rounded to as many decimals as it has."""
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(values), CHUNK):
            part = values[start : start + CHUNK].astype(np.float64).ravel()
            error = np.abs(part.astype(np.float32) - part)
            part, error = part[error > 0], error[error > 0]
            # The last decimal place that the error leaves alone. No digit may stand beyond it.
            scale = 10.0 ** np.floor(-np.log10(error / 0.501))
            if not (np.abs(np.rint(part * scale) / scale - part) <= 1e-12 * np.abs(part)).all() or (scale < 1).any():
                return False
    return True


def as_integers(values: np.ndarray) -> np.ndarray:
    """A column of whole numbers as integers. Any other comes back as it is."""
    if values.dtype.kind != "f" or not len(values) or not every(lambda part: ~np.signbit(part[part == 0]), values):
        return values
    if fits(values, np.int32):
        return values.astype(np.int32)
    if max(values.max(), -values.min()) < EXACT_IN_FLOAT64 and fits(values, np.int64):
        return values.astype(np.int64)
    return values
