"""Data sets of every kind, and what the scanner simulator makes of them."""

import shutil
import tempfile
from contextlib import contextmanager
from itertools import islice

import h5py
import numpy as np
import pytest
import torch
from known_meshes import on_sphere, square, write_off
from scipy.spatial import KDTree

import pcup
from pcup import PcupError, PcupWarning
from pcup.training.dataset import load_dataset
from pcup.training.recipe import Recipe
from pcup.training.spill import Spill
from pcup.training.stream import training_batches

CLEAN = dict.fromkeys(("even", "random", "lines", "raster", "one_sided", "holes", "wires", "noise", "stretch"), 0)


@contextmanager
def loaded(root, **settings):
    recipe = Recipe.of({"steps": 1, "batch_size": 8, "pool_size": 8, "patch_size": 128} | settings)
    with tempfile.TemporaryFile() as file:
        yield load_dataset(root, recipe, Spill(file), lambda share: None)


def first_batch(root, **settings):
    with loaded(root, **settings) as data:
        return next(training_batches(data, 0, torch.device("cpu")))


def names(shapes):
    return sorted(shape.name for shape in shapes)


@pytest.fixture(scope="module")
def planes(tmp_path_factory):
    root = tmp_path_factory.mktemp("planes")
    for name in "ab":
        write_off(root / f"{name}.off", *square())
    return root


def scanned(planes, **scanner):
    return first_batch(planes, scanner=CLEAN | scanner)


def heights(batch):
    return ((batch.sparse - batch.surface[:, :1, :3]) * batch.surface[:, :1, 3:]).sum(-1)


def gaps(points, k=1):
    return np.array([KDTree(patch).query(patch, [k + 1])[0][:, 0] for patch in points])


def test_even_inputs_have_unit_spacing_and_random_ones_clump(planes):
    even, random = scanned(planes, even=1), scanned(planes, random=1)
    assert heights(even).abs().max() < 1e-4
    assert 0.75 < gaps(even.sparse).mean() < 1.07  # 1.07 is a hexagonal grid's
    assert 0.45 < gaps(random.sparse).mean() < 0.68  # 0.5 for independent points
    assert gaps(random.sparse).min() > 0


@pytest.mark.parametrize("kind", ["lines", "raster"])
def test_scan_lines_are_parallel(planes, kind):
    """The most frequent direction to the nearest neighbour holds far more than its share."""

    def peak(batch):
        steps = batch.sparse - batch.sparse.gather(1, batch.neighbours[..., :1].expand(-1, -1, 3))
        steps = torch.nn.functional.normalize(steps, dim=-1)
        return ((steps @ steps.mT).abs() > 0.95).float().mean(-1).amax(1).mean()

    assert peak(scanned(planes, **{kind: 1})) > 1.6 * peak(scanned(planes, even=1))


def test_noise_has_its_stated_size_and_outliers_go_beyond(planes):
    noisy = {"even": 1, "noise": 1, "least_noise": 0.1, "most_noise": 0.1, "ranging": 0}
    plain = heights(scanned(planes, **noisy, outliers=0))
    assert plain.std() == pytest.approx(0.1, rel=0.1)
    assert plain.abs().max() < 0.5 < heights(scanned(planes, **noisy, outliers=1)).abs().max()


def test_holes_are_missing_from_the_truth_too(planes):
    def seeds_gone(batch):
        return (batch.surface[..., :3].norm(dim=-1).amin(1) > 0.3).sum()

    assert seeds_gone(scanned(planes, even=1)) == 0
    assert seeds_gone(first_batch(planes, batch_size=32, pool_size=32, scanner=CLEAN | {"even": 1, "holes": 1})) > 2


def test_one_sided_views_see_no_back_of_a_thin_plate(tmp_path):
    vertices, triangles = square()
    for name in "ab":
        plate = np.r_[vertices, vertices - [0, 0, 0.001]], np.r_[triangles, 4 + triangles[:, ::-1]]
        write_off(tmp_path / f"{name}.off", *plate)
    agreement = [scanned(tmp_path, even=1, one_sided=share).surface[..., 3:].mean(1).norm(dim=-1) for share in (0, 1)]
    assert agreement[0].max() < 0.2 < 0.9 < agreement[1].median()


def test_wires_are_lines(planes):
    sparse = scanned(planes, even=1, wires=1).sparse
    assert np.median(gaps(sparse, 8) / gaps(sparse, 2)) > 3.2  # 4 on a line, 2 on a surface


def test_a_stream_can_begin_at_any_step(meshes):
    with loaded(meshes, batch_size=2, pool_size=4, pool_reuse=2) as data:
        whole = list(islice(training_batches(data, 0, torch.device("cpu")), 7))
        for step in (3, 6):
            again = next(training_batches(data, step, torch.device("cpu")))
            assert all(torch.equal(a, b) for a, b in zip(again, whole[step], strict=True))
    assert len({float(batch.sparse.sum()) for batch in whole}) == 7


