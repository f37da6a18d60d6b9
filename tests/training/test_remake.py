import pytest
import torch
from remake import remake, stages_of

from pcup.models.bundled import BUNDLED_NAMES, find_checkpoint
from pcup.models.checkpoint import load_checkpoint
from pcup.training.recipe import Recipe, read_config
from pcup.training.start import new_start


@pytest.mark.parametrize("name", BUNDLED_NAMES)
def test_every_stage_is_a_valid_recipe_and_the_last_lies_beside_the_weights(name):
    path = find_checkpoint(name)
    *_, last = map(Recipe.of, stages_of(load_checkpoint(path)[1]))
    beside = new_start(read_config(path.with_suffix(".toml"))).recipe
    for setting in "arch", "steps", "learning_rate", "seed", "loss", "scanner":
        assert getattr(beside, setting) == getattr(last, setting)


def test_a_model_is_remade_from_scratch_through_all_its_stages(meshes, tmp_path, small):
    bundled, description, _ = load_checkpoint(find_checkpoint("pugcn-fast"))
    remake("pugcn-fast", meshes, tmp_path, 1e-4, **small, draws={}, scanner={})
    network, remade, _ = load_checkpoint(tmp_path / "best.safetensors")
    stages = stages_of(remade)
    assert [stage["loss"] for stage in stages] == [vars(Recipe.of(stage).loss) for stage in stages_of(description)]
    assert [stage["from_scratch"] for stage in stages] == [True] + [False] * (len(stages) - 1)
    assert network.config == bundled.config
    assert all(torch.equal(weight, weight.bfloat16().float()) for weight in network.parameters())

    before = (tmp_path / "best.safetensors").read_bytes()
    remake("pugcn-fast", meshes, tmp_path)  # finds every stage done
    assert (tmp_path / "best.safetensors").read_bytes() == before
