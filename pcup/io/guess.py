"""What the values of unnamed columns make plain: normals, colour, and first columns that are no coordinates."""

from collections.abc import Sequence

import numpy as np

from pcup.cloud import COLOUR, NORMAL
from pcup.io.files import FormatError
from pcup.io.lazy import parts
from pcup.io.names import XYZ, unnamed
from pcup.io.numbers import fits, is_numeric

_SAMPLE = 4096  # rows
_MOST_LABELS = 32


def guess_names(values: Sequence[np.ndarray]) -> list[str]:
    names = [*XYZ, *(unnamed(index) for index in range(3, len(values)))]

    def free_triples() -> list[int]:
        free = [name == unnamed(index) and is_numeric(values[index]) for index, name in enumerate(names)]
        return [start for start in range(3, min(len(names), 16) - 2) if all(free[start : start + 3])]

    normals = next((start for start in free_triples() if _are_normals(values[start : start + 3])), None)
    if normals is not None:
        names[normals : normals + 3] = NORMAL
    likeness = {start: _colour_likeness(values[start : start + 3]) for start in free_triples()}
    if likeness and max(likeness.values()) > 0:
        start = max(likeness, key=lambda start: likeness[start])
        names[start : start + 3] = COLOUR
    return names


def _sample(columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack([column[:: len(column) // _SAMPLE + 1] for column in columns], dtype=np.float64)


def _are_normals(triple: Sequence[np.ndarray]) -> bool:
    count = 0
    for part in parts(*triple):
        with np.errstate(over="ignore"):
            lengths = np.sqrt(sum(np.square(column, dtype=np.float64) for column in part))
        known = lengths[lengths > 0]  # tools write 0 or NaN where they found no normal
        if not (np.abs(known - 1) < 0.02).all():
            return False
        count += len(known)
    return 2 * count > len(triple[0])


def _colour_likeness(triple: Sequence[np.ndarray]) -> float:
    """0 unless three columns are plainly colour. Otherwise the higher, the more they move together, as channels do."""
    sample = _sample(triple)
    sample = sample[:, np.isfinite(sample).all(axis=0)]
    if not sample.size or any(column.min() < 0 or column.max() > 255 for column in triple):
        return 0.0
    tops, whole = sample.max(axis=1), [fits(row, np.uint8) for row in sample]
    kinds = np.array([len(np.unique(row)) for row in sample])
    # A label takes few values where a channel takes many.
    if ((kinds > 1) & (kinds <= _MOST_LABELS) & (4 * kinds < kinds.max())).any():
        return 0.0
    if all(whole):
        # A ring number stays below 128, and doesn't follow the intensity as a dim channel follows the others.
        are_bright = tops.max() >= 64 and ((tops == 0) | (tops >= 32)).all()
        if not (are_bright and ((tops[kinds > 1] >= 128).all() or _move_together(sample[kinds > 1]))):
            return 0.0
    elif tops.max() > 1 or any(whole):
        return 0.0
    return 1 / (1 + float(np.ptp(sample, axis=0).mean() / tops.max()))


def _move_together(rows: np.ndarray) -> bool:
    return bool(np.min(np.corrcoef(rows)) > 0.5)


def refuse_leading_labels(values: Sequence[np.ndarray]) -> None:
    """Exports often start each row with a point number, a row and a column, or a time, which would pass for x."""
    count = next((index for index, column in enumerate(values[:8]) if not is_numeric(column)), min(len(values), 8))
    if count < 4 or len(values[0]) < 5:
        return
    sample = _sample(values[:count])
    sample = sample[:, np.isfinite(sample[:4]).all(axis=0)]
    if sample.shape[1] < 5:
        return
    whole = [fits(row, np.int64) for row in sample]
    repeats = [2 * len(np.unique(row)) <= len(row) for row in sample[:2]]
    leading = [*whole, False].index(False)
    following = sample[leading : leading + 3]
    are_indices = leading and (sample[:leading] >= 0).all() and whole[leading : leading + 3] == [False] * 3
    # Three columns within one unit of zero are more likely normals or colour, after coordinates on a lattice.
    fields = sample[3:6] if leading == 2 else following
    are_indices = are_indices and (leading == 1 or len(fields) < 3 or (np.abs(fields) > 1.02).any())
    first, has_normals = sample[0], count >= 6 and _are_normals(list(sample[3:6]))
    rises = first[1:] > first[:-1]
    is_id = whole[0] and first.min() >= 0 and not repeats[0] and (leading == 1 or rises.mean() > 0.99)
    is_sorted = (first[1:] >= first[:-1]).mean() > 0.99 and rises.any() and not all(repeats)
    is_clock = not whole[3] and not has_normals and (is_sorted or first.min() > 1e8 > np.abs(sample[1:4]).max())
    if are_indices or is_id or is_clock:
        kind, names = "point numbers", ["id"]
        if are_indices and leading > 1:
            kind, names = "grid indices", ["scan", "row", "column"][-leading:]
        elif not whole[0]:
            kind, names = "a clock", ["time"]
        example = ",".join([*names, *XYZ, *(["..."] if len(values) > len(names) + 3 else [])])
        raise FormatError(
            f"has no header, and its rows seem to start with {kind}; name every column, as in --columns {example}, "
            f"or give --columns {len(values)} if x, y and z do come first"
        )
