"""Object-goal policy: approach the best candidate, and confirm it before stopping."""

from enum import Enum

import numpy as np

import dejanav
from dejanav import Context, Failure, Instance, Move, Pose, Situation, Stop, Target, within_reach
from dejanav.plugins.policy.approach import Approach, viewing_target
from dejanav.plugins.policy.candidates import Candidates
from dejanav.plugins.policy.goal_seeker import Choice, GoalSeeker
from dejanav.plugins.policy.options import PolicyOptions

#: A percept holds for as long as the robot stays within this many meters of where it was taken.
SAME_SPOT = 0.15
#: The share of the reach given up after each failed confirmation: about one step in a meter.
CLOSER = 0.22
#: A base that drives by velocities is still moving when it decides to stop. It gives up these
#: meters of the reach: three deviations of what a LoCoBot strays while it ends a turn.
BRAKING_DRIFT = 0.08


class State(Enum):
    """The states of `ObjectSeeker`."""

    SEARCH = "search"  # No candidate is worth a visit, so exploration decides.
    APPROACH = "approach"  # Drive until one of the best is within reach.
    CONFIRM = "confirm"  # Face it and wait for the detector. Stop if it is likely enough.
    REJECT = "reject"  # It was not. Back off to where the detector sees it whole.


class ObjectSeeker(GoalSeeker):
    """A state machine over the posteriors of `Candidates`."""

    def __init__(self, context: Context, options: PolicyOptions, reach: float) -> None:
        if isinstance(context.body.drive, dejanav.Velocities):
            reach = max(reach - BRAKING_DRIFT, reach / 2)
        self._context, self._options = context, options
        self.state, self._reach = State.SEARCH, reach * (1 - options.reach_margin)
        self._candidates, self._approach = Candidates(context.likeness, options), Approach()
        #: In CONFIRM and REJECT: the look to take, the object's id, and when the look was taken.
        self._look: Target | None = None
        self._subject, self._looked_at = 0, 0.0
        #: Where the robot stands, and since when.
        self._spot: Pose | None = None
        self._spot_since, self._now = 0.0, 0.0
        #: The latest percept, and where the robot was when it came.
        self._percept, self._perceived_from = dejanav.Percept(time=-1.0), Pose()

    @property
    def at_goal(self) -> bool:
        return self.state in (State.CONFIRM, State.REJECT)

    def choose(self, situation: Situation) -> Choice:
        self._now = situation.observation.time
        if situation.percept:
            self._percept, self._perceived_from = situation.percept, situation.pose
        moved = self._spot.distance(situation.pose) if self._spot else 0.0
        if self._spot is None or moved > SAME_SPOT:
            self._spot, self._spot_since = situation.pose, self._now
            self._candidates.effort += moved / self._options.long_search
        self._candidates.error_rate = self._percept.miss_rate
        self.state, choice = self._transition(situation)
        self._context.layers["policy"] = dejanav.TextLayer(text=self.state.value)
        return choice

    def finished(self, target: Target, failure: Failure | None) -> None:
        aims, self._approach.target = self._approach.aims, None
        if self.at_goal:
            self._look, self._looked_at = None, self._now
        elif failure:
            self.failure = failure if any(map(self._candidates.certain, aims)) else self.failure
            self._candidates.defer(aims, self._now)
        elif self._approach.checked_at == self._now:  # A fresh target led to none within reach.
            self._candidates.attempts.update(item.id for item in aims)

    def relax(self) -> None:
        self._candidates.effort, self._candidates.deferred, self.failure = 1.0, {}, None

    def _transition(self, situation: Situation) -> tuple[State, Choice]:
        pose, candidates = situation.pose, self._candidates
        items = candidates.among(situation.world, self._approach.start(pose), self._now)
        reached = [item for item in items if self._bearing(situation, item) is not None]
        if any(candidates.certain(item) and self._measured(item, pose) for item in reached):
            return State.CONFIRM, Stop.ARRIVED
        present = items if self.state is State.REJECT else reached
        subject = next((item for item in present if item.id == self._subject), None)
        if self.at_goal and subject:
            if self._look or self._percept.time < max(self._looked_at, self._spot_since):
                return self.state, self._look or Move.WAIT
            if self.state is State.CONFIRM:
                return self._decide(situation, subject)
        if reached:
            self._subject, self.failure, self._approach.target = reached[0].id, None, None
            self._look = Target.look(pose, self._bearing(situation, reached[0]) or 0.0)
            return State.CONFIRM, self._look
        begun, worth = {item.id for item in self._approach.aims}, candidates.worth_a_visit
        aims = [o for o in items if worth(o, 0 if o.id in begun else o.distance(pose), self._now)]
        target = self._approach.update(situation, aims, self._reach_of)
        return State.APPROACH if target else State.SEARCH, target

    def _decide(self, situation: Situation, item: Instance) -> tuple[State, Choice]:
        """The robot has faced the object, and no detection had it as certain and within reach."""
        trusted = self._candidates.certain(item) and item.last_seen >= 0  # Seen on this visit.
        # Up close, a detector may miss it. The map then gives the range, which needs a margin.
        well_within = item.distance(situation.pose) <= self._reach * (1 - CLOSER)
        if trusted and well_within and item.last_seen < self._spot_since:
            return State.CONFIRM, Stop.ARRIVED
        self._candidates.attempts[item.id] += 1
        self.state = State.REJECT
        if self._candidates.attempts[item.id] == 1 and not trusted:
            distances = self._options.viewing_distance
            self._look = viewing_target(situation, item, distances, self._context.body)
        return self._transition(situation)

    def _reach_of(self, item: Instance) -> float:
        return self._reach * (1 - CLOSER) ** self._candidates.attempts[item.id]

    def _bearing(self, situation: Situation, item: Instance) -> float | None:
        """That of the object's nearest point, if the map has it within reach."""
        pose, reach = situation.pose, self._reach_of(item)
        if item.distance(pose) > reach:
            return None
        near, points = within_reach(situation.world.static.grid, item, np.array([pose[:2]]), reach)
        return pose.bearing(points[0]) if near[0] else None

    def _measured(self, item: Instance, pose: Pose) -> bool:
        """Whether a detection from this spot has it within reach, since the map may drift."""
        here = self._perceived_from.to(pose)[:2]  # The robot slips as it turns.
        return min(item.last_seen, self._percept.time) >= self._spot_since and any(
            np.hypot(*(found.points[:, :2] - here).T).min(initial=np.inf) <= self._reach
            for found in self._percept.detections
            if found.category in item.evidence
        )
