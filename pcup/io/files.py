"""What every format module is given: an open file, its limits, and a way to fail or warn that names it."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pcup.errors import PcupError, note

MAX_HEADER_BYTES = 1 << 20
MAX_COLUMNS = 4096
MAX_LINE_BYTES = 1 << 24
BLOCK_BYTES = 1 << 20  # read at a time
RESULT_TAG = re.compile(r"_(x|n|spacing|density|beams)\d+(\.\d+)?(e[-+]\d+)?$")  # what `pcup upsample` adds to a name

# Bytes that aren't UTF-8, such as a Latin-1 comment, pass through unchanged.
UNDECODABLE = "surrogateescape"


class FormatError(PcupError):
    """The cause alone. `naming` puts the file's path in front of it."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise PcupError(f"{path}: {' '.join(str(error).splitlines())}") from error


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """Around a library's parser, which meets a damaged file with whatever error its code happens to hit."""
    try:
        yield
    except PcupError, MemoryError, Warning:
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # Rust's, with no module
            raise
        detail = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise FormatError(f"truncated, damaged or not {kind}: {detail}") from error


def warn(path: Path, message: str) -> None:
    note(f"{path}: {message}")


def shown(text: str) -> str:
    """A piece of a file, quoted and short enough for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def whole_number(text: str, what: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise FormatError(f"{what} must be a whole number, not {shown(text)}")
    return int(text)


class Size(NamedTuple):
    """What a file will take in memory, from its header or a look at its first rows."""

    points: int
    row: int  # bytes a point, with float64 coordinates
    reading: int  # more bytes while it is read whole
    unsplit: int = 0  # those of all these bytes that it takes even when it is read in parts

    @staticmethod
    def whole(points: int, row: int, reading: int) -> Size:
        """Of a file that can't be read in parts."""
        return Size(points, row, reading, points * row + reading)


@dataclass
class Source:
    path: Path
    file: BinaryIO
    size: int  # bytes
    columns: int | list[str] | None = None  # the user's word on headerless data
    scratch: Path | None = None  # a folder for lazy columns, if the file is to be read in parts

    @property
    def remaining(self) -> int:
        return self.size - self.file.tell()

    def require(self, size: int, count: int, what: str = "points") -> None:
        """Checks a declared count against the file's length, before any memory is set aside for it."""
        if size > self.remaining:
            raise FormatError(
                f"truncated: the header declares {count:,} {what}, "
                f"which need at least {size:,} bytes, but {self.remaining:,} are left"
            )

    def header_lines(self, last: str) -> Iterator[str]:
        """Lines from the top of the file, for as long as the caller goes on. `last` names the one that it awaits."""
        while line := self.file.readline(MAX_HEADER_BYTES + 1):
            if self.file.tell() > MAX_HEADER_BYTES:
                raise FormatError(f"no {last} line within the first 1 MiB, which is the limit for a header")
            if b"\r" in line.strip():
                raise FormatError("its lines end in a bare carriage return; save it with Unix or Windows line endings")
            text = line.decode("utf-8-sig", UNDECODABLE).strip()
            if line.endswith(b"\n") or text.startswith(last):
                yield text
        raise FormatError(f"truncated: the header ends before its {last} line")

    def line_blocks(self) -> Iterator[list[str]]:
        """The rest of the file as lines, in blocks small enough for Ctrl-C to get in between."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")(UNDECODABLE), translate=True)
        rest = ""
        while data := self.file.read(BLOCK_BYTES):
            is_last = self.remaining <= 0
            *lines, rest = (rest + decoder.decode(data, is_last)).split("\n")
            if len(rest) > MAX_LINE_BYTES:
                raise FormatError("has a line longer than 16 MiB, which is the limit")
            yield [*lines, rest] if is_last and rest else lines


@contextmanager
def opened(path: Path, columns: int | list[str] | None = None, scratch: Path | None = None) -> Iterator[Source]:
    try:
        with naming(path):
            if path.exists() and not path.is_file():  # opening a named pipe would wait for ever
                raise FormatError("a folder, not a file" if path.is_dir() else "not a regular file")
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                if size == 0:
                    raise FormatError("the file is empty")
                yield Source(path, file, size, columns, scratch)
    except OSError as error:
        raise PcupError(f"{path}: can't read: {error.strerror or error}") from error


@dataclass
class Target:
    path: Path  # the final name; `file` is its hidden stand-in
    file: BinaryIO
    encoding: str
    encoding_is_default: bool = False  # neither the user nor the source file chose it
    left_out: list[str] = field(default_factory=list)  # what the format can't hold, for one warning at the end

    def write_lines(self, lines: list[str]) -> None:
        """Header lines. A line break inside one would turn the rest of a user's text into header syntax."""
        self.file.write("".join(" ".join(line.splitlines()) + "\n" for line in lines).encode("utf-8", UNDECODABLE))
