"""Where a run keeps its sorted points and its finished tiles: in memory, or on disk."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcup.cloud import Cloud
from pcup.io.lazy import Lazy, cloud_of, joined
from pcup.io.spool import gathered, put, stored
from pcup.runtime.atomic import replacing

_COUNT = np.empty(0, np.int64)


class NewPoints(NamedTuple):
    cloud: Cloud
    isolated: int  # measured points that got none
    path: Path | None = None  # where they are kept


@dataclass(frozen=True)
class Store:
    """Without folders, it keeps everything in memory."""

    folder: Path | None = None  # for this run alone
    results: Path | None = None  # for finished tiles, which a later run resumes from
    spare: int = 0  # bytes of memory that may hold what would otherwise be worked out twice

    def keep(self, cloud: Cloud) -> Cloud:
        return from_columns(gathered([columns_of(cloud)], self.folder), cloud)

    @contextmanager
    def passing(self) -> Iterator[Path | None]:
        """A folder, if any, for columns that are needed only inside the block."""
        if self.folder is None:
            yield None
            return
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def new_points(self, name: str, count: int, like: Cloud, make: Callable[[], NewPoints]) -> NewPoints:
        """The `count` points with the fields of `like` that `make` gives, unless an earlier run has made them."""
        if self.results is None:
            return make()
        path, size = self.results / name, count * row_bytes(like)
        if not path.is_file() or path.stat().st_size != size + _COUNT.itemsize:
            made = make()
            with replacing(path) as file:
                for values in (*columns_of(made.cloud), np.array([made.isolated], _COUNT.dtype)):
                    put(file, values)
        columns, offset = [], 0
        for values in columns_of(like):
            columns.append(stored(path, count, values[:0], offset))
            offset += count * _bytes_of(values)
        return NewPoints(from_columns(columns, like), int(stored(path, 1, _COUNT, size)[:1][0]), path)


def columns_of(cloud: Cloud) -> list[Any]:
    return [cloud.xyz, *cloud.fields.values()]


def from_columns(columns: list[Any], like: Cloud) -> Cloud:
    return cloud_of(columns[0], dict(zip(like.fields, columns[1:], strict=True)), like.metadata)


def concatenated(clouds: Sequence[Cloud]) -> Cloud:
    """Clouds with the same fields, end to end. The result is lazy if the first is."""
    join: Callable[..., Any] = joined if isinstance(clouds[0].xyz, Lazy) else np.concatenate
    return from_columns([join(column) for column in zip(*map(columns_of, clouds), strict=True)], clouds[0])


def row_bytes(cloud: Cloud) -> int:
    return sum(map(_bytes_of, columns_of(cloud)))


def _bytes_of(column: np.ndarray) -> int:
    return column.itemsize * math.prod(column.shape[1:])
