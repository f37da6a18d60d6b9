from pathlib import Path

import numpy as np
import pytest
from large import ground, seam_figures
from scipy.spatial import KDTree

import pcup
from pcup import Cloud


def survey(xyz, owner, suffix=".ply", describe=lambda number, xyz: ({}, {})):
    Path("in").mkdir()
    for number in np.unique(owner):
        pcup.write(f"in/{number}{suffix}", Cloud(xyz[owner == number], *describe(number, xyz[owner == number])))


def outputs():
    return [pcup.read(path) for path in sorted(Path("out").glob("[0-9]*"))]


def test_files_borrow_their_halos_from_each_other(upsample):
    xyz = ground(20_000, 20_000, seed=0)
    owner = np.digitize(xyz[:, 0], [-90, 0, 90]) * 4 + np.digitize(xyz[:, 1], [-90, 0, 90])
    survey(xyz, owner + 10, ".laz")
    border = (owner[KDTree(xyz).query(xyz, 9)[1]] != owner[:, None]).any(1)
    whole, errors = seam_figures(xyz, pcup.upsample(xyz, model="pugcn-fast", device="cpu"), border), []
    for option in ("--mosaic", ""):
        upsample(f"in -o out --force {option}", tile=None)
        clouds = outputs()
        for number, cloud in enumerate(clouds):
            own = xyz[owner == number]
            assert len(cloud) == 4 * len(own) and np.allclose(cloud.xyz[: len(own)], own, rtol=0, atol=1e-9)
        dense = np.concatenate([xyz, *(cloud.xyz[len(cloud) // 4 :] for cloud in clouds)])
        errors.append(
            max(abs(near / whole[name][0] - 1) for name, (near, _) in seam_figures(xyz, dense, border).items())
        )
    assert errors[0] < 0.02 < errors[1]


def test_files_may_differ_in_size_and_fields_and_one_may_be_bad(upsample):
    xyz = ground(2000, 2000, seed=0)
    owner = np.r_[2, xyz[1:, 0] > 0].astype(int)
    survey(xyz, owner, describe=lambda number, own: ({f"intensity{number}": np.full(len(own), 2.5)}, {}))
    Path("in/3.ply").write_text("ply\nnonsense\n")
    assert "3.ply: unexpected line" in upsample("in --mosaic -o out", fails=True)
    for number, cloud in enumerate(outputs()):
        assert len(cloud) == 4 * np.count_nonzero(owner == number)
        assert list(cloud.fields) == [f"intensity{number}", "synthetic"]
        assert np.allclose(cloud.fields[f"intensity{number}"], 2.5)
    assert number == 2


@pytest.mark.parametrize("option", ["--even", "--only-class 1 --points 12000"])
def test_some_options_share_the_count_among_the_files(upsample, option):
    xyz = ground(3000, 3000, seed=0)
    owner = (np.hypot(*xyz.T[:2]) > 50).astype(int)
    survey(xyz, owner, describe=lambda number, own: ({"label": np.full(len(own), number, np.uint8)}, {}))
    upsample(f"in --mosaic -o out {option}")
    near, far = outputs()
    assert len(near) == np.count_nonzero(owner == 0) and len(near) + len(far) == 12_000


def test_ground_borrows_only_ground_and_the_ratio_applies_to_the_chosen_classes(upsample):
    xyz = np.random.default_rng(0).uniform(-20, 20, (3000, 3))
    xyz[:, 2] = 0.5 * (np.arange(3000) % 2)
    owner = (xyz[:, 0] > 0).astype(int)
    survey(xyz, owner, describe=lambda number, own: ({"classification": np.uint8(2 + 2 * own[:, 2])}, {}))
    for option, is_chosen in ("", xyz[:, 2] >= 0), ("--only-class 2", xyz[:, 2] == 0):
        upsample(f"in --mosaic -o out --force {option}", tile=500)
        assert [len(cloud) for cloud in outputs()] == np.bincount(owner, 1 + 3 * is_chosen).tolist()
        for cloud in outputs():
            assert np.allclose(cloud.xyz[:, 2], 0.5 * (cloud.fields["classification"] == 3))


def test_two_reference_systems_and_a_stranger_s_file_are_refused(upsample):
    xyz = ground(200, 200, seed=0)
    survey(xyz, np.arange(200) % 2, ".las", lambda number, own: ({}, {"crs": f"EPSG:{32632 + number}"}))
    assert "a mosaic needs one" in upsample("in --mosaic -o out", fails=True)
    Path("out/1.las").write_text("mine")
    assert "1.las: already exists; use --force" in upsample("in --mosaic -o out", fails=True)
    assert [path.name for path in Path("out").iterdir()] == ["1.las"]


@pytest.mark.parametrize("field", ["red", "intensity"])
def test_each_file_keeps_its_own_depth_of_colour_and_intensity(upsample, field):
    def describe(number, own):
        value = np.full(len(own), 200 * 257**number, np.uint16)
        return dict.fromkeys(["red", "green", "blue"] if field == "red" else [field], value), {}

    xyz = ground(2000, 2000, seed=0)
    survey(xyz, (xyz[:, 0] > 0).astype(int), ".npy", lambda *given: (describe(*given)[0], {"records": True}))
    upsample("in --mosaic -o out")
    assert [set(cloud.fields[field]) for cloud in outputs()] == [{200}, {51_400}]


def test_files_of_one_depth_blend_across_their_border(upsample):
    xyz = ground(2000, 2000, seed=0)
    survey(
        xyz, (xyz[:, 0] > 0).astype(int), describe=lambda number, own: ({"intensity": 0 * own[:, 0] + 10 + number}, {})
    )
    upsample("in --mosaic -o out")
    west, east = (cloud.fields["intensity"] for cloud in outputs())
    assert west.max() > 10.2 and east.min() < 10.8
