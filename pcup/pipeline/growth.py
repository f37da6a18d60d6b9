"""Growing regions to their quotas: as many passes as they need, then FPS down to the exact count."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from pcup.geometry.fps import farthest
from pcup.geometry.frames import BROOD, NEIGHBOURS
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface, take
from pcup.pipeline.bridges import bridge
from pcup.pipeline.inference import Runner
from pcup.pipeline.limits import LIMB_REACH, find_hollows, pull_towards, pull_within
from pcup.pipeline.patches import Brood, Request, breed
from pcup.pipeline.regions import CPU_REGION, Region
from pcup.pipeline.resample import follow_density
from pcup.pipeline.roles import LIMB, LINE, RIM

# A further pass costs four times all before it. Where fewer than this many points are wanted for each
# one there is, midpoints between the network's points make up the rest.
WORTH_A_PASS = 1.25
WORTH_A_FIRST_PASS = 1e-6  # new points for each
WORTH_AN_EVEN_PASS = 3.0
WORTH_A_SMALL_PASS = 0.4  # in a cloud so small that a pass takes a moment, FPS gets only the network's points
WORTH_MIDPOINTS = 0.8
MIDPOINT_NEIGHBOURS = 6
BORDER_NEIGHBOURS = 8  # halo points this near to the region go on growing beside it, so that FPS leaves no seam
TIE_BREAK = (1.0, 0.618034, 0.414214)  # a direction that orders points alike in every region
FLAT = 1e-5  # thickness over length below which points lie on a line or a plane


def grow(regions: Sequence[Region], runner: Runner) -> list[Tensor]:
    """Each region's [quota, 3] new points. The regions share the network's batches."""
    lines, sheets = zip(*(region.split(region.roles.kind == LINE) for region in regions), strict=True)
    growths = [Growth(region) for region in sheets]
    while asking := [(growth, request) for growth in growths if (request := growth.next_pass())]:
        broods = breed(runner, [request for _, request in asking], regions[0].options.patch_size)
        for (growth, _), brood in zip(asking, broods, strict=True):
            growth.adopt(brood)
    grown = []
    for growth, line in zip(growths, lines, strict=True):
        new = torch.cat([growth.finish(), bridge(line)]) if line.quota else growth.finish()
        gap = line.options.max_gap
        grown.append(new if gap is None else pull_within(new, line.surface.points, gap))
    return grown


class Growth:
    """A region's points so far: first the measured ones, then the new ones that are settled, then candidates."""

    def __init__(self, region: Region):
        self.region, self.even, self.regenerate = region, region.options.even, region.options.denoise
        self.points = region.surface.points
        self.ancestors = torch.arange(len(self.points), device=self.points.device)  # measured rows
        self.demand = region.share + (0 if self.regenerate else 1)  # points that each should become
        self.measured = self.settled = len(self.points)
        self.passes = 0
        self.axes, self.centre = _spanned_axes(self.points)
        self.hollows = find_hollows(region.surface, (region.roles.kind == RIM) & (region.share > 0))
        self.small = region.owned == len(self.points) <= CPU_REGION
        self.worth = WORTH_A_PASS if not self.even else WORTH_A_SMALL_PASS if self.small else WORTH_AN_EVEN_PASS

    def next_pass(self) -> Request | None:
        """What the network should do next, if anything."""
        if len(self.points) <= NEIGHBOURS or len(self.axes) < 2:
            return None  # too few points for the network, or one straight line: midpoints do it all
        owned, keep = self._owned(), bool(self.passes) or not self.regenerate
        if self.passes:
            breeding = (self.demand > self.worth) & (take(self._growing, self.ancestors))
        else:
            breeding = self.region.share > (WORTH_A_FIRST_PASS if self.even and not self.small else 0)
        made = int(owned[self.measured :].sum())
        if not (breeding & owned).any() or (made >= self.region.quota and not self.even):
            return None
        made += (BROOD - keep) * int((breeding & owned).sum())
        if not self.even and 0.99 * self.region.quota <= made <= self.region.quota:
            breeding &= owned  # next to nothing follows this pass, so the halo needs no children
        self.breeding = breeding
        surface, self.order = self._surface_around(breeding) if self.passes else (self.region.surface, self.ancestors)
        return Request(surface, take(breeding, self.order), keep, self.region.start)

    def _surface_around(self, breeding: Tensor) -> tuple[Surface, Tensor]:
        """The surface of the points that descend from the same neighbourhoods as breeding ones, and their rows."""
        near = torch.zeros_like(self.region.share, dtype=torch.bool).index_fill_(0, self.ancestors[breeding], True)
        near[self.region.surface.neighbours[near]] = True
        rows = take(near, self.ancestors).nonzero()[:, 0]
        if len(rows) <= NEIGHBOURS:
            return Surface.of(self.points)
        surface, order = Surface.of(take(self.points, rows))
        return surface, take(rows, order)

    def adopt(self, brood: Brood) -> None:
        self.demand = torch.where(self.breeding, self.demand / BROOD, self.demand)
        if not self.even:
            self.settled = len(self.points)
        points = brood.points
        parents = take(self.order, brood.parents)
        surface, ancestors = self.region.surface, take(self.ancestors, parents)
        if len(rows := take(self.region.roles.kind == LIMB, ancestors).nonzero()[:, 0]):
            anchors, spacing = take(surface.points, ancestors[rows]), take(surface.spacing, ancestors[rows])
            points[rows] = pull_towards(points[rows], anchors, LIMB_REACH * spacing[:, None])
        if self.hollows:
            points = self.hollows.hold_back(points, surface.points, ancestors)
        if len(self.axes) == 2:  # a plane stays a plane
            points = self.centre + (points - self.centre) @ self.axes.T @ self.axes
        self._append(points, parents)
        if self.regenerate and not self.passes:
            self._drop_measured(self.breeding)
        self.passes += 1

    @cached_property
    def _growing(self) -> Tensor:
        """Mask of the measured points whose descendants still matter after the first pass."""
        near = torch.arange(len(self.region.share), device=self.points.device) < self.region.owned
        near[self.region.surface.neighbours[: self.region.owned, :BORDER_NEIGHBOURS].flatten()] = True
        return near & (self.region.share > 0)

    def finish(self) -> Tensor:
        if self.regenerate and not self.passes:  # without a network, the measured points stand for themselves
            self._append(self.points[self.demand > 0], self.ancestors[self.demand > 0])
            self._drop_measured(self.region.share > 0)
        if self.even and self.passes and not self.small:
            self._offer_midpoints(
                ((self.demand > WORTH_MIDPOINTS) & take(self._growing, self.ancestors)).nonzero()[:, 0]
            )
        while True:
            owned = self._owned()
            short = self.region.quota - int(owned[self.measured :].sum())
            if short <= 0:
                break
            self._fill(short)
        if short < 0:
            self._resample(int(owned[self.settled :].sum()) + short)
        return take(self.points[self.measured :], self._owned()[self.measured :].nonzero()[:, 0])

    def _owned(self) -> Tensor:
        return self.ancestors < self.region.owned

    def _append(self, points: Tensor, parents: Tensor) -> None:
        self.points = torch.cat([self.points, points])
        self.ancestors = torch.cat([self.ancestors, take(self.ancestors, parents)])
        self.demand = torch.cat([self.demand, take(self.demand, parents)])

    def _retain(self, rows: Tensor) -> None:
        self.points, self.ancestors, self.demand = (take(t, rows) for t in (self.points, self.ancestors, self.demand))

    def _drop_measured(self, dropped: Tensor) -> None:
        stay = torch.ones_like(self.ancestors, dtype=torch.bool)
        stay[: self.measured] = ~dropped
        self.measured = self.settled = int((~dropped).sum())
        self._retain(stay.nonzero()[:, 0])

    def _resample(self, count: int, settled: Tree | None = None) -> None:
        """Settles `count` of the region's own candidates by FPS, and drops the others."""
        region, candidates, ancestors, gaps = (
            self.region,
            self.points[self.settled :],
            self.ancestors[self.settled :],
            None,
        )
        if self.settled:
            gaps = (settled or Tree(self.points[: self.settled])).nearest_in_order(candidates, 1)[1][:, 0]
        first = region.start % len(candidates)
        if self.even or settled:
            weights = None if self.even else take(region.surface.spacing, ancestors) ** -2
            picks = farthest(
                candidates, count, gaps=gaps, weights=weights, counted=ancestors < region.owned, first=first
            )
        else:
            own_share = region.share * (torch.arange(len(region.share), device=ancestors.device) < region.owned)
            picks = follow_density(candidates, count, gaps, ancestors, region.surface.spacing, own_share, first)
        self._retain(torch.cat([torch.arange(self.settled, device=picks.device), self.settled + picks.sort().values]))
        self.settled = len(self.points)

    def _fill(self, short: int) -> None:
        """Adds up to `short` midpoints, spread over the region. A round adds few enough that a line has room."""
        sources = (self._owned() & (take(self.region.share, self.ancestors) > 0)).nonzero()[:, 0]
        count, self.settled = min(short, max(1, len(sources) // 2)), len(self.points)
        tree = self._offer_midpoints(sources[:: max(1, len(sources) // (2 * count))])
        self._resample(min(count, len(self.points) - self.settled), tree)

    def _offer_midpoints(self, sources: Tensor) -> Tree:
        """Adds the midpoints between `sources` and their neighbours as candidates. Returns the tree from before."""
        tree, total = Tree(self.points), len(self.points)
        others, squares = (
            t[:, 1:] for t in tree.nearest(take(self.points, sources), min(MIDPOINT_NEIGHBOURS + 1, total))
        )
        spacing = take(self.region.surface.spacing, self.ancestors)
        usable = squares <= take(spacing, others).square() * 4  # not across to a far denser surface
        is_source = torch.zeros(total, dtype=torch.bool, device=sources.device).index_fill_(0, sources, True)
        rank = self.points @ self.points.new_tensor(TIE_BREAK)
        shared = take(
            is_source | ~self._owned(), others
        )  # the other end offers this pair too, perhaps in another region
        usable &= ~shared | (take(rank, others) > take(rank, sources)[:, None])
        if not (usable & take(self._owned(), sources)[:, None]).any():
            usable[:, 0] = True
        row, column = usable.nonzero().T
        sources, others = take(sources, row), take(others.flatten(), row * others.shape[1] + column)
        self._append((take(self.points, sources) + take(self.points, others)) / 2, sources)
        return tree


def _spanned_axes(points: Tensor) -> tuple[Tensor, Tensor]:
    """The [1 to 3, 3] directions in which the points extend, and their centre."""
    centre = points.mean(0)
    centred = points - centre
    axes = torch.linalg.eigh((centred.T @ centred).cpu()).eigenvectors.T.to(points.device)
    along = (centred @ axes.T).abs()
    probes = centred[:: len(points) // 64 + 1]
    length = probes.diff(dim=0).norm(dim=1).median()  # of the bulk: a far outlier makes no line of the rest
    return axes[along.amax(0) > FLAT * length], centre
