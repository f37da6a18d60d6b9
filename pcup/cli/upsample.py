"""`pcup upsample`: its arguments and messages."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pcup.cli.groups import GroupedCommand
from pcup.cli.messages import progress_bar, report, say, show
from pcup.cli.options import field_options, reading_options
from pcup.cli.process import without_garbage_collection
from pcup.models.bundled import DEFAULT, JUDGE
from pcup.pipeline.options import MIN_CONFIDENCE

if TYPE_CHECKING:
    from pcup.files.request import File

GROUPS = {
    "Everyday": "output ratio points spacing density force preview quiet help",
    "The surface": "denoise even fill-holes normals",
    "Scans": "beams only-class sensor max-gap confidence min-confidence",
    "Fields and formats": "topic blend copy columns crs encoding",
    "Large jobs": "skip-existing mosaic memory threads device scheduler",
    "The networks": "model judge patch-size seed",
}


@dataclass
class Messages:
    """Listens to a run, and tells the user."""

    quiet: bool
    has_failed: bool = False

    def planned(self, name: str, points: int) -> None:
        if not self.quiet:
            say(f"{name}: that takes {points:,} points")

    def skipped(self, count: int) -> None:
        if count and not self.quiet:
            show(f"skipped {count:,} {'file that has its output' if count == 1 else 'files that have their outputs'}")

    def finished(self, file: File, summary: str, seconds: float | None) -> None:
        if not self.quiet:
            duration = "" if seconds is None else f" in {seconds:.{1 if seconds >= 1 else 2}f} s"
            show(f"{file.source} -> {file.destination}: {summary}{duration}")

    def failed(self, error: BaseException) -> None:
        report(error)
        self.has_failed = True

    def progress(self, label: str) -> AbstractContextManager[Callable[[float], None]]:
        return progress_bar(label, self.quiet)

    def compiling(self) -> None:
        if not self.quiet:
            say("Compiling kernels for this processor. It takes a few seconds, on first use only.")


def _classes(ctx: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> tuple[int, ...] | None:
    return tuple(click.INT(word, parameter, ctx) for words in lists for word in words.split(",")) or None


def _bytes(ctx: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(?:i?B)?", text, re.IGNORECASE)):
        raise click.BadParameter(f"{text!r} is not a size such as 2G or 1500M")
    return int(float(match[1]) * {"M": 2**20, "G": 2**30, "T": 2**40}[match[2].upper()])


@click.command(cls=GroupedCommand, groups=GROUPS)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-r", "--ratio", type=float, help="Output points for each valid input point; above 1.  [default: 4]")
@click.option("--points", type=int, metavar="N", help="Exact number of output points, instead of a ratio.")
@click.option("--spacing", type=float, metavar="D", help="Fill sparse parts until points are about this far apart.")
@click.option("--density", type=float, metavar="N", help="Fill sparse parts up to N points for each square unit.")
@click.option("--beams", type=int, metavar="N", help="Make a LiDAR sweep into that of a sensor with N beams.")
@click.option("--fill-holes", type=float, metavar="SIZE", help="Close the holes that are no wider than this.")
@click.option("--topic", metavar="NAME", help="The PointCloud2 topic of a ROS bag.  [default: its only one]")
@click.option("--skip-existing", is_flag=True, help="Skip the inputs that have their output, to continue a run.")
@click.option("-o", "--output", metavar="OUT", help="File, or folder for several inputs.  [default: NAME_x4.EXT]")
@click.option("--denoise", is_flag=True, help="Regenerate the measured points too, instead of keeping them.")
@click.option("--even", is_flag=True, help="Aim at one density everywhere, instead of following the scan's own.")
@click.option("--max-gap", type=float, metavar="DISTANCE", help="No new point lies farther from a measured one.")
@click.option(
    "--only-class",
    "only_classes",
    multiple=True,
    callback=_classes,
    metavar="N,N",
    help="Upsample only these classes. The ratio applies to them.",
)
@click.option("--normals", is_flag=True, help="Add oriented normals, unless the input has its own.")
@click.option("--sensor", default="auto", show_default=True, metavar="X,Y,Z|none", help="Where it was scanned from.")
@click.option("--confidence", is_flag=True, help="Add pcup_confidence: the chance that a point is on a true surface.")
@click.option("--min-confidence", default=MIN_CONFIDENCE, show_default=True, metavar="P", help="For a new point.")
@click.option("--model", default=DEFAULT, show_default=True, metavar="NAME|PATH", help="See `pcup models`.")
@click.option("--judge", default=JUDGE, metavar="PATH", help="A judge that you trained.  [default: the bundled one]")
@click.option("--patch-size", type=int, metavar="N", help="Points in a patch.  [default: the model's own]")
@click.option("--device", default="auto", show_default=True, metavar="auto|cpu|cuda|mps", help="Where to compute.")
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="CPU threads.  [default: all cores]")
@click.option("--memory", callback=_bytes, metavar="SIZE", help="Larger jobs stream.  [default: half of what is free]")
@click.option("--mosaic", is_flag=True, help="Treat the files as adjacent parts of one cloud.")
@click.option("--scheduler", metavar="tcp://HOST:PORT", help="Run on a Dask cluster that shares this storage.")
@click.option("--seed", type=int, default=0, show_default=True, help="Picks where FPS starts.")
@field_options
@reading_options
@click.option("--encoding", metavar="NAME", help="ascii, binary, binary_big_endian (PLY) or binary_compressed (PCD).")
@click.option("--preview", type=click.Path(path_type=Path), metavar="PNG", help="Also draw before and after.")
@click.option("--force", is_flag=True, help="Replace outputs that exist. Inputs are never replaced.")
@click.option("-q", "--quiet", is_flag=True, help="No progress bar and no summary.")
@click.pass_context
def upsample(ctx: click.Context, inputs: tuple[Path, ...], output: str | None, quiet: bool, **flags: Any) -> None:
    """Make point clouds dense. INPUT is files, folders or ROS bags.

    Measured points come first in the result, unchanged, and every field is carried.

    \b
    Examples:
      pcup upsample scan.ply                      writes scan_x4.ply
      pcup upsample scan.pcd -r 7 -o dense.ply    any ratio, any pair of formats
      pcup upsample scans/ -o dense/              a whole folder
      pcup upsample site.laz --only-class 2 --spacing 0.25 --fill-holes 20
      pcup upsample drive.mcap --topic /points --beams 64 -o dense.mcap
      pcup upsample huge.laz --memory 2G -o dense.laz
      pcup upsample tiles/ --mosaic -o dense/
    """
    from pcup.files.batch import check_files
    from pcup.files.request import Request

    request, messages = Request.of(flags), Messages(quiet)
    if files := check_files(inputs, output, request, messages):  # first, so that a bad path doesn't wait for PyTorch
        with without_garbage_collection():
            from pcup.files.runs import run_files
            from pcup.geometry.jit import when_compiling

        with when_compiling(messages.compiling):
            run_files(files, request, messages)
    ctx.exit(int(messages.has_failed))
