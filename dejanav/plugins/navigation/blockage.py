"""What to do about obstacles that may move away: wait, go round, look again, and give up."""

import math
from collections.abc import Iterator
from typing import NoReturn

import numpy as np
from scipy.spatial.distance import cdist

from dejanav import (
    Failure,
    Floats,
    Grid,
    Ints,
    Mask,
    NavigationError,
    Pose,
    Target,
    World,
    kernel,
    vantage_points,
)
from dejanav.plugins.navigation.global_plan import Exceptions, distant

#: Obstacles within this many meters of each other are one blockage. No person is wider.
BLOCKAGE_SIZE = 1.0
#: Cells this many meters apart are of one obstacle: no robot passes between them.
LINK = 0.3
#: A blockage that outlasted a wait is remembered for this many seconds.
MEMORY = 240
#: A level camera sees the floor from about this many meters on, and so sees that a cell is empty.
VIEWING_DISTANCE = 1.8

_Spot = tuple[float, float]


class Blockages:
    """Keeps the time that the robot has waited, and says which obstacles a plan may go through."""

    def __init__(self, wait: float, patience: float) -> None:
        self._wait, self._patience = wait, patience
        self._spot: _Spot | None = None
        self._since = self._last = self._looked = -math.inf
        #: When the robot stopped waiting at each spot: to go round it, and for good.
        self._avoided: dict[_Spot, float] = {}
        self._abandoned: dict[_Spot, float] = {}

    def options(self, world: World, pose: Pose, time: float, avoid: Floats) -> Iterator[Exceptions]:
        """What to plan with: first past people only, and then up to whatever may move."""
        points = _away_from(_person_sized(world.transient), self._avoided, time)
        far = distant(points, pose)
        yield Exceptions(avoid, points[~far], points[far])
        if len(movable := _away_from(world.movable, self._abandoned, time)):
            yield Exceptions(avoid, movable, last_resort=True)

    def waited(self, spot: _Spot, time: float, last_resort: bool) -> bool:
        """Note a step spent waiting at an obstacle. Returns whether to plan a way round it now.

        Raises `NavigationError` once the patience is used up, if there is no way round.
        """
        moved = self._spot is None or math.dist(spot, self._spot) > BLOCKAGE_SIZE
        if moved or time - self._last > self._patience:
            self._spot, self._since = spot, time
        self._last = time
        if last_resort and time - self._since >= self._patience:
            self.give_up(spot, time)
        if due := not last_resort and time - self._since >= min(self._wait, self._patience):
            self._avoided[spot] = time
        return due

    def vantage(self, grid: Grid, spot: _Spot) -> Target | None:
        """Where to look at the obstacle from; once in each wait, after the first part of it."""
        if self._looked == self._since or self._last - self._since < self._wait:
            return None
        self._looked, ring = self._since, vantage_points(grid, spot, VIEWING_DISTANCE)
        return Target(points=ring[grid.sample(grid.evidence, ring) < 0], face=spot)

    def give_up(self, spot: _Spot, time: float) -> NoReturn:
        """Take a blockage for lasting, and fail."""
        self._spot, self._avoided[spot], self._abandoned[spot] = None, time, time
        raise NavigationError(Failure.BLOCKED)


def _away_from(points: Floats, spots: dict[_Spot, float], time: float) -> Floats:
    """The points that are near none of the spots. Old spots are forgotten."""
    for spot in [spot for spot, then in spots.items() if time - then > MEMORY]:
        del spots[spot]
    if not (spots and len(points)):
        return points
    return np.asarray(points[cdist(points, list(spots)).min(axis=1) > BLOCKAGE_SIZE])


def _person_sized(points: Floats) -> Floats:
    small = np.empty(len(points), dtype=bool)
    _mark_small(np.ascontiguousarray(points), np.arange(len(points)), small)
    return points[small]


@kernel
def _mark_small(points: Floats, order: Ints, small: Mask) -> None:
    # Single-linkage clusters, one after another. In `order`, points not yet reached come last.
    first = 0
    while first < len(points):
        left, bottom, right, top, k, reached = np.inf, np.inf, -np.inf, -np.inf, first, first + 1
        while k < reached:
            x, y = points[order[k], 0], points[order[k], 1]
            left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)
            for j in range(reached, len(points)):
                dx, dy = points[order[j], 0] - x, points[order[j], 1] - y
                if dx * dx + dy * dy <= LINK * LINK:
                    order[j], order[reached], reached = order[reached], order[j], reached + 1
            k += 1
        for k in range(first, reached):
            small[order[k]] = math.hypot(right - left, top - bottom) <= BLOCKAGE_SIZE
        first = reached
