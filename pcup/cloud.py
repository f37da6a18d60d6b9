"""A point cloud in memory: coordinates, named fields and what its file said about itself."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pcup.errors import PcupError

COLOUR = ("red", "green", "blue")
NORMAL = ("nx", "ny", "nz")
RING = "ring"  # the number of the beam that measured a point
SYNTHETIC = "synthetic"  # uint8: 1 on the points that pcup made, as in LAS
CONFIDENCE = "pcup_confidence"  # float32: the chance that a point is on a true surface; 1 on measured ones


@dataclass(eq=False)
class Cloud:
    """Points with one value, or one row of values, per point in each field.

    Whatever a file calls them, colour is in `red`, `green`, `blue` (and `alpha`) and normals are in
    `nx`, `ny`, `nz`. `metadata` holds what is not per point, and passes through upsampling unchanged.
    """

    xyz: np.ndarray  # [N, 3] float64
    fields: dict[str, np.ndarray] = field(default_factory=dict)  # each [N] or [N, C]
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.xyz = np.ascontiguousarray(_unmasked("coordinates", self.xyz), dtype=np.float64)
        if self.xyz.ndim != 2 or self.xyz.shape[1] != 3:
            raise PcupError(f"coordinates must have the shape [N, 3], not {list(self.xyz.shape)}")
        self.fields = {name: _unmasked(name, values) for name, values in self.fields.items()}
        for name, values in self.fields.items():
            if values.shape[:1] != (len(self),):
                raise PcupError(f"field {name!r} has the shape {list(values.shape)}, but there are {len(self)} points")

    def __len__(self) -> int:
        return len(self.xyz)

    def __repr__(self) -> str:
        return f"Cloud({len(self):,} points, fields={list(self.fields)})"

    def select(self, rows: np.ndarray | slice) -> Cloud:
        """The points that an index array, a mask or a slice picks, with their fields."""
        return Cloud(self.xyz[rows], {name: values[rows] for name, values in self.fields.items()}, dict(self.metadata))


def _unmasked(name: str, values: Any) -> np.ndarray:
    """A masked array's hidden values become missing ones: NaN, or an empty word."""
    if not np.any(getattr(values, "mask", False)) or not isinstance(values, np.ma.MaskedArray):
        return np.asarray(values)
    if values.dtype.kind in "iu" and np.abs(values.filled(0).astype(np.float64)).max() >= 2**53:
        raise PcupError(f"{name}: masked 64-bit integers have no missing value; fill them first")
    if values.dtype.kind in "biu":
        values = values.astype(np.float64)
    return np.asarray(values.filled(np.nan if values.dtype.kind == "f" else ""))
