"""Text tables: .xyz, .txt, .asc, .csv and .pts."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import numpy as np

from pcup.cloud import COLOUR, NORMAL, SYNTHETIC, Cloud
from pcup.io import colour
from pcup.io.columns import (
    Columns,
    bare_columns,
    from_untyped,
    in_source_order,
    intensity_name,
    is_numeric,
    names_for,
    unnamed,
)
from pcup.io.files import UNDECODABLE, FormatError, Size, Source, Target
from pcup.io.lazy import every, mapped
from pcup.io.names import XYZ, canonical, is_longitude
from pcup.io.rows import check_count, parsing_bytes, write_rows
from pcup.io.spool import spooled, unified
from pcup.io.text.cells import Block, read_columns
from pcup.io.text.layout import Layout, find_layout, split

_STRETCH = 1 << 14  # bytes
_CELL = re.compile(r"[^\s,;|]+")
_FORMULA = re.compile(r"[=+\-@]")


def size(source: Source) -> Size:
    """From a few stretches along the file, since its first rows may be titles or unusually short."""
    stretches = []
    for start in range(0, source.size, max(_STRETCH, source.size // 16)):
        source.file.seek(start)
        stretches.append(source.file.read(_STRETCH))
    text = b"".join(stretches).decode("utf-8", UNDECODABLE)
    lines = text.splitlines()
    points = len(lines) * source.size // sum(map(len, stretches))
    cells = _CELL.findall(lines[len(lines) // 2])
    row = sum(8 if cell[-1].isdigit() else 4 * len(cell) for cell in cells)
    return Size(points, max(24, row), parsing_bytes(source.size, points, len(cells)))


def read(source: Source) -> Cloud:
    blocks = source.line_blocks()
    lines = next(blocks, [])
    layout, start, width = find_layout(lines, named=isinstance(source.columns, list))
    names = names_for(width, source.columns) or _header_names(layout)
    axes = [canonical(names).index(axis) for axis in XYZ] if names else [0, 1, 2]
    suffix = source.path.suffix.lower()
    counted, declared = layout.count_line and suffix == ".pts", {}

    def tables(blocks: Iterator[list[str]], words: Collection[int] = ()) -> Iterator[list[np.ndarray]]:
        for block in _numbered(blocks, start):
            table = read_columns(block, width, layout, axes, words)
            if counted and len(table[0]) != len(block.lines):
                declared[block.first] = _declared_count(block.lines)
            yield table

    if source.scratch is None:
        (columns,) = tables(iter([lines]))
    else:
        runs = spooled(tables(chain([lines], blocks)), source.scratch)
        # Where only some blocks show that a column holds words, the others have lost the spelling of theirs.
        if mixed := [index for index, own in enumerate(runs) if len(set(map(is_numeric, own))) > 1]:
            runs = spooled(tables(source.line_blocks(), mixed), source.scratch)
        columns = list(map(unified, runs))
    if counted:
        check_count(source, _declared_count(lines[:start]) + sum(declared.values()), len(columns[0]))
    if not names and suffix == ".pts" and width in (4, 7):
        names = [*XYZ, "intensity", *COLOUR][:width]
    if not names and source.columns is None:
        _refuse_numbered_rows(columns)
    cloud = from_untyped(columns, names)
    if layout.header:
        _keep_written_floats(cloud, lines[start : start + 1], layout)
    cloud.metadata |= {"layout": layout, "suffix": suffix}
    if names and is_longitude(names[axes[0]]):
        cloud.metadata["crs"] = "EPSG:4326"
    return cloud


def _header_names(layout: Layout) -> list[str] | None:
    names = [name or unnamed(index) for index, name in enumerate(layout.header)]
    return names if set(XYZ) <= set(canonical(names)) else None


def _numbered(blocks: Iterator[list[str]], skipped: int) -> Iterator[Block]:
    first = 1
    for lines, following in pairwise(chain(blocks, [None])):
        assert lines is not None
        yield Block(lines[skipped:], first + skipped, following is None)
        first, skipped = first + len(lines), 0


def _declared_count(lines: list[str]) -> int:
    """A PTS file has a count before each of its scans."""
    return sum(int(count[:19]) for count in filter(str.isdecimal, map(str.strip, lines)))


def _refuse_numbered_rows(columns: list[np.ndarray]) -> None:
    """Survey exports often start each row with the point's number, which would pass for x."""
    first = columns[0]
    if len(columns) > 3 and len(first) > 4 and every(lambda part: np.diff(part) == 1, first) and first[:1] % 1 == 0:
        measured = [is_numeric(values) and not every(lambda part: part % 1 == 0, values) for values in columns[1:4]]
        if all(measured):
            raise FormatError("the first column counts the rows, so may not be x; name the columns: --columns id,x,y,z")


