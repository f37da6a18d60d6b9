"""The judge's questions about a simulated scan, with the answers that its true scene gives."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import igl
import numpy as np
import torch
from torch import Tensor

from pcup.geometry.lines import chord_ends
from pcup.geometry.surface import Surface
from pcup.models.judge.network import STATIONS
from pcup.models.network import LocalNetwork
from pcup.pipeline.steps.judgement import View
from pcup.pipeline.steps.regions import HALO
from pcup.training.scenes.scene import Scan, unit

FEWEST_POINTS = 64
LINKS_A_SCAN, POINTS_A_PATCH, PATCHES_A_SCAN = 3000, 96, 5
SECTORS = 72  # around a sensor, each with its own lowest beam
PLAIN_ODDS = 0.03  # of looking at a point without links, against one beside a gap
STEEPEST = 0.4  # of a link's length: how far above or below it the surface is sought

# A new point is right if it is no farther from a surface than the scan's noise allows, plus some leeway.
NOISE_LEEWAY = 2.0  # deviations
LINK_LEEWAY = 0.02  # of the gap that it is in, on top of the scan's own
# A sensor on the ground sees far things coarsely, but its users need them as right as the near ones. In metres:
GROUND_LINK_LEEWAY, GROUND_LEEWAY = 0.045, 0.006
HIGHEST_MOUNT = 10


class LinkExamples(NamedTuple):
    features: Tensor
    heights: Tensor  # [L, STATIONS] in the link's lengths; NaN where there is no surface to be seen
    tolerance: Tensor  # [L, 1] in the same


class PointExamples(NamedTuple):
    features: Tensor
    answers: Tensor  # [N, 3] how much of its shortest chord, its surroundings and its children is real
    candidates: Tensor  # [N, K, features]
    are_right: Tensor  # [N, K]


class Truth(NamedTuple):
    scan: Scan  # in the order of the surface
    surface: Surface
    view: View
    ends: np.ndarray  # [N, LINKS] of the links
    step: np.ndarray  # [N] between neighbouring points
    tolerance: np.ndarray  # [N] for a new point beside each

    @staticmethod
    def of(scan: Scan) -> Truth:
        surface, order = Surface.of(torch.from_numpy(scan.points))
        scan, near = scan.select(order.numpy()), surface.neighbours.numpy()
        step = np.linalg.norm(scan.points[near[:, :3]] - scan.points[:, None], axis=2).mean(1)
        step = np.median(step[near[:, :7]], axis=1)
        is_strict = scan.sensor is not None and not scan.is_sparse
        leeway = np.minimum(step / 2, GROUND_LEEWAY) - scan.noise / 2 if is_strict else scan.leeway * step
        view = View.of(surface, scan.sensor)
        ends, _ = view.link_ends(slice(0, len(step)))
        return Truth(scan, surface, view, ends, step, leeway + NOISE_LEEWAY * scan.noise)

    def distances(self, places: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From places near the points `rows` to the scene. In a large one, rays find the triangles that matter."""
        scan, scene = self.scan, self.scan.scene
        if scan.origins is None and len(scene.triangles) < 20_000:
            return np.asarray(igl.point_mesh_squared_distance(places, scene.vertices, scene.triangles)[0] ** 0.5)
        normals, reach = self.view.frames[rows, 2], (2 * self.tolerance + self.step / 2)[rows, None]
        faces = [scene.cast(places + reach * normals, -normals)[1]]
        if scan.origins is not None:
            faces.append(scene.cast(scan.origins[rows], unit(places - scan.origins[rows]))[1])
        own = scan.faces[np.c_[rows, self.view.pyramid.neighbours[rows, :2]]]
        return scene.distances(places, np.column_stack([own, *faces]))

    def is_visible(self, places: np.ndarray, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Whether the sensor would have seen them with more rays between those that it has."""
        sight = places - origins[rows]
        is_clear = self.scan.scene.cast(origins[rows], unit(sight))[0] > 0.98 * np.linalg.norm(sight, axis=1) - 0.2
        if origins[0, 2] > HIGHEST_MOUNT:
            return np.asarray(is_clear)
        rays, lowest = unit(self.scan.points - origins), np.ones(SECTORS)
        np.minimum.at(lowest, _sector(rays), rays[:, 2])
        return np.asarray(is_clear & (unit(sight)[:, 2] >= lowest[_sector(sight)]))


def _sector(rays: np.ndarray) -> np.ndarray:
    return np.asarray(np.floor(np.arctan2(rays[:, 1], rays[:, 0]) / (2 * np.pi) * SECTORS).astype(int) % SECTORS)


def examples_of(
    scans: Iterable[Scan], network: LocalNetwork, random: np.random.Generator
) -> Iterator[tuple[LinkExamples, PointExamples]]:
    for truth in (Truth.of(scan) for scan in scans if len(scan.points) >= FEWEST_POINTS):
        patches = [point_examples(truth, network, random) for _ in range(PATCHES_A_SCAN)]
        yield link_examples(truth, random), PointExamples(*map(torch.cat, zip(*patches, strict=True)))


def link_examples(truth: Truth, random: np.random.Generator) -> LinkExamples:
    points, spacing, scene = truth.scan.points, truth.view.pyramid.spacing, truth.scan.scene
    starts, slots = np.nonzero(truth.ends >= 0)
    ends = truth.ends[starts, slots]
    lengths = np.linalg.norm(points[ends] - points[starts], axis=1)
    # Long links are the rare ones on a sheet, and the ones that matter.
    weights = np.minimum(lengths / spacing[starts], 2) ** 3
    weights *= np.where(lengths > 3 * lengths[np.searchsorted(starts, starts)], 6, 1)  # far longer than its first
    some = np.argsort(random.exponential(size=len(starts)) / weights)[:LINKS_A_SCAN]
    starts, length = starts[some], lengths[some, None]
    features, axes = truth.view.links(starts, ends[some])
    if (origins := truth.scan.origins) is None:  # sampled everywhere alike, so no gap hides a surface
        nothing = torch.full((len(starts), STATIONS), torch.nan, dtype=torch.float)
        return LinkExamples(features.half(), nothing, torch.ones(len(starts), 1, dtype=torch.float))

    rows, span = starts.repeat(STATIONS), length.repeat(STATIONS)
    places = points[starts, None] + length[:, None] * axes.numpy()[:, :1] * (np.arange(STATIONS)[:, None] + 1) / (
        2 * STATIONS
    )
    places, normals = places.reshape(-1, 3), axes.numpy()[:, 2].astype(float).repeat(STATIONS, 0)
    (up, above), (down, below) = scene.cast(places, normals), scene.cast(places, -normals)
    heights = np.where(np.minimum(up, down) < STEEPEST * span, np.where(up < down, up, -down), 0)
    leeway = truth.scan.leeway * truth.step[rows] + LINK_LEEWAY * span
    if origins[0, 2] < HIGHEST_MOUNT:
        leeway = np.minimum(span / 5, GROUND_LINK_LEEWAY)
    tolerance = leeway + NOISE_LEEWAY * truth.scan.noise[rows]
    is_on_bar = scene.distances(places, truth.scan.faces[rows, None]) < tolerance / 4
    heights = np.where(is_on_bar & (np.abs(heights) > tolerance), 0, heights)
    feet = places + heights[:, None] * normals
    is_hit = (heights != 0) & (scene.loss[np.where(up < down, above, below)] < 1)
    is_real = (is_hit | is_on_bar | (np.minimum(up, down) == 0)) & truth.is_visible(feet, rows, origins)
    answers = (np.where(is_real, heights, np.nan) / span, (tolerance / span)[::STATIONS, None])
    fractions, allowed = (torch.from_numpy(part).float() for part in answers)
    return LinkExamples(features.half(), fractions.view(-1, STATIONS), allowed)


def point_examples(truth: Truth, network: LocalNetwork, random: np.random.Generator) -> PointExamples:
    """For a run of points, as candidates: the network's children, places near those, and places on chords."""
    surface, view = truth.surface, truth.view
    count = min(POINTS_A_PATCH, len(surface.points))
    odds = PLAIN_ODDS + (truth.ends[:, 0] >= 0)
    first = int(np.clip(random.choice(len(odds), p=odds / odds.sum()) - count // 2, 0, len(odds) - count))
    run, rows = slice(first, first + count), torch.arange(first, first + count)
    patch, keep = surface.crop(rows, HALO[:1])[0], random.random() < 0.7
    children = network(patch.points, patch.neighbours, torch.full((len(patch.points), 1), keep, dtype=torch.float))
    own, spacing, frames = truth.scan.points[run, None], view.pyramid.spacing[run, None, None], view.frames[run]
    children = children[:count, 1:].numpy() if keep else children[:count, :3].numpy()
    later = children[:, 1:] + spacing * (random.normal(size=(count, 2, 3)) * [0.12, 0.12, 0.03]) @ frames
    others = np.c_[chord_ends(surface, rows).numpy(), view.pyramid.neighbours[rows, random.integers(8, size=count)]]
    along = random.uniform(0, 0.5, (count, 3, 1)) + np.array([[0], [0], [0.1]])
    along[: count // 2, 0] = 0.5 - 0.1 * along[: count // 2, 0]
    places = np.concatenate([children, later, own + along * (truth.scan.points[others] - own)], 1)

    middle = (own + truth.scan.points[others[:, :1]]) / 2
    around = own + 0.28 * spacing * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]]) @ frames
    asked = np.concatenate([places, middle, around], 1)
    off = truth.distances(asked.reshape(-1, 3), rows.numpy().repeat(asked.shape[1])).reshape(count, -1)
    are_right = off[:, :-4] < truth.tolerance[run, None]
    is_surface = off[:, -4:] < 0.18 * spacing[:, 0] + truth.scan.noise[run, None]
    candidates = view.candidates(torch.from_numpy(places.reshape(-1, 3)), rows.repeat_interleave(places.shape[1]))
    return PointExamples(
        view.points(run, truth.ends[run]).half(),
        torch.from_numpy(np.c_[are_right[:, -1], is_surface.mean(1), are_right[:, :3].mean(1)]).float(),
        candidates.half().view(count, places.shape[1], -1),
        torch.from_numpy(are_right[:, :-1].copy()),
    )
