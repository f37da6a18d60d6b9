"""Losses on batches of patches. Each is the mean over the patches, and none has a shape that depends on the data."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.models import kernels
from pcup.models.grouping import farthest_rows, nearest_rows, squared_distances, take

HEIGHT_FACTOR = 9.0  # height above a surface point counts tenfold in finding the foot of a new point
WIDEST = 3.0  # squared output spacings, beyond which no child could close a gap
BETWEEN_SAMPLES = 0.35  # output spacings from the nearest surface point, within which nine in ten places on it are
FEET = 4  # nearest surface points among which the CPU seeks that foot
REPULSION_RADIUS, REPULSION_NEIGHBOURS = 0.07, 4
DISK_SHARES = (0.004, 0.006, 0.008, 0.010, 0.012)
TEMPERATURES, SINKHORN_STEPS = (0.3, 0.1, 0.04, 0.016, 0.008, 0.004), 10  # as distances in the unit ball
OVERSHOOT = 1.7  # with plain steps, so few would leave the loss a fifth too low


def closest(queries: Tensor, points: Tensor, normals: Tensor | None = None) -> Tensor:
    """[B, Q] rows of the nearest points. With normals, a point's own side of a thin wall is the nearer one."""
    queries, points, index = queries.detach(), points.detach(), None
    if kernels.has_kernels(points):
        index = nearest_rows(queries, points, 1 if normals is None else FEET)
        if normals is None:
            return index[..., 0]
        points, normals = take(points, index), take(normals, index)
    elif normals is None:
        return squared_distances(queries, points).argmin(-1)  # compiled, this never stores the matrix
    else:
        points, normals = points[:, None], normals[:, None]
    delta = [queries[:, :, None, axis] - points[..., axis] for axis in range(3)]
    height = delta[0] * normals[..., 0] + delta[1] * normals[..., 1] + delta[2] * normals[..., 2]
    best = (delta[0].square() + delta[1].square() + delta[2].square() + HEIGHT_FACTOR * height.square()).argmin(-1)
    return best if index is None else index.gather(2, best[..., None])[..., 0]


def squares_to(queries: Tensor, points: Tensor) -> Tensor:
    """[B, Q] squared distances to the nearest points."""
    return (queries - take(points, closest(queries, points))).square().sum(-1)


def from_surface(dense: Tensor, surface: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's squared distance from its foot on the surface, and its height above the tangent plane there."""
    foot = take(surface, closest(dense, *surface.split(3, -1)))
    delta = dense - foot[..., :3]
    return delta.square().sum(-1), (delta * foot[..., 3:]).sum(-1)


def surface_loss(
    dense: Tensor,
    surface: Tensor,
    height_weight: float | Tensor,
    wide_weight: float = 0.0,
    overshoot_weight: float = 0.0,
) -> Tensor:
    """Cover the surface evenly, and stay on it. The factors 2 and 4 turn input spacings into output spacings."""
    gap = 4 * squares_to(surface[:, : surface.shape[1] // 2, :3], dense).log1p()  # a missed face must not dominate
    stray, height = from_surface(2 * dense, torch.cat([2 * surface[..., :3], surface[..., 3:]], -1))
    worst = sum((part.topk(k, sorted=False).values + 1e-12).sqrt().mean() for part, k in ((gap, 8), (stray, 4)))
    uncovered = gap.mean() + wide_weight * gap.clamp_max(WIDEST).square().mean()
    overshoot = (stray - height.square()).clamp_min(BETWEEN_SAMPLES**2).sqrt() - BETWEEN_SAMPLES
    off = height_weight * (height.square() + 1e-5).sqrt() + overshoot_weight * overshoot
    return uncovered + (0.7 * stray + off).mean() + 0.02 * worst


def chamfer(dense: Tensor, target: Tensor, cutoff: float = 0.0) -> Tensor:
    """Mean squared distance, both ways. 3PU's modification zeroes those beyond `cutoff` times their mean."""

    def one_way(squares: Tensor) -> Tensor:
        return (squares * (squares < cutoff * squares.mean(1, keepdim=True)) if cutoff else squares).mean()

    return one_way(squares_to(dense, target)) + one_way(squares_to(target, dense))


def earth_movers(dense: Tensor, target: Tensor, squared: bool = False) -> Tensor:
    """The mean distance, or squared distance, under a near-optimal matching of equally many points."""
    cost = squared_distances(dense, target)
    cost = cost if squared else (cost + 1e-12).sqrt()
    temperatures = [0.1 * t if squared else t for t in TEMPERATURES]
    return (_transport_plan(cost.detach(), temperatures) * cost).sum(-1).mean()


@torch.compiler.disable  # unrolled, the loops would take minutes to compile
def _transport_plan(cost: Tensor, temperatures: list[float]) -> Tensor:
    """[B, N, N] whose rows and columns sum to 1: Sinkhorn's iteration, cooled step by step."""
    slack = cost.amin(2, keepdim=True) - cost
    slack -= slack.amax(1, keepdim=True)
    for temperature in temperatures:
        plan = (slack / temperature).clamp_(-40, 40).exp_()
        rows = torch.ones_like(plan[:, :1])
        columns = 1 / (rows @ plan)
        for _ in range(SINKHORN_STEPS):
            rows = rows * (rows * (columns @ plan.mT)) ** -OVERSHOOT
            columns = columns * (columns * (rows @ plan)) ** -OVERSHOOT
        rows = 1 / (columns @ plan.mT)
        slack.add_(rows.mT.log(), alpha=temperature).add_(columns.log(), alpha=temperature)
    return plan.mul_(rows.mT).mul_(columns)


def repulsion(dense: Tensor, form: str = "hinge") -> Tensor:
    """Pushes each point's four nearest away: by the hinge of 3PU and later papers, or by PU-Net's Gaussian."""
    nearest = take(dense, nearest_rows(dense, dense, REPULSION_NEIGHBOURS + 1)[..., 1:])
    squares = (nearest - dense[:, :, None]).square().sum(-1)
    if form == "hinge":
        return F.relu(0.001 - squares).mean()
    return (REPULSION_RADIUS - (squares + 1e-12).sqrt() * torch.exp(-squares / 0.03**2)).mean()


def uniform(dense: Tensor) -> Tensor:
    """PU-GAN's: within disks of five sizes, each point's nearest neighbour should be as far as on a square grid."""
    total = dense.shape[1]
    seeds = take(dense, farthest_rows(dense, max(1, total // 20)))
    around = take(dense, nearest_rows(seeds, dense, max(2, int(total * max(DISK_SHARES)))))
    terms = []
    for share in DISK_SHARES:
        count = max(2, int(total * share))
        disk, expected = around[:, :, :count], math.sqrt(math.pi * share / count)
        inside = (disk - seeds[:, :, None]).square().sum(-1) <= share
        apart = ~inside[..., None, :] | torch.eye(count, dtype=torch.bool, device=dense.device)
        squares = squared_distances(disk, disk).masked_fill(apart, 4 * share).amin(-1)
        errors = ((squares + 1e-12).sqrt() - expected).square() / expected
        terms.append(((errors * inside).sum((1, 2)) / inside.sum((1, 2))).mean() * (100 * share) ** 2)
    return torch.stack(terms).mean()
