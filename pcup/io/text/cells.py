"""The lines of a text table as columns of cells."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pcup.io.files import FormatError, Source, shown
from pcup.io.text.column import Column, as_number
from pcup.io.text.layout import COMMENT, EMPTY, Layout, split

_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)
_CONTROL = [chr(code) for code in range(32) if chr(code) not in "\t\n\f\x1a"]
_MAX_CELL_LINES = 256


class Block(NamedTuple):
    lines: list[str]
    first: int  # the number in the file of the first of them
    ends_file: bool


class Rows(NamedTuple):
    cells: Sequence[np.ndarray]  # for each column, Python strings or ready numbers
    lines: Sequence[int]  # each row's line number
    skipped: list[str]


def numbered(source: Source, start: int) -> Iterator[Block]:
    """The lines from index `start` on, in blocks that don't end within a quoted cell. Totals are on their own."""
    source.file.seek(0)
    first, lines = 1, []
    for block in source.line_blocks():
        lines += block
        end = len(lines)
        if source.remaining and "".join(lines).count('"') % 2:
            latest = reversed(range(end)[-_MAX_CELL_LINES:])
            end = next((index for index in latest if lines[index].count('"') % 2), end)
        above = max(0, start + 1 - first)
        if not source.remaining and (last := _last_summary(lines)) > above:
            yield Block(lines[above:last], first + above, False)
            above = last
        yield Block(lines[above:end], first + above, not source.remaining)
        first, lines = first + end, lines[end:]


def _last_summary(lines: list[str]) -> int:
    """The index of the last row if it is labelled as a spreadsheet's totals are, and otherwise 0."""
    last = next((index for index in reversed(range(len(lines))) if not EMPTY.fullmatch(lines[index])), 0)
    return last if lines and _SUMMARY.match(lines[last].lstrip(' "')) else 0


def is_total(rows: Rows, columns: list[Column]) -> bool:
    """Whether the rows are one that holds the sums of all the coordinates above it. A point may be called SUM too."""
    axes = [(cells, column) for cells, column in zip(rows.cells, columns, strict=True) if column.is_axis]
    if len(rows.lines) != 1 or axes[0][1].numbers < 2 or not _SUMMARY.fullmatch(str(rows.cells[0][0])):
        return False
    stated = [cells[0] if cells.dtype != object else as_number(cells[0].strip(), own.decimal) for cells, own in axes]
    return bool(np.allclose(np.array(stated, float), [column.total for _, column in axes], rtol=1e-4))


def split_block(block: Block, layout: Layout, columns: list[Column]) -> Rows:
    text = "\n".join(block.lines)
    if found := [text.index(character) for character in _CONTROL if character in text]:
        index = text.count("\n", 0, min(found))
        raise FormatError(f"line {block.first + index:,} has a control character: {shown(block.lines[index])}")
    # NumPy reads a quotation mark after a space as part of the cell, and accepts one that is never closed.
    is_plain = text.count('"') % 2 == 0 and (layout.separator == " " or ' "' not in text)
    return (_split_at_once(block, layout, columns) if is_plain else None) or _split_each(block, layout, columns)


def _split_at_once(block: Block, layout: Layout, columns: list[Column]) -> Rows | None:
    """With NumPy's parser, if every line is a complete row."""
    lines = list(filter(None, block.lines))
    if not lines or EMPTY.fullmatch(lines[0]):
        return None
    types = ["f8" if column.needs_no_cells else "O" for column in columns]
    types += ["O"] * min(len(split(lines[0], layout.separator)) - len(columns), len(columns))
    dtype, separator = np.dtype([("", code) for code in types]), layout.separator.strip(" ") or None
    try:
        table = np.loadtxt(lines, dtype, comments=None, delimiter=separator, quotechar='"', ndmin=1)
    except ValueError:
        return None
    cells = [table[name] for name in dtype.names or ()]
    if len(table) != len(lines) or any("".join(spare).strip() for spare in cells[len(columns) :]):
        return None
    for index, column in enumerate(columns):
        if column.is_axis and cells[index].dtype == object and column.as_plain_numbers(cells[index]) is None:
            return None
    numbers: Sequence[int] = range(block.first, block.first + len(lines))
    if len(lines) < len(block.lines):
        numbers = [number for number, line in enumerate(block.lines, block.first) if line]
    return Rows(cells[: len(columns)], numbers, [])


def _split_each(block: Block, layout: Layout, columns: list[Column]) -> Rows:
    """Several times slower, but it can skip the lines that are no points, and say which line is wrong."""
    width, axes = len(columns), [index for index, column in enumerate(columns) if column.is_axis]
    numbers, rows, skipped = [], [], []
    for number, cells in _cells_by_line(block, layout.separator):
        line = block.lines[number - block.first]
        fits = len(cells) >= width and (not any(cells[width:]) or cells[width].startswith("#"))
        if COMMENT.match(line) or _SUMMARY.fullmatch(cells[0]):
            is_point = fits and all(cells[axis] and as_number(cells[axis], layout.decimal) for axis in axes)
        else:  # a PTS file has a count before each scan, and files joined end to end repeat the header
            is_count = layout.count_line and line.strip().isdecimal()
            is_point = not is_count and tuple(cells[:width]) != layout.header
        if not is_point:
            skipped.append(line)
        elif fits:
            numbers.append(number)
            rows.append(cells[:width])
        else:
            is_cut = block.ends_file and number == block.first + len(block.lines) - 1 and len(cells) < width
            raise FormatError(
                f"{'truncated: ' * is_cut}line {number:,} has {len(cells)} values, not {width}: {shown(line)}"
            )
    return Rows(list(np.array(rows, object).reshape(len(rows), width).T), numbers, skipped)


def _cells_by_line(block: Block, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = enumerate(block.lines, block.first)
    for number, line in lines:
        if EMPTY.fullmatch(line):
            continue
        if '"' not in line or separator == " " or COMMENT.match(line):
            yield number, split(line, separator)
            continue
        try:
            cells = next(csv.reader(_running_on(line, lines), delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise FormatError(f"line {number:,}: {error}") from error
        yield number, list(map(str.strip, cells))


def _running_on(line: str, following: Iterator[tuple[int, str]]) -> Iterator[str]:
    """A line and, for as long as a quoted cell stays open, those after it."""
    yield line + "\n"
    for _, more in following:
        yield more + "\n"
    raise csv.Error("a quotation mark is never closed")
