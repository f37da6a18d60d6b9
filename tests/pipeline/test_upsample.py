import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from shapes import distances, gaps, grid, off_sphere, plain_fps, sphere

import pcup
from pcup.models.checkpoint import load_model
from pcup.pipeline.steps import regions

FAST = load_model("pugcn-fast")


@pytest.fixture
def small_regions(monkeypatch):
    monkeypatch.setattr(regions, "REGION_POINTS", 500)


@pytest.mark.parametrize("model", ["pugcn", "pugcn-fast", "pugcn-paper"])
@pytest.mark.parametrize("ratio", [1.5, 4, 7])
def test_every_model_fills_a_sphere_after_its_measured_points(model, ratio):
    xyz = sphere(500)
    dense = pcup.upsample(pcup.Cloud(xyz), ratio, model=model)
    assert dense.xyz[:500].tobytes() == xyz.tobytes()
    assert dense.fields["synthetic"].tolist() == [0] * 500 + [1] * round((ratio - 1) * 500)
    spacing = (4 * np.pi / 500) ** 0.5
    assert off_sphere(dense.xyz).mean() < 0.04 * spacing
    assert distances(sphere(20_000), dense.xyz).mean() < 0.47 * spacing / ratio**0.5  # a perfect lattice has 0.38
    assert gaps(dense.xyz).min() > 0
    assert np.quantile(gaps(dense.xyz), 0.01) > 0.25 * spacing / ratio**0.5


MESSES = {
    "sphere": sphere,
    "volume": lambda n: np.random.default_rng(n).normal(size=(n, 3)),
    "plane": lambda n: np.random.default_rng(n).random((n, 2)) @ [[1, 2, 3], [-1, 0.5, 2]],
    "line": lambda n: np.arange(1, n + 1)[:, None] * [0.1, 0.2, 0.3],
    "doubled": lambda n: np.r_[sphere(n), sphere(n)],
    "clumps": lambda n: np.r_[sphere(n) * 1e-4 + 1, sphere(n) + 1e4, [[1e9, 0, 0]]],
}


@pytest.mark.parametrize("mess", MESSES)
@given(st.integers(2, 150), st.floats(1.01, 20), st.booleans(), st.booleans())
def test_the_count_is_exact_and_the_result_sound(mess, count, ratio, even, denoise):
    xyz = MESSES[mess](count)
    dense = pcup.upsample(xyz, ratio, model=FAST, even=even, denoise=denoise)
    assert dense.shape == (round(ratio * len(xyz)), 3)
    assert np.abs(dense - xyz.mean(0)).max() <= 2 * np.abs(xyz - xyz.mean(0)).max()
    new = dense if denoise else dense[len(xyz) :]
    assert len(np.unique(new, axis=0)) == len(new)
    if not denoise:
        assert dense[: len(xyz)].tobytes() == xyz.tobytes()
        assert not len(new) or distances(new, xyz).min() > 0


@pytest.mark.parametrize("model", [FAST, "pugcn-paper"])
@pytest.mark.parametrize(("mess", "rank"), [("plane", 2), ("line", 1)])
@pytest.mark.parametrize("count", [10, 200])
def test_a_plane_stays_a_plane_and_a_line_a_line(model, mess, rank, count):
    dense = pcup.upsample(MESSES[mess](count), model=model)
    assert np.linalg.matrix_rank(dense - dense.mean(0), tol=1e-5) == rank


def test_invalid_rows_are_dropped_and_duplicates_count_as_one_source():
    xyz = sphere(400)
    messy = np.r_[xyz[:100], [[np.nan, 0, 1], [np.inf, 1, 1]], np.zeros((300, 3)), xyz[100:], xyz[:1].repeat(100, 0)]
    dense = pcup.upsample(messy, model=FAST)
    assert len(dense) == 2000
    np.testing.assert_array_equal(dense[:500], np.r_[xyz, xyz[:1].repeat(100, 0)])
    assert (distances(dense[500:], xyz[:1]) < 0.15).sum() < 20


