import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from pcup import PcupError
from pcup.models.bundled import BUNDLED, find_checkpoint
from pcup.models.checkpoint import load_checkpoint, load_model, save_model
from pcup.models.registry import build_network

FAST = {"width": 64, "growth": 24, "blocks": 1, "child_width": 32}


def write(path, weights=None, **changes):
    """A checkpoint as format 1 lays it out, made without pcup's writer."""
    description = {"format_version": 1, "architecture": "pugcn", "config": FAST, "recipe": {}} | changes
    save_file(weights or load_file(find_checkpoint("pugcn-fast")), path, {"pcup": json.dumps(description)})
    return path


def test_format_1_opens(tmp_path):
    assert load_model(write(tmp_path / "a.safetensors")).config.width == 64


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_models_say_how_they_were_trained(name):
    assert load_checkpoint(find_checkpoint(name))[1]["recipe"]["steps"] > 0


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("punet", {"upsampler": "clone-gcn"}), ("3pu", {"units": 1}), ("pugan", {"baseline": True})],
)
def test_round_trip(tmp_path, architecture, settings):
    network, patches = build_network(architecture, settings).eval(), torch.rand(1, 64, 3)
    save_model(tmp_path / "a", network, {"steps": 7}, {"extra": torch.ones(2)})
    loaded, description, extra = load_checkpoint(tmp_path / "a")
    assert torch.equal(loaded(patches), network(patches))
    assert (description["recipe"], list(extra)) == ({"steps": 7}, ["extra"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "needs a newer pcup"),
        ({"format_version": "one"}, "damaged"),
        ({"architecture": "resnet"}, "unknown architecture"),
        ({"config": {"width": 10**9}}, "width must be"),
        ({"config": {"width": 1024, "growth": 1024, "blocks": 1024}}, "parameters"),
        ({"config": {"depth": 3}}, "no setting 'depth'"),
        ({"config": {}}, "don't fit"),
    ],
)
def test_bad_descriptions(tmp_path, changes, cause):
    with pytest.raises(PcupError, match=f"a.safetensors: .*{cause}"):
        load_model(write(tmp_path / "a.safetensors", **changes))


def test_damaged_and_foreign_files(tmp_path):
    path, weights = tmp_path / "a.safetensors", load_file(find_checkpoint("pugcn-fast"))
    for make, cause in (
        (lambda: path.write_bytes(find_checkpoint("pugcn").read_bytes()[:100_000]), "damaged"),
        (lambda: torch.save(weights, path), "not a safetensors file"),
        (lambda: save_file(weights, path), "not a pcup checkpoint"),
        (lambda: write(path, weights | {"place.bias": torch.full((3,), torch.nan)}), "not finite"),
    ):
        make()
        with pytest.raises(PcupError, match=cause):
            load_model(path)
