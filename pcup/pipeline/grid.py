"""Keeping a sweep organised: one row for each beam and one column for each azimuth, or the other way round."""

import numpy as np

from pcup.cloud import Cloud
from pcup.pipeline.beams import COLUMN, Beams
from pcup.pipeline.select import Scan


def one_for_each_cell(dense: Cloud, scan: Scan) -> tuple[Cloud, np.ndarray]:
    """The first of the points in each cell, and those cells. Two meet in one where a sensor's beams are staggered."""
    beams, width, _ = _layout(scan)
    columns, rings = dense.fields.pop(COLUMN), dense.fields[beams.field].astype(int)
    cells = rings * width + columns if beams.are_rows else columns * width + rings
    rows = np.sort(np.unique(cells, return_index=True)[1])
    return dense.select(rows), cells[rows]


def organised(cloud: Cloud, cells: np.ndarray, scan: Scan) -> Cloud:
    """A cell without a return has NaN coordinates, its beam's number, and zero in every other field."""
    beams, width, height = _layout(scan)

    def spread(values: np.ndarray, empty: float) -> np.ndarray:
        table = np.full((width * height, *values.shape[1:]), empty if empty else values.dtype.type(), values.dtype)
        table[cells] = values
        return table

    fields = {name: spread(values, 0) for name, values in cloud.fields.items()}
    fields[beams.field][:] = np.divmod(np.arange(width * height), width)[not beams.are_rows]
    return Cloud(spread(cloud.xyz, np.nan), fields, cloud.metadata | {"grid": (width, height)})


def _layout(scan: Scan) -> tuple[Beams, int, int]:
    assert scan.beams
    beams, (width, height) = scan.beams, scan.valid.metadata["grid"]
    return (beams, width, beams.total) if beams.are_rows else (beams, beams.total, height)
