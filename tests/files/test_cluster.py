"""Against a real scheduler and two worker processes, all on the loopback address."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from inputs import terrain

import pcup

distributed = pytest.importorskip("distributed")
DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def closed_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    port, folder, processes = closed_port(), tmp_path_factory.mktemp("cluster"), []
    address = f"tcp://127.0.0.1:{port}"
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--local-directory", folder]
    try:
        for command in (["scheduler", "--port", str(port)], worker, worker):
            processes.append(subprocess.Popen([*DASK, *command, *LOOPBACK], cwd=folder, stderr=subprocess.DEVNULL))
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(option=f"--scheduler {address}", workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.parametrize(("option", "tile"), [("--normals", None), ("--mosaic --even", 1000)])
def test_a_folder_gives_the_local_bytes(cluster, upsample, option, tile):
    Path("in").mkdir()
    cloud = terrain(4000)
    for number in range(2):
        pcup.write(f"in/{number}.laz", cloud.select((cloud.xyz[:, 0] > 0) == number))
    Path("in/bad.laz").write_bytes(Path("in/0.laz").read_bytes()[:-999])
    for name, where in ("local", ""), ("cluster", cluster.option):
        assert "bad.laz: truncated" in upsample(f"in -o {name} {option} {where}", tile, fails=True)
    for number in range(2):
        assert Path(f"cluster/{number}.laz").read_bytes() == Path(f"local/{number}.laz").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("tile", [2000, None])
def test_a_path_that_the_workers_cannot_see(cluster, upsample, tile):
    pcup.write("a.ply", terrain(500))
    said = upsample(f"/proc/self/cwd/a.ply -o b.ply {cluster.option}", tile, fails=True)  # each has its own folder
    assert "a.ply: worker tcp://127.0.0.1:" in said and "can't see it" in said
    assert os.listdir() == ["a.ply"]  # noqa: PTH208


def test_a_killed_worker_changes_nothing(cluster, upsample, started):
    pcup.write("a.ply", terrain(30_000))
    upsample("a.ply -o local.laz")
    process = started(f"a.ply -o cluster.laz {cluster.option}")
    cluster.workers[0].kill()
    assert not Path("cluster.laz").exists()
    assert process.wait() == 0, process.stderr.read()
    assert Path("cluster.laz").read_bytes() == Path("local.laz").read_bytes()
    assert not list(Path().glob(".*"))


def test_a_run_whose_workers_have_all_gone_ends_with_a_message(cluster, upsample, on_progress, monkeypatch):
    def kill_all(share):
        for worker in cluster.workers:
            worker.kill()

    pcup.write("a.ply", terrain(60_000))
    monkeypatch.setattr("pcup.files.cluster.WORKER_SECONDS", 1)
    on_progress(kill_all)
    assert "all of its workers have gone" in upsample(f"a.ply -o b.ply {cluster.option}", fails=True)
    assert not Path("b.ply").exists() and any(Path().glob(".*scratch/tiles-*/[0-9]*"))


def test_an_unreachable_scheduler(upsample, monkeypatch):
    monkeypatch.setattr("pcup.files.cluster.CONNECT_SECONDS", 0.5)
    pcup.write("a.ply", terrain(500))
    address = f"tcp://127.0.0.1:{closed_port()}"
    assert (
        upsample(f"a.ply --scheduler {address}", fails=True) == f"error: {address}: no Dask scheduler answers there\n"
    )


def test_a_small_local_run_imports_neither_dask_nor_the_streaming():
    pcup.write("a.ply", terrain(100))
    code = """
import sys
from pcup.cli import main
main(["upsample", "a.ply", "-q"], standalone_mode=False)
assert not {"dask", "distributed", "pcup.files.stream"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
