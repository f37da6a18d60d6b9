"""Wavefront OBJ meshes. Read here because mesh libraries split and reorder vertices by material and texture."""

import re

import numpy as np

from pcup.cloud import COLOUR, NORMAL, Cloud
from pcup.io.columns import from_untyped
from pcup.io.files import FormatError, Source
from pcup.io.mesh import vertices_only
from pcup.io.mesh.lists import Lists, ragged_numbers, triangles_of
from pcup.io.names import XYZ
from pcup.io.rows import filled_lines, read_rows

_STATEMENT = re.compile(r"^[ \t]*(vn|v|f)[ \t]+([^#\n]*)", re.MULTILINE)
_AFTER_SLASH = re.compile(r"/\S*")  # a corner's texture and normal


def read(source: Source) -> Cloud:
    return vertices_only(source, *read_mesh(source))


def read_mesh(source: Source) -> tuple[Cloud, np.ndarray]:
    found = [match.groups() for match in _STATEMENT.finditer("\n".join(filled_lines(source)).replace("\\\n", " "))]
    statements = np.array(found, object).reshape(-1, 2)
    is_vertex, is_normal, is_face = (statements[:, 0] == keyword for keyword in ("v", "vn", "f"))
    vertices, normals, faces = (statements[mask, 1].tolist() for mask in (is_vertex, is_normal, is_face))
    if not vertices:
        raise FormatError("has no vertices: no line starts with 'v'")
    columns = read_rows(vertices, max(len(vertices[0].split()), 3))
    names = [*XYZ, *(COLOUR if len(columns) >= 6 else ())]
    columns = columns[: len(names)]
    if len(normals) == len(vertices) and not faces:  # in a mesh, normals belong to the faces' corners
        names += NORMAL
        columns += read_rows(normals, 3)
    corners, start, end = ragged_numbers([_AFTER_SLASH.sub("", face) for face in faces])
    # Indices count from 1, or back from the latest vertex if they are negative.
    seen = np.repeat(np.cumsum(is_vertex)[is_face], end - start)
    polygons = Lists(end - start, np.where(corners < 0, corners + seen, corners - 1))
    return from_untyped(columns, names), triangles_of(polygons, len(vertices))
