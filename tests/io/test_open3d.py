import numpy as np
import pytest

from pcup import io

open3d = pytest.importorskip("open3d", exc_type=ImportError)


@pytest.mark.parametrize(
    ("suffix", "encoding"),
    [(".ply", e) for e in ("ascii", "binary", "binary_big_endian")]
    + [(".pcd", e) for e in ("ascii", "binary", "binary_compressed")],
)
def test_open3d_reads_what_pcup_writes(tmp_path, scan, suffix, encoding):
    scan.xyz = (scan.xyz - scan.xyz[0]).astype(np.float32).astype(np.float64)
    colours = np.stack([scan.fields[name] for name in ("red", "green", "blue")], axis=1)
    scan.fields |= {name: scan.fields[name] * np.uint16(257) for name in ("red", "green", "blue")}
    scan.metadata["comments"] = ["long " * 500]
    io.write(tmp_path / f"a{suffix}", scan, encoding=encoding)
    theirs = open3d.io.read_point_cloud(str(tmp_path / f"a{suffix}"))
    np.testing.assert_allclose(theirs.points, scan.xyz, rtol=1e-7)
    np.testing.assert_allclose(np.asarray(theirs.colors) * 255, colours)
    np.testing.assert_allclose(np.asarray(theirs.normals)[:, 0], scan.fields["nx"], rtol=1e-7)


@pytest.mark.filterwarnings("ignore::pcup.PcupWarning")
@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_open3d_reads_a_survey_saved_with_the_defaults(tmp_path, scan, suffix):
    io.write(tmp_path / f"a{suffix}", scan)
    np.testing.assert_array_equal(open3d.io.read_point_cloud(str(tmp_path / f"a{suffix}")).points, scan.xyz)


@pytest.mark.filterwarnings("ignore::pcup.PcupWarning")
@pytest.mark.parametrize("suffix", [".xyz", ".pts"])
def test_open3d_reads_pcup_text(tmp_path, scan, suffix):
    scan.fields = {name: scan.fields[name] for name in ("red", "green", "blue", "intensity", "synthetic")}
    io.write(tmp_path / f"a{suffix}", scan)
    theirs = open3d.io.read_point_cloud(str(tmp_path / f"a{suffix}"))
    np.testing.assert_array_equal(theirs.points, scan.xyz)
    assert suffix == ".xyz" or np.allclose(np.asarray(theirs.colors)[:, 0] * 255, scan.fields["red"])


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".pts"])
@pytest.mark.parametrize("options", [{"write_ascii": True}, {"compressed": True}])
def test_pcup_reads_what_open3d_writes(tmp_path, suffix, options):
    table = np.random.default_rng(0).integers(0, 256, (50, 6))
    theirs = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(table[:, :3] / 4))
    theirs.colors = open3d.utility.Vector3dVector(table[:, 3:] / 255)
    open3d.io.write_point_cloud(str(tmp_path / f"a{suffix}"), theirs, **options)
    cloud = io.read(tmp_path / f"a{suffix}")
    colours = [cloud.fields[name] for name in ("red", "green", "blue")]
    np.testing.assert_array_equal(np.column_stack([cloud.xyz * 4, *colours]), table)
