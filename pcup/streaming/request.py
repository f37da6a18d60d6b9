"""What a run is asked to do, in a form that can go to another machine, and what it reports for each file."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pcup.io.files import Size
from pcup.models.bundled import find_checkpoint
from pcup.pipeline.options import Options

if TYPE_CHECKING:
    from pcup.pipeline.api import Upsampler
    from pcup.pipeline.assembly import Counts


@dataclass(frozen=True)
class Request:
    options: Options
    model: str
    device: str
    threads: int | None
    memory: int  # bytes for each process
    tile_points: int
    columns: str | None = None
    encoding: str | None = None
    preview: Path | None = None

    @property
    def upsampler(self) -> "Upsampler":
        return _upsampler(self.model, self.options, self.device, find_checkpoint(self.model).stat().st_mtime_ns)


class File(NamedTuple):
    source: Path
    destination: Path
    size: Size


class Done(NamedTuple):
    file: File
    counts: "Counts | None"  # none if an earlier run finished it


@lru_cache(1)
def _upsampler(model: str, options: Options, device: str, modified: int) -> "Upsampler":
    """Kept between tasks. A worker outlives a run, so it must notice a checkpoint that was `modified` since."""
    from pcup.pipeline.api import Upsampler

    return Upsampler(model, options, device, None)
