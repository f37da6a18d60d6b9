"""Columns that are too long for memory, and the few operations that work on them and on arrays alike.

The formats are written once, in these operations. On arrays they happen at once and on the whole. On a `Lazy`
column they happen a part at a time, so a decision such as "float32 will do" still sees every row.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pcup.cloud import Cloud

PART = 1 << 16  # rows


class Lazy:
    """Stands in for an array, and has only those of its methods that need no more than a part in memory."""

    def __init__(self, count: int, read: Callable[[int, int], np.ndarray]):
        empty = read(0, 0)
        self.read, self.dtype, self.shape = read, empty.dtype, (count, *empty.shape[1:])
        self.ndim, self.itemsize = empty.ndim, empty.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        raise TypeError("a lazy column can't be loaded whole")

    def __getitem__(self, rows: slice | Lazy) -> Any:
        """An array for a run or a sample of rows. `[:]` and a mask give a lazy column."""
        if isinstance(rows, Lazy):
            return rows._picks(self)
        if rows == slice(None):
            return self
        start, stop, step = rows.indices(len(self))
        if step == 1:
            return self.read(start, max(start, stop))
        stride = step * -(-PART // step)
        runs = (self.read(at, min(at + stride - step + 1, stop))[::step].copy() for at in range(start, stop, stride))
        return np.concatenate([self.read(0, 0), *runs])

    @cached_property
    def _counts(self) -> list[int]:
        return [int(np.count_nonzero(part)) for (part,) in parts(self)]

    def _picks(self, values: Lazy) -> Any:
        def picked(at: int, count: int) -> Lazy:
            def read(start: int, stop: int) -> np.ndarray:
                rows = slice(at, at + PART * (stop > start))
                return values[rows].compress(self[rows], 0)[start:stop]

            return Lazy(count, read)

        return joined([values[:0], *(picked(number * PART, count) for number, count in enumerate(self._counts))])

    @property
    def T(self) -> list[Lazy]:
        return [mapped(lambda part, index=index: part[:, index], self) for index in range(self.shape[1])]

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Lazy:
        return self if dtype == self.dtype and not copy else mapped(lambda part: part.astype(dtype), self)

    def view(self, dtype: DTypeLike) -> Lazy:
        return mapped(lambda part: part.view(dtype), self)

    def reshape(self, shape: tuple[int, ...]) -> Lazy:
        return mapped(lambda part: part.reshape(len(part), *shape[1:]), self)

    def min(self, **options: Any) -> Any:
        return np.min([part.min(**options) for (part,) in parts(self)])

    def max(self, **options: Any) -> Any:
        return np.max([part.max(**options) for (part,) in parts(self)])


class LazyCloud(Cloud):
    """A cloud whose coordinates and fields are lazy columns."""

    def __post_init__(self) -> None:
        """Converts nothing, since that would load the columns."""

    def select(self, rows: Any) -> Cloud:
        return cloud_of(self.xyz[rows], {name: values[rows] for name, values in self.fields.items()}, self.metadata)


def cloud_of(xyz: Any, fields: dict[str, Any], metadata: dict[str, Any] | None = None) -> Cloud:
    return (LazyCloud if isinstance(xyz, Lazy) else Cloud)(xyz, fields, dict(metadata or {}))


def parts(*columns: Any) -> Iterator[tuple[np.ndarray, ...]]:
    """The same rows of each column, part after part. Arrays, and columns without rows, are one part."""
    if not any(isinstance(values, Lazy) for values in columns):
        yield columns
        return
    for start in range(0, len(columns[0]) or 1, PART):
        yield tuple(values[start : start + PART] for values in columns)


def mapped(function: Callable[..., np.ndarray], *columns: Any) -> Any:
    """`function(*columns)`, where each row of the result depends only on that row of the columns."""
    if not any(isinstance(values, Lazy) for values in columns):
        return function(*columns)
    return Lazy(len(columns[0]), lambda start, stop: function(*(values[start:stop] for values in columns)))


def every(test: Callable[..., Any], *columns: Any) -> bool:
    return all(np.all(test(*part)) for part in parts(*columns))


def count_of(mask: Any) -> int:
    return sum(mask._counts) if isinstance(mask, Lazy) else int(np.count_nonzero(mask))


def bounds_of(xyz: Any) -> np.ndarray:
    """[2, 3] the lowest and the highest coordinates of one or more points."""
    found = np.array([[(column.min(), column.max()) for column in part.T] for (part,) in parts(xyz)])
    return np.stack([found[..., 0].min(axis=0), found[..., 1].max(axis=0)])


def constant(count: int, row: np.ndarray) -> Any:
    """A lazy column that repeats one value, or one row of values."""
    return Lazy(count, lambda start, stop: np.full((stop - start, *row.shape), row))


def joined(columns: Sequence[Any]) -> Any:
    """Columns of one type, end to end, as a lazy one."""
    empty, filled = columns[0][:0], [values for values in columns if len(values)]
    starts = [0, *accumulate(map(len, filled))]

    def read(start: int, stop: int) -> np.ndarray:
        found, index = [], bisect_right(starts, start) - 1
        while start < stop:
            found.append(filled[index][start - starts[index] : stop - starts[index]])
            start, index = starts[index + 1], index + 1
        return found[0] if len(found) == 1 else np.concatenate([empty, *found], dtype=empty.dtype)

    return Lazy(starts[-1], read)
