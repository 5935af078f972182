"""Hierarchical planning: a route over the scene graph first, and the grid only for its next leg."""

import math

import numpy as np

from dejanav import Floats, Pose, Target, World

#: On a map of fewer square meters, searching the whole grid is as quick, and finds shortcuts
#: through what is not mapped yet.
MIN_AREA = 1500.0
#: The meters of the route that are planned on the grid. A route under the second is planned whole.
LEG, MIN_ROUTE = 16.0, 24.0
#: Of a target's points, one in each square of this many meters is routed to.
GOAL_SPACING = 4.0


def is_hierarchical(world: World) -> bool:
    """Whether the map has a scene graph, and is so large that it pays to plan on that."""
    grid = world.grid
    return world.router is not None and grid.evidence.size * grid.resolution**2 >= MIN_AREA


def next_leg(world: World, pose: Pose, target: Target) -> Floats | None:
    """The first points of the route; None if there is none, or if the target is near."""
    assert world.router is not None
    start = np.array(pose[:2])
    squares = np.floor(target.points / GOAL_SPACING) @ (2**20, 1)
    _, firsts = np.unique(squares, return_index=True)
    shortest, leg = math.inf, None
    for goal in sorted(target.points[firsts], key=pose.distance):
        if pose.distance(goal) >= shortest:
            break
        if (route := world.router(start, goal)) is None:
            return None  # The grid may know a way to it that is shorter than any other.
        meters = np.hypot(*np.diff(route, axis=0, prepend=[start]).T).cumsum()
        if meters[-1] < shortest:
            shortest, leg = meters[-1], route[meters <= LEG]
    return leg if shortest > MIN_ROUTE else None
