"""Giving new points their fields, from the measured points on the same piece of surface."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from pcup.cloud import CONFIDENCE, NORMAL, Cloud
from pcup.geometry.jit import inlined, kernel
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import NEIGHBOURS, Surface
from pcup.io.validity import HUGE, NO_DATA
from pcup.models.local.features import fit_frames
from pcup.pipeline.fields import COPIED, RANGE, Treatment

SOURCES = 6  # measured points that a new one looks at; the farthest only bounds the weights
HEIGHT_COST = 9.0  # in choosing the anchor, height above a point's tangent plane counts this much more
STEEPEST = 0.25  # sine of the angle out of the anchor's plane at which a source's weight ends
LONGEST = 1.1  # distance from the anchor, in spacings, at which a source lies across a gap

# From a table of the measured points' values, the new points' values and the row that each relies on most.
type Mix = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def with_fields(new: Tensor, surface: Surface, measured: Cloud, treatments: dict[str, Treatment]) -> Cloud:
    """The points `new` with their fields, given the `measured` points of the surface with theirs."""
    if not treatments:
        return Cloud(new.numpy())
    is_blending = any(treatment.kind != COPIED for treatment in treatments.values())
    nearest = Tree(surface.points).nearest(new, min(SOURCES if is_blending else 1, len(surface.points)))[0].numpy()

    def mix(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        planes = facing = np.zeros((len(table), 3), np.float32)
        if surface.neighbours.shape[1] == NEIGHBOURS:
            planes = fit_frames(surface.points, surface.neighbours)[1][:, 2].contiguous().numpy()
        if _blends_normals(measured, treatments):
            facing = np.nan_to_num(np.stack([measured.fields[name] for name in NORMAL], 1).astype(np.float32))
        mixed, anchors = np.empty((len(new), table.shape[1])), np.empty(len(new), np.int64)
        points, spacing = surface.points.numpy(), surface.spacing.numpy()
        _blend(points, planes, facing, spacing, table, new.numpy(), nearest, mixed, anchors)
        return mixed, anchors

    return _treated(new.numpy(), nearest[:, 0], mix, surface, measured, treatments)


def with_fields_between(
    new: Tensor, surface: Surface, pairs: Tensor, along: Tensor, measured: Cloud, treatments: dict[str, Treatment]
) -> Cloud:
    """`with_fields` for points that lie the share `along` of the way from one of [n, 2] rows to the farther other."""
    starts, ends = pairs.numpy().T

    def mix(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return table[starts] + along.numpy()[:, None] * np.nan_to_num(table[ends] - table[starts]), starts

    return _treated(new.numpy(), starts, mix, surface, measured, treatments)


def with_confidence(new: Cloud, confidence: Tensor) -> Cloud:
    """No point is surer than the one that it has copied its fields from."""
    if CONFIDENCE in new.fields:
        values = new.fields[CONFIDENCE].T
        values[:] = np.minimum(values, confidence.numpy())
    return new


def _treated(
    new: np.ndarray, nearest: np.ndarray, mix: Mix, surface: Surface, measured: Cloud, treatments: dict[str, Treatment]
) -> Cloud:
    blended = {name: how for name, how in treatments.items() if how.kind != COPIED}
    fields = {name: values.take(nearest, 0) for name, values in measured.fields.items() if name not in blended}
    if blended:
        points = surface.points.numpy()
        columns = [_known(measured.fields[name], how) - _expected(points, how) for name, how in blended.items()]
        mixed, anchors = mix(np.concatenate(columns, 1))
        ends = np.cumsum([column.shape[1] for column in columns[:-1]], dtype=int)
        parts = dict(zip(blended, np.split(mixed, ends, 1), strict=True))
        if _blends_normals(measured, treatments) and measured.fields[NORMAL[0]].dtype.kind == "f":
            length = np.sqrt(sum(np.square(parts[name]) for name in NORMAL))
            parts |= {name: parts[name] / np.where(length > 0, length, 1) for name in NORMAL}
        for name, how in blended.items():
            fields[name] = _stored(parts[name] + _expected(new, how), measured.fields[name], anchors)
    return Cloud(new, {name: fields[name] for name in treatments})


def _blends_normals(measured: Cloud, treatments: dict[str, Treatment]) -> bool:
    return all(
        name in treatments and treatments[name].kind != COPIED and measured.fields[name].ndim == 1 for name in NORMAL
    )


def _known(values: np.ndarray, treatment: Treatment) -> np.ndarray:
    """[N, C] float64, with NaN for whatever stands for no data."""
    table = values.reshape(len(values), -1).astype(np.float64)
    unknown = np.isin(table, treatment.no_data) | (treatment.kind == RANGE and table == 0)
    if values.dtype.kind != "u":
        unknown |= ~(np.abs(table) < HUGE) | np.isin(table.clip(-HUGE, HUGE).astype(np.float32), NO_DATA)
    table[unknown] = np.nan
    return table


def _expected(points: np.ndarray, treatment: Treatment) -> np.ndarray | float:
    """What a field's values follow from the position alone. Only the rest is blended."""
    if treatment.kind != RANGE:
        return 0.0
    return np.asarray(treatment.scale * np.linalg.norm(points - treatment.sensor, axis=1, keepdims=True))


