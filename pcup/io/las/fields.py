"""A cloud's fields to and from the dimensions of a LAS point record."""

from functools import partial

import laspy
import numpy as np
from laspy.point.dims import DimensionInfo

from pcup.cloud import COLOUR, Cloud
from pcup.io import colour
from pcup.io.columns import Columns, flattened, numeric_only
from pcup.io.lazy import cloud_of, constant, every, mapped
from pcup.io.names import FULL, XYZ, canonical, distinct, header_words, plain

_NAME_BYTES = 32
_ALIASES = {"class": "classification", "nearinfrared": "nir", "infrared": "nir"}


def dimensions_of(point_format: laspy.PointFormat) -> dict[str, DimensionInfo]:
    """All but X, Y and Z, by the names that they have in a Cloud."""
    dimensions = list(point_format.dimensions)[3:]
    return dict(zip(canonical([*XYZ, *(entry.name for entry in dimensions)])[3:], dimensions, strict=True))


def columns_of(points: laspy.ScaleAwarePointRecord) -> list[np.ndarray]:
    return [np.array(points[entry.name]) for entry in dimensions_of(points.point_format).values()]


def fields_of(columns: list[np.ndarray], point_format: laspy.PointFormat) -> Columns:
    dimensions = dimensions_of(point_format)
    fields = dict(zip(dimensions, columns, strict=True))
    for name, entry in dimensions.items():
        full = fields.get(FULL.format(name))
        if full is not None and name in fields and every(np.array_equal, _squeezed(full, entry), fields[name]):
            fields[name] = fields.pop(FULL.format(name))
    return fields


def point_format_for(cloud: Cloud) -> int:
    """The smallest of LAS 1.4's own formats that holds the cloud's colour."""
    if not colour.channels(cloud.fields):
        return 6
    return 8 if any(_key(name) == "nir" for name in cloud.fields) else 7


def arrange(cloud: Cloud, header: laspy.LasHeader, left_out: list[str]) -> Columns:
    """The values for each dimension. Adds extra bytes to the header for the fields that have no place in it."""
    dimensions = dimensions_of(header.point_format)
    fields = numeric_only(cloud.fields, left_out)
    if "red" in dimensions and not ("las_header" in cloud.metadata and _is_16_bit(fields)):
        fields |= {name: wide for name, wide in colour.converted(fields, np.uint16).items() if name in COLOUR}
    vacant = {_key(name): entry for name, entry in dimensions.items() if entry.is_standard and name not in fields}
    stored: Columns = {}
    spare: Columns = {}
    for name, values in fields.items():
        entry = dimensions.get(name) or vacant.pop(_key(name), None)
        if entry is None or values.shape[1:] != ((entry.num_elements,) if entry.num_elements > 1 else ()):
            spare[name] = values
            continue
        stored[entry.name] = squeezed = _squeezed(values, entry)
        if squeezed is not values and not every(partial(np.array_equal, equal_nan=True), squeezed, values):
            full = FULL.format(entry.name)
            (stored if full in dimensions else spare)[full] = values
    ones = constant(len(cloud), np.ones((), np.uint8))  # returns count from 1
    return {"return_number": ones, "number_of_returns": ones} | stored | _as_extra_bytes(cloud, spare, header)


def _key(name: str) -> str:
    return _ALIASES.get(plain(name), plain(name))


def _is_16_bit(fields: Columns) -> bool:
    return all(name in fields and fields[name].dtype == np.uint16 for name in COLOUR)


def _squeezed(values: np.ndarray, entry: DimensionInfo) -> np.ndarray:
    """The nearest values that a dimension can hold."""
    if entry.is_scaled or not len(values):
        return values
    dtype = np.dtype(np.uint8) if entry.dtype is None else entry.dtype.base  # none for a few bits of a byte
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    low, high = (0, entry.max) if entry.dtype is None else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if values.dtype.kind in "biu" and low <= int(values.min()) <= int(values.max()) <= high:
        return values.astype(dtype, copy=False)
    clean = mapped(np.nan_to_num, values.astype(np.float64))
    scale = high if entry.name == "intensity" and clean.max() <= 1 else 1  # LAS spreads intensity over 16 bits
    return mapped(lambda part: np.rint(part * scale).clip(low, high).astype(dtype), clean)


def _as_extra_bytes(cloud: Cloud, spare: Columns, header: laspy.LasHeader) -> Columns:
    columns = list(flattened(cloud_of(cloud.xyz, spare)).items())[3:]
    taken = [*XYZ, *header.point_format.dimension_names, *header.point_format.dtype().names]
    words = [word if len(word) <= _NAME_BYTES else word[: _NAME_BYTES - 5] for word in header_words(dict(columns))]
    taken = list(dict.fromkeys(taken))
    names = distinct([*taken, *words])[len(taken) :]
    extra = {
        name: values.astype({"b1": "u1", "f2": "f4"}.get(values.dtype.str[1:], values.dtype.str[1:]), copy=False)
        for name, (_, values) in zip(names, columns, strict=True)
    }
    for name, values in extra.items():
        header.point_format.add_extra_dimension(laspy.ExtraBytesParams(name, values.dtype))
    return extra
