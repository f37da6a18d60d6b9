"""What the command does to its whole process, which a library call must leave alone."""

import ctypes
import gc
import os
import platform
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pcup.runtime import atomic

GRACE_SECONDS = 1.5  # for a command to tidy up after Ctrl-C
TRIM_THRESHOLD, TOP_PAD, MMAP_MAX = -1, -2, -4  # mallopt(3)
SHOW_CURSOR = b"\x1b[?25h\n"


def own_error_stream() -> None:
    """Gives Python's messages a descriptor of their own, so that what a native library prints can be hidden."""
    if sys.stderr:
        sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")


def end_soon_after_interrupt() -> None:
    """Python takes Ctrl-C only between its own instructions. This thread hears it at once, whatever the others do."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def watch() -> None:
        while signal.SIGINT not in reader.recv(64):
            pass
        time.sleep(GRACE_SECONDS)
        for path in list(atomic.unfinished):
            with suppress(OSError):
                path.unlink()
        if os.isatty(2):
            os.write(2, SHOW_CURSOR)
        os._exit(128 + signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def ending_at_interrupt() -> Iterator[None]:
    """For work that leaves nothing to tidy up, in libraries that keep every other Python thread waiting."""
    before = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For importing PyTorch. Its million objects are no garbage, and scanning them now and at exit takes 0.5 s."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def limited_libraries(threads: int | None) -> Iterator[None]:
    """libigl and OpenBLAS take their number of threads from the environment, when they are first used."""
    added = [name for name in ("IGL_NUM_THREADS", "OPENBLAS_NUM_THREADS") if threads and name not in os.environ]
    os.environ.update(dict.fromkeys(added, str(threads)))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def keep_freed_memory() -> None:
    """Makes glibc keep freed blocks for the next training step, since fresh pages cost as much as the network."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        for setting, value in (MMAP_MAX, 0), (TRIM_THRESHOLD, 1 << 30), (TOP_PAD, 1 << 26):
            ctypes.CDLL(None).mallopt(setting, value)
