"""Writing a cloud as one E57 scan, in the common frame."""

import re
import uuid
import zlib
from typing import Any

import numpy as np
from pye57 import libe57

from pcup.cloud import SYNTHETIC, Cloud
from pcup.io import colour
from pcup.io.columns import Columns, flattened, numeric_only
from pcup.io.e57.fields import CHANNELS, CHUNK, OWN, RENAMED, buffers, carrier
from pcup.io.e57.units import metric_cloud
from pcup.io.files import FormatError, Target
from pcup.io.names import XYZ, distinct
from pcup.io.numbers import coordinate_type, fits

_NAMESPACES = {"nor": "http://www.libe57.org/E57_NOR_surface_normals.txt", OWN: "urn:pcup:fields"}
_GRID = {"rowIndex", "columnIndex"}
_STANDARD = {"intensity", "timeStamp", "returnIndex", "returnCount"}
_STANDARD |= {"isIntensityInvalid", "isColorInvalid", "isTimeStampInvalid"}


def write(target: Target, cloud: Cloud) -> None:
    cloud = metric_cloud(cloud, target)
    columns = _storable(cloud, target)
    try:
        # The library opens files only by name, so it fills the hidden stand-in through a handle of its own.
        image = libe57.ImageFile(target.file.name, "w")
        try:
            _write_scan(image, _describe(image, cloud, columns), columns)
            image.close()
        finally:
            if image.isOpen():
                image.cancel()
    except libe57.E57Exception as error:
        raise FormatError(f"can't write: {str(error).strip().splitlines()[0]}") from error


def _storable(cloud: Cloud, target: Target) -> Columns:
    columns = numeric_only(flattened(Cloud(cloud.xyz, colour.for_viewers(cloud.fields))), target.left_out)
    valid = np.isfinite(cloud.xyz).all(axis=1)
    columns |= {axis: np.where(valid, columns[axis], 0).astype(coordinate_type(cloud.xyz)) for axis in XYZ}
    # New points share their grid cell with a measured one, and a reader that fills the grid would lose them.
    standard = _STANDARD if SYNTHETIC in columns else _STANDARD | _GRID
    names = [RENAMED.get(name) or (name if name in standard else f"{OWN}:{_element_name(name)}") for name in columns]
    stored = dict(zip(distinct(names), columns.values(), strict=True))
    for name, values in stored.items():
        if values.dtype == np.uint64 and not fits(values, np.int64):
            raise FormatError(f"E57 integers are signed, and {name} has values of 2^63 or more; use .pcd or .laz")
    return stored | {"cartesianInvalidState": np.where(valid, 0, 2).astype(np.uint8)}


def _element_name(name: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
    return word if re.match("[A-Za-z_]", word) else "_" + word


def _structure(image: Any, children: dict[str, Any]) -> Any:
    """Nested dictionaries of Python values, or of ready nodes, as a node."""
    node = libe57.StructureNode(image)
    kinds = {str: libe57.StringNode, int: libe57.IntegerNode, float: libe57.FloatNode, dict: _structure}
    for name, value in children.items():
        node.set(name, kinds[type(value)](image, value) if type(value) in kinds else value)
    return node


def _prototype(image: Any, name: str, values: np.ndarray) -> Any:
    if values.dtype.kind == "f":
        return libe57.FloatNode(image, 0.0, libe57.E57_SINGLE if values.itemsize <= 4 else libe57.E57_DOUBLE)
    bounds = np.iinfo(np.uint8 if values.dtype.kind == "b" else np.int64 if values.itemsize == 8 else values.dtype)
    return libe57.IntegerNode(image, 0, bounds.min, 2 if name == "cartesianInvalidState" else bounds.max)


def _describe(image: Any, cloud: Cloud, columns: Columns) -> Any:
    """Fills in the file's tree, and returns the node for the points."""
    for prefix, uri in {"": libe57.E57_V1_0_URI, **_NAMESPACES}.items():
        image.extensionsAdd(prefix, uri)
    # From the content, so that the same cloud gives the same bytes.
    guid = uuid.uuid5(uuid.NAMESPACE_OID, f"{len(cloud)} {zlib.crc32(cloud.xyz[:: len(cloud) // CHUNK + 1].tobytes())}")
    prototype = _structure(image, {name: _prototype(image, name, values) for name, values in columns.items()})
    points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
    valid = columns["cartesianInvalidState"] == 0
    scan = {
        "guid": f"{{{uuid.uuid5(guid, 'scan')}}}",
        "pose": {"rotation": {"w": 1.0, "x": 0.0, "y": 0.0, "z": 0.0}, "translation": dict.fromkeys(XYZ, 0.0)},
        "cartesianBounds": _limits(dict(zip(XYZ, cloud.xyz[valid].T, strict=True))),
        "points": points,
    }
    if "intensity" in columns:
        scan["intensityLimits"] = _limits({"intensity": columns["intensity"]})
    if all(name in columns for name in CHANNELS):
        scan["colorLimits"] = {name + end: top for name in CHANNELS for end, top in (("Minimum", 0), ("Maximum", 255))}
    root = image.root()
    root.set("formatName", libe57.StringNode(image, "ASTM E57 3D Imaging Data File"))
    root.set("guid", libe57.StringNode(image, f"{{{guid}}}"))
    root.set("versionMajor", libe57.IntegerNode(image, libe57.E57_FORMAT_MAJOR))
    root.set("versionMinor", libe57.IntegerNode(image, libe57.E57_FORMAT_MINOR))
    root.set("coordinateMetadata", libe57.StringNode(image, cloud.metadata.get("crs", "")))
    root.set("images2D", libe57.VectorNode(image, True))
    root.set("data3D", scans := libe57.VectorNode(image, True))
    scans.append(_structure(image, scan))
    return points


def _limits(columns: Columns) -> dict[str, float]:
    limits: dict[str, float] = {}
    for name, values in columns.items():
        finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        limits |= {f"{name}Minimum": float(finite.min()), f"{name}Maximum": float(finite.max())}
    return limits


def _write_scan(image: Any, points: Any, columns: Columns) -> None:
    arrays = {name: carrier(values.dtype) for name, values in columns.items()}
    writer = points.writer(buffers(image, arrays))
    try:
        for start in range(0, len(columns["cartesianX"]), CHUNK):
            count = min(CHUNK, len(columns["cartesianX"]) - start)
            for name, values in columns.items():
                arrays[name][:count] = values[start : start + count]
            writer.write(count)
    finally:
        writer.close()
