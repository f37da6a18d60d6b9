import shutil
import tracemalloc
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import laspy
import numpy as np
import pyproj
import pytest
from inputs import sweep, terrain
from large import at_borders, ground, seam_figures
from scene import spinning
from scipy.spatial import KDTree

import pcup
from pcup import Cloud
from pcup.files import budget, runs, stream
from pcup.io import las, lazy, records
from pcup.pipeline import select
from pcup.pipeline import upsample as pipeline
from pcup.pipeline.tiles import buckets


def names():
    return sorted(path.name for path in Path().iterdir())


def messy(count=5000):
    cloud = terrain(count)
    cloud.fields["label"] = (cloud.xyz[:, 0] > 0).astype(np.int32) * 7
    cloud = cloud.select(np.r_[:count, :300])
    cloud.xyz[1000:1040], cloud.xyz[2000:2003] = 0, np.nan
    return cloud


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".laz", ".csv"])
def test_measured_points_come_first_and_the_count_is_exact(upsample, suffix):
    pcup.write(f"a{suffix}", messy().select(np.r_[:2000, 2003:5300]) if suffix == ".laz" else messy())
    said = upsample(f"a{suffix} -r 2.5 -o b{suffix}")
    before, after = pcup.read(f"a{suffix}"), pcup.read(f"b{suffix}")
    before = before.select(np.isfinite(before.xyz).all(1) & before.xyz.any(1))
    assert len(before) == 5257 and len(after) == round(2.5 * 5257)
    assert "40 missing returns dropped, 300 duplicates" in said
    assert np.array_equal(after.xyz[:5257], before.xyz)
    for name in set(before.fields) - {"synthetic"}:
        assert np.array_equal(after.fields[name][:5257], before.fields[name])
    assert np.array_equal(after.fields["synthetic"], np.arange(len(after)) >= 5257)
    nearest = KDTree(before.xyz).query(after.xyz)[1]
    assert (after.fields["label"] == before.fields["label"][nearest]).mean() > 0.999
    assert names() == [f"a{suffix}", f"b{suffix}"]


@pytest.mark.parametrize(("zeros", "copies", "valid"), [(1, 1, 501), (2, 1, 500), (2, 2, 1002), (9, 9, 4500)])
def test_the_origin_is_judged_as_in_memory(upsample, zeros, copies, valid):
    pcup.write("a.ply", np.concatenate([np.tile(terrain(500).xyz, (copies, 1)), np.zeros((zeros, 3))]))
    for tile in (200, None):
        assert f": {valid:,} -> " in upsample("a.ply -r 1.1 --force", tile)


def test_seams_do_not_show(upsample):
    measured = ground(40_000, 40_000, seed=0)
    pcup.write("a.ply", measured)
    upsample("a.ply -o streamed.ply", tile=2500)
    upsample("a.ply -o whole.ply", tile=None)
    border = at_borders(measured, 2500)
    streamed, whole = (seam_figures(measured, pcup.read(f"{name}.ply").xyz, border) for name in ("streamed", "whole"))
    for name, (near, inner) in streamed.items():
        assert near == pytest.approx(whole[name][0], rel=0.02), name
        assert near / inner == pytest.approx(whole[name][0] / whole[name][1], rel=0.02), name


def test_scan_lines_are_bridged_across_tiles(upsample):
    pcup.write("a.ply", sweep(20_000))
    truth = sweep(300_000).xyz
    gaps = []
    for tile in (1500, None):
        upsample("a.ply -o b.ply --force", tile)
        gaps.append(np.mean(KDTree(pcup.read("b.ply").xyz).query(truth)[0] / np.hypot(*truth.T[:2])))
    assert gaps[0] == pytest.approx(gaps[1], rel=0.02)


@pytest.mark.parametrize("options", ["--even", "--even --denoise"])
def test_even_aims_at_one_density_over_all_tiles(upsample, options):
    pcup.write("a.ply", terrain(8000))
    upsample(f"a.ply -o b.ply --points 30001 {options}", tile=1000)
    xyz, radii = pcup.read("b.ply").xyz, np.array([15, 30, 45, 60])  # the input's density falls 16-fold over these
    density = np.histogram(np.hypot(*xyz.T[:2]), radii)[0] / np.diff(radii**2)
    assert len(xyz) == 30_001
    assert density == pytest.approx(density.mean(), rel=0.05)


