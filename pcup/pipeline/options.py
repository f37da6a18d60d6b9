"""What the user asks for. Checked at once, before any file is read or torch is imported."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral, Real
from textwrap import shorten
from typing import TYPE_CHECKING

from pcup.errors import PcupError

if TYPE_CHECKING:
    from pcup.io.crs import Frame

DEFAULT_RATIO = 4.0
MIN_CONFIDENCE = 0.65
LARGEST_RATIO = 10_000
LARGEST_COORDINATE = 1e30
PATCH_SIZES = range(64, (1 << 22) + 1)


@dataclass(frozen=True)
class Options:
    ratio: float | None = None
    points: int | None = None
    denoise: bool = False
    even: bool = False
    patch_size: int | None = None
    seed: int = 0
    max_gap: float | None = None
    only_classes: Sequence[int] | None = None
    normals: bool = False
    blend: Sequence[str] = ()
    copy: Sequence[str] = ()
    sensor: Sequence[float] | str = "auto"  # "none", or a position in the file's coordinates
    confidence: bool = False
    min_confidence: float = MIN_CONFIDENCE

    def __post_init__(self) -> None:
        if self.ratio is not None and self.points is not None:
            raise PcupError("give a ratio or a number of points, not both")
        if self.ratio is not None and not (isinstance(self.ratio, Real) and 1 < self.ratio <= LARGEST_RATIO):
            raise PcupError(f"the ratio must be above 1 and at most {LARGEST_RATIO:,}, not {self.ratio}")
        if self.points is not None and not (isinstance(self.points, Integral) and self.points > 0):
            raise PcupError(f"the number of points must be a positive whole number, not {self.points}")
        if self.patch_size is not None and self.patch_size not in PATCH_SIZES:
            raise PcupError(f"the patch size must be {PATCH_SIZES[0]} to {PATCH_SIZES[-1]:,}, not {self.patch_size}")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise PcupError(f"the seed must be a whole number from 0 up, not {self.seed}")
        if self.max_gap is not None and not (isinstance(self.max_gap, Real) and 0 < self.max_gap < math.inf):
            raise PcupError(f"the largest gap must be a distance above 0, not {self.max_gap}")
        if not (isinstance(self.min_confidence, Real) and 0 <= self.min_confidence < 1):
            raise PcupError(f"the least confidence must be from 0 to below 1, not {self.min_confidence}")
        if not (isinstance(self.sensor, str) and self.sensor in ("auto", "none")):
            object.__setattr__(self, "sensor", _position(self.sensor))

    def in_metres(self, frame: "Frame | None") -> "Options":
        return replace(self, max_gap=self.max_gap * frame.metres_per_unit) if frame and self.max_gap else self

    def output_count(self, valid: int, chosen: int) -> int:
        """The ratio applies to the `chosen` among the `valid` points."""
        if self.points is None:
            return valid - chosen + round((self.ratio or DEFAULT_RATIO) * chosen)
        if not valid < self.points <= LARGEST_RATIO * valid:
            limit = "more than" if self.points <= valid else f"at most {LARGEST_RATIO:,} times"
            raise PcupError(f"{self.points:,} points were asked for, which must be {limit} the {valid:,} valid ones")
        return self.points


def _position(given: Sequence[float] | str) -> tuple[float, ...]:
    with suppress(TypeError, ValueError, OverflowError):
        position = tuple(map(float, given.split(",") if isinstance(given, str) else given))
        if len(position) == 3 and all(abs(value) < LARGEST_COORDINATE for value in position):
            return position
    raise PcupError(f"the sensor must be a position X,Y,Z, 'auto' or 'none', not {shorten(repr(given), 60)}")
