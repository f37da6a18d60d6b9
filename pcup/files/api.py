"""`pcup.upsample_files`: all that the command does, from Python."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pcup.errors import PcupError
from pcup.files.batch import check_files
from pcup.files.request import File, Request
from pcup.files.runs import run_files

type Name = str | PathLike[str]


@dataclass
class _Results:
    on_progress: Callable[[float], None]
    written: list[Path] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)

    def planned(self, name: str, points: int) -> None:
        """A function says nothing."""

    def skipped(self, count: int) -> None:
        """Nor here."""

    def finished(self, file: File, summary: str, seconds: float | None) -> None:
        self.written.append(file.destination)

    def failed(self, error: BaseException) -> None:
        self.errors.append(error)

    def progress(self, label: str) -> AbstractContextManager[Callable[[float], None]]:
        return nullcontext(self.on_progress)


def upsample_files(
    inputs: Name | Sequence[Name],
    output: Name | None = None,
    *,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> list[Path]:
    """Does what `pcup upsample INPUT... -o OUTPUT` does, for files, folders and bags. Returns the finished outputs.

    The `options` are the keywords of `pcup.upsample`, and those for files: `topic`, `mosaic`, `skip_existing`, `force`,
    `memory` (in bytes), `scheduler`, `columns`, `encoding` and `preview`.

    One bad file doesn't stop the others. Once they are done, a `PcupError` names it.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | PathLike) else list(map(Path, inputs))
    request, results = Request.of(options), _Results(progress or (lambda share: None))
    if files := check_files(paths, None if output is None else fspath(output), request, results):
        run_files(files, request, results)
    if results.errors:
        raise PcupError("\n".join(map(str, results.errors))) from results.errors[0]
    return results.written
