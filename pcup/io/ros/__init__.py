"""ROS bags. Only `bag` and `points` need the `rosbags` library."""

from importlib.util import find_spec
from pathlib import Path

from pcup.errors import PcupError

ROS1, ROS2 = ".bag", (".mcap", ".db3")


def is_bag(path: Path) -> bool:
    """A ROS 2 bag is a folder with a description and one or more files, or such a file alone."""
    if path.is_dir():
        is_described = (path / "metadata.yaml").is_file()
        return is_described and any(file.name.removesuffix(".zstd").endswith(ROS2) for file in path.iterdir())
    return path.suffix.lower() in (ROS1, *ROS2)


def check_convertible(source: Path, destination: Path) -> None:
    if find_spec("rosbags") is None:
        raise PcupError(f"{source}: bags need pcup's 'ros' extra: pip install rosbags")
    given, wanted = source.suffix.lower(), destination.suffix.lower()
    if given == ROS1 and not source.is_dir():
        if wanted != ROS1:
            raise PcupError(f"{destination}: a ROS 1 bag becomes a .bag file")
    elif wanted == ROS1 or not (wanted in ROS2 or source.is_dir()):
        raise PcupError(f"{destination}: a ROS 2 bag becomes an .mcap or .db3 file, or a folder if it is one")
