"""Rows of unequal length, such as a mesh's polygons, without a Python object for each."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from pcup.io.files import FormatError, shown
from pcup.io.numbers import CHUNK


class Lists(NamedTuple):
    """Every row's items, end to end."""

    lengths: np.ndarray
    items: np.ndarray


def ragged_numbers(lines: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers in rows of any length, end to end, with the index where each row starts and ends."""
    numbers, lengths = [np.empty(0)], [np.empty(0, np.int64)]
    for start in range(0, len(lines), CHUNK):
        cells = list(map(str.split, lines[start : start + CHUNK]))
        lengths.append(np.fromiter(map(len, cells), np.int64))
        try:
            numbers.append(np.array(list(chain.from_iterable(cells)), np.float64))
        except ValueError as error:
            raise FormatError(f"a row holds something other than numbers: {str(error)[:100]}") from error
    widths = np.concatenate(lengths)
    end = np.cumsum(widths)
    return np.concatenate(numbers), end - widths, end


def take_lists(numbers: np.ndarray, position: np.ndarray, end: np.ndarray, what: str) -> Lists:
    """From each row of `ragged_numbers`, the list whose length stands at `position`."""
    stated = numbers[position]
    if not (sound := (stated >= 0) & (stated < end - position)).all():
        raise FormatError(f"{shown(what)} row {np.argmin(sound) + 1:,} has fewer values than its list declares")
    lengths = stated.astype(np.int64)
    skipped = np.repeat(position + 1 - (np.cumsum(lengths) - lengths), lengths)
    return Lists(lengths, numbers[skipped + np.arange(len(skipped))])


def triangles_of(polygons: Lists, vertex_count: int) -> np.ndarray:
    """[F, 3] int64: each polygon as a fan around its first corner."""
    lengths, corners = polygons
    if not (known := (corners >= 0) & (corners < vertex_count)).all():
        raise FormatError(f"a face refers to a vertex beyond the {vertex_count:,} that there are")
    corners = corners[known].astype(np.int64)
    counts = np.maximum(lengths - 2, 0)
    first = np.repeat(np.cumsum(lengths) - lengths, counts)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
    return corners[np.stack([first, second, second + 1], axis=1)]