def _stored(values: np.ndarray, measured: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Blended values in the field's own type. A point whose anchor has no data gets the anchor's own mark for that."""
    values = values.reshape(len(values), *measured.shape[1:])
    unknown = np.isnan(values)
    if measured.dtype.kind != "f":
        limits = np.iinfo(measured.dtype)
        values = np.rint(np.where(unknown, 0, values)).clip(limits.min, np.nextafter(limits.max + 1.0, 0))
    values = values.astype(measured.dtype)
    return np.where(unknown, measured.take(anchors, 0), values) if unknown.any() else values


@inlined
def _apart(a: np.ndarray, i: int, b: np.ndarray, j: int, planes: np.ndarray) -> tuple[float, float]:
    """Squared distance from b[j] to a[i], and squared height of a[i] above the plane at b[j]."""
    x, y, z = a[i, 0] - b[j, 0], a[i, 1] - b[j, 1], a[i, 2] - b[j, 2]
    height = x * planes[j, 0] + y * planes[j, 1] + z * planes[j, 2]
    return x * x + y * y + z * z, height * height


@kernel
def _blend(
    points: np.ndarray,
    planes: np.ndarray,
    facing: np.ndarray,
    spacing: np.ndarray,
    table: np.ndarray,
    new: np.ndarray,
    nearest: np.ndarray,
    mixed: np.ndarray,
    anchors: np.ndarray,
) -> None:
    """Inverse-distance weights over the sources that share a surface with the anchor, the best-placed source."""
    k = nearest.shape[1]
    distances, weights = np.empty(k), np.empty(k)
    for i in range(len(new)):
        anchor, least, finest = nearest[i, 0], np.inf, np.inf
        for j in range(k):
            finest = min(finest, spacing[nearest[i, j]])  # a point on a rim overstates its own
            square, height = _apart(new, i, points, nearest[i, j], planes)
            distances[j] = np.sqrt(square)
            if square + HEIGHT_COST * height < least:
                anchor, least = nearest[i, j], square + HEIGHT_COST * height
        anchors[i] = anchor
        for j in range(k):
            source = nearest[i, j]
            square, height = _apart(points, source, points, anchor, planes)
            agreement = 0.0
            for axis in range(3):
                agreement += facing[source, axis] * facing[anchor, axis]
            together = (square <= (LONGEST * finest) ** 2) & (agreement >= 0)
            level = max(0.0, 1 - height / (STEEPEST**2 * square + 1e-300))
            weights[j] = (
                together * level * (distances[k - 1] / (distances[j] + 1e-9 * distances[k - 1] + 1e-300) - 0.999)
            )
        for column in range(table.shape[1]):
            base = table[anchor, column]
            total, mass = 0.0, 1e-300
            for j in range(k):
                step = table[nearest[i, j], column] - base
                if abs(step) < np.inf:  # a missing value spreads only to the points that it anchors
                    total, mass = total + weights[j] * step, mass + weights[j]
            mixed[i, column] = base + total / mass