def test_units_and_position_do_not_matter(in_float32):
    xyz, shift = sphere(400), np.array([512_345.678, 5_432_100.123, 250])
    dense = pcup.upsample(xyz, model=FAST)
    for scale, offset in (1e-6, 0), (1e6, 0), (0.05, shift):
        moved = (pcup.upsample(xyz * scale + offset, model=FAST) - offset) / scale
        assert np.quantile(distances(moved, dense), 0.99) < 1e-4


@pytest.mark.parametrize("options", [{}, {"ratio": 2.5}, {"even": True}, {"model": "pugcn-paper", "ratio": 2}])
def test_the_bytes_do_not_depend_on_the_threads(options, monkeypatch):
    monkeypatch.setattr(regions, "REGION_POINTS", 300)
    before = torch.get_num_threads()
    one, two = (pcup.upsample(sphere(600), **{"model": FAST, **options}, threads=n).tobytes() for n in (1, 2))
    assert one == two
    assert torch.get_num_threads() == before


def test_patch_and_region_borders_do_not_show(monkeypatch, in_float32):
    xyz = sphere(4000)
    whole, patched = pcup.upsample(xyz, model=FAST), pcup.upsample(xyz, model=FAST, patch_size=256)
    monkeypatch.setattr(regions, "REGION_POINTS", 500)
    for dense in patched, pcup.upsample(xyz, model=FAST):
        assert np.quantile(distances(dense, whole), 0.999) < 0.1 * gaps(xyz).mean()
        assert off_sphere(dense).mean() < 1.02 * off_sphere(whole).mean()


@pytest.mark.parametrize("ratio", [2, 4.3, 16])
def test_regions_leave_no_seam_at_other_ratios(ratio, small_regions):
    dense = pcup.upsample(sphere(2000), ratio, model=FAST)
    spacing = (4 * np.pi / len(dense)) ** 0.5
    assert np.quantile(gaps(dense), 0.001) > 0.2 * spacing
    assert distances(sphere(50_000), dense).max() < 1.15 * spacing
    assert np.abs(dense.mean(0)).max() < 0.01  # no side of the sphere was served first


@pytest.mark.parametrize("cut", [False, True])
def test_density_follows_the_scan_unless_it_should_be_even(cut, request):
    if cut:
        request.getfixturevalue("small_regions")
    fine, coarse = sphere(3000), sphere(750)
    xyz = np.r_[fine[fine[:, 2] > 0], coarse[coarse[:, 2] < 0]]
    for options, expected in ({"ratio": 3}, 4), ({"even": True}, 1):
        z = pcup.upsample(xyz, model=FAST, **options)[:, 2]
        assert (z > 0.3).sum() / (z < -0.3).sum() == pytest.approx(expected, rel=0.15)


def test_small_patches_cover_a_dense_clump():
    clump = sphere(900) * 0.01 + [3, 0, 0]
    dense = pcup.upsample(np.r_[sphere(300), clump], model="pugcn-paper")
    assert distances(clump, dense[1200:]).max() < 2 * gaps(clump).mean()


def test_denoising_brings_points_nearer_to_the_surface():
    noisy = sphere(1500) + np.random.default_rng(0).normal(0, 0.02, (1500, 3))
    dense = pcup.upsample(pcup.Cloud(noisy), denoise=True)
    assert dense.fields["synthetic"].all()
    assert off_sphere(dense.xyz).mean() < 0.6 * off_sphere(noisy).mean()


