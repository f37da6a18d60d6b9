"""LAS and LAZ, through laspy. COPC is read as the LAZ file that it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain
from typing import Any

import laspy
import lazrs
import numpy as np
from laspy.point import dims
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList

from pcup.cloud import Cloud
from pcup.geometry.validity import finite_rows
from pcup.io.columns import measured_rows
from pcup.io.crs import from_geo_keys, parsed
from pcup.io.files import FormatError, Size, Source, Target, library_errors
from pcup.io.las.checks import check_points, check_records
from pcup.io.las.fields import arrange, columns_of, fields_of, point_format_for
from pcup.io.las.grid import Grid, choose_grid
from pcup.io.lazy import cloud_of, count_of, mapped
from pcup.io.spool import gathered

_CHUNK = 800_000  # points: whole LAZ chunks, which are 50,000 by default and are coded side by side
_MAX_EXTRA_DIMENSIONS = 341  # what one extra bytes record can describe


@contextmanager
def _checked(source: Source) -> Iterator[laspy.LasReader]:
    check_records(source)
    with library_errors("LAS"), laspy.open(source.file, closefd=False) as reader:
        header = reader.header
        check_points(source, header)
        if not ((np.abs([header.scales, header.offsets]) < 1e100).all() and header.scales.all()):
            raise FormatError(f"damaged: its scales are {header.scales} and its offsets {header.offsets}")
        yield reader


def size(source: Source) -> Size:
    with _checked(source) as reader:
        count = reader.header.point_count
        row = sum(values.nbytes for values in _columns(laspy.ScaleAwarePointRecord.zeros(1, header=reader.header)))
        return Size(count, row, count * row)


def read(source: Source) -> Cloud:
    with _checked(source) as reader:
        header = reader.header
        # In chunks, so that memory follows the points that are there, not those that the header claims.
        chunks = reader.chunk_iterator(_CHUNK) if header.point_count else ()
        empty = laspy.ScaleAwarePointRecord.zeros(0, header=header)
        xyz, *columns = gathered(map(_columns, chain([empty], chunks)), source.scratch)
        if len(xyz) != header.point_count:
            raise FormatError(
                f"truncated: the header declares {header.point_count:,} points, but there are {len(xyz):,}"
            )
        return cloud_of(xyz, fields_of(columns, header.point_format), {"las_header": header, **_crs(header)})


def _columns(points: laspy.ScaleAwarePointRecord) -> list[np.ndarray]:
    xyz = np.stack([points.array[axis] for axis in "XYZ"], axis=1) * points.scales + points.offsets
    return [xyz, *columns_of(points)]


def _crs(header: laspy.LasHeader) -> dict[str, Any]:
    found: dict[str, Any] = {}
    records = [*header.vlrs, *(header.evlrs or ())]
    for record in records:
        if isinstance(record, GeoKeyDirectoryVlr):
            found |= from_geo_keys({key.id: key.value_offset for key in record.geo_keys if not key.tiff_tag_location})
    for record in records:
        if isinstance(record, WktCoordinateSystemVlr) and record.string.strip("'\" \0"):
            found["crs"] = record.string
    return found


def write(target: Target, cloud: Cloud) -> None:
    finite = mapped(finite_rows, cloud.xyz)
    if others := len(cloud) - count_of(finite):
        target.left_out.append(f"{others:,} points without finite coordinates")
        cloud = cloud.select(finite)
    if target.path.name.lower().endswith(".copc.laz"):
        target.left_out.append("the COPC index (this is plain LAZ)")
    header = _header(cloud, target)
    former = Grid(header.scales, header.offsets) if "las_header" in cloud.metadata else None
    grid = choose_grid(cloud.xyz, cloud.xyz[measured_rows(cloud.fields)], former)
    header.scales, header.offsets = grid
    try:
        _write_points(target, header, cloud, grid)
    except (laspy.LaspyException, lazrs.LazrsError, OverflowError, ValueError) as error:
        raise FormatError(f"can't write: {error}") from error


def _header(cloud: Cloud, target: Target) -> laspy.LasHeader:
    if "las_header" in cloud.metadata:
        header = deepcopy(cloud.metadata["las_header"])
        header.vlrs[:] = [record for record in header.vlrs if not _is_index(record)]
        header.evlrs = VLRList(record for record in header.evlrs or () if not _is_index(record))
        # laspy doesn't write LAS 1.0, nor a point format under an older version than its own, though it reads both.
        version, point_format = str(header.version), header.point_format.id
        if point_format not in dims.VERSION_TO_POINT_FMT.get(version, ()):
            header.version = laspy.header.Version.from_str(dims.preferred_file_version_for_point_format(point_format))
    else:
        header = laspy.LasHeader(version="1.4", point_format=point_format_for(cloud))
        header.global_encoding.wkt = True  # required of point formats 6 to 10
        if crs := parsed(cloud.metadata.get("crs")):
            header.vlrs.append(WktCoordinateSystemVlr(crs.to_wkt("WKT1_GDAL") or crs.to_wkt()))
        elif cloud.metadata.get("crs"):
            target.left_out.append("a coordinate reference system that PROJ doesn't know")
    header.generating_software = "pcup"
    return header


def _is_index(record: laspy.VLR) -> bool:
    """COPC's octree and LAStools' quadtree say where each point lay in the old file."""
    return record.user_id == "copc" or (record.user_id, record.record_id) == ("LAStools", 30)


def _write_points(target: Target, header: laspy.LasHeader, cloud: Cloud, grid: Grid) -> None:
    stored = arrange(cloud, header, target.left_out)
    if len(list(header.point_format.extra_dimensions)) > _MAX_EXTRA_DIMENSIONS:
        raise FormatError(f"LAS holds {_MAX_EXTRA_DIMENSIONS} extra fields at most; use .ply or .pcd")
    for record in header.vlrs.get("ExtraBytesVlr"):
        for entry in record.extra_bytes_structs:
            if entry.data_type:  # the ranges are optional, and laspy would take them from the first point alone
                entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK)
    compress = target.encoding == "binary_compressed"
    with laspy.LasWriter(target.file, header, compress, closefd=False, encoding_errors="ignore") as writer:
        for start in range(0, len(cloud), _CHUNK):
            steps = grid.steps(cloud.xyz[start : start + _CHUNK]).astype(np.int32)
            points = laspy.ScaleAwarePointRecord.zeros(len(steps), header=header)
            points["X"], points["Y"], points["Z"] = steps.T
            for name, values in stored.items():
                points[name] = values[start : start + _CHUNK]
            writer.write_points(points)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