def test_classes_gaps_denoising_and_the_preview(upsample):
    cloud = messy().select(np.r_[:1000, 2003:5000])
    pcup.write("a.ply", cloud)
    upsample("a.ply -o b.ply --only-class 7 --denoise --max-gap 0.05 --preview p.png", tile=500)
    after, others = pcup.read("b.ply"), cloud.xyz[cloud.fields["label"] == 0]
    assert len(after) == len(others) + 4 * (len(cloud) - len(others))
    assert np.array_equal(after.xyz[after.fields["synthetic"] == 0], others)
    assert (after.fields["label"][len(others) :] == 7).all()
    assert KDTree(cloud.xyz).query(after.xyz)[0].max() <= 0.05
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert "a.ply: only 0 points are of a class" in upsample("a.ply --only-class 3", fails=True)


def test_degrees_are_upsampled_as_metres(upsample):
    xyz = ground(6000, 6000, seed=0) * [1, 1, 0.2]
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.array([1e-8, 1e-8, 1e-3]), np.array([10.0, 60, 0])
    header.add_crs(pyproj.CRS.from_epsg(4326))
    local, file = pyproj.Proj(proj="tmerc", lon_0=10, lat_0=60, ellps="WGS84"), laspy.LasData(header)
    (file.x, file.y), file.z = local(*xyz.T[:2], inverse=True), xyz[:, 2]
    file.write("a.las")
    upsample("a.las -o b.las")
    after = laspy.read("b.las")
    metres = np.stack([*local(np.array(after.x), np.array(after.y)), after.z / np.float64(0.2)], 1)
    figures = seam_figures(xyz / [1, 1, 0.2], metres, xyz[:, 0] > 0)
    assert after.header.parse_crs().to_epsg() == 4326 and max(figures["true surface to the output"]) < 0.25


@pytest.mark.parametrize("tile", [2000, None])
def test_a_distrusted_system_is_noted_once_with_its_file(upsample, tile):
    pcup.write("a.las", Cloud(ground(3000, 3000, seed=0), {}, {"crs": "EPSG:4326"}))
    assert upsample("a.las -r 1.1", tile).count("note: a.las: the file says WGS 84") == 1


