"""The many spellings of coordinates, colour and normals, and the one that a Cloud uses."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from pcup.cloud import COLOUR, NORMAL, SYNTHETIC

XYZ = ("x", "y", "z")
ALPHA = "alpha"
SCAN = "scan_index"
FULL = "{}_full"  # a field's own values, beside the coarser copy that a format's readers expect
UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\])")  # the (m) of "X (m)"

_METRES = dict.fromkeys(("m", "meters", "metres"), 1.0) | {"mm": 0.001, "cm": 0.01, "km": 1000.0}
_METRES |= {"ft": 0.3048, "feet": 0.3048, "usft": 1200 / 3937, "ftus": 1200 / 3937}
_LENGTH_SUFFIX = re.compile(f"(?<=.)({'|'.join(_METRES)})$")
_AXIS_PATTERNS = "{} point{} points{} pos{} position{} p{} cartesian{} coord{} {}coord {}coordinate {}pos"
_AXES = [tuple(pattern.format(axis) for axis in XYZ) for pattern in _AXIS_PATTERNS.split()]
_AXES += [tuple(f"{array}{index}" for index in range(3)) for array in ("points", "pointsmxyz")]  # ParaView, VeloView
_GEOGRAPHIC = [
    (pattern.format(longitude), pattern.format(latitude))
    for longitude, latitude in (("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat"))
    for pattern in ("{}", "{}deg", "{}degrees", "{}dd", "{}wgs84", "gps{}", "decimal{}")
]
_PLANES: list[tuple[str, ...]] = [("x", "y"), ("easting", "northing"), ("east", "north"), *_GEOGRAPHIC, ("e", "n")]
_PLANES += [axes[:2] for axes in _AXES[1:]]
_HEIGHTS = (*(axes[2] for axes in _AXES), "elevation", "elev", "altitude", "alt", "height", "rl", "depth")
_QUALIFIED_HEIGHT = re.compile(r"(ellips|ortho|gps|msl)[a-z]*(h|ht|alt)|(alt|elev|height)[a-z]*(msl|ell)|hae")
_MEASUREMENTS = {*XYZ, *COLOUR, ALPHA, *NORMAL, "intensity", "reflectance", "reflectivity", "amplitude", "range", "nir"}
_CODE = re.compile(r"(.*[\W_]|point)?(id|no|nr|pt|p)|point|.*(name|code|desc|note|comment|remark|parcel|number).*|tag")

# A spelling counts only where its whole set is present: a lone "r" may be a radius. Earlier sets win.
_SPELLINGS: dict[tuple[str, ...], list[tuple[str, ...]]] = {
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
    for axis, index in zip(XYZ, find_axes(result), strict=False):
        result = [f"{name}_2" if name == axis else name for name in result]
        result[index] = axis
    return distinct(result)


def find_axes(names: Sequence[str]) -> tuple[int, ...]:
    """The indices of x, y and z, or none where the names leave them in doubt."""
    keys = list(map(simplified, names))
    position: dict[str, int] = {}
    for spellings in (names, keys, [_LENGTH_SUFFIX.sub("", key) for key in keys]):  # the more exact, the earlier
        position = {key: index for index, key in reversed(list(enumerate(spellings)))} | position
    if axes := next((axes for axes in _AXES if all(key in position for key in axes)), None):
        return tuple(position[key] for key in axes)
    plane = next((plane for plane in _PLANES if all(key in position for key in plane)), None)
    if plane is None:
        return ()
    x, y = (position[key] for key in plane)
    heights = [position[key] for key in (*_HEIGHTS, *filter(_QUALIFIED_HEIGHT.fullmatch, position)) if key in position]
    # A z_navd88 may be the true height, and a z_error is not.
    if "z" not in position and heights and any(re.match(r"z[\W_]", name.lower()) for name in names):
        return (x, y, heights[0]) if keys[heights[0]].startswith("z") else ()
    # Beside s, v or w, an h is a hue or the height of a box.
    if position.get("h") == max(x, y) + 1 and not {"s", "v", "w"} & position.keys():
        heights.append(position["h"])
    others = [index for index, name in enumerate(names) if index not in (x, y) and name != SYNTHETIC]
    others = [index for index in others if not is_measurement(names[index]) and not is_code(names[index])]
    others = [index for index in others if "time" not in keys[index] and (len(keys[index]) > 1 or plane in _GEOGRAPHIC)]
    if len(others) == 1 and (plane in _GEOGRAPHIC or len(set(names) - {SYNTHETIC}) == 3):
        heights += others
    return (x, y, heights[0]) if heights else ()


def axis_units(names: Sequence[str]) -> dict[str, Any]:
    """The metadata that the axes' names give: degrees for a longitude, and units as in "Z (ft)"."""
    axes = [names[index] for index in find_axes(names)]
    if not axes:
        return {}
    xy_unit, z_unit = (_METRES.get(re.findall("[a-z]+", "x " + name.lower())[-1]) for name in axes[::2])
    if any(simplified(axes[0]) == longitude for longitude, _ in _GEOGRAPHIC):
        return {"crs": "EPSG:4326", "z_unit": z_unit or 1.0}
    return {"xy_unit": xy_unit, "z_unit": z_unit} if xy_unit and z_unit else {}


def is_measurement(name: str) -> bool:
    """Whether a column must hold numbers."""
    return plain(name) in _MEASUREMENTS


def is_code(name: str) -> bool:
    """Whether a column may mix numbers and words, as point names do."""
    return bool(_CODE.fullmatch(name.lower()))


def unnamed(index: int) -> str:
    return f"column{index + 1}"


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
