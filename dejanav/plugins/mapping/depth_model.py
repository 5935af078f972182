"""The inverse sensor model of a depth camera."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dejanav import (
    MIN_DEPTH,
    Body,
    Camera,
    Floats,
    Ints,
    Mask,
    Pose,
    kernel,
    on_surfaces,
    projection,
)
from dejanav.plugins.mapping.sweep import BACKDROP, FLOOR, HIT, STEP, SUSPECTED_DROP, UNSEEN, Sweep

#: Heights in meters. A surface above the robot that is seen both below and above `WALL_LEVEL` is
#: taken to reach the floor. Above `OVERHEAD` are ceilings and lintels.
WALL_LEVEL, OVERHEAD = 1.5, 1.9
#: The tilt in radians that calibration leaves. The floor's tolerance grows by this per meter.
RESIDUAL_TILT = 0.006
#: Ground is a drop from this many meters down, which is under half a stair; and this much more for
#: each meter of distance, as a base pitches by about a degree when it brakes.
MIN_DROP, DROP_PER_METER = 0.06, 0.015
#: Rays that pass within this many meters of the floor show that it goes on between two pixels.
FLOOR_GAP = 0.1
#: Ground with a greater slope is a wall.
MAX_SLOPE = 0.5
#: A sector is at least this many radians wide, a cell at 4 m; and the second in pixels, so that no
#: sector is without a column of the image.
MIN_SECTOR, MIN_SECTOR_PIXELS = math.radians(0.75), 1.05
#: Surfaces up to this many meters above the robot still hide the space behind them.
HEADROOM = 0.1
#: Behind an obstacle, a ray shows free space only below this share of the camera's height.
LOW_RAY = 0.55

_FLOOR_SEEN, _DROP_SEEN = 1, 2


def depth_sweep(depth: Floats, camera: Camera, body: Body) -> Sweep:
    """Obstacles, drops and free space. Behind a low obstacle, only the space above it is seen."""
    fan, mount = _fan(camera), camera.mount
    shape = fan.count, math.ceil(camera.max_depth * fan.widest / STEP) + 1
    bins, ground = np.zeros(shape, np.int32), np.zeros(shape, np.uint8)
    lowest, reach = np.full(shape, np.inf, np.float32), np.zeros(fan.count)
    table = np.empty((min(depth.size, bins.size) + 1, 5), dtype=np.float32)
    clearance = max(body.ground_clearance, body.max_step)  # What can be stepped on is floor.
    sizes = np.array([mount.z, clearance, body.height, camera.max_depth, body.radius], np.float32)
    solid = on_surfaces(depth, np.ones(depth.shape, dtype=bool)).ravel()
    depth = _with_wells_deepened(depth, fan, mount.z, body) if body.max_step else depth
    pixels = np.ascontiguousarray(depth).ravel()
    if not np.isfinite(pixels).any():
        pixels = pixels[:0]  # An image with no return at all is a failure, and not a void.
    used = _bin_pixels(
        pixels, solid, sizes, fan.rays, fan.sector, bins, table, ground, lowest, reach
    )
    clear, points = np.empty(shape, dtype=np.uint8), np.empty((used + bins.size, 4))
    _cast_shadows(bins, table, lowest, fan.bottom, reach, sizes, clear)
    count = _list_obstacles(table[1:used], points)
    if ground.max() >= _DROP_SEEN:
        count = _list_drops(ground, bins, fan.first, fan.spacing, sizes, clear, points, count)
    points = points[:count]
    points[:, 0] += mount.x
    points[:, 1] += mount.y
    origin = Pose(mount.x, mount.y, fan.first)
    return Sweep(origin, fan.spacing, reach, reach > 0, clear, points, mount.z, fan.rise)


@dataclass(frozen=True)
class _Fan:
    """A camera's pixels by sector; `rays` holds x, y and level length at depth 1, and slope."""

    first: float
    spacing: float
    count: int
    sector: Ints
    rays: Floats
    widest: float
    #: The slope of the image's upper edge, and by sector that of its lower edge.
    rise: float
    bottom: Floats


def _with_wells_deepened(depth: Floats, fan: _Fan, eye: float, body: Body) -> Floats:
    """Within a step below the floor, only a level surface is floor.

    A wall there is a stairwell's, so its pixels are moved along their rays until they are a drop.
    """
    spread, slope = fan.rays[2:].reshape(2, *depth.shape)
    distance = np.where(np.isfinite(depth), depth, np.nan) * spread
    z = eye + slope * distance
    steep = np.abs(np.gradient(z, axis=0)) > MAX_SLOPE * np.abs(np.gradient(distance, axis=0))
    walls = steep & (z < -MIN_DROP - DROP_PER_METER * distance) & (z > -2 * body.max_step)
    deepened = depth.copy()
    deepened[walls] *= (eye + 2 * body.max_step) / (eye - z[walls])
    return deepened


@lru_cache(maxsize=4)
def _fan(camera: Camera) -> _Fan:
    x, y, z = projection(camera).rays.reshape(-1, 3).T
    bearings = np.angle((x + 1j * y) * np.exp(-1j * camera.mount.yaw))
    spacing = max(MIN_SECTOR, MIN_SECTOR_PIXELS / camera.focal)
    first = float(bearings.min()) - 1e-6
    sector = ((bearings - first) / spacing).astype(np.uint16)
    spread, count = np.maximum(np.hypot(x, y), 1e-6), int(sector.max()) + 1
    slopes, bottom = z / spread, np.full(count, np.inf)
    np.minimum.at(bottom, sector, slopes)
    rise = float(slopes.reshape(camera.height, -1).max(axis=0).min())
    rays = np.array([x, y, spread, slopes], dtype=np.float32)
    return _Fan(first + camera.mount.yaw, spacing, count, sector, rays, spread.max(), rise, bottom)


