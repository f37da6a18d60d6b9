"""E57 coordinates are metres by the standard, whatever unit the coordinate reference system counts in."""

from typing import Any

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.io.crs import Geographic, MixedUnits, horizontal_unit, metric_frame, parsed
from pcup.io.files import FormatError, Target, warn


def metric_cloud(cloud: Cloud, target: Target) -> Cloud:
    try:
        frame = metric_frame(cloud)
    except PcupError as error:
        raise FormatError(str(error)) from error
    if isinstance(frame, Geographic):
        raise FormatError("E57 holds metres, and these points are in degrees; use .laz")
    unit = horizontal_unit(cloud.metadata) or 1.0
    frame = frame or MixedUnits(unit, unit)
    if frame == MixedUnits(1.0, 1.0):
        return cloud
    warn(target.path, "the coordinates are converted to metres, as E57 requires")
    return Cloud(frame.to_metric(cloud.xyz), cloud.fields, {"crs": in_metres(cloud.metadata.get("crs", ""))})


def in_metres(text: str) -> str:
    """The same system with its axes in metres."""
    crs = parsed(text)
    if crs is None or crs.is_geographic or all(axis.unit_conversion_factor == 1 for axis in crs.axis_info):
        return text
    return str(crs.from_json_dict(_with_metres(crs.to_json_dict())).to_wkt())


def _with_metres(system: dict[str, Any]) -> dict[str, Any]:
    """Of a CRS as PROJJSON. Its code goes, since that stands for the old unit."""
    system = {key: value for key, value in system.items() if key not in ("id", "ids")}
    if "source_crs" in system:
        return system | {"source_crs": _with_metres(system["source_crs"])}
    if "components" in system:
        system["components"] = list(map(_with_metres, system["components"]))
    else:
        axes = [axis | {"unit": "metre"} for axis in system["coordinate_system"]["axis"]]
        system["coordinate_system"] = {"subtype": system["coordinate_system"]["subtype"], "axis": axes}
    return system | {"name": f"{system['name']}, in metres"}