@torch.no_grad()
def test_the_paper_model_with_denoise_is_the_published_pipeline():
    xyz, network = np.random.default_rng(0).permutation(sphere(700) * [1, 0.8, 0.6]), load_model("pugcn-paper")
    patches = xyz[KDTree(xyz).query(xyz[plain_fps(xyz, 3 * 700 // 256)], 256)[1]]
    centre = patches.mean(1, keepdims=True)
    radius = np.linalg.norm(patches - centre, axis=2, keepdims=True).max(1, keepdims=True)
    merged = (centre + radius * network(torch.tensor((patches - centre) / radius).float()).numpy()).reshape(-1, 3)
    dense = pcup.upsample(xyz, model=network, denoise=True)
    assert np.quantile(distances(dense, merged[plain_fps(merged, 2800)]), 0.99) < 1e-5


def test_the_result_is_of_the_kind_given():
    xyz = sphere(100)
    for given_points in xyz, xyz.astype(np.float32), torch.tensor(xyz), torch.tensor(xyz).float().requires_grad_():
        dense = pcup.upsample(given_points, points=333, model=FAST)
        assert (type(dense), dense.dtype, dense.shape) == (type(given_points), given_points.dtype, (333, 3))
    with_normals = pcup.upsample(torch.tensor(np.c_[xyz, xyz]), model=FAST).numpy()
    assert (with_normals[:, :3] * with_normals[:, 3:]).sum(1).min() > 0.95
    estimated = pcup.upsample(xyz, model=FAST, normals=True)
    assert (estimated[:, :3] * estimated[:, 3:]).sum(1).min() > 0.95


def test_a_masked_array_s_hidden_values_are_not_used():
    table = np.ma.masked_array(np.c_[sphere(200), np.linspace(1, 2, 200)])
    table[:10, 2], table[10:20, 3] = 7, 99
    table[:10, 2] = table[10:20, 3] = np.ma.masked
    dense = pcup.upsample(table, model=FAST, blend="column4")
    assert len(dense) == 760 and off_sphere(dense.data[:, :3]).max() < 0.1
    assert dense[:, 3].max() <= 2 and dense.mask[:190, 3].tolist() == [True] * 10 + [False] * 180
    cloud = pcup.Cloud(table[:, :3], {"label": np.ma.masked_equal(np.arange(200) % 3, 2)})
    labels = pcup.upsample(cloud, model=FAST).fields["label"]
    assert len(labels) == 760 and set(labels[~np.isnan(labels)]) == {0, 1}


def test_the_seed_picks_other_points_and_the_same_seed_the_same():
    first, again, other = (pcup.upsample(sphere(300), 2, model=FAST, denoise=True, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_float32_is_widened_where_it_would_lose_the_new_points():
    xyz = (grid(20, 20) + np.array([5e5, 5e6, 0])).astype(np.float32)
    dense = pcup.upsample(xyz, model=FAST)
    assert dense.dtype == np.float64
    assert gaps(dense).min() > 0  # float32 has steps of 0.5 here
    assert np.quantile(gaps(dense), 0.05) > 0.15


def test_progress_rises_to_one(small_regions):
    shares = []
    pcup.upsample(sphere(2000), model=FAST, progress=shares.append)
    assert len(shares) >= 4 and shares[-1] == 1
    assert 0 < np.diff(shares, prepend=0).min() <= np.diff(shares, prepend=0).max() <= 500 / 2000


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (sphere(50), {"ratio": 1}, "above 1"),
        (sphere(50), {"ratio": float("nan")}, "above 1"),
        (sphere(50), {"ratio": 2, "points": 100}, "not both"),
        (sphere(50), {"points": 50}, "more than the 50"),
        (sphere(50), {"device": "tpu"}, "unknown device"),
        (sphere(50), {"device": "cuda:99"}, "not available"),
        (sphere(50), {"model": "nothing"}, "neither a bundled model"),
        (sphere(50), {"max_gap": 0}, "above 0"),
        (sphere(50), {"only_classes": [2]}, "no field with classes"),
        (sphere(50) * 1e200, {}, r"no valid points \(50 no-data dropped"),
        (sphere(50).T[:2].T, {}, "shape"),
        (np.ones((9, 3)), {}, "at least 2 distinct"),
        (np.full((9, 3), np.nan), {}, "no valid points"),
        (np.empty((0, 3)), {}, "no valid points"),
        (np.ones((1, 3)).repeat(10**6, 0), {"ratio": 10_000}, "GB of memory"),
    ],
)
def test_bad_requests_name_their_cause(points, options, message):
    with pytest.raises(pcup.PcupError, match=message):
        pcup.upsample(points, **options)
