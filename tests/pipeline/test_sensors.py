import numpy as np
import pytest
import scene
import sensors
from shapes import distances, grid, hills, sphere

import pcup


@pytest.mark.parametrize("sensor", scene.sensors(small=True))
def test_no_geometry_is_invented_in_the_scene(sensor):
    figures = sensors.scene_figures(scene.sensors(small=True)[sensor]())
    assert figures["on surface"] >= 0.99
    assert figures["veil points"] == 0
    assert figures["right class"] >= 0.99
    assert not figures["opening kept"] < 0.9
    assert not figures["wire"] > 0.2


LIKE_A_VOID = pytest.mark.xfail(reason="a hole this small looks like one of random sampling's own voids")


@pytest.mark.parametrize("pattern", ["grid", "jittered", pytest.param("random", marks=LIKE_A_VOID)])
def test_holes_stay_open_and_borders_stay_put(pattern):
    figures = sensors.sheet_figures(pattern, range(4))
    assert figures["hole's radius kept"] >= 0.9
    assert figures["border growth"] < 0.5


@pytest.mark.parametrize("options", [{}, {"denoise": True}, {"model": "pugcn-fast"}])
@pytest.mark.parametrize("row", [(0, 1), (0, 2), (0.5, 0.75**0.5), (0.3, 1)])
def test_new_points_stay_on_a_raster(row, options):
    xy = np.mgrid[:40, :40].reshape(2, -1).T @ np.array([(1.0, 0), row])
    dense = pcup.upsample(np.c_[xy, hills(xy, 2)], **options)
    assert np.abs(dense[:, 2] - hills(dense, 2)).max() < 0.06


def rings(radii, columns=900):
    turn = np.linspace(0, 2 * np.pi, columns, endpoint=False)
    xyz = np.concatenate([np.c_[r * np.cos(turn), r * np.sin(turn), np.full(columns, -1.7)] for r in radii])
    return xyz + np.random.default_rng(0).normal(0, 0.005, xyz.shape)


@pytest.mark.parametrize("options", [{}, {"ratio": 7}, {"even": True}, {"denoise": True}, {"model": "pugcn-paper"}])
def test_new_points_fill_the_ground_between_rings(options):
    radii = 5 * 1.25 ** np.arange(6)
    xyz, between = rings(radii), rings((radii[1:] + radii[:-1]) / 2)
    dense = pcup.upsample(xyz, **options)
    assert distances(between, dense).max() < 0.5 * distances(between, xyz).max()
    assert distances(between, dense).mean() < 0.2 * distances(between, xyz).mean()
    assert np.abs(dense[:, 2] + 1.7).max() < 0.03
    assert 4.95 < np.hypot(*dense[:, :2].T).min() < np.hypot(*dense[:, :2].T).max() < radii[-1] + 0.05


def test_hardly_a_point_strays_from_bundles_of_wires():
    assert np.mean([sensors.share_off_wires(seed) for seed in range(20)]) < 0.0005


@pytest.mark.parametrize("wires", [1, 2, 3, 5])
def test_power_lines_stay_lines(wires):
    def sag(x):
        return 12 + (x - 30) ** 2 / 300

    x = np.arange(0, 60, 0.7)
    cables = np.concatenate([np.c_[x, 0 * x + 20 + 4 * n, sag(x)] for n in range(wires)])
    xyz = np.r_[cables, grid(70, 70)]
    new = pcup.upsample(xyz)[len(xyz) :]
    high = new[new[:, 2] > 1]
    assert len(high) == pytest.approx(3 * len(cables), rel=0.05)
    assert np.hypot(high[:, 2] - sag(high[:, 0]), (high[:, 1] + 2) % 4 - 2).max() < 0.2 * 0.7


@pytest.mark.parametrize("options", [{}, {"ratio": 16}, {"even": True}, {"model": "pugcn-paper"}])
def test_outliers_are_kept_and_get_no_new_points(options):
    xyz = np.r_[sphere(800), [[0, 0, 1.8], [3, 3, 3], [0.1, 0, 0], [-40, 0, 0]]]
    dense = pcup.upsample(xyz, **options)
    assert len(dense) == options.get("ratio", 4) * 804
    np.testing.assert_array_equal(dense[:804], xyz)
    assert distances(dense[804:], xyz[:800]).max() < 0.2


