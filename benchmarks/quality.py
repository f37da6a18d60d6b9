"""The studies of the PU-GAN and PU-GCN papers on a folder of meshes, as Markdown tables.

python benchmarks/quality.py meshes/
python benchmarks/quality.py meshes/ --model mine.safetensors --model pugcn --study noise --no-cgal
python benchmarks/quality.py meshes/ --study meshing
"""

import functools
import zlib
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy.spatial import KDTree

import pcup
from pcup.cli.messages import progress_bar, report
from pcup.errors import FAILURES
from pcup.evaluation.metrics import Settings, mean_figures, measure, unit_ball
from pcup.evaluation.midpoint import midpoints
from pcup.evaluation.pairing import files_in
from pcup.evaluation.results import HEADINGS
from pcup.evaluation.uniformity import DISK_SHARES
from pcup.geometry.mesh import sample_poisson, sample_random
from pcup.io.mesh import read_mesh
from pcup.models.checkpoint import load_model
from pcup.models.network import BallNetwork


class Case(NamedTuple):
    size: int = 2048
    sampling: str = "poisson"
    noise: float = 0  # the Gaussian's sigma, in per cent of the radius
    ratio: int = 4


STANDARD = Case()
STUDIES = {
    "sampling": {
        f"{size:,} {label}": Case(size, sampling)
        for size in (2048, 256)
        for label, sampling in (("even", "poisson"), ("random", "random"))
    },
    "size": {f"{size:,} points": Case(size) for size in (256, 512, 1024, 2048, 4096)},
    "noise": {f"{noise:g}%": Case(noise=noise) for noise in (0.25, 0.5, 1, 2)},
    "ratio": {f"{ratio}x": Case(ratio=ratio) for ratio in (2, 4, 8, 16)},
}
MESHING = "meshing"  # a study with figures of its own
OPTION = {"sampling": "even", "noise": "denoise"}  # gets a row of its own in that study
DETAILS = {
    "cd_shared": HEADINGS["cd_shared"],
    "p2f_new": "P2F, new points",
    "p2f_std": HEADINGS["p2f_std"],
    "fscore": HEADINGS["fscore"],
} | {f"uniformity_{100 * share:.1f}": f"Uni. {share:.1%}" for share in DISK_SHARES}


class Shape:
    """A mesh and its samplings. Each has its own seed, so inputs are no subset of the ground truth."""

    def __init__(self, path: Path, samples: Path | None, seed: int):
        self.name, self.mesh, self.samples, self.seed = path.stem, read_mesh(path), samples, seed
        if not len(self.mesh[1]):
            raise pcup.PcupError(f"{path}: not a mesh: it has no triangles")
        self.points = functools.cache(self._points)

    def given(self, case: Case) -> np.ndarray:
        return self.points(f"noise{case.noise:g}" if case.noise else case.sampling, case.size)

    def _points(self, kind: str, count: int) -> np.ndarray:
        if self.samples and (fixed := self.samples / f"{kind}_{count}" / f"{self.name}.xyz").exists():
            return pcup.read(fixed).xyz
        rng = np.random.default_rng([self.seed, zlib.crc32(f"{self.name} {kind} {count}".encode())])
        if kind.startswith("noise"):
            clean = self.points("poisson", count)
            return rng.normal(clean, float(kind.removeprefix("noise")) / 100 * unit_ball(clean)[1])
        return (sample_random if kind == "random" else sample_poisson)(*self.mesh, count, rng)[0]


Method = Callable[[Shape, Case], np.ndarray]


@functools.cache
def network(model: str, option: str | None = None) -> Method:
    """The published networks run as published, with --denoise."""
    loaded, options = load_model(model), {option: True} if option else {}
    options |= {"denoise": True} if isinstance(loaded, BallNetwork) else {}
    return lambda shape, case: pcup.upsample(shape.given(case), case.ratio, model=loaded, **options)


def midpoint(shape: Shape, case: Case) -> np.ndarray:
    return midpoints(shape.given(case), case.ratio * case.size)


def cgal(shape: Shape, case: Case) -> np.ndarray:
    import baselines

    clean = baselines.RANDOM if case.sampling == "random" else baselines.EVEN
    settings = baselines.NOISY if case.noise >= 1 else clean
    return baselines.edge_aware(shape.given(case), case.ratio * case.size, settings)


