"""Text files: tables of points, and the two other kinds of file that share their extensions."""

import re

from pcup.cloud import Cloud
from pcup.io import colmap
from pcup.io.files import UNDECODABLE, FormatError, Size, Source
from pcup.io.text import esri_grid, table
from pcup.io.text.writer import write

__all__ = ["read", "size", "write"]

_STRETCH = 1 << 14  # bytes
_CELL = re.compile(r"[^\s,;|]+")
_RASTER = re.compile(r"\W*(ncols\W+\d|cols:\s*\d|DSAA\s*$)", re.IGNORECASE)  # also GRASS's and Surfer's


def read(source: Source) -> Cloud:
    head = _head(source)
    if esri_grid.is_grid(head):
        return esri_grid.read(source)
    if any(map(_RASTER.match, head[:20])):
        raise FormatError("a grid of heights, but not in Esri's ASCII layout; save it as that, or as rows of x y z")
    return colmap.read_text(source) if colmap.is_colmap(source, head) else table.read(source)


def size(source: Source) -> Size:
    """From a few stretches along the file, since its first rows may be titles or unusually short."""
    if esri_grid.is_grid(head := _head(source)):
        points = min(esri_grid.cell_count(head), source.size)
        return Size(points, 24, 24 * points)
    stretches = []
    for start in range(0, source.size, max(_STRETCH, source.size // 16)):
        source.file.seek(start)
        stretches.append(source.file.read(_STRETCH))
    lines = b"".join(stretches).decode("utf-8", UNDECODABLE).splitlines()
    points = len(lines) * source.size // sum(map(len, stretches))
    row = max(24, sum(8 if cell[-1].isdigit() else 4 * len(cell) for cell in _CELL.findall(lines[len(lines) // 2])))
    return Size(points, row, 2 * row * points)


def _head(source: Source) -> list[str]:
    lines = source.file.read(_STRETCH).decode("utf-8-sig", UNDECODABLE).splitlines()
    source.file.seek(0)
    return lines
