"""How deep must a patch's halo be? Compares children made in patches with those made from the whole cloud at once.

python benchmarks/seams.py
"""

import torch
from inputs import INPUTS
from speed import header, row

from pcup.geometry.surface import Surface
from pcup.models.checkpoint import load_model
from pcup.pipeline.runner import Runner
from pcup.runtime.threads import spans

POINTS, PATCH, BORDER_NEIGHBOURS = 40_000, 10_000, 8


def figures(runner, surface, steps):
    """How far the children of border points move, in spacings, and the halo's share of further work."""
    whole, moved, work = runner.children(surface, keep=True), [], 0
    for run in spans(POINTS, PATCH):
        patch = surface.crop(torch.arange(run.start, run.stop), steps)[0]
        children = runner.children(patch, keep=True)[: run.stop - run.start]
        near = surface.neighbours[run, :BORDER_NEIGHBOURS]
        border = ((near < run.start) | (near >= run.stop)).any(1)
        moved.append(((children - whole[run])[:, 1:].norm(dim=-1).mean(1) / surface.spacing[run])[border])
        work += len(patch.points)
    return float(torch.cat(moved).mean()), f"{work / POINTS - 1:.0%}"


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    runner = Runner.of(load_model("pugcn"), torch.device("cpu"))
    header(
        "Input",
        "neighbours at each step",
        "border points move, in spacings",
        f"further work at {PATCH:,} points a patch",
    )
    for kind in ("object", "scan"):
        surface = Surface.of(torch.from_numpy(INPUTS[kind](POINTS).xyz))[0]
        for steps in (30,), (30, 8), (30, 30), (30, 30, 30):
            row(kind, " + ".join(map(str, steps)), *figures(runner, surface, steps))
