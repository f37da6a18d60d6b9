"""PCD, the Point Cloud Library's format: ascii, binary and binary_compressed."""

import os
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcup.cloud import NORMAL, Cloud
from pcup.io import colour
from pcup.io.columns import Columns, from_named, measured_rows, numeric_only
from pcup.io.files import MAX_COLUMNS, FormatError, Size, Source, Target, shown, warn, whole_number
from pcup.io.names import ALPHA, XYZ, distinct, header_words
from pcup.io.numbers import CHUNK, float32_holds_digits, float32_shift
from pcup.io.records import LZF_BEST_RATIO, read_records, records_size, write_records
from pcup.io.rows import as_declared, check_count, filled_lines, is_number, read_rows, write_rows

_KEYWORDS = {"VERSION", "FIELDS", "COLUMNS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA"}
_CODES = {"f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}
_PADDING = "_"
_PCL_NAMES = dict(zip(NORMAL, ("normal_x", "normal_y", "normal_z"), strict=True))
_IDENTITY = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)  # translation, then a quaternion with w first
_SIZES = struct.Struct("<II")  # compressed and plain
_MAX_COMPRESSED_BYTES = 2**31 - 2**27  # the sizes are 32-bit, and LZF can add 4%


@dataclass
class Header:
    names: list[str]
    types: list[np.dtype]  # with a shape where COUNT is above 1
    points: int
    metadata: dict[str, Any]


def read(source: Source) -> Cloud:
    header = read_header(source)
    readers = {"ascii": _read_ascii, "binary": _read_binary, "binary_compressed": _read_compressed}
    if (reader := readers.get(header.metadata["encoding"])) is None:
        raise FormatError(f"DATA must be one of {', '.join(readers)}, not {shown(header.metadata['encoding'])}")
    named: list[tuple[str, np.ndarray]] = []
    stored = reader(source, header)  # may take the padding out of the header
    for name, values in zip(header.names, stored, strict=True):
        if name.lower() in ("rgb", "rgba") and values.ndim == 1 and values.itemsize == 4:
            named += colour.unpack(values, alpha=name.lower() == "rgba").items()
        elif name != _PADDING:
            named.append((name, values))
    columns = dict(zip(distinct(name for name, _ in named), (values for _, values in named), strict=True))
    cloud = from_named(columns, header.metadata)
    cloud.fields = colour.restored(cloud.fields)
    return cloud


def size(source: Source) -> Size:
    header = read_header(source)
    return records_size(source, header.types, header.points, header.metadata["encoding"])


def read_header(source: Source) -> Header:
    entries: dict[str, list[str]] = {}
    for line in source.header_lines("DATA"):
        if line and not line.startswith("#"):
            keyword, *words = line.split()
            if keyword.upper() not in _KEYWORDS:
                raise FormatError(f"unexpected line in a PCD header: {shown(line)}")
            entries[keyword.upper()] = words
            if "DATA" in entries:
                break
    names, types = _fields(entries)
    numbers = {
        key: whole_number(" ".join(entries[key]), key) for key in ("POINTS", "WIDTH", "HEIGHT") if key in entries
    }
    if "POINTS" not in numbers and "WIDTH" not in numbers:
        raise FormatError("the header has neither POINTS nor WIDTH")
    points = numbers["POINTS"] if "POINTS" in numbers else numbers["WIDTH"] * numbers.get("HEIGHT", 1)
    metadata: dict[str, Any] = {"encoding": " ".join(entries["DATA"]).lower()}
    if viewpoint := entries.get("VIEWPOINT"):
        if len(viewpoint) != 7 or not all(map(is_number, viewpoint)):
            raise FormatError(f"VIEWPOINT must be 7 numbers, not {shown(' '.join(viewpoint))}")
        metadata["viewpoint"] = tuple(map(float, viewpoint))
    if numbers.get("HEIGHT", 1) > 1 and numbers.get("WIDTH", 0) * numbers["HEIGHT"] == points:
        metadata["grid"] = (numbers["WIDTH"], numbers["HEIGHT"])
    return Header(names, types, points, metadata)


