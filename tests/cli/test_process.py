"""The program as a process: signals, pipes and rivals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from inputs import terrain
from shapes import sphere

import pcup

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals and pipes")
PCUP = [sys.executable, "-m", "pcup"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_reader_that_goes_away_costs_no_output_and_causes_no_error():
    Path("in").mkdir()
    for number in range(4):
        pcup.write(f"in/{number}.ply", sphere(100))
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PCUP, "upsample", "in", "-o", "out"], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 0 and "rror" not in done.stderr
    assert [len(pcup.read(f"out/{number}.ply")) for number in range(4)] == [400] * 4


def test_ctrl_c_ends_even_a_thread_that_never_returns_and_leaves_nothing():
    code = """
import sys, threading
from pcup.__main__ import run
from pcup.files import tasks
tasks.write_dense = lambda *_: (print(flush=True), threading.Event().wait())
sys.argv[1:] = ["upsample", "a.ply", "-q"]
run()
"""
    pcup.write("a.ply", sphere(100))
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert len(list(Path().glob(".*.part"))) == 1
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (130, b"stopped\n")
        finally:
            process.kill()
    assert [path.name for path in Path().iterdir()] == ["a.ply"]


def test_ctrl_c_reaches_the_caller_of_the_api_and_stops_the_work(monkeypatch):
    monkeypatch.setattr("pcup.pipeline.steps.regions.REGION_POINTS", 300)
    shares = []

    def interrupt(share):
        if not shares:
            os.kill(os.getpid(), signal.SIGINT)
        shares.append(share)
        time.sleep(0.1)

    with pytest.raises(KeyboardInterrupt):
        pcup.upsample(terrain(20_000), model="pugcn-fast", progress=interrupt, threads=2)
    time.sleep(0.5)
    made = len(shares)
    time.sleep(0.5)
    assert len(shares) == made and np.max(shares) < 0.5
