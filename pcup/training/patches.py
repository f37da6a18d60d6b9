"""Dense patches of true surface, cut from meshes, scans and stored patches, or made of wires or waves.

Lengths are in units of the spacing that `size` input points would have on the patch.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.mesh import sample_random, triangle_areas
from pcup.geometry.surface import SPACING_NEIGHBOURS, Surface
from pcup.models.grouping import squared_distances
from pcup.models.local.features import build_graph
from pcup.models.network import RATIO_PER_PASS
from pcup.training.patch_file import read_patches
from pcup.training.random import Random
from pcup.training.recipe import Scanner
from pcup.training.spill import Spilled

PER_CUT = 8  # patches from one look at a shape
PATCHES_A_MESH = 200  # in an epoch, as in PU600
MESH_DENSITY = 24  # surface points for each input point
SCAN_DENSITY = 16  # at most; and at least 4
TYPICAL_POINTS, MOST_POINTS = 2400, 16384  # input points on a whole mesh
NEIGHBOUR_DISTANCE = 1.55  # mean distance to the 16 nearest of random points with one to the unit of area
ROUGH = 0.2  # height of the neighbours above the tangent plane, over that distance, at which a normal counts half


class Patch(NamedTuple):
    surface: Tensor  # [M, 6] positions and normals, in random order. A doubtful normal is shorter than 1.
    given: Tensor | None = None  # [size, 3] an input that came with it
    is_scanned: bool = False  # whether that input is a scanner's, noise and all, instead of an even sampling


def with_normals(points: Tensor) -> Tensor:
    """[N, 3] distinct points -> [N, 7] float32: position, estimated normal, and the local spacing."""
    surface, rows = Surface.of(points.double())
    graph = build_graph(surface.points, surface.neighbours)
    heights = graph.edges[:, :SPACING_NEIGHBOURS, 2].square().mean(1, keepdim=True)
    normals = graph.frame[:, 2] / (1 + (heights / ROUGH**2) ** 2)  # foliage has no tangent plane
    table = torch.cat([surface.points, normals, graph.scale / NEIGHBOUR_DISTANCE], 1).float()
    return torch.empty_like(table).index_copy_(0, rows, table)


@dataclass(frozen=True)
class Mesh:
    name: str
    vertices: Spilled
    triangles: Spilled

    @property
    def digest(self) -> object:
        return self.vertices.shape, self.triangles.shape

    def patches_an_epoch(self, size: int) -> float:
        return PATCHES_A_MESH

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        return self.vertices.load().astype(float), self.triangles.load().astype(int)

    def cut(self, patches: int, size: int, scanner: Scanner, random: Random) -> list[Patch]:
        vertices = self.vertices.load() @ (np.eye(3) + scanner.stretch * random.numpy.normal(size=(3, 3)))
        triangles = self.triangles.load()
        inputs = int(np.clip(random.numpy.lognormal(math.log(TYPICAL_POINTS), 0.8), size, MOST_POINTS))
        positions, faces = sample_random(vertices, triangles, MESH_DENSITY * inputs, random.numpy)
        spacing = math.sqrt(triangle_areas(vertices, triangles).sum() / inputs)
        a, b, c = torch.from_numpy(vertices[triangles.T])
        normals = F.normalize(torch.linalg.cross(b - a, c - a), dim=-1, eps=1e-300).float()
        normals = normals.index_select(0, torch.from_numpy(faces))
        surface = torch.cat([torch.from_numpy(positions / spacing).float(), normals], 1)

        cut = []
        for seed in surface[:patches]:
            hidden = None
            if random.chance(scanner.one_sided):
                hidden = normals @ F.normalize(seed[3:] + 0.6 * random.normal(3), dim=0) < 0.1
            cut.append(Patch(_around(surface, seed[:3], MESH_DENSITY * size, 1.0, hidden, scanner, random)))
        return cut


@dataclass(frozen=True)
class Scan:
    name: str
    cells: list[Spilled]  # compact parts of equal size, each as `with_normals` gives it

    @property
    def digest(self) -> object:
        return [cell.shape for cell in self.cells]

    def patches_an_epoch(self, size: int) -> float:
        return sum(cell.shape[0] for cell in self.cells) / size

    def cut(self, patches: int, size: int, scanner: Scanner, random: Random) -> list[Patch]:
        cell = torch.from_numpy(self.cells[random.numpy.integers(len(self.cells))].load())
        cut = []
        for seed in cell[random.numpy.integers(len(cell), size=patches)]:
            count = min(len(cell), int(size * random.log_uniform(RATIO_PER_PASS, SCAN_DENSITY)))
            thinning = math.sqrt(count / size)
            table = _around(cell, seed[:3], count, thinning * float(seed[6]), None, scanner, random)
            table[:, :3] /= thinning * table[:, 6].mean()
            cut.append(Patch(table[random.order(count), :6]))
        return cut


@dataclass(frozen=True)
class Stored:
    """One shape's rows of an HDF5 patch file."""

    name: str
    path: Path
    points: int  # in a target
    rows: np.ndarray
    named: bool  # if not, the rows may be of many shapes

    @property
    def digest(self) -> object:
        return self.points, len(self.rows), self.path.stat().st_size

    def patches_an_epoch(self, size: int) -> float:
        return len(self.rows)

    def cut(self, patches: int, size: int, scanner: Scanner, random: Random) -> list[Patch]:
        rows = np.sort(random.numpy.choice(self.rows, min(patches, len(self.rows)), replace=False))
        targets, inputs = read_patches(self.path, rows, size)
        cut = []
        for row, target in enumerate(torch.from_numpy(targets)):
            centre = target[:, :3].mean(0)
            table = with_normals(target[:, :3] - centre)
            spacing = table[:, 6].mean() * math.sqrt(len(target) / size)
            normals = F.normalize(target[:, 3:6].float(), dim=-1) if target.shape[1] >= 6 else table[:, 3:6]
            even = None if inputs is None else (torch.from_numpy(inputs[row, :, :3]) - centre).float() / spacing
            cut.append(Patch(torch.cat([table[:, :3] / spacing, normals], 1)[random.order(len(table))], even))
        return cut


