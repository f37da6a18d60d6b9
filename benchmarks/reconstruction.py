"""PU-GAN's surface-reconstruction comparison: Poisson meshing of a cloud, against the true mesh. Needs Open3D."""

import numpy as np
import open3d

from pcup.evaluation.metrics import point_to_mesh
from pcup.geometry.mesh import sample_random
from pcup.geometry.normals import oriented_normals

DEPTH, SAMPLES = 7, 20_000
HEADINGS = ["meshed to true", "true to meshed", "largest"]


def poisson_mesh(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the normals that `pcup upsample --normals` writes."""
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.normals = open3d.utility.Vector3dVector(oriented_normals(points))
    mesh, _ = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(cloud, DEPTH, n_threads=1)
    return np.array(mesh.vertices), np.array(mesh.triangles, np.int64)


def meshing_errors(points: np.ndarray, truth: tuple[np.ndarray, np.ndarray]) -> list[float]:
    """The mean distance each way between the two surfaces, and the largest either way, x 1e-3."""
    meshed, random = poisson_mesh(points), np.random.default_rng(0)
    there, back = (
        1e3 * point_to_mesh(sample_random(*a, SAMPLES, random)[0], b) for a, b in ((meshed, truth), (truth, meshed))
    )
    return [there.mean(), back.mean(), max(there.max(), back.max())]
