"""A laser scan or a depth image as 2D surface points with normals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dejanav import Body, Camera, Floats, Laser, Mask, Observation, Pose, projection

#: Points closer together than this, in meters, add nothing.
SPACING = 0.06
MAX_RANGE = 30.0

Complex = NDArray[np.complex128]


@dataclass(frozen=True)
class Scan:
    """Points and unit normals (toward the sensor) as complex numbers, and each point's error."""

    points: Complex
    normals: Complex
    sigmas: Floats

    def __len__(self) -> int:
        return len(self.points)

    def moved(self, pose: Pose) -> "Scan":
        """This scan, taken at `pose`, in the parent frame."""
        turn = np.exp(1j * pose.yaw)
        return Scan(self.points * turn + complex(pose.x, pose.y), self.normals * turn, self.sigmas)

    def thinned(self, spacing: float = SPACING) -> "Scan":
        """The most accurate point in each square, for each way that it may face."""
        order = np.argsort(self.sigmas, kind="stable")
        points, facing = self.points[order] / spacing, np.rint(np.angle(self.normals[order]) / 1.57)
        keys = (np.floor(points.real) * 2**20 + np.floor(points.imag)) * 4 + facing % 4
        keep = order[np.unique(keys, return_index=True)[1]]
        return Scan(self.points[keep], self.normals[keep], self.sigmas[keep])


def joined(scans: list[Scan]) -> Scan:
    """Scans of one frame as one. Of equally accurate points, the earlier is kept."""
    parts = zip(*((scan.points, scan.normals, scan.sigmas) for scan in scans), strict=True)
    return Scan(*map(np.concatenate, parts)).thinned()


def scan_of(observation: Observation, body: Body) -> Scan | None:
    """From the laser if there is one, and else from depth."""
    if observation.ranges is not None and body.laser:
        return _from_laser(observation.ranges, body.laser)
    if observation.depth is not None and body.camera:
        return _from_depth(observation.depth, body.camera)
    return None


def _from_laser(ranges: Floats, laser: Laser) -> Scan:
    valid = (ranges >= max(laser.min_range, 0.05)) & (ranges <= min(laser.max_range, MAX_RANGE))
    distances = np.where(valid, ranges, 0).astype(np.float64)
    offsets = (distances * np.exp(1j * laser.angles()))[None]
    # A point with no line through it, such as a chair's leg, faces the sensor.
    normals, sigmas = -offsets / np.maximum(distances, 1e-9), 0.1 + 0 * distances[None]
    for width in (3, 7):
        found, straight = _line_normals(offsets, valid[None], width, 0.01 + 0.02 * (width > 3))
        normals, sigmas = np.where(straight, found, normals), np.where(straight, 0.03, sigmas)
    points = offsets[0, valid] + complex(laser.mount.x, laser.mount.y)
    return Scan(points, normals[0, valid], sigmas[0, valid] + 0.002 * distances[valid]).thinned()


def _from_depth(depth: Floats, camera: Camera) -> Scan:
    """Upright surfaces, cut by several rows of the image."""
    optics, skip = projection(camera), max(camera.width // 160, 1)
    rows = (np.array([0.15, 0.3, 0.42, 0.52, 0.6, 0.7, 0.85]) * camera.height).astype(int)
    gap = max(camera.height // 40, 1)
    trios = np.clip(rows + np.array([[0], [-gap], [gap]]), 0, camera.height - 1)
    values = depth[trios][..., ::skip]
    valid = optics.valid(values)
    points = optics.rays[trios][:, :, ::skip] * np.where(valid, values, 0)[..., None]
    flat = points[..., 0] + 1j * points[..., 1]
    heights = points[0, ..., 2] + camera.mount.z
    upright = np.abs(flat[1] - flat[2]) < 0.4 * np.abs(points[1, ..., 2] - points[2, ..., 2])
    valid = valid.all(axis=0) & upright & (heights > 0.08) & (heights < 2.0)
    offsets = flat.mean(axis=0)
    sigmas = 0.005 + 0.001 * np.abs(offsets) ** 2
    normals, valid = _line_normals(offsets, valid, 9, 0.002 + 0.0017 * np.abs(offsets) ** 2)
    origin = complex(camera.mount.x, camera.mount.y)
    return Scan(offsets[valid] + origin, normals[valid], sigmas[valid]).thinned()


def _line_normals(
    offsets: Complex,
    valid: Mask,
    width: int,
    tolerance: Floats | float,
) -> tuple[Complex, Mask]:
    """The normal of a line fitted around each point of each row, and whether the line fits."""

    def mean(values: Complex | Floats) -> Complex:
        return np.asarray(ndimage.uniform_filter1d(values, width, mode="constant"))

    center = mean(offsets)
    elongation = mean(offsets**2) - center**2
    scatter = mean(np.abs(offsets) ** 2) - np.abs(center) ** 2
    across = np.sqrt(np.maximum(scatter - np.abs(elongation), 0) / 2)
    normals = 1j * np.exp(0.5j * np.angle(elongation))
    facing = (normals * offsets.conj()).real / np.maximum(np.abs(offsets), 1e-9)
    # A line that runs along the ray is a jump in range, not a surface.
    fits = (mean(valid * 1.0).real > 0.999) & (across <= tolerance) & (np.abs(facing) > 0.15)
    return np.where(facing > 0, -normals, normals), fits & (across**2 < 0.1 * scatter)
