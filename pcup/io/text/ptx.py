"""Leica's PTX: for each scan, its size, its pose, and a row for every direction that the scanner looked in."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
from scipy.spatial.transform import Rotation

from pcup.cloud import COLOUR, Cloud
from pcup.io.columns import from_untyped
from pcup.io.files import FormatError, Source, whole_number
from pcup.io.names import SCAN, XYZ
from pcup.io.numbers import CHUNK
from pcup.io.rows import read_rows
from pcup.io.spool import gathered
from pcup.io.text import size

__all__ = ["read", "size"]

_NAMES = (*XYZ, "intensity", *COLOUR)
_HEADER_LINES = 10


def read(source: Source) -> Cloud:
    lines = filter(str.strip, chain.from_iterable(source.line_blocks()))
    poses: list[np.ndarray] = []
    widest, seen, grid = 3, 0, (0, 0)

    def blocks() -> Iterator[list[np.ndarray]]:
        nonlocal widest, seen, grid
        yield list(np.empty((len(_NAMES) + 1, 0)))
        while header := list(islice(lines, _HEADER_LINES)):
            grid, pose = _scan_header(header, seen + len(poses) * _HEADER_LINES + 1)
            count = grid[0] * grid[1]
            poses.append(pose)
            for start in range(0, count, CHUNK):
                rows = list(islice(lines, min(CHUNK, count - start)))
                if len(rows) < min(CHUNK, count - start):
                    raise FormatError(f"truncated: a scan declares {count:,} points, but has {start + len(rows):,}")
                width = found if (found := len(rows[0].split())) in (3, 4) else len(_NAMES)
                table = np.zeros((len(rows), len(_NAMES) + 1))
                table.T[:width] = read_rows(rows, width, seen + len(poses) * _HEADER_LINES + 1)
                widest, seen = max(widest, width), seen + len(rows)
                table = table[table[:, :3].any(axis=1)]  # 0 0 0 stands for no return
                table[:, :3], table[:, -1] = table[:, :3] @ pose[:3, :3] + pose[3, :3], len(poses) - 1
                yield list(table.T)

    *columns, scans = gathered(blocks(), source.scratch)
    if not poses:
        raise FormatError("has no scans")
    cloud = from_untyped(columns[:widest], _NAMES[:widest])
    del cloud.metadata["columns"]  # so that text output gets a header, as from any format with named fields
    if "intensity" in cloud.fields:
        cloud.fields["intensity"] = columns[3]
    if len(poses) > 1:
        cloud.fields[SCAN] = scans.astype(np.int32)
    else:
        turn = Rotation.from_matrix(poses[0][:3, :3].T).as_quat()
        cloud.metadata["viewpoint"] = (*poses[0][3, :3].tolist(), *np.roll(turn, 1).tolist())
        cloud.metadata["grid"] = grid
    cloud.metadata["skipped"] = {"missing returns dropped": seen - len(cloud)} if len(cloud) < seen else {}
    return cloud


def _scan_header(lines: list[str], first: int) -> tuple[tuple[int, int], np.ndarray]:
    """The length and number of its scan lines, and the [4, 4] matrix that takes a point to the common frame."""
    if len(lines) < _HEADER_LINES:
        raise FormatError(f"truncated, or not PTX: the header at row {first:,} has {len(lines)} lines, not 10")
    columns, rows = (whole_number(line.strip(), "a scan's count of columns or rows") for line in lines[:2])
    pose = np.stack(read_rows(lines[6:], 4, first + 6), axis=1, dtype=np.float64)
    if not (np.abs(pose) < 1e50).all() or np.linalg.det(pose[:3, :3]) < 1e-12 or pose[:3, 3].any():
        raise FormatError(f"the matrix at row {first + 6:,} is not a rotation with the translation in its last row")
    return (rows, columns), pose
