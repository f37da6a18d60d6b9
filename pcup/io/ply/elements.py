"""The structure of a PLY file: its header, and its elements as columns."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pcup.io.files import MAX_COLUMNS, FormatError, Source, shown, warn, whole_number
from pcup.io.mesh.lists import Lists, ragged_numbers, take_lists
from pcup.io.records import read_records
from pcup.io.rows import as_declared, cast, check_count, filled_lines, read_rows

ENCODINGS = {"ascii": "ascii", "binary": "binary_little_endian", "binary_big_endian": "binary_big_endian"}
TYPES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_CODES = {word: code for code, word in TYPES.items()}
_CODES |= {np.dtype(code).name: code for code in (*TYPES, "i8", "u8", "f2")} | {"bool": "u1"}


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_type: np.dtype | None = None  # lists only


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


@dataclass
class Header:
    encoding: str = ""
    elements: list[Element] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    obj_info: list[str] = field(default_factory=list)


type Values = list[np.ndarray | Lists]  # one entry a property


def read_header(source: Source) -> Header:
    if b"ply" not in source.file.read(8).lower():
        raise FormatError("not a PLY file: it doesn't start with 'ply'")
    source.file.seek(0)
    lines = source.header_lines("end_header")
    next(lines)
    header = Header()
    for line in lines:
        order = ">" if header.encoding == "binary_big_endian" else "<"
        match line.split():
            case []:
                pass
            case ["end_header"] if header.encoding:
                break
            case ["comment", *_]:
                header.comments.append(line.removeprefix("comment").strip())
            case ["obj_info", *_]:
                header.obj_info.append(line.removeprefix("obj_info").strip())
            case ["format", word, _] if word in ENCODINGS.values():
                header.encoding = next(name for name in ENCODINGS if ENCODINGS[name] == word)
            case ["element", name, count] if header.encoding:
                header.elements.append(Element(name, whole_number(count, f"the count of {shown(name)}")))
            case ["property", "list", length, item, name] if header.elements and _is_integer(length) and item in _CODES:
                types = np.dtype(order + _CODES[item]), np.dtype(order + _CODES[length])
                header.elements[-1].properties.append(Property(name, *types))
            case ["property", item, *words] if header.elements and words and item in _CODES:
                header.elements[-1].properties.append(Property("_".join(words), np.dtype(order + _CODES[item])))
            case _:
                raise FormatError(f"unexpected line in the header: {shown(line)}")
    if sum(len(element.properties) for element in header.elements) > MAX_COLUMNS:
        raise FormatError(f"the header has more than {MAX_COLUMNS:,} properties, which is the limit")
    header.elements = [element for element in header.elements if element.properties]
    return header


def _is_integer(word: str) -> bool:
    return _CODES.get(word, "f")[0] in "iu"


def read_elements(source: Source, header: Header, wanted: set[str]) -> dict[str, Values]:
    """The wanted elements. The others are stepped over, so that a file that ends early is still noticed."""
    if header.encoding != "ascii":
        found = {element.name: _read_binary(source, element) for element in header.elements}
        if source.remaining > 2:  # some writers end with a line break
            warn(source.path, f"ignored {source.remaining:,} bytes that the header doesn't account for")
        return {name: values for name, values in found.items() if name in wanted}
    lines = filled_lines(source)
    if len(lines) != sum(element.count for element in header.elements):
        lines = _rewrapped(lines, header) or lines
    if len(header.elements) == 1:
        check_count(source, header.elements[0].count, len(lines))
        header.elements[0].count = len(lines)
    found, start = {}, 0
    for element in header.elements:
        if (left := len(lines) - start) < element.count:
            raise FormatError(f"truncated: the header declares {_rows(element)}, but there are {left:,}")
        if element.name in wanted:
            found[element.name] = _read_ascii(lines[start : start + element.count], element)
        start += element.count
    if start < len(lines):
        warn(source.path, f"ignored {len(lines) - start:,} rows that the header doesn't account for")
    return found


def _rewrapped(lines: list[str], header: Header) -> list[str] | None:
    """One row a line, if the values are just those that the header declares. Any white space may part them."""
    cells, rows = (cell for line in lines for cell in line.split()), []
    try:
        for element in header.elements:
            for _ in range(element.count):
                row = []
                for entry in element.properties:
                    row.append(next(cells))
                    if entry.length_type:
                        row += [next(cells) for _ in range(int(row[-1]))]
                rows.append(" ".join(row))
    except StopIteration, ValueError:
        return None
    return rows if next(cells, None) is None else None


def _rows(element: Element) -> str:
    return f"{element.count:,} {_plural(element)}"


def _plural(element: Element) -> str:
    return "points" if element.name == "vertex" else f"{shown(element.name)} rows"


def _read_binary(source: Source, element: Element) -> Values:
    smallest = [entry.length_type or entry.dtype for entry in element.properties]
    if not any(entry.length_type for entry in element.properties):
        return list(read_records(source, smallest, element.count, _plural(element)))
    source.require(element.count * sum(dtype.itemsize for dtype in smallest), element.count, _plural(element))
    start = source.file.tell()
    data = source.file.read() if element.count else b""
    # Most meshes have one kind of face. Rows shaped like the first are then plain records.
    first, size = _walk(data, element, min(element.count, 1))
    if 0 < size * element.count <= len(data):
        table = np.frombuffer(data, np.uint8, size * element.count).reshape(element.count, size)
        if (values := _uniform(table, element, first)) is not None:
            source.file.seek(start + table.size)
            return values
    values, size = _walk(data, element, element.count)
    source.file.seek(start + size)
    return values


def _uniform(table: np.ndarray, element: Element, first: Values) -> Values | None:
    """The rows of a [count, bytes] table, if all their lists are as long as the first row's."""
    values: Values = []
    offset = 0

    def take(dtype: np.dtype, count: int) -> np.ndarray:
        nonlocal offset
        offset += dtype.itemsize * count
        return table[:, offset - dtype.itemsize * count : offset].ravel().view(dtype)

    for entry, sample in zip(element.properties, first, strict=True):
        if entry.length_type and isinstance(sample, Lists):
            lengths = take(entry.length_type, 1).astype(np.int64)
            if (lengths != len(sample.items)).any():
                return None
            values.append(Lists(lengths, take(entry.dtype, len(sample.items))))
        else:
            values.append(take(entry.dtype, 1))
    return values


