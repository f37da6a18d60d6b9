"""Points that lie on lines: a LiDAR's rings, whose gaps are surface, and wires, whose surroundings are air.

A network that sees only one line can't tell the two apart. So each such point gets up to two links, along
which its new points go: to the lines on either side if they continue one smooth surface, else along its own.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.moments import SIZES, main_axis, moments, spread
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface, take
from pcup.runtime.threads import parallel_map, spans

LINE_SPREAD = 0.08
WIRE_SPREAD = 0.015
THINNINGS = (2, 12, 64)  # among line points thinned by one of these, the next lines are among a point's nearest
LOOKED_AT = 20
PROBE_EVERY = 4  # only some points look for the next lines; the others follow the nearest of them
PARALLEL = math.cos(math.radians(55))  # between neighbouring lines
SMOOTH = math.cos(math.radians(25))  # between a point's two links
WIDEST = 2.5  # one link over the other; a wider gap is an opening, or the jump from an object to its background
LONG = 1.5  # the same ratio, from which the other line must agree
SCANNED_SHARE = 0.1  # of all points: with fewer on sheets of lines, those are power lines or a fence
CHUNK = 16384


class Links(NamedTuple):
    vectors: Tensor  # [N, 2, 3] float32, to the two linked points; zero where there is no link
    slack: Tensor  # [N, 3] float32, one step along a scan line; zero on a wire
    area: Tensor  # [N] of surface that the point stands for; zero without links


def find_links(surface: Surface, spreads: Tensor) -> Links | None:
    """Links for the points on lines, from the [size, N] spreads of the neighbourhoods.

    Without sheets of scan lines, a rough line is more likely a thin limb or a pole, which the network handles well.
    """
    least, short = spreads[1:].amin(0), spreads[0] < WIRE_SPREAD
    crisp, rows = least < WIRE_SPREAD, short.nonzero()[:, 0]
    crisp[rows] |= take(crisp, take(surface.neighbours, rows)[:, : SIZES[0]]).any(1)  # the ends of a wire
    rough = crisp | (least < LINE_SPREAD)
    if rough.sum() >= SCANNED_SHARE * len(rough) and (links := _links(surface, rough, scan_lines=True)):
        return links
    return _links(surface, crisp, scan_lines=False)


def _links(surface: Surface, straight: Tensor, scan_lines: bool) -> Links | None:
    """Links for the points of the mask `straight`. None if they were taken for `scan_lines`, and form no sheet."""
    rows = straight.nonzero()[:, 0]
    if len(rows) < 2:
        return None
    parts = parallel_map(lambda run: _own_lines(surface, rows[run]), spans(len(rows), CHUNK))
    tangent, step, width, along = (torch.cat(part) for part in zip(*parts, strict=True))
    vectors, scanned = along, torch.zeros_like(rows, dtype=torch.bool)
    if scan_lines:
        across = _across_lines(surface, rows, tangent, torch.maximum(2 * step, 4 * width))
        scanned = across.flatten(1).any(1)
        if not scanned.any():
            return None
        vectors = torch.where(scanned[:, None, None], across, along)
    lengths = vectors.norm(dim=-1)
    area = step.double() * torch.where(scanned, lengths.sum(1) / 2, step * lengths.any(1))
    area.nan_to_num_(0, 0, 0)  # beyond float32's range
    found = vectors, tangent * (step * scanned)[:, None], area
    return Links(*(part.new_zeros(len(straight), *part.shape[1:]).index_copy_(0, rows, part) for part in found))


def _offsets(points: Tensor, origins: Tensor, targets: Tensor) -> Tensor:
    return (take(points, targets) - origins[:, None]).float()


def _own_lines(surface: Surface, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each point's tangent, step along it, its line's width, and links to the next points on it."""
    covariance = moments(surface, rows)[1]
    spreads = spread(covariance)
    spreads[0].masked_fill_((spreads[0] >= WIRE_SPREAD) | (spreads[1:].amin(0) < WIRE_SPREAD), math.inf)
    least, size = spreads.min(0)
    covariance = covariance.take_along_dim(size[None, None, None], 2)[:, :, 0]
    tangent = main_axis(covariance)
    length = covariance.diagonal().sum(1).sqrt() * take(surface.spacing, rows).float()
    step = length * math.sqrt(12) / (torch.tensor(SIZES)[size] + 1)

    others = take(surface.neighbours, rows)[:, : SIZES[1]]
    near = _offsets(surface.points, take(surface.points, rows), others)
    ahead = (near * tangent[:, None]).sum(-1)
    ahead *= ahead.abs() > 0.7 * near.norm(dim=-1)  # not across to the next wire
    sides = torch.stack([ahead, -ahead], 1)
    reach, nearest = sides.masked_fill(sides < 0.1 * step[:, None, None], math.inf).min(-1)
    linked = (reach < 5 * step[:, None]) & (reach < 1.5 * take(surface.spacing, others.gather(1, nearest)))
    return (
        tangent,
        step,
        length * least.clamp_min(0).sqrt(),
        near.take_along_dim(nearest[..., None], 1) * linked[..., None],
    )


