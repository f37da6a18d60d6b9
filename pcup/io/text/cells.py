"""The rows of a text table as columns, including tables with gaps, quotes and words in them."""

import csv
import re
from collections.abc import Callable, Collection, Iterator
from itertools import filterfalse
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from pcup.io.files import FormatError, shown
from pcup.io.rows import exact_integers, is_number, is_too_long, load
from pcup.io.text.layout import FILLER, SPREADSHEET_ERRORS, Layout, split, ungrouped

MAX_WORD = 256  # every row of a column of words takes the room of its longest
_MISSING = ["", "na", "n/a", "null", "none", "-", "-nan(ind)", "1.#qnan", "-1.#ind", *SPREADSHEET_ERRORS]
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)


class Block(NamedTuple):
    lines: list[str]
    first: int  # the number in the file of the first of them
    ends_file: bool


def read_columns(block: Block, width: int, layout: Layout, axes: list[int], words: Collection[int]) -> list[np.ndarray]:
    """Columns other than the `axes` may hold words, and are then strings. Those in `words` always are."""
    columns = _read_clean(block.lines, layout)
    if columns is None or len(columns) != width:
        tidy = list(map(methodcaller("rstrip", layout.separator), filterfalse(FILLER.match, block.lines)))
        columns = _read_clean(tidy, layout) or _read_with_words(tidy, layout, axes)
    if columns is not None and len(columns) == width and all(columns[index].dtype.kind == "U" for index in words):
        return columns
    # Several times slower than NumPy's parser, but it takes any table, and can say which line is wrong.
    numbers, rows = _split_rows(block, width, layout)

    def column(index: int, cells: np.ndarray) -> np.ndarray:
        if index in axes:
            return _as_axis(cells, numbers, layout.decimal)
        return _as_words(cells) if index in words else _as_field(cells, layout.decimal)

    return [column(*entry) for entry in enumerate(np.array(rows, object).reshape(len(rows), width).T)]


def _read_clean(lines: list[str], layout: Layout) -> list[np.ndarray] | None:
    if layout.decimal == ",":
        text = "\n".join(lines)
        if "." in text or layout.separator == ",":
            return None
        lines = text.replace(",", ".").split("\n")
    return load(lines, layout.separator.strip(" ") or None)


def _read_with_words(lines: list[str], layout: Layout, axes: list[int]) -> list[np.ndarray] | None:
    """A table that is clean but for columns of words, such as survey codes."""
    if not lines or layout.decimal != "." or '"' in "".join(lines):
        return None
    first = split(lines[0], layout.separator)
    dtype = np.dtype([("", "f8" if index in axes or is_number(cell) else "O") for index, cell in enumerate(first)])
    try:
        table = np.loadtxt(lines, dtype, comments=None, delimiter=layout.separator.strip(" ") or None, ndmin=1)
    except ValueError:
        return None
    columns = [table[name] for name in dtype.names or ()]
    if any(is_too_long(values) for values in columns if values.dtype != object):
        return None
    if columns[0].dtype == object and any(map(_SUMMARY.fullmatch, map(str.strip, set(columns[0])))):
        return None
    return [_as_field(_each(str.strip, cells), ".") if cells.dtype == object else cells for cells in columns]


def _cells_by_line(block: Block, separator: str) -> Iterator[tuple[int, list[str]]]:
    kept = [(number, line) for number, line in enumerate(block.lines, block.first) if not FILLER.match(line)]
    if separator == " ":
        yield from ((number, split(line, separator)) for number, line in kept)
        return
    # One reader for all lines, because a quoted cell may run over several.
    reader = csv.reader((line + "\n" for _, line in kept), delimiter=separator, skipinitialspace=True)
    used = 0
    try:
        for cells in reader:
            if reader.line_num - used > 1 and sum(line.count('"') for _, line in kept[used : reader.line_num]) % 2:
                raise csv.Error("a quotation mark is never closed")
            yield kept[used][0], list(map(str.strip, cells))
            used = reader.line_num
    except csv.Error as error:
        raise FormatError(f"line {kept[used][0]:,}: {error}") from error


