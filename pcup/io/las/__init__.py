"""LAS and LAZ, through laspy. COPC is read as the LAZ file that it is."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import laspy
import numpy as np

from pcup.cloud import Cloud
from pcup.io.files import FormatError, Size, Source, library_errors
from pcup.io.las.checks import check_points, hidden_panic, unpack_at
from pcup.io.las.extra_bytes import adopt_descriptors, no_data_of
from pcup.io.las.fields import columns_of, dimensions_of, fields_of
from pcup.io.las.records import crs_of, read_records
from pcup.io.las.writer import Original, write
from pcup.io.lazy import cloud_of
from pcup.io.spool import gathered

__all__ = ["read", "size", "write"]

_CHUNK = 400_000  # points: whole LAZ chunks, which are 50,000 by default and are decoded side by side

# laspy logs what it then raises, and Python prints a log that has no handler.
logging.getLogger("laspy").addHandler(logging.NullHandler())


@contextmanager
def _checked(source: Source) -> Iterator[tuple[laspy.LasReader, Original]]:
    records = read_records(source)
    (date,) = unpack_at(source, 90, "4s")
    source.file.seek(0)
    with library_errors("LAS"), laspy.open(source.file, closefd=False, read_evlrs=False) as reader:
        header = reader.header
        descriptors = adopt_descriptors(header.point_format, records)
        check_points(source, reader)
        if not ((np.abs([header.scales, header.offsets]) < 1e100).all() and (np.abs(header.scales) > 1e-100).all()):
            raise FormatError(f"damaged: its scales are {header.scales} and its offsets {header.offsets}")
        yield reader, Original(records, descriptors, date)


def size(source: Source) -> Size:
    with _checked(source) as (reader, _):
        count = reader.header.point_count
        row = sum(values.nbytes for values in _columns(laspy.ScaleAwarePointRecord.zeros(1, header=reader.header)))
        return Size(count, row, count * row)


def read(source: Source) -> Cloud:
    with _checked(source) as (reader, original):
        header = reader.header
        xyz, *columns = gathered(map(_columns, _chunks(reader)), source.scratch)
        if len(xyz) != header.point_count:
            raise FormatError(
                f"truncated: the header declares {header.point_count:,} points, but there are {len(xyz):,}"
            )
        metadata = {"las_header": header, "las_original": original, **crs_of(original.records)}
        if no_data := no_data_of(original.descriptors):
            names = {entry.name: name for name, entry in dimensions_of(header.point_format).items()}
            metadata["no_data"] = {names[name]: value for name, value in no_data.items()}
        return cloud_of(xyz, fields_of(columns, header.point_format), metadata)


def _chunks(reader: laspy.LasReader) -> Iterator[laspy.ScaleAwarePointRecord]:
    """So that memory follows the points that are there, not those that the header claims."""
    yield laspy.ScaleAwarePointRecord.zeros(0, header=reader.header)
    step = min(_CHUNK, 256 * _CHUNK // reader.header.point_format.size + 1)
    for _ in range(0, reader.header.point_count, step):
        with hidden_panic():
            points = reader.read_points(step)
        yield points


def _columns(points: laspy.ScaleAwarePointRecord) -> list[np.ndarray]:
    xyz = np.stack([points.array[axis] for axis in "XYZ"], axis=1) * points.scales + points.offsets
    return [xyz, *columns_of(points)]