def _walk(data: bytes, element: Element, count: int) -> tuple[Values, int]:
    """Rows one by one, since each list's length says where the next starts. Also returns the bytes used."""
    pieces: list[list[bytes]] = [[] for _ in element.properties]
    layout = [
        (entry.dtype.itemsize, _length_struct(entry.length_type) if entry.length_type else None, found)
        for entry, found in zip(element.properties, pieces, strict=True)
    ]
    offset = 0
    truncated = FormatError(f"truncated: the file ends within its {_rows(element)}")
    for _ in range(count):
        for size, length, found in layout:
            if length:
                if offset + length.size > len(data):
                    raise truncated
                size *= length.unpack_from(data, offset)[0]
                offset += length.size
            found.append(data[offset : offset + size])
            offset += size
    if offset > len(data):
        raise truncated
    values: Values = []
    for entry, found in zip(element.properties, pieces, strict=True):
        items = np.frombuffer(b"".join(found), entry.dtype)
        lengths = np.fromiter(map(len, found), np.int64) // entry.dtype.itemsize
        values.append(Lists(lengths, items) if entry.length_type else items)
    return values, offset


def _length_struct(dtype: np.dtype) -> struct.Struct:
    """Unsigned whatever the header says, so that a damaged length can't step backwards."""
    return struct.Struct(dtype.str[0].replace("|", "<") + {1: "B", 2: "H", 4: "I", 8: "Q"}[dtype.itemsize])


def _read_ascii(lines: list[str], element: Element) -> Values:
    if not any(entry.length_type for entry in element.properties):
        names, types, _ = zip(*element.properties, strict=True)
        return list(as_declared(names, read_rows(lines, len(names)), types))
    numbers, position, end = ragged_numbers(lines)
    values: Values = []
    for entry in element.properties:
        # Some exporters declare a list on the vertices and never write it.
        absent = entry.length_type is not None and bool((position == end).all())
        if not absent and (position >= end).any():
            raise FormatError(f"{shown(element.name)} row {np.argmax(position >= end) + 1:,} has too few values")
        if absent:
            values.append(Lists(np.zeros(len(lines), np.int64), np.empty(0, entry.dtype)))
        elif entry.length_type:
            lengths, items = take_lists(numbers, position, end, element.name)
            values.append(Lists(lengths, cast(items, entry.dtype)))
            position = position + lengths + 1
        else:
            values += as_declared([entry.name], [numbers[position]], [entry.dtype])
            position = position + 1
    return values
