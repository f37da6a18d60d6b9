"""Writing a file so that it appears whole or not at all, and never costs another one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from pcup.errors import PcupError

_OPEN_FILES_ARE_PINNED = sys.platform == "win32"  # there, they can be neither renamed nor removed
_SWEPT_SLOTS = 4

unfinished: set[Path] = set()  # for a process that must end at once to remove


@contextmanager
def replacing(path: Path, overwrite: bool = True) -> Iterator[BinaryIO]:
    """A hidden file beside `path` that takes its place once the block ends without an error."""
    with write_errors(path), _stand_in(path.resolve()) as file:
        if path.is_file():  # private data is private while it is written too
            with suppress(OSError):
                Path(file.name).chmod(path.stat().st_mode | 0o600)
        yield file
        file.flush()
        os.fsync(file.fileno())
        if _OPEN_FILES_ARE_PINNED:
            file.close()
        publish(Path(file.name), path, overwrite)


def publish(finished: Path, path: Path, overwrite: bool) -> None:
    """Moves a finished file to `path` on the same file system. One that it replaces passes on its permissions."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise PcupError(f"{path}: not a regular file, so it can't be replaced")
    if overwrite:
        with suppress(OSError):  # there is no such file, or the file system has no permissions
            former = target.stat()
            finished.chmod(former.st_mode)
            if sys.platform != "win32":
                os.chown(finished, former.st_uid if os.geteuid() == 0 else -1, former.st_gid)
        finished.replace(target)
        return
    try:
        try:
            target.hardlink_to(finished)  # unlike a rename, this fails if the name is taken
            finished.unlink()
        except OSError:  # so does this, where there are no hard links
            target.touch(exist_ok=False)
            finished.replace(target)
    except FileExistsError as error:
        raise PcupError(f"{path}: appeared while pcup was working, and is kept; use --force to replace it") from error


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PcupError(f"{path}: can't write: {error.strerror or error}") from error


@contextmanager
def _stand_in(target: Path) -> Iterator[BinaryIO]:
    """Its name follows from the target's, so that the next run finds one that `kill -9` has left."""
    _sweep(target)
    try:
        with _locked_slot(target) as file:
            yield file
    except KeyboardInterrupt:  # it can come just as the file is made, before anything is in charge of that
        _sweep(target)
        raise


@contextmanager
def _locked_slot(target: Path) -> Iterator[BinaryIO]:
    for slot in count():
        path = _slot(target, slot)
        try:
            file = path.open("xb")
        except FileExistsError:
            continue
        with file:
            with suppress(OSError):  # a file system without locks
                _lock(file, wait=True)
            if not _is_named(file, path):  # another run took it for abandoned before it was locked
                continue
            unfinished.add(path)
            try:
                yield file
            finally:
                unfinished.discard(path)
                if _OPEN_FILES_ARE_PINNED:
                    file.close()
                if file.closed or _is_named(file, path):
                    with suppress(OSError):
                        path.unlink()
            return


def _sweep(target: Path) -> None:
    for slot in range(_SWEPT_SLOTS):
        with suppress(OSError):
            _remove_if_abandoned(_slot(target, slot))


def _slot(target: Path, number: int) -> Path:
    return target.with_name(f".{target.name[:56]}.pcup-{number}.part")


def _remove_if_abandoned(path: Path) -> None:
    """Raises OSError if a living process holds the file."""
    if _OPEN_FILES_ARE_PINNED:
        path.unlink()
    elif path.is_file():
        with path.open("r+b") as file:
            _lock(file, wait=False)
            if _is_named(file, path):
                path.unlink()


def _lock(file: BinaryIO, wait: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _is_named(file: BinaryIO, path: Path) -> bool:
    return path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())
