"""Writing a text table, laid out as the one that the cloud came from where there was one."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from pcup.cloud import COLOUR, NORMAL, SYNTHETIC, Cloud
from pcup.io import colour
from pcup.io.columns import Columns, bare_columns, in_source_order, intensity_name
from pcup.io.files import Target
from pcup.io.lazy import mapped
from pcup.io.names import XYZ
from pcup.io.numbers import is_numeric
from pcup.io.rows import Spelling, is_number, write_rows
from pcup.io.text.layout import Layout

_FORMULA = re.compile(r"[=@]|[+-](?![\w .]*$)")  # a survey code such as -CL can't call anything


def write(target: Target, cloud: Cloud) -> None:
    suffix = target.path.suffix.lower()
    layout = _layout_for(cloud, suffix)
    columns = in_source_order(cloud) if layout.header else bare_columns(cloud, cloud.metadata.get("suffix") == suffix)
    if suffix == ".pts" and cloud.metadata.get("suffix") != suffix:
        columns = _pts_columns(columns, target)
    if layout.header:
        names = _quoted(np.array(_spelled(list(columns), cloud)), layout.separator)
        target.write_lines([layout.header_prefix + layout.separator.join(names)])
    if layout.count_line:
        target.write_lines([str(len(cloud))])
    values = [_printable(column, layout.separator) for column in columns.values()]
    spellings = [_spelling(cloud, name, suffix) if is_numeric(column) else None for name, column in columns.items()]
    write_rows(target.file, values, spellings, layout.separator, layout.decimal)


def _printable(values: np.ndarray, separator: str) -> np.ndarray:
    if not is_numeric(values):
        return mapped(partial(_quoted, separator=separator), values)
    # Text is read as float64, so only that type's digits bring a float32 back unchanged.
    return values.astype({"f": "f8", "b": "u1"}.get(values.dtype.kind, values.dtype), copy=False)


def _spelling(cloud: Cloud, name: str, suffix: str) -> Spelling | None:
    spelling: Spelling | None = cloud.metadata.get("spellings", {}).get(name)
    if spelling is None or (cloud.metadata.get("suffix") == suffix and cloud.metadata["layout"].separator != " "):
        return spelling
    # An empty cell would vanish between spaces, and other programs wouldn't know "N/A".
    return Spelling(
        spelling.decimals, {own: cell for own, cell in spelling.exceptions.items() if is_number(cell.decode())}
    )


def _layout_for(cloud: Cloud, suffix: str) -> Layout:
    """A text file's own layout if the extension stays, and otherwise the one that other tools expect of it."""
    layout: Layout | None = cloud.metadata.get("layout")
    if layout and cloud.metadata.get("suffix") == suffix:
        layout = replace(layout, decimal=".") if layout.separator == "," else layout
        return replace(layout, count_line=suffix == ".pts" and layout.count_line)
    if suffix == ".csv":
        return Layout(",", header=XYZ)
    if suffix == ".pts":
        return Layout(count_line=True)
    has_names = bool(layout.header) if layout else "columns" not in cloud.metadata and set(cloud.fields) - {SYNTHETIC}
    if (has_names and suffix != ".xyz") or not len(cloud):  # without rows or a header the file would be empty
        return Layout(header=XYZ, header_prefix="# ")
    return Layout()


def _spelled(names: list[str], cloud: Cloud) -> list[str]:
    header = cloud.metadata.get("layout", Layout()).header
    spelling = dict(zip(cloud.metadata.get("columns", ()), header, strict=False))
    return [spelling.get(name) or name for name in names]


def _pts_columns(columns: Columns, target: Target) -> Columns:
    """PTS readers take the columns to be x y z, intensity, 8-bit colour and normals, in that order."""
    if not colour.survives_8_bits(columns):
        target.left_out.append("colour finer than 8 bits")
    columns = columns | colour.converted(columns, np.uint8)
    kept = [name for name in (*XYZ, intensity_name(columns), *COLOUR, *NORMAL) if name and name in columns]
    target.left_out += [name for name in columns if name not in kept]
    return {name: columns[name] for name in kept}


def _quoted(words: np.ndarray, separator: str) -> np.ndarray:
    """Words as cells that stay one cell, on one line, and that a spreadsheet won't run as a formula."""

    def cell(word: str) -> str:
        word = re.sub(r"\r\n|[\0-\x08\n-\x1f]", " ", word)
        word = "'" + word if _FORMULA.match(word.lstrip()) and not is_number(word) else word
        plain = (word or separator != " ") and not re.search(r'[",;|\t]', word) and separator not in word
        return word if plain else '"' + word.replace('"', '""') + '"'

    cells = words.astype(str).tolist()
    return np.array(list(map({word: cell(word) for word in set(cells)}.get, cells)), str)
