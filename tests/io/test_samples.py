import csv
from importlib.util import find_spec

import numpy as np
import pytest

from pcup import io

pytestmark = pytest.mark.filterwarnings("error", "ignore::pcup.PcupWarning")


def listed(folder, index):
    with (folder / index).open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [(folder / row["file"], row) for row in rows if find_spec("pye57") or not row["file"].endswith(".e57")]


def test_every_sample_reads_as_expected(data):
    for path, row in listed(data / "formats", "EXPECTED.tsv"):
        cloud = io.read(path)
        finite = cloud.xyz[np.isfinite(cloud.xyz).all(axis=1)]
        assert (len(cloud), len(finite)) == (int(row["total_points"]), int(row["finite_points"])), path
        if len(finite):
            bounds = np.array([row["bbox_min"].split(), row["bbox_max"].split()], float)
            single = path.suffix in (".pcd", ".ply", ".e57")
            found = [finite.min(axis=0), finite.max(axis=0)]
            np.testing.assert_allclose(found, bounds, rtol=1e-7 if single else 1e-11, atol=1e-11, err_msg=path.name)


def test_every_sample_survives_its_own_format(data, tmp_path):
    for path, _ in listed(data / "formats", "EXPECTED.tsv"):
        cloud = io.read(path)
        io.write(copy := tmp_path / f"copy{io.output_suffix(path)}", cloud)
        again = io.read(copy)
        np.testing.assert_array_equal(again.xyz, cloud.xyz, path.name)
        assert list(again.fields) == list(cloud.fields), path
        for name, values in cloud.fields.items():
            np.testing.assert_array_equal(again.fields[name], values, f"{path.name} {name}")


def test_every_scan_has_its_points(data):
    for path, row in listed(data / "scans", "INDEX.tsv"):
        cloud = io.read(path)
        assert (len(cloud), np.isfinite(cloud.xyz).all(axis=1).sum()) == (int(row["points"]), int(row["finite_points"]))
        extent = np.nanmax(cloud.xyz, axis=0) - np.nanmin(cloud.xyz, axis=0)
        np.testing.assert_allclose(extent, np.array(row["extent"].split(), float), rtol=1e-3, err_msg=path.name)


def test_fields_after_repeated_padding(data):
    fields = io.read(data / "formats/derived_binary_repeated_padding.pcd").fields
    index = np.arange(397)
    np.testing.assert_array_equal([fields["intensity"], fields["ring"]], [index, index % 64])
    np.testing.assert_allclose(fields["timestamp"], 1.7e9 + index * 1e-5, rtol=1e-15)


def test_a_nuscenes_sweep_is_known_without_its_name(data, saved):
    whole = (data / "scans/nuscenes_32beam.pcd.bin").read_bytes()
    assert list(io.read(saved("sweep.bin", whole[: 20 * 34680])).fields) == ["intensity", "ring"]
