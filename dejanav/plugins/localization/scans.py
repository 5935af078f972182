"""A laser scan or a depth image as planar surface points with normals, and the space seen free."""

import cmath
import math
from functools import lru_cache

import numpy as np

from dejanav import (
    MIN_DEPTH,
    Camera,
    Complex,
    Floats,
    Ints,
    Laser,
    Scan,
    Velocity,
    deskew,
    kernel,
    projection,
)
from dejanav.plugins.localization.free_space import FreeSpace

#: Returns beyond this many meters are too sparse to match.
MAX_RANGE = 30.0
#: A laser's error at zero range, in meters, and per meter: about that of an RPLIDAR or a SICK LMS.
LASER_SIGMA = 0.015, 0.002
#: A depth camera's error at zero range, in meters, and per square meter: about that of a Kinect.
DEPTH_SIGMA = 0.003, 0.001
#: Neighbors are sought until this many in a row are too far: those are surfaces at other heights.
MAX_MISSES = 6
#: A line is fitted to the points within this many meters, plus this many beams' spacing.
LINE_RADIUS, LINE_BEAMS = 0.1, 5
#: Points make a line only if at most this share of their variance is across it.
MAX_THICKNESS = 0.1
#: A line whose normal has a smaller cosine with the ray is a jump in range, and no surface.
MIN_INCIDENCE = 0.15
#: A depth image is resampled to at most this many upright columns and this many rows.
COLUMNS, ROWS = 160, 48
#: Between these heights, in meters, a pixel is neither floor nor ceiling.
MIN_HEIGHT, MAX_HEIGHT = 0.1, 2.0
#: An upright surface spans this many rows, and leans by no more than this slope.
MIN_ROWS, MAX_LEAN = 3, 0.3


def from_laser(
    ranges: Floats, laser: Laser, velocity: Velocity | None, radius: float
) -> tuple[Scan, FreeSpace]:
    """A de-skewed scan, without the returns from within the robot's own `radius`."""
    origins, directions = deskew(laser, velocity)
    valid = (ranges > laser.min_range) & (ranges <= min(laser.max_range, MAX_RANGE))
    points = origins[valid] + ranges[valid] * directions[valid]
    eye = complex(laser.mount.x, laser.mount.y)
    offsets = points[np.abs(points) > radius] - eye
    sigmas = LASER_SIGMA[0] + LASER_SIGMA[1] * np.abs(offsets)
    return _surfaces(offsets, sigmas, laser.spacing, eye), FreeSpace(eye, offsets)


def from_depth(depth: Floats, camera: Camera) -> tuple[Scan, FreeSpace]:
    """The upright surfaces in a depth image, each averaged over its height (stixels)."""
    mount = camera.mount
    if mount.yaw:  # A camera that pans keeps its columns.
        camera = camera.model_copy(update={"mount": mount.model_copy(update={"yaw": 0.0})})
    pixels, rays, spacing = _upright_columns(camera)
    offsets, ends = np.empty(pixels.size, np.complex128), np.zeros(len(pixels), np.complex128)
    count = _stixels(depth.ravel(), pixels, rays, mount.z, camera.max_depth, spacing, offsets, ends)
    eye, turn = complex(mount.x, mount.y), cmath.rect(1, mount.yaw)
    offsets = offsets[:count] * turn
    sigmas = DEPTH_SIGMA[0] + DEPTH_SIGMA[1] * (offsets.real**2 + offsets.imag**2)
    return _surfaces(offsets, sigmas, spacing, eye), FreeSpace(eye, ends * turn)


def _surfaces(offsets: Complex, sigmas: Floats, spacing: float, eye: complex) -> Scan:
    """Thinned points with normals, from offsets that are in order of their bearing."""
    points, normals = np.zeros((2, len(offsets)), dtype=np.complex128)
    _fit_lines(offsets, sigmas, spacing, points, normals)
    return Scan(points + eye, normals, sigmas)[normals != 0].thinned()


