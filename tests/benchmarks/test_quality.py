import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import trimesh

SCRIPT = Path(__file__).parents[2] / "benchmarks/quality.py"


def test_the_noise_study_on_a_sphere(tmp_path):
    trimesh.creation.icosphere(4).export(tmp_path / "ball.off")
    options = ["--study", "noise", "--model", "pugcn-fast", "--cgal" if find_spec("CGAL") else "--no-cgal"]
    printed = subprocess.run([sys.executable, SCRIPT, tmp_path, *options], capture_output=True, text=True, check=True)
    rows = [line.strip("| ").split(" | ") for line in printed.stdout.splitlines() if line.startswith("|")][2:]
    p2f = {label: np.array([float(cell.split(" / ")[2]) for cell in cells]) for label, *cells in rows}
    noise = np.array([2.5, 5, 10, 20]) * np.sqrt(2 / np.pi)  # the mean distance of the input from the sphere
    assert not p2f["floor"].any() and (p2f["`pugcn-fast --denoise`"] < p2f["`pugcn-fast`"]).all()
    assert (0.6 * noise < p2f["midpoints"]).all() and (p2f["midpoints"] < 1.1 * noise).all()
