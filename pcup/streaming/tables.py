"""Points with their fields in one scratch file, column after column."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcup.cloud import Cloud
from pcup.io.lazy import cloud_of
from pcup.io.spool import put, stored


def columns_of(cloud: Cloud) -> list[Any]:
    return [cloud.xyz, *cloud.fields.values()]


def from_columns(columns: list[Any], like: Cloud) -> Cloud:
    return cloud_of(columns[0], dict(zip(like.fields, columns[1:], strict=True)), like.metadata)


def row_bytes(cloud: Cloud) -> int:
    return sum(values.itemsize * math.prod(values.shape[1:]) for values in columns_of(cloud))


def save(file: BinaryIO, columns: Iterable[np.ndarray]) -> None:
    for values in columns:
        put(file, values)


def load(path: Path, count: int, like: Cloud) -> Cloud:
    """The lazy cloud of `count` points with the fields of `like`."""
    columns, offset = [], 0
    for values in columns_of(like):
        columns.append(stored(path, count, values, offset))
        offset += count * values.itemsize * math.prod(values.shape[1:])
    return from_columns(columns, like)
