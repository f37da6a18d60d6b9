"""Giving new points their fields, from the measured points on the same piece of surface."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import NORMAL
from pcup.geometry.frames import NEIGHBOURS, fit_frames
from pcup.geometry.jit import inlined, kernel
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface

SOURCES = 6  # measured points that a new one looks at; the farthest only bounds the weights
HEIGHT_COST = 9.0  # in choosing the anchor, height above a point's tangent plane counts this much more
STEEPEST = 0.25  # sine of the angle out of the anchor's plane at which a source's weight ends
LONGEST = 1.1  # distance from the anchor, in spacings, at which a source lies across a gap


def transfer(
    surface: Surface, fields: Mapping[str, np.ndarray], measurements: set[str], new: Tensor
) -> dict[str, np.ndarray]:
    """The fields of the points `new`, given those of the surface's points."""
    blended = [name for name in fields if name in measurements]
    nearest = Tree(surface.points).nearest(new, min(SOURCES if blended else 1, len(surface.points)))[0].cpu().numpy()
    result = {name: values.take(nearest[:, 0], 0) for name, values in fields.items() if name not in measurements}
    if not blended:
        return result

    points = surface.points.cpu().numpy()
    planes = facing = np.zeros((len(points), 3), np.float32)
    if surface.neighbours.shape[1] == NEIGHBOURS:
        planes = fit_frames(surface.points, surface.neighbours)[1][:, 2].contiguous().cpu().numpy()
    has_normals = all(name in blended and fields[name].ndim == 1 for name in NORMAL)
    if has_normals:
        facing = np.stack([fields[name] for name in NORMAL], 1).astype(np.float32)
    columns = [fields[name].reshape(len(points), -1) for name in blended]
    table = np.concatenate(columns, 1, dtype=np.float64)
    mixed = np.empty((len(new), table.shape[1]))
    spacing = surface.spacing.cpu().numpy()
    _blend(points, planes, facing, spacing, table, new.contiguous().cpu().numpy(), nearest, mixed)

    parts = dict(
        zip(blended, np.split(mixed, np.cumsum([c.shape[1] for c in columns[:-1]], dtype=int), 1), strict=True)
    )
    if has_normals and fields[NORMAL[0]].dtype.kind == "f":
        length = torch.from_numpy(np.hstack([parts[name] for name in NORMAL])).norm(dim=1, keepdim=True).numpy()
        parts |= {name: parts[name] / np.where(length > 0, length, 1) for name in NORMAL}
    for name, values in parts.items():
        values = values if fields[name].dtype.kind == "f" else np.rint(values)
        result[name] = values.astype(fields[name].dtype).reshape(len(new), *fields[name].shape[1:])
    return result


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
        for j in range(k):
            source = nearest[i, j]
            square, height = _apart(points, source, points, anchor, planes)
            agreement = 0.0
            for axis in range(3):
                agreement += facing[source, axis] * facing[anchor, axis]
            together = (square <= (LONGEST * finest) ** 2) & (agreement >= 0)
            level = max(0.0, 1 - height / (STEEPEST**2 * square + 1e-300))
            weights[j] = together * level * (distances[k - 1] / (distances[j] + 1e-9 * distances[k - 1]) - 0.999)
        for column in range(table.shape[1]):
            base = table[anchor, column]
            total, mass = 0.0, 1e-300
            for j in range(k):
                step = table[nearest[i, j], column] - base
                if abs(step) < np.inf:  # a missing value spreads only to the points that it anchors
                    total, mass = total + weights[j] * step, mass + weights[j]
            mixed[i, column] = base + total / mass
