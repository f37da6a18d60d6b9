"""Coordinates whose axes don't share a unit, such as degrees with heights in metres, to metres and back.

A cloud's metadata may have `crs` (WKT or "EPSG:code") and, from a LAS file's GeoTIFF keys, `xy_unit` and `z_unit`
(in metres) and `vertical_crs`. `crs_is_stated` marks the user's own word.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from pcup.cloud import Cloud
from pcup.errors import PcupError, note
from pcup.io.files import shown
from pcup.io.lazy import cloud_of
from pcup.io.validity import finite_rows

if TYPE_CHECKING:
    import pyproj

# GeoTIFF keys, and its codes for units of length.
_MODEL, _GEOGRAPHIC, _PROJECTED, _XY_UNIT, _VERTICAL, _Z_UNIT = 1024, 2048, 3072, 3076, 4096, 4099
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_UNIT_NAMES = dict(zip(("metre", "foot", "US survey foot"), _METRES.values(), strict=True))
_EPSG_CODES = range(1024, 32767)
_KEYS = ("crs", "vertical_crs", "xy_unit", "z_unit")
_MARGIN = 2.0  # degrees by which a survey may overstep its projection's area of use


class Frame(Protocol):
    @property
    def metres_per_unit(self) -> float:
        """Of the file's z."""

    def to_metric(self, xyz: np.ndarray) -> np.ndarray: ...

    def from_metric(self, xyz: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class MixedUnits:
    metres_per_xy_unit: float
    metres_per_unit: float

    def to_metric(self, xyz: np.ndarray) -> np.ndarray:
        return xyz * np.array([self.metres_per_xy_unit, self.metres_per_xy_unit, self.metres_per_unit])

    def from_metric(self, xyz: np.ndarray) -> np.ndarray:
        return xyz / np.array([self.metres_per_xy_unit, self.metres_per_xy_unit, self.metres_per_unit])


@dataclass(frozen=True)
class Geographic:
    """Longitude and latitude on a map centred on the cloud, which keeps shapes and leaves z pointing up."""

    projection: pyproj.Proj
    degrees_per_unit: float
    west: float  # -180, or 0 where the file's longitudes run to 360
    metres_per_unit: float
    order: int  # 1 where x is the longitude, and -1 where y is

    def to_metric(self, xyz: np.ndarray) -> np.ndarray:
        plane = self.projection(*xyz.T[:2][:: self.order] * self.degrees_per_unit)
        return np.stack([*plane[:: self.order], xyz[:, 2] * self.metres_per_unit], axis=1)

    def from_metric(self, xyz: np.ndarray) -> np.ndarray:
        east, north = xyz.T[:2][:: self.order]
        longitude, latitude = self.projection(east, north, inverse=True)
        longitude = np.where(longitude < self.west, longitude + 360, longitude)
        angles = np.stack([longitude, latitude][:: self.order], axis=1) / self.degrees_per_unit
        return np.column_stack([angles, xyz[:, 2] / self.metres_per_unit])


def from_geo_keys(keys: dict[int, int]) -> dict[str, Any]:
    """A cloud's metadata from a GeoTIFF key directory."""
    # A projection that the file defines itself also names the geographic system under it.
    projected = _PROJECTED in keys or keys.get(_MODEL) == 1
    code = keys.get(_PROJECTED if projected else _GEOGRAPHIC, 0)
    found = {
        "crs": f"EPSG:{code}" if code in _EPSG_CODES else None,
        "vertical_crs": f"EPSG:{keys[_VERTICAL]}" if keys.get(_VERTICAL, 0) in _EPSG_CODES else None,
        "xy_unit": _METRES.get(keys.get(_XY_UNIT, 0)),
        "z_unit": _METRES.get(keys.get(_Z_UNIT, 0)),
    }
    return {key: value for key, value in found.items() if value}


def parsed(text: str | None) -> pyproj.CRS | None:
    if not text:
        return None
    import pyproj

    try:
        return pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError, UnicodeError:
        return None


def with_crs(cloud: Cloud, crs: str | None) -> Cloud:
    """The cloud with the user's word in place of the file's. "none" says that x, y and z share one unit."""
    if crs is None:
        return cloud
    metadata = {key: value for key, value in cloud.metadata.items() if key not in _KEYS} | {"crs_is_stated": True}
    if (text := str(crs).strip()).lower() != "none":
        known = parsed(text)
        if known is None or len(known.axis_info) < 2:
            raise PcupError(f"--crs must be a system for x and y, such as EPSG:4326, or none, not {shown(text)}")
        metadata["crs"] = text
    return cloud_of(cloud.xyz, cloud.fields, metadata)


def metric_frame(cloud: Cloud) -> Frame | None:
    """The conversion to metres, or None where x, y and z share a unit. Raises where they plainly don't."""
    is_stated = cloud.metadata.get("crs_is_stated", False)
    xyz = cloud.xyz[finite_rows(cloud.xyz) & (np.abs(cloud.xyz[:, 2]) < 1e30) & cloud.xyz.any(axis=1)]
    frame = _declared_frame(cloud.metadata, xyz, is_stated) if len(xyz) else None
    if frame is None and not is_stated and _seem_degrees(xyz):
        raise PcupError(
            "x and y seem to be degrees, and z metres; give --crs EPSG:4326 if x is the longitude "
            "(--columns lat,lon,z for a table with the latitude first), or --crs none if all three share one unit"
        )
    return frame


def _declared_frame(metadata: dict[str, Any], xyz: np.ndarray, is_stated: bool) -> Frame | None:
    crs = parsed(metadata.get("crs"))
    if crs is None and metadata.get("crs"):
        _distrust("PROJ doesn't know the file's coordinate reference system")
    z_unit = metadata.get("z_unit") or _z_unit(crs) or _z_unit(parsed(metadata.get("vertical_crs")))
    if crs is not None and crs.is_geographic:
        return _geographic(crs, xyz, z_unit or 1.0, is_stated)
    xy_unit = horizontal_unit(metadata)
    # The two kinds of foot differ by two parts in a million, which no surface notices.
    if not xy_unit or not z_unit or abs(xy_unit / z_unit - 1) < 1e-4:
        return None
    if crs is not None and not is_stated and not _within_area_of_use(crs, np.median(xyz[:, :2], axis=0) * xy_unit):
        _distrust(f"the file says {crs.name}, but its points lie outside that system's area")
        return None
    return MixedUnits(xy_unit, z_unit)


def horizontal_unit(metadata: dict[str, Any]) -> float | None:
    """Metres for each unit of x and y, where they are lengths and the file says which."""
    crs = parsed(metadata.get("crs"))
    if crs is not None and crs.is_geographic:
        return None
    return metadata.get("xy_unit") or (crs.axis_info[0].unit_conversion_factor if crs and crs.axis_info else None)


def describe_crs(metadata: dict[str, Any]) -> dict[str, str | None] | None:
    """The system's name and code, and the units of its axes, as far as the file states them."""
    if not any(metadata.get(key) for key in _KEYS):
        return None
    crs, vertical = parsed(metadata.get("crs")), parsed(metadata.get("vertical_crs"))
    code = crs.to_authority() if crs else None
    is_angular = crs is not None and crs.is_geographic
    return {
        "name": " + ".join(system.name for system in (crs, vertical) if system) or None,
        "code": ":".join(code) if code else None,
        "xy_unit": crs.axis_info[0].unit_name if crs and is_angular else _unit_name(horizontal_unit(metadata)),
        "z_unit": _unit_name(metadata.get("z_unit") or _z_unit(crs) or _z_unit(vertical)),
    }


def _unit_name(metres: float | None) -> str | None:
    names = (name for name, length in _UNIT_NAMES.items() if metres and abs(length / metres - 1) < 1e-7)
    return next(names, f"{metres:g} m" if metres else None)


def _seem_degrees(xyz: np.ndarray) -> bool:
    """Taken as lengths, degrees against metres make a needle far from the origin."""
    xyz = xyz[:: len(xyz) // 1024 + 1]
    if len(xyz) < 8:
        return False
    low, high = np.percentile(xyz, [5, 95], axis=0)
    reach = np.sort(np.abs(xyz[:, :2]).max(axis=0))
    (narrow, wide), tall = np.sort(high[:2] - low[:2]), high[2] - low[2]
    if reach[0] > 90 or not max(2 * wide, 0.5) < reach[1] <= 360 or narrow == 0 or tall > 20_000:
        return False
    if tall > 2000 * wide or (tall > 10 * wide and reach[1] > 2000 * wide):
        return True
    if tall < 100 * wide:
        return False
    # A mast can be this slender too. But on terrain, unlike a mast, neighbours in plan have much the same height.
    apart = np.hypot(*(np.subtract.outer(axis, axis) for axis in xyz.T[:2]))
    nearest = np.where(apart > 0, apart, np.inf).argmin(axis=1)
    return bool(np.median(np.abs(xyz[nearest, 2] - xyz[:, 2])) < 0.1 * tall)


def _distrust(reason: str) -> None:
    note(f"{reason}, so x, y and z are taken to share one unit (see --crs)")


def _z_unit(crs: pyproj.CRS | None) -> float | None:
    axes = crs.axis_info if crs is not None else []
    return next((axis.unit_conversion_factor for axis in axes if axis.direction in ("up", "down")), None)


def _geographic(crs: pyproj.CRS, xyz: np.ndarray, z_unit: float, is_stated: bool) -> Geographic | None:
    import pyproj

    degrees_per_unit = float(np.degrees(crs.axis_info[0].unit_conversion_factor))
    angles = xyz.T[:2] * degrees_per_unit
    order = -1 if np.abs(angles[0]).max() <= 90 < np.abs(angles[1]).max() else 1
    longitude, latitude = angles[::order]
    # A site's local metres can be small enough to pass for degrees, but would then span whole countries, dead flat.
    span = float(np.ptp(latitude))
    is_site = not is_stated and span > 2 and np.ptp(xyz[:, 2]) < 10 * span
    if np.abs(longitude).max() > 360 or np.abs(latitude).max() > 90 or is_site or crs.ellipsoid is None:
        if is_stated:
            raise PcupError(f"--crs says {crs.name}, but x and y are out of the range of degrees")
        _distrust(f"the file says {crs.name}, but its coordinates are not degrees")
        return None
    if order < 0:
        note("y goes beyond 90 degrees, so x is taken as the latitude")
    radians = np.radians(longitude)
    centre = np.degrees(np.arctan2(np.sin(radians).mean(), np.cos(radians).mean()))  # right across the date line too
    major, minor = crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre
    projection = pyproj.Proj(proj="tmerc", lon_0=float(centre), lat_0=float(latitude.mean()), a=major, b=minor)
    return Geographic(projection, degrees_per_unit, 0.0 if longitude.max() > 180 else -180.0, z_unit, order)


def _within_area_of_use(crs: pyproj.CRS, metres: np.ndarray) -> bool:
    import pyproj

    plane = crs.sub_crs_list[0] if crs.is_compound else crs
    plane = plane.source_crs or plane if plane.is_bound else plane
    area = plane.area_of_use
    if area is None and (code := plane.to_json_dict().get("id")):  # WKT 1 has the code but not the area
        area = known.area_of_use if (known := parsed(f"{code['authority']}:{code['code']}")) else None
    if area is None or not plane.is_projected:
        return True
    try:
        to_degrees = pyproj.Transformer.from_crs(plane, plane.geodetic_crs, always_xy=True)
    except pyproj.exceptions.ProjError:
        return True
    longitude, latitude = to_degrees.transform(*metres / plane.axis_info[0].unit_conversion_factor)
    width = (area.east - area.west) % 360 or 360
    in_longitude = (longitude - area.west + _MARGIN) % 360 <= width + 2 * _MARGIN
    return bool(in_longitude and area.south - _MARGIN <= latitude <= area.north + _MARGIN)