def _split_rows(block: Block, width: int, layout: Layout) -> tuple[list[int], list[list[str]]]:
    """Each row's line number and its cells."""
    numbers, rows = [], []
    for number, cells in _cells_by_line(block, layout.separator):
        if len(cells) < width or (any(cells[width:]) and not cells[width].startswith("#")):
            line = block.lines[number - block.first]
            if layout.count_line and line.strip().isdecimal():  # the next scan in a PTS file
                continue
            is_last = block.ends_file and number - block.first == len(block.lines) - 1
            cause = "truncated: " if is_last and len(cells) < width else ""
            raise FormatError(f"{cause}line {number:,} has {len(cells)} values, not {width}: {shown(line)}")
        # Files joined end to end repeat the header, and a spreadsheet's row of totals is no point.
        if tuple(cells[:width]) != layout.header and not _SUMMARY.fullmatch(cells[0]):
            numbers.append(number)
            rows.append(cells[:width])
    return numbers, rows


def _as_numbers(cells: np.ndarray, decimal: str) -> np.ndarray | None:
    text = "".join(cells)
    if not text.isascii() or "_" in text:  # Python's float() takes more than people mean by a number
        return None
    cells = cells.astype(np.dtypes.StringDType())
    if decimal == ",":
        if (np.strings.find(cells, ".") >= 0).any():
            return None
        cells = np.strings.replace(cells, ",", ".")
    try:
        values = cells.astype(np.float64)
    except ValueError:
        lowered = np.strings.lower(cells)
        cells[np.logical_or.reduce([lowered == word for word in _MISSING])] = "nan"
        try:
            values = cells.astype(np.float64)
        except ValueError:
            return None
    return exact_integers(cells) if is_too_long(values) else values


def _each(function: Callable[[str], str], cells: np.ndarray) -> np.ndarray:
    return np.array(list(map(function, cells)), object)


def _as_field(cells: np.ndarray, decimal: str) -> np.ndarray:
    """Numbers if every cell is one, and otherwise words."""
    thousands = f"[{',' if decimal == '.' else '.'}'\u00a0\u202f]"
    whole = re.compile(rf"-?[1-9]\d{{0,2}}({thousands}\d{{3}})+")

    def plain(cell: str) -> str:
        return re.sub(thousands, "", cell) if whole.fullmatch(cell) else ungrouped(cell)

    if _as_numbers(_each(plain, cells[:1]), decimal) is not None:
        if (values := _as_numbers(cells, decimal)) is not None:
            return values
        if (values := _as_numbers(_each(plain, cells), decimal)) is not None:
            return values
    return _as_words(cells)


def _as_words(cells: np.ndarray) -> np.ndarray:
    if max(map(len, cells), default=0) > MAX_WORD:
        raise FormatError(f"has a cell longer than {MAX_WORD} characters, which is the limit")
    return cells.astype(str)


def _as_axis(cells: np.ndarray, numbers: list[int], decimal: str) -> np.ndarray:
    if (values := _as_numbers(cells, decimal)) is not None:
        return values
    cells = _each(ungrouped, cells)
    if (values := _as_numbers(cells, decimal)) is not None:
        return values

    def is_coordinate(cell: str) -> bool:
        other_mark = "." if decimal == "," else ","
        return cell.lower() in _MISSING or (other_mark not in cell and is_number(cell.replace(",", ".")))

    number, cell = next((number, cell) for number, cell in zip(numbers, cells, strict=True) if not is_coordinate(cell))
    if not cell[-1].isdigit():
        raise FormatError(f"line {number:,} has {shown(cell)} where a coordinate should be")
    raise FormatError(
        f"line {number:,} has the coordinate {shown(cell)}; "
        "save plain numbers, with one kind of decimal mark and no thousands separators"
    )
