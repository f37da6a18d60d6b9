"""`pcup.upsample` in someone else's process."""

import ctypes
import gc
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from inputs import sweep, terrain
from shapes import sphere

import pcup
from pcup.models.checkpoint import load_model

CASES = [
    (terrain(1500), {"model": "pugcn-fast", "ratio": 6, "normals": True}),
    (sweep(3000), {"model": "pugcn-fast", "even": True, "max_gap": 0.5}),
    (pcup.Cloud(sphere(300)), {"model": "pugcn-paper", "ratio": 2}),
]


def result(case):
    cloud, options = case
    dense = pcup.upsample(cloud, **options | {"model": load_model(options["model"])}, device="cpu")
    return [values.tobytes() for values in (dense.xyz, *dense.fields.values())]


@pytest.fixture(scope="module")
def expected():
    return list(map(result, CASES))


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    "float64": lambda: default_dtype(torch.float64),
    "float16": lambda: default_dtype(torch.float16),
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "inference mode": torch.inference_mode,
    "strict NumPy": lambda: np.errstate(all="raise"),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_caller_s_settings_change_nothing(setting, expected):
    with SETTINGS[setting]():
        assert list(map(result, CASES)) == expected


def test_a_default_device_changes_nothing():
    expected = pcup.upsample(sphere(200), device="cpu")
    with torch.device("meta"):
        np.testing.assert_array_equal(pcup.upsample(sphere(200), device="cpu"), expected)


def test_calls_from_several_threads_agree_and_leave_pytorch_as_it_was(expected):
    threads, random = torch.get_num_threads(), torch.get_rng_state()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(result, CASES * 2)) == expected * 2
    pcup.upsample(sphere(100), threads=40)  # starts threads of pcup's own
    with ThreadPoolExecutor(1) as fresh:
        assert torch.get_num_threads() == fresh.submit(torch.get_num_threads).result() == threads
    assert torch.equal(torch.get_rng_state(), random) and torch.is_grad_enabled()


def test_the_allocator_and_the_garbage_collector_are_left_alone(monkeypatch):
    frozen, loaded = gc.get_freeze_count(), []
    pcup.upsample(sphere(100))
    monkeypatch.setattr(ctypes, "CDLL", loaded.append)  # the only way to mallopt
    pcup.upsample(sphere(100))
    assert not loaded and gc.isenabled() and gc.get_freeze_count() <= frozen


def test_the_input_is_neither_changed_nor_shared():
    cloud = terrain(500)
    cloud.xyz.flags.writeable = False
    dense = pcup.upsample(cloud, 1.0001)  # no new point at all
    assert len(dense) == 500 and list(cloud.fields) == ["red", "green", "blue"]
    assert not np.shares_memory(dense.xyz, cloud.xyz) and not np.shares_memory(dense.fields["red"], cloud.fields["red"])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_worker_can_upsample_too():
    expected = pcup.upsample(sphere(200), device="cpu")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(pcup.upsample, [sphere(200)], {"device": "cpu"}).get(60)
    np.testing.assert_array_equal(found, expected)
