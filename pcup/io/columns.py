"""Tables of columns, named or not, to and from a Cloud."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pcup.cloud import COLOUR, NORMAL, SYNTHETIC, Cloud
from pcup.io.files import MAX_COLUMNS, FormatError, shown
from pcup.io.lazy import cloud_of, mapped, parts
from pcup.io.names import ALPHA, XYZ, canonical, distinct, plain
from pcup.io.numbers import as_integers, fits

Columns = dict[str, np.ndarray]


def from_columns(array: np.ndarray, names: Sequence[str] | None = None) -> Cloud:
    """An [N, 3+] table as a Cloud, with normals and colour recognised where the values make them plain.

    Other columns are called `column4`, `column5` and so on, and hold integers if all their values are whole.
    """
    try:
        table = np.asarray(array)
    except ValueError as error:
        raise FormatError("points must be a table with the same number of values in every row") from error
    if table.ndim != 2 or table.shape[1] < 3:
        raise FormatError(f"points must have the shape [N, 3] or [N, 3 + fields], not {list(table.shape)}")
    if table.shape[1] > MAX_COLUMNS or (len(table) == 3 and table.shape[1] > 64):
        raise FormatError(f"the shape {list(table.shape)} has too many columns; each point must be a row")
    if table.dtype.kind not in "iuf":
        raise FormatError(f"points must be real numbers, not {table.dtype}")
    return from_untyped(list(table.T), names)


def to_columns(cloud: Cloud) -> np.ndarray:
    """The float64 table of a cloud's numbers: a table's own columns in their order, and no `synthetic` marker."""
    columns = [values for values in bare_columns(cloud).values() if is_numeric(values)]
    return np.stack(columns, axis=1, dtype=np.float64)


def from_untyped(values: Sequence[np.ndarray], names: Sequence[str] | None = None) -> Cloud:
    """Columns from a source that has one number type for everything, so that only the values tell them apart."""
    names = canonical(names) if names else guess_names(values)
    columns = dict(zip(names, values, strict=True))
    columns |= {name: as_integers(column) for name, column in columns.items() if name not in XYZ + NORMAL}
    if all(name in columns and is_numeric(columns[name]) for name in COLOUR):
        columns |= _typed_colour({name: columns[name] for name in (*COLOUR, ALPHA) if name in columns})
    return from_named(columns, {"columns": tuple(names)})


def from_named(columns: Mapping[str, np.ndarray], metadata: dict[str, Any]) -> Cloud:
    """Columns under any spelling of their names, in any byte order, as a Cloud that owns its memory."""
    named = dict(zip(canonical(list(columns)), columns.values(), strict=True))
    if not all(axis in named and named[axis].ndim == 1 and is_numeric(named[axis]) for axis in XYZ):
        raise FormatError(f"needs x, y and z as one number each, but has {shown(' '.join(columns))}")
    xyz = mapped(lambda *axes: np.stack(axes, axis=1, dtype=np.float64), *(named.pop(axis) for axis in XYZ))
    fields = {name: mapped(_native_copy, values) for name, values in named.items()}
    if SYNTHETIC in fields and is_numeric(fields[SYNTHETIC]) and fits(fields[SYNTHETIC], np.uint8):
        fields[SYNTHETIC] = fields[SYNTHETIC].astype(np.uint8, copy=False)
    return cloud_of(xyz, fields, metadata)


def _native_copy(values: np.ndarray) -> np.ndarray:
    return np.array(values, values.dtype.newbyteorder("="), order="C")


def flattened(cloud: Cloud) -> Columns:
    """x, y, z and the fields as [N] columns. An [N, C] field becomes `name_0`, `name_1` and so on."""
    names, columns = list(XYZ), list(cloud.xyz.T)
    for name, values in cloud.fields.items():
        own = [values] if values.ndim == 1 else list(values.reshape((len(values), int(np.prod(values.shape[1:])))).T)
        names += [name] if values.ndim == 1 else [f"{name}_{index}" for index in range(len(own))]
        columns += own
    return dict(zip(distinct(names), columns, strict=True))


def in_source_order(cloud: Cloud) -> Columns:
    """`flattened`, with the columns of the table that the cloud came from first, as they stood there."""
    columns = flattened(cloud)
    return {name: columns[name] for name in cloud.metadata.get("columns", ()) if name in columns} | columns


def bare_columns(cloud: Cloud) -> Columns:
    """The columns for a table without names, where nobody could tell the marker from the user's own data."""
    columns = in_source_order(cloud)
    if SYNTHETIC not in cloud.metadata.get("columns", ()):
        columns.pop(SYNTHETIC, None)
    return columns


