"""The global plan: a cost-to-go field toward one target, and the test of whether it holds."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from dejanav import (
    Body,
    Box,
    Failure,
    Floats,
    Grid,
    Ints,
    Mask,
    NavigationError,
    Planner,
    Pose,
    Situation,
    Target,
    Velocities,
    World,
    closest,
    descend,
    distance_within,
    kernel,
    march,
    plan,
    travel_cost,
)

#: Driving through where a movable obstacle stands costs this many times as much as open floor. A
#: person in the way is then worth a detour of about 2 m.
MOVABLE_COST = 3.5
#: A base that drives by velocities strays from its path by several centimeters, most of all as it
#: turns round. So floor within these meters of its body costs more, by up to this share at contact:
#: that keeps it in the middle of a door or a gap.
BERTH, BERTH_COST = 0.32, 1.5
#: A walker further away than this, in meters, will be elsewhere when the robot gets there.
LOCAL_RANGE = 2.5
#: A plan that searched more cells than a large house has is kept a second for each so many more.
FREE_CELLS, CELLS_PER_SECOND = 100_000, 20_000
#: A robot further than this many meters from its path plans again.
MAX_DEVIATION = 0.4
#: While the robot waits, it looks for a way at most once in this many seconds.
REPLAN_INTERVAL = 2.0
#: Somebody who crosses a costly plan is left to the controller for this many seconds.
CROSSING_TIME = 4.0
#: A leg of a coarse route is planned within this many meters of it, to within the second of its
#: end. The next one is planned the third before that, so that the robot need not pass there.
CORRIDOR, LEG_TOLERANCE, LEG_OVERLAP = 2.0, 0.5, 6.0
#: Fast marching goes on for this many meters of cost past the robot, for the controller to steer
#: by. After another planner, that cost is worked out within the second of the path.
OVERRUN, PATH_BAND = 1.5, 0.9
#: The meters, beyond the body's radius, of open space around the area that is planned in.
BORDER = 0.3
#: A way is first sought within twice the target's distance and these meters, if that is less than
#: this share of the map.
NEARBY, NEARBY_SHARE = 4.0, 0.4
#: A path holds while it has the room that it had, or else this many meters to spare.
ENOUGH_ROOM = 0.03
#: Within these meters of a spot where the robot got nowhere, floor costs this many times as much.
AVOID_RADIUS, AVOID_COST = 0.1, 30
#: What controllers take for the cost to go where the plan has none, in meters.
OFF_THE_PLAN = 1e4
#: A plan ends this many cells inside the tolerance, as robot and target lie off cell centers.
SEED_MARGIN = 1.2
#: The cost to go is interpolated if the cells that have one make up this share of the weight.
MIN_WEIGHT = 0.2


def _no_points() -> Floats:
    return np.empty((0, 2))


@dataclass(frozen=True)
class Exceptions:
    """Points that a plan treats otherwise than the map says."""

    #: Free, but the robot got nowhere there.
    avoided: Floats = field(default_factory=_no_points)
    #: Occupied, but worth waiting at; and occupied, but likely gone by the time the robot comes.
    passable: Floats = field(default_factory=_no_points)
    ignored: Floats = field(default_factory=_no_points)
    #: Whether no way leads round the passable ones.
    last_resort: bool = False


class GlobalPlan:
    """The path and the cost to go, made on one map.

    Given `leg`, the first points of a coarse route, it covers only the way to their end. Given
    `limit`, it looks only for a way that costs no more, and so only at the map nearby.
    """

    def __init__(
        self,
        situation: Situation,
        target: Target,
        body: Body,
        planner: Planner,
        exceptions: Exceptions,
        leg: Floats | None = None,
        limit: float = math.inf,
    ) -> None:
        self.target, self.exceptions, self._radius = target, exceptions, body.planning_radius
        grid, pose = situation.world.grid, situation.pose
        #: When it was made, and when it last held.
        self._made = self._held = situation.observation.time
        aim, self._partial, overrun = target, leg is not None, OVERRUN * (planner == "fmm")
        if leg is None:
            areas = _areas(grid, pose, target, body.radius + BORDER, limit)
        else:
            aim = target.model_copy(update={"points": leg[-1:], "tolerance": LEG_TOLERANCE})
            low, high = leg.min(axis=0) - CORRIDOR, leg.max(axis=0) + CORRIDOR
            areas = [((*low.tolist(), *high.tolist()), math.inf)]
        for box, most in areas:
            part = grid.excerpt(box).cleared(exceptions.ignored)
            opened, seeds = part.cleared(exceptions.passable), _seeds(part, aim)
            cost = _costs(part, opened, pose, target, body, exceptions)
            try:
                found = plan(cost, part.cells(pose[:2]), seeds, planner, overrun)
            except NavigationError:
                if most == math.inf:
                    raise
            else:
                if found.cost <= most:
                    break
        else:
            raise NavigationError(Failure.UNREACHABLE)
        grid = opened
        self._grid, self._total = grid, found.remaining
        searched = int(np.count_nonzero(found.remaining < np.inf))
        self._lifetime = max(searched - FREE_CELLS, 0) / CELLS_PER_SECOND
        if planner != "fmm":
            # A controller needs a smooth cost on both sides of the path, not only along it.
            on_path = np.zeros(grid.shape, dtype=bool)
            on_path[tuple(found.path.T)] = True
            cost[distance_within(on_path, grid.resolution, 2 * PATH_BAND) > PATH_BAND] = np.inf
            self._total = march(cost, seeds)
        #: The way to the target, as points a cell apart.
        self.path = grid.points(found.path)
        clearance = grid.sample(grid.clearance, self.path, outside=np.inf)
        self._least = np.minimum(clearance, self._radius + ENOUGH_ROOM) - 1e-3
        gaps = cdist(self.path, exceptions.passable).min(axis=0)
        self._in_the_way = exceptions.passable[gaps < self._radius]

    @cached_property
    def goals(self) -> cKDTree:
        """The target's points, for nearest-neighbor queries."""
        return cKDTree(self.target.points)

    def ahead(self, pose: Pose, meters: float) -> Floats:
        """The point of the path this far past the robot."""
        rest = self.path[closest(self.path, pose)[0] :]
        return np.asarray(rest[: round(meters / self._grid.resolution) + 1][-1])

    def onward(self, pose: Pose, meters: float) -> Floats:
        """The first meters of the best way from where the robot is, as points a cell apart."""
        grid = self._grid
        start = grid.cells(pose[:2]).clip(0, np.array(grid.shape) - 1)
        way = grid.points(descend(self._total, start, round(meters / grid.resolution) + 1))
        return way if len(way) > 1 else self.ahead(pose, meters)[None]

    def serves(self, world: World, pose: Pose, time: float) -> bool:
        """Whether to keep it: the robot is on the path, and nothing new stands in that."""
        (rest, gap), size = closest(self.path, pose), world.grid.resolution
        if gap >= MAX_DEVIATION or (self._partial and (len(self.path) - rest) * size < LEG_OVERLAP):
            return False
        spots, room = self._narrowed(world.grid, rest, time - self._made)

        def explained(obstacles: Floats) -> bool:
            excused = np.concatenate([obstacles, self.exceptions.passable])
            return bool((cdist(spots, excused).min(axis=1, initial=np.inf) <= room + size).all())

        if not len(spots) or explained(world.transient[distant(world.transient, pose)]):
            self._held = time
            return True
        crossing = self._lifetime > 0 and time - self._held < CROSSING_TIME
        return crossing and explained(world.transient)

    def _narrowed(self, grid: Grid, rest: int, age: float) -> tuple[Floats, Floats]:
        """The path's points from an index on that have lost too much room; and their clearance."""
        now = grid.clearance_at(self.path[rest:], self._radius + ENOUGH_ROOM)
        tight = (now < self._least[rest:]).nonzero()[0]
        if len(tight):
            # Far ahead only a closed way counts. A costly plan is kept while it can be.
            near = tight * grid.resolution <= LOCAL_RANGE
            closed = now[tight] < self._radius - grid.resolution / 2
            due = near | (age >= self._lifetime)
            tight = tight[closed & due if self._lifetime else closed | near]
        return self.path[rest:][tight], now[tight]

    def relieved(self, grid: Grid, pose: Pose, time: float) -> bool:
        """Whether a passable obstacle near the robot has gone since the plan was made."""
        points = self.exceptions.passable
        near = points[np.hypot(*(points - pose[:2]).T) < LOCAL_RANGE / 2]
        due = time - self._made >= REPLAN_INTERVAL
        return due and bool((grid.sample(grid.evidence, near) <= 0).any())

    def blocker(self, grid: Grid, pose: Pose, meters: float) -> tuple[float, float] | None:
        """The passable obstacle that still stands in the next meters of the path, if any."""
        if not len(points := self._in_the_way):
            return None
        points = points[grid.sample(grid.evidence, points) > 0]
        rest = self.path[closest(self.path, pose)[0] + 1 :]
        gaps = cdist(rest[: round(meters / grid.resolution)], points)
        if gaps.min(initial=np.inf) >= self._radius - grid.resolution / 2:
            return None
        x, y = points[gaps.min(axis=0).argmin()].tolist()
        return x, y

    def remaining(self, points: Floats) -> Floats:
        """The cost from each point to the target, interpolated between cells; inf if unknown."""
        grid, costs = self._grid, np.empty(points.shape[:-1])
        _interpolate(
            self._total, points.reshape(-1, 2), *grid.origin, grid.resolution, costs.ravel()
        )
        return costs


