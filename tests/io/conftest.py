import numpy as np
import pytest

from pcup import Cloud, PcupError, io


@pytest.fixture
def scan():
    """A survey-sized cloud, to the millimetre, with a field of each ordinary kind."""
    rng = np.random.default_rng(0)
    count = 200
    xyz = np.round(rng.random((count, 3)) * 50 + [665_000, 5_648_000, 230], 3)
    normals = rng.normal(size=(3, count))
    normals = (normals / np.linalg.norm(normals, axis=0)).astype(np.float32)
    fields = dict(zip(("red", "green", "blue"), rng.integers(0, 256, (3, count), np.uint8), strict=True))
    fields |= dict(zip(("nx", "ny", "nz"), normals, strict=True))
    fields["intensity"] = rng.random(count, np.float32)
    fields["label"] = rng.integers(-3, 9, count, np.int32)
    fields["time"] = 1.7e9 + rng.random(count)
    fields["synthetic"] = (np.arange(count) >= 50).astype(np.uint8)
    return Cloud(xyz, fields)


@pytest.fixture
def saved(tmp_path):
    """Makes a file from text or bytes."""

    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def refused():
    """Checks that reading a file fails with one line that starts with its path and holds `cause`."""

    def check(path, cause, **options):
        with pytest.raises(PcupError) as caught:
            io.read(path, **options)
        message = str(caught.value)
        assert message.startswith(f"{path}: ") and "\n" not in message
        assert cause in message.removeprefix(f"{path}: ")

    return check