def _fields(entries: dict[str, list[str]]) -> tuple[list[str], list[np.dtype]]:
    names = entries.get("FIELDS") or entries.get("COLUMNS")
    if not names:
        raise FormatError("the header has no FIELDS")
    described = {
        key: entries.get(key, [word] * len(names)) for key, word in (("TYPE", "F"), ("SIZE", "4"), ("COUNT", "1"))
    }
    for key, words in described.items():
        if len(words) != len(names):
            raise FormatError(f"the header has {len(names)} FIELDS but {len(words)} {key} values")
    counts = [whole_number(word, "COUNT") for word in described["COUNT"]]
    if not 0 < sum(counts) <= MAX_COLUMNS:
        raise FormatError(f"the header declares {sum(counts):,} values a point; the limit is {MAX_COLUMNS:,}")
    kept, types = [], []
    for name, kind, size, count in zip(names, described["TYPE"], described["SIZE"], counts, strict=True):
        if (code := kind.lower() + size) not in _CODES:
            raise FormatError(f"field {shown(name)} has TYPE {shown(kind)} and SIZE {shown(size)}, which PCD lacks")
        if count:
            kept.append(name)
            types.append(np.dtype(("<" + code, (count,) if count > 1 else ())))
    return kept, types


def _width(dtype: np.dtype) -> int:
    return dtype.shape[0] if dtype.shape else 1


def _drop_padding(header: Header) -> None:
    """PCL leaves padding out of ascii and compressed data, and not every writer takes it out of the header."""
    header.types = [dtype for name, dtype in zip(header.names, header.types, strict=True) if name != _PADDING]
    header.names = [name for name in header.names if name != _PADDING]


def _read_ascii(source: Source, header: Header) -> list[np.ndarray]:
    lines = filled_lines(source)
    check_count(source, header.points, len(lines))
    if lines and len(lines[0].split()) < sum(map(_width, header.types)):
        _drop_padding(header)
    columns = iter(read_rows(lines, sum(map(_width, header.types))))
    fields = [
        np.stack([next(columns) for _ in range(*t.shape)], axis=1) if t.shape else next(columns) for t in header.types
    ]
    return as_declared(header.names, fields, [dtype.base for dtype in header.types])


def _read_binary(source: Source, header: Header) -> list[np.ndarray]:
    return read_records(source, header.types, header.points)


def _read_compressed(source: Source, header: Header) -> list[np.ndarray]:
    import lzf

    if not header.points:
        return [np.empty(0, dtype) for dtype in header.types]
    source.require(_SIZES.size, header.points)
    packed, plain = _SIZES.unpack(source.file.read(_SIZES.size))
    source.require(packed, header.points)
    if plain != header.points * sum(dtype.itemsize for dtype in header.types):
        _drop_padding(header)
    if (
        plain != header.points * sum(dtype.itemsize for dtype in header.types)
        or not 0 < plain <= packed * LZF_BEST_RATIO
    ):
        raise FormatError(f"the header declares {header.points:,} points, which its compressed data doesn't hold")
    try:
        data = lzf.decompress(source.file.read(packed), plain)
    except ValueError as error:
        raise FormatError("the compressed data is damaged") from error
    if data is None or len(data) != plain:
        raise FormatError("the compressed data is damaged")
    # Compressed data runs field by field, not point by point.
    offsets = np.cumsum([0, *(dtype.itemsize * header.points for dtype in header.types)])
    return [np.frombuffer(data, dtype, header.points, at) for dtype, at in zip(header.types, offsets, strict=False)]


