import json

import numpy as np
import pytest
from click.testing import CliRunner
from shapes import grid
from sweeps import sweep

import pcup
from pcup.cli import main


def info(path, *options):
    return CliRunner().invoke(main, ["info", str(path), *options], catch_exceptions=False).stdout


def test_a_survey(tmp_path):
    xyz = grid(60, 60) * 0.5 + [2_000_000, 600_000, 40]
    classes = np.where(np.arange(3600) < 1000, 2, 6).astype(np.uint8)
    pcup.write(path := tmp_path / "a.laz", pcup.Cloud(xyz, {"classification": classes}, {"crs": "EPSG:2264+5703"}))
    facts = json.loads(info(path, "--json"))
    assert facts == {"file": str(path), **pcup.describe(pcup.read(path))}
    assert "North Carolina" in facts["crs"]["name"]
    assert (facts["crs"]["xy_unit"], facts["crs"]["z_unit"]) == ("US survey foot", "metre")
    assert facts["density"]["median"] == pytest.approx(4 / 0.3048**2, rel=0.05)  # in the unit of the heights
    assert (facts["classes"], facts["sensor"], facts["beams"]) == ({"2": 1000, "6": 2600}, None, None)
    assert {"classes  2: 1,000; 6: 2,600", "units    x and y: US survey foot; z: metre"} < set(info(path).splitlines())


def test_a_sweep_without_a_ring_field(tmp_path):
    pcup.write(path := tmp_path / "a.ply", sweep().xyz)
    facts = json.loads(info(path, "--json"))
    assert facts["beams"]["elevations"] == list(range(-25, 7, 2))
    assert facts["sensor"]["position"] == [0, 0, 0]
    assert info(path).splitlines()[-1] == "beams    16, from -25 to 5 degrees (elevations)"


def test_json_is_valid_for_odd_names_and_no_valid_point(tmp_path):
    pcup.write(path := tmp_path / "\x1b\x7fé.xyz", np.full((3, 3), np.nan))
    facts = json.loads(info(path, "--json"))
    assert (facts["file"], facts["valid_points"], facts["bounds"]) == (str(path), 0, None)


def test_the_help_has_every_option_once_and_the_everyday_ones_first():
    text = CliRunner().invoke(main, ["upsample", "--help"]).stdout.partition("Everyday:\n")[2]
    listed = [line.replace(",", " ").split() for line in text.splitlines() if line.startswith("  -")]
    names = [next(word for word in words if word.startswith("--")) for words in listed]
    options = [max(entry.opts, key=len) for entry in main.commands["upsample"].params[1:]]
    assert sorted(names) == sorted([*options, "--help"])
    assert names[:2] == ["--output", "--ratio"]