@kernel
def _bin_pixels(
    depth: Floats,
    solid: Mask,
    sizes: Floats,
    rays: Floats,
    sectors: Ints,
    bins: Ints,
    table: Floats,
    ground: Ints,
    lowest: Floats,
    reach: Floats,
) -> int:
    # Each bin with a surface in it gets a row of `table`: x, y, top, distance and steepest shadow.
    # The distance is inf for a surface only above the robot, and NaN for one far above it.
    # `lowest` gets the least slope of the rays that end in each bin.
    eye, clearance, roof, max_depth, used = sizes[0], sizes[1], sizes[2], sizes[3], 1
    near_roof, ceiling = roof + np.float32(HEADROOM), max(roof, np.float32(OVERHEAD))
    for pixel in range(len(depth)):
        value, sector, slope = depth[pixel], sectors[pixel], rays[3, pixel]
        if not (np.float32(MIN_DEPTH) < value <= max_depth or value == np.inf):
            continue
        distance = min(value, max_depth) * rays[2, pixel]
        z = eye + slope * distance
        if z > ceiling:
            continue
        if z < -max(clearance, np.float32(MIN_DROP)) - np.float32(DROP_PER_METER) * distance:
            ground[sector, np.uint32(eye / -slope * np.float32(1 / STEP))] |= _DROP_SEEN
            continue
        step = np.uint32(distance * np.float32(1 / STEP))
        tolerance = clearance + np.float32(RESIDUAL_TILT) * distance
        if z < (2 * FLOOR_GAP if value > max_depth else -tolerance):
            continue  # It does not show that there is floor.
        lowest[sector, step] = min(lowest[sector, step], slope)
        reach[sector] = max(reach[sector], distance if z <= near_roof else np.float32(0))
        if value > max_depth:
            continue
        if z < tolerance:
            ground[sector, step] |= _FLOOR_SEEN
            continue
        if not solid[pixel]:
            continue
        if bins[sector, step] == 0:
            bins[sector, step] = used
            table[used, 2], table[used, 3], table[used, 4] = 0.0, np.nan, -np.inf
            used += 1
        row = np.uint32(bins[sector, step])
        if z > table[row, 2]:
            table[row, 2] = z
        if z <= near_roof and slope > table[row, 4]:
            table[row, 4] = slope
        # Of the points in one bin, the nearest is kept.
        rank = distance if z <= roof else np.float32(np.inf)
        if not table[row, 3] <= rank and (z <= roof or z < WALL_LEVEL):
            table[row, 0], table[row, 1] = rays[0, pixel] * value, rays[1, pixel] * value
            table[row, 3] = rank
    return used


@kernel
def _cast_shadows(
    bins: Ints,
    table: Floats,
    lowest: Floats,
    bottom: Floats,
    reach: Floats,
    sizes: Floats,
    clear: Ints,
) -> None:
    eye, roof = sizes[0], sizes[2]
    for sector in range(bins.shape[0]):
        passing, shadow = lowest[sector], -np.inf
        for step in range(len(passing) - 2, -1, -1):
            passing[step] = min(passing[step], passing[step + 1])
        clear[sector] = UNSEEN
        for step in range(min(int(reach[sector] / STEP + 0.5), bins.shape[1])):
            distance, row = (step + 0.5) * STEP, bins[sector, step]
            if row:
                shadow = max(shadow, table[row, 4])
            level = max(eye + max(passing[step], shadow) * distance, 0.0)
            if shadow > -np.inf:
                # Over an obstacle, a ray has to get well down before it says anything.
                shown = level <= LOW_RAY * min(eye, roof)
            elif eye + bottom[sector] * distance <= 0:
                # Where the floor is in view, it has to be seen.
                shown, level = level < FLOOR_GAP, 0.0
            else:
                shown = True
            if shown:
                clear[sector, step] = min(int(level * 100) + FLOOR, UNSEEN - 1)
                if row and table[row, 3] == np.inf:
                    table[row, 3] = np.nan  # It hangs over open floor.


@kernel
def _list_obstacles(table: Floats, points: Floats) -> int:
    count = 0
    for row in table:
        if row[3] < np.inf or (row[3] == np.inf and row[2] >= WALL_LEVEL):
            points[count, 0], points[count, 1], points[count, 2] = row[0], row[1], row[2]
            points[count, 3] = HIT if row[3] < np.inf else BACKDROP
            count += 1
    return count


@kernel
def _list_drops(
    ground: Ints,
    bins: Ints,
    first: float,
    spacing: float,
    sizes: Floats,
    clear: Ints,
    points: Floats,
    count: int,
) -> int:
    # A drop is an obstacle where the floor would have been. Its edge lies somewhere after the last
    # floor or obstacle that was seen before it, so all of that stretch is suspected.
    for sector in range(len(ground)):
        angle, edge = first + (sector + 0.5) * spacing, int(sizes[4] / STEP) + 3
        void = False
        for step in range(ground.shape[1]):
            if ground[sector, step] == _DROP_SEEN:
                for k in range(min(edge, step), step + 1):
                    x, y = (k + 0.5) * STEP * math.cos(angle), (k + 0.5) * STEP * math.sin(angle)
                    points[count, 0], points[count, 1], points[count, 2] = x, y, FLOOR / 100
                    points[count, 3] = HIT if k == step else SUSPECTED_DROP
                    clear[sector, k], count = UNSEEN, count + 1
            if ground[sector, step] or bins[sector, step]:
                edge, void = step + 1, ground[sector, step] == _DROP_SEEN
            elif void:
                clear[sector, step] = UNSEEN
    return count
