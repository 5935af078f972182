"""Trajectory rollout: a local planner that scores short arcs against the global plan."""

import math
import statistics
from collections import deque

import numpy as np
from scipy.spatial import cKDTree

from dejanav import Body, Floats, Grid, Observation, Pose, Velocities, Velocity
from dejanav.plugins.navigation.global_plan import OFF_THE_PLAN, GlobalPlan, obstacles_near

#: A longer gap between observations, in seconds, is a pause and not a slow sensor.
MAX_PERIOD = 0.5
#: The period is the median of so many gaps. A command was missed once the second share of a further
#: period has passed.
INTERVALS, MISSED = 9, 0.9
#: After a contact, the robot faces the point this many meters along its plan.
TURN_AWAY = 0.25
#: Trajectories keep this many meters between the body and the centers of occupied cells. That is
#: less than a plan keeps, so that any plan can be followed.
SAFETY_MARGIN = 0.01
#: A point within this many radians is ahead.
FACING = 0.15
#: Each meter by which a trajectory has less room to spare than the first costs the second.
SPARE_ROOM, TIGHT_COST = 0.1, 0.5
#: A base strays from its arc before it can react, the further the faster it is. So full speed takes
#: these meters to spare, and less room allows less in proportion, but at least this share.
FULL_SPEED_ROOM, CRAWL = 0.12, 0.25
#: The plan's direction is read on a ring of this many meters about a trajectory's end. A radian
#: between it and the heading costs as much: the arc on that ring.
RING = 0.12
#: In meters of path: what arriving is worth, and each second sooner; and what standing still costs.
ARRIVAL_GAIN, STANDING_COST = 0.1, 0.05
#: The speeds that are tried, as shares of the limits, and the points along each trajectory.
LINEAR_SHARES, ANGULAR_SHARES = (0, 0.1, 0.25, 0.5, 0.75, 1), (0, 0.05, 0.12, 0.25, 0.4, 0.65, 1)
SAMPLES = 12
_COMPASS = np.exp(1j * np.arange(16) * math.tau / 16)


