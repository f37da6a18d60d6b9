"""CPU kernels for the layers that gather over edges. Each has a plain PyTorch twin, which a GPU runs."""

import torch
from torch import Tensor

from pcup.runtime.buffers import empty_floats


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu


def use_kernels(*tensors: Tensor) -> bool:
    """Whether the kernels for inference serve these tensors."""
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return has_kernels(tensors[0]) and not needs_gradient


def floats(*shape: int) -> Tensor:
    return torch.from_numpy(empty_floats(*shape))
