"""A cost-to-go field toward one target, and the test of whether it still holds."""

import math

import numpy as np

from dejanav import (
    Body,
    Failure,
    Floats,
    Grid,
    NavigationError,
    Pose,
    Target,
    descend,
    march,
    travel_cost,
)


class Route:
    """The plan made on one map. `avoid` holds further points to treat as obstacles."""

    def __init__(self, grid: Grid, pose: Pose, target: Target, body: Body, avoid: Floats) -> None:
        self.target, self._radius = target, body.radius
        grid = grid.covering(np.vstack([target.points, pose[:2]]), margin=1.0)
        cost = travel_cost(grid, body.radius, np.array(pose[:2]), target.unknown_cost)
        for cell in grid.cells(avoid):
            low = np.maximum(cell - math.ceil(0.1 / grid.resolution), 0)
            high = np.maximum(cell + math.ceil(0.1 / grid.resolution) + 1, 0)
            cost[low[0] : high[0], low[1] : high[1]] *= 30

        start = grid.cells(pose[:2])
        if not np.isfinite(cost[tuple(start)]):
            raise NavigationError(Failure.START_BLOCKED)
        reach = math.floor(target.tolerance / grid.resolution)
        offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
        offsets = offsets[np.hypot(*offsets.T) <= max(target.tolerance / grid.resolution - 1.2, 0)]
        seeds = (grid.cells(target.points)[:, None] + offsets).reshape(-1, 2)
        if not np.isfinite(grid.sample(cost, grid.points(seeds), outside=np.inf)).any():
            raise NavigationError(Failure.GOAL_BLOCKED)
        self._total = march(cost, seeds, until=start, beyond=1.5)
        if not np.isfinite(self._total[tuple(start)]):
            raise NavigationError(Failure.UNREACHABLE)
        self._grid = grid
        #: The way to the target, as points a cell apart.
        self.path = grid.points(descend(self._total, start))
        self._clearance = grid.sample(grid.clearance, self.path, outside=np.inf)

    def holds(self, grid: Grid, pose: Pose) -> bool:
        """Whether the robot is still on the path, and nothing new stands in it."""
        gaps = np.linalg.norm(self.path - pose[:2], axis=1)
        rest = int(gaps.argmin())
        now = grid.sample(grid.clearance, self.path[rest:], outside=np.inf)
        narrowed = now < np.minimum(self._clearance[rest:], self._radius + 0.03) - 1e-3
        return bool(gaps[rest] < 0.4 and not narrowed.any())

    def remaining(self, points: Floats) -> Floats:
        """The cost from each point to the target, interpolated between cells; inf if unknown."""
        grid = self._grid
        position = (points[..., ::-1] - grid.origin[::-1]) / grid.resolution - 0.5
        corner = np.floor(position).astype(int).clip(0, np.array(grid.shape) - 2)
        offsets = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        cells = corner[..., None, :] + offsets
        values = self._total[cells[..., 0], cells[..., 1]]
        weights = np.abs(1 - offsets - (position - corner)[..., None, :]).prod(axis=-1) + 1e-9
        known = np.isfinite(values)
        total = (np.where(known, values, 0) * weights).sum(axis=-1)
        weight = (known * weights).sum(axis=-1)
        return np.where(weight > 0.2, total / np.maximum(weight, 1e-9), np.inf)
