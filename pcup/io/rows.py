"""Rows of numbers as text: the body of text files and of ASCII PLY and PCD."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import BinaryIO, NamedTuple

import numpy as np
import orjson

from pcup.io.files import UNDECODABLE, FormatError, Source, shown, warn
from pcup.io.names import XYZ
from pcup.io.numbers import CHUNK, EXACT_IN_FLOAT64, fits, float32_error, float32_holds_digits, is_numeric
from pcup.io.spool import unified

_LARGE = 2**16  # from here on, float32 has fewer than three decimals


class Spelling(NamedTuple):
    """How a text file wrote the numbers of a column."""

    decimals: int  # at least
    exceptions: dict[bytes, bytes]  # what the file has in place of some cells, such as 007 for 7

    def cells(self, values: np.ndarray) -> list[bytes]:
        if values.dtype.kind in "iu" and (self == (0, {}) or is_too_long(values)):
            return cells_of(values)
        values = values.astype(np.float64)
        cells, size = cells_of(values), np.abs(values)
        with np.errstate(over="ignore", invalid="ignore"):
            # Fixed decimals are slow to print, so they are used only where they differ from the shortest text.
            is_short = np.round(values, max(self.decimals - 1, 0)) == values
            is_tiny = (size < 1e-4) & (np.round(values, self.decimals) == values)
            is_long = size * 10.0**self.decimals >= 1e16
        for index in np.flatnonzero((is_short | is_tiny | is_long) & (size < 1e15)).tolist():
            cells[index] = b"%.*f" % (self.decimals, values[index])
        return list(map(self.exceptions.get, cells, cells, strict=True)) if self.exceptions else cells


def is_too_long(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (np.abs(values.astype(np.float64)) >= EXACT_IN_FLOAT64)).any())


def exact_integers(cells: np.ndarray, floats: np.ndarray) -> np.ndarray:
    """Numbers in text, such as times in nanoseconds, as 64-bit integers if they are such, else as the `floats`."""
    for dtype in (np.int64, np.uint64):
        with suppress(ValueError, OverflowError):
            return cells.astype(dtype)
    return floats


def read_rows(lines: Sequence[str], width: int, first: int = 1) -> list[np.ndarray]:
    """The columns of rows that must each hold `width` numbers between spaces. `first` numbers the first row."""
    if not lines:
        return list(np.empty((width, 0)))
    blocks = [_read_block(lines[at : at + CHUNK], width, first + at) for at in range(0, len(lines), CHUNK)]
    return [unified(runs)[: len(lines)] for runs in zip(*blocks, strict=True)]


def _read_block(lines: Sequence[str], width: int, first: int) -> list[np.ndarray]:
    with suppress(ValueError):
        table = np.loadtxt(lines, comments=None, ndmin=2) if lines[0].strip() else np.empty(0)
        if table.shape == (len(lines), width):
            columns = list(table.T)
            for index in np.flatnonzero(list(map(is_too_long, columns))).tolist():
                words = np.loadtxt(lines, object, comments=None, usecols=index, ndmin=1)
                columns[index] = exact_integers(words, columns[index])
            return columns
    for number, line in enumerate(lines, first):
        if len(cells := line.split()) != width:
            raise FormatError(f"row {number:,} has {len(cells)} values, not {width}: {shown(line)}")
        if (wrong := next((cell for cell in cells if not is_number(cell)), None)) is not None:
            raise FormatError(f"row {number:,} has {shown(wrong)}, which is not a number")
    raise FormatError("the rows hold something other than numbers")


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return cell.isascii() and "_" not in cell


def parsing_bytes(size: int, rows: int, width: int) -> int:
    """Memory for a clean table of `size` bytes: as text, as a Python string for each line, and as float64."""
    return 2 * size + rows * (80 + 16 * width)


def filled_lines(source: Source) -> list[str]:
    return [line for lines in source.line_blocks() for line in lines if line.strip()]


def check_count(source: Source, declared: int, found: int) -> None:
    if found < declared:
        raise FormatError(f"truncated: the header declares {declared:,} points, but there are {found:,}")
    if found > declared:
        warn(source.path, f"the header declares {declared:,} points, but there are {found:,}; all are read")


def as_declared(names: Sequence[str], columns: Sequence[np.ndarray], types: Sequence[np.dtype]) -> list[np.ndarray]:
    """Parsed columns in the types that a header gives them, but wider where the text holds more than those can.

    Writers that say "float" and then print a survey's coordinates or times in full are common.
    """
    typed = [cast(values, dtype) for values, dtype in zip(columns, types, strict=True)]
    singles = [index for index, values in enumerate(typed) if values.dtype == np.float32 and values.ndim == 1]
    axes = [index for index in singles if names[index].lower() in XYZ]
    others = [index for index in singles if index not in axes and names[index].lower() not in ("rgb", "rgba")]
    large = [[index] for index in others if np.abs(columns[index]).max(initial=0) > _LARGE]
    for group in filter(None, [axes, *large]):
        table = np.stack([columns[index] for index in group], axis=1)
        if not float32_holds_digits(table[:: len(table) // 1024 + 1]) and float32_error(table):
            for index in group:
                typed[index] = columns[index]
    return typed


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats are rounded to the type. Values that an integer type can't hold stay as they are."""
    with np.errstate(over="ignore"):
        return values.astype(dtype) if dtype.kind == "f" or fits(values, dtype) else values


def cells_of(values: np.ndarray) -> list[bytes]:
    """Each value as the shortest text that reads back the same in its own type."""
    if values.dtype.kind == "U" or not len(values):
        return [word.encode("utf-8", UNDECODABLE) for word in values.tolist()]
    # orjson prints NumPy numbers in compiled code, ten times as fast as NumPy does.
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    cells = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        patched = np.array(cells, object)  # JSON has only null for these
        patched[~finite] = values[~finite].astype("S4")
        return list(patched)
    return cells


def write_rows(
    file: BinaryIO,
    columns: Sequence[np.ndarray],
    spellings: Sequence[Spelling | None] = (),
    separator: str = " ",
    decimal: str = ".",
) -> None:
    for start in range(0, len(columns[0]), CHUNK):
        table = []
        for values, spelling in zip_longest(columns, spellings):
            part = values[start : start + CHUNK]
            cells = spelling.cells(part) if spelling else cells_of(part)
            if decimal != "." and is_numeric(part):
                cells = b"\n".join(cells).replace(b".", decimal.encode()).split(b"\n")
            table.append(cells)
        file.write(b"\n".join(map(separator.encode().join, zip(*table, strict=True))))
        file.write(b"\n")
