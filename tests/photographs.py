"""A sparse model as COLMAP writes it, of a ball on a floor, with a tenth of false matches."""

import struct

import numpy as np
from shapes import off_sphere


def off_scene(xyz):
    return np.minimum(off_sphere(xyz), np.abs(xyz[:, 2] + 1))


def sparse_points(count=6000):
    random = np.random.default_rng(0)
    ball = random.normal(size=(count // 2, 3))
    floor = random.uniform(-4, 4, (100, 2))[random.integers(100, size=count // 2)] + random.normal(
        0, 0.2, (count // 2, 2)
    )
    xyz = np.r_[ball / np.linalg.norm(ball, axis=1, keepdims=True), np.c_[floor, -np.ones(count // 2)]]
    return np.r_[xyz + random.normal(0, 0.004, xyz.shape), random.uniform(-6, 6, (count // 10, 3))]


def colours(xyz):
    return np.where(xyz[:, 2:] > -0.9, [200, 30, 30], [20, 20, 220])


def write_model(folder, xyz, suffix=".bin"):
    """By the layout at https://colmap.github.io/format.html."""
    folder.mkdir(parents=True, exist_ok=True)
    tracks = [[value for image in range(2 + number % 3) for value in (image + 1, number)] for number in range(len(xyz))]
    rows = [(3 * n + 1, *p, *c, 0.5) for n, (p, c) in enumerate(zip(xyz.tolist(), colours(xyz).tolist(), strict=True))]
    if suffix == ".bin":
        records = (
            struct.pack(f"<Q3d3BdQ{len(t)}I", *row, len(t) // 2, *t) for row, t in zip(rows, tracks, strict=True)
        )
        (folder / "points3D.bin").write_bytes(struct.pack("<Q", len(xyz)) + b"".join(records))
    else:
        lines = (" ".join(map(repr, (*row, *track))) + "\n" for row, track in zip(rows, tracks, strict=True))
        (folder / "points3D.txt").write_text("# POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[]\n" + "".join(lines))
    for name in ("cameras", "images"):
        (folder / f"{name}{suffix}").write_bytes(bytes(8))
