"""Reading a text table, a block of lines at a time."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from pcup.cloud import COLOUR, Cloud
from pcup.io.columns import from_untyped, is_numeric, names_for, unnamed
from pcup.io.files import FormatError, Source
from pcup.io.guess import refuse_leading_labels
from pcup.io.names import XYZ, canonical
from pcup.io.rows import check_count
from pcup.io.spool import spooled, unified
from pcup.io.text.cells import is_total, numbered, split_block
from pcup.io.text.column import Column
from pcup.io.text.layout import HEAD_LINES, Layout, find_layout


def read(source: Source) -> Cloud:
    head = list(islice(chain.from_iterable(source.line_blocks()), HEAD_LINES))
    layout, start, width = find_layout(head, named=isinstance(source.columns, list))
    suffix = source.path.suffix.lower()
    names = names_for(width, source.columns) or _header_names(layout)
    is_unnamed = not names and source.columns is None
    if not names and suffix == ".pts" and width in (4, 7):
        names = [*XYZ, "intensity", *COLOUR][:width]
    known = canonical(names) if names else [*XYZ, *map(unnamed, range(3, width))]
    columns = [Column(name, layout.decimal) for name in known]

    runs, skipped, declared = _read_runs(source, layout, start, columns)
    values = list(map(unified, runs))
    spellings = [column.finish(own.dtype.kind in "iu") for column, own in zip(columns, values, strict=True)]
    # Where only later rows show that a column holds words, the earlier ones have lost their spelling.
    if any(spelling is None and any(map(is_numeric, own)) for spelling, own in zip(spellings, runs, strict=True)):
        again = [Column(name, layout.decimal, own is None) for name, own in zip(known, spellings, strict=True)]
        del runs, values
        values = list(map(unified, _read_runs(source, layout, start, again)[0]))
    if source.scratch is None:
        values = [column[: len(column)] for column in values]

    if skipped and not len(values[0]):
        raise FormatError("has only comments where its points should be; name the columns with --columns")
    if layout.count_line and suffix == ".pts":
        check_count(source, sum(_counts(head[:start])) + declared, len(values[0]))
    if is_unnamed:
        refuse_leading_labels(values)
    cloud = from_untyped(values, names)
    for name, column in zip(cloud.metadata["columns"], columns, strict=True):
        # Under a header, "20.0" is a measurement that happens to be whole.
        if layout.header and column.has_fractions and name in cloud.fields and cloud.fields[name].dtype.kind == "i":
            cloud.fields[name] = cloud.fields[name].astype(np.float64)
    cloud.metadata["spellings"] = dict(zip(cloud.metadata["columns"], spellings, strict=True))
    cloud.metadata |= {"layout": layout, "suffix": suffix, "skipped": {"lines skipped": skipped} if skipped else {}}
    return cloud


def _read_runs(source: Source, layout: Layout, start: int, columns: list[Column]) -> tuple[list[list], int, int]:
    """Each column in runs of one type, the number of lines skipped, and the points that later counts declare."""
    skipped = declared = 0

    def blocks() -> Iterator[list[np.ndarray]]:
        nonlocal skipped, declared
        for block in numbered(source, start):
            rows = split_block(block, layout, columns)
            if is_total(rows, columns):
                skipped += 1
                continue
            counts = _counts(rows.skipped)
            skipped, declared = skipped + len(rows.skipped) - len(counts), declared + sum(counts)
            yield [column.parse(cells, rows.lines) for column, cells in zip(columns, rows.cells, strict=True)]

    if source.scratch is None:
        runs = [list(filter(len, own)) or [own[0]] for own in zip(*blocks(), strict=True)]
    else:
        runs = spooled(blocks(), source.scratch)
    return runs, skipped, declared


def _header_names(layout: Layout) -> list[str] | None:
    names = [name or unnamed(index) for index, name in enumerate(layout.header)]
    return names if set(XYZ) <= set(canonical(names)) else None


def _counts(lines: list[str]) -> list[int]:
    """A PTS file has a count before each of its scans."""
    return [int(count[:19]) for count in filter(str.isdecimal, map(str.strip, lines))]
