"""What the user asks for. Checked at once, before any file is read or torch is imported."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from pcup.errors import PcupError

if TYPE_CHECKING:
    from pcup.io.crs import Frame

DEFAULT_RATIO = 4.0
MIN_CONFIDENCE = 0.65
LARGEST_RATIO = 10_000
LARGEST_COORDINATE = 1e30
MOST_BEAMS = 512
PATCH_SIZES = range(64, (1 << 22) + 1)
GOALS = {
    "ratio": "a ratio",
    "points": "a number of points",
    "spacing": "a spacing",
    "density": "a density",
    "beams": "a number of beams",
}
LENGTHS = {
    "spacing": "the spacing must be a distance",
    "density": "the density must be a number",
    "fill_holes": "the width of the holes must be a distance",
    "max_gap": "the largest gap must be a distance",
}
CLASHES = (
    ("beams", "even", "the beams say where points lie"),
    ("beams", "denoise", "the measured beams stay as they are"),
    ("beams", "fill_holes", "a ray that meets no sure surface gives no return"),
    ("fill_holes", "max_gap", "the middle of a hole is far from every measured point"),
)


@dataclass(frozen=True)
class Options:
    ratio: float | None = None
    points: int | None = None
    spacing: float | None = None
    density: float | None = None
    beams: int | None = None
    fill_holes: float | None = None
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
        if len(goals := [words for name, words in GOALS.items() if getattr(self, name) is not None]) > 1:
            raise PcupError(f"give {goals[0]} or {goals[1]}, not both")
        for name, words in LENGTHS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 1e-100 < float(value) < 1e100):
                raise PcupError(f"{words} above 0, not {value}")
        if self.beams is not None and not (isinstance(self.beams, Integral) and 2 < self.beams <= MOST_BEAMS):
            raise PcupError(f"the number of beams must be 3 to {MOST_BEAMS}, not {self.beams}")
        for one, other, reason in CLASHES:
            if getattr(self, one) and getattr(self, other):
                raise PcupError(f"--{one} and --{other} don't go together: {reason}".replace("_", "-"))
        if self.ratio is not None and not (isinstance(self.ratio, Real) and 1 < self.ratio <= LARGEST_RATIO):
            raise PcupError(f"the ratio must be above 1 and at most {LARGEST_RATIO:,}, not {self.ratio}")
        if self.points is not None and not (isinstance(self.points, Integral) and self.points > 0):
            raise PcupError(f"the number of points must be a positive whole number, not {self.points}")
        if self.patch_size is not None and self.patch_size not in PATCH_SIZES:
            raise PcupError(f"the patch size must be {PATCH_SIZES[0]} to {PATCH_SIZES[-1]:,}, not {self.patch_size}")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise PcupError(f"the seed must be a whole number from 0 up, not {self.seed}")
        if not (isinstance(self.min_confidence, Real) and 0 <= self.min_confidence < 1):
            raise PcupError(f"the least confidence must be from 0 to below 1, not {self.min_confidence}")
        for name in ("blend", "copy"):
            names = getattr(self, name)
            object.__setattr__(self, name, tuple(names.split(",") if isinstance(names, str) else names))
        if not (isinstance(self.sensor, str) and self.sensor in ("auto", "none")):
            object.__setattr__(self, "sensor", _position(self.sensor))

    @staticmethod
    def among(values: Mapping[str, Any]) -> Options:
        """From those of the values that are named like an option."""
        return Options(**{field.name: values[field.name] for field in fields(Options) if field.name in values})

    @property
    def wanted_density(self) -> float | None:
        """Points for each square unit of surface."""
        return self.spacing**-2 if self.spacing else self.density

    @property
    def is_even(self) -> bool:
        return self.even or self.wanted_density is not None

    @property
    def tag(self) -> str:
        """What a result's name gets, after its source's."""
        named = (f"{name}{value:g}" for name in ("spacing", "density", "beams") if (value := getattr(self, name)))
        return next(named, f"n{self.points}" if self.points else f"x{self.ratio or DEFAULT_RATIO:g}")

    def in_metres(self, frame: Frame | None) -> Options:
        if frame is None:
            return self
        powers = {name: -2 if name == "density" else 1 for name in LENGTHS if getattr(self, name)}
        return replace(self, **{name: getattr(self, name) * frame.metres_per_unit**n for name, n in powers.items()})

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
