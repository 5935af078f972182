"""A cost-to-go field toward one target, and the test of whether it still holds."""

import math
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from dejanav import (
    Body,
    Floats,
    Grid,
    Planner,
    Pose,
    Target,
    descend,
    distance_within,
    march,
    plan,
    travel_cost,
)


class Route:
    """The plan made on one map. `avoid` holds further points to treat as obstacles."""

    def __init__(
        self, grid: Grid, pose: Pose, target: Target, body: Body, avoid: Floats, planner: Planner
    ) -> None:
        self.target, self._radius = target, body.radius
        # With open space all around, a way may also lead round the outside of what is mapped.
        extent = np.vstack([target.points, pose[:2], grid.corners])
        grid = grid.covering(extent, margin=body.radius + 0.3)
        cost = travel_cost(grid, body.radius, np.array(pose[:2]), target.unknown_cost)
        if len(avoid):
            side = np.arange(-0.1, 0.101, grid.resolution)
            square = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
            cells = grid.cells(avoid[:, None] + square).reshape(-1, 2)
            cost[tuple(cells.clip(0, np.array(grid.shape) - 1).T)] *= 30

        start = grid.cells(pose[:2])
        reach = math.floor(target.tolerance / grid.resolution)
        offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
        offsets = offsets[np.hypot(*offsets.T) <= max(target.tolerance / grid.resolution - 1.2, 0)]
        seeds = (grid.cells(target.points)[:, None] + offsets).reshape(-1, 2)
        found = plan(cost, start, seeds, planner, beyond=1.5 * (planner == "fmm"))
        self._grid, self._total = grid, found.remaining
        if planner != "fmm":
            # A controller needs a smooth cost on both sides of the path, not only along it.
            on_path = np.zeros(grid.shape, dtype=bool)
            on_path[tuple(found.path.T)] = True
            cost[distance_within(on_path, grid.resolution, 1.0) > 0.9] = np.inf
            self._total = march(cost, seeds)
        #: The way to the target, as points a cell apart.
        self.path = grid.points(found.path)
        self._clearance = grid.sample(grid.clearance, self.path, outside=np.inf)

    @cached_property
    def goals(self) -> cKDTree:
        """The target's points, for nearest-neighbor queries."""
        return cKDTree(self.target.points)

    def ahead(self, pose: Pose, meters: float) -> Floats:
        """The point of the path this far past the robot."""
        rest = self.path[np.linalg.norm(self.path - pose[:2], axis=1).argmin() :]
        return np.asarray(rest[: round(meters / self._grid.resolution) + 1][-1])

    def onward(self, pose: Pose, meters: float) -> Floats:
        """The first meters of the best way from where the robot is, as points a cell apart."""
        grid = self._grid
        start = grid.cells(pose[:2]).clip(0, np.array(grid.shape) - 1)
        way = grid.points(descend(self._total, start, round(meters / grid.resolution) + 1))
        return way if len(way) > 1 else self.ahead(pose, meters)[None]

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


def obstacles_near(grid: Grid, pose: Pose, reach: float) -> Floats:
    """The centers of the occupied cells in a square around a pose."""
    low, high = grid.cells(np.array(pose[:2]) + [[-reach], [reach]]).clip(min=0)
    return grid.points(np.argwhere(grid.occupied[low[0] : high[0] + 1, low[1] : high[1] + 1]) + low)