def _keep_written_floats(cloud: Cloud, first_row: list[str], layout: Layout) -> None:
    """Under a header, "20.0" is a measurement that happens to be whole."""
    cells = split(first_row[0], layout.separator) if first_row else []
    for name, cell in zip(cloud.metadata["columns"], cells, strict=False):
        if name in cloud.fields and cloud.fields[name].dtype.kind == "i" and layout.decimal in cell:
            cloud.fields[name] = cloud.fields[name].astype(np.float64)


def write(target: Target, cloud: Cloud) -> None:
    suffix = target.path.suffix.lower()
    layout = _layout_for(cloud, suffix)
    columns = in_source_order(cloud) if layout.header else bare_columns(cloud)
    if suffix == ".pts" and cloud.metadata.get("suffix") != suffix:
        columns = _pts_columns(columns, target)
    if layout.header:
        names = _quoted(np.array(_spelled(list(columns), cloud)), layout.separator)
        target.write_lines([layout.header_prefix + layout.separator.join(names)])
    if layout.count_line:
        target.write_lines([str(len(cloud))])
    quoted = partial(_quoted, separator=layout.separator)
    values = [column if is_numeric(column) else mapped(quoted, column) for column in columns.values()]
    # Text is read as float64, so only that type's digits bring a float32 back unchanged.
    types = [np.dtype({"f": "f8", "b": "u1", "U": "U"}.get(column.dtype.kind, column.dtype)) for column in values]
    write_rows(target.file, values, types, layout.separator, layout.decimal)


def _layout_for(cloud: Cloud, suffix: str) -> Layout:
    """A text file's own layout if the extension stays, and otherwise the one that other tools expect of it."""
    layout: Layout | None = cloud.metadata.get("layout")
    if layout and cloud.metadata.get("suffix") == suffix:
        layout = replace(layout, decimal=".") if layout.separator == "," else layout
        return replace(layout, count_line=suffix == ".pts" and layout.count_line)
    if suffix == ".csv":
        return Layout(",", header=XYZ)
    if suffix == ".pts":
        return Layout(count_line=True)
    has_names = bool(layout.header) if layout else "columns" not in cloud.metadata and set(cloud.fields) - {SYNTHETIC}
    if (has_names and suffix != ".xyz") or not len(cloud):  # without rows or a header the file would be empty
        return Layout(header=XYZ, header_prefix="# ")
    return Layout()


def _spelled(names: list[str], cloud: Cloud) -> list[str]:
    header = cloud.metadata.get("layout", Layout()).header
    spelling = dict(zip(cloud.metadata.get("columns", ()), header, strict=False))
    return [spelling.get(name) or name for name in names]


def _pts_columns(columns: Columns, target: Target) -> Columns:
    """PTS readers take the columns to be x y z, intensity, 8-bit colour and normals, in that order."""
    if not colour.survives_8_bits(columns):
        target.left_out.append("colour finer than 8 bits")
    columns = columns | colour.converted(columns, np.uint8)
    kept = [name for name in (*XYZ, intensity_name(columns), *COLOUR, *NORMAL) if name and name in columns]
    target.left_out += [name for name in columns if name not in kept]
    return {name: columns[name] for name in kept}


def _quoted(words: np.ndarray, separator: str) -> np.ndarray:
    """Words as cells that stay one cell, on one line, and that a spreadsheet won't run as a formula."""

    def cell(word: str) -> str:
        word = " ".join(word.splitlines())
        word = "'" + word if _FORMULA.match(word.lstrip()) else word
        plain = word and not re.search(r'[",;|#\t]', word) and separator not in word
        return word if plain else '"' + word.replace('"', '""') + '"'

    kinds, index = np.unique(words.astype(str), return_inverse=True)
    return np.array([cell(word) for word in kinds.tolist()], str)[index]
