"""`pcup.train`."""

import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from pcup.errors import PcupError
from pcup.models.checkpoint import reading
from pcup.models.judge.network import Judge
from pcup.runtime.devices import choose_device
from pcup.runtime.threads import thread_limit
from pcup.training import run_folder
from pcup.training.dataset import Dataset, load_dataset
from pcup.training.judge.trainer import JudgeTrainer
from pcup.training.learner import Learner
from pcup.training.loop import Loop
from pcup.training.recipe import merged, read_config
from pcup.training.record import Record
from pcup.training.spill import Spill
from pcup.training.start import new_start
from pcup.training.trainer import Trainer


class Observer:
    """Follows a run. A subclass overrides what it wants to see."""

    def reading(self, share: float) -> None:
        """That share of the files has been read."""

    def started(self, data: Dataset, trainer: Learner) -> None:
        """The data is read, and `data.recipe` is final."""

    def proceed(self, record: Record) -> bool:
        """Called before each step. False saves the run and stops it."""
        return True


def train(
    data: str | PathLike[str] | None = None,
    output: str | PathLike[str] = "run",
    *,
    config: str | PathLike[str] | None = None,
    resume: bool = False,
    device: str | torch.device = "auto",
    threads: int | None = None,
    observer: Observer | None = None,
    **settings: Any,
) -> Record:
    """Trains on meshes, dense scans or HDF5 patches, and leaves `best.safetensors` in the folder `output`.

    config:   a TOML recipe. `settings` are the same names, and go before it: `minutes=5, loss={"uniform": 10}`.
    resume:   continue the run in `output`, with its own recipe. `data` is needed only if it has moved.

    Returns the run's record, with the validation figures `before` and `after`, and whether it `improved`.
    """
    folder, observer, chosen = Path(output), observer or Observer(), choose_device(device)
    if resume:
        if config or settings:
            raise PcupError(
                f"a resumed run keeps its recipe; for another, start from --model {folder / run_folder.BEST}"
            )
        network, recipe, record, state = run_folder.load_last(folder)
        if record.finished:
            return record
    elif data is None:
        raise PcupError("there is no data to train on: name a folder with --data")
    else:
        run_folder.refuse_earlier_run(folder)
        network, recipe, earlier = new_start(merged(read_config(Path(config)) if config else {}, settings))
        record, state = Record("", "", earlier), {}
    root = Path(data or record.data)

    # Beside the run, because the system's temporary folder may live in memory. The file has no name to leave behind.
    nearby = next(path for path in (folder, *folder.absolute().parents) if path.is_dir())
    with tempfile.TemporaryFile(dir=nearby) as scratch, thread_limit(threads):
        dataset = load_dataset(root, recipe, Spill(scratch), observer.reading)
        if resume and dataset.fingerprint() != record.fingerprint:
            raise PcupError(f"{root}: not the data that the run began with; start anew with --model to use it")
        record.data, record.fingerprint = str(root.resolve()), dataset.fingerprint()
        trainer = (JudgeTrainer if isinstance(network, Judge) else Trainer)(network, dataset.recipe, chosen)
        if resume:
            with reading(folder / run_folder.LAST):
                trainer.restore(state)
        observer.started(dataset, trainer)
        loop = Loop(folder, dataset, trainer, record)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            loop.run(observer.proceed)
        except torch.OutOfMemoryError as error:
            raise PcupError(f"{chosen} is out of memory: start anew with a lower batch_size or pool_size") from error
    return record
