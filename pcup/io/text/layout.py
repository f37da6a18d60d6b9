"""Working out how a text table is laid out from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from pcup.io.files import MAX_COLUMNS, MAX_HEADER_BYTES, FormatError, shown
from pcup.io.names import UNIT, XYZ, canonical, is_code, simplified
from pcup.io.rows import is_number

MAX_TITLE_LINES = 1000
SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
COMMENT = re.compile(rf"\s*(?!{'|'.join(map(re.escape, SPREADSHEET_ERRORS))})(#|//|%)+\s*", re.IGNORECASE)
EMPTY = re.compile(r'[\s,;|"\x1a]*')  # as a spreadsheet saves an empty row
_SEPARATORS = (";", ",", "|", "\t", " ")
_SAMPLE_ROWS = 64
HEAD_LINES = MAX_TITLE_LINES + _SAMPLE_ROWS
# Looser than a number, so that a row with "1,234,5" is seen as a row, and refused as one.
_NUMBER_LIKE = re.compile(r"[-+\u2212]?[.,]?\d+([.,'\u00a0\u202f]\d+| \d{3}(?=[.,]\d+$))*\.?([eE][-+]?\d+)?")
# With a decimal mark as well, a thousands separator can't be mistaken for one.
_GROUPED = re.compile(r"([-+]?\d{1,3}([,.' \u00a0\u202f])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)")
_THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_COLUMN_WORDS = {*XYZ, "id", "intensity", "label", "class", "classification", "time"}


@dataclass(frozen=True)
class Layout:
    separator: str = " "  # a space stands for any run of white space
    decimal: str = "."
    header: tuple[str, ...] = ()  # as the file spells it
    header_prefix: str = ""  # such as CloudCompare's "//"
    count_line: bool = False


def split(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = line.strip().replace("\t", " ") if separator == " " else line
        try:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        except csv.Error as error:
            raise FormatError(f"can't split {shown(line)}: {error}") from error
    return line.split() if separator == " " else list(map(str.strip, line.split(separator)))


def _is_filler(line: str) -> bool:
    """An empty row or a comment. A line such as "#1,2.5,3.5,4.5" is neither: it starts with a point's name."""
    if (comment := COMMENT.match(line)) is None:
        return bool(EMPTY.fullmatch(line))
    return _best_separator(line) is None or (comment.group()[-1].isspace() and _best_separator(line) == " ")


def _numbers_in(cells: list[str]) -> int:
    return sum(bool(_NUMBER_LIKE.fullmatch(cell)) or is_number(cell) for cell in cells)


def _best_separator(line: str) -> str | None:
    """The separator that makes the most of a line into numbers, if any finds three."""
    scores = {}
    for separator in _SEPARATORS:
        if separator in line or separator == " ":
            cells = split(line, separator)
            if (numbers := _numbers_in(cells)) >= 3:
                # Tabs that only line columns up leave empty cells, and lose to white space here.
                scores[separator] = numbers / len(cells)
    return max(scores, key=lambda separator: scores[separator], default=None)