class RolloutController:
    """Every command is within the speed limits, and within one period's change of the last."""

    def __init__(self, body: Body, drive: Velocities, horizon: float) -> None:
        self._radius, self._drive = body.radius, drive
        self._accelerations = np.array([drive.linear_acceleration, drive.angular_acceleration])
        #: The seconds between observations, of late and as a rule.
        self._intervals: deque[float] = deque(maxlen=INTERVALS)
        self._period = drive.period
        # A trajectory that is clear for this long also leaves room to brake.
        horizon = max(horizon, drive.max_linear / drive.linear_acceleration + drive.period)
        self._times = np.linspace(0, horizon, SAMPLES + 1)[1:]
        linear = drive.max_linear * np.array(LINEAR_SHARES)
        angular = drive.max_angular * np.array(ANGULAR_SHARES)
        pairs = np.meshgrid(linear, np.concatenate([angular, -angular[1:]]), indexing="ij")
        self._choices = np.stack(pairs, axis=-1).reshape(-1, 2)
        self._speeds = self._command = np.zeros(2)
        self._commanded_at = -np.inf
        self._time, self._touching = 0.0, False

    def sense(self, observation: Observation, pose: Pose) -> None:
        """Work out the present speeds. The base slows down in periods with no command."""
        if 0 < (interval := observation.time - self._time) <= MAX_PERIOD:
            self._intervals.append(interval)
            self._period = statistics.median_low(self._intervals)
        self._time = observation.time
        self._touching |= observation.collided
        idle = min(self._time - self._commanded_at - self._period, 1e6)
        braked = self._accelerations * idle * (idle > MISSED * self._period)
        slowed = np.maximum(np.abs(self._command) - braked, 0)
        self._speeds = np.sign(self._command) * slowed * (not observation.collided, 1)

    def face(self, pose: Pose, point: tuple[float, float]) -> Velocity | None:
        """Brake and turn toward a point; None once it is ahead and the turn has ended."""
        bearing, drive = pose.bearing(point), self._drive
        if abs(bearing) < FACING:
            turning = abs(self._speeds[1]) > drive.angular_acceleration * self._period
            return self.halt() if turning else None
        speed = min(math.sqrt(drive.angular_acceleration * abs(bearing)), drive.max_angular)
        return self.send(np.array([0, math.copysign(speed, bearing)]))

    def halt(self) -> Velocity:
        """Brake."""
        return self.send(np.zeros(2))

    def follow(self, grid: Grid, pose: Pose, plan: GlobalPlan) -> Velocity:
        """The first command of the best trajectory; a braking one if none is clear."""
        if self._touching:
            # After a contact it first turns on the spot, so as not to scrape along.
            x, y = plan.onward(pose, TURN_AWAY)[-1].tolist()
            if turn := self.face(pose, (x, y)):
                return turn
            self._touching = False
        paths, headings = self._simulate(pose)
        cost = self._risk(grid, pose, paths)
        ends = paths[:, -1]
        ring = plan.remaining(
            ends[:, None] + RING * np.column_stack([_COMPASS.real, _COMPASS.imag])
        )
        here = plan.remaining(ends).clip(max=OFF_THE_PLAN)
        falls = np.nan_to_num(here[:, None] - ring, neginf=0).clip(min=0)
        astray = np.abs(np.angle((falls**2 @ _COMPASS + 1e-12) * np.exp(-1j * headings)))
        onward = here + RING * astray

        gaps = plan.goals.query(paths, distance_upper_bound=plan.target.tolerance + 1e-9)[0]
        arrives = np.isfinite(gaps)
        sooner = self._times[-1] - self._times[arrives.argmax(axis=1)]
        cost += np.where(arrives.any(axis=1), -ARRIVAL_GAIN * (1 + sooner), onward)
        cost[0] += STANDING_COST
        best = int(cost.argmin())
        return self.send(self._choices[best] if np.isfinite(cost[best]) else np.zeros(2))

    def _simulate(self, pose: Pose) -> tuple[Floats, Floats]:
        """Each choice's positions over time, as the speeds ramp to it, and its last heading."""
        step = self._times[0]
        ramp = self._accelerations * np.maximum(self._times, self._period)[:, None]
        speeds = self._speeds + (self._choices - self._speeds)[:, None].clip(-ramp, ramp)
        turns = speeds[..., 1] * step
        headings = pose.yaw + np.cumsum(turns, axis=1)
        moves = np.cumsum(speeds[..., 0] * step * np.exp(1j * (headings - turns / 2)), axis=1)
        return np.stack([pose.x + moves.real, pose.y + moves.imag], axis=-1), headings[:, -1]

    def _risk(self, grid: Grid, pose: Pose, paths: Floats) -> Floats:
        reach = self._drive.max_linear * self._times[-1] + self._radius + 2 * SPARE_ROOM
        obstacles = cKDTree(obstacles_near(grid, pose, reach))
        room = obstacles.query(paths)[0].min(axis=1)
        least = min(self._radius + SAFETY_MARGIN, obstacles.query(pose[:2])[0] - 1e-6)
        lacking = (self._radius + SPARE_ROOM - room).clip(min=0)
        limit = self._drive.max_linear * ((room - self._radius) / FULL_SPEED_ROOM).clip(min=CRAWL)
        unsafe = (room < least) | (self._choices[:, 0] > limit)
        return np.where(unsafe, np.inf, TIGHT_COST * lacking)

    def send(self, wanted: Floats) -> Velocity:
        """The command nearest to some linear and angular speed that the limits allow."""
        change = self._accelerations * self._period
        self._command = self._speeds + (wanted - self._speeds).clip(-change, change)
        self._commanded_at = self._time
        return Velocity(linear=self._command[0], angular=self._command[1])
