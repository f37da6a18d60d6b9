"""The integer grid that a LAS file stores coordinates on: value = integer * scale + offset."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pcup.io.lazy import Lazy, bounds_of, every, mapped, parts

_LIMIT = 2**31 - 2
_COLLAPSED_SHARE = 1e-3  # of the new points
_MAX_DOUBLINGS = 16
_MAX_KEYS = 1 << 22  # of a lazy column's hashes in memory
_MIXERS = (0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93)  # any large odd numbers


class Grid(NamedTuple):
    scales: np.ndarray  # [3]
    offsets: np.ndarray  # [3]

    def steps(self, xyz: np.ndarray) -> np.ndarray:
        return np.rint((xyz - self.offsets) / self.scales)


def choose_grid(xyz: np.ndarray, measured: np.ndarray, former: Grid | None) -> Grid:
    """The source file's grid, or a decimal one, made finer until the new points keep places of their own."""
    if not len(xyz):
        return former or Grid(np.full(3, 1e-3), np.zeros(3))
    bounds = bounds_of(xyz)
    if former is None or not _spans(former.scales, bounds).all():
        former = _decimal_grid(measured, bounds)
    grid = _reaching(former, bounds)
    if len(measured) == len(xyz):
        return grid
    allowed = _repeats(xyz) + _COLLAPSED_SHARE * (len(xyz) - len(measured))
    for _ in range(_MAX_DOUBLINGS):
        # Halving is exact in binary, so that measured points come back bit for bit, which tenths wouldn't give.
        room = _spans(grid.scales / 2, bounds)
        if not room.any() or _repeats(mapped(grid.steps, xyz)) <= allowed:
            break
        grid = _reaching(Grid(np.where(room, grid.scales / 2, grid.scales), grid.offsets), bounds)
    return grid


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


def _repeats(rows: np.ndarray) -> int:
    """The number of rows that repeat another. In a long lazy column, an estimate from one range of their hashes."""
    share = -(-len(rows) // _MAX_KEYS) if isinstance(rows, Lazy) else 1
    repeats, kept = 0, []
    for (part,) in parts(rows):
        keys = _hashes(part)
        keys = keys if share == 1 else keys[keys < 2**64 // share]
        kept.append(_distinct(keys))
        repeats += len(keys)
    return share * (repeats - len(_distinct(np.concatenate(kept)) if kept[1:] else kept[0]))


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
