"""The scratch folder beside the output: who holds it, and what in it a later run may trust.

lock            held by the one run that writes this output
v1-KEY/         finished tiles. The key sums up everything that their bytes depend on
run-XXXX/       the input as columns and tiles, and outputs being written. No other run reads it
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, cast

from filelock import FileLock, Timeout

from pcup.errors import PcupError
from pcup.io.files import opened
from pcup.models.bundled import find_checkpoint
from pcup.streaming.request import File, Request

FORMAT_VERSION = 1


class Digest(NamedTuple):
    content: str
    stamp: list[int]


def stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def digest_of(request: Request, _: None, path: Path) -> Digest:
    with opened(path) as source:
        before = stamp(path)
        return Digest(hashlib.file_digest(cast(BufferedReader, source.file), "sha256").hexdigest(), before)


def run_key(request: Request, inputs: Sequence[tuple[File, Digest]]) -> str:
    model = digest_of(request, None, find_checkpoint(request.model)).content
    settings = [asdict(request.options), request.device, request.tile_points, request.columns, request.encoding]
    files = [(file.source.name, digest.content) for file, digest in inputs]
    described = json.dumps([version("pcup"), model, settings, files])
    return f"v{FORMAT_VERSION}-{hashlib.sha256(described.encode()).hexdigest()[:32]}"


class Scratch:
    def __init__(self, folder: Path):
        self.folder, self.temporary = folder, folder / f"run-{os.urandom(6).hex()}"
        self.finished = False  # whether no later run needs anything here

    def keep_only(self, key: str) -> Path:
        """Removes what earlier runs left, but for the finished tiles under `key`, and returns their folder."""
        for entry in self.folder.iterdir():
            if entry.is_dir() and entry.name not in (key, self.temporary.name):
                shutil.rmtree(entry, ignore_errors=True)  # a killed run's workers may still be writing there
        (self.folder / key).mkdir(exist_ok=True)
        return self.folder / key


@contextmanager
def holding(folder: Path, output: Path) -> Iterator[Scratch]:
    """Locks the folder. At the end it is removed, unless it has finished tiles that a rerun can use."""
    folder.mkdir(exist_ok=True)
    lock, scratch = FileLock(folder / "lock"), Scratch(folder)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise PcupError(f"{output}: another pcup run is writing it") from error
    try:
        scratch.temporary.mkdir()
        yield scratch
    finally:
        useful = not scratch.finished and any(folder.glob(f"v{FORMAT_VERSION}-*/[0-9]*"))
        for entry in [scratch.temporary] if useful else list(filter(Path.is_dir, folder.iterdir())):
            shutil.rmtree(entry, ignore_errors=True)
        if not useful:
            with suppress(OSError):  # Windows keeps a file that is open
                (folder / "lock").unlink()
        lock.release()
        with suppress(OSError):  # it has tiles, or another run has just moved in
            folder.rmdir()
