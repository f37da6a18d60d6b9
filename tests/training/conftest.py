import numpy as np
import pytest
import trimesh
from known_meshes import write_off


@pytest.fixture(scope="session")
def meshes(tmp_path_factory):
    """Five ellipsoids and boxes, nested."""
    root = tmp_path_factory.mktemp("meshes")
    for number in range(5):
        mesh = trimesh.creation.box() if number % 2 else trimesh.creation.icosphere(2)
        path = root / f"kind{number % 2}" / f"shape{number}.off"
        path.parent.mkdir(exist_ok=True)
        write_off(path, np.array(mesh.vertices) * [1, 1 + number / 5, 1], np.array(mesh.faces))
    return root


@pytest.fixture(scope="session")
def small():
    """Settings under which a step takes milliseconds."""
    sizes = {"batch_size": 2, "patch_size": 64, "pool_size": 8, "pool_reuse": 1, "validation_patches": 4}
    return sizes | {"validations": 2, "warmup_steps": 0, "precision": "float32"}
