"""Networks by the name of their architecture."""

import dataclasses
import pkgutil
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import torch

import pcup.models
from pcup.models.network import ARCHITECTURES, Network

LARGEST_SETTING = 1024
MOST_PARAMETERS = 200_000_000


def architectures() -> dict[str, type[Network]]:
    """Every network in a file of this package, and any other that has been imported."""
    for module in pkgutil.walk_packages(pcup.models.__path__, "pcup.models."):
        import_module(module.name)
    return ARCHITECTURES


def build_network(architecture: str, settings: Mapping[str, Any]) -> Network:
    """A network with fresh weights. Raises ValueError for a name or a setting that it doesn't have."""
    if architecture not in architectures():
        raise ValueError(f"unknown architecture {architecture!r}; there are {', '.join(sorted(ARCHITECTURES))}")
    kind = ARCHITECTURES[architecture]
    defaults = dataclasses.asdict(kind.Config())
    for name, value in settings.items():
        if name not in defaults:
            raise ValueError(f"{architecture} has no setting {name!r}; it has {', '.join(defaults) or 'none'}")
        if type(value) is not type(defaults[name]):
            raise ValueError(f"{name} must be a value like {defaults[name]!r}, not {value!r}")
        if isinstance(value, int) and not 0 <= value <= LARGEST_SETTING:
            raise ValueError(f"{name} must be 0 to {LARGEST_SETTING}, not {value}")
    config = kind.Config(**settings)
    with warnings.catch_warnings(action="ignore"):  # about layers without channels
        if any(type(value) is int and value > defaults[name] for name, value in settings.items()):
            _check_size(kind, config)
        network = kind(config).float()
    if not all(parameter.numel() for parameter in network.parameters()):
        raise ValueError(f"a layer has no channels with {dataclasses.asdict(config)}")
    return network


def _check_size(kind: type[Network], config: Any) -> None:
    """Builds the network without its memory. That imports PyTorch's compiler, which takes a second."""
    with torch.device("meta"):
        size = sum(parameter.numel() for parameter in kind(config).parameters())
    if size > MOST_PARAMETERS:
        raise ValueError(f"{size:,} parameters are more than the limit of {MOST_PARAMETERS:,}")
