"""Which rows of a scan are measurements. Works on NumPy arrays and on tensors of any device."""

import math
from typing import Any

MOST_TRUE_REPEATS = 8
PROBES = 64


def finite_rows(xyz: Any) -> Any:
    finite = abs(xyz) < math.inf
    return finite[:, 0] & finite[:, 1] & finite[:, 2]


def missing_returns(xyz: Any) -> Any:
    """Rows at (0, 0, 0), unless the origin is a true point: there once, or as often as other points are."""
    zero = (xyz[:, 0] == 0) & (xyz[:, 1] == 0) & (xyz[:, 2] == 0)
    count = int(zero.sum())
    if count > MOST_TRUE_REPEATS:
        return zero
    if count > 1:
        others = xyz[~zero]
        probes = others[:: len(others) // PROBES + 1]
        if not any((others[others[:, 0] == row[0]] == row).all(1).sum() >= count for row in probes):
            return zero
    return zero & False


def valid_rows(xyz: Any) -> Any:
    return finite_rows(xyz) & ~missing_returns(xyz)
