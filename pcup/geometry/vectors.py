"""Vectors of three numbers for kernels. They stay in float32 if they are, and loops over them vectorise."""

from typing import Any

import numpy as np
from numpy import float32 as f32

from pcup.geometry.jit import inlined

type Vector = tuple[Any, Any, Any]


@inlined
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def scaled(a: Vector, factor: f32) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def unit_of(a: Vector) -> Vector:
    return scaled(a, f32(1) / max(np.sqrt(dot(a, a)), f32(1e-12)))


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inlined
def times(rows: tuple[Vector, Vector, Vector], a: Vector) -> Vector:
    return dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)


@inlined
def _squared(rows: tuple[Vector, Vector, Vector]) -> tuple[Vector, Vector, Vector]:
    """A symmetric matrix, scaled to a trace of 1, times itself."""
    t = f32(1) / (rows[0][0] + rows[1][1] + rows[2][2])
    rows = scaled(rows[0], t), scaled(rows[1], t), scaled(rows[2], t)
    return times(rows, rows[0]), times(rows, rows[1]), times(rows, rows[2])


@inlined
def _either(is_first: bool, a: Vector, b: Vector) -> Vector:
    return a[0] if is_first else b[0], a[1] if is_first else b[1], a[2] if is_first else b[2]


@inlined
def least_axis(first_row: Vector, others: Vector) -> Vector:
    """The eigenvector of the least eigenvalue of the covariance with the entries xx, xy, xz and yy, yz, zz."""
    (xx, xy, xz), (yy, yz, zz) = first_row, others
    t, damping = f32(1) / (xx + yy + zz + f32(1e-20)), f32(1e-4)
    a, b, c = (xx * t + damping, xy * t, xz * t), (xy * t, yy * t + damping, yz * t), (xz * t, yz * t, zz * t + damping)
    a, b, c = _squared(_squared(_squared(_squared(_squared((cross(b, c), cross(c, a), cross(a, b)))))))
    return unit_of(_either(a[0] >= max(b[1], c[2]), a, _either(b[1] >= c[2], b, c)))
