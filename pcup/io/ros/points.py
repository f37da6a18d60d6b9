"""ROS's PointCloud2 message as a cloud, and a cloud in the layout of such a message."""

from dataclasses import replace
from typing import Any

import numpy as np

from pcup.cloud import Cloud
from pcup.io.files import FormatError, shown
from pcup.io.names import XYZ, canonical

_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "u1"), 1))
_PACKED = ("rgb", "rgba")
_CHANNELS = ("blue", "green", "red", "alpha")  # from the lowest byte up


def to_cloud(message: Any) -> Cloud:
    record, (width, height) = _record(message), (message.width, message.height)
    step = message.row_step if height > 1 else width * record.itemsize  # some drivers leave it at 0
    if step < width * record.itemsize or len(message.data) < height * step:
        raise FormatError(f"has {len(message.data):,} bytes, too few for its {width:,} x {height:,} points")
    rows = np.ndarray((height, width), record, np.ascontiguousarray(message.data), strides=(step, record.itemsize))
    fields = {name: rows[name].astype(record[name].base.newbyteorder("=")) for name in record.names or ()}
    fields = {name: values.reshape(width * height, *values.shape[2:]) for name, values in fields.items()}
    with np.errstate(invalid="ignore"):
        xyz = np.stack([fields.pop(axis) for axis in XYZ], 1, dtype=np.float64)
    return Cloud(xyz, fields, {"grid": (width, height)} if height > 1 else {})


def like_message(message: Any, cloud: Cloud) -> Any:
    """The cloud with the message's header and layout. Fields that it has no place for are left out."""
    record, (width, height) = _record(message), cloud.metadata.get("grid", (len(cloud), 1))
    rows = np.zeros(len(cloud), record)
    for name, values in (dict(zip(XYZ, cloud.xyz.T, strict=True)) | cloud.fields).items():
        if name in (record.names or ()):
            if values.dtype.kind in "iu" and not np.array_equal(values, values.astype(record[name].base)):
                raise FormatError(f"its field {name} is too small for the number {values.max()}")
            rows[name] = values
    sizes = {"width": width, "height": height, "row_step": width * record.itemsize}
    return replace(message, **sizes, data=rows.view(np.uint8), is_dense=bool(np.isfinite(cloud.xyz).all()))


def _record(message: Any) -> np.dtype:
    """The layout of one point, with pcup's names, and packed colour as its four bytes."""
    order, places = ">" if message.is_bigendian else "<", dict[str, tuple[np.dtype, int]]()
    fields = [field for field in message.fields if field.name != "_"]
    for name, field in zip(canonical([field.name for field in fields]), fields, strict=True):
        if field.datatype not in _TYPES:
            raise FormatError(f"its field {shown(field.name)} has the unknown type {field.datatype}")
        base = np.dtype(order + _TYPES[field.datatype])
        if not field.offset + max(1, field.count) * base.itemsize <= message.point_step < 1 << 16:
            raise FormatError(f"its field {shown(field.name)} doesn't fit a point of {message.point_step:,} bytes")
        dtype = np.dtype((base, (field.count,) * (field.count > 1)))
        if field.name in _PACKED and dtype.itemsize == 4:
            channels = _CHANNELS[:: -1 if message.is_bigendian else 1]
            places |= {channel: (np.dtype("u1"), field.offset + n) for n, channel in enumerate(channels)}
        else:
            places[name] = dtype, field.offset
    if not all(axis in places and places[axis][0].kind == "f" for axis in XYZ):
        raise FormatError("has no x, y and z of floating-point numbers")
    formats, offsets = zip(*places.values(), strict=True)
    return np.dtype({"names": list(places), "formats": formats, "offsets": offsets, "itemsize": message.point_step})
