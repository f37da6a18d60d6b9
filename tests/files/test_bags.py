import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from bags import OUSTER, a_sweep, decoded, read_bag, write_bag, xyz_of
from click.testing import CliRunner
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from sweeps import intensity, off_yard

import pcup
from pcup.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


@pytest.mark.parametrize(
    ("source", "result"), [("a.bag", "b.bag"), ("a.mcap", "b.mcap"), ("a.db3", "b.mcap"), ("a", "b"), ("a", "b.db3")]
)
def test_the_topic_is_upsampled_and_all_else_passes_through(source, result):
    write_bag(source, [a_sweep()] * 2, ("/points", "/rear"))
    outcome = run(f"upsample {source} --topic /points -r 2 -q -o {result}")
    assert (outcome.exit_code, outcome.stderr) == (0, "")
    assert sorted(path.name for path in Path().iterdir()) == [source, result]
    before, after = read_bag(source), read_bag(result)
    assert [entry[:2] for entry in after] == [entry[:2] for entry in before]
    for (topic, _, old), (_, _, new) in zip(before, after, strict=True):
        if topic != "/points":
            assert new == old
            continue
        (given, measured), (dense, rows) = decoded(source, old), decoded(result, new)
        measured = measured[np.isfinite(measured["x"])]
        assert repr((dense.header, dense.fields)) == repr((given.header, given.fields))
        assert (rows.shape, dense.is_dense, dense.row_step) == ((1, 2 * len(measured)), True, rows.nbytes)
        assert rows[0, : len(measured)].tolist() == measured.tolist()
        assert np.quantile(off_yard(xyz_of(rows)), 0.95) < 0.05
        assert set(rows["rgb"].ravel().view(np.uint32)) == {0x00C86432}


def test_mcaps_own_reader_finds_the_same_schemas_and_channels():
    write_bag("a.mcap", [a_sweep()])
    pcup.upsample_files("a.mcap", ratio=2)

    def described(name):
        with Path(name).open("rb") as file:
            found = make_reader(file, validate_crcs=True).iter_messages()
            return [(s.name, s.data, c.topic, c.message_encoding, m.log_time) for s, c, m in found]

    assert described("a_x2.mcap") == described("a.mcap")


@pytest.mark.parametrize("result", ["b.db3", "b.mcap"])
def test_a_bag_without_definitions_as_ros_2_humble_records_it(result):
    write_bag("a.db3", [a_sweep()])
    with closing(sqlite3.connect("a.db3")) as database:
        database.executescript(
            "DROP TABLE message_definitions; ALTER TABLE topics DROP type_description_hash;"
            "UPDATE schema SET schema_version = 3"
        )
    assert run(f"upsample a.db3 -r 2 -o {result}").exit_code == 0
    assert read_bag(result)[1] == read_bag("a.db3")[1]


@pytest.mark.parametrize("record", [OUSTER, OUSTER.newbyteorder(">")], ids=["little-endian", "big-endian"])
def test_new_beams_keep_a_message_organised(record):
    write_bag("a.bag", [given := a_sweep(record)])
    assert run("upsample a.bag --beams 15").exit_code == 0
    message, rows = decoded("a.bag", read_bag("a_beams15.bag")[0][2], record)
    assert (rows.shape, message.is_dense) == ((15, given.shape[1]), False)
    assert np.array_equal(xyz_of(rows[::2]), xyz_of(given), equal_nan=True)
    assert (rows["ring"] == np.arange(15)[:, None]).all()
    new = rows[1::2][np.isfinite(rows[1::2]["x"])]
    assert np.median(np.abs(new["intensity"] - intensity(xyz_of(new)))) < 0.1
    assert np.array_equal(new["t"], np.nonzero(np.isfinite(rows[1::2]["x"]))[1])


def test_an_empty_cloud_passes_through_with_a_note():
    write_bag("a.mcap", [a_sweep()[:1, :0], a_sweep()])
    result = run("upsample a.mcap -r 2 -o b.mcap")
    assert result.exit_code == 0
    assert "1 of the clouds on /points are unchanged" in result.stderr
    assert read_bag("b.mcap")[0] == read_bag("a.mcap")[0]


def test_a_folder_of_bags():
    Path("in/day").mkdir(parents=True)
    for name in ("in/a.bag", "in/day/b"):
        write_bag(name, [a_sweep()])
    assert pcup.upsample_files("in", "out", topic="points", ratio=2) == [Path("out/a.bag"), Path("out/day/b")]
    assert len(read_bag("out/day/b")) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.mcap", "a.mcap: has several PointCloud2 topics; give --topic /points or /rear"),
        ("a.mcap --topic /status", "has no PointCloud2 topic '/status'"),
        ("a.mcap --topic /rear -o b.bag", "a ROS 2 bag becomes"),
        ("a.mcap --topic /rear -o b.ply", "a ROS 2 bag becomes"),
        ("a.mcap --topic /rear --normals", "--normals doesn't apply to a bag"),
        ("a.mcap --topic /rear --beams 8", "a.mcap: /rear: --beams must be more than"),
        ("a.mcap --topic /rear --beams 300", "field ring is too small"),
        ("a.mcap --topic /rear -o a.mcap --force", "never overwrites an input"),
        ("cut.mcap", "cut.mcap: truncated, damaged or not a bag"),
        ("junk.bag", "junk.bag: truncated, damaged or not a bag"),
    ],
)
def test_refusals_leave_nothing_behind(line, cause):
    write_bag("a.mcap", [a_sweep()], ("/points", "/rear"))
    Path("cut.mcap").write_bytes(Path("a.mcap").read_bytes()[:50_000])
    Path("junk.bag").write_text("no bag")
    result = run(f"upsample -q {line}")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert len(list(Path().iterdir())) == 3


def test_attachments_are_not_lost_in_silence():
    write_bag("a.mcap", [a_sweep()], ("/points",))
    with Path("a.mcap").open("rb") as source, Path("b.mcap").open("wb") as copy:
        writer = Writer(copy, compression=CompressionType.NONE)
        writer.start("ros2")
        writer.add_attachment(0, 0, "calibration.yaml", "text/yaml", b"height: 1.8")
        schema, channel, message = next(make_reader(source).iter_messages(["/points"]))
        schema_id = writer.register_schema(schema.name, schema.encoding, schema.data)
        channel_id = writer.register_channel(channel.topic, channel.message_encoding, schema_id, channel.metadata)
        writer.add_message(channel_id, message.log_time, message.data, message.publish_time)
        writer.finish()
    outcome = run("upsample b.mcap -r 2 -q -o c.mcap")
    assert outcome.exit_code == 0 and "b.mcap: its attachments (1) are not carried" in outcome.stderr
