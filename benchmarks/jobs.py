"""pcup at its users' jobs, beside what they would do without it. docs/scans.md defines the figures.

python benchmarks/jobs.py FOLDER

FOLDER holds a folder for each job, with one .npz file for each scan. Its arrays are the job's arguments.
"""

import sys
from pathlib import Path

import igl
import numpy as np
from scipy.interpolate import LinearNDInterpolator, RBFInterpolator
from scipy.spatial import KDTree

import pcup


def distances(points, to):
    return KDTree(to).query(points)[0]


def opposite(azimuths, others):
    """For each azimuth, the row of the nearest among `others`, and how far it is."""
    circle = [np.c_[np.cos(a), np.sin(a)] for a in (azimuths, others)]
    return KDTree(circle[1]).query(circle[0])[::-1]


def sweep_mesh(points, ring):
    """Triangles between adjacent rays, but not across jumps in range. Each point is a triangle too."""
    azimuth, ranges = np.arctan2(points[:, 1], points[:, 0]), np.linalg.norm(points, axis=1)
    rays, faces = points / ranges[:, None], [np.arange(len(points))[:, None].repeat(3, 1)]
    for number in np.unique(ring):
        a = np.flatnonzero(ring == number)
        a = a[np.argsort(azimuth[a])]
        b = np.roll(a, -1)
        for corner, other in (a, np.flatnonzero(ring == number + 1)), (b, np.flatnonzero(ring == number - 1)):
            if len(other):
                row, miss = opposite(azimuth[corner], azimuth[other])
                c = other[row]
                along = (np.abs(azimuth[b] - azimuth[a]) < 0.015) & (np.abs(ranges[a] - ranges[b]) < 0.03 * ranges[a])
                jump = np.minimum(20 * np.linalg.norm(rays[a] - rays[c], axis=1), 0.3)
                faces.append(np.c_[a, b, c][along & (miss < 0.01) & (np.abs(np.log(ranges[a] / ranges[c])) < jump)])
    return np.concatenate(faces)


def between_beams(points, ring, step, parts):
    """The classical way: interpolate each column of the range image, unless the range jumps by over a quarter."""
    azimuth, ranges, new = np.arctan2(points[:, 1], points[:, 0]), np.linalg.norm(points, axis=1), []
    for number in range(0, ring.max(), step):
        a, other = np.flatnonzero(ring == number), np.flatnonzero(ring == number + step)
        if len(a) and len(other):
            row, miss = opposite(azimuth[a], azimuth[other])
            good = (miss < 0.006) & (np.abs(np.log(ranges[a] / ranges[other[row]])) < 0.25)
            a, b = a[good], other[row[good]]
            for share in np.arange(1, parts) / parts:
                weight = share * ranges[a] / (share * ranges[a] + (1 - share) * ranges[b])
                new.append(points[a] + weight[:, None] * (points[b] - points[a]))
    return np.concatenate(new)


def sweep_figures(new, points, ring, step):
    given, hidden = points[ring % step == 0], points[ring % step != 0]
    after = distances(hidden, np.r_[given, new])
    off = np.sqrt(np.nan_to_num(igl.point_mesh_squared_distance(new[::3], points, sweep_mesh(points, ring))[0]))
    return {
        "unfilled": np.mean(after >= distances(hidden, given) / 2),
        "missed": np.mean(after > 0.1),
        "ghosts": np.mean(off > 0.1),
        "far_ghosts": np.mean(off > 0.3),
    }


def sweep(points, ring, step):
    """A spinning LiDAR's sweep, with one beam in `step` left and no ring field."""
    kept = ring % step == 0
    results = pcup.upsample(points[kept])[kept.sum() :], between_beams(points[kept], ring[kept], step, 4)
    return [sweep_figures(new, points, ring, step) for new in results]


