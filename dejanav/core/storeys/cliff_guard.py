"""A virtual cliff sensor: the robot looks down before it steps on ground that it has not seen."""

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.storeys.terrain import LEVEL, RISER, Terrain, step_limit
from dejanav.core.types.actions import MAX_LOOKS, Action, Look, Move, Velocity
from dejanav.core.types.body import Body, Steps
from dejanav.core.types.observation import Observation

#: Meters that are checked past a stride and to each side of it: three deviations of a LoCoBot's.
MARGIN = 0.12
#: The share of that ground which may be unseen.
MAX_UNSEEN = 0.05
#: A look down holds within this many meters, plus radians.
SAME_VIEW = 0.2


def motion_since(before: Pose | None, pose: Pose) -> float:
    """The meters plus radians from an earlier pose; inf if there is none."""
    return before.distance(pose) + abs(before.to(pose).yaw) if before else np.inf


class CliffGuard:
    """Also aims the camera, if the body can tilt it: level on a floor, and down on stairs."""

    def __init__(self, body: Body) -> None:
        self._body, self._max_looks = body, MAX_LOOKS if body.tilt else 0
        #: How many `Look`s the camera is tilted down by.
        self.looks = 0
        #: Whether a look down is under way, and whether the last motion was refused.
        self._checking = self._refused = False
        #: Where it last looked down.
        self._checked: Pose | None = None

    def sense(self, observation: Observation) -> Observation:
        """Note the camera's tilt. A motion that was refused is reported as a collision."""
        body, refused, self._refused = self._body, self._refused, False
        if body.tilt and body.camera and observation.camera:
            pitch = observation.camera.mount.pitch - body.camera.mount.pitch
            self.looks = round(pitch / body.tilt)
        return observation.model_copy(update={"collided": True}) if refused else observation

    def look_down(self, pose: Pose) -> bool:
        """Begin a look at the ground just ahead, unless it has been looked at from here."""
        if self._max_looks and motion_since(self._checked, pose) > SAME_VIEW:
            self._checked, self._checking = pose, True
        return self._checking

    def aim(self, climbing: bool) -> Look | None:
        """The tilt that comes before any other action, if one is due."""
        self._checking &= self.looks < self._max_looks
        wanted = self._max_looks if self._checking else min(int(climbing), self._max_looks)
        return None if wanted == self.looks else Look.DOWN if wanted > self.looks else Look.UP

    def guarded(self, action: Action, pose: Pose, terrain: Terrain, climbing: bool) -> Action:
        """The action, if its ground is safe. Only a climb goes down a second step."""
        if not (stride := self._stride(action)):
            return action
        along, across = np.mgrid[0 : abs(stride) + MARGIN : terrain.frame.resolution, -1:1:3j]
        spots = pose.apply(np.stack([np.sign(stride) * along, MARGIN * across], axis=-1))
        ground, limit = terrain.frame.sample(terrain.height, spots), step_limit(self._body)
        if np.isnan(ground).mean() > MAX_UNSEEN and self.look_down(pose):
            return Look.DOWN
        falls = ground[:-RISER] - ground[RISER:] > limit
        leaves = not climbing and (ground[:, 1] < min(-limit, ground[0, 1] - 2 * LEVEL)).any()
        void = terrain.frame.sample(terrain.void, spots[RISER:])
        self._refused = bool(leaves or falls.any() or void.any())
        return Move.WAIT if self._refused else action

    def _stride(self, action: Action) -> float:
        """The meters that an action takes the robot before it can stand again."""
        drive = self._body.drive
        if isinstance(drive, Steps):
            return drive.forward * (action is Move.FORWARD)
        speed = action.linear if isinstance(action, Velocity) else 0.0
        return speed * (2 * drive.period + abs(speed) / (2 * drive.linear_acceleration))
