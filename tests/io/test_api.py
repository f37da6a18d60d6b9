import itertools
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pcup import Cloud, PcupError, PcupWarning, io
from pcup.io import colour, formats

pytestmark = pytest.mark.filterwarnings("error", "ignore::pcup.PcupWarning")

E57 = [".e57"] if find_spec("pye57") else []
NAMED = [".ply", ".pcd", ".csv", ".txt", ".asc", ".las", ".laz", *E57]
WRITABLE = [*NAMED, ".xyz", ".pts", ".npy", ".bin"]
TYPED = [(suffix, encoding) for suffix in (".ply", ".pcd") for encoding in formats.FORMATS[suffix].encodings]


@pytest.mark.parametrize(("first", "second"), list(itertools.product(NAMED, repeat=2)))
def test_every_pair_of_formats_with_names_keeps_every_field(tmp_path, scan, first, second):
    io.write(tmp_path / f"a{first}", scan)
    io.write(tmp_path / f"b{second}", io.read(tmp_path / f"a{first}"))
    cloud = io.read(tmp_path / f"b{second}")
    on_grid = {first, second} & {".las", ".laz"}
    np.testing.assert_allclose(cloud.xyz, scan.xyz, rtol=0, atol=2e-9 if on_grid else 0)
    fields = cloud.fields | colour.converted(cloud.fields, np.uint8)
    for name, values in scan.fields.items():
        np.testing.assert_array_equal(fields[name], values, name)


@pytest.mark.parametrize("first", WRITABLE)
def test_every_pair_of_formats_keeps_coordinates(tmp_path, first):
    xyz = np.random.default_rng(0).integers(-4000, 4000, (101, 3)) / 8
    io.write(tmp_path / f"a{first}", xyz)
    for second in WRITABLE:
        io.write(tmp_path / f"b{second}", io.read(tmp_path / f"a{first}"))
        np.testing.assert_allclose(io.read(tmp_path / f"b{second}").xyz, xyz, rtol=1e-15, err_msg=second)


@pytest.mark.parametrize(("suffix", "encoding"), [*TYPED, (".csv", None), (".xyz", None), (".npy", None)])
@given(table=st.sampled_from(["f4", "f8"]).flatmap(lambda t: arrays(t, st.tuples(st.integers(1, 9), st.just(3)))))
def test_any_coordinates_come_back_bit_for_bit(tmp_path_factory, suffix, encoding, table):
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    table = np.where(np.isnan(table), np.nan, table)
    io.write(path, table, encoding=encoding)
    if suffix == ".pcd" and b"\nSIZE 4 4 4" in path.read_bytes():  # for PCL, wherever float32 holds the digits
        with np.errstate(over="ignore"):
            narrow, points = table.astype(np.float32), np.isfinite(table).all(1)
        np.testing.assert_allclose(narrow[points], table[points], rtol=1e-7)
        table = narrow
    assert io.read(path).xyz.tobytes() == table.astype(np.float64).tobytes()


@pytest.mark.parametrize(("suffix", "encoding"), TYPED)
@given(values=st.sampled_from(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]).flatmap(lambda t: arrays(t, 5)))
def test_any_field_keeps_its_type_and_values(tmp_path_factory, suffix, encoding, values):
    path = tmp_path_factory.getbasetemp() / f"field{suffix}"
    io.write(path, Cloud(np.ones((5, 3)), {"value": values}), encoding=encoding)
    np.testing.assert_array_equal(io.read(path).fields["value"], values, strict=True)


@pytest.mark.parametrize(
    ("suffix", "encoding"), [(".pcd", "ascii"), *((s, None) for s in [".pcd", ".csv", ".laz", *E57])]
)
def test_times_in_nanoseconds_stay_exact(tmp_path, suffix, encoding):
    times = np.array([1_700_000_000_000_000_001, 1_700_000_000_000_000_003], np.uint64)
    io.write(tmp_path / f"a{suffix}", Cloud(np.eye(3)[:2], {"t": times}), encoding=encoding)
    assert io.read(tmp_path / f"a{suffix}").fields["t"].tolist() == times.tolist()


@pytest.mark.parametrize("suffix", [suffix for suffix in WRITABLE if suffix != ".bin"])
def test_a_cloud_of_no_points(tmp_path, suffix):
    io.write(tmp_path / f"a{suffix}", np.empty((0, 3)))
    assert len(io.read(tmp_path / f"a{suffix}")) == 0


@pytest.mark.parametrize(("suffix", "encoding"), [*TYPED, *((s, None) for s in [".las", ".laz", ".npy", ".pts", *E57])])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.95])
def test_a_truncated_file_is_refused(tmp_path, saved, refused, scan, suffix, encoding, share):
    io.write(tmp_path / f"a{suffix}", scan.xyz, encoding=encoding)
    whole = (tmp_path / f"a{suffix}").read_bytes()
    refused(saved(f"cut{suffix}", whole[: int(len(whole) * share)]), "truncated")


