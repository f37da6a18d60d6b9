"""Reading and writing in parts must give what reading and writing whole does, which the other tests check."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcup import Cloud, PcupError, io
from pcup.io import files, las, lazy, records
from pcup.io.las import grid as las_grid
from pcup.io.lazy import LazyCloud, cloud_of
from pcup.io.spool import gathered


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(lazy, "PART", 37)
    monkeypatch.setattr(las, "_CHUNK", 70)
    monkeypatch.setattr(las.writer, "_CHUNK", 70)
    monkeypatch.setattr(records, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(files, "BLOCK_BYTES", 1500)


def on_disk(cloud, folder):
    xyz, *columns = gathered([[cloud.xyz, *cloud.fields.values()]], folder)
    return cloud_of(xyz, dict(zip(cloud.fields, columns, strict=True)), cloud.metadata)


def assert_reads_alike(path, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        whole, parted = io.read(path), io.read_lazily(path, folder)
    loaded = parted.select(slice(len(parted)))
    np.testing.assert_array_equal(loaded.xyz, whole.xyz, strict=True)
    assert list(loaded.fields) == list(whole.fields)
    for name, values in whole.fields.items():
        np.testing.assert_array_equal(loaded.fields[name], values, strict=True, err_msg=name)
    return parted


def late_surprises(scan):
    """A cloud whose last row alone rules out the narrow types."""
    rows = np.arange(len(scan))
    xyz, last = np.round(scan.xyz - scan.xyz[0]), rows == rows[-1]
    xyz[-1] += 0.123456789
    colour = {
        name: scan.fields[name].astype(np.uint16) + 999 * last.astype(np.uint16) for name in ("red", "green", "blue")
    }
    fields = {"stamp": rows + (2**60 + 1) * last, "intensity": 0.5 + 7e4 * last, "pair": np.stack([rows, -rows], 1)}
    return Cloud(xyz, colour | fields | {"code": np.where(rows > 150, "a, long word", "007")})


@pytest.mark.filterwarnings("ignore::pcup.PcupWarning")
@pytest.mark.parametrize("surprising", [False, True])
@pytest.mark.parametrize(
    ("suffix", "encoding"),
    [
        *((suffix, None) for suffix in (".las", ".laz", ".ply", ".xyz", ".csv", ".pts", ".npy")),
        *((".ply", encoding) for encoding in ("ascii", "binary_big_endian")),
        *((".pcd", encoding) for encoding in ("ascii", "binary")),
    ],
)
def test_parts_give_the_same_bytes_and_values(tmp_path, scan, suffix, encoding, surprising):
    cloud, whole, parted = (
        late_surprises(scan) if surprising else scan,
        tmp_path / f"a{suffix}",
        tmp_path / f"b{suffix}",
    )
    io.write(whole, cloud, encoding=encoding)
    io.write(parted, on_disk(cloud, tmp_path), encoding=encoding)
    assert parted.read_bytes() == whole.read_bytes()
    read = assert_reads_alike(whole, tmp_path)
    assert isinstance(read, LazyCloud) == (encoding != "ascii" and suffix != ".npy") == (not io.size_of(whole).unsplit)
    assert suffix == ".npy" or io.size_of(whole).points == pytest.approx(len(cloud), abs=1)


def test_every_sample_reads_alike_in_parts(data, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "PART", 5000)
    monkeypatch.setattr(las, "_CHUNK", 20_000)
    monkeypatch.setattr(records, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(files, "BLOCK_BYTES", 50_000)
    for path in filter(io.can_read, sorted((data / "formats").rglob("*"))):
        try:
            with warnings.catch_warnings(action="ignore"):
                io.read(path)
        except PcupError:
            with pytest.raises(PcupError):
                io.read_lazily(path, tmp_path)
        else:
            assert_reads_alike(path, tmp_path)
            io.size_of(path)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z,note\r\n" + '1.5,2,3,"two\r\nlines"\r\n' * 300,
        "\ufeffx;y;z\r" + "1,5;2;3\r" * 500,
        "300\n" + "1.5 2 3\n" * 300 + "200\n" + "1.5 2 4\n" * 200,
        "x y z i\n" + "1.5 2 3 4\n" * 200 + "# pause\n" * 500 + "1.5 2 3 4.5\n",
    ],
    ids=["quoted", "carriage returns", "two scans", "comments"],
)
@pytest.mark.filterwarnings("error")
def test_untidy_text_in_parts(saved, tmp_path, text):
    path = saved("a.pts", text)
    assert_reads_alike(path, tmp_path)
    io.read_lazily(path, tmp_path)


@pytest.mark.parametrize(("tail", "cause"), [("1 2\n1 2 3\n", ": line 901 has 2"), ("1 2", "truncated: line 901")])
def test_an_error_names_the_line_in_the_file(saved, tmp_path, tail, cause):
    with pytest.raises(PcupError, match=cause):
        io.read_lazily(saved("a.xyz", "1.5 2 3\n" * 900 + tail), tmp_path)


@pytest.mark.parametrize(("shift", "scale"), [(0.002, 0.0025), (0.5, 0.01)])
def test_a_sample_of_hashes_finds_collapsing_points(tmp_path, monkeypatch, shift, scale):
    monkeypatch.setattr(las_grid, "_MAX_KEYS", 200)
    measured = np.mgrid[:30, :30, :1].reshape(3, -1).T.astype(float)
    for folder in (tmp_path, None):
        (xyz,) = gathered([[measured], [measured + shift]], folder)
        grid = las_grid.choose_grid(xyz, measured, las_grid.Grid(np.full(3, 0.01), np.zeros(3)), np.inf)
        assert grid.scales.tolist() == [scale] * 3


@pytest.mark.filterwarnings("ignore::pcup.PcupWarning")
@pytest.mark.parametrize("name", ["a.laz", "a.pcd", "a.bin", "a.pcd.bin"])
@pytest.mark.parametrize("seed", range(4))
def test_estimates_and_compressed_parts_give_the_same_bytes(tmp_path, monkeypatch, name, seed):
    monkeypatch.setattr(las_grid, "_MAX_KEYS", 100)
    monkeypatch.setattr("pcup.io.pcd.CHUNK", 300)
    rng = np.random.default_rng(seed)
    xyz = np.concatenate([rng.integers(0, 99, (500, 3)) / 1000, rng.random((1500, 3)) / 10])
    cloud = Cloud(xyz, {"synthetic": np.uint8(np.arange(2000) >= 500), "intensity": rng.integers(0, 999, 2000)})
    encoding = "binary_compressed" if name == "a.pcd" else None
    io.write(tmp_path / name, cloud, encoding=encoding)
    io.write(tmp_path / f"b{name}", on_disk(cloud, tmp_path), encoding=encoding)
    assert (tmp_path / name).read_bytes() == (tmp_path / f"b{name}").read_bytes()


@given(
    st.lists(st.booleans(), max_size=200), st.slices(200).filter(lambda rows: (rows.step or 1) > 0), st.integers(0, 200)
)
def test_a_lazy_column_is_indexed_as_an_array_is(mask, rows, cut):
    mask, values = np.array(mask, bool), np.arange(2 * len(mask)).reshape(-1, 2)
    column, chosen = (lazy.joined([whole[:cut], whole[cut:]]) for whole in (values, mask))
    rows = slice(rows.start or 0, rows.stop, rows.step)
    np.testing.assert_array_equal(column[rows], values[rows], strict=True)
    np.testing.assert_array_equal(column[chosen][rows], values[mask][rows], strict=True)
