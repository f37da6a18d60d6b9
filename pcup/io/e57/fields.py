"""What reading and writing E57 share: the standard's field names, and buffers for the bindings."""

from typing import Any

import numpy as np
from pye57 import libe57

from pcup.cloud import COLOUR, NORMAL
from pcup.io.columns import Columns
from pcup.io.names import XYZ

CHUNK = 1 << 18  # points
OWN = "pcup"  # the namespace of fields that the standard lacks
CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
CHANNELS = ("colorRed", "colorGreen", "colorBlue")
RENAMED = dict(zip(XYZ + COLOUR + NORMAL, (*CARTESIAN, *CHANNELS, *(f"nor:normal{a}" for a in "XYZ")), strict=True))


def buffers(image: Any, arrays: Columns) -> Any:
    bound = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        bound.append(libe57.SourceDestBuffer(image, name, array, len(array), True, True))
    return bound


def carrier(dtype: np.dtype) -> np.ndarray:
    """The bindings mistake the size of 32-bit and C long integers, so all values travel in these two types."""
    return np.empty(CHUNK, np.longlong if dtype.kind in "iub" else np.float64)
