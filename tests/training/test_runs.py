"""Runs as a user sees them: the command, its files, stopping and resuming."""

import csv
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from known_meshes import on_sphere
from safetensors.torch import load_file

import pcup
from pcup import PcupError
from pcup.cli import main
from pcup.models.bundled import find_checkpoint
from pcup.models.checkpoint import load_checkpoint
from pcup.runtime.threads import stop_team
from pcup.training.api import Observer
from pcup.training.start import new_start
from pcup.training.validation import validate


@pytest.fixture
def command(meshes, small):
    settings = [f"--set={name}={value}" for name, value in small.items()]
    return lambda *more: ["train", "--data", str(meshes), "--device", "cpu", *settings, *map(str, more)]


def same_tensors(a, b):
    a, b = load_file(a), load_file(b)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


class Stop(Observer):
    def __init__(self, step, crash=False):
        self.step, self.crash = step, crash

    def proceed(self, record):
        if self.crash and record.step == self.step:
            raise KeyboardInterrupt
        return record.step < self.step


def test_the_command_from_data_to_dense_points(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, command("--model", "pugcn-fast", "--from-scratch", "--steps", 10))
    assert result.exit_code == 0, result.output
    assert "before" in result.stdout and "--model run/best.safetensors" in result.stdout
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == [
        "best.safetensors",
        "last.safetensors",
        "log.csv",
        "loss.png",
    ]
    rows = list(csv.DictReader((tmp_path / "run/log.csv").read_text().splitlines()))
    assert [row["step"] for row in rows if row["validation_cd"]] == ["0", "5", "10"]
    description = load_checkpoint(tmp_path / "run/best.safetensors")[1]
    assert (description["recipe"]["steps"], description["config"]["width"]) == (10, 64)
    assert str(tmp_path.parent) not in str(description)

    pcup.write("scan.ply", on_sphere(500))
    assert CliRunner().invoke(main, ["upsample", "scan.ply", "--model", "run/best.safetensors"]).exit_code == 0
    assert np.abs(np.linalg.norm(pcup.read("scan_x4.ply").xyz, axis=1) - 1).mean() < 0.02

    before = (tmp_path / "run/best.safetensors").read_bytes()
    again = CliRunner().invoke(main, command("--steps", 1))
    assert (again.exit_code, "earlier run" in again.stderr) == (1, True)
    assert (tmp_path / "run/best.safetensors").read_bytes() == before


def test_harmful_fine_tuning_says_so_and_keeps_the_starting_weights(command, tmp_path):
    result = CliRunner().invoke(main, command("--steps", 4, "--set", "learning_rate=0.1", "-o", tmp_path))
    assert "made the validation loss worse" in result.stdout
    assert same_tensors(tmp_path / "best.safetensors", find_checkpoint("pugcn"))


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "pugcn-fast", "precision": "bfloat16", "batch_size": 3, "patch_size": 700},
        {"arch": "pugan", "network": {"baseline": True}},
        {"arch": "3pu", "network": {"k": 8}, "optimiser": "muon"},
    ],
)
def test_resuming_is_exact_whatever_the_threads(meshes, tmp_path, small, settings):
    settings = small | settings | {"steps": 7, "device": "cpu"}
    whole = pcup.train(meshes, tmp_path / "whole", threads=1, **settings)
    assert not pcup.train(meshes, tmp_path / "parts", observer=Stop(1), **settings).finished
    with pytest.raises(KeyboardInterrupt):  # and what it did since its last save is lost
        pcup.train(output=tmp_path / "parts", resume=True, device="cpu", observer=Stop(5, crash=True))
    parts = pcup.train(output=tmp_path / "parts", resume=True, device="cpu", threads=2)
    for name in ("last.safetensors", "best.safetensors"):
        assert same_tensors(tmp_path / "whole" / name, tmp_path / "parts" / name)
    assert [row | {"seconds": 0} for row in parts.log] == [row | {"seconds": 0} for row in whole.log]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_a_signal_leaves_a_run_that_resumes(command, tmp_path, number):
    arguments = command("--model", "pugcn-fast", "--steps", 10**6, "--set", "save_seconds=0", "-o", tmp_path)
    launch = [sys.executable, "-m", "pcup", *arguments]
    with subprocess.Popen(launch, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "validation:" in line)
        process.send_signal(number)
        said = process.stderr.read()
    if number == signal.SIGINT:
        assert (process.returncode, "pcup train --resume" in said, "Traceback" in said) == (130, True, False)
    step = load_checkpoint(tmp_path / "last.safetensors")[1]["record"]["step"]
    assert pcup.train(output=tmp_path, resume=True, observer=Stop(step + 1)).step == step + 1


def test_a_run_resumes_by_the_rules_of_windows(meshes, tmp_path, small, windows_rules):
    pcup.train(meshes, tmp_path, model="pugcn-fast", steps=3, observer=Stop(1), **small)
    assert pcup.train(output=tmp_path, resume=True).step == 3


