"""Esri's ASCII grid of heights, as a point at the centre of each cell."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from pcup.cloud import Cloud
from pcup.io.files import FormatError, Source, shown, whole_number
from pcup.io.lazy import cloud_of
from pcup.io.rows import is_number
from pcup.io.spool import gathered

_KEYWORDS = {"ncols", "nrows", "xllcorner", "yllcorner", "xllcenter", "yllcenter", "cellsize", "dx", "dy"}
_KEYWORDS |= {"nodata_value"}


def is_grid(head: list[str]) -> bool:
    return {"ncols", "nrows"} <= _header(head)[0].keys()


def cell_count(head: list[str]) -> int:
    header, _ = _header(head)
    return whole_number(header["ncols"], "ncols") * whole_number(header["nrows"], "nrows")


def read(source: Source) -> Cloud:
    blocks = source.line_blocks()
    head = next(filter(None, blocks))
    header, start = _header(head)
    count, width, height = cell_count(head), int(header["ncols"]), int(header["nrows"])
    if not 0 < count <= source.size:
        raise FormatError(f"truncated or empty: the header declares {count:,} cells, in {source.size:,} bytes")
    (west, step_x), (south, step_y) = _axis(header, "x"), _axis(header, "y")
    no_data = _number({"nodata_value": "-9999"} | header, "nodata_value")
    seen = 0

    def points() -> Iterator[list[np.ndarray]]:
        nonlocal seen
        first = start + 1
        for lines in chain([head[start:]], blocks):
            heights = _heights(lines, first)
            row, column = np.divmod(np.arange(seen, seen + len(heights)), width)
            seen, first = seen + len(heights), first + len(lines)
            xyz = np.stack([west + column * step_x, south + (height - 1 - row) * step_y, heights], axis=1)
            # The header often has more of the value's digits than the cells do.
            yield [xyz[np.isfinite(heights) & ~np.isclose(heights, no_data, rtol=1e-6, atol=0)]]

    (xyz,) = gathered(points(), source.scratch)
    if seen != count:
        raise FormatError(f"{'truncated: ' * (seen < count)}the header declares {count:,} cells, but has {seen:,}")
    return cloud_of(xyz, {}, {"skipped": {"no-data cells dropped": count - len(xyz)} if len(xyz) < count else {}})


def _header(lines: list[str]) -> tuple[dict[str, str], int]:
    """The keywords' values, and the index of the first line after them."""
    header = {}
    for index, line in enumerate(lines):
        match line.lower().split():
            case [keyword, value] if keyword in _KEYWORDS:
                header[keyword] = value.replace(",", ".")
            case [word, *_] if not word.startswith("#"):
                return header, index
    return header, len(lines)


def _number(header: dict[str, str], keyword: str) -> float:
    if not is_number(header.get(keyword, "")):
        raise FormatError(f"the grid's header needs a number for {keyword}")
    return float(header[keyword])


def _axis(header: dict[str, str], axis: str) -> tuple[float, float]:
    """The centre of the lowest cell, and the step from cell to cell."""
    step = _number(header, f"d{axis}" if f"d{axis}" in header else "cellsize")
    if not 0 < step < 1e100:
        raise FormatError(f"the grid's cells can't have a size of {step}")
    if f"{axis}llcenter" in header:
        return _number(header, f"{axis}llcenter"), step
    return _number(header, f"{axis}llcorner") + step / 2, step


def _heights(lines: list[str], first: int) -> np.ndarray:
    try:
        return np.array(" ".join(lines).replace(",", ".").split(), np.float64)
    except ValueError:
        cells = ((number, cell) for number, line in enumerate(lines, first) for cell in line.split())
        number, cell = next(entry for entry in cells if not is_number(entry[1].replace(",", ".")))
        raise FormatError(f"line {number:,} has {shown(cell)} where a height should be") from None
