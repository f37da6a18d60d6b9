"""Meshes and clouds whose areas and distances can be worked out on paper."""

import numpy as np
import trimesh


def grid(side: int) -> np.ndarray:
    """side x side points on the unit square at z = 0, corners included."""
    x, y = np.meshgrid(*2 * [np.linspace(0, 1, side)])
    return np.c_[x.ravel(), y.ravel(), np.zeros(side * side)]


def square(side: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """The unit square at z = 0, with `grid(side)` for its vertices."""
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    return grid(side), np.r_[corner + np.array([0, 1, side + 1]), corner + np.array([0, side + 1, side])]


def cube() -> tuple[np.ndarray, np.ndarray]:
    """Side 1, around the origin."""
    box = trimesh.creation.box()
    return np.array(box.vertices), np.array(box.faces)


def on_sphere(count: int) -> np.ndarray:
    """A Fibonacci lattice on the unit sphere."""
    z, turn = (2 * np.arange(count) + 1) / count - 1, np.pi * (3 - np.sqrt(5)) * np.arange(count)
    return np.c_[np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z]


def write_off(path, vertices, triangles, header="OFF\n"):
    rows = [" ".join(map(str, row)) for row in [*vertices.tolist(), *([3, *face] for face in triangles.tolist())]]
    path.write_text(f"{header}{len(vertices)} {len(triangles)} 0\n" + "\n".join(rows) + "\n")
