import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of third-party samples, with formats/, scans/ and benchmark/."""
    if not os.environ.get("PCUP_TEST_DATA"):
        pytest.skip("PCUP_TEST_DATA is not set")
    return Path(os.environ["PCUP_TEST_DATA"])


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Switches the CPU kernels off, so that their PyTorch twins run."""
    return lambda: monkeypatch.setattr("pcup.geometry.neighbours.has_kernels", lambda tensor: False)
