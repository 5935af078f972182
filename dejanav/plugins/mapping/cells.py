"""An occupancy grid that grows as needed, learns from sweeps and unlearns from them."""

import math

import numpy as np

from dejanav import Body, Floats, Grid, Ints, Pose, kernel
from dejanav.plugins.mapping.sweep import STEP, UNSEEN, Sweep

#: Evidence added by a hit, taken by a look through the cell, and its bounds.
HIT, MISS, MOST, LEAST = 4, 2, 7, -3
#: The height, in centimeters, given to something felt but not seen.
FELT_HEIGHT = 8


class Cells:
    """The occupancy layer of a map."""

    def __init__(self, resolution: float) -> None:
        self._grid = Grid.unknown(resolution)

    def view(self) -> Grid:
        """The map as it stands. It shares its arrays, which later updates change."""
        grid = self._grid
        return Grid(
            evidence=grid.evidence,
            height=grid.height,
            origin=grid.origin,
            resolution=grid.resolution,
        )

    def add_sweep(self, pose: Pose, sweep: Sweep, body: Body, spare_others: bool = False) -> None:
        """With `spare_others`, only obstacles as high as the sweep's own are unlearned."""
        sensor, hits = pose.compose(sweep.origin), pose.apply(sweep.hits)
        lengths = ((sweep.clear != UNSEEN) * np.arange(sweep.clear.shape[1])).max(axis=1) * STEP
        angles = (np.arange(len(lengths)) + 0.5) * sweep.spacing
        rim = sensor.apply(np.column_stack([lengths * np.cos(angles), lengths * np.sin(angles)]))
        backdrop = pose.apply(sweep.backdrop)
        extent = np.vstack([rim, hits[:, :2], backdrop[:, :2], sensor[:2]])
        box = np.array([extent.min(axis=0), extent.max(axis=0)])
        grid = self._grid = self._grid.covering(box, margin=0.3, slack=2.0)

        unseen = grid.sample(grid.evidence, backdrop) >= 0
        hits = np.vstack([hits, backdrop[unseen]])
        cells = grid.cells(hits)
        place = np.array([*(np.array(sensor[:2]) - grid.origin), sensor.yaw, grid.resolution])
        view = np.array([sweep.spacing, sweep.level, sweep.rise, body.height, spare_others])
        before = grid.evidence[cells[:, 0], cells[:, 1]], grid.height[cells[:, 0], cells[:, 1]]
        _clear(grid.evidence, grid.height, grid.cells(box), place, view, sweep.clear)
        tops = np.minimum(np.rint(hits[:, 2] * 100), 255).astype(np.uint8)
        _mark(grid.evidence, grid.height, cells, tops, *before)

    def add_footprint(self, pose: Pose, body: Body) -> None:
        """Where the robot stands is free."""
        grid = self._grid = self._grid.covering(pose[:2], margin=body.radius + 0.6, slack=2.0)
        reach = math.ceil(body.radius / grid.resolution)
        cells = grid.cells(pose[:2]) + np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
        gaps = np.linalg.norm(grid.points(cells) - pose[:2], axis=1)
        under = tuple(cells[gaps <= max(body.radius - grid.resolution, gaps.min())].T)
        grid.evidence[under], grid.height[under] = LEAST, 0

    def add_bump(self, pose: Pose, body: Body, stride: float) -> None:
        """Put a low obstacle ahead, unless the map already has one that explains the bump."""
        grid = self._grid = self._grid.covering(pose[:2], margin=body.radius + stride + 0.3)
        along, across = np.mgrid[0 : stride + body.radius : 0.02, -1:1:21j]
        across *= body.radius + 0.02
        swept = np.hypot(np.maximum(along - stride, 0), across) <= body.radius + 0.025
        points = pose.apply(np.column_stack([along[swept], across[swept]]))
        if not (grid.sample(grid.evidence, points) > 0).any():
            ahead = [pose.ahead(body.radius + stride / 2, turn) for turn in (-0.15, 0, 0.15)]
            felt = tuple(grid.cells(ahead).T)
            grid.evidence[felt], grid.height[felt] = HIT, FELT_HEIGHT


@kernel
def _clear(
    evidence: Ints, height: Ints, box: Ints, place: Floats, view: Floats, clear: Ints
) -> None:
    x, y, first, size = place[0], place[1], place[2], place[3]
    spacing, eye, rise, roof, spare_others = view[0], view[1], view[2], view[3], view[4] > 0
    sectors, steps = clear.shape
    turn = 2 * math.pi
    closed = sectors * spacing > turn - spacing / 2
    for row in range(box[0, 0], box[1, 0] + 1):
        for column in range(box[0, 1], box[1, 1] + 1):
            dx, dy = (column + 0.5) * size - x, (row + 0.5) * size - y
            distance = math.sqrt(dx * dx + dy * dy)
            step = int(distance / STEP)
            if step >= steps:
                continue
            angle = (math.atan2(dy, dx) - first) % turn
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
    evidence: Ints, height: Ints, cells: Ints, tops: Ints, was: Ints, was_height: Ints
) -> None:
    for k in range(len(cells)):
        row, column = cells[k, 0], cells[k, 1]
        evidence[row, column] = min(was[k] + HIT, MOST)
        height[row, column] = was_height[k] if was[k] > 0 else 0
    for k in range(len(cells)):
        height[cells[k, 0], cells[k, 1]] = max(height[cells[k, 0], cells[k, 1]], tops[k])
