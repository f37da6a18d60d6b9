import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import sweep, terrain
from scipy.spatial import KDTree

from pcup import Cloud
from pcup.pipeline.options import Options
from pcup.pipeline.select import select_rows
from pcup.pipeline.tiles import buckets as tiling
from pcup.pipeline.tiles.halo import with_halo
from pcup.pipeline.tiles.store import Store


def tiles_of(xyz, folder, most):
    store = Store(folder)
    cloud = store.keep(Cloud(xyz, {"row": np.arange(len(xyz))}, {"crs": "none"}))
    return tiling.make_buckets(select_rows(cloud, Options(), store), store, most)


@given(st.integers(1, 3000), st.sampled_from([1, 2, 10, 1000]), st.sampled_from([0, 0.5, 0.999]), st.integers(1, 3))
def test_tiles_hold_each_first_occurrence_once(count, places, heap, dimensions):
    random = np.random.default_rng(count)
    xyz = random.integers(0, places, (count, 3)).astype(float) ** 3 * (np.arange(3) < dimensions) + 0.5
    xyz[random.random(count) < heap] = 5
    with tempfile.TemporaryDirectory() as folder:
        tiles = [tile.cloud.select(slice(len(tile.cloud))) for tile in tiles_of(xyz, Path(folder), 100)]
    assert max(map(len, tiles)) <= 100
    rows = np.concatenate([tile.fields["row"] for tile in tiles])
    assert sorted(rows) == sorted(np.unique(xyz, axis=0, return_index=True)[1])
    assert np.array_equal(np.concatenate([tile.xyz for tile in tiles]), xyz[rows])


def test_tiles_are_balanced_in_any_density_and_over_several_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(tiling, "MOST_BUCKETS", 4)
    sizes = [len(tile.cloud) for tile in tiles_of(terrain(60_000).xyz, tmp_path, 2000)]
    assert 1400 < min(sizes) <= max(sizes) <= 2000


def stepped(count):
    """A dense patch in a plain that is a thousand times sparser, and a few points far above."""
    xyz = np.random.default_rng(0).uniform(-1, 1, (count, 3)) * [1, 1, 0]
    xyz[: count // 2] *= 0.03
    xyz[-10:, 2] = 3
    return Cloud(xyz)


@pytest.mark.parametrize(("make", "neighbours"), [(terrain, 300), (sweep, 300), (stepped, 30)])
def test_the_halo_holds_the_neighbours_and_little_more(tmp_path, make, neighbours):
    xyz = make(60_000).xyz
    tiles, tree, sizes = tiles_of(xyz, tmp_path, 10_000), KDTree(xyz), []
    for number, tile in enumerate(tiles):
        rows = slice(0, len(tile.cloud)) if number else slice(3200, 6400)
        cloud = with_halo(tiles, number, rows)
        assert np.array_equal(cloud.xyz, xyz[cloud.fields["row"]]) and len(set(cloud.fields["row"])) == len(cloud)
        needed = tree.query(cloud.xyz[: rows.stop - rows.start : 5], neighbours)[1]
        assert np.isin(needed, cloud.fields["row"]).mean() > 0.998
        sizes.append(len(cloud))
    assert np.mean(sizes) < 22_000
