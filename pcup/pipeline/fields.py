"""Which fields are measurements, to be interpolated, and which are labels, to be copied."""

import re

import numpy as np

from pcup.cloud import COLOUR, NORMAL

MEASUREMENTS = {
    *COLOUR,
    *NORMAL,
    *("alpha", "nir", "infrared", "gray", "grey", "intensity", "reflectance", "reflectivity", "remission"),
    *("amplitude", "signal", "ambient", "range", "depth", "distance", "temperature", "confidence", "curvature"),
}
LABELS = {
    *("id", "ids", "idx", "index", "label", "labels", "class", "classification", "instance", "segment", "cluster"),
    *("semantic", "category", "tag", "flag", "flags", "mask", "ring", "channel", "laser", "line", "row", "column"),
    *("return", "returns", "source", "t", "ts", "date", "frame"),
    *("rot", "azimuth", "angle", "heading", "rgb", "rgba"),  # averaging breaks rotations, angles and packed values
}
LARGEST_MEASUREMENT = 1e5  # in a field with no known name; larger values are times or identifiers


def is_measurement(name: str, values: np.ndarray) -> bool:
    """By the words in its name, else by its values. In doubt it is a label, since a copy is never invented."""
    if values.dtype.kind not in "iuf":
        return False
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))
    if re.fullmatch(r"column\d+", name):  # from a table without a header
        words = set()
    if words & LABELS or any("time" in word or "stamp" in word for word in words):
        return False
    if words & MEASUREMENTS:
        return True
    sample = values[:: len(values) // 10_000 + 1]
    sample = sample[np.isfinite(sample)]
    rising = len(sample) > 20 and (np.diff(sample) >= 0).all()  # a clock
    return not rising and bool((sample != np.round(sample)).any() and np.abs(sample).max() < LARGEST_MEASUREMENT)