def write(target: Target, cloud: Cloud) -> None:
    axis_type = np.dtype(np.float32 if _float32_will_do(cloud) else np.float64)
    if axis_type == np.float64:
        warn(target.path, "float32 can't hold these coordinates, so they have SIZE 8, which PCL can't load")
        if target.encoding_is_default:
            target.encoding = "ascii"  # Open3D reads 8-byte floats in binary PCD as zeros, without a word
    fields = _storable(cloud, target)
    columns = [*cloud.xyz.T, *fields.values()]
    bases = [axis_type] * 3 + [values.dtype for values in fields.values()]
    types = [np.dtype((base.newbyteorder("<"), values.shape[1:])) for base, values in zip(bases, columns, strict=True)]
    width, height = cloud.metadata.get("grid", (0, 0))
    if width * height != len(cloud) or not len(cloud):
        width, height = len(cloud), 1
    viewpoint = (np.format_float_positional(value, trim="-") for value in cloud.metadata.get("viewpoint", _IDENTITY))
    target.write_lines(
        [
            "# .PCD v0.7 - Point Cloud Data file format",
            "VERSION 0.7",
            "FIELDS " + " ".join(header_words([*XYZ, *fields])),
            "SIZE " + " ".join(str(base.itemsize) for base in bases),
            "TYPE " + " ".join(base.kind.upper() for base in bases),
            "COUNT " + " ".join(str(_width(dtype)) for dtype in types),
            f"WIDTH {width}",
            f"HEIGHT {height}",
            "VIEWPOINT " + " ".join(viewpoint),
            f"POINTS {len(cloud)}",
            f"DATA {target.encoding}",
        ]
    )
    if target.encoding == "ascii":
        typed = [values.astype(base, copy=False) for values, base in zip(columns, bases, strict=True)]
        write_rows(target.file, [column for values in typed for column in (values.T if values.ndim == 2 else [values])])
    elif target.encoding == "binary":
        write_records(target.file, columns, types)
    else:
        _write_compressed(target, columns, types)


def _float32_will_do(cloud: Cloud) -> bool:
    """Whether it holds the measured points' digits, and moves the new ones by far less than their spacing."""
    shift, extent = float32_shift(cloud.xyz)
    if not shift.any():
        return True
    allowed = np.minimum(0.01 * extent / len(cloud) ** 0.5, cloud.metadata.get("largest_shift", np.inf))
    return bool((shift <= allowed).all()) and float32_holds_digits(cloud.xyz[measured_rows(cloud.fields)])


def _storable(cloud: Cloud, target: Target) -> Columns:
    fields = numeric_only(colour.for_viewers(cloud.fields), target.left_out)
    channels = colour.channels(fields)
    stored: Columns = {}
    for name, values in fields.items():
        if name == "red" and ALPHA in channels:
            stored["rgba"] = colour.pack(fields)
        elif name == "red" and channels:
            # PCL's point types call the bits a float, but as text they are only safe as an integer.
            stored["rgb"] = colour.pack(fields).view(np.uint32 if target.encoding == "ascii" else np.float32)
        elif name not in channels:
            # PCL matches a field by its type as well as its name.
            is_converted = name in ("intensity", "curvature") and cloud.metadata.get("format") != "pcd"
            if name in NORMAL or (is_converted and float32_holds_digits(values[measured_rows(cloud.fields)])):
                values = values.astype(np.float32, copy=False)
            elif values.dtype.str[1:] not in _CODES:
                values = values.astype(np.uint8 if values.dtype.kind == "b" else np.float64)
            shape = (len(values), int(np.prod(values.shape[1:])))
            *_, free = distinct([*stored, _PCL_NAMES.get(name, name)])
            stored[free] = values.reshape(shape) if values.ndim > 1 else values
    return stored


def _write_compressed(target: Target, columns: list[np.ndarray], types: list[np.dtype]) -> None:
    import lzf

    plain = len(columns[0]) * sum(dtype.itemsize for dtype in types)
    if plain > _MAX_COMPRESSED_BYTES:
        raise FormatError("binary_compressed holds 2 GB of points at most; use the binary encoding")
    sizes_at, packed = target.file.tell(), 0
    target.file.write(bytes(_SIZES.size))
    # LZF has no framing and only refers backwards, so parts that are compressed alone join into one stream.
    for values, dtype in zip(columns, types, strict=True):
        for start in range(0, len(values), CHUNK):
            part = values[start : start + CHUNK].astype(dtype.base).tobytes()
            packed += target.file.write(lzf.compress(part, len(part) + len(part) // 16 + 64) if part else b"")
    target.file.seek(sizes_at)
    target.file.write(_SIZES.pack(packed, plain))
    target.file.seek(0, os.SEEK_END)
