"""What a file takes in memory and on disk, and so whether it streams and on how many threads."""

import shutil
from pathlib import Path

from pcup.errors import PcupError
from pcup.files.request import File, Request
from pcup.io.formats import format_of
from pcup.pipeline.options import DEFAULT_RATIO
from pcup.pipeline.tiles import limits
from pcup.runtime.memory import available_memory

# Bytes, as benchmarks/large.py measures them.
LIBRARIES = 560_000_000
THREAD = 300_000_000  # for the network and its region
OUTPUT_POINT = 64  # while the format converts it
LEAST_MEMORY = 1 << 30
SMALL_FILE = 100_000_000  # in memory, up to which files run side by side


def default_memory() -> int:
    return max(LEAST_MEMORY, available_memory() // 2)


def output_points(request: Request, file: File) -> int:
    """A guess for a spacing or a density, until planning has found it."""
    options = request.options
    ratio = max(2, options.beams / 16) if options.beams else options.ratio or DEFAULT_RATIO
    return file.output_points or options.points or round(file.size.points * ratio)


def held_in_memory(request: Request, file: File) -> int:
    """Bytes of the input, its sorted copy and the output."""
    points, row, reading, _ = file.size
    return max(points * row + reading, 2 * points * row + output_points(request, file) * (row + max(row, OUTPUT_POINT)))


def held_by_thread(request: Request, file: File) -> int:
    points, row = file.size[:2]
    new = min(output_points(request, file), limits.TILE_QUOTA)
    return THREAD + min(points, limits.TILE_POINTS) * (row + limits.STUDIED_POINT) + new * row


def affordable_threads(memory: int, shared: int, each: int) -> int:
    """0 if not even one fits, within the tenth by which these figures may be off."""
    spare = memory - LIBRARIES - shared
    return max(spare // each, int(spare + memory // 10 >= each))


def spare_memory(request: Request, file: File, threads: int) -> int:
    """What a file in memory leaves."""
    held = LIBRARIES + held_in_memory(request, file) + threads * held_by_thread(request, file)
    return (request.memory or default_memory()) - held


def fits_in_memory(request: Request, file: File, memory: int) -> bool:
    """If the file would leave room for far fewer threads, streaming is quicker."""
    each = held_by_thread(request, file)
    wanted = 1 if streaming_obstacle(request, file, memory) else min(4, affordable_threads(memory, 0, each) // 2 + 1)
    return affordable_threads(memory, held_in_memory(request, file), each) >= wanted


def streaming_obstacle(request: Request, file: File, memory: int) -> str | None:
    if request.options.normals:
        return "--normals can't stream, since it orients the whole cloud at once"
    if request.options.beams or file.labels:
        return f"a sweep with {'labels' if file.labels else '--beams'} can't stream"
    if not format_of(file.destination).streams:
        return f"{file.destination.suffix} output can't stream; use .laz, .ply, .pcd or text"
    if LIBRARIES + file.size.unsplit > memory:
        return "this kind of file can't be read in parts; LAS, LAZ, text, and binary PLY and PCD without faces can"
    if not affordable_threads(memory, 0, held_by_thread(request, file)):
        return f"even a tile of it {_shortage(memory, held_by_thread(request, file))}"
    return None


def check_streams(request: Request, file: File, memory: int) -> None:
    if obstacle := streaming_obstacle(request, file, memory):
        held = held_in_memory(request, file) + held_by_thread(request, file)
        reason = "a mosaic streams" if request.mosaic else f"in memory it {_shortage(memory, held)}"
        raise PcupError(f"{file.source}: {reason}, but {obstacle}")


def _shortage(memory: int, held: int) -> str:
    return f"needs about {(LIBRARIES + held) / 2**30:,.1f}G of memory, and --memory is {memory / 2**30:,.1f}G"


def check_space(path: Path, needed: int) -> None:
    free = shutil.disk_usage(path.resolve().parent).free
    if needed > free:
        raise PcupError(
            f"{path}: not enough disk space: it needs {needed / 1e6:,.1f} MB, and {free / 1e6:,.1f} MB are free"
        )
