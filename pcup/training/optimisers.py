"""Adam and Muon. The learning rate is a tensor, so that a captured CUDA graph sees it change."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

NARROW = 16  # a matrix with no more rows or columns than this reads the input or writes the output
MOMENTUM, WEIGHT_DECAY = 0.95, 0.02


class Muon(Optimizer):
    """Nesterov momentum whose update is orthogonalised (Jordan et al. 2024), scaled to the size of Adam's."""

    def __init__(self, matrices: Iterable[Tensor], rate: Tensor, dtype: torch.dtype):
        super().__init__(matrices, {})
        self.rate, self.dtype = rate, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        alike = defaultdict(list)
        for matrix in self.param_groups[0]["params"]:
            if matrix.grad is not None:
                if not self.state[matrix]:
                    self.state[matrix]["momentum"] = torch.zeros_like(matrix)
                ahead = matrix.grad.lerp(self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
                wide = (matrix, ahead) if matrix.shape[0] <= matrix.shape[1] else (matrix.T, ahead.T)
                alike[wide[0].shape].append(wide)
        for shape, pairs in alike.items():
            updates = orthogonalised(torch.stack([ahead for _, ahead in pairs]), self.dtype)
            for (matrix, _), update in zip(pairs, updates * (0.2 * shape[1] ** 0.5 * self.rate), strict=True):
                matrix.mul_(1 - WEIGHT_DECAY * self.rate).sub_(update)


def orthogonalised(x: Tensor, dtype: torch.dtype) -> Tensor:
    """[B, R, C] matrices, R <= C, with their singular values pushed to about 1 by Newton-Schulz steps."""
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


def make_optimisers(kind: str, parameters: list[Tensor], rate: Tensor, dtype: torch.dtype) -> dict[str, Optimizer]:
    """With Muon, Adam still takes the biases and the narrow matrices."""

    def hidden(parameter: Tensor) -> bool:
        return kind == "muon" and parameter.ndim == 2 and min(parameter.shape) > NARROW

    optimisers: dict[str, Optimizer] = {}
    if rest := [p for p in parameters if not hidden(p)]:
        betas = (0.9, 0.98) if kind == "muon" else (0.9, 0.999)
        optimisers["adam"] = Adam(rest, rate, betas, capturable=rate.is_cuda, fused=True)
    if matrices := [p for p in parameters if hidden(p)]:
        optimisers["muon"] = Muon(matrices, rate, dtype)
    return optimisers
