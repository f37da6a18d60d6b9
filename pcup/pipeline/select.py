"""Sorting a cloud's rows: which are dropped, which are kept, and which are the sources of new points."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pcup.cloud import CONFIDENCE, RING, Cloud
from pcup.errors import PcupError, errors_prefixed
from pcup.io.crs import Frame, metric_frame
from pcup.io.lazy import bounds_of, cloud_of, count_of, every, mapped
from pcup.io.validity import find_valid
from pcup.pipeline.beams import Beams, with_beams
from pcup.pipeline.fields import Treatment, choose_treatments
from pcup.pipeline.options import Options
from pcup.pipeline.rings import find_rings
from pcup.pipeline.sensor import Sensor, find_sensor
from pcup.pipeline.tiles.store import Store

LAS_CLASS_FIELDS = ("classification", "scalar_classification")
CLASS_FIELDS = (*LAS_CLASS_FIELDS, "class", "label")  # in the last two, a number may mean anything
RING_FIELDS = (RING, "scalar_ring", "laser_id", "laser_number")
LAS_GROUND, LAS_NOISE = 2, (7, 18)
LEAST_LAYER = 32  # points: fewer don't fill one neighbourhood, and joining them up would invent a surface
FRAME_SAMPLE = 1 << 16


@dataclass(frozen=True, eq=False)
class Scan:
    """One input, with all that is decided once for the whole of it. Its clouds are arrays, or lazy columns on disk."""

    name: str  # for messages
    valid: Cloud
    kept: Cloud  # the valid points that go to the output
    layers: dict[bool, Cloud]  # those that may get new points, by whether they are ground. Each is a surface of its own
    chosen: int  # valid points that the ratio applies to
    treatments: dict[str, Treatment]
    frame: Frame | None  # to metres, where the axes don't share a unit
    scale: np.ndarray  # [3] about what the frame does to each axis, which is enough to tell near from far
    sensor: Sensor | None  # if it is one sensor's view
    remarks: dict[str, int]  # counts of rows, for the summary
    beams: Beams | None = None  # where new ones are wanted
    in_holes: Cloud | None = None  # new points that close holes. They are in the layers too

    @property
    def source_count(self) -> int:
        return sum(map(len, self.layers.values()))


def select_rows(cloud: Cloud, options: Options, store: Store, name: str = "") -> Scan:
    with errors_prefixed(name):
        is_valid, invalid = find_valid(cloud.xyz, store.folder)
        remarks = cloud.metadata.get("skipped", {}) | {f"{kind} dropped": count for kind, count in invalid.items()}
        valid = _selected(cloud, is_valid)
        if not len(valid):
            raise PcupError(f"there are no valid points{in_brackets(remarks)}")
        if options.confidence and CONFIDENCE not in valid.fields:
            sure = mapped(lambda part: np.ones(len(part), np.float32), valid.xyz)
            valid = cloud_of(valid.xyz, valid.fields | {CONFIDENCE: sure}, valid.metadata)
        bounds = bounds_of(valid.xyz)
        frame, beams = frame_of(valid, bounds), None
        sensor = sensor_of(valid, frame, options.sensor)
        if options.beams:
            rings = find_rings(valid, is_valid, field := field_name(valid, RING_FIELDS), sensor, frame)
            (valid, beams), sensor = with_beams(valid, rings, field, options.beams), rings.sensor
        is_chosen = _chosen_rows(valid, options)
        is_source = mapped(np.greater, is_chosen, _excluded_rows(valid, options))
        masks = {False: is_source} if beams else _layer_rows(valid, is_source)
        is_kept = mapped(lambda *parts: ~np.logical_or.reduce(parts), *masks.values())
        treatments = choose_treatments(valid, options.blend, options.copy)
    sources = cloud_of(valid.xyz, {name: valid.fields[name] for name in treatments})
    return Scan(
        name,
        valid,
        valid.select(is_kept) if options.denoise else valid,
        {is_ground: _selected(sources, mask) for is_ground, mask in masks.items()},
        count_of(is_chosen),
        treatments,
        frame,
        _scale(frame, bounds),
        sensor,
        remarks | {"of excluded classes": count_of(is_kept)},
        beams,
    )


def frame_of(valid: Cloud, bounds: np.ndarray) -> Frame | None:
    sample = valid.xyz[0 : len(valid) : len(valid) // FRAME_SAMPLE + 1]
    return metric_frame(Cloud(np.concatenate([sample, bounds]), {}, valid.metadata))


def sensor_of(valid: Cloud, frame: Frame | None, given: Sequence[float] | str = "auto") -> Sensor | None:
    if isinstance(given, str):
        return find_sensor(valid, _field(valid, *RING_FIELDS), frame) if given == "auto" else None
    sensor = Sensor(np.array(given, float), "as given")
    if not np.isfinite(sensor.in_metres(frame)).all():
        raise PcupError(f"the sensor {sensor} lies outside the coordinate system")
    return sensor


def in_brackets(remarks: dict[str, int]) -> str:
    """Such as " (3 duplicates, 1 line skipped)"."""
    counted = [(n, re.sub(r"s\b(?<!classes)", "", words) if n == 1 else words) for words, n in remarks.items() if n]
    phrases = ", ".join(f"{count:,} {words}" for count, words in counted)
    return f" ({phrases})" if phrases else ""


def _selected(cloud: Cloud, mask: Any) -> Cloud:
    return cloud if count_of(mask) == len(cloud) else cloud.select(mask)


def field_name(cloud: Cloud, names: Sequence[str]) -> str | None:
    """The cloud's own spelling of the first of these fields that it has."""
    spelled = {name.lower(): name for name, values in cloud.fields.items() if values.ndim == 1}
    return next((spelled[name] for name in names if name in spelled), None)