def test_splits_follow_folders_and_never_share_a_shape(meshes, tmp_path):
    with loaded(meshes) as data:
        assert (len(data.training), len(data.validation)) == (4, 1)
        assert len(set(names(data.training + data.validation))) == 5
    for name in ("a/train/1.off", "b/train/2.off", "a/test/3.off", "val/4.off", "notes/5.off", ".git/train/6.off"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_off(tmp_path / name, *square())
    with loaded(tmp_path, draws={"a/*": 3}) as data:
        assert (names(data.training), names(data.validation)) == (["a/train/1.off", "b/train/2.off"], ["val/4.off"])
        assert data.odds(data.training).tolist() == [0.75, 0.25]


def test_broken_files_are_named_and_skipped(meshes, tmp_path):
    root = shutil.copytree(meshes, tmp_path / "data")
    (root / "cut.off").write_text("OFF\n8 12 0\n0 0 0\n")
    write_off(root / "flat.off", np.zeros((4, 3)), square()[1])
    pcup.write(root / "few.xyz", on_sphere(20))
    with pytest.warns(PcupWarning) as notes, loaded(root) as data:
        assert len(data.training + data.validation) == 5
    for name, note in zip(("cut.off", "few.xyz", "flat.off"), notes, strict=True):
        assert name in str(note.message)


def test_too_little_data(tmp_path):
    with pytest.raises(PcupError, match="no mesh, scan or HDF5"):
        first_batch(tmp_path)
    write_off(tmp_path / "one.off", *square())
    with pytest.raises(PcupError, match="two shapes"):
        first_batch(tmp_path)


def test_a_messy_scan_far_from_the_origin_gets_true_normals_and_units(tmp_path):
    sphere = 5 * on_sphere(20_000) + [500_000, 4_000_000, 100]
    pcup.write(tmp_path / "scan.ply", np.r_[sphere, sphere[:5000], np.zeros((500, 3)), np.full((3, 3), np.nan)])
    with pytest.warns(PcupWarning, match="only one scan"):
        batch = first_batch(tmp_path, scanner=CLEAN | {"even": 1})
    assert 0.75 < gaps(batch.sparse).mean() < 1.1
    for points, normals in zip(*batch.surface.double().split(3, -1), strict=True):
        centre = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], points.square().sum(1))[0][:3]
        radial = torch.nn.functional.normalize(points - torch.as_tensor(centre), dim=-1)
        assert (radial * normals).sum(-1).abs().median() > 0.98


def test_points_that_pcup_made_are_no_truth(tmp_path):
    made = {"synthetic": (np.arange(3000) >= 100).astype(np.uint8)}
    pcup.write(tmp_path / "scan_x30.ply", pcup.Cloud(on_sphere(3000), made))
    with pytest.raises(PcupError, match="100 distinct points are fewer"):
        first_batch(tmp_path / "scan_x30.ply")


def disks(patches, points, columns=3):
    """Flat patches, each of its own size and place, as the published files store them."""
    rng = np.random.default_rng(points)
    scale = np.linspace(0.05, 2.5, patches)[:, None, None]
    xyz = (rng.random((patches, points, 3)) * [1, 1, 0] + 3) * scale
    return np.concatenate([xyz, np.tile([0, 0, 1], (patches, points, 1))], -1)[..., :columns].astype(np.float32)


def test_pugan_patches_give_their_last_block_their_inputs_and_chamfer(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["poisson_256"], file["poisson_1024"] = disks(40, 256), disks(40, 1024)
    settings = {"patch_size": 512, "scanner": CLEAN | {"even": 1}}
    with pytest.warns(PcupWarning, match="using Chamfer"), loaded(tmp_path, **settings) as data:
        assert (data.training[0].rows.tolist(), data.validation[0].rows.tolist()) == (list(range(38)), [38, 39])
        assert (data.recipe.patch_size, data.recipe.loss.surface) == (256, 0)
        batch = next(training_batches(data, 0, torch.device("cpu")))
    assert 0 < KDTree(batch.target[0]).query(batch.sparse[0])[0].mean() < 0.4  # its own sampling, in the same place
    assert np.unique(batch.target[0], axis=0).shape == (1024, 3)


def test_punet_patches_split_by_name_and_keep_the_surface_loss(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["poisson_4096"], file["montecarlo_1024"] = disks(6, 4096, 6), disks(6, 1024, 6)
        file["name"] = np.array([f"some/where/{shape}_{n}".encode() for n in range(2) for shape in ("ant", "b", "c")])
    with loaded(tmp_path / "a.h5", patch_size=512) as data:
        assert names(data.training + data.validation) == ["ant", "b", "c"]
        assert np.diff(data.validation[0].rows).tolist() == [3]
        assert data.recipe.loss.surface == 1
        assert heights(next(training_batches(data, 0, torch.device("cpu")))).abs().median() < 0.01


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (lambda file: file.create_dataset("data", data=disks(2, 256)), "no patches in it"),
        (lambda file: file.create_dataset("poisson_1024", data=disks(2, 256)), "must be floats of the shape"),
        (lambda file: file.create_dataset("poisson_1024", (10**9, 1024, 3), "f4", chunks=(1, 1024, 3)), "truncated"),
        (lambda file: file.create_dataset("poisson_1024", data=0 * disks(2, 1024)), "no patch of finite, distinct"),
        (lambda file: file.attrs.create("pcup_format_version", 2), "needs a newer pcup"),
    ],
)
def test_bad_patch_files(tmp_path, fill, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        fill(file)
    with pytest.raises(PcupError, match=f"a.h5: .*{cause}"):
        first_batch(tmp_path / "a.h5")
