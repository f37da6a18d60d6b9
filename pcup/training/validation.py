"""Figures on fixed patches of the validation shapes."""

import torch
from torch import Tensor

from pcup.runtime.threads import parallel_map
from pcup.training import losses
from pcup.training.objective import Ball, Objective
from pcup.training.scanner import Batch

FIGURES = ("loss", "cd", "hd", "p2f")


@torch.no_grad()
def validate(objective: Objective, batches: list[Batch], device: torch.device) -> dict[str, float]:
    """The recipe's geometric loss; and CD, HD and the height above the surface, x 1e-3 in each patch's unit ball."""

    def measure(batch: Batch) -> Tensor:
        dense = objective.predict(Batch(*(tensor.to(device) for tensor in batch)), objective.stages).cpu()
        if not dense.isfinite().all():
            return torch.full((len(FIGURES),), torch.nan)
        ball = Ball.around(batch)
        made, true = ball.into(dense), ball.into(batch.target)
        there, back = losses.squares_to(made, true), losses.squares_to(true, made)
        height = losses.from_surface(dense, batch.surface)[1].abs() / ball.radius[..., 0]
        loss = torch.stack(list(objective.terms(dense, batch).values())).sum()
        distances = there.mean() + back.mean(), (there.amax(1) + back.amax(1)).mean(), height.mean()
        return len(dense) * torch.stack([loss, *(1e3 * distance for distance in distances)])

    sums = parallel_map(measure, batches) if device.type == "cpu" else [measure(batch) for batch in batches]
    means = torch.stack(sums).sum(0) / sum(len(batch.sparse) for batch in batches)
    return dict(zip(FIGURES, means.tolist(), strict=True))