def distant(points: Floats, pose: Pose) -> Mask:
    """Which transient obstacles no plan needs to mind yet."""
    return np.asarray(np.hypot(*(points - pose[:2]).T) > LOCAL_RANGE)


def _areas(
    grid: Grid, pose: Pose, target: Target, margin: float, limit: float
) -> list[tuple[Box, float]]:
    """The boxes to plan in, and up to what cost each is sure to hold the best way.

    The last has open space all around, so a way may also lead round the outside of what is mapped.
    """
    if limit < math.inf:
        left, bottom, right, top = pose.square(limit + margin)
    else:
        xs, ys = np.vstack([target.points, pose[:2], np.reshape(grid.seen, (2, 2))]).T
        left, right = xs.min() - margin, xs.max() + margin
        bottom, top = ys.min() - margin, ys.max() + margin
    whole = [((left, bottom, right, top), limit)]
    reach = 2 * target.distance(pose) + NEARBY
    near = np.clip(pose.square(reach), (left, bottom) * 2, (right, top) * 2).tolist()
    if (near[2] - near[0]) * (near[3] - near[1]) > NEARBY_SHARE * (right - left) * (top - bottom):
        return whole
    return [(tuple(near), reach - margin), *whole]


def _costs(
    grid: Grid, opened: Grid, pose: Pose, target: Target, body: Body, exceptions: Exceptions
) -> Floats:
    """Of crossing each cell. `opened` is the grid without the passable obstacles."""
    arguments = body.planning_radius, np.array(pose[:2]), target.unknown_cost
    cost = travel_cost(grid, *arguments)
    if isinstance(body.drive, Velocities):
        room = distance_within(grid.occupied, grid.resolution, body.radius + BERTH) - body.radius
        cost += grid.resolution * BERTH_COST * (1 - room / BERTH).clip(min=0)
    if len(exceptions.passable):
        np.copyto(cost, MOVABLE_COST * travel_cost(opened, *arguments), where=cost == np.inf)
    if len(avoid := exceptions.avoided):
        side = np.arange(-AVOID_RADIUS, AVOID_RADIUS + 1e-3, grid.resolution)
        square = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
        cells = grid.cells(avoid[:, None] + square).reshape(-1, 2)
        cost[tuple(cells.clip(0, np.array(grid.shape) - 1).T)] *= AVOID_COST
    return cost