@pytest.mark.parametrize("xyz", [sphere(300), rings(5 * 1.25 ** np.arange(5), 500)])
def test_no_new_point_lies_beyond_the_largest_gap(xyz):
    assert distances(pcup.upsample(xyz), xyz).max() > 0.1
    dense = pcup.upsample(xyz, max_gap=0.07)
    assert len(np.unique(dense, axis=0)) == 4 * len(xyz)
    assert distances(dense, xyz).max() <= 0.07


def survey():
    classes = np.repeat([2, 5, 7, 2], 225).astype(np.uint8)
    xyz = np.concatenate([grid(15, 15, height) for height in (0, 0.8, -9, 30)])
    return pcup.Cloud(xyz, {"classification": classes, "withheld": np.repeat([0, 0, 0, 1], 225)})


def test_noise_and_withheld_points_get_no_new_points():
    dense = pcup.upsample(survey())
    assert len(dense) == 3600
    assert set(dense.fields["classification"][900:]) == {2, 5}
    assert np.abs(dense.xyz[900:, 2]).max() < 1.5


@pytest.mark.parametrize(("denoise", "kept"), [(False, 900), (True, 675)])
def test_only_the_chosen_classes_get_new_points(denoise, kept):
    dense = pcup.upsample(survey(), only_classes=[2], denoise=denoise)
    assert dense.fields["synthetic"].tolist() == [0] * kept + [1] * (450 + 4 * 450 - kept)
    assert set(dense.fields["classification"][kept:]) == {2}
    assert np.abs(dense.xyz[kept:, 2]).max() < 1e-9


def test_a_number_of_points_is_the_total_whatever_the_classes():
    assert len(pcup.upsample(survey(), points=1000, only_classes=[5])) == 1000


def meadow(name="classification", ground=400, grass=400):
    """Level ground, and grass half a spacing above it."""
    xyz = np.r_[grid(20, 20)[:ground], grid(20, 20, 0.5)[:grass] + np.array([0.5, 0.5, 0])]
    return pcup.Cloud(xyz, {name: np.repeat([2, 3], [ground, grass]).astype(np.uint8)})


@pytest.mark.parametrize("options", [{}, {"even": True}, {"denoise": True}])
@pytest.mark.parametrize(("name", "tile"), [("classification", 350_000), ("scalar_Classification", 150)])
def test_ground_is_a_surface_of_its_own(small_tiles, name, tile, options):
    small_tiles(tile)
    dense = pcup.upsample(meadow(name), model="pugcn-fast", **options)
    is_ground = dense.fields[name] == 2
    assert len(dense) == 3200 and is_ground.sum() == pytest.approx(1600, rel=0.02)
    np.testing.assert_allclose(dense.xyz[:, 2], np.where(is_ground, 0, 0.5), atol=1e-9)


def test_a_label_of_2_is_not_ground():
    cloud = meadow("label")
    assert np.array_equal(pcup.upsample(cloud, model="pugcn-fast").xyz, pcup.upsample(cloud.xyz, model="pugcn-fast"))


@pytest.mark.parametrize("denoise", [False, True])
@pytest.mark.parametrize(("ground", "grass"), [(1, 400), (2, 400), (400, 1), (400, 2), (2, 1)])
def test_a_class_of_a_point_or_two_is_kept_and_gets_no_new_points(ground, grass, denoise):
    dense = pcup.upsample(meadow(ground=ground, grass=grass), model="pugcn-fast", denoise=denoise)
    assert len(dense) == 4 * (ground + grass)
    assert np.bincount(dense.fields["classification"])[2:].min() == min(ground, grass)


def test_degrees_are_not_treated_as_a_cube():
    metres = np.array([111_319.49 * 0.5 * 1.002519, 111_412.3, 1])  # in a degree at 60 degrees north, on WGS 84
    ball, centre = 20 * sphere(600), np.array([10, 60, 100])
    cloud = pcup.Cloud(ball / metres + centre, metadata={"crs": "EPSG:4326"})
    dense = pcup.upsample(cloud, max_gap=1.5)
    assert dense.xyz[:600].tobytes() == cloud.xyz.tobytes()
    local = (dense.xyz - centre) * metres
    assert np.abs(np.linalg.norm(local, axis=1) - 20).mean() < 0.1
    assert 1.4 < distances(local, ball).max() <= 1.5
