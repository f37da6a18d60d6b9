"""Exact distances along a triangle mesh, out to a radius.

A window is a beam of straight paths that crosses an edge, with its source unfolded into the plane of the triangle
that it enters (Chen and Han 1990). Windows are handled nearest first, and dropped where a vertex offers a shorter
way (Xin and Wang 2009). Any vertex may bend a path, so borders, saddles and non-manifold edges need no special case.
"""

import heapq
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pcup.errors import PcupError
from pcup.geometry.jit import inlined, kernel

MOST_WINDOWS = 2_000_000  # from one source
SLIVER = 1e-9  # a triangle's height over its length, or a window's width over its edge's, that counts as none
SLACK = 1e-10  # ways that differ by less than this share of the radius are equally short


class Surface(NamedTuple):
    """A welded mesh. Corner c is vertex c % 3 of triangle c // 3, and stands for the edge opposite it too."""

    vertices: np.ndarray  # [V, 3]
    triangles: np.ndarray  # [T, 3], the vertices of each in rising order, so that neighbours agree on an edge's ends
    next_on_edge: np.ndarray  # [3T] a ring through the corners that face one edge
    next_on_vertex: np.ndarray  # [3T] a ring through the corners at one vertex


class _Front(NamedTuple):
    """The state of a search from one source."""

    points: np.ndarray  # [N, 3] the targets, sorted by triangle
    starts: np.ndarray  # [T + 1] where each triangle's targets begin
    found: np.ndarray  # [N] the shortest way to each target so far
    reached: np.ndarray  # [V] the same for each vertex
    radius: float


# (least distance, corner, distance to the source, sx, sy, low, high). With sy > 0, a window that leaves the corner's
# triangle between `low` and `high` on the edge opposite. With sy = 0, the corner's vertex as a new source.
type Event = tuple[float, int, float, float, float, float, float]


def weld(vertices: np.ndarray, triangles: np.ndarray) -> Surface:
    """Joins triangles that share positions, as in STL, and drops repeated ones and those without area."""
    vertices, renumbered = np.unique(np.asarray(vertices, dtype=np.float64), axis=0, return_inverse=True)
    triangles = np.unique(np.sort(renumbered.ravel()[triangles], axis=1), axis=0)
    a, b, c = vertices[triangles.T]
    longest = np.square([b - a, c - b, a - c]).sum(axis=2).max(axis=0)
    triangles = triangles[np.linalg.norm(np.cross(b - a, c - a), axis=1) > SLIVER * longest]
    edges = triangles[:, [1, 0, 0]] * len(vertices) + triangles[:, [2, 2, 1]]
    return Surface(vertices, triangles, _rings(edges.ravel()), _rings(triangles.ravel()))


def _rings(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys)
    bounds = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    following = np.empty_like(order)
    following[order] = np.roll(order, -1)
    following[order[bounds[1:] - 1]] = order[bounds[:-1]]
    return following


def distances(
    surface: Surface, sources: tuple[np.ndarray, np.ndarray], targets: tuple[np.ndarray, np.ndarray], radius: float
) -> Iterator[np.ndarray]:
    """For each source, its distance to every target, or infinity beyond `radius`.

    Sources and targets are each points [N, 3] on the surface and their triangles [N].
    """
    points, faces = targets
    order = np.argsort(faces)
    radius = float(radius)
    starts = np.searchsorted(faces[order], np.arange(len(surface.triangles) + 1))
    points, restore = points[order], np.argsort(order)
    for source, face in zip(*sources, strict=True):
        front = _Front(points, starts, np.full(len(points), np.inf), np.full(len(surface.vertices), np.inf), radius)
        if not _propagate(surface, front, source, face):
            raise PcupError("the mesh is too fine or too tangled for exact geodesic disks; simplify it")
        front.found[front.found > radius] = np.inf
        yield front.found[restore]


@inlined
def _length(x: float, y: float) -> float:
    return np.sqrt(x * x + y * y)