def _seeds(grid: Grid, target: Target) -> Ints:
    radius = max(target.tolerance / grid.resolution - SEED_MARGIN, 0)
    offsets = np.indices((2 * int(radius) + 1,) * 2).reshape(2, -1).T - int(radius)
    offsets = offsets[np.hypot(*offsets.T) <= radius]
    return np.asarray((grid.cells(target.points)[:, None] + offsets).reshape(-1, 2))


@kernel
def _interpolate(
    total: Floats, points: Floats, x0: float, y0: float, size: float, costs: Floats
) -> None:
    for k in range(len(points)):
        x, y = (points[k, 0] - x0) / size - 0.5, (points[k, 1] - y0) / size - 0.5
        value, weight = 0.0, 0.0
        left, top = math.floor(x), math.floor(y)
        for row in range(max(top, 0), min(top + 2, total.shape[0])):
            for column in range(max(left, 0), min(left + 2, total.shape[1])):
                if total[row, column] < np.inf:
                    share = (1 - abs(x - column)) * (1 - abs(y - row))
                    value, weight = value + share * total[row, column], weight + share
        costs[k] = value / weight if weight > MIN_WEIGHT else np.inf


def obstacles_near(grid: Grid, pose: Pose, reach: float, above: int = 0) -> Floats:
    """The centers of the cells in a square around a pose whose evidence is `above` a level."""
    box = pose.square(reach)
    cells = grid.cell(*box[:2]) + grid.cell(*box[2:])
    return _centers_above(grid.evidence, above, *cells, *grid.origin, grid.resolution)


@kernel
def _centers_above(
    evidence: Ints,
    level: int,
    top: int,
    left: int,
    bottom: int,
    right: int,
    x: float,
    y: float,
    size: float,
) -> Floats:
    centers, count = np.empty(((bottom - top + 1) * (right - left + 1), 2)), 0
    for row in range(max(top, 0), min(bottom + 1, evidence.shape[0])):
        for column in range(max(left, 0), min(right + 1, evidence.shape[1])):
            if evidence[row, column] > level:
                centers[count, 0], centers[count, 1] = (
                    x + (column + 0.5) * size,
                    y + (row + 0.5) * size,
                )
                count += 1
    return centers[:count]
