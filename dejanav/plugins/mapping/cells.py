"""An occupancy grid that grows as needed, learns from sweeps and unlearns from them."""

import math

import numpy as np

from dejanav import Body, Clearances, Floats, Grid, Ints, Pose, kernel
from dejanav.plugins.mapping.sweep import STEP, UNSEEN, Sweep

#: Evidence added by a hit, taken by a look through the cell, and its bounds.
HIT, MISS, MOST, LEAST = 4, 2, 7, -3
#: The height, in centimeters, given to something felt but not seen.
FELT_HEIGHT = 8
#: A bump within this many meters of an obstacle is put down to that.
GRAZE = 0.12


class Cells:
    """The occupancy layer of a map."""

    def __init__(self, resolution: float) -> None:
        self._grid, self._clearances = Grid.unknown(resolution), Clearances()

    def view(self) -> Grid:
        """The map as it stands. It shares its arrays, which later updates change."""
        grid = self._grid
        return self._clearances.of(
            Grid(**{name: getattr(grid, name) for name in Grid.model_fields})
        )

    def add_sweep(self, pose: Pose, sweep: Sweep, body: Body, spare_others: bool = False) -> None:
        """With `spare_others`, only obstacles as high as the sweep's own are unlearned."""
        sensor = pose.compose(sweep.origin)
        points = pose.apply(np.concatenate([sweep.hits, sweep.backdrop, sweep.rim]))
        box = [points[:, :2].min(axis=0), points[:, :2].max(axis=0)]
        grid = self._grid = self._grid.covering(box, margin=0.3, slack=2.0)
        points[:, :2] = (points[:, :2] - grid.origin) / grid.resolution
        seen, rim = np.split(points, [len(points) - len(sweep.rim)])

        x, y = sensor.x - grid.origin[0], sensor.y - grid.origin[1]
        place = np.array([x, y, sensor.yaw, grid.resolution])
        view = np.array([sweep.spacing, sweep.level, sweep.rise, body.height, spare_others])
        cells = seen[:, 1].astype(np.int64), seen[:, 0].astype(np.int64)
        before = grid.evidence[cells], grid.height[cells]
        _clear(grid.evidence, grid.height, rim, place, view, sweep.clear)
        _mark(grid.evidence, grid.height, seen, len(sweep.hits), *before)

    def add_patch(self, pose: Pose, patch: Grid) -> None:
        """Take in a small map that lies at a pose. Its floor wears down obstacles, slowly."""
        corners = pose.apply(patch.corners)
        grid = self._grid = self._grid.covering(corners, margin=0.1, slack=2.0)
        part = grid.part(corners)
        spots, now = part.centers(pose.inverse()), part.evidence
        free, level = patch.sample(patch.free, spots) > 0, patch.sample(patch.height, spots)
        worn = (
            free & (now > 0) & (level < part.height) & (patch.sample(patch.clearance, spots) > 0.08)
        )
        opened = (free & (now == 0)) | (worn & (now <= MISS))
        floor = free & (now < 0)
        part.height[:] = np.select(
            [opened, floor], [level, np.minimum(level, part.height)], part.height
        )
        now[:] = np.select([opened, floor, worn], [-1, np.maximum(now - 1, LEAST), now - MISS], now)

        solid = tuple(grid.cells(pose.apply(patch.points(np.argwhere(patch.occupied)))).T)
        tops = np.maximum(patch.height[patch.occupied], FELT_HEIGHT)
        grid.height[solid] = np.maximum(grid.height[solid] * (grid.evidence[solid] > 0), tops)
        grid.evidence[solid] = np.minimum(grid.evidence[solid] + HIT, MOST)

    def add_footprint(self, pose: Pose, body: Body) -> None:
        """Where the robot stands is free."""
        grid = self._grid = self._grid.covering(pose[:2], margin=body.radius + 0.6, slack=2.0)
        x, y = ((pose[k] - grid.origin[k]) / grid.resolution for k in (0, 1))
        radius = max(body.radius / grid.resolution - 1, 0.71)
        top, left = int(y - radius), int(x - radius)
        rows, columns = np.ogrid[top : int(y + radius) + 1, left : int(x + radius) + 1]
        window = np.s_[top : top + rows.size, left : left + columns.size]
        under = (rows + (0.5 - y)) ** 2 + (columns + (0.5 - x)) ** 2 <= radius**2
        grid.evidence[window][under], grid.height[window][under] = LEAST, 0

    def add_bump(self, pose: Pose, body: Body, stride: float) -> None:
        """Put a low obstacle ahead, unless the map already has one that explains the bump."""
        grid = self._grid = self._grid.covering(pose[:2], margin=body.radius + stride + 0.3)
        along, across = np.mgrid[0 : stride + body.radius : 0.02, -1:1:21j]
        across *= body.radius + 0.02
        swept = np.hypot(np.maximum(along - stride, 0), across) <= body.radius + 0.025
        points = pose.apply(np.column_stack([along[swept], across[swept]]))
        if not (grid.sample(grid.evidence, points) > 0).any():
            # Beside an obstacle it was most likely a graze, which must not close a narrow way.
            around = grid.part(pose.apply(np.mgrid[-1:2, -1:2].T * (body.radius + stride + 0.2)))
            near = around.sample(around.clearance, points, outside=1)
            ahead = [pose.ahead(body.radius + stride / 2, turn) for turn in (-0.15, 0, 0.15)]
            if near.min() < GRAZE:
                ahead = [points[near.argmin()]]
            felt = tuple(grid.cells(ahead).T)
            grid.evidence[felt], grid.height[felt] = HIT, FELT_HEIGHT


