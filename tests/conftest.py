import errno
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and so would the processes that the tests of Ctrl-C start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of third-party samples, with formats/, scans/ and benchmark/."""
    if not os.environ.get("PCUP_TEST_DATA"):
        pytest.skip("PCUP_TEST_DATA is not set")
    return Path(os.environ["PCUP_TEST_DATA"])


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Switches the networks' CPU kernels off, so that their PyTorch twins run."""
    return lambda: monkeypatch.setattr("pcup.models.kernels.has_kernels", lambda tensor: False)


@pytest.fixture
def in_float32(monkeypatch):
    """As on a processor without bfloat16, whose rounding would hide small differences."""
    from pcup.pipeline import model

    def forget():
        model._loaded.cache_clear()
        model._loaded_judge.cache_clear()

    monkeypatch.setattr("pcup.models.kernels.has_bfloat16", lambda: False)
    forget()
    yield
    forget()


@pytest.fixture
def small_tiles(monkeypatch):
    """A function that sets the most points in a tile."""

    def limit(points):
        monkeypatch.setattr("pcup.pipeline.tiles.limits.TILE_POINTS", points)
        monkeypatch.setattr("pcup.pipeline.tiles.limits.TILE_QUOTA", 3 * points)

    return limit


@pytest.fixture
def windows_rules(monkeypatch):
    """No file that this process has open or mapped can be renamed, replaced or removed, nor a folder be replaced."""
    if sys.platform != "linux":
        pytest.skip("finds the open files in /proc")

    def guarded(function):
        def call(*paths, **options):
            held = Path("/proc/self/maps").read_text().split() + [
                str(fd.resolve()) for fd in Path("/proc/self/fd").iterdir()
            ]
            if not options and (
                any(str(Path(path).resolve()) in held for path in paths) or any(map(os.path.isdir, paths[1:]))
            ):
                raise PermissionError(errno.EACCES, "Access is denied", str(paths[-1]))
            return function(*paths, **options)

        return call

    monkeypatch.setattr("pcup.runtime.atomic._OPEN_FILES_ARE_PINNED", True)
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
