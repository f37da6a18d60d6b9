"""The rows of a text table as columns, including tables with gaps, quotes and words in them."""

from typing import NoReturn

import numpy as np

from pcup.io.files import FormatError, shown
from pcup.io.rows import exact_integers, is_number, is_too_long, load
from pcup.io.text_layout import Layout, is_filler, split

MAX_WORD = 256  # every row of a column of words takes the room of its longest
_MISSING = ["", "na", "n/a", "#n/a", "null", "none", "-", "-nan(ind)", "1.#qnan", "-1.#ind"]


def read_columns(lines: list[str], start: int, width: int, layout: Layout, axes: list[int]) -> list[np.ndarray]:
    """The rows from `start` on. Columns other than the `axes` may hold words, and are then strings."""
    columns = _read_clean(lines[start:], layout)
    if columns is not None and len(columns) == width:
        return columns
    numbers, rows = _split_rows(lines, start, width, layout)
    table = np.array(rows, object).reshape(len(rows), width)
    columns = []
    for index, cells in enumerate(table.T):
        values = _as_numbers(cells.astype(np.dtypes.StringDType()), layout.decimal) if _is_ascii(cells) else None
        if values is None and index in axes:
            _refuse(cells, numbers, layout.decimal)
        columns.append(_as_words(cells) if values is None else values)
    return columns


def _read_clean(lines: list[str], layout: Layout) -> list[np.ndarray] | None:
    if layout.decimal == ",":
        text = "\n".join(lines)
        if "." in text or layout.separator == ",":
            return None
        lines = text.replace(",", ".").split("\n")
    return load(lines, None if layout.separator == " " else layout.separator)


def _split_rows(lines: list[str], start: int, width: int, layout: Layout) -> tuple[list[int], list[list[str]]]:
    """Each row's line number and its cells."""
    numbers, rows = [], []
    for number, line in enumerate(lines[start:], start + 1):
        if is_filler(line):
            continue
        cells = split(line, layout.separator)
        if len(cells) < width or any(cells[width:]):
            if layout.count_line and line.strip().isdecimal():  # the next scan in a PTS file
                continue
            cause = "truncated: " if number == len(lines) and len(cells) < width else ""
            raise FormatError(f"{cause}line {number:,} has {len(cells)} values, not {width}: {shown(line)}")
        if layout.header and tuple(cells[:width]) == layout.header:  # files joined end to end
            continue
        numbers.append(number)
        rows.append(cells[:width])
    return numbers, rows


def _is_ascii(cells: np.ndarray) -> bool:
    text = "".join(cells)
    return text.isascii() and "_" not in text  # Python's float() takes more than people mean by a number


def _as_numbers(cells: np.ndarray, decimal: str) -> np.ndarray | None:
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


def _as_words(cells: np.ndarray) -> np.ndarray:
    if max(map(len, cells)) > MAX_WORD:
        raise FormatError(f"has a cell longer than {MAX_WORD} characters, which is the limit")
    return cells.astype(str)


def _refuse(cells: np.ndarray, numbers: list[int], decimal: str) -> NoReturn:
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