@lru_cache(maxsize=4)
def _upright_columns(camera: Camera) -> tuple[Ints, Floats, float]:
    """The image as a level camera would have it, however this one is rolled or pitched.

    Returns, by column and from the bottom up, each pixel's index (-1 outside the image) and its
    ray; and the angle between columns.
    """
    optics = projection(camera)
    border = np.vstack([*optics.rays[[0, -1]], *optics.rays.swapaxes(0, 1)[[0, -1]]])
    bearings = np.arctan2(border[:, 1], border[:, 0])
    elevations = np.arctan2(border[:, 2], np.hypot(border[:, 0], border[:, 1]))
    count = min(COLUMNS, math.ceil(np.ptp(bearings) * camera.focal))
    bearings = np.linspace(bearings.min(), bearings.max(), count)[:, None]
    slopes = np.tan(np.linspace(elevations.min(), elevations.max(), min(ROWS, camera.height)))
    wanted = np.stack(np.broadcast_arrays(np.cos(bearings), np.sin(bearings), slopes), axis=-1)
    column, row, along = optics.pixels(wanted.reshape(-1, 3) + optics.position).T
    column, row = np.rint(column), np.rint(row)
    inside = (along > 0) & (column >= 0) & (column < camera.width) & (row >= 0)
    pixels = np.where(inside & (row < camera.height), row * camera.width + column, -1)
    pixels = pixels.astype(np.int32).reshape(count, -1)
    rays = optics.rays.reshape(-1, 3)[pixels].astype(np.float32)
    return pixels, rays, float(np.ptp(bearings)) / count


@kernel
def _stixels(
    depths: Floats,
    pixels: Ints,
    rays: Floats,
    height: float,
    max_depth: float,
    spacing: float,
    offsets: Complex,
    ends: Complex,
) -> int:
    # Each column is cut into runs of equal range. `ends` gets its nearest obstacle, or else the
    # furthest floor.
    count, rows = 0, pixels.shape[1]
    for column in range(len(pixels)):
        run, total, nearest = 0, 0j, np.inf
        base = top = bottom = last = tolerance = 0.0
        for row in range(rows + 1):
            x = y = z = distance = 0.0
            if row < rows:
                depth = depths[pixels[column, row]]
                if pixels[column, row] < 0 or not MIN_DEPTH < depth <= max_depth:
                    continue
                x, y = rays[column, row, 0] * depth, rays[column, row, 1] * depth
                z, distance = height + rays[column, row, 2] * depth, math.sqrt(x * x + y * y)
                if z < MIN_HEIGHT and nearest == np.inf:
                    ends[column] = complex(x, y)
                if not MIN_HEIGHT <= z <= MAX_HEIGHT:
                    continue
                if distance < nearest:
                    nearest, ends[column] = distance, complex(x, y)
            if run and abs(distance - base) > tolerance:
                if run >= MIN_ROWS and abs(last - base) < MAX_LEAN * (top - bottom):
                    offsets[count], count = total * (1 / run), count + 1
                run, total = 0, 0j
            if not run:
                base, bottom = distance, z
                tolerance = 4 * (DEPTH_SIGMA[0] + DEPTH_SIGMA[1] * base**2) + spacing * base
            run, total, top, last = run + 1, total + complex(x, y), z, distance
    return count


@kernel
def _fit_lines(
    offsets: Complex, sigmas: Floats, spacing: float, points: Complex, normals: Complex
) -> None:
    # Puts each point on the line through its neighbors, tried at two scales. A point with no line
    # gets no normal: any guess at one would hold the robot back in a corridor.
    for k in range(len(offsets)):
        point = offsets[k]
        distance = math.sqrt(point.real**2 + point.imag**2)
        widest = LINE_RADIUS + LINE_BEAMS * spacing * distance
        for radius in (widest, widest / 2):
            count, center, squares, scatter = 0, 0j, 0j, 0.0
            for way in (1, -1):
                j, misses = k + min(way, 0), 0
                while 0 <= j < len(offsets) and misses < MAX_MISSES:
                    step = offsets[j] - point
                    square, j, misses = step.real**2 + step.imag**2, j + way, misses + 1
                    if square < radius**2:
                        count, center, squares = count + 1, center + step, squares + step * step
                        scatter, misses = scatter + square, 0
            center *= 1 / count
            elongation = squares * (1 / count) - center * center
            scatter = scatter / count - center.real**2 - center.imag**2
            length = math.sqrt(elongation.real**2 + elongation.imag**2)
            across = max(scatter - length, 0) / 2
            if count < 3 or across > sigmas[k] ** 2 or across >= MAX_THICKNESS * scatter:
                continue
            # The line's direction is the square root of the elongation.
            along = elongation + length if elongation.real > 0 else 1j * (length - elongation)
            normal = 1j * along * (1 / math.sqrt(along.real**2 + along.imag**2))
            facing = (normal * point.conjugate()).real
            if abs(facing) > MIN_INCIDENCE * distance:
                points[k] = point + normal * (center * normal.conjugate()).real
                normals[k] = -normal if facing > 0 else normal
                break
