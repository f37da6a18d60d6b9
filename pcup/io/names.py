"""The many spellings of coordinates, colour and normals, and the one that a Cloud uses."""

import re
from collections.abc import Iterable, Sequence

from pcup.cloud import COLOUR, NORMAL, SYNTHETIC

XYZ = ("x", "y", "z")
ALPHA = "alpha"
FULL = "{}_full"  # a field's own values, beside the coarser copy that a format's readers expect
UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\])")  # the (m) of "X (m)"

_HEIGHTS = ("z", "elevation", "elev", "height", "altitude", "alt", "h", "rl")
_GEOGRAPHIC = [("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat")]
_PLANAR = [("x", "y"), ("easting", "northing"), ("east", "north"), ("e", "n")]
_AXIS_PATTERNS = (
    "point{} points{} pos{} position{} p{} cartesian{} coord{} {}coord {}coordinate {}pos {}m {}mm {}cm {}ft"
)

# A spelling counts only where its whole set is present: a lone "r" may be a radius. Earlier sets win.
_SPELLINGS: dict[tuple[str, ...], list[tuple[str, ...]]] = {
    XYZ: [
        *((x, y, z) for x, y in _PLANAR for z in _HEIGHTS),
        *(tuple(pattern.format(axis) for axis in XYZ) for pattern in _AXIS_PATTERNS.split()),
        ("points0", "points1", "points2"),
        *((x, y, z) for x, y in _GEOGRAPHIC for z in _HEIGHTS),
    ],
    COLOUR: [
        *(tuple(prefix + name for name in COLOUR) for prefix in ("", "diffuse", "color", "colour")),
        ("r", "g", "b"),
        ("rf", "gf", "bf"),
    ],
    NORMAL: [NORMAL, *(tuple(prefix + axis for axis in XYZ) for prefix in ("normal", "normals", "nornormal"))],
    (ALPHA,): [(ALPHA,), ("diffusealpha",)],
    (SYNTHETIC,): [(SYNTHETIC,), ("scalarsynthetic",)],
}


def simplified(name: str) -> str:
    """A name without its letter case, unit and punctuation."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name)).lower()


def plain(name: str) -> str:
    """`simplified`, and without the prefix that CloudCompare gives to every field."""
    return simplified(name).removeprefix("scalar")


def canonical(names: Sequence[str]) -> list[str]:
    """A file's column names as a Cloud has them. Names that pcup doesn't know stay as they are."""
    result = list(names)
    position = {simplified(name): index for index, name in reversed(list(enumerate(names)))}
    for group, spellings in _SPELLINGS.items():
        if all(name in result for name in group):
            continue
        spelling = next((keys for keys in spellings if all(key in position for key in keys)), ())
        for name, key in zip(group, spelling, strict=False):
            result[position[key]] = name
        if spelling == ("r", "g", "b") and position.get("a") == position["b"] + 1:
            result[position["a"]] = ALPHA
    return distinct(result)


def is_longitude(name: str) -> bool:
    return any(simplified(name) == longitude for longitude, _ in _GEOGRAPHIC)


def distinct(names: Iterable[str]) -> list[str]:
    """The names with _2, _3 and so on after repeats, so that no column hides another."""
    seen: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in seen:
            repeats[name] = repeats.get(name, 1) + 1
            candidate = f"{name}_{repeats[name]}"
        seen[candidate] = None
    return list(seen)


def header_words(names: Iterable[str]) -> list[str]:
    """Names for a header that is split at spaces, and that other readers take to be ASCII."""
    return distinct(re.sub(r"[^!-~]", "_", name) or "field" for name in names)
