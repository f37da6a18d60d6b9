"""What LiDARs, laser scanners and depth cameras return from a scene."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from pcup.training.scenes.scene import Scan, Scene, log_uniform, unit, yaw

RAYS = 20_000  # about, in one scan
WHOLE_TURN = 0.4  # share of the scans that go all the way round, with the lowest beams only
KNOWN_SENSOR = 0.65  # share of the scans from one place that say where that was
type Rays = tuple[np.ndarray, np.ndarray]  # origins, and unit directions in the order in which they are measured


def _from_angles(random: np.random.Generator, elevation: np.ndarray, azimuth: np.ndarray) -> Rays:
    e, a = np.broadcast_arrays(np.radians(elevation), np.radians(azimuth + random.uniform(0, 360)))
    directions = np.stack([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)], -1).reshape(-1, 3)
    directions = Rotation.from_rotvec([0, random.normal(0, 0.06), 0]).apply(directions)
    return np.array([0, 0, random.uniform(0.8, 2.3)]), directions


def _raster(random: np.random.Generator, step: float, pitch: float) -> Rays:
    elevation = np.arange(random.uniform(-32, -15), random.uniform(2, 22), pitch)[:, None]
    if random.random() < WHOLE_TURN:
        step *= 1.5
        elevation = elevation[: int(RAYS * step / 360)]
    elevation = elevation + random.normal(0, random.choice([0, 0.1]) * pitch, elevation.shape)
    azimuth = np.arange(0, min(360, RAYS / len(elevation) * step), step)
    return _from_angles(random, elevation, azimuth + random.uniform(0, step, elevation.shape) * random.integers(2))


def spinning(random: np.random.Generator) -> Rays:
    return _raster(random, log_uniform(random, 0.1, 0.5), log_uniform(random, 0.4, 3))


def terrestrial(random: np.random.Generator) -> Rays:
    step = log_uniform(random, 0.12, 0.4)
    return _raster(random, step, step * random.uniform(1, 1.5))


def dome(random: np.random.Generator) -> Rays:
    """A quick look in every direction, as a tripod's preview or a robot's nodding scanner takes."""
    step = log_uniform(random, 1.1, 2)
    elevation = np.arange(random.uniform(-65, -40), 90, step)[:, None]
    return _from_angles(random, elevation, np.arange(0, 360, step * log_uniform(random, 1, 2)))


def solid_state(random: np.random.Generator) -> Rays:
    """The rosette of two turning prisms."""
    phase = np.arange(RAYS) * log_uniform(random, 0.003, 0.015)
    way = random.uniform(9, 18) * (np.exp(1j * phase) + np.exp(-1j * random.uniform(0.55, 0.8) * phase))
    return _from_angles(random, way.imag - random.uniform(0, 15), way.real)


def aerial(random: np.random.Generator) -> Rays:
    """Parallel or zigzag lines, in one flight or two."""
    step, flights = log_uniform(random, 0.05, 0.7), []
    for _ in range(random.integers(1, 3)):
        pitch = step * log_uniform(random, 1, 7)
        along, line = np.meshgrid(np.arange(-110, 110.0), np.arange(-30, 30.0))
        along += random.random((60, 1)) * (random.random() < 0.85)
        line += random.choice([0, 1 / 250]) * along * (-1) ** line + random.normal(0, 0.2 * step / pitch, (60, 1))
        targets = np.c_[along.ravel() * step, line.ravel() * pitch, 0 * line.ravel()]
        origins = targets * [0, 1, 0] + [random.uniform(-60, 60), 0, 150]
        flights.append(np.stack([origins, unit(targets - origins)]) @ yaw(random.uniform(0, 7)))
    origins, directions = np.concatenate(flights, 1)
    return origins, directions


def measure(scene: Scene, random: np.random.Generator, origins: np.ndarray, directions: np.ndarray) -> Scan:
    """A laser's returns, with noise, each laser's own bias, dust and dropouts."""
    ranges, faces = scene.cast(origins, directions)
    count, sigma = len(ranges), log_uniform(random, 0.002, 0.025)
    cosine = np.abs((scene.normals(faces) * directions).sum(1)).clip(0.15)
    tufts = gaussian_filter(random.normal(size=count), random.uniform(0.3, 3))
    ranges += sigma * random.normal(size=count) + scene.roughness[faces] / cosine * tufts / tufts.std()
    ranges += 0.5 * sigma * random.normal(size=count // 900 + 1).repeat(900)[:count]
    ranges *= np.where(random.random(count) < random.choice([0, 0.002]), random.uniform(0.3, 1.1, count), 1)
    returned = (ranges > 0.2) & (ranges < origins[..., 2].max() + 90)
    returned &= random.random(count) > scene.loss[faces] + log_uniform(random, 0.002, 0.12)
    noise = np.hypot(sigma, 0.6 * scene.roughness[faces])
    return _scan(scene, random, origins, directions, np.where(returned, ranges, np.nan), faces, noise)


def depth_frame(scene: Scene, random: np.random.Generator) -> Scan:
    """A camera that triangulates: its disparity comes in steps, and at silhouettes some pixels fly."""
    width, height, pixel = 150, 110, log_uniform(random, 0.002, 0.008)
    u, v = np.meshgrid((np.arange(width) - width / 2) * pixel, (np.arange(height) - height / 2) * pixel)
    camera = np.stack([np.ones_like(u), u, v], -1).reshape(-1, 3)
    directions = Rotation.from_euler("yz", [random.uniform(0, 0.4), random.uniform(0, 7)]).apply(unit(camera))
    origin, stretch = np.array([0, 0, random.uniform(0.8, 2)]), np.linalg.norm(camera, axis=1)
    ranges, faces = scene.cast(origin, directions)
    disparity = stretch / np.where(scene.loss[faces] < 1, ranges, np.inf)
    flying = (random.random(len(ranges)) < random.choice([0, 0.5])) * random.random(len(ranges))
    step = np.quantile(disparity, 0.7) * pixel * log_uniform(random, 0.2, 6) + 1e-9
    measured = disparity + flying * (np.roll(disparity, 1) - disparity)
    measured += step * gaussian_filter(random.normal(size=(height, width)), 1.5).ravel()
    measured = np.where(disparity > np.quantile(disparity, 0.7) / 3 + step, np.rint(measured / step) * step, np.nan)
    with np.errstate(all="ignore"):
        return _scan(scene, random, origin, directions, stretch / measured, faces, 0.4 * step / disparity**2)


def _scan(
    scene: Scene,
    random: np.random.Generator,
    origins: np.ndarray,
    directions: np.ndarray,
    ranges: np.ndarray,
    faces: np.ndarray,
    noise: np.ndarray,
) -> Scan:
    is_known = origins.ndim == 1 and random.random() < KNOWN_SENSOR
    sensor = origins + random.normal(0, random.choice([0, 0, 0.1]), 3) if is_known else None
    points = origins + ranges[:, None] * directions
    return Scan(scene, points, faces, noise, np.broadcast_to(origins, points.shape), sensor).select(np.isfinite(ranges))