def beams(points, ring, step):
    """The same sweep with its ring field, asking for the hidden beams themselves."""
    kept = ring % step == 0
    dense = pcup.upsample(pcup.Cloud(points[kept], {"ring": ring[kept] // step}), beams=int(ring.max()) + 1)
    results = dense.xyz[kept.sum() :], between_beams(points[kept], ring[kept], step, step)
    return [sweep_figures(new, points, ring, step) for new in results]


def terrain(points, classes):
    """A TIN of the ground class, at a fifth of its points, which are hidden. The classical way adds spline points."""
    hidden = (classes == 2) & (np.random.default_rng(0).random(len(points)) < 0.2)
    checks, ground = points[hidden], points[~hidden & (classes == 2)]
    ground = ground[np.unique(ground[:, :2], axis=0, return_index=True)[1]]
    dense = pcup.upsample(pcup.Cloud(points[~hidden], {"classification": classes[~hidden]}))
    places = ground[KDTree(ground[:, :2]).query(ground[:, :2], 7)[1][:, 2::2], :2] + ground[:, None, :2]
    places = np.unique(places.reshape(-1, 2) / 2, axis=0)
    spline = np.r_[ground, np.c_[places, RBFInterpolator(ground[:, :2], ground[:, 2], neighbors=20)(places)]]
    models = ground, dense.xyz[dense.fields["classification"] == 2], spline
    errors = np.array([LinearNDInterpolator(m[:, :2], m[:, 2])(checks[:, :2]) - checks[:, 2] for m in models])
    plain, *errors = errors[:, np.isfinite(errors).all(0)]
    return [
        {"error": np.abs(e).mean() / np.abs(plain).mean(), "bias": abs(e.mean()) / np.abs(plain).mean()} for e in errors
    ]


def depth(points, flat):
    """A depth camera's frame, in which the mask `flat` is one true plane. The classical way fits 30 neighbours."""
    near = points[KDTree(points).query(points, 30)[1]]
    offsets = near - near.mean(1, keepdims=True)
    normals = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][..., 0]
    normals *= -np.sign((normals * points).sum(1, keepdims=True))
    fitted = points - normals * ((points - near.mean(1)) * normals).sum(1, keepdims=True)
    dense = pcup.upsample(points, denoise=True, normals=True)
    plane = np.linalg.eigh(np.cov(points[flat].T))[1][:, 0]
    figures = []
    for cloud, facing in (dense[:, :3], dense[:, 3:]), (fitted, normals):
        on = flat[KDTree(points).query(cloud)[1]]
        figures.append(
            {
                "roughness": np.std(cloud[on] @ plane) / np.std(points[flat] @ plane),
                "tilt": np.degrees(np.arccos(np.abs(facing[on] @ plane).clip(0, 1))).mean(),
                "flipped": np.mean((facing * cloud).sum(1) > 0.2 * np.linalg.norm(cloud, axis=1)),
            }
        )
    return figures


def structure(points, truth, tolerance):
    """Wires, bars and rails, with a dense sampling of what is really there. The classical way takes midpoints."""
    midpoints = (points[KDTree(points).query(points, 4)[1][:, 1:]] + points[:, None]).reshape(-1, 3) / 2
    tree, figures = KDTree(points), []
    for new in pcup.upsample(points)[len(points) :], midpoints:
        away, nearest = tree.query(new)
        step = tree.query(points[nearest], 2)[0][:, 1]
        figures.append({"in_air": np.mean(distances(new, truth) > tolerance), "crowded": np.mean(away < step / 5)})
    return figures


def load(path):
    return {
        name: values.astype(float) if values.dtype.kind == "f" else values for name, values in np.load(path).items()
    }


if __name__ == "__main__":
    print("| Job | Figure | pcup | classical |\n| --- | --- | --- | --- |")
    for job in sweep, beams, structure, terrain, depth:
        folder = Path(sys.argv[1], "sweep" if job is beams else job.__name__)
        results = [job(**load(path)) for path in sorted(folder.glob("*.npz"))]
        for figure in results[0][0] if results else ():
            ours, classical = np.mean([[side[figure] for side in result] for result in results], 0)
            print(f"| {job.__name__} | {figure} | {ours:.4f} | {classical:.4f} |")