def test_a_run_that_is_stopped_within_a_validation_makes_up_for_it(meshes, tmp_path, small, monkeypatch):
    def stop_once(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            stop_team()
        return validate(*arguments)

    calls, settings = [], small | {"model": "pugcn-fast", "steps": 4}
    whole = pcup.train(meshes, tmp_path / "whole", **settings)
    monkeypatch.setattr("pcup.training.trainer.validate", stop_once)
    assert not pcup.train(meshes, tmp_path / "cut", **settings).finished
    resumed = pcup.train(output=tmp_path / "cut", resume=True)
    assert (resumed.step, resumed.latest, resumed.best_step) == (4, whole.latest, whole.best_step)


def test_resuming_refuses_other_data_and_other_settings(meshes, tmp_path, small):
    data, run = shutil.copytree(meshes, tmp_path / "data"), tmp_path / "run"
    with pytest.raises(PcupError, match="no run to resume"):
        pcup.train(data, run, resume=True)
    pcup.train(data, run, model="pugcn-fast", steps=3, observer=Stop(1), **small)
    with pytest.raises(PcupError, match="keeps its recipe"):
        pcup.train(data, run, resume=True, steps=9)
    moved = data.rename(tmp_path / "moved")
    assert pcup.train(moved, run, resume=True, observer=Stop(2)).step == 2
    (moved / "kind0/shape0.off").unlink()
    with pytest.raises(PcupError, match="not the data that the run began with"):
        pcup.train(output=run, resume=True)


def test_lengths_in_epochs_and_minutes(meshes, tmp_path, small):
    assert pcup.train(meshes, tmp_path / "a", model="pugcn-fast", epochs=0.01, **small).step == 4  # 4 x 200 patches
    assert pcup.train(meshes, tmp_path / "b", model="pugcn-fast", minutes=1e-9, **small).step == 1


def test_defaults_and_their_order():
    plain = new_start({}).recipe
    assert (plain.model, plain.minutes, plain.loss.surface) == ("pugcn", 10, 1)
    paper = new_start({"arch": "pugcn-paper", "from_scratch": True}).recipe
    assert (paper.epochs, paper.batch_size, paper.optimiser, paper.learning_rate) == (100, 28, "adam", 5e-4)
    assert (paper.loss.chamfer, paper.loss.repulsion, paper.loss.surface) == (1, 0.02, 0)
    ablated = new_start({"arch": "pugcn-paper", "network": {"blocks": 1}, "loss": {"uniform": 2}, "steps": 5}).recipe
    assert (ablated.from_scratch, ablated.epochs, ablated.loss.chamfer, ablated.loss.uniform) == (True, 0, 1, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps = ", "not TOML"),
        ("batchsize = 4", "did you mean batch_size"),
        ("uniform = 4", "did you mean loss.uniform"),
        ("steps = 1.5", "steps must be a whole number"),
        ("steps = true", "steps must be a whole number"),
        ("steps = 1\nminutes = 2", "one of steps, epochs and minutes"),
        ("learning_rate = nan", "learning_rate must be 0 to 10"),
        ("loss = 'emd'", "loss must be a table"),
        ("[scanner]\nholes = 20", "scanner.holes must be 0 to 1"),
        ("optimiser = 'sgd'", "one of muon, adam"),
    ],
)
def test_bad_recipes_get_one_line(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    result = CliRunner().invoke(main, ["train", "--data", ".", "--config", tmp_path / "a.toml", "-o", tmp_path / "run"])
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert "a.toml: " in result.stderr and cause in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--arch", "resnet"], "there are 3pu, judge, pugan"),
        (["--upsampler", "duplicate"], "try --arch pugcn-paper"),
        (["--arch", "punet", "--upsampler", "x"], "upsampler must be one of"),
        (["--model", "pugcn", "--arch", "punet"], "its architecture is pugcn"),
        (["--model", "pugcn", "--set", "network.width=32"], "add --from-scratch"),
        (["--set", "network.width=0"], "width"),
        (["--set", "data=here"], "unknown setting"),
        (["--minutes", "1", "--steps", "1"], "only one of"),
        (["--minutes", "nan"], "minutes must be"),
    ],
)
def test_bad_options_get_one_line(command, tmp_path, arguments, cause):
    result = CliRunner().invoke(main, command("-o", tmp_path / "run", *arguments))
    assert result.exit_code and len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def test_upsampling_never_imports_training():
    code = "import sys, numpy, pcup; pcup.upsample(numpy.random.rand(50, 3)); print(*sys.modules)"
    assert "pcup.training" not in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize("arch", ["pugcn", "pugcn-paper"])
def test_a_caller_s_default_of_float64_changes_nothing(meshes, tmp_path, small, arch):
    settings = small | {"arch": arch, "steps": 2}
    expected = pcup.train(meshes, tmp_path / "a", **settings).latest
    torch.set_default_dtype(torch.float64)
    try:
        found = pcup.train(meshes, tmp_path / "b", **settings).latest
    finally:
        torch.set_default_dtype(torch.float32)
    assert found == pytest.approx(expected, rel=1e-3)
