"""ROS bags of generated sweeps."""

from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from sweeps import image, intensity

POINTS, CUSTOM = "sensor_msgs/msg/PointCloud2", "lab/msg/Status"
OUSTER = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "t", "ring", "rgb"],
        "formats": ["<f4", "<f4", "<f4", "<f4", "<u4", "u1", "<f4"],
        "offsets": [0, 4, 8, 16, 20, 26, 28],
        "itemsize": 48,
    }
)
CODES = {"u1": 2, "u4": 6, "f4": 7}


def typestore(path):
    types = get_typestore(Stores.ROS1_NOETIC if Path(path).suffix == ".bag" else Stores.ROS2_HUMBLE)
    types.register(get_types_from_msg("string text\nint32 level", CUSTOM))
    return types


def a_sweep(record=OUSTER):
    """[8, columns] records."""
    xyz = image(range(-21, 11, 4), 0.003)
    rows = np.zeros(xyz.shape[:2], record)
    rows["x"], rows["y"], rows["z"] = np.moveaxis(xyz, 2, 0)
    rows["intensity"] = intensity(xyz.reshape(-1, 3)).reshape(rows.shape)
    rows["ring"], rows["t"] = np.indices(rows.shape)
    rows["rgb"] = np.array(0x00C86432, np.uint32).view(np.float32)
    return rows


def message(types, rows, second):
    kinds, record = types.types, rows.dtype
    header = {"stamp": kinds["builtin_interfaces/msg/Time"](second, 5), "frame_id": "lidar"}
    header |= {"seq": second} if "seq" in kinds["std_msgs/msg/Header"].__annotations__ else {}
    fields = [
        kinds["sensor_msgs/msg/PointField"](name, offset, CODES[dtype.str[1:]], 1)
        for name, (dtype, offset) in record.fields.items()
    ]
    sizes = record.itemsize, rows.shape[1] * record.itemsize
    header, is_big = kinds["std_msgs/msg/Header"](**header), record["x"].str[0] == ">"
    return kinds[POINTS](header, *rows.shape, fields, is_big, *sizes, rows.view(np.uint8).ravel(), False)


def write_bag(path, clouds, topics=("/points",)):
    """A cloud on each topic every second, and a message of a type of its own between them."""
    path, types = Path(path), typestore(path)
    plugin = rosbag2.StoragePlugin.MCAP if path.suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3
    folder = path.with_suffix("")
    writer = rosbag1.Writer(path) if path.suffix == ".bag" else rosbag2.Writer(folder, version=9, storage_plugin=plugin)
    encoded = types.serialize_ros1 if path.suffix == ".bag" else types.serialize_cdr
    with writer:
        status = writer.add_connection("/status", CUSTOM, typestore=types)
        lidars = [writer.add_connection(topic, POINTS, typestore=types) for topic in topics]
        for second, rows in enumerate(clouds, 1):
            for number, lidar in enumerate(lidars):
                writer.write(lidar, second * 10**9 + number, encoded(message(types, rows, second), POINTS))
            writer.write(status, second * 10**9 + 50, encoded(types.types[CUSTOM]("fine", second), CUSTOM))
    if path.suffix in (".mcap", ".db3"):
        (folder / path.name).rename(path)
        (folder / "metadata.yaml").unlink()
        folder.rmdir()


def read_bag(path):
    """Each message's topic, time and bytes."""
    with (rosbag1.Reader if Path(path).suffix == ".bag" else rosbag2.Reader)(Path(path)) as reader:
        return [(connection.topic, time, bytes(data)) for connection, time, data in reader.messages()]


def decoded(path, data, record=OUSTER):
    types = typestore(path)
    cloud = (types.deserialize_ros1 if Path(path).suffix == ".bag" else types.deserialize_cdr)(data, POINTS)
    return cloud, np.frombuffer(cloud.data, record).reshape(cloud.height, cloud.width)


def xyz_of(rows):
    return np.stack([rows[axis].ravel() for axis in "xyz"], 1).astype(float)
