"""How new points get each field. Only known linear measurements are blended, since a copy is never invented."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcup.cloud import COLOUR, NORMAL, SYNTHETIC, Cloud
from pcup.errors import PcupError
from pcup.io import colour
from pcup.io.names import plain

COPIED, BLENDED, RANGE = "copied", "blended", "distance from the sensor"

_RANGES = {"range", "distance"}
_MEASUREMENTS = {
    *COLOUR,
    *NORMAL,
    *_RANGES,
    *("alpha", "nir", "ir", "infrared", "gray", "grey", "intensity", "reflectance", "reflectivity", "remission"),
    *("amplitude", "signal", "ambient", "depth", "temperature", "curvature"),
}
_QUALIFIERS = {"scalar", "full", "raw", "near", "calibrated", "normalized", "normalised", "m", "mm", "ft", "c", "k"}
_SAMPLE = 4096
_RANGE_AGREEMENT = 0.02  # a sensor measures from its lens, which lies a little beside its origin


class Treatment(NamedTuple):
    kind: str
    no_data: tuple[float, ...] = ()  # as the file declares it
    white: int = 0  # of a blended field: 1, 255 or 65535. Two files that differ in it can't blend with each other
    sensor: tuple[float, ...] = ()  # of a range: where it is measured from,
    scale: float = 1.0  # and its units for each of the coordinates'


def choose_treatments(cloud: Cloud, blend: Sequence[str] = (), copy: Sequence[str] = ()) -> dict[str, Treatment]:
    """For each field of valid points. The names in `blend` and `copy` overrule what a field's own name says."""
    fields = {name: values for name, values in cloud.fields.items() if name != SYNTHETIC}
    to_blend, to_copy = _named(blend, list(fields)), _named(copy, list(fields))
    if both := to_blend & to_copy:
        raise PcupError(f"{min(both)} can't be both blended and copied")
    channels, treatments = [name for name in colour.channels(fields) if name in COLOUR], {}
    for name, values in fields.items():
        no_data = tuple(np.ravel(cloud.metadata.get("no_data", {}).get(name, ())).tolist())
        words = _words(name) if values.dtype.kind in "iuf" else set()
        if name in to_blend and values.dtype.kind not in "iuf":
            raise PcupError(f"{name} holds no plain numbers, so it can't be blended")
        if name in to_copy or not (name in to_blend or (words and words <= _MEASUREMENTS)):
            treatments[name] = Treatment(COPIED, no_data)
        elif name not in to_blend and words <= _RANGES and (found := _as_range(cloud, name)):
            treatments[name] = found._replace(no_data=no_data)
        else:
            white = colour.white(*(fields[other] for other in (channels if name in channels else [name])))
            treatments[name] = Treatment(BLENDED, no_data, white)
    return treatments


def _named(wanted: Sequence[str], names: list[str]) -> set[str]:
    found = set()
    for word in wanted:
        if not (matches := [word] if word in names else [name for name in names if plain(name) == plain(word)]):
            raise PcupError(f"there is no field {word!r} to blend or copy; the fields are {', '.join(names) or 'none'}")
        found.update(matches)
    return found


def _words(name: str) -> set[str]:
    """Those that say what a field is. Every one must name a measurement: `signal_type` is no signal."""
    spaced = re.sub(r"\(.*?\)|\[.*?\]|(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[^\W\d_]+", spaced.lower())) - _QUALIFIERS


def _as_range(cloud: Cloud, name: str) -> Treatment | None:
    """Where the field is the distance from the file's viewpoint or origin, in any unit."""
    rows = slice(0, len(cloud), len(cloud) // _SAMPLE + 1)
    xyz, ranges = cloud.xyz[rows], cloud.fields[name][rows]
    for sensor in (cloud.metadata.get("viewpoint", (0, 0, 0))[:3], (0, 0, 0)) if ranges.ndim == 1 else ():
        distances = np.linalg.norm(xyz - sensor, axis=1)
        known = (ranges > 0) & (ranges < np.inf) & (distances > 0)
        if known.any():
            scale = float(np.median(ranges[known] / distances[known]))
            if np.mean(np.abs(ranges[known] / distances[known] / scale - 1) < _RANGE_AGREEMENT) > 0.9:
                return Treatment(RANGE, sensor=tuple(sensor), scale=scale)
    return None
