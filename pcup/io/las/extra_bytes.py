"""The descriptors of a LAS file's extra bytes, which may be spread over several records."""

import struct
from typing import Any

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct, ExtraBytesVlr

from pcup.io.files import FormatError
from pcup.io.las.records import EXTRA_BYTES, Record

MAX_DIMENSIONS = 341  # what one record can describe
_DESCRIPTOR = struct.Struct("<2xBB32s4x8s144x")  # type, options, name and no-data value
_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")  # numbered from 1
_UNDOCUMENTED = "ExtraBytes"  # laspy's name for bytes that no record describes


def adopt_descriptors(point_format: laspy.PointFormat, records: list[Record]) -> list[bytes]:
    """Gives the point format every record's fields, where laspy reads only the first. Returns their descriptors."""
    room, descriptors = point_format.num_extra_bytes, []
    point_format.dimensions[:] = list(point_format.standard_dimensions)
    for data in dict.fromkeys(record.data for record in records if record.kind == EXTRA_BYTES):
        parsed = ExtraBytesVlr()
        parsed.parse_record_data(data if room and len(data) % _DESCRIPTOR.size == 0 else b"")
        for entry, params in zip(parsed.extra_bytes_structs, parsed.type_of_extra_dims(), strict=True):
            if entry.dtype().itemsize <= room and params.name not in point_format.dimension_names:
                point_format.add_extra_dimension(params)
                descriptors.append(bytes(entry))
                room -= entry.dtype().itemsize
    if room:
        point_format.add_extra_dimension(laspy.ExtraBytesParams(_UNDOCUMENTED, f"{room}u1" if room > 1 else "u1"))
    return descriptors


def no_data_of(descriptors: list[bytes]) -> dict[str, Any]:
    """By the name of its dimension, each declared value after scale and offset."""
    found = {}
    for entry in map(ExtraBytesStruct.from_buffer_copy, descriptors):
        if entry.data_type and (value := entry.no_data) is not None:
            if entry.scale is not None or entry.offset is not None:
                value = value * np.array(entry.scale or 1.0) + np.array(entry.offset or 0.0)
            found[entry.format_name()] = value.item() if len(value) == 1 else tuple(value.tolist())
    return found


def with_descriptors(
    records: list[Record], descriptors: list[bytes], point_format: laspy.PointFormat, no_data: dict[str, Any]
) -> list[Record]:
    """The records, with the single one that the specification allows for the point format's extra bytes."""
    added = list(point_format.extra_dimensions)[len(descriptors) :]
    if len(descriptors) + len(added) > MAX_DIMENSIONS:
        raise FormatError(f"LAS holds {MAX_DIMENSIONS} extra fields at most; use .ply or .pcd")
    if [entry.name for entry in added] == [_UNDOCUMENTED]:
        added = []
    data = b"".join([*descriptors, *(_descriptor(entry.name, entry.dtype, no_data.get(entry.name)) for entry in added)])
    own = [record for record in records if record.kind == EXTRA_BYTES]
    if not data or [record.data for record in own] == [data]:
        return records
    return [*(record for record in records if record not in own), Record(*EXTRA_BYTES, data, b"Extra bytes")]


def _descriptor(name: str, dtype: np.dtype, no_data: Any) -> bytes:
    if dtype.shape:  # type 0 is bare bytes, and its options are their number
        return _DESCRIPTOR.pack(0, dtype.itemsize, name.encode(), b"")
    value = b"" if no_data is None else np.array(no_data).astype(f"<{dtype.kind}8").tobytes()
    return _DESCRIPTOR.pack(_TYPES.index(dtype.str[1:]) + 1, bool(value), name.encode(), value)