def measured_rows(fields: Columns) -> np.ndarray | slice:
    marked = SYNTHETIC in fields and fields[SYNTHETIC].ndim == 1
    return mapped(lambda marker: marker == 0, fields[SYNTHETIC]) if marked else slice(None)


def intensity_name(columns: Columns) -> str | None:
    """The column that a format with a fixed place for intensity should put there."""
    found = [name for name in columns if plain(name) in ("intensity", "reflectance", "i", unnamed(3))]
    return min(
        (name for name in found if is_numeric(columns[name])), key=lambda n: plain(n) != "intensity", default=None
    )


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf"


def numeric_only(columns: Columns, left_out: list[str]) -> Columns:
    left_out += [name for name, values in columns.items() if not is_numeric(values)]
    return {name: values for name, values in columns.items() if is_numeric(values)}


def unnamed(index: int) -> str:
    return f"column{index + 1}"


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
    """0 where three columns can't be colour. Otherwise the higher, the more they move together, as channels do."""
    if not len(triple[0]) or not all(column.min() >= 0 and column.max() <= 255 for column in triple):
        return 0.0
    tops = [float(column.max()) for column in triple]
    whole = [fits(column, np.uint8) for column in triple]
    # Labels and return numbers are small whole numbers too. A channel of colour is either unused or reaches higher.
    bright = max(tops) >= 64 and all(top == 0 or top >= 32 for top in tops)
    if not (bright if all(whole) else max(tops) <= 1 and not any(whole)):
        return 0.0
    sample = np.stack([column[:: len(column) // 4096 + 1] for column in triple], dtype=np.float64)
    return 1 / (1 + float(np.ptp(sample, axis=0).mean()) / max(tops))


def _typed_colour(colour: Columns) -> Columns:
    if max(float(colour[name].max(initial=0)) for name in COLOUR) > 1:
        for dtype in (np.uint8, np.uint16):
            if all(is_numeric(values) and fits(values, dtype) for values in colour.values()):
                return {name: values.astype(dtype) for name, values in colour.items()}
    return {name: values.astype(np.float64) for name, values in colour.items() if values.dtype.kind in "iu"}


def parse_columns(columns: int | str | Sequence[str] | None) -> int | list[str] | None:
    """The `columns` option as a count or a list of names."""
    if columns is None:
        return None
    if isinstance(columns, int | np.integer) or (isinstance(columns, str) and columns.strip().isdecimal()):
        if len(str(columns)) > 9 or not 3 <= int(columns) <= MAX_COLUMNS:
            raise FormatError(f"--columns must be from 3 to {MAX_COLUMNS}, not {columns}")
        return int(columns)
    given = columns.split(",") if isinstance(columns, str) else columns
    names = [name.strip() or unnamed(index) for index, name in enumerate(given)]
    if not set(XYZ) <= set(canonical(names)):
        raise FormatError(f"--columns must be a count, or names that include x, y and z, not {shown(','.join(given))}")
    return names


def names_for(count: int, columns: int | list[str] | None) -> list[str] | None:
    """The names that the user gave, if any, for a table that turned out to have `count` columns."""
    stated = len(columns) if isinstance(columns, list) else columns
    if stated is not None and stated != count:
        raise FormatError(f"has {count} columns, but --columns gives {stated}")
    return columns if isinstance(columns, list) else None
