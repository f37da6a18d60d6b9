import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator
from shapes import distances, grid, hills, off_sphere, sphere

import pcup


def terrain(side=70, is_random=False):
    xy = np.random.default_rng(0).uniform(1, side, (side**2, 2)) if is_random else grid(side, side)[:, :2]
    return np.c_[xy, hills(xy)]


def within(points, centre, radius):
    return np.linalg.norm(points[:, :2] - centre, axis=1) < radius


@pytest.mark.parametrize("is_random", [False, True])
def test_a_hole_is_closed_more_truly_than_by_a_tin_and_a_wider_one_stays_open(is_random):
    whole = terrain(is_random=is_random)
    small, large = within(whole, (22, 52), 8), within(whole, (46, 22), 13)
    given = whole[~small & ~large]
    dense = pcup.upsample(given, fill_holes=20)
    assert len(dense) == 4 * len(given)
    assert np.array_equal(dense[: len(given)], given)
    patch = dense[within(dense, (22, 52), 7)]
    assert len(patch) == pytest.approx(4 * np.pi * 7**2, rel=0.25)
    assert distances(whole[small], dense).max() < 0.8
    tin = LinearNDInterpolator(given[:, :2], given[:, 2])(patch[:, :2])
    assert np.abs(patch[:, 2] - hills(patch)).mean() < 0.25 * np.abs(tin - hills(patch)).mean()
    assert not within(dense, (46, 22), 11).any()
    assert not within(pcup.upsample(given), (22, 52), 6).any()


def test_a_long_hole_counts_by_its_width():
    whole = terrain()
    is_cut = (np.abs(whole[:, 0] - 35) < 25) & (np.abs(whole[:, 1] - 35) < 5)
    assert distances(whole[is_cut], pcup.upsample(whole[~is_cut], fill_holes=12)).max() < 0.8


def test_a_sphere_gets_its_cap_back():
    whole = sphere(4000)
    dense = pcup.upsample(whole[whole[:, 0] < 0.93], fill_holes=1)
    assert distances(whole, dense).max() < 0.05
    assert off_sphere(dense).max() < 0.015  # a flat lid would be 0.07 off


def keyhole():
    whole = terrain()
    return whole[~within(whole, (35, 35), 10) & ~((np.abs(whole[:, 0] - 35.5) < 3) & (whole[:, 1] < 35))]


def tube():
    flat = grid(60, 30)
    return np.c_[np.cos(flat[:, 0] * np.pi / 30), np.sin(flat[:, 0] * np.pi / 30), flat[:, 1] / 10]


@pytest.mark.parametrize(
    "given",
    [
        terrain(30),
        keyhole(),
        sphere(4000)[:2000],
        sphere(4000)[:600],
        tube(),
        np.r_[grid(20, 20), grid(20, 20) + np.array([28, 0, 0])],
    ],
    ids=["sheet", "bay with a narrow mouth", "bowl", "cap", "tube", "two sheets"],
)
def test_an_outer_border_is_never_closed(given):
    assert np.array_equal(pcup.upsample(given, fill_holes=1000), pcup.upsample(given))


def test_a_hole_among_scan_lines():
    xy = grid(300, 24)[:, :2] * [0.25, 3]
    whole = np.c_[xy, hills(xy)]
    is_cut = within(whole, (38, 38), 12)
    assert distances(whole[is_cut], pcup.upsample(whole[~is_cut], fill_holes=30)).max() < 1


def test_the_ground_under_a_building_keeps_its_class_and_is_marked_as_unsure():
    xyz = terrain(50)
    is_roof = np.abs(xyz[:, :2] - 25).max(1) < 8
    xyz[is_roof, 2] = 15
    given = pcup.Cloud(xyz, {"classification": np.where(is_roof, 6, 2).astype(np.uint8)})
    dense = pcup.upsample(given, fill_holes=25, confidence=True)
    under = dense.select(within(dense.xyz, (25, 25), 6) & (dense.xyz[:, 2] < 10))
    assert len(under) > 300
    assert np.abs(under.xyz[:, 2] - hills(under.xyz)).max() < 0.3
    assert [set(under.fields[name]) for name in ("classification", "synthetic", "pcup_confidence")] == [{2}, {1}, {0}]


def test_a_hole_across_the_files_of_a_mosaic_is_closed_once(tmp_path):
    whole = terrain(140)
    is_cut = within(whole, (70, 70), 35)
    given, corner = whole[~is_cut], (whole[~is_cut, :2] > 70.5) @ [1, 2]
    (tmp_path / "in").mkdir()
    for number in range(4):
        pcup.write(tmp_path / f"in/{number}.ply", given[corner == number])
    outputs = pcup.upsample_files(tmp_path / "in", tmp_path / "out", mosaic=True, fill_holes=80, ratio=2)
    dense = np.concatenate([pcup.read(path).xyz for path in outputs])
    assert len(dense) == 2 * len(given)
    assert distances(whole[is_cut, :2], dense[:, :2]).max() < 1.2
    assert within(dense, (70, 70), 35).sum() == pytest.approx(2 * len(given) * is_cut.mean(), rel=0.15)


def test_holes_that_take_more_than_the_whole_count_are_refused():
    whole = terrain(50)
    with pytest.raises(pcup.PcupError, match="closing the holes takes"):
        pcup.upsample(whole[~within(whole, (25, 25), 15)], 1.1, fill_holes=40)
