"""Triangle meshes, from any format that has faces."""

from os import PathLike
from pathlib import Path

import numpy as np

from pcup.cloud import Cloud
from pcup.io.files import FormatError, Source, opened, warn
from pcup.io.formats import format_of

SUFFIXES = (".off", ".obj", ".ply", ".stl", ".glb")


def read_mesh(path: str | PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    """Vertices, [V, 3] float64, and triangles, [F, 3] int64. Polygons are split, and a cloud has no triangles."""
    path = Path(path)
    with opened(path) as source, np.errstate(invalid="ignore"):
        if path.suffix.lower() not in SUFFIXES:
            raise FormatError(f"not a mesh format; pcup reads meshes from {' '.join(SUFFIXES)}")
        cloud, triangles = format_of(path).load().read_mesh(source)
    return cloud.xyz, triangles


def vertices_only(source: Source, cloud: Cloud, triangles: np.ndarray) -> Cloud:
    note_faces(source, len(triangles))
    return cloud


def note_faces(source: Source, count: int) -> None:
    if count:
        warn(source.path, "a mesh: its vertices are read as points, and its faces are not carried")
