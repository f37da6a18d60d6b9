"""CGAL's edge-aware upsampling (Huang et al. 2013), the classical method to beat. Needs the `benchmark` extra."""

from typing import NamedTuple

import numpy as np
from CGAL import CGAL_Point_set_processing_3 as processing
from CGAL.CGAL_Point_set_3 import Point_set_3


class Settings(NamedTuple):
    neighbours: int  # to which each normal is fitted
    sharpness: float  # degrees
    radius: float  # of the neighbourhood, in average spacings


# The lowest shared-frame CD in a search of one setting at a time, on four of the training meshes.
EVEN, RANDOM, NOISY = Settings(6, 10, 1.75), Settings(8, 5, 2.75), Settings(18, 15, 2)
EDGE_SENSITIVITY = 0  # any more crowds the points along edges, and raises CD and P2F


def edge_aware(points: np.ndarray, count: int, settings: Settings = RANDOM) -> np.ndarray:
    """`points` [N, 3] followed by new ones, `count` in all, or fewer where CGAL finds no gap left to fill."""
    neighbours, sharpness, radius = settings
    origin = points.mean(axis=0)
    cloud = Point_set_3()
    cloud.insert_range((points - origin).ravel())
    processing.jet_estimate_normals(cloud, neighbours)
    processing.mst_orient_normals(cloud, neighbours)
    cloud.cancel_removals()  # it drops the parts that it can't orient, which would leave them empty
    spacing = processing.compute_average_spacing(cloud, 6)
    processing.edge_aware_upsample_point_set(cloud, sharpness, EDGE_SENSITIVITY, radius * spacing, count)
    output = np.array([(point.x(), point.y(), point.z()) for point in cloud.points()])  # the binding has no array view
    return np.concatenate([points, output[len(points) : count] + origin])
