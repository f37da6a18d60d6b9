"""HDF5 patch files in the layouts of PU-GAN, PU1K and PU-Net: `poisson_N` is [patches, N, 3 or 6]."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import h5py
import numpy as np

from pcup.io.files import FormatError, library_errors, naming, opened, warn

SUFFIXES = (".h5", ".hdf5")
VERSION_KEY, FORMAT_VERSION = "pcup_format_version", 1
FEWEST_POINTS, MOST_POINTS = 256, 65536  # in a target
MOST_COMPRESSION = 100
BLOCK_POINTS = 1 << 20


class Contents(NamedTuple):
    points: int  # in a target
    rows: np.ndarray  # of the sound patches
    names: list[str] | None  # each one's shape


def survey(path: Path) -> Contents:
    with _reading(path) as file:
        if file.attrs.get(VERSION_KEY, 0) > FORMAT_VERSION:
            raise FormatError(f"patch file format {file.attrs[VERSION_KEY]} needs a newer pcup")
        tables = _tables(file)
        points, target = max(tables), tables[max(tables)]
        if not FEWEST_POINTS <= points <= MOST_POINTS:
            raise FormatError(f"its patches have {points:,} points; the limits are {FEWEST_POINTS} and {MOST_POINTS:,}")
        for table in tables.values():
            if table.shape[0] != len(target) or table.nbytes > MOST_COMPRESSION * table.id.get_storage_size():
                raise FormatError(f"truncated: {table.name[1:]} doesn't hold the {len(target):,} patches declared")
        sound, step = np.ones(len(target), bool), BLOCK_POINTS // points
        for table in tables.values():
            for start in range(0, len(target), step):
                block = table[start : start + step]
                distinct = (np.diff(np.sort(block[..., :3] @ [1, np.e, np.pi]), axis=1) > 0).mean(1) > 0.5
                sound[start : start + step] &= np.isfinite(block).all((1, 2)) & distinct
        if not sound.any():
            raise FormatError("it has no patch of finite, distinct points")
        rows, names = np.flatnonzero(sound), None
        if "name" in file and file["name"].shape == (len(target),):
            names = list(file["name"].asstr("utf-8", "replace")[:][rows])
            if VERSION_KEY not in file.attrs:  # PU-Net's are paths to SHAPE_PATCH
                names = [name.rpartition("/")[2].partition("_")[0] for name in names]
    if not sound.all():
        warn(path, f"left out {(~sound).sum():,} patches that are not finite, or are mostly one point")
    return Contents(points, rows, names)


def read_patches(path: Path, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The targets in the increasing `rows`, and their even inputs of `size` points if the file has such."""
    with _reading(path) as file:
        tables = _tables(file)
        inputs = tables[size][rows].astype(np.float64) if size in tables else None
        return tables[max(tables)][rows].astype(np.float64), inputs


class PatchWriter:
    """Appends patches to a new file in PU-GAN's layout, with each one's shape under `name`."""

    def __init__(self, target: BinaryIO):
        self.file = h5py.File(target, "w")
        self.file.attrs[VERSION_KEY] = FORMAT_VERSION

    def add(self, name: str, *samplings: np.ndarray) -> None:
        tables = {f"poisson_{points.shape[1]}": points.astype(np.float32) for points in samplings}
        text = name.encode("utf-8", "backslashreplace").decode()
        for key, rows in {**tables, "name": np.array([text] * len(samplings[0]), h5py.string_dtype())}.items():
            if key not in self.file:
                tail = rows.shape[1:]
                chunks = (1, *tail) if tail else True
                self.file.create_dataset(key, (0, *tail), rows.dtype, maxshape=(None, *tail), chunks=chunks)
            self.file[key].resize(len(self.file[key]) + len(rows), axis=0)
            self.file[key][-len(rows) :] = rows

    def close(self) -> None:
        self.file.close()


@contextmanager
def _reading(path: Path) -> Iterator[h5py.File]:
    with opened(path), naming(path), library_errors("an HDF5 file"), h5py.File(path, "r", locking=False) as file:
        yield file


def _tables(file: h5py.File) -> dict[int, h5py.Dataset]:
    tables = {int(key[8:]): file[key] for key in file if re.fullmatch(r"poisson_[0-9]+", key)}
    if not tables:
        raise FormatError("no patches in it: expected a key such as poisson_1024 or poisson_4096")
    for points, table in tables.items():
        if table.shape[1:] not in ((points, 3), (points, 6)) or table.dtype.kind != "f":
            raise FormatError(f"poisson_{points} must be floats of the shape [patches, {points}, 3 or 6]")
    return tables
