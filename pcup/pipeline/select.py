"""Sorting a cloud's rows: which are dropped, which are kept, and which are the sources of new points."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcup.cloud import Cloud
from pcup.errors import PcupError, errors_prefixed
from pcup.io.crs import Frame, metric_frame
from pcup.io.lazy import bounds_of, cloud_of, count_of, mapped
from pcup.io.validity import find_valid
from pcup.pipeline.fields import Treatment, choose_treatments
from pcup.pipeline.options import Options
from pcup.pipeline.tiles.store import Store

CLASS_FIELDS = ("classification", "scalar_classification", "class", "label")
LAS_NOISE = (7, 18)
FRAME_SAMPLE = 1 << 16


@dataclass(frozen=True, eq=False)
class Scan:
    """One input, with all that is decided once for the whole of it. Its clouds are arrays, or lazy columns on disk."""

    name: str  # for messages
    valid: Cloud
    kept: Cloud  # the valid points that go to the output
    sources: Cloud  # those that may get new points around them
    treatments: dict[str, Treatment]
    frame: Frame | None  # to metres, where the axes don't share a unit
    scale: np.ndarray  # [3] about what the frame does to each axis, which is enough to tell near from far
    remarks: dict[str, int]  # counts of rows, for the summary


def select_rows(cloud: Cloud, options: Options, store: Store, name: str = "") -> Scan:
    with errors_prefixed(name):
        is_valid, invalid = find_valid(cloud.xyz, store.folder)
        remarks = cloud.metadata.get("skipped", {}) | {f"{kind} dropped": count for kind, count in invalid.items()}
        valid = _selected(cloud, is_valid)
        if not len(valid):
            raise PcupError(f"there are no valid points{in_brackets(remarks)}")
        excluded = _excluded_rows(valid, options)
        sources = _selected(valid, mapped(np.logical_not, excluded))
        treatments, bounds = choose_treatments(valid, options.blend, options.copy), bounds_of(valid.xyz)
        sample = valid.xyz[0 : len(valid) : len(valid) // FRAME_SAMPLE + 1]
        frame = metric_frame(Cloud(np.concatenate([sample, bounds]), {}, valid.metadata))
    return Scan(
        name,
        valid,
        valid.select(excluded) if options.denoise else valid,
        cloud_of(sources.xyz, {field: sources.fields[field] for field in treatments}),
        treatments,
        frame,
        _scale(frame, bounds),
        remarks | {"of excluded classes": len(valid) - len(sources)},
    )


def in_brackets(remarks: dict[str, int]) -> str:
    phrases = ", ".join(f"{count:,} {phrase}" for phrase, count in remarks.items() if count)
    return f" ({phrases})" if phrases else ""


def _selected(cloud: Cloud, mask: Any) -> Cloud:
    return cloud if count_of(mask) == len(cloud) else cloud.select(mask)


def _excluded_rows(cloud: Cloud, options: Options) -> Any:
    """Mask of the points that take no part by their class: they are kept, but shape no surface."""
    named = {name.lower(): values for name, values in cloud.fields.items() if values.ndim == 1}
    classes = next((named[name] for name in CLASS_FIELDS if name in named), None)
    masks = [mapped(lambda flags: flags != 0, named["withheld"])] if "withheld" in named else []
    if (chosen := options.only_classes) is not None:
        if classes is None:
            raise PcupError(f"there is no field with classes ({', '.join(CLASS_FIELDS)}) to choose from")
        masks.append(mapped(lambda part: ~np.isin(part, chosen), classes))
    elif classes is not None and {"withheld", "return_number", "returnnumber"} & named.keys():
        masks.append(mapped(lambda part: np.isin(part, LAS_NOISE), classes))  # elsewhere these may mean anything
    if not masks:
        return mapped(lambda part: np.zeros(len(part), bool), cloud.xyz)
    return mapped(lambda *parts: np.logical_or.reduce(parts), *masks)


def _scale(frame: Frame | None, bounds: np.ndarray) -> np.ndarray:
    if frame is None:
        return np.ones(3)
    step = 1e-4
    corner, *moved = frame.to_metric(bounds[0] + np.vstack([np.zeros(3), step * np.eye(3)]))
    return np.asarray(np.linalg.norm(moved - corner, axis=1) / step)
