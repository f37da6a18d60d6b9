"""The beams of a denser LiDAR: where they lie among a sweep's own, and which points the rays between them part."""

from typing import NamedTuple

import numpy as np

from pcup.cloud import RING, Cloud
from pcup.errors import PcupError
from pcup.geometry.cones import axes_around
from pcup.pipeline.rings import Rings

COLUMN = " column"  # a field that lasts only until the result is assembled. No file has such a name
MOST_UNSEEN = 1.3  # beams for each that has returns. The highest often see only the sky
FARTHEST_PARTNER = 2.5  # steps of azimuth


class Beams(NamedTuple):
    """The beams of the wanted sensor, some of which have measured."""

    total: int
    field: str  # holds each point's number among them
    axes: np.ndarray  # [3, 3] azimuth 0, azimuth 90 degrees, and the axis of the cones
    measured: np.ndarray  # the numbers of those that have returns, rising
    are_rows: bool  # of an organised cloud; otherwise they are its columns

    def column_ends(self, offsets: np.ndarray, tile: Cloud, rows: np.ndarray) -> np.ndarray:
        """[N, 2] what the beams to either side saw at the azimuth of each of the `offsets` from the sensor, or -1.

        They are those of the `rows` of the tile.
        """
        x, y = (offsets @ self.axes[:2].T).T
        azimuths, ranks = np.arctan2(y, x), np.searchsorted(self.measured, tile.fields[self.field][rows])
        order = np.lexsort((azimuths, ranks))
        rings = np.split(order, np.searchsorted(ranks[order], np.arange(1, len(self.measured))))
        steps = np.diff(azimuths[order])
        reach = FARTHEST_PARTNER * np.median(steps[steps > 1e-5]) if (steps > 1e-5).any() else 0
        ends = np.full((len(offsets), 2), -1)
        for number, own in enumerate(rings):
            for side, others in enumerate((rings[number - 1 : number], rings[number + 1 : number + 2])):
                for other in filter(len, others):
                    around = np.searchsorted(azimuths[other], azimuths[own])[:, None] + [-1, 0]
                    around = other[around % len(other)]
                    apart = np.abs((azimuths[around] - azimuths[own, None] + np.pi) % (2 * np.pi) - np.pi)
                    nearest = around[np.arange(len(own)), apart.argmin(1)]
                    ends[own, side] = np.where(apart.min(1) <= reach, nearest, -1)
        return ends


def with_beams(valid: Cloud, rings: Rings, field: str | None, total: int) -> tuple[Cloud, Beams]:
    """The points with their numbers among `total` beams, in their ring `field` or in a new one."""
    lines = 0 if rings.columns is None else valid.metadata["grid"][rings.are_rows]
    had = _beam_count(int(rings.present[-1]) + 1, total, lines)
    if total <= had:
        raise PcupError(f"--beams must be more than the {had} beams that the sweep has")
    numbers = np.linspace(0, total - 1, had).round().astype(int)  # the field of view stays as it is
    dtype = np.promote_types(valid.fields[field].dtype if field else np.uint16, np.min_scalar_type(total - 1))
    fields = {field or RING: numbers[rings.numbers].astype(dtype)}
    fields |= {} if rings.columns is None else {COLUMN: rings.columns}
    metadata = valid.metadata | ({} if field else {"has_added_ring": True})
    beams = Beams(total, field or RING, axes_around(rings.axis), numbers[rings.present], rings.are_rows)
    return Cloud(valid.xyz, valid.fields | fields, metadata), beams


def _beam_count(seen: int, wanted: int, lines: int) -> int:
    """That of the sensor, so that all sweeps of a drive are numbered alike whether or not every beam returns.

    Sensors have a multiple of 8, but a user who asks for as many beams as split each seen gap alike knows better.
    """
    usual = -(-seen // 8) * 8
    is_short = usual <= MOST_UNSEEN * seen and not ((wanted - 1) % (seen - 1) == 0 < (wanted - 1) % (usual - 1))
    return lines if lines >= seen else usual if is_short else seen
