"""COLMAP's points3D.bin and points3D.txt: an ID, x y z, colour, the reprojection error, and a track of any length."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcup.cloud import COLOUR, Cloud
from pcup.io.columns import from_untyped
from pcup.io.files import FormatError, Source, warn
from pcup.io.formats import is_named_as_colmap
from pcup.io.names import XYZ
from pcup.io.rows import read_rows
from pcup.io.spool import gathered

_NAMES = (*XYZ, *COLOUR, "error", "point3d_id")
_RECORD = np.dtype(
    [
        ("point3d_id", "<u8"),
        *((a, "<f8") for a in XYZ),
        *((c, "u1") for c in COLOUR),
        ("error", "<f8"),
        ("track", "<u8"),
    ]
)


def model_in(folder: Path) -> Path | None:
    """The file of points, if the folder is a sparse model."""
    return next((path for suffix in (".bin", ".txt") if (path := folder / f"points3D{suffix}").is_file()), None)


def is_model_part(path: Path) -> bool:
    """Whether a sparse model, or a splatting trainer that has read one, has a file of this name."""
    return path.stem in ("cameras", "images", "rigs", "frames", "points3D")


def is_colmap(source: Source, head: list[str]) -> bool:
    is_bare = is_named_as_colmap(source.path) and "".join(head)[:1].isdigit()
    if is_bare:
        return len(cells := head[0].split()) >= len(_NAMES) and cells[0].isdigit()
    return any("".join(line.upper().split()).startswith("#POINT3D_ID,X,Y,Z,R,G,B,ERROR") for line in head)


def read(source: Source) -> Cloud:
    """The binary form."""
    source.require(8, 1, "header")
    data = source.file.read()
    count, at = int.from_bytes(data[:8], "little"), 8
    source.file.seek(8)
    source.require(count * _RECORD.itemsize, count)
    records = bytearray()
    for _ in range(count):
        records += data[at : (at := at + _RECORD.itemsize)]
        at += 8 * int.from_bytes(data[at - 8 : at], "little")  # the track
    if at != len(data):
        raise FormatError(f"truncated, or not COLMAP's: its {count:,} points don't end where the file does")
    rows = np.frombuffer(records, _RECORD)
    return _cloud(source, [rows[name] for name in _NAMES], has_tracks=at > 8 + len(records))


def read_text(source: Source) -> Cloud:
    width, has_tracks = len(_NAMES), False

    def blocks() -> Iterator[list[np.ndarray]]:
        nonlocal has_tracks
        first = 1
        for lines in source.line_blocks():
            rows = [line.split(None, width) for line in lines if line.strip()[:1] not in ("", "#")]
            has_tracks |= any(len(row) > width for row in rows)
            point_id, *others = read_rows([" ".join(row[:width]) for row in rows], width, first)
            first += len(rows)
            yield [*others, point_id]

    columns = gathered(blocks(), source.scratch)
    return _cloud(source, columns, has_tracks)


def _cloud(source: Source, columns: list[np.ndarray], has_tracks: bool) -> Cloud:
    cloud = from_untyped([values.astype(np.float64) for values in columns], _NAMES)
    cloud.metadata["is_from_colmap"] = True
    del cloud.metadata["columns"]  # so that text output gets a header, as from any format with named fields
    if has_tracks:
        warn(source.path, "COLMAP's tracks, which say which images saw each point, are not carried")
    return cloud
