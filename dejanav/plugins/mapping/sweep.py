"""One reading of a depth camera or a laser, reduced to what an occupancy grid needs."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dejanav import Body, Camera, Floats, Ints, Laser, Mask, Pose, kernel, projection

#: In `Sweep.clear`, a spot that the sensor did not see.
UNSEEN = 255
#: The length of one step of `Sweep.clear`, in meters.
STEP = 0.04
#: A surface seen above the robot both below and above this height is taken to reach the floor.
WALL_LEVEL = 1.5


@dataclass(frozen=True)
class Sweep:
    """Obstacles and free space around a sensor, in the body's frame."""

    #: The sensor's position, heading along the edge of the first sector.
    origin: Pose
    spacing: float
    #: By sector and range step: the height in centimeters above which the spot is empty.
    clear: Ints
    #: Obstacles in the robot's way: x, y and the height of their top.
    hits: Floats
    #: The same for surfaces that rise from behind an obstacle, such as a wall behind a sofa.
    backdrop: Floats
    #: The highest ray starts at `level` and rises by `rise` per meter.
    level: float
    rise: float


def laser_sweep(ranges: Floats, laser: Laser) -> Sweep:
    """A beam shows only its own level, so what it hits is recorded as that high."""
    mount = laser.mount
    hit = (ranges >= max(laser.min_range, 1e-3)) & (ranges <= laser.max_range)
    lengths = np.where(hit, ranges, np.where(np.isposinf(ranges), laser.max_range, 0.0))
    steps = (np.arange(math.ceil(lengths.max() / STEP) + 1) + 0.5) * STEP
    level = min(round(mount.z * 100), UNSEEN - 1)
    angles = laser.angles()[hit]
    hits = np.column_stack(
        [
            mount.x + ranges[hit] * np.cos(angles),
            mount.y + ranges[hit] * np.sin(angles),
            np.full(len(angles), level / 100),
        ]
    )
    return Sweep(
        origin=Pose(mount.x, mount.y, mount.yaw + laser.first_angle - laser.spacing / 2),
        spacing=laser.spacing,
        clear=np.where(steps < lengths[:, None], np.uint8(level), np.uint8(UNSEEN)),
        hits=hits,
        backdrop=np.empty((0, 3)),
        level=math.inf,
        rise=0.0,
    )


def depth_sweep(depth: Floats, camera: Camera, body: Body) -> Sweep:
    """Each obstacle casts a shadow: behind a low one, only the space above it is seen."""
    fan = _fan(camera)
    steps = math.ceil(camera.max_depth * float(fan.spread.max()) / STEP) + 1
    shadow = np.full((fan.count, steps), -np.inf)
    tops = np.zeros((fan.count, steps))
    hits = np.full((fan.count, steps, 3), np.nan)
    reach, lowest = np.zeros(fan.count), np.full(fan.count, np.inf)
    heights = np.array([camera.mount.z, body.ground_clearance, body.height])
    _bin_pixels(
        *(np.ascontiguousarray(depth).ravel(), camera.max_depth, heights),
        *(projection(camera).rays.reshape(-1, 3), fan.sector, fan.spread),
        *(shadow, tops, hits, reach, lowest),
    )
    clear = np.empty(shadow.shape, dtype=np.uint8)
    _cast_shadows(shadow, reach, lowest, heights, clear)

    def points(bins: Mask) -> Floats:
        return np.column_stack([hits[bins][:, :2] + (camera.mount.x, camera.mount.y), tops[bins]])

    found = hits[..., 2] < np.inf
    hidden = (clear == UNSEEN) & (hits[..., 2] == np.inf) & (tops >= WALL_LEVEL)
    origin = Pose(camera.mount.x, camera.mount.y, fan.first)
    return Sweep(
        origin, fan.spacing, clear, points(found), points(hidden), camera.mount.z, fan.rise
    )


@dataclass(frozen=True)
class _Fan:
    """A camera's pixels by sector; `spread` is each ray's level length at depth 1."""

    first: float
    spacing: float
    count: int
    sector: Ints
    spread: Floats
    rise: float


@lru_cache(maxsize=4)
def _fan(camera: Camera) -> _Fan:
    rays = projection(camera).rays
    bearings = np.angle((rays[..., 0] + 1j * rays[..., 1]) * np.exp(-1j * camera.mount.yaw))
    spacing = max(math.radians(0.75), 1.05 / camera.focal)
    first = float(bearings.min()) - 1e-6
    sector = ((bearings - first) / spacing).astype(np.int32).ravel()
    spread = np.maximum(np.hypot(rays[..., 0], rays[..., 1]), 1e-6)
    rise = float((rays[..., 2] / spread).max(axis=0).min())
    count = int(sector.max()) + 1
    return _Fan(first + camera.mount.yaw, spacing, count, sector, spread.ravel(), rise)


@kernel
def _bin_pixels(
    depth: Floats,
    max_depth: float,
    heights: Floats,
    rays: Floats,
    sectors: Ints,
    spread: Floats,
    shadow: Floats,
    tops: Floats,
    hits: Floats,
    reach: Floats,
    lowest: Floats,
) -> None:
    eye, ground, roof = heights[0], heights[1], heights[2]
    for pixel in range(len(depth)):
        value, sector = float(depth[pixel]), sectors[pixel]
        slope = rays[pixel, 2] / spread[pixel]
        if not (value == np.inf or 0.02 < value <= max_depth):
            continue
        distance = min(value, max_depth) * spread[pixel]
        z = eye + slope * distance
        lowest[sector] = min(lowest[sector], slope)
        if z <= roof + 0.1:
            reach[sector] = max(reach[sector], distance)
        if value == np.inf or z < ground:
            continue
        step = int(distance / STEP)
        tops[sector, step] = max(tops[sector, step], z)
        if z <= roof + 0.1:
            shadow[sector, step] = max(shadow[sector, step], slope)
        # Of the points in one bin, the nearest is kept.
        if z <= roof and not hits[sector, step, 2] <= distance:
            hits[sector, step, 0] = rays[pixel, 0] * value
            hits[sector, step, 1] = rays[pixel, 1] * value
            hits[sector, step, 2] = distance
        elif roof < z < WALL_LEVEL and not hits[sector, step, 2] < np.inf:
            hits[sector, step, 0] = rays[pixel, 0] * value
            hits[sector, step, 1] = rays[pixel, 1] * value
            hits[sector, step, 2] = np.inf


@kernel
def _cast_shadows(
    shadow: Floats, reach: Floats, lowest: Floats, heights: Floats, clear: Ints
) -> None:
    eye, roof = heights[0], heights[2]
    for sector in range(shadow.shape[0]):
        slope, shaded = lowest[sector], False
        for step in range(shadow.shape[1]):
            distance = (step + 0.5) * STEP
            if shadow[sector, step] > -np.inf:
                slope, shaded = max(slope, shadow[sector, step]), True
            level = max(eye + slope * distance, 0.0)
            # Over an obstacle, a ray has to get well down before it says anything of the floor.
            if distance > reach[sector] or (shaded and level > 0.55 * min(eye, roof)):
                clear[sector, step] = UNSEEN
            else:
                clear[sector, step] = min(int(level * 100) + 4, UNSEEN - 1)
