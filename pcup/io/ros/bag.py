"""Reading a ROS 1 or ROS 2 bag, and writing one with the same topics, through the `rosbags` library."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Final, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pcup.io.files import FormatError, library_errors, shown
from pcup.io.ros import ROS1, ROS2

POINTS = "sensor_msgs/msg/PointCloud2"
VERSION: Final = 8  # ROS 2 before Jazzy can't read how version 9 spells the quality of service
NO_HASH = "RIHS00_" + "0" * 64  # as ROS 2 writes a type's hash that is not set


class Message(NamedTuple):
    connection: Any
    time: int
    data: bytes


class Bag:
    def __init__(self, reader: Any):
        self.reader, self.is_ros1 = reader, isinstance(reader, rosbag1.Reader)
        self.types = get_typestore(Stores.ROS1_NOETIC if self.is_ros1 else Stores.ROS2_HUMBLE)

    def cloud_topic(self, wanted: str | None) -> str:
        """The bag's own name for it. A bag with only one needs none."""
        topics = sorted({entry.topic for entry in self.reader.connections if entry.msgtype == POINTS})
        found = [topic for topic in topics if wanted is None or topic.lstrip("/") == wanted.lstrip("/")]
        if len(found) == 1:
            return str(found[0])
        if not topics:
            raise FormatError("has no topic of PointCloud2 messages")
        problem = f"has no PointCloud2 topic {shown(wanted)}" if wanted else "has several PointCloud2 topics"
        raise FormatError(f"{problem}; give --topic {' or '.join(topics)}")

    def count(self, topic: str) -> int:
        return sum(entry.msgcount for entry in self.reader.connections if entry.topic == topic)

    def attachment_count(self) -> int:
        """Files within an MCAP bag, such as a calibration, which the library can neither read nor write."""
        storage = getattr(self.reader, "storage", None)
        parts = [getattr(part, "statistics", None) for part in getattr(storage, "storages", [storage])]
        return sum(statistics.attachement_count for statistics in parts if statistics)

    def messages(self) -> Iterator[Message]:
        with library_errors("a bag"):
            yield from map(Message._make, self.reader.messages())

    def decoded(self, data: bytes) -> Any:
        with library_errors("a PointCloud2 message"):
            return (self.types.deserialize_ros1 if self.is_ros1 else self.types.deserialize_cdr)(data, POINTS)

    def encoded(self, message: Any) -> bytes:
        return bytes((self.types.serialize_ros1 if self.is_ros1 else self.types.serialize_cdr)(message, POINTS))


@contextmanager
def opened_bag(path: Path) -> Iterator[Bag]:
    with ExitStack() as stack:
        with library_errors("a bag"):
            is_ros1 = path.suffix.lower() == ROS1 and not path.is_dir()
            reader = stack.enter_context((rosbag1.Reader if is_ros1 else rosbag2.Reader)(path))
        yield Bag(reader)


@contextmanager
def writing_bag(like: Bag, folder: Path, name: Path) -> Iterator[tuple[Callable[[Message], None], Path]]:
    """Yields a function that writes one of the bag's messages, and the place in `folder` where the new bag will be."""
    suffix, path = name.suffix.lower(), folder / name.name
    writer: Any
    if like.is_ros1:
        writer = rosbag1.Writer(path)
    else:
        source = like.reader.path
        is_sqlite = suffix == ".db3" or (suffix not in ROS2 and any(source.glob("*.db3*")))
        plugin = rosbag2.StoragePlugin.SQLITE3 if is_sqlite else rosbag2.StoragePlugin.MCAP
        writer = rosbag2.Writer(path, version=VERSION, storage_plugin=plugin)
        for key, value in (like.reader.storage.metadata.custom or {}).items():
            writer.set_custom_data(key, str(value))
        path = path / f"{path.name}{suffix}" if suffix in ROS2 else path
    with writer:
        added, connections = dict[str, Any](), {}
        for entry in like.reader.connections:
            key = repr((entry.topic, entry.msgtype, entry.ext))  # a publisher that restarts has a new connection
            if key not in added:
                added[key] = writer.add_connection(entry.topic, entry.msgtype, **_description(like, entry))
            connections[entry.id] = added[key]
        yield lambda message: writer.write(connections[message.connection.id], message.time, message.data), path


def _description(bag: Bag, entry: Any) -> dict[str, Any]:
    """Bags from before ROS 2 Iron have no hashes of their types, and in SQLite no definitions either."""
    if bag.is_ros1:
        return {"msgdef": entry.msgdef.data, "md5sum": entry.digest, **entry.ext._asdict()}
    definition, digest = entry.msgdef.data, entry.digest
    if not definition and entry.msgtype in bag.types.fielddefs:
        definition = bag.types.generate_msgdef(entry.msgtype, ros_version=2)[0]
    if not digest and definition and entry.msgdef.format.name != "IDL":
        with library_errors("a bag"):
            types = get_typestore(Stores.EMPTY)
            types.register(get_types_from_msg(definition, entry.msgtype))
            digest = types.hash_rihs01(entry.msgtype)
    return {"msgdef": definition, "rihs01": digest or NO_HASH, **entry.ext._asdict()}
