"""What a job takes in memory and on disk, and so whether it streams and on how many threads."""

import shutil
from pathlib import Path

import psutil

from pcup.errors import PcupError
from pcup.io.files import Size
from pcup.pipeline.options import DEFAULT_RATIO, Options

# Bytes, as benchmarks/large.py measures them.
LIBRARIES = 560_000_000
THREAD = 380_000_000
MEASURED_POINT = 250  # its neighbours, role and place in the trees
OUTPUT_POINT = 64  # while the format converts it
LEAST_MEMORY = 1 << 30

TILE_POINTS = 350_000  # at most. Fixed, so that the result doesn't depend on the memory or the machine
TILE_YIELD = 3  # a tile that is to give more new points than this many full ones is worked on in pieces
_HALO_SHARE = 0.2


def default_memory() -> int:
    return max(LEAST_MEMORY, psutil.virtual_memory().available // 2)


def held_whole(size: Size, options: Options) -> int:
    """Bytes of a cloud's own while it is upsampled in memory."""
    output = options.points or round(size.points * (options.ratio or DEFAULT_RATIO))
    return size.points * (2 * size.row + MEASURED_POINT) + output * (size.row + OUTPUT_POINT)


def held_by_tile(row: int, points: int = TILE_POINTS, quota: int = TILE_YIELD * TILE_POINTS) -> int:
    return int(points * (1 + _HALO_SHARE) * (row + MEASURED_POINT)) + quota * row


def affordable_threads(memory: int, held: int) -> int:
    """0 if not even one fits, within the tenth by which these figures may be off."""
    spare = memory - LIBRARIES - held
    return max(spare // THREAD, int(spare + memory // 10 >= THREAD))


def fits(size: Size, options: Options, memory: int, could_stream: bool) -> bool:
    """Whether to work in memory. If that would leave room for far fewer threads, streaming is quicker."""
    if LIBRARIES + size.points * size.row + size.reading > memory:
        return False
    wanted = min(4, affordable_threads(memory, held_by_tile(size.row)) // 2 + 1) if could_stream else 1
    return affordable_threads(memory, held_whole(size, options)) >= wanted


def shortage(memory: int, held: int) -> str:
    return f"needs about {(LIBRARIES + THREAD + held) / 2**30:,.1f}G of memory, and --memory is {memory / 2**30:,.1f}G"


def check_space(path: Path, needed: int) -> None:
    free = shutil.disk_usage(path.resolve().parent).free
    if needed > free:
        raise PcupError(
            f"{path}: not enough disk space: it needs {needed / 1e6:,.1f} MB, and {free / 1e6:,.1f} MB are free"
        )
