"""A network's output on a batch, and what a recipe's losses make of it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pcup.models.grouping import flat_rows
from pcup.models.network import RATIO_PER_PASS, BallNetwork, Network
from pcup.models.published.pugan import Discriminator
from pcup.training import losses
from pcup.training.recipe import Loss
from pcup.training.scanner import Batch


class Ball(NamedTuple):
    """The unit ball of each input patch, in which the papers' networks and losses work."""

    centre: Tensor
    radius: Tensor

    @staticmethod
    def around(batch: Batch) -> Ball:
        centre = batch.sparse.mean(1, keepdim=True)
        radius = (batch.sparse - centre).norm(dim=-1, keepdim=True).amax(1, keepdim=True)
        return Ball(centre, radius / batch.zoom[:, None, None])

    def into(self, points: Tensor) -> Tensor:
        return (points - self.centre) / self.radius


class Objective(nn.Module):
    def __init__(self, network: Network, loss: Loss, teacher: Network | None = None):
        super().__init__()
        self.network, self.loss, self.teacher = network, loss, teacher
        self.discriminator = Discriminator().float() if loss.adversarial else None
        self.stages = network.stages if isinstance(network, BallNetwork) else 1

    def forward(self, batch: Batch, stage: int, bfloat16: bool) -> tuple[dict[str, Tensor], Tensor]:
        """The weighted terms of the network's loss, and its output."""
        with _precision(batch, bfloat16):
            dense = self.predict(batch, stage)
        terms = self.terms(dense, batch)
        if self.teacher is not None:
            with torch.no_grad():
                taught = _children(self.teacher, batch)
            terms["teacher"] = self.loss.teacher * ((dense - taught).square().sum(-1) + 1e-5).sqrt().mean()
        if self.loss.l2:
            matrices = [p.square().sum() for p in self.network.parameters() if p.ndim > 1]
            terms["l2"] = self.loss.l2 * torch.stack(matrices).sum() / 2
        if self.loss.adversarial:
            terms["adversarial"] = self.loss.adversarial * self._misjudged(dense, 1, batch, bfloat16)
        return terms, dense.detach()

    def discriminator_loss(self, dense: Tensor, batch: Batch, bfloat16: bool) -> Tensor:
        true = batch.target[:, : dense.shape[1]]
        return (self._misjudged(true, 1, batch, bfloat16) + self._misjudged(dense, 0, batch, bfloat16)) / 2

    def _misjudged(self, points: Tensor, score: float, batch: Batch, bfloat16: bool) -> Tensor:
        """The least-squares GAN's loss for wanting `score` from the discriminator."""
        assert self.discriminator is not None
        with _precision(batch, bfloat16):
            return (self.discriminator(Ball.around(batch).into(points)) - score).square().mean()

    def predict(self, batch: Batch, stage: int) -> Tensor:
        """[B, N, 3] in the batch's units."""
        if isinstance(self.network, BallNetwork):
            ball = Ball.around(batch)
            return ball.centre + ball.radius * self.network.up_to(ball.into(batch.sparse), stage)
        return _children(self.network, batch)

    def terms(self, dense: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The weighted geometric losses."""
        loss, ball, terms = self.loss, Ball.around(batch), {}
        if loss.surface:
            height = loss.height + loss.even_height * batch.is_even + loss.denoised_height * (1 - batch.keep)
            weights = height[:, None], loss.wide_gaps, loss.overshoot
            terms["surface"] = loss.surface * losses.surface_loss(dense, batch.surface, *weights)
        dense, target = ball.into(dense), ball.into(batch.target[:, : dense.shape[1]])
        if loss.chamfer:
            terms["chamfer"] = loss.chamfer * losses.chamfer(dense, target, loss.chamfer_cutoff)
        if loss.emd:
            terms["emd"] = loss.emd * losses.earth_movers(dense, target, loss.emd_squared)
        if loss.repulsion:
            terms["repulsion"] = loss.repulsion * losses.repulsion(dense, loss.repulsion_form)
        if loss.uniform:
            terms["uniform"] = loss.uniform * losses.uniform(dense)
        return terms


def _children(network: Network, batch: Batch) -> Tensor:
    patches, size, _ = batch.sparse.shape
    keep = batch.keep[:, None].expand(-1, size).reshape(-1, 1)
    children: Tensor = network(batch.sparse.flatten(0, 1), flat_rows(batch.neighbours, size), keep)
    return children.view(patches, RATIO_PER_PASS * size, 3)


def _precision(batch: Batch, bfloat16: bool) -> torch.autocast:
    """Without the cache of cast weights, which a CUDA graph can't capture."""
    return torch.autocast(batch.sparse.device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False)
