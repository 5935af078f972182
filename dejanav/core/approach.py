"""From where an object counts as reached."""

import numpy as np
from scipy.spatial import cKDTree

from dejanav.core.arrays import Floats, Mask
from dejanav.core.grid import Grid
from dejanav.core.objects import Instance
from dejanav.core.sight import in_sight

#: An object's own surface may look like a wall, so sight is checked to this short of it.
SURFACE = 0.1


def within_reach(
    grid: Grid, instance: Instance, spots: Floats, reach: float
) -> tuple[Mask, Floats]:
    """Which spots have the object within `reach` with no wall between; and its nearest points.

    A spot must also lie on a side from which that part of the object has been seen: the wall
    behind an object is hidden by it, and so is often missing from the map.
    """
    points = instance.points
    count = min(6, len(points))
    distances, index = cKDTree(points[:, :2]).query(
        spots, k=range(1, count + 1), distance_upper_bound=reach + 0.2
    )
    near = np.flatnonzero(distances[:, 0] <= reach)
    neighbors = points[np.minimum(index[near], len(points) - 1)]
    offset = spots[near, None] - neighbors[..., :2]
    along = offset[..., 0] * np.cos(neighbors[..., 3]) + offset[..., 1] * np.sin(neighbors[..., 3])
    facing = (along > 0.1 * distances[near]).any(axis=1)
    reached = np.zeros(len(spots), dtype=bool)
    reached[near] = facing & in_sight(grid, grid.walls, spots[near], neighbors[:, 0], SURFACE)
    return reached, points[np.minimum(index[:, 0], len(points) - 1), :2]


def approach_spots(grid: Grid, instance: Instance, reach: float) -> Floats:
    """The centers of all cells that are not occupied and have the object within reach."""
    low, high = grid.cells(instance.bounds[:, :2] + [[-reach], [reach]])
    spots = grid.points(np.mgrid[low[0] : high[0] + 1, low[1] : high[1] + 1].reshape(2, -1).T)
    spots = spots[grid.sample(grid.clearance, spots, outside=np.inf) > 0.1]
    return spots[within_reach(grid, instance, spots, reach)[0]]
