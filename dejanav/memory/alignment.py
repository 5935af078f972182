"""Finding the pose at which a set of obstacle points fits a map."""

import math
from functools import cached_property

import numpy as np

from dejanav.core.arrays import Floats, Ints, kernel
from dejanav.core.geometry import Pose
from dejanav.core.grid import Grid
from dejanav.core.world import World
from dejanav.memory.descriptors import in_front

#: The coarse search tries this many headings, and positions this many cells of this size around.
HEADINGS, SHIFTS, CELL = 90, 4, 0.15


class Chart:
    """A map, with what aligning and comparing need of it."""

    def __init__(self, world: World) -> None:
        self.whole, self.grid = world, world.grid
        #: Without the objects that were rejected, which are no landmarks.
        self.world = world.replace(objects=world.believed)

    @cached_property
    def surface(self) -> Floats:
        """Obstacle points about 10 cm apart: x, y and the top's height in centimeters."""
        grid = self.grid
        free = np.pad(grid.free, 1)
        exposed = grid.occupied & (
            free[:-2, 1:-1] | free[2:, 1:-1] | free[1:-1, :-2] | free[1:-1, 2:]
        )
        points = np.column_stack([grid.points(np.argwhere(exposed)), grid.height[exposed]])
        return spread(points, 0.1)

    @cached_property
    def fronts(self) -> tuple[Floats, Ints]:
        """Spots on the floor right in front of the objects, and the index of each one's object."""
        objects = self.world.objects
        points = np.vstack([np.empty((0, 4)), *(item.points for item in objects)])
        owners = np.repeat(np.arange(len(objects)), [len(item.points) for item in objects])
        return in_front(points, 0.25), owners

    @cached_property
    def _fitness(self) -> tuple[Grid, Floats]:
        """A coarse grid that rewards points near obstacles and penalizes those on open floor."""
        grid = self.grid
        coarse = Grid.unknown(CELL).covering(grid.corners, margin=(2 * SHIFTS + 2) * CELL)
        centers = coarse.centers()
        gaps = grid.sample(grid.clearance, centers, outside=0.5)
        near = np.exp(-((gaps / 0.25) ** 2))
        open_floor = (grid.sample(grid.evidence, centers) < 0) & (gaps > 0.3)
        return coarse, (near - open_floor).astype(np.float32)

    def search(self, points: Floats, around: Floats) -> tuple[float, Pose]:
        """The best pose near a position for points given relative to it, and their mean fitness."""
        coarse, fitness = self._fitness
        center = (around - coarse.origin) / CELL
        best = np.zeros(4)
        _search(fitness, np.ascontiguousarray(points[:, :2] / CELL), center[0], center[1], best)
        score, dx, dy, yaw = best.tolist()
        return score / len(points), Pose(around[0] + dx * CELL, around[1] + dy * CELL, yaw)

    def refine(self, points: Floats, pose: Pose) -> Pose:
        """The nearby pose that puts the points closest to obstacles, ignoring those far off."""
        grid = self.grid
        middle = Pose(*points[:, :2].mean(axis=0))
        local = np.ascontiguousarray(middle.inverse().apply(points[:, :2]))
        state = np.array(pose.compose(middle))
        frame = np.array([*grid.origin, grid.resolution])
        for scale in (0.3, 0.2, 0.12, 0.08, 0.06, 0.05, 0.05, 0.05):
            system = np.zeros((3, 4))
            _linearize(grid.clearance, frame, local, state, scale, system)
            state -= np.linalg.solve(system[:, :3] + 0.5 * np.eye(3), system[:, 3])
        return Pose(*state.tolist()).compose(middle.inverse())


def spread(points: Floats, spacing: float) -> Floats:
    """One point per square of this side."""
    _, first = np.unique(np.floor(points[:, :2] / spacing) @ (1, 2**20), return_index=True)
    return points[first]


@kernel
def _search(fitness: Floats, points: Floats, x: float, y: float, best: Floats) -> None:
    side = 2 * SHIFTS
    rows, columns = fitness.shape
    flat, scores = fitness.ravel(), np.empty((side, side), dtype=np.float32)
    corners = np.empty(len(points), dtype=np.uint64)
    best[0] = -np.inf
    for heading in range(HEADINGS):
        yaw = heading * 2 * math.pi / HEADINGS
        cos, sin, count = math.cos(yaw), math.sin(yaw), 0
        for k in range(len(points)):
            column = x + cos * points[k, 0] - sin * points[k, 1] - SHIFTS
            row = y + sin * points[k, 0] + cos * points[k, 1] - SHIFTS
            if 0 <= row < rows - side and 0 <= column < columns - side:
                corners[count] = int(row) * columns + int(column)
                count += 1
        for i in range(side):
            # Eight sums in eight variables stay in registers.
            a = b = c = d = e = f = g = h = np.float32(0)
            for k in range(count):
                line = flat[corners[k] + np.uint64(i * columns) :]
                a, b, c, d = a + line[0], b + line[1], c + line[2], d + line[3]
                e, f, g, h = e + line[4], f + line[5], g + line[6], h + line[7]
            for j, total in enumerate((a, b, c, d, e, f, g, h)):
                scores[i, j] = total
        for i in range(side):
            for j in range(side):
                if scores[i, j] > best[0]:
                    best[0], best[1], best[2], best[3] = scores[i, j], j - SHIFTS, i - SHIFTS, yaw


@kernel
def _linearize(
    gaps: Floats, frame: Floats, points: Floats, state: Floats, scale: float, system: Floats
) -> None:
    # The normal equations of one Gauss-Newton step on the distance field, with Cauchy weights.
    cos, sin, size = math.cos(state[2]), math.sin(state[2]), frame[2]
    for k in range(len(points)):
        dx, dy = cos * points[k, 0] - sin * points[k, 1], sin * points[k, 0] + cos * points[k, 1]
        u, v = (state[0] + dx - frame[0]) / size - 0.5, (state[1] + dy - frame[1]) / size - 0.5
        column, row = math.floor(u), math.floor(v)
        if not (0 <= row < gaps.shape[0] - 1 and 0 <= column < gaps.shape[1] - 1):
            continue
        u, v = u - column, v - row
        a, b = gaps[row, column], gaps[row, column + 1]
        c, d = gaps[row + 1, column], gaps[row + 1, column + 1]
        gap = (a + (b - a) * u) * (1 - v) + (c + (d - c) * u) * v
        if gap > 2.5 * scale:
            continue
        gx, gy = ((b - a) * (1 - v) + (d - c) * v) / size, ((c - a) * (1 - u) + (d - b) * u) / size
        terms = (gx, gy, gy * dx - gx * dy, gap)
        weight = 1 / (1 + (gap / scale) ** 2)
        for i in range(3):
            for j in range(4):
                system[i, j] += weight * terms[i] * terms[j]
