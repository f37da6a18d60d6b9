"""One column of a text table: whether it holds numbers or words, and how it spells its numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from pcup.cloud import COLOUR, NORMAL
from pcup.io.files import FormatError, shown
from pcup.io.names import XYZ, is_code, is_measurement
from pcup.io.rows import Spelling, exact_integers, is_number, is_too_long
from pcup.io.text.layout import SPREADSHEET_ERRORS, ungrouped

MAX_WORD = 256  # every row of a column of words takes the room of its longest
MAX_SPELLINGS = 10_000  # different cells that are remembered for each column
_FEW = 16
_MISSING = {"", "na", "n/a", "null", "none", "-", "-nan(ind)", "1.#qnan", "-1.#ind", *SPREADSHEET_ERRORS}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([,.'\u00a0\u202f])\d{3}(\1\d{3})*")
_LEADING_ZERO = re.compile(r"\n *0\d")
_DECIMAL = re.compile(r"[-+]?\d*\.?\d*")


def as_number(cell: str, decimal: str, thousands: bool = False) -> str | None:
    """A cell in plain digits with a decimal point, "nan" if it marks a missing value, or None if it is a word."""
    if cell.lower() in _MISSING:
        return "nan"
    if thousands and (grouped := _THOUSANDS.fullmatch(cell)) and grouped[1] != decimal:
        return cell.replace(grouped[1], "")
    cell = ungrouped(cell)
    if decimal == ",":
        cell = "" if "." in cell else cell.replace(",", ".")
    return cell if is_number(cell) else None


@dataclass
class Column:
    name: str  # as a Cloud has it
    decimal: str
    holds_words: bool = False
    numbers: int = 0
    total: float = 0.0
    words: int = 0
    first_word: str = ""  # where it is, for a message
    is_plain: bool = True  # without words, gaps or thousands separators so far
    has_leading_zeros: bool = False
    has_long_integers: bool = False
    has_fractions: bool = False
    sample: dict[str, None] = field(default_factory=dict)  # the first different cells

    @property
    def is_axis(self) -> bool:
        return self.name in XYZ

    @property
    def needs_no_cells(self) -> bool:
        """Whether it has shown itself to be a measurement, which NumPy can parse without making strings."""
        is_known = is_measurement(self.name) or (self.has_fractions and len(self.sample) > MAX_SPELLINGS)
        return is_known and self.is_plain and self.numbers > MAX_SPELLINGS and self.decimal == "."

    def as_plain_numbers(self, cells: np.ndarray) -> np.ndarray | None:
        text = "\n".join(cells.tolist())
        if not text.isascii() or "_" in text:  # Python's float() takes more than people mean by a number
            return None
        if self.decimal == ",":
            if "." in text or text.count("\n") >= len(cells):
                return None
            cells = np.array(text.replace(",", ".").split("\n"), object)
        try:
            return cells.astype(np.float64)
        except ValueError:
            return None

    def parse(self, cells: np.ndarray, lines: Sequence[int]) -> np.ndarray:
        """The next rows, as numbers if all of them are, and otherwise as words."""
        if cells.dtype != object:
            return self._counted(cells.copy())
        self.holds_words |= self.words > max(self.numbers, 1000)
        if self.holds_words:
            return _as_words(cells, lines)
        if (values := self.as_plain_numbers(cells)) is None:
            self.is_plain = False
            plain = {cell: as_number(cell.strip(), self.decimal, not self.is_axis) for cell in set(cells)}
            if None in plain.values():
                self._count_words([plain[cell] for cell in cells], cells, lines)
                return _as_words(cells, lines)
            values = np.array([plain[cell] for cell in cells], object).astype(np.float64)
            cells = np.array([cell if plain[cell] == "nan" else plain[cell] for cell in cells], object)
        self._counted(values)
        distinct = dict.fromkeys(cells.tolist())
        text = "\n" + "\n".join(distinct)
        self.has_fractions |= "." in text or self.decimal in text
        self.has_leading_zeros |= bool(_LEADING_ZERO.search(text))
        if len(self.sample) <= MAX_SPELLINGS:
            self.sample |= distinct
        if is_measurement(self.name) or not is_too_long(values):
            return values
        self.has_long_integers |= bool(re.search(r"\n *-?\d{16,} *(\n|$)", text))
        return exact_integers(cells, values)

    def _counted(self, values: np.ndarray) -> np.ndarray:
        finite = values[np.isfinite(values)]
        self.numbers, self.total = self.numbers + len(finite), self.total + float(finite.sum())
        return values

    def _count_words(self, plain: list[str | None], cells: np.ndarray, lines: Sequence[int]) -> None:
        index = plain.index(None)
        self.first_word = self.first_word or f"line {lines[index]:,} has {shown(cells[index])}"
        self.words += plain.count(None)
        self.numbers += len(plain) - plain.count(None) - plain.count("nan")
        self.has_fractions |= any("." in cell for cell in plain if cell)
        if self.is_axis and is_number(re.sub("[.,']", "", cells[index])):
            advice = "save plain numbers, with one kind of decimal mark and no thousands separators"
            raise FormatError(f"line {lines[index]:,} has the coordinate {shown(cells[index])}; {advice}")
        if self.is_axis:
            advice = "" if self.numbers else "; if that column is something else, name the columns with --columns"
            raise FormatError(f"{self.first_word} where a coordinate should be{advice}")

    def finish(self, is_integer: bool) -> Spelling | None:
        """How the column spells its numbers, or None if only words can hold its cells as they are written."""
        if self.words:
            self._refuse_damage()
            return None
        if self.has_long_integers:
            return Spelling(0, {}) if is_integer and not self.has_leading_zeros else None
        cells = [cell.strip().replace(",", ".") for cell in islice(self.sample, MAX_SPELLINGS)]
        cells = list(dict.fromkeys(cells))
        values = np.array(["nan" if cell.lower() in _MISSING else cell for cell in cells], object).astype(np.float64)
        finite = [cell for cell, is_finite in zip(cells, np.isfinite(values), strict=True) if is_finite]
        spelling, needs_words = _spelling(cells, values, finite)
        needs_words |= len(cells) > len(finite) + 1 and (is_code(self.name) or not finite)  # NA may be a code
        if len(self.sample) > MAX_SPELLINGS:
            irregular = [cell for cell in spelling.exceptions.values() if len(cell) < 16 and b"e" not in cell.lower()]
            needs_words |= len(irregular) > _FEW or (self.has_leading_zeros and not self.has_fractions)
            if len(spelling.exceptions) > _FEW:
                spelling = Spelling(spelling.decimals, {})
        return None if needs_words and not is_measurement(self.name) else spelling

    def _refuse_damage(self) -> None:
        """A few words among numbers are damage. Many are codes, such as 101, 102 and CP1."""
        are_few = self.words * (1 if self.has_fractions else 10) < self.numbers or self.words == 1 < self.numbers
        if is_measurement(self.name) and (self.numbers or self.name in COLOUR + NORMAL):
            raise FormatError(f"{self.first_word} where {self.name} should be a number")
        if are_few and not is_code(self.name):
            advice = "mend it, or call the column 'code' in the header or in --columns if it holds codes"
            raise FormatError(f"{self.first_word} in a column of numbers; {advice}")


def _spelling(cells: list[str], values: np.ndarray, finite: list[str]) -> tuple[Spelling, bool]:
    """The spelling that needs the fewest exceptions, and whether the cells say more than their numbers do."""
    decimals = Counter(min(len(cell.partition(".")[2]), 17) for cell in finite if _DECIMAL.fullmatch(cell)) or {1: 0}
    written, found = [cell.encode() for cell in cells], []
    for count in sorted({min(decimals), max(decimals, key=decimals.__getitem__)}):
        printed = Spelling(count, {}).cells(values)
        found.append(Spelling(count, {own: cell for own, cell in zip(printed, written, strict=True) if own != cell}))
    # Parcels 12.1 and 12.10 are two, and a time with nanoseconds has more digits than float64.
    are_alike = len(np.unique(values[np.isfinite(values)].view(np.int64))) < len(finite)
    long = (cell for cell in finite if len(cell) > 17 and _DECIMAL.fullmatch(cell) and cell[0].isdigit())
    are_long = any(f"{float(cell):.{len(cell.partition('.')[2])}f}" != cell != repr(float(cell)) for cell in long)
    return min(found, key=lambda spelling: len(spelling.exceptions)), are_alike or are_long


def _as_words(cells: np.ndarray, lines: Sequence[int]) -> np.ndarray:
    words = list(map(str.strip, cells))
    if len(longest := max(words, key=len, default="")) > MAX_WORD:
        raise FormatError(f"line {lines[words.index(longest)]:,} has a cell over the limit of {MAX_WORD} characters")
    return np.array(words, str)
