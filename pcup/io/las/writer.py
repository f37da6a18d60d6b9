"""Writing LAS and LAZ. laspy writes the header and the points; the records around them are written as bytes."""

import os
import struct
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import BinaryIO, NamedTuple

import laspy
import lazrs
import numpy as np
from laspy.point import dims

from pcup.cloud import Cloud
from pcup.io.columns import Columns, measured_rows
from pcup.io.crs import parsed
from pcup.io.files import FormatError, Target
from pcup.io.las.extra_bytes import with_descriptors
from pcup.io.las.fields import arrange, point_format_for
from pcup.io.las.grid import Grid, choose_grid
from pcup.io.las.records import WAVEFORMS, Record, geo_keys_record, wkt_record
from pcup.io.lazy import count_of, every, mapped
from pcup.io.validity import finite_rows

_CHUNK = 400_000  # points: whole LAZ chunks, which are 50,000 by default and are coded side by side
_PACKET = ("wavepacket_index", "wavepacket_offset", "wavepacket_size")


class Original(NamedTuple):
    """What LAS output keeps of LAS input, beside laspy's header."""

    records: list[Record]
    descriptors: list[bytes]  # of the extra bytes
    date: bytes  # the day and year of creation; zeros say that it is unknown


def write(target: Target, cloud: Cloud) -> None:
    finite = mapped(finite_rows, cloud.xyz)
    if others := len(cloud) - count_of(finite):
        target.left_out.append(f"{others:,} points without finite coordinates")
        cloud = cloud.select(finite)
    original = cloud.metadata.get("las_original", Original([], [], bytes(4)))
    header = _header(cloud)
    former = Grid(header.scales, header.offsets) if "las_header" in cloud.metadata else None
    shift = np.array(cloud.metadata.get("largest_shift", np.inf))
    header.scales, header.offsets = choose_grid(cloud.xyz, cloud.xyz[measured_rows(cloud.fields)], former, shift)
    try:
        stored = arrange(cloud, header, target.left_out)
        records = _with_crs(original.records, header, cloud, target)
        records = with_descriptors(
            records, original.descriptors, header.point_format, cloud.metadata.get("no_data", {})
        )
        _settle_waveforms(records, header, stored, target)
        header.extra_vlr_bytes = b"".join(
            [*(bytes(own) for own in records if not own.is_extended), header.extra_vlr_bytes]
        )
        written = _write_points(target, header, cloud.xyz, stored)
    except (laspy.LaspyException, lazrs.LazrsError, OverflowError, ValueError, struct.error) as error:
        raise FormatError(f"can't write: {error}") from error
    _finish(target.file, written, records, original.date)


def _header(cloud: Cloud) -> laspy.LasHeader:
    if "las_header" in cloud.metadata:
        header = deepcopy(cloud.metadata["las_header"])
        # laspy doesn't write LAS 1.0, nor a point format under an older version than its own, though it reads both.
        version, point_format = str(header.version), header.point_format.id
        if point_format not in dims.VERSION_TO_POINT_FMT.get(version, ()):
            header.version = laspy.header.Version.from_str(dims.preferred_file_version_for_point_format(point_format))
    else:
        header = laspy.LasHeader(version="1.4", point_format=point_format_for(cloud))
        header.global_encoding.wkt = True  # required of point formats 6 to 10
    header.vlrs.clear()
    header.generating_software = "pcup"
    return header


def _with_crs(records: list[Record], header: laspy.LasHeader, cloud: Cloud, target: Target) -> list[Record]:
    """A LAS file's own records stand, unless the user has named another system."""
    if not cloud.metadata.get("crs") or ("las_header" in cloud.metadata and "crs_is_stated" not in cloud.metadata):
        return records
    if (crs := parsed(cloud.metadata["crs"])) is None:
        target.left_out.append("a coordinate reference system that PROJ doesn't know")
        return records
    record = geo_keys_record(crs) if header.version.minor < 4 else None
    if record is None:
        header.version = max(header.version, laspy.header.Version(1, 4))
        header.global_encoding.wkt = True
    return [*(own for own in records if not own.is_crs), record or wkt_record(crs)]


def _settle_waveforms(records: list[Record], header: laspy.LasHeader, stored: Columns, target: Target) -> None:
    """Waveforms within the file are carried. Those in a .wdp file beside it aren't, so nothing may point at them."""
    header.start_of_waveform_data_packet_record = 0
    if any(record.kind == WAVEFORMS for record in records):
        return
    header.global_encoding.value &= ~0b110  # the flags for internal and external waveforms
    packets = [stored.pop(name) for name in _PACKET if name in stored]
    if not all(every(np.logical_not, values) for values in packets):
        target.left_out.append("the links to waveforms in another file")


def _write_points(target: Target, header: laspy.LasHeader, xyz: np.ndarray, stored: Columns) -> laspy.LasHeader:
    grid, compress = Grid(header.scales, header.offsets), target.encoding == "binary_compressed"
    writer = laspy.LasWriter(target.file, header, compress, closefd=False, encoding_errors="ignore")
    # lazrs calls back into the file, where on the main thread it would turn Ctrl-C into a failed write.
    with ThreadPoolExecutor(1) as aside:
        for start in range(0, len(xyz), _CHUNK):
            steps = grid.steps(xyz[start : start + _CHUNK]).astype(np.int32)
            points = laspy.ScaleAwarePointRecord.zeros(len(steps), header=header)
            points["X"], points["Y"], points["Z"] = steps.T
            for name, values in stored.items():
                points[name] = values[start : start + _CHUNK]
            aside.submit(writer.write_points, points).result()
        aside.submit(writer.close).result()
    return writer.header


def _finish(file: BinaryIO, header: laspy.LasHeader, records: list[Record], date: bytes) -> None:
    """Adds the extended records, and mends the header. Offsets are those of the LAS 1.4 specification."""
    extended = [record for record in records if record.is_extended]
    patches = {90: date, 100: struct.pack("<I", len(header.vlrs) + len(records) - len(extended))}
    start = file.seek(0, os.SEEK_END)
    for record in extended:
        if record.kind == WAVEFORMS:
            patches[227] = struct.pack("<Q", file.tell())
        file.write(bytes(record))
    if header.version.minor >= 4:
        patches[235] = struct.pack("<QI", start if extended else 0, len(extended))
        if header.point_format.id < 6 and header.point_count < 2**32:  # the legacy counts, for older readers
            patches[107] = struct.pack("<6I", header.point_count, *header.number_of_points_by_return[:5])
    for offset, patch in patches.items():
        file.seek(offset)
        file.write(patch)
    file.seek(0, os.SEEK_END)
