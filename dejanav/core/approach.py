"""From where an object counts as reached."""

import numpy as np

from dejanav.core.arrays import Floats, Mask
from dejanav.core.grid import Grid
from dejanav.core.objects import Instance
from dejanav.core.points import nearest
from dejanav.core.sight import cast

#: An object's own surface may look like a wall, so sight is checked to this short of it.
SURFACE = 0.1
#: Sight must be clear to both sides too, or the object's nearest part may be behind a door jamb.
BEAM = np.array([-0.25, 0.0, 0.25])


def within_reach(
    grid: Grid, instance: Instance, spots: Floats, reach: float
) -> tuple[Mask, Floats]:
    """Which spots have the object within `reach` with no wall between; and its nearest points.

    A spot must also lie on a side from which that part of the object has been seen: the wall
    behind an object is hidden by it, and so is often missing from the map.
    """
    points = instance.points
    index, gaps, facing_gaps = nearest(spots, points, np.array([len(points)]))
    distances, facing = gaps[:, 0], facing_gaps[:, 0]
    reached = (distances <= reach) & (facing <= distances + 0.12)
    closest = points[index[:, 0], :2]
    offset = closest[reached] - spots[reached]
    angles = np.arctan2(offset[:, 1:], offset[:, :1]) + BEAM
    lengths = np.maximum(distances[reached, None] - SURFACE, 0)
    travelled, _ = cast(grid, grid.walls, spots[reached, None], angles, lengths)
    reached[reached] = (travelled >= lengths - 1e-9).all(axis=1)
    return reached, closest


def approach_spots(grid: Grid, instance: Instance, reach: float) -> Floats:
    """The centers of all cells that are not occupied and have the object within reach."""
    left, bottom, right, top = instance.box
    part = grid.excerpt((left - reach, bottom - reach, right + reach, top + reach))
    spots = part.points(np.argwhere(part.clearance > 0.1))
    beyond = np.maximum(np.maximum((left, bottom) - spots, spots - (right, top)), 0)
    spots = spots[np.hypot(*beyond.T) <= reach]
    return np.asarray(spots[within_reach(grid, instance, spots, reach)[0]])
