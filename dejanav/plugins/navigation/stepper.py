"""Follows a route with fixed steps and turns."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from dejanav import Body, Floats, Grid, Mask, Move, Observation, Pose, Steps
from dejanav.plugins.navigation.route import Route, obstacles_near

#: What one turn is worth, in meters of path.
TURN_COST = 0.03


class Stepper:
    """Looks two strides ahead over all headings. It never repeats a stride that was blocked."""

    def __init__(self, body: Body, drive: Steps) -> None:
        self._radius, self._drive = body.radius, drive
        half = math.floor(math.pi / drive.turn + 1e-6)
        self._turns = np.array(sorted(range(-half, half + 1), key=abs))
        self._blocked = np.empty((0, 3))
        self._trail = np.empty((0, 2))
        self._turning = 0

    def sense(self, observation: Observation, pose: Pose) -> None:
        """Note a stride that was blocked."""
        if observation.collided:
            self._blocked = np.vstack([self._blocked[-63:], pose])

    def face(self, pose: Pose, point: tuple[float, float]) -> Move | None:
        """The turn toward a point; None once it is as straight ahead as turns allow."""
        bearing = pose.bearing(point)
        if abs(bearing) <= 0.65 * self._drive.turn:
            return None
        return Move.LEFT if bearing > 0 else Move.RIGHT

    def bumped(self, pose: Pose, headings: Floats) -> Mask:
        """Along which headings a stride from here has been blocked."""
        here = self._blocked[np.hypot(*(self._blocked[:, :2] - pose[:2]).T) < 0.05]
        alike = np.cos(headings[:, None] - here[:, 2]) > math.cos(self._drive.turn / 2)
        return np.asarray(alike.any(axis=1))

    def follow(self, grid: Grid, pose: Pose, route: Route) -> Move | None:
        """The next move; None if no stride is possible."""
        stride, turns = self._drive.forward, self._turns
        headings = pose.yaw + turns * self._drive.turn
        strides = stride * np.column_stack([np.cos(headings), np.sin(headings)])
        here = np.array(pose[:2])
        obstacles = obstacles_near(grid, pose, 2 * stride + self._radius + 0.1)
        room = np.linalg.norm(obstacles - here, axis=1).min(initial=np.inf)
        least = min(self._radius - 0.02, room - 0.005)

        first = here + strides
        second = first[:, None] + strides
        cost = stride + TURN_COST * np.abs(turns) + self._risk(here, strides, obstacles, least)
        cost[turns * self._turning < 0] += 4 * TURN_COST
        onward = (
            stride
            + TURN_COST
            * np.abs(np.angle(np.exp(1j * (headings - headings[:, None]))))
            / self._drive.turn
        )
        onward += self._risk(first[:, None], strides, obstacles, least) + route.remaining(second)
        onward += self._staleness(second)
        near = route.remaining(first)
        goals, tolerance = route.target.points, route.target.tolerance
        arrived = _within(first, goals[_within(goals, here[None], stride + tolerance)], tolerance)
        cost += np.where(arrived, 0, np.maximum(onward.min(axis=1), near - 0.1).clip(max=1e4))
        cost += self._staleness(first)
        cost[self.bumped(pose, headings)] = np.inf

        best = int(cost.argmin())
        if not np.isfinite(cost[best]):
            return None
        self._turning = int(np.sign(turns[best]))
        if turns[best]:
            return Move.LEFT if turns[best] > 0 else Move.RIGHT
        self._trail = np.vstack([self._trail[-11:], here])
        return Move.FORWARD

    def _risk(self, starts: Floats, strides: Floats, obstacles: Floats, least: float) -> Floats:
        """A cost for strides that pass close to obstacles; inf for those closer than `least`."""
        offsets = obstacles - starts[..., None, :]
        along = (offsets * strides[:, None]).sum(axis=-1) / self._drive.forward**2
        squares = (offsets**2).sum(axis=-1)
        share = along.clip(0, 1)
        gaps = squares - (2 * along - share) * share * self._drive.forward**2
        room = np.sqrt(np.where(along > 0, gaps, np.inf).min(axis=-1, initial=np.inf).clip(min=0))
        return np.where(room < least, np.inf, 12 * (self._radius + 0.04 - room).clip(min=0))

    def _staleness(self, points: Floats) -> Floats:
        """A cost for coming back to where the robot just was, which breaks oscillations."""
        gaps = np.linalg.norm(points[..., None, :] - self._trail, axis=-1)
        return np.asarray(0.15 * (gaps < 0.3 * self._drive.forward).sum(axis=-1))


def _within(points: Floats, goals: Floats, tolerance: float) -> Mask:
    return np.asarray((cdist(points, goals) <= tolerance).any(axis=1))