def test_memory_does_not_grow_with_the_file(upsample, monkeypatch):
    monkeypatch.setattr(lazy, "PART", 2000)
    monkeypatch.setattr(las, "_CHUNK", 2000)
    monkeypatch.setattr(records, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(buckets, "SAMPLE", 100)
    monkeypatch.setattr(select, "FRAME_SAMPLE", 1000)
    peaks = []
    for count in (10_000, 100_000, 300_000):  # the first run also imports
        pcup.write("a.ply", terrain(count))
        tracemalloc.start()
        upsample(f"a.ply -o b.pcd --points {count + 2} --force --threads 1", tile=5000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 200_000 * 6  # a quarter of what the further coordinates alone take


def test_the_memory_decides_whether_a_job_streams_but_not_its_bytes(upsample, monkeypatch, small_tiles):
    pcup.write("a.ply", terrain(3000))
    small_tiles(1000)
    monkeypatch.setattr(budget, "OUTPUT_POINT", 100_000)
    monkeypatch.setattr(stream, "upsample_streamed", streamed := Mock(wraps=stream.upsample_streamed))
    for name, memory, streams in ("whole", "64G", 0), ("streamed", "1G", 1), ("again", "1500M", 2):
        upsample(f"a.ply -o {name}.ply --memory {memory}", tile=None)
        assert streamed.call_count == streams
    assert Path("whole.ply").read_bytes() == Path("streamed.ply").read_bytes() == Path("again.ply").read_bytes()


@pytest.mark.parametrize(
    ("suffix", "line", "options"),
    [
        (".ply", "", {}),
        (".laz", "-r 7 --max-gap 0.3", {"ratio": 7, "max_gap": 0.3}),
        (".csv", "--even --points 9000", {"even": True, "points": 9000}),
        (".pcd", "-r 2 --denoise --only-class 7", {"ratio": 2, "denoise": True, "only_classes": [7]}),
    ],
)
def test_streaming_memory_threads_and_the_api_give_the_same_bytes(upsample, small_tiles, suffix, line, options):
    pcup.write(f"a{suffix}", messy().select(np.r_[:2000, 2003:5300]))
    upsample(f"a{suffix} -o streamed{suffix} {line} --threads 1", tile=1200)
    upsample(f"a{suffix} -o whole{suffix} {line} --threads 3", tile=1200, streams=False)
    small_tiles(1200)
    pcup.write(f"api{suffix}", pcup.upsample(pcup.read(f"a{suffix}"), model="pugcn-fast", device="cpu", **options))
    assert len({Path(f"{name}{suffix}").read_bytes() for name in ("streamed", "whole", "api")}) == 1


def test_the_sensor_and_the_ground_are_the_same_streamed_and_in_memory(upsample, monkeypatch):
    monkeypatch.setattr(lazy, "PART", 1000)
    scan = spinning(16, -15, 15, 500)
    pcup.write("a.ply", Cloud(scan.xyz + np.array([5e5, 4e6, 30]), {"classification": scan.labels}))
    said = [upsample(f"a.ply -r 2 -o {streams}.ply", streams=streams) for streams in (True, False)]
    assert len({text.split("sensor at ")[1].split(")")[0] for text in said}) == 1
    assert Path("True.ply").read_bytes() == Path("False.ply").read_bytes()


@pytest.mark.parametrize("streams", [True, False])
def test_an_output_that_appears_meanwhile_is_not_replaced(upsample, on_progress, streams):
    pcup.write("a.ply", terrain(500))
    on_progress(lambda share: Path("b.ply").write_text("a rival's"))
    assert "b.ply: appeared while pcup was working" in upsample("a.ply -o b.ply", fails=True, streams=streams)
    assert Path("b.ply").read_text() == "a rival's"
    Path("b.ply").chmod(0o600)
    mode = Path("b.ply").stat().st_mode
    on_progress(lambda share: None)
    upsample("a.ply -o b.ply --force", streams=streams)
    assert len(pcup.read("b.ply")) == 2000 and Path("b.ply").stat().st_mode == mode and names() == ["a.ply", "b.ply"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.ply --normals", "--normals can't stream"),
        pytest.param(
            "a.ply -o b.e57",
            ".e57 output can't stream",
            marks=pytest.mark.skipif(not find_spec("pye57"), reason="needs pye57"),
        ),
        ("huge.bin -o b.ply --memory 1G", "can't be read in parts"),
        ("cut.ply", "cut.ply: truncated"),
        ("a.ply --memory 2", "not a size such as 2G"),
        ("a.ply --memory 100M", "--memory must be at least"),
        ("a.ply --mosaic -o b.ply", "--mosaic takes a folder"),
        ("a.ply --points 10", "a.ply: 10 points were asked for"),
    ],
)
def test_refusals_leave_nothing(upsample, line, cause):
    pcup.write("a.ply", terrain(500))
    Path("cut.ply").write_bytes(Path("a.ply").read_bytes()[:-99])
    with Path("huge.bin").open("wb") as file:
        file.truncate(1 << 28)
    assert cause in upsample(line, fails=True)
    assert names() == ["a.ply", "cut.ply", "huge.bin"]


@pytest.mark.parametrize("free", [1000, 100_000])
def test_disk_space_is_checked_before_the_work(upsample, monkeypatch, free):
    pcup.write("a.ply", terrain(1000))
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "b.ply: not enough disk space" in upsample("a.ply -o b.ply", fails=True)
    assert names() == ["a.ply"]


def test_a_high_ratio_makes_tiles_smaller(upsample, monkeypatch):
    densify = Mock(wraps=pipeline.densify)
    monkeypatch.setattr(pipeline, "densify", densify)
    pcup.write("a.ply", terrain(2000))
    upsample("a.ply -r 12", tile=2000)
    quotas = [call.args[1] for call in densify.call_args_list]
    assert sum(quotas) == 22_000 and max(quotas) <= 6000


@pytest.mark.parametrize(("memory", "threads"), [("1G", 1), ("12G", 6)])
def test_there_are_only_as_many_threads_as_the_memory_holds(upsample, monkeypatch, memory, threads):
    started = Mock(wraps=runs.run_on_threads)
    monkeypatch.setattr(runs, "run_on_threads", started)
    pcup.write("a.ply", terrain(500))
    upsample(f"a.ply --threads 6 --memory {memory}", tile=None)
    assert started.call_args.args[0] == threads
