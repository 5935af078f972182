"""A local planner for a base with fixed steps and turns."""

import cmath
import math

import numpy as np
from numpy.typing import NDArray

from dejanav import (
    Body,
    Floats,
    Grid,
    Ints,
    Mask,
    Move,
    Observation,
    Pose,
    Steps,
    closest,
    inlined,
    kernel,
)
from dejanav.plugins.navigation.global_plan import OFF_THE_PLAN, GlobalPlan, obstacles_near

#: What one turn is worth, in meters of path.
TURN_COST = 0.03
#: The meters kept from what may be a person: three deviations of a LoCoBot's stride. A meter less
#: is worth the second, in meters of path.
PERSONAL_SPACE, INTRUSION_COST = 0.1, 8.0
#: Before it cuts half way into that space, the robot waits for this many steps; and for fewer
#: before a slighter cut. People seldom stand for longer.
MAX_YIELDS = 20
#: Having begun to turn, it takes this many turns' worth to turn back.
REVERSAL = 4
#: A point within this share of a turn is ahead: over half, so that noise does not turn it back.
FACING = 0.65
#: In meters: a stride may come nearer to a cell's center than the body's radius by the first, as
#: the surface may lie further back; and from a tighter spot, nearer than it is by the second.
OVERLAP, CREEP = 0.02, 0.005
#: Each meter by which a stride has less room to spare than the first costs the second, in meters.
SPARE_ROOM, TIGHT_COST = 0.04, 12.0
#: Ending within this share of a stride from one of so many recent spots costs these meters each.
REVISIT_RADIUS, TRAIL, REVISIT_COST = 0.3, 12, 0.15
#: A second stride may gain at most these meters on the plan's cost to go, which is interpolated.
MAX_GAIN = 0.1
#: So many blocked strides are remembered, each for spots within these meters of its start.
BUMPS, BUMP_RADIUS = 64, 0.05
_Complex = NDArray[np.complex128]


class DiscreteController:
    """Looks two strides ahead over all headings. It never repeats a stride that was blocked."""

    def __init__(self, body: Body, drive: Steps) -> None:
        self._radius, self._drive = body.radius, drive
        half = math.floor(math.pi / drive.turn + 1e-6)
        self._turns = np.array(sorted(range(-half, half + 1), key=abs))
        self._blocked = np.empty((0, 3))
        #: In the body's frame, each first stride; and for each, where every second one ends, and
        #: last where it ends itself.
        self._strides = drive.forward * np.exp(1j * self._turns * drive.turn)
        self._ends = self._strides[:, None] + np.append(self._strides, 0)
        self._trail = np.empty(0, dtype=complex)
        self._turning = self._yielded = 0

    def sense(self, observation: Observation, pose: Pose) -> None:
        """Note a stride that was blocked."""
        if observation.collided:
            self._blocked = np.vstack([self._blocked, pose])[-BUMPS:]

    def face(self, pose: Pose, point: tuple[float, float]) -> Move | None:
        """The turn toward a point; None once it is as straight ahead as turns allow."""
        bearing = pose.bearing(point)
        if abs(bearing) <= FACING * self._drive.turn:
            return None
        return Move.LEFT if bearing > 0 else Move.RIGHT

    def halt(self) -> Move:
        """Stand still."""
        return Move.WAIT

    def bumped(self, pose: Pose, headings: Floats) -> Mask:
        """Along which headings a stride from here has been blocked."""
        here = self._blocked[np.hypot(*(self._blocked[:, :2] - pose[:2]).T) < BUMP_RADIUS]
        alike = np.cos(headings[:, None] - here[:, 2]) > math.cos(self._drive.turn / 2)
        return np.asarray(alike.any(axis=1))

    def follow(self, grid: Grid, pose: Pose, plan: GlobalPlan) -> Move | None:
        """The next move; None if no stride is possible."""
        drive, turns, goal = self._drive, self._turns, plan.target
        here, strides = complex(pose.x, pose.y), self._strides * cmath.rect(1, pose.yaw)
        ends = self._ends * cmath.rect(1, pose.yaw) + here
        remaining = plan.remaining(ends.view(np.float64).reshape(*ends.shape, 2))
        reach = 2 * drive.forward + self._radius + PERSONAL_SPACE
        obstacles, people = (obstacles_near(grid, pose, reach, k) for k in (0, Grid.MOVABLE))
        cost = np.empty(len(turns))
        intrusion: Floats = np.zeros(len(turns))
        _score_headings(
            here, strides, turns, remaining, _complex(obstacles), self._trail,
            _complex(goal.points), goal.tolerance, self._radius, drive.turn, self._turning, cost,
        )  # fmt: skip
        if len(people):
            intrusion = self._intrusion(here, strides, _complex(people))
            cost += INTRUSION_COST * intrusion
        if closest(self._blocked, pose)[1] < BUMP_RADIUS:
            cost[self.bumped(pose, pose.yaw + turns * drive.turn)] = np.inf

        best = int(cost.argmin())
        if cost[best] == np.inf:
            return None
        self._turning = int(np.sign(turns[best]))
        if turns[best]:
            return Move.LEFT if turns[best] > 0 else Move.RIGHT
        if self._yielded < MAX_YIELDS * min(2 * intrusion[best] / PERSONAL_SPACE, 1):
            self._yielded += 1
            return Move.WAIT
        self._yielded *= bool(intrusion[best])
        self._trail = np.concatenate([self._trail, [here]])[-TRAIL:]
        return Move.FORWARD

    def _intrusion(self, here: complex, strides: _Complex, people: _Complex) -> Floats:
        """By how many meters each stride cuts into the space of somebody whom it is not leaving."""
        offsets = people[:, None] - here
        along = (offsets * strides.conjugate()).real / self._drive.forward**2
        gaps = np.abs(offsets - strides * along.clip(0, 1))
        depths = np.where(along > -0.5, self._radius + PERSONAL_SPACE - gaps, 0)
        return np.asarray(depths.max(axis=0, initial=0))


