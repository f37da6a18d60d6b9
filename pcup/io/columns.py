"""Tables of columns, named or not, to and from a Cloud."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pcup.cloud import COLOUR, NORMAL, SYNTHETIC, Cloud
from pcup.io.files import MAX_COLUMNS, FormatError, shown
from pcup.io.guess import guess_names
from pcup.io.lazy import cloud_of, every, mapped
from pcup.io.names import ALPHA, XYZ, axis_units, canonical, distinct, plain, unnamed
from pcup.io.numbers import as_integers, fits, is_numeric
from pcup.io.rows import is_too_long

type Columns = dict[str, np.ndarray]


def from_columns(array: np.ndarray, names: Sequence[str] | None = None) -> Cloud:
    """An [N, 3+] table as a Cloud, with normals and colour recognised where the values make them plain.

    Other columns are called `column4`, `column5` and so on, and hold integers if all their values are whole.
    A masked value becomes NaN.
    """
    try:
        table = np.ma.asarray(array) if np.ma.isMaskedArray(array) else np.asarray(array)
    except ValueError as error:
        raise FormatError("points must be a table with the same number of values in every row") from error
    if table.ndim != 2 or table.shape[1] < 3:
        raise FormatError(f"points must have the shape [N, 3] or [N, 3 + fields], not {list(table.shape)}")
    if table.shape[1] > MAX_COLUMNS or (len(table) == 3 and table.shape[1] > 64):
        raise FormatError(f"the shape {list(table.shape)} has too many columns; each point must be a row")
    if table.dtype.kind not in "iuf":
        raise FormatError(f"points must be real numbers, not {table.dtype}")
    if isinstance(table, np.ma.MaskedArray):
        table = np.where(table.mask, np.nan, table.data) if table.mask.any() else table.data
    return from_untyped(list(table.T), names)


def to_columns(cloud: Cloud) -> np.ndarray:
    """The float64 table of a cloud's numbers: a table's own columns in their order, and no `synthetic` marker."""
    columns = list(numeric_only(bare_columns(cloud), []).values())
    return np.stack(columns, axis=1, dtype=np.float64)


def from_untyped(values: Sequence[np.ndarray], names: Sequence[str] | None = None) -> Cloud:
    """Columns from a source that has one number type for everything, so that only the values tell them apart."""
    units = axis_units(names) if names else {}
    names = canonical(names) if names else guess_names(values)
    columns = dict(zip(names, values, strict=True))
    columns |= {name: as_integers(column) for name, column in columns.items() if name not in XYZ + NORMAL}
    if all(name in columns and is_numeric(columns[name]) for name in COLOUR):
        columns |= _typed_colour({name: columns[name] for name in (*COLOUR, ALPHA) if name in columns})
    return from_named(columns, {"columns": tuple(names), **units})


def from_named(columns: Mapping[str, np.ndarray], metadata: dict[str, Any]) -> Cloud:
    """Columns under any spelling of their names, in any byte order, as a Cloud that owns its memory."""
    named = dict(zip(canonical(list(columns)), columns.values(), strict=True))
    if not all(axis in named and named[axis].ndim == 1 and is_numeric(named[axis]) for axis in XYZ):
        raise FormatError(f"needs x, y and z as one number each, but has {shown(' '.join(columns))}")
    xyz = mapped(lambda *axes: np.stack(axes, axis=1, dtype=np.float64), *(named.pop(axis) for axis in XYZ))
    fields = {name: mapped(_native_copy, values) for name, values in named.items()}
    if SYNTHETIC in fields and is_numeric(fields[SYNTHETIC]) and fits(fields[SYNTHETIC], np.uint8):
        fields[SYNTHETIC] = fields[SYNTHETIC].astype(np.uint8, copy=False)
    return cloud_of(xyz, fields, axis_units(list(columns)) | metadata)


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


def bare_columns(cloud: Cloud, keeps_order: bool = True) -> Columns:
    """The columns for a table without names, where nobody could tell the marker from the user's own data.

    Unless it `keeps_order`, as a copy of the same kind of file does, x, y and z come first, where readers expect them.
    """
    columns = in_source_order(cloud) if keeps_order else flattened(cloud)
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


def numeric_only(columns: Columns, left_out: list[str]) -> Columns:
    """For a format without words. Words that all spell numbers, such as 12.1 and 12.10, become those numbers."""
    columns = {name: _spelled_numbers(values) for name, values in columns.items()}
    left_out += [name for name, values in columns.items() if not is_numeric(values)]
    return {name: values for name, values in columns.items() if is_numeric(values)}


def _spelled_numbers(words: np.ndarray) -> np.ndarray:
    if words.dtype.kind != "U" or not every(lambda part: np.strings.find(part, "_") < 0, words):
        return words
    filled = mapped(lambda part: np.where(part == "", "nan", part), words)
    for dtype in (np.int32, np.int64, np.uint64, np.float64):
        with suppress(ValueError, OverflowError):
            values = mapped(lambda part, dtype=dtype: part.astype(object).astype(dtype), filled)
            if every(lambda part: part.dtype.kind != "f" or not is_too_long(part), values):
                return values
    return words


def _typed_colour(colour: Columns) -> Columns:
    if not every(lambda *channels: ~(np.stack(channels) > 1), *(colour[name] for name in COLOUR)):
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
