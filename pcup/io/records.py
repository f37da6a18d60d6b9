"""Fixed-size binary records, one a point: the body of binary PLY and PCD files."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from pcup.io.files import BLOCK_BYTES, Size, Source
from pcup.io.numbers import CHUNK
from pcup.io.rows import parsing_bytes
from pcup.io.spool import gathered

LZF_BEST_RATIO = 88  # three bytes can stand for 264 at most


def record_type(types: Sequence[np.dtype]) -> np.dtype:
    """Fields go by position, since files repeat names."""
    return np.dtype([(f"f{index}", dtype) for index, dtype in enumerate(types)])


def read_records(source: Source, types: Sequence[np.dtype], count: int, what: str = "points") -> list[np.ndarray]:
    """The next `count` records, as a read-only view of each column."""
    dtype = record_type(types)
    source.require(count * dtype.itemsize, count, what)
    step = max(1, BLOCK_BYTES * (4 if source.scratch else 256) // dtype.itemsize)

    def block(rows: int) -> list[np.ndarray]:
        records = np.frombuffer(source.file.read(rows * dtype.itemsize), dtype, rows)
        return [records[name] for name in dtype.names or ()]

    return gathered((block(min(step, count - start)) for start in range(0, count or 1, step)), source.scratch)


def records_size(source: Source, types: Sequence[np.dtype], count: int, encoding: str) -> Size:
    """Of a body of `count` points in any encoding. A count that the file can't hold is left for the reader."""
    record = record_type(types).itemsize
    if encoding == "ascii":
        count = min(count, source.size // 6)
        return Size.whole(count, record + 12, parsing_bytes(source.size, count, len(types)))
    if encoding == "binary_compressed":
        count = min(count, source.size * LZF_BEST_RATIO // record)
        return Size.whole(count, record + 12, source.size + count * record)
    count = count if count * record <= source.size else 0
    return Size(count, record + 12, count * record)


def write_records(file: BinaryIO, columns: Sequence[np.ndarray], types: Sequence[np.dtype]) -> None:
    buffer = np.empty(min(CHUNK, len(columns[0])), record_type(types))
    for start in range(0, len(columns[0]), CHUNK):
        records = buffer[: len(columns[0]) - start]
        for index, values in enumerate(columns):
            records[f"f{index}"] = values[start : start + CHUNK]
        file.write(records.view(np.uint8).data)