def _field(cloud: Cloud, *names: str) -> Any:
    name = field_name(cloud, names)
    return name and cloud.fields[name]


def _all_rows(cloud: Cloud, value: bool) -> Any:
    return mapped(lambda part: np.full(len(part), value), cloud.xyz)


def _chosen_rows(cloud: Cloud, options: Options) -> Any:
    if (chosen := options.only_classes) is None:
        return _all_rows(cloud, True)
    if (classes := _field(cloud, *CLASS_FIELDS)) is None:
        raise PcupError(f"there is no field with classes ({', '.join(CLASS_FIELDS)}) to choose from")
    return mapped(lambda part: np.isin(part, chosen), classes)


def _excluded_rows(cloud: Cloud, options: Options) -> Any:
    """Mask of withheld points and noise: they are kept, but shape no surface."""
    withheld, classes = _field(cloud, "withheld"), _field(cloud, *CLASS_FIELDS)
    excluded = _all_rows(cloud, False) if withheld is None else mapped(lambda flags: flags != 0, withheld)
    is_from_las = _field(cloud, "withheld", "return_number", "returnnumber") is not None
    if classes is None or not is_from_las or options.only_classes is not None:
        return excluded
    return mapped(lambda mask, part: mask | np.isin(part, LAS_NOISE), excluded, classes)


def _layer_rows(cloud: Cloud, is_source: Any) -> dict[bool, Any]:
    """Masks of the ground and of the rest, since low vegetation would pull the ground's new points up."""
    if (classes := _field(cloud, *LAS_CLASS_FIELDS)) is None:
        return {False: is_source}
    is_ground = mapped(lambda mask, part: mask & (part == LAS_GROUND), is_source, classes)
    masks = {False: mapped(np.greater, is_source, is_ground), True: is_ground}
    sizes = {layer: count_of(mask) if _has_extent(cloud.xyz[mask]) else 0 for layer, mask in masks.items()}
    if not (largest := max(sizes.values())):
        return {count_of(is_ground) == count_of(is_source): is_source}
    return {layer: mask for layer, mask in masks.items() if sizes[layer] >= min(LEAST_LAYER, largest)}


def _has_extent(xyz: Any) -> bool:
    return len(xyz) > 0 and not every(partial(np.equal, xyz[0:1]), xyz)


def _scale(frame: Frame | None, bounds: np.ndarray) -> np.ndarray:
    if frame is None:
        return np.ones(3)
    step = 1e-4
    corner, *moved = frame.to_metric(bounds[0] + np.vstack([np.zeros(3), step * np.eye(3)]))
    return np.asarray(np.linalg.norm(moved - corner, axis=1) / step)
