"""Fitting the cones that a spinning LiDAR's beams sweep: their common apex and axis.

Real cones are not clean: the lasers sit at different heights, and a sweep is corrected for motion. That shifts a
scan line but hardly tilts it, so the fit asks only that the chords between neighbours on a line keep their elevation.
"""

import numpy as np

UP = np.array([0.0, 0.0, 1.0])
PROBES = 768
CHOICES = 3  # neighbours, of which one is on a point's own line even where the lines are as close as their points
WINDOW = 32  # points to either side in the sorted order
SKEW = np.array([0.8, 0.53, 0.28])  # a direction that no wall or floor is likely to face
CROWDED = 100  # points: such a group would outvote the rest, and is mostly the vehicle or missing returns
LEAST_CHORDS = 100  # fewer may fit by chance
ROUNDS = 12
LEVEL = 0.05  # slope of a chord that keeps its elevation. One chord in 30 has it by chance
LEAST_LEVEL_SHARE = 0.75  # of the chords. Foliage spoils some
LEAST_SHARPNESS = 3.3  # times the misfit, a quarter of the range away. Real sweeps have 4 to 40, merged ones 1 to 3
# Between the quartiles of elevation. A plane or one cone fits with less, and a rod along the axis with more.
LEAST_FAN, MOST_FAN = np.radians([2, 60])


def elevations(offsets: np.ndarray, axis: np.ndarray) -> np.ndarray:
    return np.asarray(np.arctan2(offsets @ axis, np.linalg.norm(np.cross(offsets, axis), axis=1)))


def axes_around(axis: np.ndarray) -> np.ndarray:
    """[3, 3] the directions of azimuth 0 and of 90 degrees, and the axis itself."""
    side = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    side /= np.linalg.norm(side)
    return np.stack([np.cross(side, axis), side, axis])


def fit_cones(points: np.ndarray, groups: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The apex and the unit axis, if points in patches of a cloud's full density lie on such cones.

    `groups` number the patches, and the rings in them if those are known. The search starts from the cloud's `centre`,
    since a sweep is densest around its sensor.
    """
    offsets = points - centre
    middles, chords = _chords(offsets, groups)
    if len(chords) < LEAST_CHORDS:
        return None
    size = np.median(np.linalg.norm(middles[:, 0], axis=1))
    # Lines run across the axis. Where they are too close together to tell, so does most of a scene.
    starts = [(np.zeros(3), np.linalg.eigh(flat.T @ flat)[1][:, 0]) for flat in (chords[:, 0], offsets)]
    if size / 2 < np.linalg.norm(centre) < 4 * size:  # perhaps a sector of a sweep, in the sensor's own frame
        starts.insert(0, (-centre, UP))
    for start in starts:
        apex, axis = _refined(middles, chords, *start, size)
        if _is_clear(middles - apex, chords, axis):
            return centre + apex, axis * np.copysign(1, axis[2])
    return None


def _refined(
    middles: np.ndarray, chords: np.ndarray, apex: np.ndarray, axis: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Newton steps, which heed steep chords less and less."""
    damping = 1e-4 * len(chords) * np.diag(np.repeat([size**-2, 1], 3))
    for tolerance in np.geomspace(6 * LEVEL, LEVEL / 2, ROUNDS):
        slopes, gradients = _slopes(middles - apex, chords, axis)
        weighted = gradients.T / (1 + (slopes / tolerance) ** 2) ** 2
        step = np.linalg.solve(weighted @ gradients + damping, -weighted @ slopes)
        apex, axis = apex + step[:3], (axis + step[3:]) / np.linalg.norm(axis + step[3:])
    return apex, axis


def _is_clear(offsets: np.ndarray, chords: np.ndarray, axis: np.ndarray) -> bool:
    """Whether the chords are level, and much less so from a little way off in any direction.

    Circles, as on a turned part, fit an apex anywhere on their axis, and merged sweeps one anywhere between theirs.
    """
    slopes, gradients = _slopes(offsets, chords, axis)
    is_level, (low, high) = np.abs(slopes) < LEVEL, np.quantile(elevations(offsets[:, 0], axis), [0.25, 0.75])
    if not (is_level.mean() > LEAST_LEVEL_SHARE and LEAST_FAN < high - low < MOST_FAN):
        return False
    slopes, by_apex = slopes[is_level], gradients[is_level, :3]
    ways = np.linalg.eigh(by_apex.T @ by_apex)[1] * np.median(np.linalg.norm(offsets[:, 0], axis=1)) / 4
    shifted = np.abs(slopes[:, None] + by_apex @ np.c_[ways, -ways]).clip(max=LEVEL).mean(0)
    return bool(shifted.min() > LEAST_SHARPNESS * (np.abs(slopes).mean() + LEVEL / 100))


def _chords(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[P, CHOICES, 3] middles and unit directions of the chords from some points to their nearest in the same group.

    Groups are small, so sorting each along a line finds them. A k-d tree would make `pcup info` wait for Numba.
    """
    order = np.lexsort((points @ SKEW, groups))
    _, members, counts = np.unique(groups[order], return_inverse=True, return_counts=True)
    is_new = np.diff(points[order], axis=0, prepend=np.nan).any(1)  # a second return may repeat the first
    order = order[is_new & (counts[members] < CROWDED)]
    points, groups = points[order], groups[order]
    probes = np.arange(WINDOW, len(points) - WINDOW, len(points) // PROBES + 1)[:, None]
    window = probes + np.arange(-WINDOW, WINDOW + 1)
    squares = sum(np.square(values[window] - values[probes]) for values in points.T)
    squares = np.where((squares > 0) & (groups[window] == groups[probes]), squares, np.inf)
    nearest = squares.argsort(1, kind="stable")[:, :CHOICES]
    squares, ends = (np.take_along_axis(values, nearest, 1) for values in (squares, window))
    kept = np.flatnonzero(squares[:, -1] < np.inf)
    kept = kept[squares[kept, 0].argsort(kind="stable")[len(kept) // 4 :]]  # the shortest are rounding, or the vehicle
    starts, ends = points[probes[kept]], points[ends[kept]]
    return (starts + ends) / 2, (ends - starts) / np.sqrt(squares[kept, :, None])


def _slopes(offsets: np.ndarray, chords: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[P] how steeply each point's most level chord leaves its cone, and [P, 6] its gradient by apex and axis."""
    squares, heights = np.einsum("pci,pci->pc", offsets, offsets), offsets @ axis
    outward = np.einsum("pci,pci->pc", offsets, chords) / squares
    slopes = (chords @ axis - heights * outward) / np.sqrt(1 - heights**2 / squares)
    best = np.arange(len(slopes)), np.abs(slopes).argmin(1)
    offsets, chords, outward, heights = offsets[best], chords[best], outward[best][:, None], heights[best][:, None]
    by_apex = outward * axis + heights * (chords - 2 * outward * offsets) / squares[best][:, None]
    by_axis = chords - outward * offsets
    return slopes[best], np.c_[by_apex, by_axis - np.outer(by_axis @ axis, axis)]
