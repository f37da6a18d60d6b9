"""What a run is asked to do, in a form that can go to another machine, and whom it tells how things went."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pcup.errors import PcupError
from pcup.io.files import Size
from pcup.models.bundled import DEFAULT, JUDGE
from pcup.pipeline.options import Options


@dataclass(frozen=True)
class Request:
    options: Options
    model: str = DEFAULT
    judge: str = JUDGE
    device: str = "auto"
    threads: int | None = None
    memory: int | None = None  # bytes for each process
    columns: str | None = None
    crs: str | None = None
    encoding: str | None = None
    preview: Path | None = None
    force: bool = False
    skip_existing: bool = False
    mosaic: bool = False
    scheduler: str | None = None
    topic: str | None = None

    @staticmethod
    def of(settings: Mapping[str, Any]) -> Request:
        """From its own settings and those of `Options`, side by side."""
        own = {field.name for field in fields(Request)[1:]}
        if unknown := settings.keys() - own - {field.name for field in fields(Options)}:
            raise PcupError(f"there is no option {min(unknown)!r}")
        request = Request(Options.among(settings), **{name: settings[name] for name in own & settings.keys()})
        return replace(request, preview=request.preview and Path(request.preview))


class File(NamedTuple):
    source: Path
    destination: Path
    size: Size = Size(0, 0, 0)
    labels: tuple[tuple[Path, Path], ...] = ()  # the source and the destination of each file of its points' labels
    is_bag: bool = False
    output_points: int | None = None  # where they follow from the points, and planning has found them


class Listener(Protocol):
    """Its methods may be called on any thread, but on one at a time."""

    def planned(self, name: str, points: int) -> None:
        """A spacing or a density is about to give so many points."""

    def skipped(self, count: int) -> None:
        """So many files have their outputs already."""

    def finished(self, file: File, summary: str, seconds: float | None) -> None:
        """The files of a mosaic share their work, and have no time of their own."""

    def failed(self, error: BaseException) -> None:
        """One file failed, and the rest go on."""

    def progress(self, label: str) -> AbstractContextManager[Callable[[float], None]]:
        """Yields a function that takes the finished share of the work."""
