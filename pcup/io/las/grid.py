"""The integer grid that a LAS file stores coordinates on: value = integer * scale + offset."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pcup.io.files import FormatError
from pcup.io.lazy import bounds_of, every
from pcup.io.numbers import CHUNK

_LIMIT = 2**31 - 2
_COLLAPSED_SHARE = 1e-3  # of the new points
_MAX_DOUBLINGS = 16
_MAX_KEYS = 1 << 22  # hashes in memory
_MIXERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)  # any large odd numbers


class Grid(NamedTuple):
    scales: np.ndarray  # [3]
    offsets: np.ndarray  # [3]

    def steps(self, xyz: np.ndarray) -> np.ndarray:
        return np.rint((xyz - self.offsets) / self.scales)


def choose_grid(xyz: np.ndarray, measured: np.ndarray, former: Grid | None, shift: np.ndarray) -> Grid:
    """The source file's grid, or a decimal one, made finer until the new points keep places of their own.

    Rounding to it moves no point along an axis by more than `shift`.
    """
    if not len(xyz):
        return former or Grid(np.full(3, 1e-3), np.zeros(3))
    bounds = bounds_of(xyz)
    if former is None or not _spans(former.scales, bounds).all():
        former = _decimal_grid(measured, bounds)
    grid = _reaching(former, bounds)
    while (coarse := np.abs(grid.scales) / 2 > shift).any():
        grid = _halved(grid, coarse, bounds)
        if not _spans(grid.scales, bounds).all():
            raise FormatError("LAS's 32-bit grid is too coarse to keep --max-gap over this extent; use .ply")
    if len(measured) == len(xyz):
        return grid
    allowed = _repeats(xyz) + _COLLAPSED_SHARE * (len(xyz) - len(measured))
    for _ in range(_MAX_DOUBLINGS):
        room = _spans(grid.scales / 2, bounds)
        if not room.any() or _repeats(xyz, grid.steps) <= allowed:
            break
        grid = _halved(grid, room, bounds)
    return grid


def _halved(grid: Grid, axes: np.ndarray, bounds: np.ndarray) -> Grid:
    """Halving is exact in binary, so that measured points come back bit for bit, which tenths wouldn't give."""
    return _reaching(Grid(np.where(axes, grid.scales / 2, grid.scales), grid.offsets), bounds)


def _spans(scales: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each axis, whether 32 bits cover the extent, with some room for a round offset."""
    return np.asarray((bounds[1] - bounds[0]) / np.abs(scales) < 1.99 * _LIMIT)


def _middle(scales: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(bounds.mean(axis=0) / (scales * 1e6)) * 1e6 * scales)


def _reaching(grid: Grid, bounds: np.ndarray) -> Grid:
    """The same grid, counted from nearer the points on any axis where they are out of the integers' reach."""
    beyond = np.abs(grid.steps(bounds)).max(axis=0) > _LIMIT
    return Grid(grid.scales, grid.offsets + np.where(beyond, _middle(grid.scales, bounds - grid.offsets), 0))


def _decimal_grid(measured: np.ndarray, bounds: np.ndarray) -> Grid:
    """Millimetres if the measured points have no more digits than that, or else as many more as they need and fit."""
    extents = np.maximum(bounds[1] - bounds[0], np.abs(bounds).max(axis=0) * 1e-5)
    extents = np.maximum(extents, extents.max() * 1e-4 or 1.0)
    finest = np.ceil(np.log10(extents / (1.9 * _LIMIT))).astype(int)
    scales = np.empty(3)
    for axis, values in enumerate(measured.T):
        for exponent in range(max(-3 if len(values) else finest[axis], finest[axis]), finest[axis] - 1, -1):
            scales[axis] = scale = float(f"1e{exponent}")
            if every(partial(_lies_on, scale), values):
                break
    return _reaching(Grid(scales, np.zeros(3)), bounds)


def _lies_on(scale: float, values: np.ndarray) -> bool:
    return np.allclose(np.rint(values / scale) * scale, values, rtol=1e-15, atol=0)


def _repeats(xyz: np.ndarray, place: Callable[[np.ndarray], np.ndarray] = np.asarray) -> int:
    """The number of points whose place another has. For a large cloud, an estimate from one range of their hashes."""
    share = -(-len(xyz) // _MAX_KEYS)
    count, kept = 0, []
    for start in range(0, len(xyz), CHUNK):
        keys = _hashes(place(xyz[start : start + CHUNK]))
        keys = keys[keys <= (2**64 - 1) // share]
        kept.append(_distinct(keys))
        count += len(keys)
    return share * (count - len(_distinct(np.concatenate(kept))))


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys.sort()
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])


def _hashes(rows: np.ndarray) -> np.ndarray:
    """64 bits for each row: sorting the rows themselves takes thirty times as long."""
    keys = np.zeros(len(rows), np.uint64)
    for column, mixer in zip(rows.T, _MIXERS, strict=True):
        keys ^= (column + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        keys ^= keys >> 32
        keys *= np.uint64(mixer)
    return keys
