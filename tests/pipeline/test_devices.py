"""The path to a GPU. Most tests stand "cpu:0" in for one, which pcup treats as it does any device but the plain CPU."""

import threading
import time

import numpy as np
import pytest
import torch
from shapes import distances, gaps, grid, sphere

import pcup
from pcup.models.checkpoint import load_model
from pcup.pipeline.steps import regions
from pcup.runtime import devices

STAND_IN = torch.device("cpu", 0)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def gpu(monkeypatch, in_float32):
    monkeypatch.setattr(devices, "choose_device", lambda name: devices.CPU if name == "cpu" else STAND_IN)
    monkeypatch.setattr(devices, "free_memory", lambda device: 2**34)


def with_fault(fault, model="pugcn-fast"):
    """A network whose output passes through `fault` on the device, and only there."""
    network = load_model(model)
    network.register_forward_hook(lambda _, __, out: fault(out) if "device" in threading.current_thread().name else out)
    return network


def fail(_):
    raise RuntimeError("no kernel image is available\nfor execution on the device")


@pytest.mark.parametrize("options", [{}, {"ratio": 9}, {"model": "pugcn-paper"}])
def test_the_device_gives_the_cpu_s_points(options, gpu, as_on_a_gpu):
    xyz, options = np.r_[sphere(300), grid(10, 10) / 5 + 2], {"model": "pugcn-fast", **options}
    expected = pcup.upsample(xyz, device="cpu", **options)
    as_on_a_gpu()
    assert np.quantile(distances(pcup.upsample(xyz, device="cuda", **options), expected), 0.8) < 1e-3


def test_reduced_precision_passes_the_check_and_hardly_moves_the_points(gpu, as_on_a_gpu, monkeypatch):
    expected = pcup.upsample(sphere(500), device="cpu")
    as_on_a_gpu()
    monkeypatch.setattr(devices, "reduced_precision", lambda on: torch.autocast("cpu", enabled=on == STAND_IN))
    dense = pcup.upsample(sphere(500), model=load_model("pugcn"), device="cuda")
    assert 0 < distances(dense, expected).mean() < 0.02 * gaps(sphere(500)).mean()


def test_one_thread_feeds_the_device_with_the_patches_of_many(gpu, monkeypatch):
    monkeypatch.setattr(regions, "REGION_POINTS", 500)
    calls = []

    def record(children):
        calls.append((threading.get_ident(), len(children)))
        time.sleep(0.2)  # a busy device
        return children

    expected = pcup.upsample(sphere(4000), model="pugcn-fast", device="cpu")
    dense = pcup.upsample(sphere(4000), model=with_fault(record), device="cuda", threads=8)
    assert np.abs(dense - expected).max() < 1e-4
    assert len({thread for thread, _ in calls}) == 1 and max(rows for _, rows in calls) > 2048


@pytest.mark.parametrize("model", ["pugcn-fast", "pugcn-paper"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (fail, "failed .*no kernel image is available[)]"),
        (lambda out: out + 0.3, "disagrees"),
        (lambda out: out / 0, "disagrees"),
    ],
)
def test_auto_leaves_a_faulty_device_and_a_named_one_fails(gpu, model, fault, cause):
    with pytest.warns(pcup.PcupWarning, match=f"{cause}.*, so the CPU is used$"):
        dense = pcup.upsample(sphere(100), model=with_fault(fault, model))
    np.testing.assert_array_equal(dense, pcup.upsample(sphere(100), model=model, device="cpu"))
    with pytest.raises(pcup.PcupError, match=f"{cause}.*; use --device cpu$"):
        pcup.upsample(sphere(100), model=with_fault(fault, model), device="cuda")


def test_a_device_that_fails_later_gives_one_line(gpu):
    with pytest.raises(pcup.PcupError, match=r"failed \(no kernel image is available\)"):
        pcup.upsample(sphere(2000), model=with_fault(lambda out: fail(out) if len(out) > 1024 else out))


def test_running_out_of_memory_shrinks_the_batch(gpu):
    def refuse(children):
        if len(children) > 2048:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return children

    dense = pcup.upsample(sphere(4000), model=with_fault(refuse), device="cuda")
    assert distances(dense, pcup.upsample(sphere(4000), model="pugcn-fast", device="cpu")).mean() < 1e-4


@needs_cuda
def test_a_cuda_tensor_comes_back_on_its_device():
    dense = pcup.upsample(torch.tensor(sphere(500), device="cuda"))
    assert dense.is_cuda
    assert (
        distances(dense.cpu().numpy(), pcup.upsample(sphere(500), device="cpu")).mean()
        < 0.02 * gaps(sphere(500)).mean()
    )
