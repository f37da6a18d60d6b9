"""E57, through the libE57Format bindings in pye57. Its own read and write calls round to float32 and drop fields."""

from typing import Any

import numpy as np
from pye57 import libe57
from scipy.spatial.transform import Rotation

from pcup.cloud import NORMAL, Cloud
from pcup.io import colour
from pcup.io.columns import Columns, from_named
from pcup.io.e57.fields import CARTESIAN, CHANNELS, OWN, RENAMED, buffers, carrier
from pcup.io.e57.units import in_metres
from pcup.io.e57.writer import write
from pcup.io.files import FormatError, Source, library_errors, warn
from pcup.io.names import SCAN, XYZ
from pcup.io.numbers import fits

__all__ = ["read", "write"]

MAX_POINTS_PER_BYTE = 8

_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")


def read(source: Source) -> Cloud:
    if source.file.read(8) != b"ASTM-E57":
        raise FormatError("not an E57 file: it doesn't start with 'ASTM-E57'")
    with library_errors("E57"):
        image = libe57.ImageFile(str(source.path), "r")
        try:
            root = image.root()
            scans = [root["data3D"][index] for index in range(root["data3D"].childCount())]
            count = sum(scan["points"].childCount() for scan in scans)
            source.require(count // MAX_POINTS_PER_BYTE, count)
            parts = [_posed(_read_scan(source, image, scan), scan) for scan in scans if scan["points"].childCount()]
            crs = root["coordinateMetadata"].value().strip() if root.isDefined("coordinateMetadata") else ""
            metadata: dict[str, Any] = {"crs": in_metres(crs)} if crs else {}
            if len(scans) == 1 and (viewpoint := _viewpoint(*_pose(scans[0]))):
                metadata["viewpoint"] = viewpoint
            if root.isDefined("images2D") and root["images2D"].childCount():
                warn(source.path, "its photographs are not carried")
        finally:
            image.close()
    cloud = from_named(_joined(parts), metadata)
    cloud.fields = colour.restored(cloud.fields)
    return cloud


def _type_of(node: Any) -> np.dtype | None:
    if isinstance(node, libe57.IntegerNode):
        bounds = np.array([node.minimum(), node.maximum()], np.int64)
        return np.dtype(next(code for code in ("u1", "i1", "u2", "i2", "u4", "i4", "i8") if fits(bounds, code)))
    if isinstance(node, libe57.FloatNode):
        return np.dtype(np.float32 if node.precision() == libe57.E57_SINGLE else np.float64)
    return np.dtype(np.float64) if isinstance(node, libe57.ScaledIntegerNode) else None


def _read_scan(source: Source, image: Any, scan: Any) -> Columns:
    prototype = libe57.StructureNode(scan["points"].prototype())
    nodes = {prototype[index].elementName(): prototype[index] for index in range(prototype.childCount())}
    types = {name: dtype for name, node in nodes.items() if (dtype := _type_of(node)) is not None}
    if unread := [name for name in nodes if name not in types]:
        warn(source.path, f"left out fields that are not plain numbers: {', '.join(unread)}")
    arrays = {name: carrier(dtype) for name, dtype in types.items()}
    chunks = {name: [np.empty(0, dtype)] for name, dtype in types.items()}
    reader, total = scan["points"].reader(buffers(image, arrays)), 0
    try:
        while total < scan["points"].childCount() and (count := reader.read()):
            total += count
            for name, array in arrays.items():
                chunks[name].append(array[:count].astype(types[name]))
    finally:
        reader.close()
    if total < scan["points"].childCount():
        raise FormatError(f"truncated: a scan declares {scan['points'].childCount():,} points, but has {total:,}")
    columns = {name: np.concatenate(parts) for name, parts in chunks.items()}
    if all(name in columns for name in CHANNELS) and scan.isDefined("colorLimits/colorRedMaximum"):
        node = scan["colorLimits"]["colorRedMaximum"]
        top = node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()
        if top > 1 and top not in (255, 65535):  # a camera's 10 or 12 bits
            columns |= {name: np.rint(columns[name] * (65535 / top)).clip(0, 65535).astype("u2") for name in CHANNELS}
    return columns


def _posed(columns: Columns, scan: Any) -> Columns:
    """A scan's valid points in the file's common frame, under a Cloud's names."""
    spherical = [columns.pop(name).astype(np.float64) for name in _SPHERICAL if name in columns]
    states = {kind: columns.pop(f"{kind}InvalidState", None) for kind in ("cartesian", "spherical")}
    if all(name in columns for name in CARTESIAN):
        xyz, state = np.stack([columns.pop(name) for name in CARTESIAN], axis=1, dtype=float), states["cartesian"]
    elif len(spherical) == 3:
        distance, azimuth, elevation = spherical
        level = distance * np.cos(elevation)
        xyz = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)], axis=1)
        state = states["spherical"]
    else:
        raise FormatError("a scan has neither Cartesian nor spherical coordinates")
    valid = np.ones(len(xyz), bool) if state is None else state == 0
    names = {theirs: ours for ours, theirs in RENAMED.items()}
    fields = {names.get(name, name.removeprefix(f"{OWN}:")): values for name, values in columns.items()}
    rotation, translation = _pose(scan)
    if rotation.magnitude() or translation.any():
        # A pose would move missing returns from the origin, where upsampling knows them, to the scanner's place.
        valid &= xyz.any(axis=1)
        xyz = xyz @ rotation.as_matrix().T + translation
        if all(name in fields for name in NORMAL):
            normals = rotation.as_matrix() @ np.stack([fields[name] for name in NORMAL])
            fields |= dict(zip(NORMAL, normals.astype(np.result_type(fields["nx"], np.float32)), strict=True))
    return {name: values[valid] for name, values in (dict(zip(XYZ, xyz.T, strict=True)) | fields).items()}


def _pose(scan: Any) -> tuple[Rotation, np.ndarray]:
    def numbers(part: str, keys: str) -> list[float]:
        return [scan["pose"][part][key].value() if scan.isDefined(f"pose/{part}/{key}") else 0.0 for key in keys]

    quaternion = numbers("rotation", "xyzw")
    return Rotation.from_quat(quaternion if any(quaternion) else [0, 0, 0, 1]), np.array(numbers("translation", "xyz"))


def _viewpoint(rotation: Rotation, translation: np.ndarray) -> tuple[float, ...]:
    """Nothing for the identity, which is also what a merged cloud without a scanner has."""
    is_posed = rotation.magnitude() or translation.any()
    return (*translation.tolist(), *np.roll(rotation.as_quat(), 1).tolist()) if is_posed else ()


def _joined(parts: list[Columns]) -> Columns:
    """Scans end to end. One that lacks a field gets zeros there."""
    if len(parts) < 2:
        return parts[0] if parts else {axis: np.empty(0) for axis in XYZ}
    if len({part["red"].dtype for part in parts if "red" in part}) > 1:
        parts = [part | colour.converted(part, np.uint16) for part in parts]
    types = {name: values.dtype for part in parts for name, values in part.items()}
    joined = {
        name: np.concatenate([part.get(name, np.zeros(len(part["x"]), dtype)) for part in parts])
        for name, dtype in types.items()
    }
    return joined | {SCAN: np.repeat(np.arange(len(parts), dtype=np.int32), [len(part["x"]) for part in parts])}
