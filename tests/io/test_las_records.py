"""LAS files byte by byte, at the offsets of the LAS 1.4 specification."""

import json
import shutil
import struct
import subprocess
from importlib.metadata import version

import laspy
import numpy as np
import pytest

from pcup import Cloud, PcupError, PcupWarning, io

pytestmark = pytest.mark.filterwarnings("error")

SIZES = {1: 28, 4: 57, 6: 30}
XYZ = np.array([[0, 0, 0], [1, 2, 3], [4, 5, 6]])


def record(user, number, data, extended=False):
    return struct.pack(f"<H16sH{'Q' if extended else 'H'}32s", 0xAABB, user, number, len(data), b"d" * 32) + data


def descriptor(name, kind, options=0, no_data=b"", scale=0.0, offset=0.0):
    return struct.pack("<2xBB32s4x72sd16xd48x", kind, options, name, no_data, scale, offset)


def las(minor=4, point_format=6, records=(), tails=(b"",) * 3, extended=(), encoding=0):
    size, header_size = SIZES[point_format] + len(tails[0]), {2: 227, 3: 235, 4: 375}[minor]
    start = header_size + sum(map(len, records))
    points = [struct.pack("<3iHB", *row, 0, 0x11).ljust(size - len(tails[0]), b"\0") for row in XYZ * 100]
    head = struct.pack("<4s2xH16xBB64xHH", b"LASF", encoding, 1, minor, 40, 2011)
    head += struct.pack(
        "<HIIBHI20x6d48x", header_size, start, len(records), point_format, size, 3, *[0.01] * 3, 0, 0, 0
    )
    end = start + 3 * size if extended else 0
    head += struct.pack("<QQIQ120x", end, end, len(extended), 3)
    return b"".join([head[:header_size], *records, *map(bytes.__add__, points, tails, strict=False), *extended])


def copied(path, suffix=".las", **options):
    cloud = io.read(path, **options).select(np.array([0, 1, 2, 2]))
    io.write(copy := path.with_name(f"copy{suffix}"), cloud)
    return copy


def pdal_info(path):
    if not shutil.which("pdal"):
        pytest.skip("PDAL is not installed")
    result = subprocess.run(
        ["pdal", "info", "--metadata", "--point", "0", path], capture_output=True, text=True, check=True
    )
    assert not result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_records_come_back_byte_for_byte(saved, suffix):
    padded_keys = struct.pack("<16H", 1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32632, 0, 0, 0, 0)
    records = [
        record(b"LASF_Projection", 34735, padded_keys),
        record(b"LASF_Projection", 34737, b"a|\0\0\0"),
        record(b"LASF_Spec", 0, b"\2ground".ljust(4096, b"\0")),
        record(b"sixteen letters!", 1, b"x"),
        record(b"LASF_Spec", 4, descriptor(b"amp", 1, options=6)),
    ]
    last = record(b"owner", 9, b"abc", extended=True)
    copy = copied(saved("a.las", las(4, 1, records, [b"\7"] * 3, [last])), suffix)
    content = copy.read_bytes()
    assert b"".join(records) in content and content.endswith(last) and content[90:94] == struct.pack("<HH", 40, 2011)
    assert struct.unpack_from("<2I", content, 107) == (4, 4)  # the legacy counts, of points and of first returns
    assert list(laspy.read(copy).amp) == [7] * 4 and laspy.read(copy).evlrs[0].record_data == b"abc"


def test_a_new_file_has_no_date_and_no_legacy_counts(tmp_path, scan):
    io.write(tmp_path / "a.laz", io.crs.with_crs(scan, "EPSG:25832"))
    content = (tmp_path / "a.laz").read_bytes()
    assert content[90:94] == bytes(4) and content[107:131] == bytes(24)
    info = pdal_info(tmp_path / "a.laz")
    assert info["metadata"]["count"] == 200 and "25832" in info["metadata"]["srs"]["horizontal"]


def test_pdal_reads_the_keys_of_a_copied_survey(data, tmp_path):
    io.write(tmp_path / "a.laz", io.read(source := data / "scans/als_autzen_rgb.laz").select(slice(100)))
    assert pdal_info(tmp_path / "a.laz")["metadata"]["gtiff"] == pdal_info(source)["metadata"]["gtiff"]


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("minor", [3, 4])
def test_waveforms_within_the_file_are_carried(saved, minor, suffix):
    waveforms = record(b"LASF_Spec", 65535, b"samples", extended=True)
    content = copied(saved("a.las", las(minor, 4, extended=[waveforms], encoding=2)), suffix).read_bytes()
    assert content[struct.unpack_from("<Q", content, 227)[0] :] == waveforms and content[6] == 2


