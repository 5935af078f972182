"""Turns the goal into a target once the map says where it is, and decides when to stop."""

import math
from collections import Counter

import numpy as np

from dejanav.core.actions import Move, Stop
from dejanav.core.approach import approach_spots, within_reach
from dejanav.core.errors import Failure
from dejanav.core.geometry import Pose
from dejanav.core.goals import AreaGoal, ObjectGoal, PointGoal
from dejanav.core.interfaces import Context
from dejanav.core.objects import Instance
from dejanav.core.observation import Percept
from dejanav.core.vocabulary import ROOM_SIGNS
from dejanav.core.world import Situation, Target

#: Beliefs above which an object is worth a visit, and worth a stop.
PLAUSIBLE, CERTAIN = 0.5, 0.9
#: Seconds after which a target is drawn afresh, and after which a blocked one is tried again.
REFRESH, RETRY = 6, 30

Intent = Target | Move | Stop | None


class Pursuit:
    """The pursuit of no goal: exploration decides everything."""

    def choose(self, situation: Situation) -> Intent:
        """Where to go, or to wait, or that it is over; None leaves the step to exploration."""
        return None

    def finished(self, target: Target, failure: Failure | None) -> None:
        """The target was reached, or could not be."""

    def exhausted(self) -> Stop | None:
        """How the episode ends when nothing is left to explore; None to be asked again."""
        return Stop.EXPLORED


class PointPursuit(Pursuit):
    """Heads for a point, assuming that what is unseen is open.

    With `waypoints`, exploration leads the way for as long as it has somewhere to go.
    """

    def __init__(self, goal: PointGoal, waypoints: bool) -> None:
        point = np.array([[goal.x, goal.y]])
        self._next: Intent = Target(points=point, tolerance=0.7 * goal.reach, unknown_cost=1.2)
        self._waypoints = waypoints

    def choose(self, situation: Situation) -> Intent:
        return None if self._waypoints else self._next

    def finished(self, target: Target, failure: Failure | None) -> None:
        self._next = Stop.UNREACHABLE if failure else Stop.ARRIVED

    def exhausted(self) -> None:
        self._waypoints = False


class ObjectPursuit(Pursuit):
    """Goes to the nearest known instance, and stops only after seeing it from within reach.

    An instance that is not seen on arrival is approached more closely, and given up after that.
    """

    def __init__(self, context: Context, categories: tuple[str, ...], reach: float) -> None:
        self._vocabulary = context.vocabulary
        self._categories = categories
        self._wanted: dict[str, bool] = {}
        self._reach = reach - 0.02
        # A look around costs no distance, and may show the goal or a remembered place.
        camera = context.body.camera
        self._survey = [(math.tau - camera.fov) / 3 + 0.1] * 3 if camera else []
        self._target: Target | None = None
        self._aims: list[int] = []
        self._doubts: Counter[int] = Counter()
        self._blocked_until: dict[int, float] = {}
        self._facing: int | None = None
        self._faced_at: float | None = None
        self._stand: Pose | None = None
        self._percept = Percept(time=-1.0)
        self._now = self._chosen_at = self._still_since = 0.0

    def choose(self, situation: Situation) -> Intent:
        self._keep_time(situation)
        candidates = [item for item in situation.world.objects if self._is_candidate(item)]
        here = np.array([situation.pose[:2]])
        close = []
        for item in candidates:
            reached, nearest = within_reach(situation.world.grid, item, here, self._reach_of(item))
            if reached[0]:
                if self._in_plain_reach(item):
                    return Stop.ARRIVED
                close.append((item, nearest[0]))
        if close:
            item, point = close[0]
            return self._confirm(situation, item, (point[0], point[1]))
        if self._facing is not None:
            self._facing = self._faced_at = self._target = None
        if self._survey:
            self._target = self._target or Target.look(situation.pose, self._survey[-1])
            return self._target
        return self._approach(situation, candidates)

    def finished(self, target: Target, failure: Failure | None) -> None:
        if self._facing is not None:
            self._faced_at = self._now
        elif self._survey:
            self._survey.pop()
        elif failure:
            self._blocked_until |= dict.fromkeys(self._aims, self._now + RETRY)
        elif self._chosen_at == self._now:
            self._doubts.update(self._aims)
        self._target = None

    def exhausted(self) -> Stop:
        return Stop.UNREACHABLE if self._blocked_until else Stop.NOT_FOUND

    def _keep_time(self, situation: Situation) -> None:
        self._now = situation.observation.time
        if self._stand is None or self._stand.distance(situation.pose) > 0.15:
            self._stand, self._still_since = situation.pose, self._now
        if situation.percept:
            self._percept = situation.percept

    def _in_plain_reach(self, item: Instance) -> bool:
        """Whether it was just seen, and measured within reach: the map may have drifted."""
        if min(item.last_seen, self._percept.time) < self._still_since or item.belief < CERTAIN:
            return False
        return any(
            np.hypot(found.points[:, 0], found.points[:, 1]).min(initial=np.inf) <= self._reach
            for found in self._percept.detections
            if found.category in item.evidence
        )

    def _is_candidate(self, item: Instance) -> bool:
        if (name := item.category) not in self._wanted:
            self._wanted[name] = any(self._vocabulary.same(name, c) for c in self._categories)
        return self._wanted[name] and item.belief >= PLAUSIBLE and self._doubts[item.id] < 3

    def _reach_of(self, item: Instance) -> float:
        return self._reach * (1 - 0.22 * self._doubts[item.id])

    def _confirm(self, situation: Situation, item: Instance, point: tuple[float, float]) -> Intent:
        if self._facing != item.id:
            self._facing, self._faced_at = item.id, None
        if self._faced_at is None:
            return Target.look(situation.pose, situation.pose.bearing(point))
        if self._percept.time < self._faced_at:
            return Move.WAIT
        self._doubts[item.id] += 1
        self._facing = self._target = None
        return self.choose(situation)

    def _approach(self, situation: Situation, candidates: list[Instance]) -> Target | None:
        open_ = [item for item in candidates if self._blocked_until.get(item.id, 0) <= self._now]
        aims = [item.id for item in open_]
        if self._target is None or aims != self._aims or self._now >= self._chosen_at + REFRESH:
            grid = situation.world.grid
            margin = 0.75 * grid.resolution
            spots = [approach_spots(grid, item, self._reach_of(item) - margin) for item in open_]
            self._aims, self._chosen_at = aims, self._now
            self._target = Target(points=np.concatenate(spots), tolerance=margin) if spots else None
        return self._target


def pursue(context: Context, waypoints: bool) -> Pursuit:
    """The pursuit of the episode's goal. A room is found by the furniture that marks it."""
    goal = context.goal
    if isinstance(goal, PointGoal):
        return PointPursuit(goal, waypoints)
    if isinstance(goal, ObjectGoal):
        return ObjectPursuit(context, (goal.category,), goal.reach)
    if isinstance(goal, AreaGoal):
        return ObjectPursuit(context, ROOM_SIGNS.get(context.vocabulary(goal.room), ()), 0.6)
    return Pursuit()
