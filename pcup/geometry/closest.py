"""The exact closest points on a triangle mesh.

libigl's tree has upright boxes, and those of long, slanted slivers, as CAD programs export, are mostly empty and
overlap. Slivers therefore get a tree of their own, whose boxes lie along them.
"""

from typing import NamedTuple

import igl
import numpy as np

from pcup.geometry import kdtree
from pcup.geometry.jit import inlined, kernel
from pcup.geometry.kdtree import DEPTH, LEAF
from pcup.geometry.mesh import triangle_areas
from pcup.geometry.vectors import Vector, dot, plus

SLENDER = 50  # a sliver's longest edge over its height
FEWEST_SLIVERS = 2000


class Closest(NamedTuple):
    squares: np.ndarray  # [N] squared distances
    faces: np.ndarray  # [N]
    feet: np.ndarray  # [N, 3]


def closest_on_mesh(points: np.ndarray, vertices: np.ndarray, triangles: np.ndarray) -> Closest:
    corners = vertices[triangles]
    edges = np.square(corners - corners[:, [1, 2, 0]]).sum(2)
    is_sliver = edges.max(1) > 2 * SLENDER * triangle_areas(vertices, triangles)
    if is_sliver.sum() < FEWEST_SLIVERS:
        return Closest(*igl.point_mesh_squared_distance(points, vertices, triangles))

    found = Closest(np.full(len(points), np.inf), np.zeros(len(points), int), np.zeros((len(points), 3)))
    if len(others := np.flatnonzero(~is_sliver)):
        squares, faces, feet = igl.point_mesh_squared_distance(points, vertices, triangles[others])
        found = Closest(squares, others[faces], feet)
    tree = kdtree.build(corners[is_sliver].mean(1))
    slivers = np.flatnonzero(is_sliver)[tree.order]
    turned = (edges[slivers].argmax(1)[:, None] + np.arange(3)) % 3  # so that the longest edge comes first
    corners = corners[slivers[:, None], turned]
    _improve(np.ascontiguousarray(points), corners, slivers, *_boxes(corners, tree), *found)
    return found


def _boxes(corners: np.ndarray, tree: kdtree.KdTree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's [3, 3] axes, which are those of its middle triangle; its [2, 3] bounds along them; and its leaf."""
    axes, bounds = np.zeros((len(tree.leaf_of), 3, 3)), np.zeros((len(tree.leaf_of), 2, 3))
    nodes = [(1, 0, len(tree.leaves))]
    for node, first, last in nodes:
        own = corners[first * LEAF : last * LEAF]
        middle = own[len(own) // 2]
        axes[node] = np.linalg.qr((middle[1:] - middle[0]).T, "complete").Q.T
        along = axes[node] @ own.reshape(-1, 3).T
        bounds[node] = along.min(1), along.max(1)
        if last - first > 1:
            nodes += (2 * node, first, (first + last) // 2), (2 * node + 1, (first + last) // 2, last)
    return axes, bounds, tree.leaf_of


@inlined
def _row(table: np.ndarray, row: int) -> Vector:
    return table[row, 0], table[row, 1], table[row, 2]


@inlined
def _to_box(point: Vector, axes: np.ndarray, bounds: np.ndarray) -> float:
    square = 0.0
    for axis in range(3):
        along = dot(point, _row(axes, axis))
        square += max(bounds[0, axis] - along, along - bounds[1, axis], 0.0) ** 2
    return square


@inlined
def _to_triangle(point: Vector, corners: np.ndarray) -> Vector:
    """The way from its closest point. Its first edge is the longest."""
    base, side = plus(_row(corners, 1), -1, _row(corners, 0)), plus(_row(corners, 2), -1, _row(corners, 0))
    way, apex = plus(point, -1, _row(corners, 0)), dot(side, base) / dot(base, base)
    up = plus(side, -apex, base)
    x, y = dot(way, base) / dot(base, base), dot(way, up) / dot(up, up)
    if 0 <= y <= 1 and y * apex <= x <= 1 - y * (1 - apex):
        return plus(plus(way, -x, base), -y, up)
    best = way
    for corner in range(3):
        start = _row(corners, corner)
        way, edge = plus(point, -1, start), plus(_row(corners, (corner + 1) % 3), -1, start)
        way = plus(way, -min(1.0, max(0.0, dot(way, edge) / (dot(edge, edge) + 1e-300))), edge)
        best = way if dot(way, way) < dot(best, best) else best
    return best


@kernel
def _improve(
    points: np.ndarray,
    corners: np.ndarray,
    numbers: np.ndarray,
    axes: np.ndarray,
    bounds: np.ndarray,
    leaf_of: np.ndarray,
    squares: np.ndarray,
    faces: np.ndarray,
    feet: np.ndarray,
) -> None:
    stack = np.empty(DEPTH, np.int64)
    for i in range(len(points)):
        point, stack[0], top = _row(points, i), 1, 1
        while top:
            top -= 1
            node = stack[top]
            if _to_box(point, axes[node], bounds[node]) >= squares[i]:
                continue
            if leaf_of[node] < 0:
                left, right = 2 * node, 2 * node + 1
                is_left = _to_box(point, axes[left], bounds[left]) < _to_box(point, axes[right], bounds[right])
                stack[top], stack[top + 1] = (right, left) if is_left else (left, right)
                top += 2
                continue
            for j in range(leaf_of[node] * LEAF, min((leaf_of[node] + 1) * LEAF, len(corners))):
                way = _to_triangle(point, corners[j])
                if dot(way, way) < squares[i]:
                    squares[i], faces[i] = dot(way, way), numbers[j]
                    feet[i, 0], feet[i, 1], feet[i, 2] = plus(point, -1, way)
