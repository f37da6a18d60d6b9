"""Fixed-size binary records, one a point: the body of binary PLY and PCD files."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from pcup.io.files import Source
from pcup.io.numbers import CHUNK


def record_type(types: Sequence[np.dtype]) -> np.dtype:
    """Fields go by position, since files repeat names."""
    return np.dtype([(f"f{index}", dtype) for index, dtype in enumerate(types)])


def read_records(source: Source, types: Sequence[np.dtype], count: int, what: str = "points") -> list[np.ndarray]:
    """The next `count` records, as a read-only view of each column."""
    dtype = record_type(types)
    source.require(count * dtype.itemsize, count, what)
    records = np.frombuffer(source.file.read(count * dtype.itemsize), dtype, count)
    return [records[name] for name in dtype.names or ()]


def write_records(file: BinaryIO, columns: Sequence[np.ndarray], types: Sequence[np.dtype]) -> None:
    buffer = np.empty(min(CHUNK, len(columns[0])), record_type(types))
    for start in range(0, len(columns[0]), CHUNK):
        records = buffer[: len(columns[0]) - start]
        for index, values in enumerate(columns):
            records[f"f{index}"] = values[start : start + CHUNK]
        file.write(records.view(np.uint8).data)
