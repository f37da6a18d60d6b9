"""Rows of numbers as text: the body of text files and of ASCII PLY and PCD."""

import warnings
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import orjson

from pcup.io.files import UNDECODABLE, FormatError, Source, shown, warn
from pcup.io.names import XYZ
from pcup.io.numbers import CHUNK, EXACT_IN_FLOAT64, fits, float32_error

_LARGE = 2**16  # from here on, float32 has fewer than three decimals


def load(lines: Sequence[str], separator: str | None = None) -> list[np.ndarray] | None:
    """The columns of a clean table, or None if any row is anything else. Integers too long for float64 stay exact."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about a table without rows
        try:
            table = np.loadtxt(lines, comments=None, delimiter=separator, ndmin=2)
        except ValueError:
            return None
    columns = list(table.T)
    for index in np.flatnonzero([is_too_long(column) for column in columns]).tolist():
        columns[index] = exact_integers(np.loadtxt(lines, str, delimiter=separator, usecols=index, ndmin=1))
    return columns


def is_too_long(values: np.ndarray) -> bool:
    return bool(len(values)) and EXACT_IN_FLOAT64 <= max(values.max(), -values.min()) < np.inf


def exact_integers(cells: np.ndarray) -> np.ndarray:
    """Numbers in text, such as times in nanoseconds, as 64-bit integers if they are such, else as floats."""
    for dtype in (np.int64, np.uint64):
        try:
            return cells.astype(dtype)
        except (ValueError, OverflowError):
            continue
    return cells.astype(np.float64)


def read_rows(lines: Sequence[str], width: int) -> list[np.ndarray]:
    """The columns of rows that must each hold `width` numbers between spaces."""
    if not lines:
        return list(np.empty((width, 0)))
    columns = load(lines)
    if columns is not None and len(columns) == width and len(columns[0]) == len(lines):
        return columns
    for number, line in enumerate(lines, 1):
        if len(cells := line.split()) != width:
            cause = "truncated: " if number == len(lines) and len(cells) < width else ""
            raise FormatError(f"{cause}row {number:,} has {len(cells)} values, not {width}: {shown(line)}")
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
    return list(filter(str.strip, source.lines()))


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
        if _outruns_float32(table[:: len(table) // 1024 + 1]) and float32_error(table):
            for index in group:
                typed[index] = columns[index]
    return typed


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats are rounded to the type. Values that an integer type can't hold stay as they are."""
    with np.errstate(over="ignore"):
        return values.astype(dtype) if dtype.kind == "f" or fits(values, dtype) else values


def _outruns_float32(values: np.ndarray) -> bool:
    """Whether any number has digits that printing a float32 could not have given."""
    with np.errstate(over="ignore"):
        error = np.abs(values.astype(np.float32) - values)
        last_digit = np.full(values.shape, 1e-13)
        for decimals in range(12, -1, -1):
            last_digit[np.round(values, decimals) == values] = 10.0**-decimals
    return bool((error > 0.51 * last_digit).any())


def cells_of(values: np.ndarray) -> list[bytes]:
    """Each value as the shortest text that reads back the same in its own type."""
    if values.dtype.kind == "U":
        return list(np.strings.encode(values, "utf-8", UNDECODABLE).tolist())
    # orjson prints NumPy numbers in compiled code, ten times as fast as NumPy does.
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    cells = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        patched = np.array(cells, object)  # JSON has only null for these
        patched[~finite] = values[~finite].astype("S4")
        return list(patched)
    return cells


def write_rows(
    file: BinaryIO, columns: Sequence[np.ndarray], types: Sequence[np.dtype], separator: str = " ", decimal: str = "."
) -> None:
    for start in range(0, len(columns[0]), CHUNK):
        parts = [values[start : start + CHUNK].astype(dtype) for values, dtype in zip(columns, types, strict=True)]
        cells = [cells_of(part) for part in parts]
        if decimal != ".":
            for index in np.flatnonzero([part.dtype.kind == "f" for part in parts]):
                cells[index] = b" ".join(cells[index]).replace(b".", decimal.encode()).split()
        file.write(b"\n".join(map(separator.encode().join, zip(*cells, strict=True))))
        file.write(b"\n")
