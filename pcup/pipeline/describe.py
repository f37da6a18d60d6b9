"""`pcup.describe`: a cloud as the pipeline would see it, in values that JSON can hold."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.io.crs import Frame, describe_crs
from pcup.io.lazy import bounds_of
from pcup.io.validity import find_valid
from pcup.pipeline.fields import choose_treatments
from pcup.pipeline.rings import find_rings
from pcup.pipeline.select import CLASS_FIELDS, RING_FIELDS, field_name, frame_of, sensor_of

SAMPLE = 20_000
AREA_NEIGHBOURS = range(24, 56, 3)  # enough to reach across a few scan lines
MOST_CLASSES = 256


def describe(cloud: Cloud, blend: Sequence[str] = (), copy: Sequence[str] = ()) -> dict[str, Any]:
    """What `pcup info --json` prints. A value that the cloud doesn't have is None."""
    is_valid, invalid = find_valid(cloud.xyz)
    valid = cloud.select(is_valid)
    distinct = np.unique((valid.xyz + 0.0).view("V24")).view(np.float64).reshape(-1, 3)
    remarks = cloud.metadata.get("skipped", {}) | invalid | {"duplicates": len(valid) - len(distinct)}
    treatments = choose_treatments(valid, blend, copy)
    facts = {
        "points": len(cloud),
        "valid_points": len(valid),
        "remarks": {words: count for words, count in remarks.items() if count},
        "crs": describe_crs(cloud.metadata),
        "classes": _classes(valid),
        "fields": {
            name: {
                "type": _type(values),
                "treatment": treatments[name].kind if name in treatments else "marks new points",
            }
            for name, values in cloud.fields.items()
        },
        **dict.fromkeys(("bounds", "spacing", "density", "sensor", "beams")),
    }
    if len(valid):
        frame = frame_of(valid, bounds := bounds_of(valid.xyz))
        facts |= {"bounds": {"min": bounds[0].tolist(), "max": bounds[1].tolist()}}
        facts |= _sampling(distinct, frame) | _view(valid, is_valid, frame)
    return facts


def _type(values: np.ndarray) -> str:
    return "text" if values.dtype.kind in "USTO" else str(values.dtype) + "".join(f"[{n}]" for n in values.shape[1:])


def _classes(cloud: Cloud) -> dict[str, int] | None:
    if (name := field_name(cloud, CLASS_FIELDS)) is None:
        return None
    values, counts = np.unique(cloud.fields[name], return_counts=True)
    names = [str(value).removesuffix(".0") for value in values[: MOST_CLASSES + 1]]
    return dict(zip(names, counts.tolist(), strict=True)) if len(names) <= MOST_CLASSES else None


def _sampling(distinct: np.ndarray, frame: Frame | None) -> dict[str, Any]:
    """In the unit of the heights, as `--spacing` and `--density` are."""
    if len(distinct) < 2:
        return {}
    points, ranks = frame.to_metric(distinct) / frame.metres_per_unit if frame else distinct, np.array(AREA_NEIGHBOURS)
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    found = tree.query(points[:: len(points) // SAMPLE + 1], [2, *(ranks + 1)])[0].clip(1e-150)

    def spread(values: np.ndarray) -> dict[str, float]:
        median, low, high = np.quantile(values, [0.5, 0.05, 0.95], method="nearest").tolist()
        return {"median": median, "low": low, "high": high}

    density = spread((ranks / (np.pi * found[:, 1:] ** 2)).mean(1)) if len(points) > ranks[-1] else None
    return {"spacing": spread(found[:, 0]), "density": density}


def _view(valid: Cloud, is_valid: np.ndarray, frame: Frame | None) -> dict[str, Any]:
    sensor, facts = sensor_of(valid, frame), {}
    field = field_name(valid, RING_FIELDS)
    if sensor or field:
        with suppress(PcupError):  # it is no sweep
            rings = find_rings(valid, is_valid, field, sensor, frame)
            sensor, angles = rings.sensor, np.sort(np.degrees(rings.elevations)).round(2)
            facts["beams"] = {"count": len(angles), "evidence": rings.evidence, "elevations": angles.tolist()}
    return facts | {"sensor": sensor and {"position": sensor.position.tolist(), "evidence": sensor.evidence}}
