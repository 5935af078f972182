"""Coverage: the cells of a scene that a sensor's rays have passed over."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats, Ints, Mask, inlined, kernel
from dejanav.core.types.body import Camera, Laser
from dejanav.sim.free_space import FreeSpace
from dejanav.sim.render.laser import fan

#: In cells: the widest gap between two rays, and the step along one. Together they miss no cell.
GAP, STEP = 0.5, 0.7
#: Rays are followed in blocks of this many rays by as many steps. A block lies within `HALO` cells
#: of its middle, so it is skipped where all cells that near have been seen.
BLOCK, HALO = 5, 2
_ALL_AROUND = (2 * HALO + 1) ** 2
#: The most looks that wait: more than an episode has by default, and about 3 MB.
MAX_PENDING = 2**14


class FieldOfView(NamedTuple):
    """A level sector of `span` radians, leftward from `edge`, which is in the body frame."""

    edge: Pose
    #: In meters: above the robot's foot, and the sector's radius.
    height: float
    span: float
    limit: float

    @staticmethod
    def of(sensor: Camera | Laser) -> "FieldOfView":
        """That of a sensor."""
        if isinstance(sensor, Camera):
            right, span, limit = -sensor.fov / 2, sensor.fov, sensor.max_depth
        else:
            right, limit = sensor.first_angle, sensor.max_range
            closed = math.isclose(sensor.spacing * sensor.beams, math.tau)
            span = math.tau if closed else sensor.spacing * (sensor.beams - 1)
        mount = sensor.mount
        return FieldOfView(Pose(mount.x, mount.y, mount.yaw + right), mount.z, span, limit)


class Coverage:
    """Looks are ray-cast only when `seen` or `share` is read, as training seldom does.

    `reachable` gives the cells that count, in a layer for each storey.
    """

    def __init__(self, free_space: FreeSpace, reachable: Callable[[], Mask]) -> None:
        self._free_space, self._reachable = free_space, reachable
        self._pending: list[tuple[Pose, float, FieldOfView]] = []
        self._count = 0
        self._last: tuple[Pose, float, float, float] | None = None

    @property
    def seen(self) -> Mask:
        """For each storey, the cells that have been seen."""
        self._catch_up()
        return self._layers[0]

    @property
    def share(self) -> float:
        """The share of the reachable cells that has been seen."""
        self._catch_up()
        return self._count / self._total

    def look(self, pose: Pose, z: float, view: FieldOfView) -> None:
        """Count as seen what a robot has in view, at a pose on a floor of some height."""
        self._pending.append((pose, z, view))
        if len(self._pending) > MAX_PENDING:
            self._catch_up()

    def _catch_up(self) -> None:
        free_space = self._free_space
        (left, bottom), size = free_space.grid.origin, free_space.grid.resolution
        looks, self._pending = self._pending, []
        for pose, floor, (edge, height, span, limit) in looks:
            sensor, z = pose.compose(edge), floor + height
            # A sensor that sees all around shows nothing new as the robot turns.
            sensor = Pose(sensor.x, sensor.y) if span == math.tau else sensor
            if (look := (sensor, z, span, limit)) == self._last:
                continue
            self._last, gaps = look, math.ceil(span * limit / size / GAP)
            ranges = fan(free_space.outline_at(z, join=True), sensor, span / gaps, gaps + 1, limit)
            eye = (sensor.x - left) / size, (sensor.y - bottom) / size, float(sensor.yaw)
            storey = free_space.scene.storey_at(z)
            self._count += _paint(*self._layers, storey, *eye, span / gaps, ranges, limit, size)

    @cached_property
    def _layers(self) -> tuple[Mask, Ints, Mask]:
        """What has been seen, how many seen cells are within `HALO` of each, and what counts."""
        reachable = self._reachable()
        return np.zeros_like(reachable), np.zeros(reachable.shape, dtype=np.uint8), reachable

    @cached_property
    def _total(self) -> int:
        return max(int(np.count_nonzero(self._layers[2])), 1)


@kernel
def _paint(
    seen: Mask,
    around: Ints,
    reachable: Mask,
    storey: int,
    x: float,
    y: float,
    yaw: float,
    spacing: float,
    ranges: Floats,
    limit: float,
    size: float,
) -> int:
    # Returns how many reachable cells are seen for the first time.
    rows, columns = np.uint64(seen.shape[1]), np.uint64(seen.shape[2])
    layer, gained = np.uint64(storey), 0
    way = complex(math.cos(yaw), math.sin(yaw))
    turn = complex(math.cos(spacing), math.sin(spacing))
    ways, steps = np.empty(BLOCK, dtype=np.complex128), np.empty(BLOCK, dtype=np.int64)
    for first in range(0, len(ranges), BLOCK):
        longest = 0
        for k in range(BLOCK):
            ways[k], way = way, way * turn
            there = first + k < len(ranges)
            steps[k] = int(min(ranges[first + k], limit) / size / STEP) + 1 if there else 0
            longest = max(longest, steps[k])
        for start in range(0, longest, BLOCK):
            row, column = _cell(x, y, ways[BLOCK // 2], start + BLOCK // 2)
            if row < rows and column < columns and around[layer, row, column] == _ALL_AROUND:
                continue
            for k in range(BLOCK):
                for step in range(start, min(start + BLOCK, steps[k])):
                    row, column = _cell(x, y, ways[k], step)
                    if row < rows and column < columns and not seen[layer, row, column]:
                        seen[layer, row, column] = True
                        gained += reachable[layer, row, column]
                        _count_around(around, storey, int(np.int64(row)), int(np.int64(column)))
    return gained


@inlined
def _count_around(around: Ints, storey: int, row: int, column: int) -> None:
    for i in range(max(row - HALO, 0), min(row + HALO + 1, around.shape[1])):
        for j in range(max(column - HALO, 0), min(column + HALO + 1, around.shape[2])):
            around[storey, i, j] += 1


@inlined
def _cell(x: float, y: float, way: complex, step: int) -> tuple[np.uint64, np.uint64]:
    # Unsigned, so that a negative row or column is too large.
    row, column = math.floor(y + way.imag * step * STEP), math.floor(x + way.real * step * STEP)
    return np.uint64(row), np.uint64(column)
