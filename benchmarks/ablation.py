"""The PU-GCN paper's table of upsamplers: every network with every upsampler, from scratch, at one budget.

python benchmarks/ablation.py meshes/ test-meshes/ -o ablation/ --steps 250 --batch-size 8

Each cell is a run in its own folder. The same command continues where it stopped.
"""

from pathlib import Path

import click
import numpy as np
from quality import STANDARD, Shape, table

import pcup
from pcup.cli.messages import report
from pcup.errors import FAILURES
from pcup.evaluation.pairing import files_in
from pcup.models.checkpoint import load_model
from pcup.training.run_folder import LAST, load_last

NETWORKS = {"PU-Net": ("punet", {}), "3PU": ("3pu", {}), "PU-GCN, 1 block": ("pugcn-paper", {"blocks": 1})}
OWN = {"punet": "multibranch-cnn", "3pu": "duplicate"}
COLUMNS = {
    "its own": None,
    "Multi-branch GCN": "multibranch-gcn",
    "Clone GCN": "clone-gcn",
    "NodeShuffle": "nodeshuffle",
}
# One recipe for all, so that only the network differs. The papers' constant rate needs a far longer run.
RECIPE = {
    "from_scratch": True,
    "optimiser": "muon",
    "learning_rate": 3e-3,
    "warmup_steps": 10,
    "decay": 0.7,
    "loss": {"chamfer": 1.0, "repulsion": 0.02, "repulsion_form": "hinge", "emd": 0.0, "l2": 0.0},
    "validations": 1,
    "validation_patches": 8,
}


def trained(data: Path, folder: Path, threads: int | None, **settings: object) -> Path:
    if not (folder / LAST).exists():
        pcup.train(data, folder, threads=threads, **RECIPE, **settings)
    elif any(getattr(load_last(folder).recipe, name) != settings[name] for name in ("steps", "batch_size", "seed")):
        raise pcup.PcupError(f"{folder}: holds a run at another budget or seed")
    else:
        pcup.train(data, folder, threads=threads, resume=True)
    return folder / LAST


def cell(checkpoint: Path, shapes: list[Shape], threads: int | None) -> str:
    model, figures = load_model(checkpoint), []
    for shape in shapes:
        dense = pcup.upsample(shape.given(STANDARD), 4, model=model, denoise=True, threads=threads)
        figures.append(pcup.evaluate(dense, shape.points("gt", len(dense)), mesh=shape.mesh))
    return "{:.3f} / {:.2f} / {:.2f}".format(*(np.mean([row[name] for row in figures]) for name in ("cd", "hd", "p2f")))


@click.command(help=__doc__.replace("\n\n", "\n\n\b\n"))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("test_meshes", type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), default="ablation", show_default=True)
@click.option("--steps", type=click.IntRange(1), default=250, show_default=True)
@click.option("--batch-size", type=click.IntRange(1), default=8, show_default=True)
@click.option("--samples", type=click.Path(exists=True, path_type=Path), help="Fixed test points, as for quality.py.")
@click.option("--threads", type=click.IntRange(1))
@click.option("--seed", type=click.IntRange(0), default=0)
def main(data: Path, test_meshes: Path, output: Path, samples: Path | None, threads: int | None, **budget: int) -> None:
    try:
        shapes, rows = [Shape(path, samples, 0) for path in files_in(test_meshes)], {}
        for label, (arch, network) in NETWORKS.items():
            rows[label] = []
            for upsampler in COLUMNS.values():
                if upsampler := upsampler or OWN.get(arch):
                    settings = {"arch": arch, "network": network | {"upsampler": upsampler}, **budget}
                    figures = cell(trained(data, output / f"{arch}-{upsampler}", threads, **settings), shapes, threads)
                    click.echo(f"{arch} with {upsampler}: {figures}", err=True)
                rows[label].append(figures if upsampler else "")
    except FAILURES as error:
        report(error)
        raise SystemExit(1) from error
    title = "CD / HD / P2F after {steps:,} steps of {batch_size} patches".format(**budget)
    click.echo(table(title, list(COLUMNS), rows))


if __name__ == "__main__":
    main()
