"""OFF meshes, with or without vertex normals and colour."""

import re

import numpy as np

from pcup.cloud import COLOUR, NORMAL, Cloud
from pcup.io.columns import from_untyped, unnamed
from pcup.io.files import FormatError, Source, shown, whole_number
from pcup.io.mesh import vertices_only
from pcup.io.mesh.lists import ragged_numbers, take_lists, triangles_of
from pcup.io.names import ALPHA, XYZ
from pcup.io.rows import filled_lines, read_rows

# ModelNet has the counts glued to the keyword: "OFF490 518 0".
_KEYWORD = re.compile(r"(?P<texture>ST)?(?P<colour>C)?(?P<normals>N)?OFF\s*(?P<counts>.*)", re.IGNORECASE)


def read(source: Source) -> Cloud:
    return vertices_only(source, *read_mesh(source))


def read_mesh(source: Source) -> tuple[Cloud, np.ndarray]:
    lines = [kept for line in filled_lines(source) if (kept := line.partition("#")[0].strip())]
    keyword = _KEYWORD.fullmatch(lines[0].strip()) if lines else None
    if keyword is None:
        raise FormatError("not an OFF file of 3D points: it doesn't start with OFF, COFF or NOFF")
    start = 1 if keyword["counts"] else 2
    counts = (keyword["counts"] or "".join(lines[1:2])).split()
    if len(counts) < 2:
        raise FormatError(f"expected the counts of vertices and faces, not {shown(' '.join(counts))}")
    vertices, faces = whole_number(counts[0], "the vertex count"), whole_number(counts[1], "the face count")
    rows = lines[start:]
    if len(rows) < vertices + faces:
        raise FormatError(
            f"truncated: the header declares {vertices:,} vertices and {faces:,} faces, but {len(rows):,} rows follow"
        )
    width = max(len(rows[0].split()), 3) if vertices else 3
    cloud = from_untyped(read_rows(rows[:vertices], width), _names(keyword, width))
    polygons = take_lists(*ragged_numbers(rows[vertices : vertices + faces]), "face")
    return cloud, triangles_of(polygons, vertices)


def _names(keyword: re.Match[str], width: int) -> list[str]:
    names = [*XYZ, *(NORMAL if keyword["normals"] else ())]
    texture = ["s", "t"] if keyword["texture"] else []
    if keyword["colour"] and (channels := width - len(names) - len(texture)) in (3, 4):
        names += [*COLOUR, ALPHA][:channels]
    names += texture
    return names[:width] + [unnamed(index) for index in range(len(names), width)]
