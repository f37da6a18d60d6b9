import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pytest
from click.testing import CliRunner

from pcup.cli import main
from pcup.cli.upsample import Messages
from pcup.files import budget
from pcup.pipeline.tiles import limits

TILE_POINTS = 2000
SMALL_TILES = f"""
from pcup.__main__ import run
from pcup.files import budget
from pcup.pipeline.tiles import limits
limits.TILE_POINTS, limits.TILE_QUOTA, budget.fits_in_memory = {TILE_POINTS}, {3 * TILE_POINTS}, lambda *_: False
run()
"""
COMMAND = ["upsample", "--model", "pugcn-fast", "--device", "cpu"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def upsample(monkeypatch):
    """Runs the command in this process. With `tile`, tiles have that many points, and even a small file streams."""

    def run(line, tile=TILE_POINTS, fails=False, streams=True):
        with monkeypatch.context() as patch:
            if tile:
                patch.setattr(limits, "TILE_POINTS", tile)
                patch.setattr(limits, "TILE_QUOTA", 3 * tile)
                patch.setattr(budget, "fits_in_memory", lambda *_: not streams)
            result = CliRunner().invoke(main, [*COMMAND, *line.split()], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        assert not fails or result.stderr.count("error: ") == 1
        return result.output

    return run


@pytest.fixture
def on_progress(monkeypatch):
    """Sets a function to be called in place of the progress bar."""
    return lambda call: monkeypatch.setattr(Messages, "progress", lambda *_: nullcontext(call))


@pytest.fixture
def started():
    """Starts the command as a process, and returns it once it has finished a tile."""
    processes = []

    def start(line):
        command = [sys.executable, "-c", SMALL_TILES, *COMMAND, *line.split()]
        processes.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        while not any(Path().glob(".*scratch/tiles-*/[0-9]*")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()
