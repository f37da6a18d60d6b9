"""A cloud as the pipeline would see it, in words."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from pcup.cloud import Cloud
from pcup.io.lazy import bounds_of
from pcup.io.validity import find_valid
from pcup.pipeline.fields import choose_treatments
from pcup.pipeline.select import frame_of, in_brackets, sensor_of

SPACING_SAMPLE = 50_000


def describe(cloud: Cloud, blend: Sequence[str] = (), copy: Sequence[str] = ()) -> Iterator[tuple[str, str]]:
    """Labels and their texts."""
    is_valid, invalid = find_valid(cloud.xyz)
    valid = cloud.select(is_valid)
    distinct = np.unique((valid.xyz + 0.0).view("V24")).view(np.float64).reshape(-1, 3)
    remarks = cloud.metadata.get("skipped", {}) | invalid | {"duplicates": len(valid) - len(distinct)}
    yield "points", f"{len(cloud):,}{in_brackets(remarks)}"
    if len(valid):
        for axis, low, high in zip("xyz", valid.xyz.min(0), valid.xyz.max(0), strict=True):
            digits = 3 if high == low else max(3, 4 - int(np.log10(high - low)))
            yield axis, f"{low:.{digits}f} to {high:.{digits}f}  (extent {high - low:.6g})"
    if len(distinct) > 1:
        tree = KDTree(distinct, balanced_tree=False, compact_nodes=False)
        nearest = tree.query(distinct[:: len(distinct) // SPACING_SAMPLE + 1], 2)[0][:, 1]
        low, median, high = np.quantile(nearest, [0.05, 0.5, 0.95], method="nearest")
        yield "spacing", f"{median:.4g} to the nearest point (median; 5% {low:.4g}, 95% {high:.4g})"
    treatments, label = choose_treatments(valid, blend, copy), "fields"
    for name, values in cloud.fields.items():
        kind = (
            "text" if values.dtype.kind in "USTO" else str(values.dtype) + "".join(f"[{n}]" for n in values.shape[1:])
        )
        yield label, f"{name} ({kind}): {treatments[name].kind if name in treatments else 'marks new points'}"
        label = ""
    if not cloud.fields:
        yield label, "none"
    if len(valid) and (sensor := sensor_of(valid, frame_of(valid, bounds_of(valid.xyz)))):
        yield "sensor", str(sensor)
