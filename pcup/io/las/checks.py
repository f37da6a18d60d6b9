"""A LAS header's counts against the file's length. laspy trusts them, and would spend gigabytes or minutes first."""

import struct
from typing import Any

import laspy

from pcup.io.files import FormatError, Source

MAX_RECORDS = 10_000  # VLRs, and extended ones
MAX_POINTS_PER_BYTE = 1000  # in LAZ; real files stay below 1

_VLR_HEADER, _EVLR_HEADER = 54, 60  # bytes
_MAX_CHUNK_POINTS = 1 << 26
_VARIABLE_CHUNKS = 2**32 - 1


def _at(source: Source, offset: int, layout: str) -> tuple[Any, ...]:
    if not 0 <= offset <= source.size - struct.calcsize(layout):
        raise FormatError(f"truncated: it has {source.size:,} bytes, and its header points beyond them")
    source.file.seek(offset)
    return struct.unpack(layout, source.file.read(struct.calcsize(layout)))


def check_records(source: Source) -> None:
    """Offsets are those of the public header block in the LAS 1.4 specification."""
    if source.file.read(4) != b"LASF":
        raise FormatError("not a LAS or LAZ file: it doesn't start with 'LASF'")
    (minor,) = _at(source, 25, "<B")
    points_start, count = _at(source, 96, "<II")
    _at(source, points_start, "")
    position, extended = _at(source, 235, "<QI") if minor >= 4 else (0, 0)
    if max(count, extended) > MAX_RECORDS or count * _VLR_HEADER > points_start:
        raise FormatError(f"damaged: the header declares {max(count, extended):,} variable-length records")
    for _ in range(extended):
        position += _EVLR_HEADER + _at(source, position + 20, "<Q")[0]
        _at(source, position, "")
    source.file.seek(0)


def check_points(source: Source, header: laspy.LasHeader) -> None:
    count, start = header.point_count, header.offset_to_point_data
    source.file.seek(start)
    if not header.are_points_compressed:
        source.require(size := count * header.point_format.size, count)
        if header.number_of_evlrs and start <= header.start_of_first_evlr < start + size:
            raise FormatError(f"truncated: the header declares {count:,} points, which run into the records after them")
    elif count:
        source.require(count // MAX_POINTS_PER_BYTE, count)
        _check_chunks(source, header)
        source.file.seek(start)


def _check_chunks(source: Source, header: laspy.LasHeader) -> None:
    """The decompressor sets memory aside by these numbers, and ends the process if there is too little."""
    records = header.vlrs.get("LasZipVlr")
    if not records or len(records[0].record_data) < 16:
        raise FormatError("damaged: its points are compressed, but it has no LASzip record")
    compressor, chunk_size = struct.unpack_from("<H10xI", records[0].record_data)
    if compressor == 1:  # the first LASzip had no chunks
        return
    (table,) = _at(source, header.offset_to_point_data, "<q")
    if table == -1:  # written to a stream, so the offset is at the end
        (table,) = _at(source, source.size - 8, "<q")
    _, chunks = _at(source, table, "<II")
    if chunks > source.size or (chunk_size != _VARIABLE_CHUNKS and chunk_size > _MAX_CHUNK_POINTS):
        raise FormatError("damaged: its table of compressed chunks can't be right")
    if chunks * chunk_size < header.point_count:
        raise FormatError(f"truncated: the header declares {header.point_count:,} points, but its chunks hold fewer")
