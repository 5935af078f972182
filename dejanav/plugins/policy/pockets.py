"""Pockets: floor that only obstacles which may move away keep the robot from."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from dejanav import Body, Floats, Mask, Pose, Target, World, frontier_mask, travel_distances

#: Obstacles bound a pocket if they are within the body's radius and this many cells of it.
RIM = 2
#: Cells this near to a lasting obstacle's are of it too, as later views shift its outline by one.
SHIFT = 2


class Pockets:
    """The structure of a map, plus the obstacles of each pocket that the robot failed to enter.

    One failure so answers for a whole pocket. A cluttered building has hundreds of spots in its
    pockets, and each try costs a long wait.
    """

    def __init__(self, body: Body) -> None:
        self._body = body
        self._lasting = np.empty((0, 2))

    def structure(self, world: World) -> World:
        """The map without what may move away and has not yet stopped the robot."""
        if not len(self._lasting):
            return world.structure
        static = world.static
        points = static.movable
        untried = ~_near(points, self._lasting, SHIFT * static.grid.resolution)
        return static.replace(grid=static.grid.cleared(points[untried]))

    def hide_a_frontier(self, world: World, pose: Pose) -> bool:
        """Whether one that has not been tried holds a frontier."""
        frontier = frontier_mask(world.static.grid, self._body.radius)
        return bool((frontier & self._floor(world, pose)).any())

    def give_up(self, world: World, pose: Pose, target: Target) -> None:
        """Take what encloses a target for lasting, if it lies in a pocket."""
        grid, floor = world.grid, self._floor(world, pose)
        labels, points = ndimage.label(floor)[0][floor], grid.points(np.argwhere(floor))
        pocket = points[np.isin(labels, labels[_near(points, target.points, target.tolerance)])]
        movable, reach = world.static.movable, self._body.planning_radius + RIM * grid.resolution
        self._lasting = np.vstack([self._lasting, movable[_near(movable, pocket, reach)]])

    def _floor(self, world: World, pose: Pose) -> Mask:
        now, without = (
            np.isfinite(travel_distances(view.grid, pose, self._body))
            for view in (world.static, self.structure(world))
        )
        return np.asarray(without & ~now)


def _near(points: Floats, others: Floats, reach: float) -> Mask:
    return np.asarray(cKDTree(others).query(points, distance_upper_bound=reach)[0] < np.inf)
