"""PLY: ASCII and both binary byte orders."""

import textwrap

import numpy as np

from pcup.cloud import NORMAL, Cloud
from pcup.io import colour
from pcup.io.columns import Columns, flattened, from_named, numeric_only
from pcup.io.files import FormatError, Size, Source, Target, warn
from pcup.io.lazy import cloud_of, mapped
from pcup.io.mesh import note_faces
from pcup.io.mesh.lists import Lists, triangles_of
from pcup.io.names import distinct, header_words
from pcup.io.numbers import coordinate_type, fits
from pcup.io.ply.elements import ENCODINGS, TYPES, Element, Header, Values, read_elements, read_header
from pcup.io.records import records_size, write_records
from pcup.io.rows import write_rows

_GRID_INFO = ("num_cols", "num_rows")  # a range scan's grid, which new points have no place in
_COMMENT_WIDTH = 250  # RPly, which Open3D and others read with, gives up on long lines


def read(source: Source) -> Cloud:
    header = read_header(source)
    cloud = _cloud(source, header, read_elements(source, header, {"vertex"}))
    note_faces(source, sum(element.count for element in header.elements if element.name in ("face", "tristrips")))
    return cloud


def size(source: Source) -> Size:
    header = read_header(source)
    vertex = _element(header, "vertex")
    types = [entry.length_type or entry.dtype for entry in vertex.properties]
    found = records_size(source, types, vertex.count, header.encoding)
    has_lists = any(entry.length_type for element in header.elements if element.count for entry in element.properties)
    if found.unsplit or not found.points or not has_lists:
        return found
    lists = 3 * max(0, source.remaining - found.reading)  # such as faces, which are stepped over in memory
    return found._replace(reading=found.reading + lists, unsplit=lists)


def read_mesh(source: Source) -> tuple[Cloud, np.ndarray]:
    header = read_header(source)
    if any(element.name == "tristrips" and element.count for element in header.elements):
        raise FormatError("has triangle strips, which pcup doesn't read; save it with plain faces")
    found = read_elements(source, header, {"vertex", "face"})
    cloud = _cloud(source, header, found)
    if "face" not in found:
        return cloud, np.empty((0, 3), np.int64)
    for entry, values in zip(_element(header, "face").properties, found["face"], strict=True):
        if isinstance(values, Lists) and entry.name in ("vertex_indices", "vertex_index"):
            return cloud, triangles_of(values, len(cloud))
    raise FormatError("its faces have no vertex_indices")


def _element(header: Header, name: str) -> Element:
    for element in reversed(header.elements):
        if element.name == name:
            return element
    raise FormatError(f"has no {name!r} element")


def _cloud(source: Source, header: Header, found: dict[str, Values]) -> Cloud:
    names = distinct(entry.name for entry in _element(header, "vertex").properties)
    columns: Columns = {}
    for name, values in zip(names, found["vertex"], strict=True):
        if not isinstance(values, Lists):
            columns[name] = values
        elif len(values.items) and (values.lengths == values.lengths[0]).all():
            columns[name] = values.items.reshape(len(values.lengths), -1)
        elif len(values.items):
            warn(source.path, f"left out {name}, a list whose length differs from point to point")
    obj_info = [line for line in header.obj_info if not line.startswith(_GRID_INFO)]
    cloud = from_named(columns, {"encoding": header.encoding, "comments": header.comments, "obj_info": obj_info})
    fields = colour.restored(cloud.fields)
    cloud.metadata["colour_as_stored"] = fields is cloud.fields
    cloud.fields = fields
    return cloud


def write(target: Target, cloud: Cloud) -> None:
    # A PLY file keeps the colour type that its owner's tools chose.
    fields = cloud.fields if cloud.metadata.get("colour_as_stored") else colour.for_viewers(cloud.fields)
    if cloud.metadata.get("is_from_colmap"):  # the original splatting trainer refuses a file without normals
        fields = dict.fromkeys(NORMAL, mapped(lambda part: np.zeros(len(part), np.float32), cloud.xyz)) | fields
    columns = _storable(numeric_only(flattened(cloud_of(cloud.xyz, fields)), target.left_out), target)
    types = [coordinate_type(cloud.xyz)] * 3 + [values.dtype for values in list(columns.values())[3:]]
    header = ["ply", f"format {ENCODINGS[target.encoding]} 1.0"]
    for keyword, key in (("comment", "comments"), ("obj_info", "obj_info")):
        for text in cloud.metadata.get(key, ()):
            header += [f"{keyword} {line}" for line in textwrap.wrap(_ascii(text), _COMMENT_WIDTH)]
    header.append(f"element vertex {len(cloud)}")
    names = header_words(columns)
    header += [f"property {TYPES[dtype.str[1:]]} {name}" for name, dtype in zip(names, types, strict=True)]
    target.write_lines([*header, "end_header"])
    if target.encoding == "ascii":
        write_rows(
            target.file,
            [values.astype(dtype, copy=False) for values, dtype in zip(columns.values(), types, strict=True)],
        )
    else:
        order = ">" if target.encoding == "binary_big_endian" else "<"
        write_records(target.file, list(columns.values()), [np.dtype(order + dtype.str[1:]) for dtype in types])


def _ascii(text: str) -> str:
    """PLY headers are ASCII, and strict readers refuse a file for one accent in a comment."""
    return text.encode("ascii", "backslashreplace").decode()


def _storable(columns: Columns, target: Target) -> Columns:
    """The columns in PLY's own types, which stop at 32 bits for integers."""
    stored: Columns = {}
    for name, values in columns.items():
        if values.dtype.str[1:] in TYPES:
            stored[name] = values
        elif values.dtype.kind in "bf":
            stored[name] = values.astype(np.uint8 if values.dtype.kind == "b" else np.float64)
        elif dtype := next((code for code in ("i4", "u4", "f8") if fits(values, code)), None):
            stored[name] = values.astype(dtype)
        else:
            stored[f"{name}_high"] = mapped(lambda part: part >> 32, values).astype(values.dtype.kind + "4")
            stored[f"{name}_low"] = values.astype(np.uint32)
            warn(target.path, f"PLY has no 64-bit integers, so {name} is stored as {name}_high * 2^32 + {name}_low")
    return stored
