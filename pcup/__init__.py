"""Make sparse point clouds dense.

cloud = pcup.read("scan.ply")
pcup.write("dense.ply", pcup.upsample(cloud, ratio=4))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pcup.errors import PcupError, PcupWarning

if TYPE_CHECKING:
    from pcup.api import upsample
    from pcup.cloud import Cloud
    from pcup.evaluation.metrics import evaluate
    from pcup.files.api import upsample_files
    from pcup.io import read, write
    from pcup.models.module import load_model
    from pcup.pipeline.describe import describe
    from pcup.training.api import train

__all__ = [
    "Cloud",
    "PcupError",
    "PcupWarning",
    "describe",
    "evaluate",
    "load_model",
    "read",
    "train",
    "upsample",
    "upsample_files",
    "write",
]

# Imported on first use, so that `pcup --help` and reading files never wait for torch.
_HOMES = {
    "Cloud": "pcup.cloud",
    "describe": "pcup.pipeline.describe",
    "evaluate": "pcup.evaluation.metrics",
    "read": "pcup.io",
    "write": "pcup.io",
    "train": "pcup.training.api",
    "upsample": "pcup.api",
    "upsample_files": "pcup.files.api",
    "load_model": "pcup.models.module",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pcup' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
