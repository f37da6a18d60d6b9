import numpy as np
import pytest
from photographs import colours, off_scene, sparse_points, write_model
from plyfile import PlyData

import pcup

pytestmark = pytest.mark.filterwarnings("ignore:.*tracks")


@pytest.mark.parametrize("suffix", [".bin", ".txt"])
def test_both_forms_are_read(tmp_path, suffix):
    write_model(tmp_path, xyz := sparse_points(200), suffix)
    cloud = pcup.read(tmp_path / f"points3D{suffix}")
    assert np.array_equal(cloud.xyz, xyz)
    assert np.array_equal(np.stack([cloud.fields[name] for name in ("red", "green", "blue")], 1), colours(xyz))
    assert cloud.fields["point3d_id"].tolist() == list(range(1, 3 * len(xyz), 3))


@pytest.mark.parametrize("output", ["seeds.ply", "out/"])
def test_a_model_becomes_seeds_whose_outliers_have_not_multiplied(tmp_path, output):
    write_model(tmp_path / "sparse/0", xyz := sparse_points())
    write_model(tmp_path / "sparse/0", xyz, ".txt")
    (path,) = pcup.upsample_files(tmp_path / "sparse/0", f"{tmp_path}/{output}")
    rows = PlyData.read(path)["vertex"].data
    assert [rows.dtype[name].str for name in ("nx", "ny", "nz", "red", "green", "blue")] == ["<f4"] * 3 + ["|u1"] * 3
    new = rows[len(xyz) :]
    points = np.c_[new["x"], new["y"], new["z"]]
    assert len(new) == 3 * len(xyz)
    assert np.sum(off_scene(points) > 0.15) < 0.1 * np.sum(off_scene(xyz) > 0.15)
    assert np.mean(np.abs(new["red"] - colours(points)[:, 0]) < 30) > 0.97


@pytest.mark.parametrize(
    "change",
    [lambda data: data[:-5], lambda data: data[:5], lambda data: data + b"more", lambda data: b"\xff" * 8 + data[8:]],
)
def test_a_damaged_model_is_refused(tmp_path, change):
    write_model(tmp_path, sparse_points(200))
    path = tmp_path / "points3D.bin"
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(pcup.PcupError, match=r"points3D\.bin: truncated"):
        pcup.read(path)
