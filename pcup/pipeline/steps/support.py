"""What the judge's answers mean for each measured point: whether it gets new points, and how much room they have."""

from typing import NamedTuple

import torch
from torch import Tensor

from pcup.geometry.areas import point_areas
from pcup.geometry.lines import are_on_lines
from pcup.geometry.surface import Surface, take
from pcup.models.judge.network import POINT_ANSWERS
from pcup.pipeline.options import Options
from pcup.pipeline.steps.judgement import Judgement

PITCH = 0.66  # distance between the rows of a square grid, in its spacings
BESIDE = 4  # nearest points that have a say in whether a point is on a sheet
LEAST_SHEET = 0.3  # of a point's surroundings that must be surface for the network to be of use
LEAST_SHEET_ON_LINE = 0.9  # the same for a line of points across whose gaps the judge finds no surface
LINKED = 1.0  # spacings of sure links, from which the network's children are too near to be of use
FULL_BELIEF = 0.975  # from which a point gets a full share of the new points
CLAIM_POWER = 4  # how steeply the share falls below that
LEAST_CLAIM = 0.1
FEWEST_FULL = 1 / 3  # of the points get a full share. The count is exact, and fewer would be buried under it


class Support(NamedTuple):
    claims: Tensor  # [N] to new points, from 0 to 1
    is_sheet: Tensor  # [N] whether the network proposes its children
    is_linked: Tensor  # [N] whether its links cover so much that it needs nothing else
    area: Tensor  # [N] how much surface it stands for
    step: Tensor  # [N] to the next points along its line or wire; 0 on a sheet
    children: Tensor  # [N] float32: the share of its children that the judge expects to be right

    def select(self, rows: Tensor) -> Support:
        return Support(*(take(part, rows) for part in self))


def find_support(surface: Surface, judgement: Judgement | None, owned: Tensor, options: Options) -> Support:
    is_absolute = options.wanted_density is not None  # otherwise areas are only compared, and the spacing will do
    sheet = (
        point_areas(surface, torch.arange(len(surface.points))) if is_absolute else (PITCH * surface.spacing).square()
    )
    if judgement is None:
        nothing = torch.zeros_like(sheet)
        return Support(nothing + 1, nothing == 0, nothing > 0, sheet, nothing, nothing.float())
    links = judgement.links
    chord, around, children = judgement.context[:, :POINT_ANSWERS].sigmoid().nan_to_num(0).double().T
    around = (around + take(around, surface.neighbours[:, :BESIDE]).sum(1)) / (1 + BESIDE)
    covered, least_sure = links.reach * links.lengths, links.confidence.amin(1)
    reach = torch.zeros_like(sheet).index_add_(0, links.starts, covered)
    linked = torch.zeros_like(sheet).index_add_(0, links.starts, covered * least_sure) / reach
    is_linked = reach > LINKED * surface.spacing
    is_sheet = (around > LEAST_SHEET) & ~is_linked
    unsure = (is_sheet & (around < LEAST_SHEET_ON_LINE) & (reach == 0)).nonzero()[:, 0]
    is_sheet[unsure] = ~are_on_lines(surface, unsure)
    step = (take(surface.points, surface.neighbours[:, 1]) - surface.points).norm(dim=1)
    area = torch.maximum(torch.where(is_sheet, sheet, step.square()), step * reach)
    return Support(
        _claims(torch.where(is_linked, linked, torch.maximum(chord, children)), owned),
        is_sheet,
        is_linked,
        area,
        step * ~is_sheet,
        children.float(),
    )


def _claims(belief: Tensor, owned: Tensor) -> Tensor:
    """From how sure the judge is of the new points that each could give, beside the `owned` ones."""
    belief = belief.clamp_min(1e-9)
    full = belief[owned].kthvalue(1 + int((1 - FEWEST_FULL) * (int(owned.sum()) - 1))).values.clamp_max(FULL_BELIEF)
    return (((belief / full) ** CLAIM_POWER - LEAST_CLAIM) / (1 - LEAST_CLAIM)).clamp_(0, 1)
