"""Taking stairs of any shape: head for the highest ground in reach, or the lowest."""

import numpy as np
from scipy import ndimage

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.frontiers import pieces_of, travel_distances
from dejanav.core.storeys.terrain import BEYOND_STEP, ENTRY_DISTANCE, LEVEL, Terrain
from dejanav.core.types.arrays import Floats, Mask
from dejanav.core.types.body import Body
from dejanav.core.types.storeys import Passage
from dejanav.core.types.world import Target

#: Ground is a step onward from this many meters of height, which is above the map's noise.
ONWARD = 2 * LEVEL
#: What a meter of clearance and a meter of path are worth, in meters of height. The robot then
#: keeps to the middle of a flight, and stops just past its end.
CLEARANCE_WORTH, PATH_COST = 0.5, 0.1
#: On a landing: an opening has this many cells at least; turning a radian to it costs as much as
#: this many meters of path; and once it has been looked at, so has all within so many meters.
MIN_OPENING, TURN_COST, LOOKED_AT = 10, 0.3, 0.4
#: Openings lie within this many cells of level ground, whose outermost cells have uneven heights.
FRINGE = 3
#: Before the first step, the way is sought within this many meters of the passage's entry.
SEARCH_RADIUS = 1.5
#: Seconds without getting higher or lower, after which the way counts as closed.
PATIENCE = 60.0
#: Meters within which a target is reached.
TOLERANCE = 0.15


class Climb:
    """One try of a passage. On a landing it looks into each opening, until one leads on."""

    def __init__(self, passage: Passage, body: Body) -> None:
        self.passage, self._body, self._sign = passage, body, np.sign(passage.rise)
        #: Where the robot has been; and whether it has left the floor that it began on.
        self.trail: list[Pose] = []
        self.begun = False
        #: How often it has turned back, and the most meters that it has been off the floor.
        self._turns, self._peak = 0, 0.0
        #: The best height in the direction of travel, and when it was reached.
        self._furthest, self._since = -np.inf, np.inf
        #: The targets that were reached or failed.
        self._looked_at = np.empty((0, 2))

    @property
    def under_way(self) -> bool:
        """Whether it is past the first step or has turned back. Until then the floor is no end."""
        return self._turns > 0 or self._peak > self._body.max_step + BEYOND_STEP

    @property
    def stranded(self) -> bool:
        """Whether the way is closed both onward and back."""
        return self._turns > 1

    def follow(self, pose: Pose, z: float) -> None:
        """Note where the robot is, and how high."""
        self.trail.append(pose)
        self._peak = max(self._peak, abs(z))

    def begin(self, pose: Pose) -> None:
        """The robot is on the first step. The way that it took begins a little before that."""
        self.begun, trail = True, [*self.trail, pose]
        if before := [k for k, spot in enumerate(trail) if spot.distance(pose) >= ENTRY_DISTANCE]:
            far, near = trail[before[-1] : before[-1] + 2]
            gaps = near.distance(pose), far.distance(pose)
            x, y = (float(np.interp(ENTRY_DISTANCE, gaps, (near[k], far[k]))) for k in (0, 1))
            self.trail = [Pose(x, y, near.yaw), *self.trail[before[-1] + 1 :]]

    def taken(self, rise: float) -> Passage:
        """The passage as the robot went through it."""
        path = np.array(list(dict.fromkeys(pose[:2] for pose in self.trail)))
        return Passage(path=path, rise=rise, taken=True)

    def choose(self, terrain: Terrain, pose: Pose, time: float) -> Target | None:
        """Where to go next; None if no way leads on."""
        grid = terrain.grid
        progress = self._sign * terrain.height
        here, (height, level) = self._sign * terrain.under(pose), terrain.level_around(pose)
        if here > self._furthest + ONWARD:
            self._furthest, self._since = here, time
        if time > self._since + PATIENCE:
            return None
        distances = travel_distances(grid, pose, self._body)
        reachable = np.isfinite(distances) & (grid.clearance >= self._body.planning_radius)
        onward = progress > here + ONWARD
        if self._sign * height > here + LEVEL / 2:  # At the very end of a ramp.
            onward |= level & (progress >= self._sign * height)
        cells = np.argwhere(reachable & onward)
        spots = grid.points(cells)
        if (untried := self._untried(spots)).any():
            worth = progress + CLEARANCE_WORTH * grid.clearance - PATH_COST * distances
            x, y = spots[untried][worth[tuple(cells[untried].T)].argmax()]
            return Target.at(x, y, TOLERANCE)
        stands = grid.points(np.argwhere(reachable & (progress > here - ONWARD)))
        return self._opening(terrain, level, pose, stands)

    def finished(self, target: Target) -> None:
        """The target was reached, or could not be."""
        self._looked_at = np.vstack([self._looked_at, target.face or target.points])

    def turn_back(self) -> None:
        """Head for where it came from."""
        self._turns, self._sign, self._looked_at = self._turns + 1, -self._sign, self._looked_at[:0]
        self._furthest, self._since = -np.inf, np.inf

    def _opening(self, terrain: Terrain, level: Mask, pose: Pose, stands: Floats) -> Target | None:
        """A place from which to look at the nearest edge of the level ground that is unseen."""
        open_ = ~terrain.rims
        near = ndimage.binary_dilation(level & open_, iterations=FRINGE, mask=open_)
        pieces = pieces_of(terrain.frame, near & terrain.unseen)
        spots = np.reshape([piece[0] for piece in pieces if len(piece) >= MIN_OPENING], (-1, 2))
        origin = pose if self.begun else Pose(*self.passage.path[:2][-1])
        if self.passage.taken and not self.begun:  # Its first steps are known to be here.
            spots = np.vstack([spots, self.passage.path])
        spots = spots[self._untried(spots)]
        if not self.begun:
            spots = spots[np.hypot(*(spots - origin[:2]).T) < SEARCH_RADIUS]
        if not (len(spots) and len(stands)):
            return None
        x, y = min(spots, key=lambda s: origin.distance(s) + TURN_COST * abs(pose.bearing(s)))
        stand = stands[[np.hypot(*(stands - (x, y)).T).argmin()]]
        return Target(points=stand, tolerance=2 * TOLERANCE, face=(x, y))

    def _untried(self, spots: Floats) -> Mask:
        gaps = np.linalg.norm(spots[:, None] - self._looked_at, axis=-1)
        return np.asarray(gaps.min(axis=1, initial=np.inf) > LOOKED_AT)