def _across_lines(surface: Surface, rows: Tensor, tangent: Tensor, least: Tensor) -> Tensor:
    """[n, 2, 3] links to the lines on either side, at least `least` away."""
    points = take(surface.points, rows)
    trees = [Tree(points[::thinning].contiguous()) for thinning in THINNINGS]
    probes = [part[::PROBE_EVERY].contiguous() for part in (points, tangent, least)]
    probe_runs, runs = spans(len(probes[0]), CHUNK // 4), spans(len(rows), CHUNK)
    guesses = torch.cat(parallel_map(lambda run: _look_across(trees, *(part[run] for part in probes)), probe_runs))
    probe_tree, tree = Tree(probes[0]), Tree(points)
    sure = _continues(guesses[:, 0], guesses[:, 1])

    def land(run: slice) -> tuple[Tensor, Tensor]:
        """The point of a parallel line that lies where the nearest probes saw one."""
        near = probe_tree.nearest(points[run], min(3, len(sure)))[0]
        guess = take(guesses, near.gather(1, take(sure, near).int().argmax(1, keepdim=True))[:, 0])
        aims = (points[run, None] + guess).unbind(1)
        partner, miss = (torch.cat(part, 1) for part in zip(*(tree.nearest(aim, 1) for aim in aims), strict=True))
        vectors = _offsets(points, points[run], partner)
        found = (miss < 0.1 * guess.square().sum(-1)) & (vectors.norm(dim=-1) > least[run, None])
        found &= (take(tangent, partner) * tangent[run, None]).sum(-1).abs() > PARALLEL
        return vectors * found[..., None], partner

    vectors, partner = (torch.cat(part) for part in zip(*parallel_map(land, runs), strict=True))
    inner = _continues(vectors[:, 0], vectors[:, 1])  # the middle one of three lines on a smooth surface
    if (inner[:, None] & take(inner, partner)).any(1).sum() < SCANNED_SHARE * len(surface.points):
        return torch.zeros_like(vectors)

    def confirm(run: slice) -> Tensor:
        """A long link must be returned. The last line of a surface has one link, which goes on beyond an inner line."""
        own, theirs = vectors[run, :, None], take(vectors, partner[run])
        returned, onward = _continues(own, theirs).any(-1), _continues(-own, theirs).any(-1)
        lengths = vectors[run].norm(dim=-1)
        trusted = inner[run, None] & (returned | (lengths < LONG * lengths.flip(1)))
        return vectors[run] * (trusted | (onward & take(inner, partner[run])))[..., None]

    return torch.cat(parallel_map(confirm, runs))


def _look_across(trees: list[Tree], points: Tensor, tangent: Tensor, least: Tensor) -> Tensor:
    """[n, 2, 3] perpendiculars to the nearest line and to the nearest one on the opposite side, or zeros."""
    seen = [_offsets(t.points, points, t.nearest(points, min(LOOKED_AT, len(t.points)))[0]) for t in trees]
    offsets = torch.cat(seen, 1).permute(2, 0, 1).contiguous()  # [3, n, seen]
    along = (offsets * tangent.T[..., None]).sum(0)
    across = offsets - along * tangent.T[..., None]
    width = across.square().sum(0).sqrt()
    cost = (width + 0.3 * along.abs()).masked_fill((width < 0.7 * along.abs()) | (width < least[:, None]), math.inf)
    sides = []
    for _ in range(2):
        lowest, column = cost.min(1)
        sides.append(across.take_along_dim(column[None, :, None], 2) * lowest.isfinite()[:, None])
        cost = cost.masked_fill((across * F.normalize(sides[-1], dim=0)).sum(0) > -0.7 * width, math.inf)
    return torch.cat(sides, 2).permute(1, 2, 0).contiguous()


def _continues(back: Tensor, forth: Tensor) -> Tensor:
    """Whether two links from one point are opposite, and of like length."""
    a, b = back.norm(dim=-1), forth.norm(dim=-1)
    return (-(back * forth).sum(-1) > SMOOTH * a * b) & (a < WIDEST * b) & (b < WIDEST * a)
