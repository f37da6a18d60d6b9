"""The scratch folder beside an output: who holds it, and what in it a later run may trust.

lock            held by the one run that writes this output
tiles-KEY/      finished tiles. The key sums up everything that their bytes depend on
run-XXXX/       what only the run that made it can use, such as its sorted input and outputs being written
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pcup.errors import PcupError


def scratch_beside(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(f".{target.name[:56]}.pcup-scratch")


@dataclass
class Scratch:
    folder: Path
    temporary: Path
    is_needed: bool = True  # whether a later run may have use for its finished tiles

    def keep_only(self, key: str) -> Path:
        """Removes the finished tiles of other keys, and returns the folder for those of this one."""
        results = self.folder / f"tiles-{key}"
        _remove(entry for entry in self.folder.iterdir() if entry not in (results, self.temporary))
        results.mkdir(exist_ok=True)
        return results

    def finished_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("tiles-*/[0-9]*"))


@contextmanager
def locked_scratch(folder: Path, output: Path) -> Iterator[Scratch]:
    """Locks the folder. At the end it is removed, unless it has finished tiles that a rerun can use."""
    from filelock import FileLock, Timeout

    folder.mkdir(exist_ok=True)
    lock, scratch = FileLock(folder / "lock"), Scratch(folder, folder / f"run-{os.urandom(6).hex()}")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise PcupError(f"{output}: another pcup run is writing it") from error
    try:
        _remove(folder.glob("run-*"))
        scratch.temporary.mkdir()
        yield scratch
    finally:
        is_useful = scratch.is_needed and scratch.finished_bytes()
        _remove([scratch.temporary] if is_useful else folder.iterdir())
        if not is_useful:
            with suppress(OSError):  # Windows keeps a file that is open, and removes this one on release
                (folder / "lock").unlink()
        lock.release()
        with suppress(OSError):  # it has tiles, or another run has just moved in
            folder.rmdir()


def _remove(entries: Iterable[Path]) -> None:
    for folder in list(filter(Path.is_dir, entries)):
        shutil.rmtree(folder, ignore_errors=True)  # a killed run's workers may still be writing there
