import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from pcup.cli import main
from pcup.streaming import budget

TILE_POINTS = 2000
SMALL_TILES = f"""
from pcup.streaming import budget
budget.TILE_POINTS, budget.fits = {TILE_POINTS}, lambda *_, **__: False
from pcup.cli import main
main()
"""
COMMAND = ["upsample", "--model", "pugcn-fast", "--device", "cpu"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def upsample(monkeypatch):
    """Runs the command in this process. With `tile`, even a small file streams, in tiles of that many points."""

    def run(line, tile=TILE_POINTS, fails=False):
        with monkeypatch.context() as patch:
            if tile:
                patch.setattr(budget, "TILE_POINTS", tile)
                patch.setattr(budget, "fits", lambda *_, **__: False)
            result = CliRunner().invoke(main, [*COMMAND, *line.split()], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        assert not fails or result.stderr.count("error: ") == 1
        return result.output

    return run


@pytest.fixture
def started():
    """Starts the command as a process, and returns it once it has finished a tile."""
    processes = []

    def start(line):
        command = [sys.executable, "-c", SMALL_TILES, *COMMAND, *line.split()]
        processes.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        while not any(Path().glob(".*scratch/v1-*/[0-9]*")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()
