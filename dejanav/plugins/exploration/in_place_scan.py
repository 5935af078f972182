"""In-place scan: turns on the spot toward unknown space, which cost steps but no distance."""

import math
from collections import deque
from functools import cache

import numpy as np

from dejanav import Body, Floats, Situation, Target, unknown_in_view

#: A field of view of at least this many radians gains nothing from a turn.
ALL_AROUND = 5.0
#: The share of the sensor's range within which unknown space counts.
USEFUL_RANGE = 0.8
#: Meters within which a direction is not scanned again; and the smallest turn, in radians.
SAME_SPOT, MIN_TURN = 0.4, 0.3
#: This many of the latest turns are remembered, each as having shown this share of the view: its
#: edges may still hide something.
TURNS_KEPT, SHOWN = 13, 0.8
#: Stopping for a turn costs as much as turning by this many half circles.
STOP_COST = 0.5
#: The headings that are compared, 5 degrees apart.
COMPASS = np.arange(72) * math.tau / 72
_TURNS = np.angle(np.exp(1j * COMPASS))
_TURN_COSTS = STOP_COST + np.abs(_TURNS) / math.pi


def windows(per_radian: Floats, fov: float) -> Floats:
    """Values per radian along `COMPASS`, summed over the view at each heading."""
    return np.asarray(per_radian @ _covered(fov))


@cache
def _covered(fov: float) -> Floats:
    inside = np.cos(COMPASS[:, None] - COMPASS) >= math.cos(min(fov / 2, math.pi))
    return np.asarray(inside * COMPASS[1])


class InPlaceScan:
    """Turns wherever at least `area` square meters of unknown are in sight but not in view."""

    def __init__(self, body: Body, area: float) -> None:
        (self._fov, self._range), self._area = body.view, area
        self._in_view = np.abs(_TURNS) < self._fov / 2
        self._scanned: deque[tuple[float, float, float]] = deque(maxlen=TURNS_KEPT)
        #: The turn under way. Clear it when it is finished.
        self.target: Target | None = None

    def choose(self, situation: Situation) -> Target | None:
        """The turn to make now, if any."""
        if self.target or self._fov > ALL_AROUND:
            return self.target
        pose, angles = situation.pose, situation.pose.yaw + COMPASS
        unknown = unknown_in_view(
            situation.world.grid, pose[:2], angles, USEFUL_RANGE * self._range
        )
        unknown[self._in_view] = 0
        for x, y, yaw in self._scanned:
            if pose.distance((x, y)) < SAME_SPOT:
                unknown[np.cos(angles - yaw) > math.cos(SHOWN * self._fov / 2)] = 0
        area_per_turn = windows(unknown, self._fov) / _TURN_COSTS
        best = int(area_per_turn.argmax())
        if area_per_turn[best] >= self._area and abs(_TURNS[best]) > MIN_TURN:
            self._scanned.append((pose.x, pose.y, angles[best]))
            self.target = Target.look(pose, float(_TURNS[best]))
        return self.target
