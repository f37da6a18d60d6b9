"""COLMAP's points3D.txt: an ID, x y z, colour, the reprojection error, and a track of any length."""

from collections.abc import Iterator

import numpy as np

from pcup.cloud import COLOUR, Cloud
from pcup.io.columns import from_untyped
from pcup.io.files import Source, warn
from pcup.io.names import XYZ
from pcup.io.rows import read_rows
from pcup.io.spool import gathered

_NAMES = (*XYZ, *COLOUR, "error", "point3d_id")


def is_colmap(source: Source, head: list[str]) -> bool:
    is_bare = source.path.name.lower() == "points3d.txt" and "".join(head)[:1].isdigit()
    if is_bare:
        return len(cells := head[0].split()) >= len(_NAMES) and cells[0].isdigit()
    return any("".join(line.upper().split()).startswith("#POINT3D_ID,X,Y,Z,R,G,B,ERROR") for line in head)


def read(source: Source) -> Cloud:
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

    cloud = from_untyped(gathered(blocks(), source.scratch), _NAMES)
    del cloud.metadata["columns"]  # so that text output gets a header, as from any format with named fields
    if has_tracks:
        warn(source.path, "COLMAP's tracks, which say which images saw each point, are not carried")
    return cloud
