"""The table of extensions. A format's module, and so its library, is imported when it is first used."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from pcup.io.files import FormatError
from pcup.io.ros import ROS1, ROS2


@dataclass(frozen=True)
class Format:
    name: str  # its module has read(Source) -> Cloud and, with any encodings, write(Target, Cloud)
    encodings: tuple[str, ...] = ()  # the default first; none where pcup only reads the format
    streams: bool = True  # whether it writes lazy columns
    holds_crs: bool = False
    holds_grid: bool = False  # whether it keeps a cloud organised
    extra: tuple[str, str] | None = None  # the optional package that it needs, and the extra that installs it

    # For a module without size(Source) -> Size: the fewest bytes that a point takes in the file, and the bytes of
    # memory that reading takes for each of the file's.
    least_row: int = 0
    reading: int = 0

    def load(self) -> ModuleType:
        return import_module(f"pcup.io.{self.name}")


_TEXT = Format("text", ("ascii",))
_COLMAP = Format("colmap", least_row=51, reading=3)
_SCENE = Format("mesh.scene", least_row=24, reading=10)

FORMATS = {
    ".ply": Format("ply", ("binary", "binary_big_endian", "ascii")),
    ".pcd": Format("pcd", ("binary", "binary_compressed", "ascii"), holds_grid=True),
    ".xyz": _TEXT,
    ".txt": _TEXT,
    ".asc": _TEXT,
    ".csv": _TEXT,
    ".pts": _TEXT,
    ".ptx": Format("text.ptx"),
    ".las": Format("las", ("binary",), holds_crs=True),
    ".laz": Format("las", ("binary_compressed",), holds_crs=True),
    ".e57": Format("e57", ("binary",), streams=False, holds_crs=True, extra=("pye57", "e57"), least_row=12, reading=6),
    ".bin": Format("raw", ("binary",), least_row=12, reading=2),
    ".npy": Format("npy", ("binary",), least_row=12, reading=2),
    ".off": Format("mesh.off", least_row=24, reading=10),
    ".obj": Format("mesh.obj", least_row=24, reading=10),
    ".stl": _SCENE,
    ".glb": _SCENE,
}


def is_named_as_colmap(path: Path) -> bool:
    return path.name.lower() in ("points3d.bin", "points3d.txt")


def format_of(path: Path) -> Format:
    is_binary_model = is_named_as_colmap(path) and path.suffix.lower() == ".bin"  # the text form tells by its content
    found = _COLMAP if is_binary_model else FORMATS.get(path.suffix.lower())
    if found is None and path.suffix.lower() in (ROS1, *ROS2):
        raise FormatError("a ROS bag, which holds many clouds; pcup only upsamples one into another bag")
    if found is None:
        problem = f"unknown extension {path.suffix!r}" if path.suffix else "no extension"
        raise FormatError(f"{problem}; pcup knows {' '.join(FORMATS)}")
    if found.extra and find_spec(found.extra[0]) is None:
        package, extra = found.extra
        raise FormatError(f"{path.suffix} files need pcup's {extra!r} extra: pip install {package}")
    return found
