"""`pcup eval`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from pcup.cli.messages import printable, progress_bar, say
from pcup.cli.options import reading_options
from pcup.cli.process import ending_at_interrupt, limited_libraries
from pcup.evaluation.cores import on_cores
from pcup.runtime.atomic import replacing

if TYPE_CHECKING:
    from pcup.evaluation.results import Results

PATH = click.Path(path_type=Path)
STDOUT = Path("-")
WITH_TRUTH = ("preds", "gt", "mesh", "units", "threshold", "uniformity")
WITH_HOLDOUT = ("ratio", "models", "denoise", "even", "device")


@click.command("eval")
@click.option("--pred", "preds", type=PATH, multiple=True, help="Upsampled file or folder. Repeat it to compare.")
@click.option("--gt", type=PATH, help="Ground truth: meshes or clouds, as a file or a folder.")
@click.option("--mesh", type=PATH, help="Meshes for P2F and uniformity, where --gt holds clouds.")
@click.option(
    "--units",
    type=click.Choice(["paper", "world"]),
    default="paper",
    help="The papers' normalised, squared distances (default), or plain ones in the files' units.",
)
@click.option("--threshold", type=float, help="The F-score's distance.  [default: 1% of the true radius]")
@click.option("--uniformity", is_flag=True, help="Add PU-GAN's uniformity. Needs meshes.")
@click.option("--holdout", type=PATH, help="A scan to test on, with no ground truth.")
@click.option("-r", "--ratio", type=float, default=4, show_default=True, help="Hold-out: keep one point in this many.")
@click.option(
    "--model",
    "models",
    multiple=True,
    default=["pugcn"],
    help="Hold-out: a model's name or path. Repeat it to compare.",
)
@click.option("--denoise", is_flag=True, help="Hold-out: as in `pcup upsample`.")
@click.option("--even", is_flag=True, help="Hold-out: as in `pcup upsample`.")
@click.option("--device", default="auto", help="Hold-out: auto, cpu, cuda or mps.")
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="CPU threads.  [default: all cores]")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Seeds every random choice.")
@click.option(
    "--json", type=PATH, is_flag=False, flag_value="-", help="Write JSON to this file, or without one, stdout."
)
@click.option("--csv", type=PATH, is_flag=False, flag_value="-", help="Write CSV to this file, or without one, stdout.")
@click.option("--report", type=PATH, help="Write an HTML page with the tables and error heat maps.")
@reading_options
@click.option("--force", is_flag=True, help="Replace existing output files.")
@click.pass_context
def evaluate(
    context: click.Context,
    preds: tuple[Path, ...],
    gt: Path | None,
    mesh: Path | None,
    units: str,
    threshold: float | None,
    uniformity: bool,
    holdout: Path | None,
    ratio: float,
    models: tuple[str, ...],
    denoise: bool,
    even: bool,
    device: str,
    threads: int | None,
    seed: int,
    json: Path | None,
    csv: Path | None,
    report: Path | None,
    force: bool,
    **reading: str | None,
) -> None:
    """Measure upsampled clouds, or test pcup on a scan of your own.

    Files pair by name: cow.xyz, cow_x4.ply and cow_out.xyz all pair with cow.off. A file that is left over or can't be
    read is named, and the exit status is 1.

    \b
    Examples:
      pcup eval --pred dense/ --gt meshes/
      pcup eval --pred ours/ --pred theirs/ --gt gt_8192/ --mesh meshes/ --uniformity --csv scores.csv
      pcup eval --pred dense.ply --gt survey.ply --units world --report report.html
      pcup eval --holdout scan.ply
    """
    if not holdout and not (preds and gt):
        raise click.UsageError("give --pred and --gt, or --holdout")
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if given and option.name in (WITH_TRUTH if holdout else WITH_HOLDOUT):
            raise click.UsageError(f"{option.opts[-1]} {'has no use with' if holdout else 'needs'} --holdout")
    outputs = {kind: path for kind, path in (("json", json), ("csv", csv), ("html", report)) if path}
    sources = [path for path in (*preds, gt, mesh, holdout) if path]
    _check_outputs(list(outputs.values()), sources, [Path(model) for model in models], force)

    with ending_at_interrupt(), limited_libraries(threads), on_cores(threads), progress_bar("Measuring") as progress:
        if holdout:
            from pcup.evaluation.scan import try_models

            options = {"denoise": denoise, "even": even, "device": device, "threads": threads}
            results = try_models(holdout, reading, list(models), ratio, seed, options, bool(report), progress)
        elif gt:
            from pcup.evaluation.compare import compare
            from pcup.evaluation.metrics import Settings

            settings = Settings(units, threshold, uniformity, seed)
            methods = list(dict.fromkeys(preds))
            results = compare(methods, gt, mesh, settings, reading=reading, pictures=bool(report), progress=progress)

    if results.rows and STDOUT not in outputs.values():
        _print_tables(results)
    for error in results.errors:
        say(f"error: {error}")
    for kind, path in outputs.items() if results.rows else ():
        _write(results, kind, path, force)
    context.exit(1 if results.errors else 0)


def _check_outputs(outputs: list[Path], sources: list[Path], models: list[Path], force: bool) -> None:
    from pcup.evaluation.pairing import files_in
    from pcup.files.destinations import check_free, identity

    inputs = {identity(file) for source in sources for file in files_in(source)} | set(map(identity, models))
    if len(set(map(identity, outputs))) < len(outputs):
        raise click.UsageError("--json, --csv and --report each need a place of their own")
    for path in set(outputs) - {STDOUT}:
        check_free(path, force, inputs)


def _print_tables(results: Results) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # Rich would cut digits off to fit a narrow terminal. Wrapped lines are the lesser evil.
    console = Console(width=10_000)
    for table in results.tables():
        grid = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, heading in enumerate(table.headings):
            grid.add_column(heading, justify="left" if index < table.labels else "right")
        for rows, style in ((table.body, None), (table.footer, "bold")):
            grid.add_section()
            for cells in rows:
                grid.add_row(*(Text(printable(cell)) for cell in cells), style=style)
        console.print(Text(printable(table.title), "bold"), grid, "", sep="\n")
    console.print(Text("\n".join(results.convention), "dim"))


def _write(results: Results, kind: str, path: Path, force: bool) -> None:
    from pcup.evaluation import export

    if kind == "html":
        from pcup.evaluation.report import to_html

        text = to_html(results)
    else:
        text = export.to_json(results) if kind == "json" else export.to_csv(results)
    content = text.encode(errors="backslashreplace")  # a file name need not be valid Unicode
    if path == STDOUT:
        sys.stdout.buffer.write(content)
    else:
        with replacing(path, force) as file:
            file.write(content)
