"""Checkpoints: safetensors files whose metadata says which network they hold and how it was trained."""

import dataclasses
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pcup.errors import PcupError
from pcup.models.bundled import find_checkpoint
from pcup.models.network import Network
from pcup.models.registry import architectures, build_network
from pcup.runtime.atomic import replacing

FORMAT_VERSION = 1
EXTRA = "training/"  # starts the names of tensors that only training reads

_building = threading.Lock()  # it borrows the global random numbers and warning filters


def save_model(
    path: Path, model: Network, recipe: dict[str, Any], extra: Mapping[str, Tensor] | None = None, **notes: Any
) -> None:
    """`notes` join the description, and must be JSON."""
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": model.architecture,
        "config": dataclasses.asdict(model.config),
        "recipe": recipe,
        **notes,
    }
    tensors = model.state_dict() | {EXTRA + name: tensor for name, tensor in (extra or {}).items()}
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as file:
        file.write(save(tensors, {"pcup": json.dumps(description)}))


def load_model(model: str | Path) -> Network:
    """A bundled model by its name, or a checkpoint by its path; on the CPU, ready for inference."""
    return load_checkpoint(find_checkpoint(model))[0]


def load_checkpoint(path: Path) -> tuple[Network, dict[str, Any], dict[str, Tensor]]:
    """The network, its description and the extra tensors that `save_model` stored."""
    with reading(path):
        with safe_open(path, "pt") as file:
            description = _description(path, file.metadata())
            # Copies, so that the file stays mapped no longer: Windows could not replace it.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (it is no dict)
        extra = {name.removeprefix(EXTRA): tensors.pop(name) for name in list(tensors) if name.startswith(EXTRA)}
        with _building, torch.random.fork_rng([]):  # initialising the layers must not move the caller's random numbers
            network = build_network(description["architecture"], dict(description["config"]))
        network.load_state_dict(tensors)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise PcupError(f"{path}: damaged checkpoint: some weights are not finite")
    return network.eval(), description, extra


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever the contents of a checkpoint raise inside the block into one line."""
    try:
        yield
    except SafetensorError as error:
        raise PcupError(f"{path}: damaged, or not a safetensors file ({error})") from error
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:160]
        raise PcupError(f"{path}: damaged checkpoint: its weights and settings don't fit ({cause})") from error


def _description(path: Path, metadata: dict[str, str] | None) -> dict[str, Any]:
    if not metadata or "pcup" not in metadata:
        raise PcupError(f"{path}: a safetensors file, but not a pcup checkpoint")
    description = json.loads(metadata["pcup"])
    if description["format_version"] > FORMAT_VERSION:
        raise PcupError(f"{path}: checkpoint format {description['format_version']} needs a newer pcup")
    if description["architecture"] not in architectures():
        raise PcupError(f"{path}: unknown architecture {description['architecture']!r}")
    return description