def _complex(points: Floats) -> _Complex:
    return np.ascontiguousarray(points).view(np.complex128).ravel()


@inlined
def _square(offset: complex) -> float:
    return offset.real**2 + offset.imag**2


@inlined
def _step_cost(
    start: complex,
    stride: complex,
    obstacles: _Complex,
    trail: _Complex,
    radius: float,
    least: float,
) -> float:
    # What a stride costs for passing close to obstacles, and inf if closer than `least`; and for
    # coming back to where the robot just was, which breaks oscillations.
    length, gap = _square(stride), np.inf
    for obstacle in obstacles:
        along = ((obstacle - start) * stride.conjugate()).real
        if along > 0:
            gap = min(gap, _square(obstacle - start - stride * min(along / length, 1.0)))
    room = math.sqrt(gap)
    penalty = np.inf if room < least else TIGHT_COST * max(radius + SPARE_ROOM - room, 0)
    for spot in trail:
        penalty += REVISIT_COST * (_square(start + stride - spot) < REVISIT_RADIUS**2 * length)
    return penalty


@kernel
def _score_headings(
    here: complex,
    strides: _Complex,
    turns: Ints,
    remaining: Floats,
    obstacles: _Complex,
    trail: _Complex,
    goals: _Complex,
    tolerance: float,
    radius: float,
    turn: float,
    turning: int,
    cost: Floats,
) -> None:
    least, length = radius - OVERLAP, abs(strides[0])
    for obstacle in obstacles:
        least = min(least, math.sqrt(_square(obstacle - here)) - CREEP)
    for k in range(len(strides)):
        cost[k] = TURN_COST * (abs(turns[k]) + REVERSAL * (turns[k] * turning < 0))
        cost[k] += _step_cost(here, strides[k], obstacles, trail, radius, least)
        middle, onward, arrived = here + strides[k], OFF_THE_PLAN, False
        for goal in goals:
            arrived |= _square(goal - middle) <= tolerance**2
        if arrived or cost[k] == np.inf:
            continue
        for j in range(len(strides)):
            apart = abs(turns[j] - turns[k])
            rest = length + TURN_COST * min(apart, abs(math.tau / turn - apart)) + remaining[k, j]
            if rest < onward:
                onward = min(
                    onward, rest + _step_cost(middle, strides[j], obstacles, trail, radius, least)
                )
        cost[k] += min(max(onward, remaining[k, -1] - MAX_GAIN), OFF_THE_PLAN)