def test_nothing_points_at_waveforms_in_another_file(tmp_path, saved):
    cloud = io.read(saved("a.las", las(3, 4, encoding=4)))
    cloud.fields["wavepacket_index"][:], cloud.fields["wavepacket_offset"][:] = 1, 60
    with pytest.warns(PcupWarning, match="waveforms"):
        io.write(tmp_path / "b.las", cloud)
    after = laspy.read(tmp_path / "b.las")
    assert not (after.wavepacket_index.any() or after.wavepacket_offset.any() or after.header.global_encoding.value)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_extra_bytes_in_two_records_with_no_data_values(tmp_path, saved, suffix):
    scaled = descriptor(b"refl", 4, 25, struct.pack("<q", -32768), scale=0.01, offset=5)
    records = [record(b"LASF_Spec", 4, own) for own in (descriptor(b"amp", 3, 1, struct.pack("<Q", 65535)), scaled)]
    tails = [struct.pack("<Hh3s", 9, raw, b"abc") for raw in (-32768, 100, 0)]
    cloud = io.read(saved("a.las", las(4, 6, records, tails)))
    cloud.fields["added"] = np.float32([1, 2, 3])
    io.write(tmp_path / f"b{suffix}", cloud)
    for found in (cloud, io.read(tmp_path / f"b{suffix}")):
        assert found.metadata["no_data"] == {"amp": 65535, "refl": found.fields["refl"][0]}
        assert found.fields["refl"].tolist() == pytest.approx([-322.68, 6, 5])
    theirs = laspy.read(tmp_path / f"b{suffix}")
    assert [theirs.amp[0], theirs.refl[1], theirs.added[2], bytes(theirs.ExtraBytes[0])] == [9, 6, 3, b"abc"]


def test_a_new_extra_field_declares_its_no_data_value(tmp_path):
    io.write(tmp_path / "a.las", Cloud(XYZ, {"hag": np.float32([1, -9999, 2])}, {"no_data": {"hag": -9999}}))
    (found,) = laspy.read(tmp_path / "a.las").vlrs.get("ExtraBytesVlr")
    assert found.extra_bytes_structs[0].no_data.tolist() == [-9999]


@pytest.mark.parametrize(
    ("minor", "crs", "version"),
    [(2, "EPSG:2949", "1.2"), (4, "EPSG:2949", "1.4"), (2, "+proj=tmerc +lon_0=7.1", "1.4")],
)
def test_the_users_crs_replaces_the_files(saved, minor, crs, version):
    keys = record(b"LASF_Projection", 34735, struct.pack("<8H", 1, 1, 0, 1, 3072, 0, 1, 32632))
    header = laspy.read(copy := copied(saved("a.las", las(minor, 1, [keys])), crs=crs)).header
    assert header.parse_crs().equals(crs) and str(header.version) == version and len(header.vlrs) == 1
    assert "Transverse_Mercator" in pdal_info(copy)["metadata"]["srs"]["horizontal"]


def test_the_grid_honours_the_largest_shift(tmp_path, saved):
    cloud = io.read(saved("a.las", las()))
    cloud.xyz[1] += 0.0049
    cloud.metadata["largest_shift"] = (1e-3, 1e-4, 1)
    io.write(tmp_path / "b.las", cloud)
    assert (np.abs(laspy.read(tmp_path / "b.las").xyz - cloud.xyz) <= [1e-3, 1e-4, 1]).all()
    cloud.metadata["largest_shift"] = (1e-12,) * 3
    for name in ("c.las", "c.bin"):
        with pytest.raises(PcupError, match=r"use \.ply"):
            io.write(tmp_path / name, cloud)


def test_old_and_variable_chunks(saved):
    content = bytearray(copied(saved("a.las", las(2, 1)), ".laz").read_bytes())
    (start,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, start)
    unchunked = content[:start] + content[start + 8 : table]
    unchunked[281:283], unchunked[293:297] = b"\1\0", bytes(4)  # LASzip's compressor and chunk size
    assert io.read(saved("b.laz", bytes(unchunked))).xyz.tolist() == XYZ[[0, 1, 2, 2]].tolist()


@pytest.mark.skipif(version("lazrs").startswith("0.7."), reason="this file makes only later versions panic")
def test_a_panic_in_the_decompressor_is_one_line(monkeypatch, saved, refused, capfd):
    content = bytearray(copied(saved("a.las", las(2, 1)), ".laz").read_bytes())
    content[281:283], content[293:297] = b"\1\0", bytes(4)
    monkeypatch.setattr("pcup.io.las.checks._largest_chunk", lambda *_: 2**32)
    refused(saved("b.laz", bytes(content)), "Variable-size chunks")
    assert not capfd.readouterr().err


@pytest.mark.parametrize("point_format", range(6, 11))
def test_a_layer_longer_than_its_chunk(tmp_path, saved, refused, point_format):
    theirs = laspy.create(point_format=point_format)
    theirs.x, theirs.y, theirs.z = XYZ.T
    theirs.write(tmp_path / "a.laz")
    assert io.read(tmp_path / "a.laz").xyz.tolist() == XYZ.tolist()
    content = bytearray((tmp_path / "a.laz").read_bytes())
    content[struct.unpack_from("<I", content, 96)[0] + 8 + theirs.point_format.size + 7] = 255
    refused(saved("b.laz", bytes(content)), "shorter than its parts")


def test_copc_is_not_written(tmp_path):
    with pytest.raises(PcupError, match="not COPC"):
        io.write(tmp_path / "a.COPC.laz", XYZ)
