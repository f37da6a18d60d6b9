"""Finding the sensor, and what follows from it: normals that face it, and a depth camera's steps."""

import numpy as np
import pytest
import scene
from click.testing import CliRunner
from scipy.spatial.transform import Rotation
from shapes import grid, sphere

import pcup
from pcup import Cloud
from pcup.cli import main
from pcup.cloud import NORMAL
from pcup.pipeline.options import Options
from pcup.pipeline.select import select_rows
from pcup.pipeline.steps.depth import without_depth_steps
from pcup.pipeline.tiles.store import Store

FAST = "pugcn-fast"
TURN, SHIFT = Rotation.from_euler("xyz", [15, -20, 70], degrees=True), np.array([5e5, 4e6, 300])
DISPARITY_STEP = 2.85e-3  # a Kinect's, in inverse metres


def sensor_of(xyz, fields=None, **metadata):
    return select_rows(Cloud(xyz, fields or {}, metadata), Options(), Store()).sensor


def sweep(beams=16):
    scan = scene.spinning(beams, -15, 15, 900)
    return scan.xyz[scan.labels != scene.WIRE] - [0, 0, 1.8]


def true_depths(xyz):
    """A wall at 3 m with a ledge of 12 cm, and a slanted board in front of it."""
    rays = xyz / xyz[:, 2:]
    wall = (3 - 0.12 * (rays[:, 1] > 0.101)) / (rays @ [0.1, 0.05, 1])
    return np.where(rays[:, 0] > 0.101, 2 / (rays @ [0.6, 0, 1]), wall)


def depth_frame(is_quantised=True):
    rays = np.c_[(np.indices((90, 70)).reshape(2, -1).T - [45, 35]) / 175, np.ones(6300)]
    disparity = 1 / true_depths(rays)
    return rays / (np.round(disparity / DISPARITY_STEP) * DISPARITY_STEP if is_quantised else disparity)[:, None]


@pytest.mark.parametrize("has_rings", [False, True])
@pytest.mark.parametrize(("turn", "shift"), [(Rotation.identity(), 0), (Rotation.identity(), [1, 0, 2]), (TURN, SHIFT)])
def test_a_sweep_s_cones_are_found_in_any_frame_and_order(turn, shift, has_rings):
    xyz = np.random.default_rng(0).permutation(sweep())
    rings = np.rint((np.degrees(np.arcsin(xyz[:, 2] / np.linalg.norm(xyz, axis=1))) + 15) / 2).astype(np.uint8)
    sensor = sensor_of((turn.apply(xyz) + shift).round(3), {"ring": rings} if has_rings else {})
    assert np.linalg.norm(sensor.position - shift) < 0.1
    np.testing.assert_allclose(sensor.axis, turn.apply([0, 0, 1]), atol=0.002)
    beams = pcup.describe(pcup.Cloud((turn.apply(xyz) + shift).round(3), {"ring": rings} if has_rings else {}))["beams"]
    np.testing.assert_allclose(beams["elevations"], np.linspace(-15, 15, 16), atol=0.2)


@pytest.mark.parametrize("axes", [[0, 1, 2], [2, 0, 1]])
def test_a_depth_frame_is_known_as_a_bare_list(axes):
    assert sensor_of(np.random.default_rng(0).permutation(depth_frame())[:4000, axes]).position.tolist() == [0, 0, 0]


def test_rows_count_only_if_they_are_seen_from_the_viewpoint():
    xyz = depth_frame()
    xyz[:, :2] *= 1 + 0.3 * np.square(xyz[:, :2] / xyz[:, 2:]).sum(1, keepdims=True)  # a lens's distortion
    assert sensor_of(xyz, grid=(70, 90)).evidence == "organised rows"
    assert sensor_of(xyz + np.array([3, 1, -2]), grid=(70, 90), viewpoint=(0, 0, 0, 1, 0, 0, 0)) is None
    assert sensor_of(xyz, viewpoint=(1, 2, 3, 1, 0, 0, 0)).position.tolist() == [1, 2, 3]


def turned_part():
    around, along = np.meshgrid(np.linspace(0, 6.28, 200), np.linspace(0.1, 3, 30))
    return np.stack([np.cos(around) * np.sin(along), np.sin(around) * np.sin(along), 4 * np.cos(along)], -1)


NO_VIEWS = {
    "sphere": lambda: sphere(2000),
    "turned part": lambda: turned_part().reshape(-1, 3),
    "voxels": lambda: np.indices((20, 20, 20)).reshape(3, -1).T + 1.0,
    "raster": lambda: grid(60, 60, 3).round(),
    "aerial": lambda: scene.aircraft(0.35).xyz,
    "merged": lambda: np.r_[sweep(), Rotation.from_euler("z", 1).apply(sweep()) + np.array([5, 0, 0])],
}