@pytest.mark.parametrize("suffix", [suffix for suffix in formats.FORMATS if suffix != ".e57"] + E57)
def test_empty_and_foreign_files_are_refused(saved, refused, suffix):
    refused(saved(f"a{suffix}", b""), "empty")
    refused(saved(f"a{suffix}", np.random.default_rng(0).bytes(4000)), "")


def test_paths_that_are_no_point_cloud_files(tmp_path, saved, refused):
    refused(tmp_path / "absent.ply", "No such file")
    refused(tmp_path, "folder")
    refused(saved("a.docx", "1 2 3"), "unknown extension '.docx'")
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.xyz")
        refused(tmp_path / "pipe.xyz", "not a regular file")


@pytest.mark.parametrize(
    ("name", "encoding", "cause"),
    [("a.foo", None, "unknown extension"), ("a.obj", None, "doesn't write"), ("a.ply", "binary_compressed", "only")],
)
def test_check_writable(name, encoding, cause):
    with pytest.raises(PcupError, match=f"^{name}: .*{cause}"):
        io.check_writable(name, encoding)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    with pytest.raises(PcupError, match="pip install pye57"):
        io.check_writable("a.e57")


def test_extensions_in_any_case():
    assert io.can_read("A.PLY") and io.can_read("a.copc.laz") and not io.can_read("notes.md")
    assert [io.output_suffix(name) for name in ("a.PCD", "a.obj", "a.laz")] == [".PCD", ".ply", ".laz"]


def test_the_encoding_follows_a_source_of_the_same_format(tmp_path):
    io.write(tmp_path / "a.ply", np.eye(3), encoding="ascii")
    io.write(tmp_path / "b.ply", io.read(tmp_path / "a.ply"))
    io.write(tmp_path / "b.pcd", io.read(tmp_path / "a.ply"))
    assert b"format ascii" in (tmp_path / "b.ply").read_bytes()
    assert b"DATA binary\n" in (tmp_path / "b.pcd").read_bytes()


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".npy", *E57])
def test_one_warning_names_the_fields_that_were_left_out(tmp_path, suffix):
    words = np.array(["a", "b", "c"])
    with pytest.warns(PcupWarning, match="code, note") as caught:
        io.write(tmp_path / f"a{suffix}", Cloud(np.eye(3), {"code": words, "note": words}))
    assert len(caught) == 1


@pytest.mark.parametrize("suffix", NAMED)
def test_the_same_cloud_gives_the_same_bytes(tmp_path, scan, suffix):
    io.write(tmp_path / f"a{suffix}", scan)
    io.write(tmp_path / f"b{suffix}", scan)
    assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()


def test_a_full_disk_leaves_nothing(tmp_path):
    pytest.importorskip("resource")
    script = f"""
import resource, signal, numpy, pcup
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))
for suffix in {WRITABLE}:
    try:
        pcup.write("a" + suffix, numpy.random.default_rng(0).random((20000, 3), "f4"))
    except pcup.PcupError as error:
        print(error)
"""
    result = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert [line.split(": ")[:2] for line in result.stdout.splitlines()] == [[f"a{s}", "can't write"] for s in WRITABLE]
    assert not result.stderr and not list(tmp_path.iterdir())


def test_common_formats_import_no_heavy_library(tmp_path):
    script = """
import sys, numpy, pcup.io, pcup.io.crs
for name in ("a.ply", "a.pcd", "a.xyz", "a.npy"):
    pcup.io.write(name, numpy.eye(3))
    pcup.io.crs.metric_frame(pcup.io.read(name))
print(*{"torch", "numba", "scipy", "laspy", "pyproj", "trimesh"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.split() == []


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs a list of the open files")
@pytest.mark.parametrize("suffix", WRITABLE)
def test_no_file_stays_open_for_windows_to_lock(tmp_path, saved, suffix):
    io.write(path := tmp_path / f"a{suffix}", np.random.default_rng(0).integers(-4000, 4000, (101, 3)) / 8)
    cloud = io.read_lazily(path, tmp_path)
    with pytest.raises(PcupError) as caught:
        io.read_lazily(saved(f"b{suffix}", path.read_bytes()[:-400] + b"\1"), tmp_path)
    held = [str(link.resolve()) for link in Path("/proc/self/fd").iterdir()]
    assert len(cloud) == 101 and caught.traceback
    assert str(tmp_path) not in "".join(held) + Path("/proc/self/maps").read_text()
