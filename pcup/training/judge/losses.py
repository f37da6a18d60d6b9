"""How wrong the judge's answers are. Cross-entropy is what makes its confidences mean what they say."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from pcup.models.judge.network import POINT_ANSWERS, Judge
from pcup.training.judge.examples import LinkExamples, PointExamples


def judge_terms(judge: Judge, links: LinkExamples, points: PointExamples) -> dict[str, Tensor]:
    heights, odds = judge.links(links.features.float()).chunk(2, 1)
    is_real = links.heights.isfinite()
    error = (heights - links.heights.nan_to_num(0)).abs() / links.tolerance
    context = judge.points(points.features.float())
    each = context.repeat_interleave(points.candidates.shape[1], 0)
    candidates = judge.candidates(each, points.candidates.flatten(0, 1).float())
    return {
        "heights": (torch.log1p(error) * is_real).mean(),
        "links": cross_entropy(odds, (is_real & (error < 1)).float()),
        "points": cross_entropy(context[:, :POINT_ANSWERS], points.answers),
        "candidates": cross_entropy(candidates, points.are_right.flatten().float()),
    }
