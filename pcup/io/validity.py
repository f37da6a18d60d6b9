"""Which rows of a scan are measurements. The coordinates may be an array or a lazy column."""

from pathlib import Path
from typing import Any

import numpy as np

from pcup.io.lazy import every, mapped, parts
from pcup.io.spool import gathered

# What programs write where they have no value. The ends of float32's range and Surfer's 1.7e38 lie beyond HUGE.
HUGE = 1e30
NO_DATA = np.array([-999999, -99999, -32768, -32767, -9999.99, -9999.9, -9999, -999.99, -999.9, -999], np.float32)
_NO_HEIGHT = np.r_[NO_DATA, 9999, 32767, 65535, 99999, 999999].astype(np.float32)  # in rising order
_NEAR = 0.1  # of such a number: where other heights come this near to it, it is a height too

MOST_TRUE_REPEATS = 8
PROBES = 64

_ORDINARY, _NON_FINITE, _HUGE, _ORIGIN, _SUSPECT = range(5)  # kinds of row; each suspect height has one of its own


def finite_rows(xyz: np.ndarray) -> np.ndarray:
    return _on_all_axes(np.isfinite(xyz))


def valid_rows(xyz: np.ndarray) -> np.ndarray:
    return np.asarray(find_valid(xyz)[0])


def find_valid(xyz: Any, scratch: Path | None = None) -> tuple[Any, dict[str, int]]:
    """The mask of the measurements, and how many rows are left out for each reason."""
    (kinds,) = gathered(([_kinds(part)] for (part,) in parts(xyz)), scratch)
    counts = sum(np.bincount(part, minlength=_SUSPECT + len(_NO_HEIGHT)) for (part,) in parts(kinds))
    assert isinstance(counts, np.ndarray)
    suspects = np.flatnonzero(counts[_SUSPECT:]).tolist() if counts[_ORDINARY] else []
    reasons = {
        "non-finite": [_NON_FINITE],
        "no-data": [_HUGE, *(_SUSPECT + n for n in suspects if _stands_apart(_NO_HEIGHT[n], xyz, kinds))],
        "missing returns": [_ORIGIN] if _are_missing_returns(xyz, counts[_ORIGIN]) else [],
    }
    is_valid = ~np.isin(np.arange(len(counts)), [kind for found in reasons.values() for kind in found])
    return mapped(is_valid.take, kinds), {reason: int(counts[found].sum()) for reason, found in reasons.items()}


def _on_all_axes(mask: np.ndarray) -> np.ndarray:
    return np.asarray(mask[:, 0] & mask[:, 1] & mask[:, 2])  # several times as fast as `all(1)`


def _kinds(xyz: np.ndarray) -> np.ndarray:
    kinds = _on_all_axes(xyz == 0) * np.uint8(_ORIGIN)
    far = np.flatnonzero(np.abs(xyz[:, 2]) > 900)
    heights = xyz[far, 2].clip(-HUGE, HUGE).astype(np.float32)
    suspect = np.isin(heights, _NO_HEIGHT)
    kinds[far[suspect]] = _SUSPECT + np.searchsorted(_NO_HEIGHT, heights[suspect])
    beyond = np.flatnonzero(~_on_all_axes(np.abs(xyz) < HUGE))
    kinds[beyond] = np.where(finite_rows(xyz[beyond]), _HUGE, _NON_FINITE)
    return kinds


def _stands_apart(height: float, xyz: Any, kinds: Any) -> bool:
    return every(lambda part, kind: np.abs(part[kind == _ORDINARY, 2] - height) > _NEAR * abs(height), xyz, kinds)


def _are_missing_returns(xyz: Any, count: int) -> bool:
    """Whether `count` rows at (0, 0, 0) are no true point, which is there once, or as often as other points are."""
    if not 1 < count <= MOST_TRUE_REPEATS:
        return bool(count > 1)
    probes = xyz[: len(xyz) : len(xyz) // PROBES + 1]
    probes = probes[probes.any(1)]
    copies = np.zeros(len(probes), int)
    for (part,) in parts(xyz):
        copies += (part[np.isin(part[:, 0], probes[:, 0]), None] == probes).all(2).sum(0)
    return bool((copies < count).all())
