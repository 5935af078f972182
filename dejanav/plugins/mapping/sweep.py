"""One reading of a depth camera or a laser, reduced to what an occupancy grid needs."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from dejanav import Body, Camera, Floats, Ints, Laser, Pose, kernel, projection

#: In `Sweep.clear`, a spot that the sensor did not see.
UNSEEN = 255
#: The length of one step of `Sweep.clear`, in meters.
STEP = 0.04
#: A surface seen above the robot both below and above this height is taken to reach the floor.
WALL_LEVEL = 1.5
#: Above this height are ceilings and lintels, which say nothing of what stands under them.
OVERHEAD = 1.9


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

    @cached_property
    def rim(self) -> Floats:
        """The outline of what was seen, as points like `hits`, starting at the sensor."""
        unseen = (self.clear[:, ::-1] != UNSEEN).argmax(axis=1)
        lengths = np.where(self.clear[:, 0] == UNSEEN, 0, self.clear.shape[1] - unseen) * STEP
        edges = np.repeat(np.arange(len(lengths) + 1), 2)[1:-1] * self.spacing
        ends = np.append(0, np.repeat(lengths, 2) * np.exp(1j * edges))
        return self.origin.apply(np.column_stack([ends.real, ends.imag, np.zeros(len(ends))]))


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
    steps = math.ceil(camera.max_depth * fan.widest / STEP) + 1
    bins = np.zeros((fan.count, steps), dtype=np.int32)
    table = np.empty((depth.size + 1, 5))
    reach, lowest = np.zeros(fan.count), np.full(fan.count, np.inf)
    heights = np.array([camera.mount.z, body.ground_clearance, body.height])
    pixels = np.ascontiguousarray(depth).ravel()
    used = _bin_pixels(
        pixels, camera.max_depth, heights, fan.rays, fan.sector, bins, table, reach, lowest
    )
    clear = np.empty(bins.shape, dtype=np.uint8)
    _cast_shadows(bins, table, reach, lowest, heights, clear)
    points = table[1:used, :3] + (camera.mount.x, camera.mount.y, 0)
    kinds = table[1:used, 3]
    hits, backdrop = points[kinds < np.inf], points[kinds == np.inf]
    origin = Pose(camera.mount.x, camera.mount.y, fan.first)
    return Sweep(
        origin,
        fan.spacing,
        clear,
        hits,
        backdrop[backdrop[:, 2] >= WALL_LEVEL],
        camera.mount.z,
        fan.rise,
    )


@dataclass(frozen=True)
class _Fan:
    """A camera's pixels by sector; `rays` are x, y and level length at depth 1, and slope."""

    first: float
    spacing: float
    count: int
    sector: Ints
    rays: Floats
    widest: float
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
    table = np.dstack([rays[..., :2], spread, rays[..., 2] / spread]).reshape(-1, 4)
    return _Fan(first + camera.mount.yaw, spacing, count, sector, table, spread.max(), rise)


@kernel
def _bin_pixels(
    depth: Floats,
    max_depth: float,
    heights: Floats,
    rays: Floats,
    sectors: Ints,
    bins: Ints,
    table: Floats,
    reach: Floats,
    lowest: Floats,
) -> int:
    # Each bin with a surface in it gets a row of `table`: x, y, top, distance and steepest shadow.
    # The distance is inf for a surface only above the robot, and NaN for one far above it.
    eye, ground, roof, used = heights[0], heights[1], heights[2], 1
    for pixel in range(len(depth)):
        value, sector, slope = float(depth[pixel]), sectors[pixel], rays[pixel, 3]
        if not (value == np.inf or 0.02 < value <= max_depth):
            continue
        distance = min(value, max_depth) * rays[pixel, 2]
        z = eye + slope * distance
        lowest[sector] = min(lowest[sector], slope)
        if z <= roof + 0.1:
            reach[sector] = max(reach[sector], distance)
        if value == np.inf or not ground <= z <= max(roof, OVERHEAD):
            continue
        step = int(distance / STEP)
        row = bins[sector, step]
        if row == 0:
            row = bins[sector, step] = used
            used += 1
            table[row, 0] = table[row, 1] = table[row, 2] = 0.0
            table[row, 3], table[row, 4] = np.nan, -np.inf
        table[row, 2] = max(table[row, 2], z)
        if z <= roof + 0.1:
            table[row, 4] = max(table[row, 4], slope)
        # Of the points in one bin, the nearest is kept.
        rank = distance if z <= roof else np.inf
        if z < WALL_LEVEL + (z <= roof) * roof and not table[row, 3] <= rank:
            table[row, 0], table[row, 1] = rays[pixel, 0] * value, rays[pixel, 1] * value
            table[row, 3] = rank
    return used


@kernel
def _cast_shadows(
    bins: Ints, table: Floats, reach: Floats, lowest: Floats, heights: Floats, clear: Ints
) -> None:
    eye, roof = heights[0], heights[2]
    for sector in range(bins.shape[0]):
        slope, shaded = lowest[sector], False
        for step in range(bins.shape[1]):
            distance, row = (step + 0.5) * STEP, bins[sector, step]
            if row and table[row, 4] > -np.inf:
                slope, shaded = max(slope, table[row, 4]), True
            level = max(eye + slope * distance, 0.0)
            # Over an obstacle, a ray has to get well down before it says anything of the floor.
            if distance > reach[sector] or (shaded and level > 0.55 * min(eye, roof)):
                clear[sector, step] = UNSEEN
            else:
                clear[sector, step] = min(int(level * 100) + 4, UNSEEN - 1)
                if row and table[row, 3] == np.inf:
                    table[row, 3] = np.nan  # It hangs over open floor.