@pytest.mark.parametrize("name", NO_VIEWS)
def test_no_sensor_is_claimed_for_what_is_no_single_view(name):
    assert sensor_of(NO_VIEWS[name]()) is None


@pytest.mark.parametrize(
    "name", ["kitti_hdl64_full.bin", "nuscenes_32beam.pcd.bin", "kinect_office.pcd", "room_laser_scan.pcd"]
)
def test_real_views_are_found(data, name):
    xyz = pcup.read(data / "scans" / name).xyz
    assert np.linalg.norm(sensor_of(xyz).position) < 0.5
    if name.endswith(".bin"):
        assert np.linalg.norm(sensor_of(TURN.apply(xyz[xyz.any(1)]) + SHIFT).position - SHIFT) < 0.6


@pytest.mark.parametrize("name", ["als_autzen_rgb.laz", "als_topography_utm.laz", "tls_tree_stem.laz", "lamppost.pcd"])
def test_real_surveys_have_no_sensor(data, name):
    cloud = pcup.read(data / "scans" / name)
    assert sensor_of(cloud.xyz, cloud.fields) is None


def test_the_commands_tell_of_the_sensor_and_it_can_be_overruled(tmp_path):
    def run(command, *options):
        return CliRunner().invoke(main, [command, str(tmp_path / "a.pcd"), *options], catch_exceptions=False).output

    pcup.write(
        tmp_path / "a.pcd", Cloud(grid(9, 9).astype(np.float32), metadata={"viewpoint": (1, 2, 3.5, 1, 0, 0, 0)})
    )
    upsample = ("upsample", "--force", "--model", FAST)
    assert "sensor   at 1,2,3.5 (the file's viewpoint)" in run("info")
    assert "sensor at 1,2,3.5 (the file's viewpoint)" in run(*upsample)
    assert "sensor at -4,5,6 (as given)" in run(*upsample, "--sensor", "-4,5,6")
    assert "324 points in" in run(*upsample, "--sensor", "none")


@pytest.mark.parametrize("sensor", ["1,2", "up", (1, 2, np.nan), (1, 2, 1e300), 5, np.zeros((3, 3))])
def test_a_bad_sensor_is_refused(sensor):
    with pytest.raises(pcup.PcupError, match="the sensor must be a position"):
        pcup.upsample(sphere(50), sensor=sensor)


@pytest.mark.parametrize("height", [-5, 5])
@pytest.mark.parametrize("zeros", [(), NORMAL])
def test_normals_face_the_sensor_and_replace_zeros(height, zeros):
    cloud = Cloud(grid(15, 15), dict.fromkeys(zeros, np.zeros(225, np.float32)))
    dense = pcup.upsample(cloud, model=FAST, normals=True, sensor=np.array([3, 3, height]))
    np.testing.assert_allclose(
        np.transpose([dense.fields[name] for name in NORMAL]), [[0, 0, np.sign(height)]] * 900, atol=1e-3
    )


@pytest.mark.parametrize(("denoise", "tilt"), [(True, 1), (False, 2)])
def test_a_depth_camera_s_normals_ignore_its_steps(denoise, tilt):
    dense = pcup.upsample(depth_frame(), model=FAST, normals=True, denoise=denoise)
    on_wall = (dense[:, :2] / dense[:, 2:3] < 0.05).all(1)
    assert ((dense[:, :3] * dense[:, 3:]).sum(1) <= 0).all()
    assert np.degrees(np.arccos((dense[on_wall, 3:] @ -scene.unit(np.array([0.1, 0.05, 1]))).clip(0, 1))).mean() < tilt


def test_denoising_flattens_depth_steps_and_keeps_ledges_and_silhouettes():
    def errors(xyz):
        return np.abs(1 / xyz[:, 2] - 1 / true_depths(xyz)) / DISPARITY_STEP

    dense = pcup.upsample(depth_frame(), model=FAST, denoise=True)
    from_edges = np.abs(dense[:, :2] / dense[:, 2:] - 0.101).min(1) * 175  # pixels
    assert errors(dense)[from_edges > 1].mean() < 0.4 * errors(depth_frame()).mean()
    assert errors(dense)[(from_edges > 1) & (from_edges < 3)].mean() < errors(depth_frame()).mean()


def test_unquantised_depths_are_left_alone():
    cloud = Cloud(depth_frame(is_quantised=False))
    np.testing.assert_allclose(without_depth_steps(cloud, np.zeros(3)).xyz, cloud.xyz, rtol=0, atol=1e-5)
