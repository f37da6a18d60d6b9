"""PU-GAN's uniformity (Li et al. 2019): how evenly the points fill geodesic disks on the true surface."""

import numpy as np
from scipy.spatial import KDTree

from pcup.errors import PcupError
from pcup.evaluation import geodesic
from pcup.evaluation.cores import cores
from pcup.geometry.closest import closest_on_mesh
from pcup.geometry.jit import kernel
from pcup.geometry.mesh import sample_random, triangle_areas

DISK_SHARES = (0.004, 0.006, 0.008, 0.010, 0.012)  # of the surface's area
DISKS = 1000
FEWEST_POINTS = 5  # PU-GAN skips emptier disks
MOST_TRIANGLES = 200_000


def uniformity(points: np.ndarray, vertices: np.ndarray, triangles: np.ndarray, seed: int = 0) -> np.ndarray:
    """One figure for each of DISK_SHARES, in the mesh's units. NaN where no disk holds enough points."""
    if len(triangles) > MOST_TRIANGLES:
        raise PcupError(f"uniformity takes meshes of up to {MOST_TRIANGLES:,} triangles, not {len(triangles):,}")
    origin = vertices[triangles[0, 0]]  # map coordinates would leave the tolerances too few digits
    surface = geodesic.weld(vertices - origin, triangles)
    mesh = surface.vertices, surface.triangles
    centres = sample_random(*mesh, DISKS, seed)
    _, faces, projected = closest_on_mesh(points - origin, *mesh)
    shares = np.array(DISK_SHARES)
    radii = np.sqrt(triangle_areas(*mesh).sum() * shares / np.pi)
    gaps, neighbours = KDTree(projected).query(projected, k=list(range(1, min(12, len(points)) + 1)), workers=cores())

    scores = np.full((DISKS, len(radii)), np.nan)
    for disk, distances in enumerate(geodesic.distances(surface, centres, (projected, faces), radii[-1])):
        rows = np.flatnonzero(distances < np.inf)
        _score_disks(projected, rows, distances, gaps, neighbours, radii, shares * len(points), scores[disk])
    return np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan)


@kernel
def _score_disks(
    points: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    gaps: np.ndarray,
    neighbours: np.ndarray,
    radii: np.ndarray,
    expected: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Imbalance times clutter for the disks around one centre. `rows` are the points in the largest."""
    for size in range(len(radii)):
        radius, count = radii[size], 0
        for i in rows:
            count += distances[i] <= radius
        if count < FEWEST_POINTS:
            continue
        hexagonal = np.sqrt(2 * np.pi * radius**2 / (count * np.sqrt(3)))
        clutter = 0.0
        for i in rows:
            if distances[i] > radius:
                continue
            gap = np.inf
            for k in range(neighbours.shape[1]):
                if neighbours[i, k] != i and distances[neighbours[i, k]] <= radius:
                    gap = gaps[i, k]
                    break
            else:  # all of its near neighbours are outside the disk
                for j in rows:
                    if j != i and distances[j] <= radius:
                        x, y, z = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
                        gap = min(gap, np.sqrt(x * x + y * y + z * z))
            clutter += (gap - hexagonal) ** 2 / hexagonal
        scores[size] = (count - expected[size]) ** 2 / expected[size] * clutter / count
