"""STL and GLB meshes, through trimesh."""

import logging

import numpy as np
import trimesh

from pcup.cloud import COLOUR, Cloud
from pcup.io.files import FormatError, Source, library_errors
from pcup.io.mesh import vertices_only

# trimesh logs tracebacks about parts that pcup doesn't use, and Python prints a log that has no handler.
logging.getLogger("trimesh").addHandler(logging.NullHandler())


def read(source: Source) -> Cloud:
    return vertices_only(source, *read_mesh(source))


def read_mesh(source: Source) -> tuple[Cloud, np.ndarray]:
    kind = source.path.suffix.lower()[1:]
    with library_errors(kind.upper()):
        # The empty resolver keeps a GLB file from pulling in other files.
        scene = trimesh.load_scene(source.file, kind, resolver={}, process=False, skip_materials=True)  # type: ignore[arg-type]
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh | trimesh.PointCloud)]
    if not parts:
        raise FormatError(f"has no vertices: it is truncated or empty, or not {kind.upper()}")
    xyz = np.concatenate([part.vertices for part in parts])
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [
        part.faces + start for part, start in zip(parts, starts, strict=False) if isinstance(part, trimesh.Trimesh)
    ]
    triangles = np.concatenate([np.empty((0, 3), np.int64), *faces])
    if triangles.size and not 0 <= triangles.min() <= triangles.max() < len(xyz):
        raise FormatError(f"a face refers to a vertex beyond the {len(xyz):,} that there are")
    if kind == "stl":
        return _without_repeats(xyz, triangles)
    colours = [_vertex_colours(part) for part in parts]
    if sum(map(len, colours)) != len(xyz):
        return Cloud(xyz), triangles
    return Cloud(xyz, dict(zip(COLOUR, np.concatenate(colours).T.copy(), strict=False))), triangles


def _vertex_colours(part: trimesh.Trimesh | trimesh.PointCloud) -> np.ndarray:
    """[V, 4] uint8, or no rows where the part has none."""
    if getattr(part.visual, "kind", None) == "vertex":
        return np.asarray(getattr(part.visual, "vertex_colors", ()), np.uint8).reshape(-1, 4)
    return np.empty((0, 4), np.uint8)


def _without_repeats(xyz: np.ndarray, triangles: np.ndarray) -> tuple[Cloud, np.ndarray]:
    """STL lists a vertex again for each of its triangles. Keeps the first of each, in order."""
    _, first, inverse = np.unique(xyz, axis=0, return_index=True, return_inverse=True)
    rank = np.argsort(np.argsort(first))
    return Cloud(xyz[np.sort(first)]), rank[inverse.ravel()][triangles]
