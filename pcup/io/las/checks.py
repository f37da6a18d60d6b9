"""A LAS header's counts against the file's length. laspy trusts them, and would spend gigabytes or minutes first."""

import os
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import laspy
import lazrs

from pcup.io.files import FormatError, Source

MAX_POINTS_PER_BYTE = 1000  # in LAZ; real files stay below 1

_MAX_PARALLEL_CHUNK = 1 << 20  # points; the parallel decompressor sets whole chunks aside, and can't stop within one
_VARIABLE_CHUNKS = (0, 2**32 - 1)
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format, and one more for each extra byte
_STDERR_LOCK = threading.Lock()


def unpack_at(source: Source, offset: int, layout: str) -> tuple[Any, ...]:
    if not 0 <= offset <= source.size - struct.calcsize(layout):
        raise FormatError(f"truncated: it has {source.size:,} bytes, and its header points beyond them")
    source.file.seek(offset)
    return struct.unpack(layout, source.file.read(struct.calcsize(layout)))


def check_points(source: Source, reader: laspy.LasReader) -> None:
    header = reader.header
    count, start = header.point_count, header.offset_to_point_data
    source.file.seek(start)
    if not header.are_points_compressed:
        source.require(size := count * header.point_format.size, count)
        if header.number_of_evlrs and start <= header.start_of_first_evlr < start + size:
            raise FormatError(f"truncated: the header declares {count:,} points, which run into the records after them")
    elif count:
        source.require(count // MAX_POINTS_PER_BYTE, count)
        is_parallel = _largest_chunk(source, header) <= _MAX_PARALLEL_CHUNK
        reader.laz_backend = laspy.LazBackend.LazrsParallel if is_parallel else laspy.LazBackend.Lazrs
        source.file.seek(start)


def _largest_chunk(source: Source, header: laspy.LasHeader) -> int:
    """Checks the chunks: the decompressor sets memory aside by their sizes, and ends the process if it can't."""
    records: list[Any] = header.vlrs.get("LasZipVlr")
    if not records or len(data := records[0].record_data) < 16:
        raise FormatError("damaged: its points are compressed, but it has no LASzip record")
    if lazrs.LazVlr(data).item_size() != header.point_format.size:
        raise FormatError("damaged: its LASzip record doesn't describe its points")
    compressor, chunk_size = struct.unpack_from("<H10xI", data)
    if compressor == 1:  # the first LASzip had no chunks, which lazrs only reads as one long chunk
        records[0].record_data = data[:12] + struct.pack("<I", 2**32 - 2) + data[16:]
        return 2**32 - 2
    (table,) = unpack_at(source, header.offset_to_point_data, "<q")
    if table == -1:  # written to a stream, so the offset is at the end
        (table,) = unpack_at(source, source.size - 8, "<q")
    if unpack_at(source, table, "<II")[1] > source.size // 16:
        raise FormatError("damaged: its table of compressed chunks can't be right")
    source.file.seek(header.offset_to_point_data)
    with hidden_panic():
        chunks = lazrs.read_chunk_table(source.file, lazrs.LazVlr(data))
    if sum(size for _, size in chunks) > source.size:
        raise FormatError("damaged: its table of compressed chunks can't be right")
    if compressor == 3:
        _check_layers(source, header, [size for _, size in chunks])
    counts = [count if chunk_size in _VARIABLE_CHUNKS else chunk_size for count, _ in chunks]
    if sum(counts) < header.point_count:
        raise FormatError(f"truncated: the header declares {header.point_count:,} points, but its chunks hold fewer")
    return max(counts)


def _check_layers(source: Source, header: laspy.LasHeader, sizes: list[int]) -> None:
    """From point format 6 on, a chunk has its first point, its count, and the sizes of its layers."""
    point_format, start = header.point_format, header.offset_to_point_data + 8
    layers = _LAYERS.get(point_format.id, 0) + point_format.num_extra_bytes
    for size in sizes:
        if size > point_format.size and sum(unpack_at(source, start + point_format.size + 4, f"<{layers}I")) > size:
            raise FormatError("damaged: a compressed chunk is shorter than its parts")
        start += size


@contextmanager
def hidden_panic() -> Iterator[None]:
    """Rust prints a panic straight to the standard error stream, before Python can turn it into one line.

    It is hidden only where Python's own messages take another way, as the command's do, so that none is lost.
    """
    with _STDERR_LOCK, ExitStack() as undo:
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:  # a windowed program has no such stream
            if sys.stderr and sys.stderr.fileno() != 2:
                undo.callback(os.close, saved := os.dup(2))
                undo.callback(os.dup2, saved, 2)
                os.dup2(nowhere.fileno(), 2)
        yield
