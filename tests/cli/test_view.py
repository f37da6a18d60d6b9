import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec

import numpy as np
import pytest
from click.testing import CliRunner
from known_meshes import on_sphere
from PIL import ImageGrab

import pcup
from pcup.cli import main

VIEW = [sys.executable, "-c", "from pcup.cli import main; main()", "view"]
needs_open3d = pytest.mark.skipif(not find_spec("open3d"), reason="needs Open3D")


@pytest.fixture
def balls(tmp_path):
    """A red and a green one, in map coordinates."""
    for lit in ("red", "green"):
        colours = {name: np.full(5000, 255 * (name == lit), np.uint8) for name in ("red", "green", "blue")}
        pcup.write(tmp_path / f"{lit}.ply", pcup.Cloud(on_sphere(5000) + np.array([5e5, 5e6, 0]), colours))
    return [str(tmp_path / "red.ply"), str(tmp_path / "green.ply")]


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def wait_for_colour(display, channel):
    """The pixels that show it."""
    for _ in range(600):
        pixels = np.asarray(ImageGrab.grab(xdisplay=display), int)
        coloured = pixels[..., :2] - pixels[..., 2:3] > 60
        if coloured[..., channel].sum() > 10_000 and not coloured[..., 1 - channel].any():
            return coloured[..., channel]
        time.sleep(0.1)
    pytest.fail("the cloud never appeared")


@needs_open3d
def test_space_switches_clouds_and_keeps_the_view(balls, display):
    environment = {**os.environ, "DISPLAY": display}

    def press(key):
        subprocess.run(["xdotool", "mousemove", "600", "400", "key", key], env=environment, check=True)

    with subprocess.Popen([*VIEW, *balls], env=environment, stderr=subprocess.PIPE, text=True) as viewer:
        try:
            red = wait_for_colour(display, 0)
            press("space")
            assert (wait_for_colour(display, 1) & red).sum() > 0.95 * red.sum()
            press("space")
            wait_for_colour(display, 0)
            press("q")
            assert "green.ply: 5,000 points" in viewer.communicate(timeout=60)[1] and viewer.returncode == 0
        finally:
            viewer.kill()


@needs_open3d
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display(balls):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    result = subprocess.run([*VIEW, *balls], env=environment, capture_output=True, text=True, timeout=60)
    assert (
        result.returncode == 1 and len((result.stdout + result.stderr).splitlines()) == 1 and "display" in result.stderr
    )


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        ("ModuleNotFoundError(name='open3d')", "pip install open3d"),
        ("ImportError('libusb-1.0.so.0: cannot open shared object file')", "libusb-1.0-0"),
    ],
)
def test_a_missing_piece_gets_one_line(balls, tmp_path, monkeypatch, failure, advice):
    (tmp_path / "open3d.py").write_text(f"raise {failure}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    result = CliRunner().invoke(main, ["view", *balls], catch_exceptions=False)
    assert result.exit_code == 1 and len(result.stderr.splitlines()) == 1 and advice in result.stderr
