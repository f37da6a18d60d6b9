"""Where a new run starts: its network, and the recipe that the user's settings and the network's defaults make."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from pcup.errors import PcupError
from pcup.models.bundled import BUNDLED_NAMES, DEFAULT, find_checkpoint
from pcup.models.checkpoint import load_checkpoint
from pcup.models.network import Network
from pcup.models.registry import build_network
from pcup.training.recipe import Recipe, checked, merged

FROM_SCRATCH = {"steps": 12_000}
FINE_TUNING = {"minutes": 10}
FINE_TUNING_RATE = 0.25  # of the architecture's learning rate


class Start(NamedTuple):
    network: Network
    recipe: Recipe
    earlier: list[Any]  # the recipes that made the starting weights, oldest first


def new_start(settings: Mapping[str, Any]) -> Start:
    """Without a `model`, an architecture starts from its bundled weights, if there are any with these settings."""
    settings = checked(settings)
    arch, changes = settings.get("arch"), settings.get("network", {})
    source = settings.get("model") or (DEFAULT if not arch else arch if arch in BUNDLED_NAMES else "")
    weights, earlier, config = None, [], {}
    if source:
        trained, description, _ = load_checkpoint(find_checkpoint(source))
        config = dataclasses.asdict(trained.config)
        if settings.get("model") and arch and arch != trained.architecture:
            raise PcupError(f"{source}: its architecture is {trained.architecture}, not {arch}")
        arch, fits = trained.architecture, config == config | changes
        if not settings.get("from_scratch") and fits:
            weights, earlier = trained.state_dict(), [*description.get("earlier", []), description.get("recipe")]
        elif not settings.get("from_scratch") and settings.get("model"):
            raise PcupError(f"{source}: its weights don't fit other network settings; add --from-scratch")
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(settings.get("seed", 0))
            network = build_network(str(arch), config | changes)
    except ValueError as error:
        hint = " (try --arch pugcn-paper, punet or 3pu)" * ("no setting 'upsampler'" in str(error))
        raise PcupError(f"{error}{hint}") from error

    defaults = merged(FROM_SCRATCH, {"loss": {} if "loss" in network.recipe else {"surface": 1.0}}, network.recipe)
    if weights:
        network.load_state_dict(weights)
        rate = FINE_TUNING_RATE * defaults.get("learning_rate", Recipe.learning_rate)
        defaults = merged(defaults, FINE_TUNING, {"learning_rate": rate})
    settled = {"arch": arch, "model": source if weights else "", "from_scratch": not weights}
    settled["network"] = dataclasses.asdict(network.config)
    return Start(network, Recipe.of(merged(defaults, settings, settled)), earlier)