type Shape = Mesh | Scan | Stored


def wire_patch(size: int, density: int, random: Random) -> Patch:
    """Four thin curved wires, so that a lone line of points stays a line."""
    steps = size * density // 4
    phase = 6 * torch.linspace(0, 1, steps, dtype=torch.float)[:, None] + random.uniform(0, 6, 4, 1, 3)
    bend = random.log_uniform(0.02, 2, 4, 1, 1) * phase.sin()
    tangent = F.normalize(F.normalize(random.normal(4, 1, 3), dim=-1) + bend, dim=-1)
    axis = tangent.cumsum(1) * 0.6 / density
    normals = F.normalize(torch.linalg.cross(tangent, random.normal(4, steps, 3)), dim=-1)
    points = axis - axis.mean(1, keepdim=True) + 6 * random.normal(4, 1, 3) + 0.02 * normals
    return Patch(torch.cat([points, normals], -1).flatten(0, 1)[random.order(4 * steps)])


def lattice_patch(size: int, density: int, random: Random) -> Patch:
    """A wavy sheet with an input on an exact lattice, as a raster has. It ends at the outermost rows.

    The only other inputs so regular are depth frames, whose steps teach that the surface is not where the points are.
    """
    waves = random.normal(2, 4) * random.log_uniform(0.03, 0.25)
    heights, phases = random.log_uniform(0.001, 0.3) / waves.norm(dim=0), random.uniform(0, 7, 4)

    def on_sheet(xy: Tensor) -> Tensor:
        slopes = heights * (xy @ waves + phases).cos() @ waves.T
        normals = F.normalize(F.pad(-slopes, (0, 1), value=1), dim=-1)
        return torch.cat([xy, (xy @ waves + phases).sin() @ heights[:, None], normals], 1)

    draw = random.numpy
    next_rows = (0, 1), (0.5, 0.75**0.5), (0, draw.uniform(1, 2.5)), (draw.uniform(0, 0.5), draw.uniform(0.5, 2))
    shift, pitch = next_rows[draw.integers(len(next_rows))]
    basis = torch.tensor([(1, 0), (shift, pitch)], dtype=torch.float) / pitch**0.5
    number, columns = torch.arange(size), round((size * pitch) ** 0.5)
    nodes = torch.stack([number % columns - columns / 2, number // columns - size / columns / 2], 1).float()
    corners = nodes[(number % columns < columns - 1) & (number + columns + 1 < size)]  # of the whole cells
    inside = corners[draw.integers(len(corners), size=size * density)] + random.uniform(0, 1, size * density, 2)
    jitter = random.normal(size, 2) * random.chance(0.3) * random.log_uniform(0.003, 0.1)
    return Patch(on_sheet(inside @ basis), on_sheet(nodes @ basis + jitter)[:, :3], is_scanned=True)


def _around(
    table: Tensor, seed: Tensor, count: int, spacing: float, hidden: Tensor | None, scanner: Scanner, random: Random
) -> Tensor:
    """The `count` rows nearest to `seed`, centred on it. Hidden rows and a hole are left out if enough remain."""
    if random.chance(scanner.holes):
        centre, radius = seed + 3 * spacing * random.normal(3), spacing * random.uniform(2, 6)
        hole = squared_distances(centre[None], table[:, :3])[0] < radius**2
        hidden = hole if hidden is None else hidden | hole
    squares = squared_distances(seed[None], table[:, :3])[0]
    if hidden is not None and len(table) - hidden.sum() >= count:
        squares.masked_fill_(hidden, math.inf)
    nearest = np.sort(np.argpartition(squares.numpy(), count - 1)[:count])
    patch = table.index_select(0, torch.from_numpy(nearest))
    patch[:, :3] -= seed
    return patch
