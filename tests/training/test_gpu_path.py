"""As much of the GPU's training path as a CPU can run, and all of it where there is a GPU."""

import tempfile
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import pcup
from pcup.training.cuda_graph import Replayed
from pcup.training.dataset import load_dataset
from pcup.training.scanner import Batch
from pcup.training.spill import Spill
from pcup.training.start import new_start
from pcup.training.stream import training_batches
from pcup.training.trainer import Trainer

CPU = torch.device("cpu")
ARCHITECTURES = ["pugcn", "pugcn-paper", "punet", "3pu", "pugan"]


@pytest.fixture
def prepared(meshes, small):
    def prepare(**settings):
        network, recipe, _ = new_start(small | settings)
        with tempfile.TemporaryFile() as file:
            data = load_dataset(meshes, recipe, Spill(file), lambda share: None)
            return Trainer(network, recipe, CPU), next(training_batches(data, 0, CPU))

    return prepare


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_gpu_code_gives_the_cpu_loss_in_bfloat16(prepared, as_on_a_gpu, arch):
    trainer, batch = prepared(arch=arch)
    expected = float(trainer.step(batch, 0, 0.9)["loss"])
    as_on_a_gpu()
    trainer, _ = prepared(arch=arch, precision="bfloat16")
    assert trainer.step(batch, 0, 0.9)["loss"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_no_loss_reads_a_value_back(prepared, as_on_a_gpu, arch):
    """A CUDA graph can't be captured if one does. Tensors without values raise an error at any attempt."""
    trainer, batch = prepared(arch=arch)
    as_on_a_gpu()
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        terms, _ = trainer.objective(Batch(*map(mode.from_tensor, batch)), trainer.objective.stages, True)
        assert sum(terms.values()).requires_grad


def test_the_default_network_and_its_loss_compile_as_one_graph(prepared, as_on_a_gpu):
    trainer, batch = prepared(model="pugcn-fast")
    as_on_a_gpu()
    compiled = torch.compile(trainer.objective, backend="eager", fullgraph=True, dynamic=False)
    torch.testing.assert_close(compiled(batch, 1, True)[0], trainer.objective(batch, 1, True)[0])


def test_a_replayed_step_sees_each_batch_once(monkeypatch):
    """With a stand-in for CUDA that, like it, only records while capturing, and replays on the same memory."""
    seen, recorded, capturing = [], [], []

    @contextmanager
    def capture(graph):
        capturing.append(True)
        yield
        capturing.clear()

    def step(batch):
        recorded.append(batch) if capturing else seen.append(int(batch.sparse))
        return {}

    graph = Mock(replay=lambda: step(recorded[0]))
    fakes = {
        "Stream": Mock,
        "current_stream": Mock,
        "stream": nullcontext,
        "graph": capture,
        "CUDAGraph": lambda: graph,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    replayed = Replayed(step)
    for number in range(7):
        replayed(Batch(*[torch.tensor(number)] * len(Batch._fields)))
    assert (seen, len(recorded)) == (list(range(7)), 1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_training_on_cuda(meshes, tmp_path, small, arch):
    settings = small | {"precision": "auto", "steps": 40}
    assert pcup.train(meshes, tmp_path, arch=arch, from_scratch=True, device="cuda", **settings).improved
