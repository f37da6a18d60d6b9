import os
import signal
from pathlib import Path

import pytest
from inputs import terrain

import pcup
from pcup.files import digests
from pcup.files.request import Request
from pcup.models.bundled import find_checkpoint
from pcup.pipeline.densify import densify
from pcup.pipeline.options import Options


@pytest.fixture
def grown(monkeypatch):
    """The tiles that this process works on. `grown.stop_after(n)` is Ctrl-C once there are n more."""

    class Log(list):
        limit = None

        def stop_after(self, count):
            self.limit = len(self) + count

    def grow(study, quota, *rest):
        if len(log) == log.limit:
            log.limit = None
            raise KeyboardInterrupt
        log.append(quota)
        return densify(study, quota, *rest)

    log = Log()
    monkeypatch.setattr("pcup.pipeline.upsample.densify", grow)
    return log


def interrupt(upsample, grown, line, after=2):
    grown.stop_after(after)
    with pytest.raises(AssertionError, match="stopped"):
        upsample(f"{line} --threads 1")
    grown.clear()


def test_a_killed_run_resumes_to_the_same_bytes(upsample, started, grown):
    pcup.write("a.ply", terrain(20_000))
    upsample("a.ply -o clean.laz")
    total = len(grown)
    process = started("a.ply -o b.laz")
    process.send_signal(signal.SIGSTOP)
    assert "b.laz: another pcup run is writing it" in upsample("a.ply -o b.laz -r 2", fails=True)
    process.kill()
    process.wait()
    finished = len(list(Path().glob(".*scratch/tiles-*/[0-9]*")))
    assert not Path("b.laz").exists() and 0 < finished < total
    upsample("a.ply -o b.laz --threads 1 --memory 3G")
    assert len(grown) == 2 * total - finished
    assert Path("b.laz").read_bytes() == Path("clean.laz").read_bytes()
    assert sorted(os.listdir()) == ["a.ply", "b.laz", "clean.laz"]  # noqa: PTH208


def test_a_run_goes_on_streaming_when_more_memory_is_free(upsample, grown):
    pcup.write("a.ply", terrain(7000))
    upsample("a.ply -o clean.ply")
    interrupt(upsample, grown, "a.ply -o b.ply")
    damaged = next(Path().glob(".*scratch/tiles-*/[0-9]*"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    upsample("a.ply -o b.ply", streams=False)
    assert len(grown) == 3 and Path("b.ply").read_bytes() == Path("clean.ply").read_bytes()


@pytest.mark.parametrize(("change", "tile"), [("input", 2000), ("--seed 1", 2000), ("--seed 1", None)])
def test_changes_are_noticed(upsample, grown, change, tile):
    cloud = terrain(7000)
    pcup.write("a.ply", cloud)
    interrupt(upsample, grown, "a.ply -o b.ply")
    if change == "input":  # with the same size and time
        status, change = Path("a.ply").stat(), ""
        cloud.fields["red"][:] = 9
        pcup.write("a.ply", cloud)
        os.utime("a.ply", ns=(status.st_atime_ns, status.st_mtime_ns))
    upsample(f"a.ply -o b.ply {change}", tile)
    upsample(f"a.ply -o clean.ply {change}", tile)
    assert Path("b.ply").read_bytes() == Path("clean.ply").read_bytes()
    assert not list(Path().glob(".*"))


def test_new_weights_for_the_later_passes_are_noticed(monkeypatch):
    request = Request(Options(ratio=16))
    before = digests.run_key(request, {})
    monkeypatch.setattr(digests, "find_checkpoint", lambda name: find_checkpoint(name.replace("-fast", "-paper")))
    assert digests.run_key(request, {}) != before


def test_a_mosaic_skips_what_is_finished(upsample, grown):
    cloud = terrain(3000)
    Path("in").mkdir()
    for number in range(3):
        pcup.write(f"in/{number}.ply", cloud.select(cloud.xyz[:, 0].argsort().reshape(3, -1)[number]))
    upsample("in --mosaic -o clean")
    interrupt(upsample, grown, "in --mosaic -o out", after=1)
    assert [path.name for path in Path("out").glob("[!.]*")] == ["0.ply"]
    assert upsample("in --mosaic -o out").count("finished already") == 1 and len(grown) == 2
    assert upsample("in --mosaic -o out").count("finished already") == 3 and len(grown) == 2
    Path("out/1.ply").unlink()
    assert upsample("in --mosaic -o out").count("finished already") == 2
    for path in Path("clean").glob("*.ply"):
        assert path.read_bytes() == Path("out", path.name).read_bytes()
    assert [path.name for path in Path("out").glob(".*")] == [".pcup-mosaic.json"]

    assert "is not from these inputs and options; use --force" in upsample("in --mosaic -o out -r 2", fails=True)
    assert "finished already" not in upsample("in --mosaic -o out -r 2 --force")
    assert len(pcup.read("out/2.ply")) == 2000
