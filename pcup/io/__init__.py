"""Reading and writing point clouds. The file's extension picks the format."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcup.cloud import Cloud
from pcup.io.columns import from_columns, parse_columns
from pcup.io.crs import with_crs
from pcup.io.files import FormatError, Size, Target, naming, opened, warn
from pcup.io.formats import FORMATS, format_of, is_named_as_colmap
from pcup.runtime.atomic import replacing

__all__ = [
    "can_read",
    "check_writable",
    "note_left_out",
    "output_suffix",
    "read",
    "read_lazily",
    "size_of",
    "write",
    "write_into",
]


def read(
    path: str | PathLike[str], *, columns: int | str | Sequence[str] | None = None, crs: str | None = None
) -> Cloud:
    """Every row of a file as it is stored, non-finite ones included.

    `columns` describes a .bin, .npy or text table: a count, or names such as "x,y,z,intensity".
    Formats that declare their own fields ignore it. `crs` overrules the file's coordinate reference system: it is
    anything that PROJ knows, such as "EPSG:4326", or "none" where x, y and z share one unit.
    """
    return read_lazily(Path(path), None, columns, crs)


def read_lazily(
    path: Path, scratch: Path | None, columns: int | str | Sequence[str] | None = None, crs: str | None = None
) -> Cloud:
    """`read`, but where the format allows, in parts and into lazy columns that lie in the folder `scratch`."""
    with naming(path):
        wanted = parse_columns(columns)
    # A signalling NaN in a file is data like any other, but NumPy warns when it changes its type.
    with opened(path, wanted, scratch) as source, np.errstate(invalid="ignore", over="ignore"):
        file_format = format_of(path)
        cloud: Cloud = file_format.load().read(source)
    cloud.metadata["format"] = file_format.name
    return with_crs(cloud, crs)


def size_of(path: Path) -> Size:
    """What reading a file would take, without reading it."""
    with opened(path) as source:
        file_format = format_of(path)
        if file_format.least_row:
            return Size.whole(source.size // file_format.least_row, 28, source.size * file_format.reading)
        size: Size = file_format.load().size(source)
        return size


def write(path: str | PathLike[str], cloud: Cloud | np.ndarray, *, encoding: str | None = None) -> None:
    """Saves a Cloud or an [N, 3+] array, replacing any file at `path`. A failure leaves nothing behind.

    `encoding` is "ascii", "binary", "binary_big_endian" or "binary_compressed", where the format has it. The default
    is that of the file that the cloud came from, if it had this format, and otherwise binary. PCD with float64
    coordinates defaults to ascii, because Open3D reads those as zeros from binary.
    """
    path = Path(path)
    check_writable(path, encoding)
    if not isinstance(cloud, Cloud):
        with naming(path):
            cloud = from_columns(cloud)
    with replacing(path) as file:
        left_out = write_into(file, path, cloud, encoding)
    note_left_out(path, left_out)


def write_into(file: BinaryIO, path: Path, cloud: Cloud, encoding: str | None) -> list[str]:
    """Writes a cloud, lazy or not, to the stand-in for `path`. Returns what the format had to leave out."""
    with naming(path), np.errstate(invalid="ignore"):
        file_format = format_of(path)
        former = cloud.metadata.get("encoding") if cloud.metadata.get("format") == file_format.name else None
        encoding = encoding or (former if former in file_format.encodings else None)
        target = Target(path, file, encoding or file_format.encodings[0], encoding_is_default=encoding is None)
        file_format.load().write(target, cloud)
    keeps_header = cloud.metadata.get("suffix") == path.suffix.lower()  # which names longitude and latitude
    if cloud.metadata.get("crs") and not file_format.holds_crs and not keeps_header:
        target.left_out.append("the coordinate reference system")
    return target.left_out


def note_left_out(path: Path, left_out: list[str]) -> None:
    if left_out:
        warn(path, f"left out what {path.suffix} can't hold: {', '.join(left_out)}")


def check_writable(path: str | PathLike[str], encoding: str | None = None) -> None:
    """Raises now if `write` would refuse this extension or encoding."""
    path = Path(path)
    with naming(path):
        encodings = format_of(path).encodings
        if not encodings:
            writable = " ".join(suffix for suffix, entry in FORMATS.items() if entry.encodings)
            raise FormatError(f"pcup reads {path.suffix} files but doesn't write them; it writes {writable}")
        if path.name.lower().endswith(".copc.laz"):
            raise FormatError("pcup writes plain LAZ, not COPC; choose a name that ends in .laz without .copc")
        if encoding is not None and encoding not in encodings:
            raise FormatError(f"{path.suffix} has no {encoding!r} encoding, only {', '.join(encodings)}")


def can_read(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() in FORMATS


def output_suffix(path: str | PathLike[str]) -> str:
    """The extension for the upsampled copy of a file: its own, or .ply where pcup only reads the format."""
    suffix = Path(path).suffix
    is_writable = can_read(path) and FORMATS[suffix.lower()].encodings and not is_named_as_colmap(Path(path))
    return suffix if is_writable else ".ply"