@inlined
def _apart(p: np.ndarray, q: np.ndarray) -> float:
    return np.sqrt((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2)


@inlined
def _ends(triangles: np.ndarray, corner: int) -> tuple[int, int]:
    face, place = corner // 3, corner % 3
    return triangles[face, int(place == 0)], triangles[face, 2 - int(place == 2)]


@inlined
def _unfold(a: np.ndarray, b: np.ndarray, p: np.ndarray) -> tuple[float, float]:
    """p in the plane where a is the origin, b lies along x, and y is not negative."""
    ux, uy, uz, px, py, pz = b[0] - a[0], b[1] - a[1], b[2] - a[2], p[0] - a[0], p[1] - a[1], p[2] - a[2]
    length = _apart(a, b)
    across = np.sqrt((uy * pz - uz * py) ** 2 + (uz * px - ux * pz) ** 2 + (ux * py - uy * px) ** 2)
    return (ux * px + uy * py + uz * pz) / length, across / length


@inlined
def _through(sx: float, sy: float, low: float, high: float, x: float, y: float) -> float:
    """The shortest way from (sx, -sy) to (x, y) that meets the x axis between `low` and `high`."""
    crossing = min(max(sx + (x - sx) * sy / (sy + y), low), high)
    return _length(crossing - sx, sy) + _length(x - crossing, y)


@partial(inlined, has_lists=True)
def _reach(front: _Front, events: list[Event], vertex: int, corner: int, distance: float) -> None:
    if distance < front.reached[vertex] - SLACK * front.radius:
        front.reached[vertex] = distance
        heapq.heappush(events, (distance, corner, distance, 0.0, 0.0, 0.0, 0.0))


@partial(inlined, has_lists=True)
def _shine(
    surface: Surface, front: _Front, events: list[Event], origin: np.ndarray, before: float, corner: int
) -> None:
    """Lights a triangle from `origin`, a point in it, and sends a window through the edge opposite `corner`."""
    face = corner // 3
    for i in range(front.starts[face], front.starts[face + 1]):
        front.found[i] = min(front.found[i], before + _apart(origin, front.points[i]))
    for side in range(3 * face, 3 * face + 3):
        vertex = surface.triangles[face, side % 3]
        _reach(front, events, vertex, side, before + _apart(origin, surface.vertices[vertex]))
    a, b = _ends(surface.triangles, corner)
    length = _apart(surface.vertices[a], surface.vertices[b])
    x, y = _unfold(surface.vertices[a], surface.vertices[b], origin)
    y = max(y, SLIVER * length)  # a source on the edge still shines across it
    heapq.heappush(events, (before + _length(x - min(max(x, 0.0), length), y), corner, before, x, y, 0.0, length))


@partial(inlined, has_lists=True)
def _cross(surface: Surface, front: _Front, events: list[Event], window: Event, corner: int) -> None:
    """Carries a window over the triangle of `corner`, from the edge ab to the edges ac and bc."""
    _, _, before, sx, sy, low, high = window
    vertices, triangles, face = surface.vertices, surface.triangles, corner // 3
    (a, b), c = _ends(triangles, corner), triangles[face, corner % 3]
    length = _apart(vertices[a], vertices[b])
    slack = SLACK * front.radius
    if front.reached[a] + high < before + _length(high - sx, sy) - slack:
        return
    if front.reached[b] + length - low < before + _length(low - sx, sy) - slack:
        return
    for i in range(front.starts[face], front.starts[face + 1]):
        x, y = _unfold(vertices[a], vertices[b], front.points[i])
        front.found[i] = min(front.found[i], before + _through(sx, sy, low, high, x, y))
    cx, cy = _unfold(vertices[a], vertices[b], vertices[c])
    _reach(front, events, c, corner, before + _through(sx, sy, low, high, cx, cy))

    split = sx + (cx - sx) * sy / (sy + cy)  # where the path to c crosses ab
    for mirrored in range(2):  # bc is ac in a mirror
        end, other = (b, a) if mirrored else (a, b)
        px, tx = (length - sx, length - cx) if mirrored else (sx, cx)
        start, stop = (length - high, length - max(low, split)) if mirrored else (low, min(high, split))
        edge = _length(tx, cy)
        x, y = (px * tx - sy * cy) / edge, (px * cy + sy * tx) / edge  # the source, seen from the next edge
        if stop <= start or y <= 0:
            continue
        start, stop = start * sy / (y - start * cy / edge), min(stop * sy / (y - stop * cy / edge), edge)
        around = front.reached[other] + _length(length - start * tx / edge, start * cy / edge)
        near = before + _length(x - min(max(x, start), stop), y)
        if stop - start > SLIVER * edge and near <= front.radius and around >= before + _length(start - x, y) - slack:
            side = 3 * face + int(triangles[face, 1] == other) + 2 * int(triangles[face, 2] == other)
            if end > c:
                x, start, stop = edge - x, edge - stop, edge - start
            heapq.heappush(events, (near, side, before, x, y, start, stop))


@kernel
def _propagate(surface: Surface, front: _Front, source: np.ndarray, face: int) -> bool:
    """Fills `front.found`. False if that takes too many windows."""
    events = [(np.inf, face, 0.0, 0.0, 0.0, 0.0, 0.0)]  # ends the search
    for corner in range(3 * face, 3 * face + 3):
        _shine(surface, front, events, source, 0.0, corner)
    for _ in range(MOST_WINDOWS):
        event = heapq.heappop(events)
        least, first, sy = event[0], event[1], event[4]
        if least > front.radius:
            return True
        vertex = surface.triangles[first // 3, first % 3]
        if sy > 0:
            corner = surface.next_on_edge[first]
            while corner != first:
                _cross(surface, front, events, event, corner)
                corner = surface.next_on_edge[corner]
        elif least <= front.reached[vertex]:
            corner = first
            while True:
                corner = surface.next_on_vertex[corner]
                _shine(surface, front, events, surface.vertices[vertex], least, corner)
                if corner == first:
                    break
    return False