@kernel
def _angle(x: float, y: float) -> float:
    # atan2 within [0, 2 pi), to 0.002 radians, which is a small part of a sector.
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-12)
    angle = ratio * (math.pi / 4 + (1 - ratio) * (0.2447 + 0.0663 * ratio))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    angle = math.pi - angle if x < 0 else angle
    return 2 * math.pi - angle if y < 0 else angle


@kernel
def _clear(
    evidence: Ints, height: Ints, rim: Floats, place: Floats, view: Floats, clear: Ints
) -> None:
    x, y, first, size = place[0], place[1], place[2], place[3]
    spacing, eye, rise, roof, spare_others = view[0], view[1], view[2], view[3], view[4] > 0
    sectors, steps = clear.shape
    turn = 2 * math.pi
    closed = sectors * spacing > turn - spacing / 2
    cos, sin = math.cos(first), math.sin(first)
    # In each row, only the cells between the outline's first and last crossing can be in view.
    lefts, rights = np.full(len(evidence), np.inf), np.full(len(evidence), -np.inf)
    for k in range(len(rim)):
        ax, ay, bx, by = rim[k - 1, 0], rim[k - 1, 1], rim[k, 0], rim[k, 1]
        for row in range(int(min(ay, by)), int(max(ay, by)) + 1):
            for edge in (row, row + 1):
                cross = ax + (bx - ax) * min(max((edge - ay) / (by - ay + 1e-12), 0.0), 1.0)
                lefts[row], rights[row] = min(lefts[row], cross), max(rights[row], cross)
    for row in range(len(evidence)):
        if lefts[row] > rights[row]:
            continue
        for column in range(int(lefts[row]), int(rights[row]) + 1):
            if evidence[row, column] == LEAST and height[row, column] <= 4:
                continue
            dx, dy = (column + 0.5) * size - x, (row + 0.5) * size - y
            distance = math.sqrt(dx * dx + dy * dy)
            step = int(distance / STEP)
            if step >= steps:
                continue
            angle = _angle(cos * dx + sin * dy, cos * dy - sin * dx)
            sector = int(angle / spacing)
            if sector >= sectors or clear[sector, step] == UNSEEN:
                continue
            level, now = clear[sector, step], evidence[row, column]
            if now <= 0:
                height[row, column] = min(level, height[row, column]) if now else level
                evidence[row, column] = max(now - 1, LEAST)
                continue

            # An obstacle is unlearned only if rays passed low enough through all of its cell.
            top = height[row, column]
            if min(top / 100, roof) > eye + rise * distance or (spare_others and top != level):
                continue
            half = 0.75 * size / max(distance, size)
            behind = min(int((distance + 1.5 * size) / STEP), steps - 1)
            worst = level
            for k in range(math.floor((angle - half) / spacing), int((angle + half) / spacing) + 1):
                inside = closed or 0 <= k < sectors
                worst = max(worst, clear[k % sectors, behind] if inside else np.uint8(UNSEEN))
            if worst != UNSEEN and worst <= top:
                evidence[row, column] = now - MISS if now > MISS else -1
                if now <= MISS:
                    height[row, column] = level


@kernel
def _mark(
    evidence: Ints, height: Ints, points: Floats, solid: int, was: Ints, was_height: Ints
) -> None:
    # Points past the first `solid` ones are backdrop, which never overrules floor that was seen.
    for k in range(len(points)):
        row, column = int(points[k, 1]), int(points[k, 0])
        if k < solid or (was[k] >= 0 and evidence[row, column] >= 0):
            evidence[row, column] = min(was[k] + HIT, MOST)
            height[row, column] = was_height[k] if was[k] > 0 else 0
    for k in range(len(points)):
        row, column = int(points[k, 1]), int(points[k, 0])
        if evidence[row, column] > 0:
            height[row, column] = max(height[row, column], min(int(points[k, 2] * 100 + 0.5), 255))
