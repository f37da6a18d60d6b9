"""What a run is asked to do, in a form that can go to another machine, and whom it tells how things went."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from pcup.io.files import Size
from pcup.pipeline.options import Options


@dataclass(frozen=True)
class Request:
    options: Options
    model: str
    judge: str
    device: str
    threads: int | None
    memory: int | None  # bytes for each process
    columns: str | None
    crs: str | None
    encoding: str | None
    preview: Path | None
    force: bool
    mosaic: bool
    scheduler: str | None


class File(NamedTuple):
    source: Path
    destination: Path
    size: Size


class Listener(Protocol):
    """Its methods may be called on any thread, but on one at a time."""

    def finished(self, file: File, summary: str, seconds: float | None) -> None:
        """The files of a mosaic share their work, and have no time of their own."""

    def failed(self, error: BaseException) -> None:
        """One file failed, and the rest go on."""

    def progress(self, label: str) -> AbstractContextManager[Callable[[float], None]]:
        """Yields a function that takes the finished share of the work."""