def find_layout(head: list[str], named: bool) -> tuple[Layout, int, int]:
    """The layout, the index of the first row of points, and the number of cells in a row.

    `named` says that the user has named the columns, so that the header needn't be understood.
    """
    if max(map(len, head), default=0) > MAX_HEADER_BYTES:
        raise FormatError("has a line longer than 1 MiB, which is the limit")
    if any(line.count("\0") > len(line) // 4 for line in head[:2]) or "".join(head[:1]).startswith("PK\3\4"):
        raise FormatError("not UTF-8 text; save it as UTF-8 if it is UTF-16 or a spreadsheet")
    body = _below_titles(head)
    filled = [line for line in body if not _is_filler(line)]
    votes = _votes(line for line in filled if not COMMENT.match(line)) or _votes(filled)
    if not votes:
        return _layout_without_rows(head)
    separator = Counter(found for found, _ in reversed(votes)).most_common(1)[0][0]
    width = Counter(width for found, width in votes if found == separator).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise FormatError(f"has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    start = next(index for index, line in enumerate(body) if _is_row(line, separator, width))
    rows = [split(line, separator) for line in head[start : start + _SAMPLE_ROWS] if not _is_filler(line)]
    if separator == " " and any(re.search(r"\d[\u00a0\u202f]\d{3}\b", line) for line in head[start:]):
        raise FormatError("has spaces both between its columns and within its numbers; save plain numbers")
    while width > 3 and not any(cell for row in rows for cell in row[width - 1 : width]):
        width -= 1  # separators at the ends of the rows, unless the header names a column there
    header, prefix = _find_header(head[:start], separator, range(width, max(map(len, rows)) + 1), named)
    count_line = any(line.strip().isdecimal() for line in head[:start])
    return (
        Layout(separator, _decimal_mark(rows, separator), header, prefix, count_line),
        start,
        len(header) or width,
    )


def _below_titles(head: list[str]) -> list[str]:
    """The lines, with those above a header made blank: there, even "#origin,1,2,3" is no point."""
    for index, line in enumerate(head):
        if not COMMENT.match(line) and _best_separator(line):
            break
        if any(_names_axes(_header_cells(line, separator)[0]) for separator in _SEPARATORS if separator in line):
            return [""] * index + head[index:]
    return head


def _votes(lines: Iterable[str]) -> list[tuple[str, int]]:
    """The separator and the number of cells of the first lines that could be rows."""
    votes = ((found, len(split(line, found))) for line in lines if (found := _best_separator(line)))
    return list(islice(votes, _SAMPLE_ROWS))


def ungrouped(cell: str) -> str:
    """A number as a spreadsheet displays it, in plain digits."""
    cell = cell.replace("\u2212", "-")
    return match[1].replace(match[2], "") + match[3] if (match := _GROUPED.fullmatch(cell)) else cell


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    cells = [ungrouped(cell) for row in rows for cell in row]
    commas = [cell for cell in cells if "," in cell and is_number(cell.replace(",", "."))]
    if not commas or any("." in cell and is_number(cell) for cell in cells):
        return "."
    # Whole numbers on both sides of a thousand look like this. Semicolons come from places with a decimal comma.
    columns = zip(*rows, strict=False)
    mixed = any(any(map(str.isdecimal, column)) and any("," in cell for cell in column) for column in columns)
    if separator != ";" and mixed and all(map(_THOUSANDS_OR_DECIMAL.fullmatch, commas)):
        raise FormatError(f"the comma in {shown(commas[0])} could mark decimals or thousands; save plain numbers")
    return ","


def _is_row(line: str, separator: str, width: int) -> bool:
    """Whether a line is meant as a point. A damaged first row must be refused, not skipped as a title."""
    cells = [] if _is_filler(line) else split(line, separator)
    numbers, filled = _numbers_in(cells), sum(map(bool, cells))
    return numbers >= 2 and (numbers == filled or (len(cells) == width and (numbers >= 3 or 2 * numbers > filled)))


def _header_cells(line: str, separator: str) -> tuple[list[str], str]:
    prefix = match.group() if (match := COMMENT.match(line)) else ""
    line = line[len(prefix) :]
    if separator == " " and '"' not in line:
        line = UNIT.sub(lambda unit: "".join(unit.group().split()), line)  # "X (m)" is one name
    cells = split(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells, prefix


def _names_axes(cells: list[str]) -> bool:
    return len(cells) <= MAX_COLUMNS and set(XYZ) <= set(canonical(cells))


def _find_header(above: list[str], separator: str, widths: range, named: bool) -> tuple[tuple[str, ...], str]:
    """The nearest line above the points that names the axes. Rows of units may stand between."""
    filled = [(number, line) for number, line in enumerate(above, 1) if line.strip(' \t,;|"')]
    misfit = None
    for number, line in reversed(filled):
        for candidate in dict.fromkeys((separator, *_SEPARATORS)):
            cells, prefix = _header_cells(line, candidate)
            if prefix and cells and cells[0].endswith(":"):  # "# columns: x y z"
                cells = cells[1:]
            if _names_axes(cells):
                if len(cells) in widths:
                    return tuple(cells), prefix
                if not prefix:
                    misfit = misfit or f"line {number} names {len(cells)} columns, but the rows have {widths[0]}"
    if named or not filled:
        return (), ""
    if misfit:
        raise FormatError(f"{misfit}; name them with --columns")
    number, line = filled[-1]
    cells, prefix = _header_cells(line, separator)
    # Between spaces, any title with the right number of words would pass for a header.
    deliberate = separator != " " or any(simplified(cell) in _COLUMN_WORDS for cell in cells)
    if len(cells) in widths and deliberate and not prefix and len(cells) >= 3:
        if len(cells) > 3 or any(map(_is_misplaced, XYZ, cells, strict=False)):
            raise FormatError(f"line {number} doesn't say which columns are x, y and z: {shown(line)}; use --columns")
        return tuple(cells), prefix
    return (), ""


def _is_misplaced(axis: str, name: str) -> bool:
    return is_code(name) or simplified(name) in {*XYZ, "lat", "latitude", "lon", "longitude", "time"} - {axis}


def _layout_without_rows(lines: list[str]) -> tuple[Layout, int, int]:
    """A header or a count of 0 with nothing below it is a cloud of no points."""
    filled = [line for line in lines if line.strip()]
    if [line.strip() for line in filled] == ["0"]:
        return Layout(count_line=True), len(lines), 3
    for separator in _SEPARATORS if filled and len(lines) <= MAX_TITLE_LINES else ():
        cells, prefix = _header_cells(filled[-1], separator)
        if _names_axes(cells):
            return Layout(separator, ".", tuple(cells), prefix), len(lines), len(cells)
    where = f" in its first {MAX_TITLE_LINES:,} lines" if len(lines) > MAX_TITLE_LINES else ""
    example = f"; one reads {shown(filled[min(len(filled), MAX_TITLE_LINES) - 1])}" if filled else ""
    raise FormatError(f"has no row of three or more numbers{where}{example}")
