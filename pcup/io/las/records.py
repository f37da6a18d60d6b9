"""A LAS file's variable-length records, as bytes. laspy would write those that it knows anew, and not always alike."""

import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pcup.io.crs import from_geo_keys
from pcup.io.files import FormatError, Source
from pcup.io.las.checks import unpack_at

if TYPE_CHECKING:
    import pyproj

MAX_RECORDS = 10_000  # plain ones, and extended ones
EXTRA_BYTES, WAVEFORMS = (b"LASF_Spec", 4), (b"LASF_Spec", 65535)
_PROJECTION = b"LASF_Projection"
_GEO_KEYS, _WKT = (_PROJECTION, 34735), (_PROJECTION, 2112)
_HEADS = {False: struct.Struct("<H16sHH32s"), True: struct.Struct("<H16sHQ32s")}


class Record(NamedTuple):
    user: bytes
    number: int
    data: bytes
    description: bytes = b""
    is_extended: bool = False
    reserved: int = 0

    @property
    def kind(self) -> tuple[bytes, int]:
        return self.user.partition(b"\0")[0], self.number

    @property
    def is_crs(self) -> bool:
        return self.kind[0] == _PROJECTION or self.kind == (b"liblas", 2112)

    @property
    def is_about_storage(self) -> bool:
        """LASzip's record, COPC's octree and LAStools' quadtree say how the points lay in the old file."""
        return self.kind[0] in (b"laszip encoded", b"copc") or self.kind == (b"LAStools", 30)

    def __bytes__(self) -> bytes:
        head = _HEADS[self.is_extended].pack(self.reserved, self.user, self.number, len(self.data), self.description)
        return head + self.data


def read_records(source: Source) -> list[Record]:
    """Offsets are those of the public header block in the LAS 1.4 specification."""
    if source.file.read(4) != b"LASF":
        raise FormatError("not a LAS or LAZ file: it doesn't start with 'LASF'")
    (minor,) = unpack_at(source, 25, "<B")
    header_size, points_start, count = unpack_at(source, 94, "<HII")
    unpack_at(source, points_start, "")
    records = _read_run(source, header_size, count, is_extended=False)
    if minor >= 4:
        start, count = unpack_at(source, 235, "<QI")
        records += _read_run(source, start, count, is_extended=True)
    if minor >= 3 and not any(record.kind == WAVEFORMS for record in records):
        (start,) = unpack_at(source, 227, "<Q")
        if points_start <= start <= source.size - 60 and unpack_at(source, start + 2, "<9s7xH") == WAVEFORMS:
            records += _read_run(source, start, 1, is_extended=True)
    source.file.seek(0)
    return [record for record in records if not record.is_about_storage]


def _read_run(source: Source, position: int, count: int, is_extended: bool) -> list[Record]:
    if count > MAX_RECORDS:
        raise FormatError(f"damaged: the header declares {count:,} variable-length records")
    head, records = _HEADS[is_extended], []
    for _ in range(count):
        reserved, user, number, length, description = unpack_at(source, position, head.format)
        source.require(length, count, "variable-length records")
        records.append(Record(user, number, source.file.read(length), description, is_extended, reserved))
        position += head.size + length
    return records


def crs_of(records: Iterable[Record]) -> dict[str, Any]:
    """A cloud's metadata. WKT wins over GeoTIFF keys."""
    found: dict[str, Any] = {}
    for record in sorted(records, key=lambda record: record.kind == _WKT):
        if record.kind == _GEO_KEYS:
            entries = np.frombuffer(record.data, "<u2", len(record.data) // 8 * 4).reshape(-1, 4)[1:]
            found |= from_geo_keys({key: value for key, place, _, value in entries.tolist() if key and not place})
        elif record.kind == _WKT and (text := record.data.decode(errors="replace").rstrip("\0")).strip("'\" \0"):
            found["crs"] = text
    return found


def wkt_record(crs: pyproj.CRS) -> Record:
    import pyproj

    try:
        text = crs.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError:  # WKT 1 has no geographic system with heights
        text = crs.to_wkt()
    return Record(*_WKT, text.encode() + b"\0", b"OGC coordinate system WKT")


def geo_keys_record(crs: pyproj.CRS) -> Record | None:
    """For LAS before 1.4. None where the keys can't say it, since it has no EPSG code."""
    plane, *vertical = crs.sub_crs_list or [crs]
    keys = {1024: 1, 3072: plane.to_epsg()} if plane.is_projected else {1024: 2, 2048: plane.to_epsg()}
    if vertical:
        keys[4096] = vertical[0].to_epsg()
    if plane.is_geocentric or not all(code and code < 32767 for code in keys.values()):
        return None
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, code) for key, code in keys.items())]
    return Record(*_GEO_KEYS, np.array(entries, "<u2").tobytes(), b"GeoTIFF GeoKeyDirectoryTag")
