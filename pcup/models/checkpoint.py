"""Checkpoints: safetensors files whose metadata says which network they hold and how it was trained."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from pcup.atomic import replacing
from pcup.errors import PcupError
from pcup.models.bundled import find_checkpoint
from pcup.models.local import LocalPUGCN
from pcup.models.network import Network
from pcup.models.paper import PaperPUGCN

FORMAT_VERSION = 1
ARCHITECTURES: dict[str, type[Network]] = {network.architecture: network for network in (LocalPUGCN, PaperPUGCN)}
LARGEST_SETTING = 1024


def save_model(path: Path, model: Network, recipe: dict[str, Any]) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": model.architecture,
        "config": dataclasses.asdict(model.config),
        "recipe": recipe,
    }
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in model.state_dict().items()}
    with replacing(path) as file:
        file.write(save(weights, {"pcup": json.dumps(description)}))


def load_model(model: str | Path) -> Network:
    """A bundled model by its name, or a checkpoint by its path; on the CPU, ready for inference."""
    path = find_checkpoint(model)
    try:
        with safe_open(path, "pt") as file:
            description = _description(path, file.metadata())
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
        architecture, settings = ARCHITECTURES[description["architecture"]], dict(description["config"])
        if any(isinstance(value, int) and value > LARGEST_SETTING for value in settings.values()):
            raise ValueError(f"a setting is above {LARGEST_SETTING}")
        with torch.random.fork_rng([]):  # initialising the layers must not move the caller's random numbers
            network = architecture(architecture.Config(**settings))
        network.load_state_dict(weights)
    except SafetensorError as error:
        raise PcupError(f"{path}: damaged, or not a safetensors file ({error})") from error
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:160]
        raise PcupError(f"{path}: damaged checkpoint: its weights and settings don't fit ({cause})") from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise PcupError(f"{path}: damaged checkpoint: some weights are not finite")
    return network.eval()


def _description(path: Path, metadata: dict[str, str] | None) -> dict[str, Any]:
    if not metadata or "pcup" not in metadata:
        raise PcupError(f"{path}: a safetensors file, but not a pcup checkpoint")
    description = json.loads(metadata["pcup"])
    if description["format_version"] > FORMAT_VERSION:
        raise PcupError(f"{path}: checkpoint format {description['format_version']} needs a newer pcup")
    if description["architecture"] not in ARCHITECTURES:
        raise PcupError(f"{path}: unknown architecture {description['architecture']!r}")
    return description
