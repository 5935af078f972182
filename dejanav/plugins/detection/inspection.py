"""A close look at the furniture, on which small things may lie that do not show from afar."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from dejanav import (
    Context,
    Failure,
    Floats,
    Mask,
    PointsLayer,
    Situation,
    Target,
    in_sight,
    travel_distances,
    vantage_points,
)
from dejanav.plugins.perception.household import kind_of
from dejanav.plugins.policy.goal_seeker import Choice, GoalSeeker

#: At the first of these meters, a pixel of the default camera spans a pen's thickness of 1.6 cm.
#: The robot looks from the second.
CLOSE, VIEWING_DISTANCE = 1.6, 1.1
#: Things lie on furniture of the kinds that are at least this many meters long, like a side table.
FURNITURE = 0.3
#: It is inspected in squares of this side, in meters.
PATCH = 0.4
#: A tall piece is a wall in the map, so a line of sight ends this many meters short.
OWN_DEPTH = 0.3


class Inspection(GoalSeeker):
    """Once all floor has been seen, faces each part of the furniture that it has not been near."""

    def __init__(self, context: Context) -> None:
        self._body, self._layers, self._explored = context.body, context.layers, False
        #: The poses that it has looked from, and the spots that it has set out to look at.
        self._poses: dict[float, tuple[float, float, float]] = {}
        self._faced = np.empty((0, 2))
        self._target: Target | None = None

    def choose(self, situation: Situation) -> Choice:
        self._poses[situation.observation.time] = situation.pose
        if self._explored and self._target is None:
            self._target = self._nearest(situation)
        return self._target

    def finished(self, target: Target, failure: Failure | None) -> None:
        assert target.face is not None
        self._faced, self._target = np.vstack([self._faced, target.face]), None

    def relax(self) -> None:
        self._explored = self._body.camera is not None

    def _nearest(self, situation: Situation) -> Target | None:
        grid, spots = situation.world.static.grid, self._uninspected(situation)
        self._layers["to inspect"] = PointsLayer(points=spots)
        distances, least, target = travel_distances(grid, situation.pose, self._body), np.inf, None
        for x, y in spots.tolist():
            ring = vantage_points(grid, (x, y), VIEWING_DISTANCE)
            meters = grid.sample(distances, ring, outside=np.inf).min(initial=np.inf)
            if meters < least:
                least, target = meters, Target(points=ring, face=(x, y))
        return target

    def _uninspected(self, situation: Situation) -> Floats:
        furniture = [
            item.points[:, :2]
            for item in situation.world.believed
            if kind_of(item.category).length[0] >= FURNITURE
        ]
        spots = np.vstack([np.empty((0, 2)), *furniture])
        spots = spots[np.unique(spots // PATCH, axis=0, return_index=True)[1]]
        spots = spots[cdist(spots, self._faced).min(axis=1, initial=np.inf) > PATCH]
        return np.asarray(spots[~self._seen_closely(situation, spots)])

    def _seen_closely(self, situation: Situation, spots: Floats) -> Mask:
        grid, poses = situation.world.grid, np.array(list(self._poses.values()))
        x, y = (spots[:, None] - poses[:, :2]).transpose(2, 0, 1)
        ahead = np.cos(np.arctan2(y, x) - poses[:, 2]) > math.cos(self._body.view[0] / 2)
        seen = ahead & (np.hypot(x, y) <= CLOSE)
        ends, starts = seen.nonzero()
        seen[seen] = in_sight(grid, grid.walls, poses[starts], spots[ends], short=OWN_DEPTH)
        return np.asarray(seen.any(axis=1))
