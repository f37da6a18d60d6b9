"""The training loop: steps, with validation, logging and saving as they fall due."""

import math
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

from pcup.errors import PcupError
from pcup.training import run_folder
from pcup.training.dataset import Dataset
from pcup.training.learner import Learner
from pcup.training.record import Figures, Record

LOG_ROWS = 200


class Loop:
    def __init__(self, folder: Path, data: Dataset, trainer: Learner, record: Record):
        self.folder, self.data, self.trainer, self.record, self.recipe = folder, data, trainer, record, data.recipe
        self.steps_an_epoch = data.patches_an_epoch() / self.recipe.batch_size
        self.steps = self.recipe.steps or math.ceil(self.recipe.epochs * self.steps_an_epoch)  # 0: by the clock
        self.measure = trainer.validation(data)

    def run(self, watch: Callable[[Record], bool]) -> None:
        """To the end, or until `watch`, which sees every step, returns False."""
        record, recipe = self.record, self.recipe
        if not record.before:
            record.before = record.best = self._validate()
            self._log({"step": 0, "epoch": 0, "seconds": 0}, record.before)
            self._save()  # first, so that a run that has any file can be resumed
        if not record.improved and not record.step:
            run_folder.save_best(self.folder, self.trainer.network, recipe, record)
        with suppress(CancelledError):  # a step or a validation that is cut short has changed nothing
            self._steps(watch)
        self._save()
        run_folder.save_plot(self.folder, record.log)

    def _steps(self, watch: Callable[[Record], bool]) -> None:
        record, saved = self.record, time.monotonic()
        started, batches = saved - record.seconds, self.trainer.batches(self.data, record.step)
        self._advance()  # the run may have been stopped in the validation after its last step
        while not record.finished and watch(record):
            for name, term in self.trainer.step(next(batches), record.step, record.progress).items():
                total, count = record.pending.get(name, (0.0, 0))
                if math.isfinite(value := float(term)):
                    record.pending[name] = [total + value, count + 1]
            record.step, record.seconds = record.step + 1, time.monotonic() - started
            self._advance()
            if time.monotonic() - saved >= self.recipe.save_seconds:
                self._save()
                saved = time.monotonic()

    def _advance(self) -> None:
        record = self.record
        progress = min(1, record.step / self.steps if self.steps else record.seconds / (60 * self.recipe.minutes))
        logs, validates = (int(progress * n) > int(record.progress * n) for n in (LOG_ROWS, self.recipe.validations))
        figures = self._validate() if validates else {}
        record.progress = progress
        if not (logs or validates):
            return
        row = {"step": record.step, "epoch": record.step / self.steps_an_epoch, "seconds": record.seconds}
        row["learning_rate"] = float(self.trainer.rate)
        row |= {name: total / count for name, (total, count) in record.pending.items()}
        record.pending = {}
        self._log(row, figures)
        if figures and figures["loss"] < record.best["loss"]:
            record.best, record.best_step = figures, record.step
            run_folder.save_best(self.folder, self.trainer.network, self.recipe, record)
            self._save()

    def _validate(self) -> Figures:
        figures = self.measure()
        if not math.isfinite(figures["loss"]):
            raise PcupError(f"the network's output is not finite at step {self.record.step}; lower learning_rate")
        self.record.latest = figures
        return figures

    def _log(self, row: Figures, validation: Figures) -> None:
        self.record.log.append(row | {f"validation_{name}": value for name, value in validation.items()})

    def _save(self) -> None:
        run_folder.save_last(self.folder, self.trainer.network, self.recipe, self.record, self.trainer.state())
