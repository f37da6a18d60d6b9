"""What users stored with a release opens in every later one. Each folder here was written by the release it names."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from shapes import distances, sphere

import pcup

STORED = Path(__file__).with_name("0.1.0")


def test_a_checkpoint_gives_the_points_that_it_gave():
    dense = pcup.upsample(sphere(100), model=STORED / "run/best.safetensors")
    assert np.quantile(distances(dense, np.load(STORED / "sphere_x4.npy")), 0.95) < 1e-4


def test_a_stopped_run_on_a_prepared_set_goes_on_as_it_would_have(tmp_path):
    record = pcup.train(STORED / "set", shutil.copytree(STORED / "run", tmp_path / "run"), resume=True, device="cpu")
    assert (record.step, record.finished) == (6, True)
    assert record.latest["loss"] == pytest.approx(2.7168, rel=0.005)  # as 0.1.0 ended it
