"""Navigation targets from which an object is within reach, or in full view."""

from collections.abc import Callable

import numpy as np

import dejanav
from dejanav import Body, Floats, Instance, Pose, Situation, Target, approach_poses

#: Seconds between checks of the target. Each new target costs a new global plan.
CHECK_INTERVAL = 6.0
#: Within this many meters of an object's reach, the floor around it is still being mapped.
NEAR = 2.0
#: In cells: every position is this near to a cell's center.
CELL_TOLERANCE = 0.75
#: Only the nearest so many objects are approached, as each takes milliseconds and an office may
#: have 1,000 chairs. The ProcTHOR houses have up to 18, and a generated one of 50 rooms has 33.
MAX_AIMS = 40


class Approach:
    """Keeps the same target until the objects or the floor around them change."""

    def __init__(self) -> None:
        self.target: Target | None = None
        self.aims: list[Instance] = []
        #: By id: an object's points when its approach poses were found, and those poses.
        self._poses: dict[int, tuple[Floats, Floats]] = {}
        #: When the target was last checked, and where the robot last had none.
        self.checked_at, self._start = 0.0, Pose()

    def start(self, pose: Pose) -> Pose:
        """Where the approach began, or would. Aims are chosen from there, so that they hold."""
        return self._start if self.target else pose

    def update(
        self, situation: Situation, aims: list[Instance], reach: Callable[[Instance], float]
    ) -> Target | None:
        """The target for some objects; None if there are none."""
        now = situation.observation.time
        self._start = self.start(situation.pose)
        aims = sorted(aims, key=lambda item: item.distance(self._start))[:MAX_AIMS]
        if self.target is None:
            self._poses.clear()
        elif {item.id for item in aims} != {item.id for item in self.aims}:
            self.target = None
        self.aims = aims
        if not aims or (self.target and now < self.checked_at + CHECK_INTERVAL):
            return self.target
        grid = situation.world.static.grid
        self.checked_at, tolerance = now, CELL_TOLERANCE * grid.resolution
        changed = self.target is None
        for item in aims:
            points, poses = self._poses.get(item.id, (None, np.empty((0, 2))))
            near = item.distance(situation.pose) < reach(item) + NEAR
            if near or points is not item.points:
                fresh = approach_poses(grid, item, reach(item) - tolerance)
                self._poses[item.id] = item.points, fresh
                changed = changed or not np.array_equal(fresh, poses)
        if changed:
            everywhere = np.vstack([self._poses[item.id][1] for item in aims])
            self.target = Target(points=everywhere, tolerance=tolerance)
        return self.target


def viewing_target(
    situation: Situation, item: Instance, distances: tuple[float, float], body: Body
) -> Target | None:
    """Seen floor between two distances from an object, if there is any within a short drive."""
    (near, far), pose = distances, situation.pose
    grid = dejanav.explored_part(situation.world.static.grid, pose, 2 * far + 1)
    spots, (x, y, _) = approach_poses(grid, item, far), item.position.tolist()
    spots = spots[~dejanav.within_reach(grid, item, spots, near)[0]]
    drives = dejanav.travel_distances(grid, pose, body, most=2 * far)
    spots = spots[grid.sample(drives, spots, outside=np.inf) <= 2 * far]
    return Target(points=spots, face=(x, y)) if len(spots) else None
