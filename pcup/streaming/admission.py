"""Deciding before the work whether a file goes through memory, streams, or is refused."""

from pathlib import Path

from pcup.errors import PcupError
from pcup.io.formats import format_of
from pcup.streaming import budget
from pcup.streaming.request import File, Request


def scratch_beside(destination: Path) -> Path:
    target = destination.resolve()
    return target.with_name(f".{target.name[:60]}.pcup-scratch")


def fits(request: Request, file: File) -> bool:
    return budget.fits(file.size, request.options, request.memory, could_stream=_obstacle(request, file) is None)


def may_stream(request: Request, file: File) -> bool:
    """Whether a file must stream, or has scratch files from a run that did. Raises if it must and can't."""
    if fits(request, file):
        return scratch_beside(file.destination).exists()
    check_streams(request, file, mosaic=False)
    return True


def check_streams(request: Request, file: File, mosaic: bool) -> None:
    if (obstacle := _obstacle(request, file)) is None:
        return
    held = max(budget.held_whole(file.size, request.options), file.size.reading)
    reason = "a mosaic streams" if mosaic else f"in memory it {budget.shortage(request.memory, held)}"
    raise PcupError(f"{file.source}: {reason}, but {obstacle}")


def _obstacle(request: Request, file: File) -> str | None:
    streamed = format_of(file.destination).streamed
    if request.options.normals:
        return "--normals can't stream, since it orients the whole cloud at once"
    if not streamed or request.encoding not in (None, *streamed):
        kind = f"{request.encoding} {file.destination.suffix}" if streamed else file.destination.suffix
        return f"{kind} output can't stream; use .laz, .ply, binary .pcd or text"
    if budget.LIBRARIES + file.size.unsplit > request.memory:
        return "this kind of file can't be read in parts; LAS, LAZ, text, and binary PLY and PCD without faces can"
    held = budget.held_by_tile(file.size.row, min(file.size.points, request.tile_points), 0)
    if not budget.affordable_threads(request.memory, held):
        return f"even a tile of it {budget.shortage(request.memory, held)}"
    return None