def sparse(shape: Shape, case: Case) -> np.ndarray:
    return shape.given(case)


def floor(shape: Shape, case: Case) -> np.ndarray:
    return shape.points("floor", case.ratio * case.size)


def score(shapes: list[Shape], method: Method, case: Case) -> dict[str, float]:
    rows, counts = [], []
    for shape in shapes:
        output, truth = method(shape, case), shape.points("gt", case.ratio * case.size)
        if len(output) != len(truth):
            click.echo(
                f"note: {method.__name__} made {len(output):,} of {len(truth):,} points for {shape.name}", err=True
            )
        measured = measure(output, truth, shape.mesh, Settings(uniformity=case == STANDARD))
        new = KDTree(shape.given(case)).query(output)[0] > 0
        rows.append(measured.figures | {"p2f_new": 1e3 * measured.errors[new].mean()})
        counts.append(len(output))
    return mean_figures(rows, counts)


def table(title: str, headings: list[str], rows: dict[str, list[str]]) -> str:
    lines = [["", *headings], ["---"] * (len(headings) + 1), *([label, *cells] for label, cells in rows.items())]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def meshing_table(shapes: list[Shape], methods: dict[str, Method]) -> str:
    from reconstruction import HEADINGS, meshing_errors

    def cell(method: Method, case: Case) -> str:
        errors = [meshing_errors(method(shape, case), shape.mesh) for shape in shapes]
        return "{:.2f} / {:.2f} / {:.0f}".format(*np.mean(errors, 0))

    cases = {"2,048 even": STANDARD, "2,048 random": Case(sampling="random")}
    rows = {label: [cell(method, case) for case in cases.values()] for label, method in methods.items()}
    return table(f"Poisson meshing: {' / '.join(HEADINGS)}", list(cases), rows)


def run(shapes: list[Shape], models: list[str], studies: list[str], with_cgal: bool) -> None:
    scored = functools.cache(functools.partial(score, shapes))  # the studies share cases
    networks = {f"`{model}`": network(model) for model in models}
    others = {"midpoints": midpoint, **({"CGAL edge-aware": cgal} if with_cgal else {}), "floor": floor}
    for study in studies:
        if study == MESHING:
            click.echo(meshing_table(shapes, {"the sparse input": sparse} | networks | others))
            continue
        option, cases = OPTION.get(study), STUDIES[study]
        variant = {f"`{models[0]} --{option}`": network(models[0], option)} if option else {}
        methods, rows = networks | variant | others, {}
        with progress_bar(study) as progress:
            for label, method in methods.items():
                figures = [scored(method, case) for case in cases.values()]
                rows[label] = ["{cd:.3f} / {hd:.2f} / {p2f:.2f}".format(**row) for row in figures]
                progress(len(rows) / len(methods))
        click.echo(table(f"By {study}: CD / HD / P2F", list(cases), rows))
        if study == "sampling":
            rows = {
                label: [f"{scored(method, STANDARD)[name]:.3f}" for name in DETAILS]
                for label, method in methods.items()
            }
            click.echo(table("The other metrics, on 2,048 even points", list(DETAILS.values()), rows))


@click.command(help=__doc__.replace("\n\n", "\n\n\b\n"))
@click.argument("meshes", type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=["pugcn"], help="A name or a path. May be repeated.")
@click.option("--study", "studies", multiple=True, type=click.Choice([*STUDIES, MESHING]), default=list(STUDIES))
@click.option(
    "--samples",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Fixed points to use where they exist, as poisson_2048/NAME.xyz, random_2048/, noise1_2048/, gt_8192/ ...",
)
@click.option("--cgal/--no-cgal", "with_cgal", default=bool(find_spec("CGAL")), help="It needs the `benchmark` extra.")
@click.option("--seed", type=click.IntRange(0), default=0)
def main(meshes: Path, models: list[str], studies: list[str], samples: Path | None, with_cgal: bool, seed: int) -> None:
    try:
        run([Shape(path, samples, seed) for path in files_in(meshes)], models, studies, with_cgal)
    except FAILURES as error:
        report(error)
        raise SystemExit(1) from error


if __name__ == "__main__":
    main()
