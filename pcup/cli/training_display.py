"""What `pcup train` shows while it runs and when it ends, and how it stops on a signal."""

import math
import shlex
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from pcup.cli.messages import printable, progress_bar, say
from pcup.runtime.threads import stop_team
from pcup.training.api import Observer
from pcup.training.dataset import Dataset
from pcup.training.learner import Learner
from pcup.training.record import Record
from pcup.training.run_folder import BEST, LAST

LABELS = {"cd": "CD", "hd": "HD", "p2f": "P2F"}
BARS, CURVE_WIDTH = "▁▂▃▄▅▆▇█", 40


class Display(Observer):
    """Live on a terminal; elsewhere a line for each validation. Ctrl-C or SIGTERM stops the run and saves it."""

    def __init__(self, quiet: bool):
        self.quiet, self.console, self.signal = quiet, Console(stderr=True), 0
        self.live: Live | None = None
        self.seen: dict[str, float] = {}
        self.stack = ExitStack()

    def __enter__(self) -> Display:
        self.show_reading = self.stack.enter_context(progress_bar("reading", self.quiet))
        return self

    def __exit__(self, *exception: Any) -> None:
        self.stack.close()

    def reading(self, share: float) -> None:
        self.show_reading(share)

    def started(self, data: Dataset, trainer: Learner) -> None:
        self.stack.close()
        recipe = data.recipe
        self.points_a_step = recipe.batch_size * recipe.patch_size
        for number in (signal.SIGINT, signal.SIGTERM):
            self.stack.callback(signal.signal, number, signal.signal(number, self._stop))
        if self.quiet:
            return
        what = f"training {recipe.arch} from scratch" if recipe.from_scratch else f"fine-tuning {recipe.model}"
        say(f"{what} on {trainer.device}, in {'bfloat16' if trainer.bfloat16 else 'float32'}: {data.description}")
        if self.console.is_terminal:
            self.live = self.stack.enter_context(Live(console=self.console, transient=True))

    def proceed(self, record: Record) -> bool:
        if self.live:
            self.live.update(self._panel(record))
        elif not self.quiet and record.latest is not self.seen:
            self.seen = record.latest
            say(f"{record.progress:4.0%}  step {record.step:,}  validation: {_figures(record.latest)}")
        return not self.signal

    def _stop(self, number: int, frame: Any) -> None:
        if self.signal:
            raise KeyboardInterrupt
        self.signal = number
        stop_team()

    def _panel(self, record: Record) -> Table:
        rows = Table.grid(padding=(0, 2))
        status = f"{record.progress:.0%}  step {record.step:,}"
        if record.step:
            minutes, seconds = divmod(round(record.seconds * (1 / record.progress - 1)), 60)
            status += f"  {record.step * self.points_a_step / record.seconds:,.0f} points/s"
            status += f"  {minutes // 60}:{minutes % 60:02}:{seconds:02} left"
        rows.add_row(ProgressBar(total=1, completed=record.progress, width=12), status)
        if losses := [row["loss"] for row in record.log if "loss" in row]:
            rows.add_row("training", f"loss {losses[-1]:#.4g}  {_curve(losses)}")
        rows.add_row("at the start", _figures(record.before))
        if record.latest != record.before:
            rows.add_row("latest", _figures(record.latest))
        if record.improved:
            rows.add_row("best", f"{_figures(record.best)}  (step {record.best_step:,})")
        return rows


def _figures(figures: dict[str, float]) -> str:
    return "  ".join(f"{LABELS.get(name, name)} {value:#.4g}" for name, value in figures.items())


def _curve(losses: list[float]) -> str:
    width = -(-len(losses) // CURVE_WIDTH)
    runs = [losses[start : start + width] for start in range(0, len(losses), width)]
    heights = [math.log(max(sum(run) / len(run), 1e-30)) for run in runs]
    low, span = min(heights), max(heights) - min(heights) or 1
    return "".join(BARS[round((len(BARS) - 1) * (height - low) / span)] for height in heights)


def closing_table(record: Record, folder: Path) -> None:
    if not record.finished:
        say(f"stopped at step {record.step:,}; continue with: pcup train --resume -o {shlex.quote(str(folder))}")
        return
    table = Table("validation", box=None, pad_edge=False)
    for heading in ("before", "after", "change"):
        table.add_column(heading, justify="right")
    labels, is_judge = {name: LABELS.get(name, name) for name in record.before}, "links" in record.before
    for name, label in labels.items():
        before, after = record.before[name], record.after[name]
        table.add_row(label, f"{before:#.4g}", f"{after:#.4g}", f"{after / before - 1:+.1%}" if before else "")
    Console().print(table)
    lines = ["CD, HD and P2F are x 1e-3 in each patch's unit ball. " * (not is_judge) + "Lower is better."]
    if record.improved:
        if worse := [label for name, label in labels.items() if record.after[name] > record.before[name]]:
            lines.append(f"The loss fell, but training made {' and '.join(worse)} worse.")
        lines.append(f"The best weights are from step {record.best_step:,} of {record.step:,}. Use them with:")
        lines.append(
            f"  pcup upsample scan.ply {'--judge' if is_judge else '--model'} {shlex.quote(str(folder / BEST))}"
        )
    else:
        lines.append(f"Training made the validation loss worse, so {folder / BEST} holds the starting weights.")
        lines.append(f"The trained ones are in {folder / LAST}. Try more data or a lower learning_rate.")
    click.echo("\n".join(map(printable, lines)))
