"""The axes of a neighbourhood, from its covariance."""

import torch
import torch.nn.functional as F
from torch import Tensor


def least_axis(covariance: Tensor) -> Tensor:
    """Eigenvector of the smallest eigenvalue of [N, 3, 3] matrices, by power iteration on the adjugate."""

    def unit_trace(matrix: Tensor) -> Tensor:
        return matrix / (matrix.diagonal(dim1=1, dim2=2).sum(-1)[:, None, None] + 1e-20)

    damped = unit_trace(covariance) + 1e-4 * torch.eye(3, dtype=covariance.dtype, device=covariance.device)
    power = torch.linalg.cross(damped.roll(-1, 1), damped.roll(1, 1))
    for _ in range(5):
        power = unit_trace(power)
        power = (power[:, :, None] * power[:, None]).sum(-1)  # elementwise, so that autocast leaves it in float32
    column = power.diagonal(dim1=1, dim2=2).argmax(-1)
    return F.normalize(power[torch.arange(len(power), device=power.device), column], dim=-1)
