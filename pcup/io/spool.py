"""Columns in scratch files: bare values, which only the run that wrote them can interpret."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcup.errors import PcupError
from pcup.io.lazy import Lazy, joined
from pcup.io.numbers import fits


def put(file: BinaryIO, values: np.ndarray) -> None:
    file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def append(path: Path, values: np.ndarray) -> None:
    try:
        with path.open("ab") as file:
            put(file, values)
    except OSError as error:
        raise PcupError(f"{path.parent}: can't write scratch files: {error.strerror}") from error


def stored(path: Path, count: int, like: np.ndarray, offset: int = 0) -> Any:
    """The lazy column of `count` rows like those of `like` that starts `offset` bytes into a file."""
    dtype, shape = like.dtype, like.shape[1:]

    def read(start: int, stop: int) -> np.ndarray:
        values = np.empty((stop - start, *shape), dtype)
        if values.nbytes:
            with path.open("rb") as file:
                file.seek(offset + start * (values.nbytes // len(values)))
                if file.readinto(values.reshape(-1).view(np.uint8).data) != values.nbytes:
                    raise PcupError(f"{path}: a scratch file was cut short")
        return values

    return Lazy(count, read)


def gathered(blocks: Iterable[Sequence[np.ndarray]], folder: Path | None) -> list[Any]:
    """One or more blocks of columns as whole columns: lazy ones that lie in `folder`, or else arrays."""
    if folder is None:
        return [np.concatenate(runs) if runs[1:] else runs[0] for runs in zip(*blocks, strict=True)]
    return [unified(runs) for runs in spooled(blocks, folder)]


def spooled(blocks: Iterable[Sequence[np.ndarray]], folder: Path) -> list[list[Any]]:
    """For each column, its runs of one type. Text has no types but those of the values in each block."""
    prefix = os.urandom(6).hex()
    runs: dict[int, list[tuple[Path, int, np.ndarray]]] = {}
    for block in blocks:
        for index, values in enumerate(block):
            own = runs.setdefault(index, [])
            if not own or (len(values) and own[-1][2].dtype != values.dtype):
                own.append((folder / f"{prefix}-{index}-{len(own)}", 0, values[:0].copy()))
            path, count, like = own[-1]
            append(path, values)
            own[-1] = path, count + len(values), like
    return [[stored(*run) for run in own if run[1]] or [stored(*own[0])] for own in runs.values()]


def unified(runs: Sequence[Any]) -> Any:
    """Runs as one column. Where some hold integers too long for float64, it is of integers if all of them are."""
    if len(runs) == 1:
        return runs[0]
    dtype = np.result_type(*(run.dtype for run in runs))
    if any(run.dtype.kind in "iu" for run in runs):
        dtype = next((np.dtype(code) for code in ("i8", "u8") if all(fits(run, code) for run in runs)), dtype)
    return joined([run.astype(dtype, copy=False) for run in runs])
