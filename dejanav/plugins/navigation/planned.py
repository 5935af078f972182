"""Navigation by a planner and a controller that suits the robot's drive."""

import math
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import cache, partial
from typing import Protocol

import numpy as np
from pydantic import Field

from dejanav import (
    Context,
    Failure,
    Floats,
    Grid,
    Motion,
    Navigation,
    NavigationError,
    Observation,
    PathLayer,
    Planner,
    Pose,
    Situation,
    Steps,
    Target,
    TextLayer,
)
from dejanav.plugins.navigation.blockage import Blockages
from dejanav.plugins.navigation.coarse_route import MIN_ROUTE, is_hierarchical, next_leg
from dejanav.plugins.navigation.discrete_controller import DiscreteController
from dejanav.plugins.navigation.global_plan import Exceptions, GlobalPlan, distant
from dejanav.plugins.navigation.progress_checker import ProgressChecker
from dejanav.plugins.navigation.trajectory_rollout import RolloutController

#: The robot waits when an obstacle blocks its path within this many meters.
STANDOFF = 0.55
#: When the robot gets nowhere, it avoids the spot this many meters along its path; and so many
#: such spots are remembered.
STALL_AHEAD, STALLS = 0.3, 64
#: The least tolerance, in cells: every position is this near to a cell's center.
CELL_TOLERANCE = 0.75
WAITING = TextLayer(text="Somebody or something is in the way, and may move.")


class Controller(Protocol):
    """Turns a global plan into motions."""

    def sense(self, observation: Observation, pose: Pose) -> None:
        """Called before each of the others."""

    def face(self, pose: Pose, point: tuple[float, float]) -> Motion | None:
        """Turn toward a point; None once it is ahead."""

    def halt(self) -> Motion:
        """Stand still, or brake."""

    def follow(self, grid: Grid, pose: Pose, plan: GlobalPlan) -> Motion | None:
        """The next motion; None if there is none."""


class FastMarching(Navigation):
    """Plans by fast marching. It waits for people, and goes round what stops its progress."""

    class Options(Navigation.Options):
        patience: float = Field(24, ge=5, description="Seconds without progress before a detour")
        detours: int = Field(3, ge=0, description="Detours at one spot before giving up")
        wait: float = Field(
            20, ge=0, description="Seconds to wait for an obstacle to leave before going round it"
        )
        max_wait: float = Field(
            45, ge=0, description="Seconds to wait where there is no way round, before giving up"
        )
        horizon: float = Field(1.2, ge=0.3, le=5, description="Seconds that a rollout looks ahead")

    options: Options

    @property
    def planner(self) -> Planner:
        """What finds the path."""
        return "fmm"

    def controller(self) -> Controller:
        """A new one, for an episode."""
        body = self.context.body
        if isinstance(body.drive, Steps):
            return DiscreteController(body, body.drive)
        return RolloutController(body, body.drive, self.options.horizon)

    def needs(self) -> Set[str]:
        return {"map", "steps|velocities"}

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._controller = self.controller()
        #: The plan being followed.
        self.route: GlobalPlan | None = None
        #: Where the robot got nowhere; and whether it is trying a felt obstacle by touch.
        self._avoid, self._probing = np.empty((0, 2)), False
        #: A target to which the scene graph's route proved closed.
        self._off_route: Target | None = None
        #: Where it is backing off to, for a look at an obstacle that was too near to be seen.
        self._vantage: Target | None = None
        self._blockages = Blockages(self.options.wait, self.options.max_wait)
        self._progress = ProgressChecker(self.options.patience, self.options.detours)

    def drive(self, situation: Situation, target: Target) -> Motion | None:
        self._controller.sense(situation.observation, situation.pose)
        self.context.layers.data.pop("waiting", None)
        if self._vantage:
            with suppress(NavigationError):
                if motion := self._toward(situation, self._vantage):
                    return motion
            self._vantage = None
        return self._toward(situation, target)

    def _toward(self, situation: Situation, target: Target) -> Motion | None:
        pose, grid = situation.pose, situation.world.grid
        if not len(target.points):
            raise NavigationError(Failure.NO_GOAL)
        tolerance = max(target.tolerance, CELL_TOLERANCE * grid.resolution)
        if target.distance(pose) <= tolerance:
            return self._controller.face(pose, target.face) if target.face else None

        if self._progress.stalled(pose, situation.observation.time, target) and self.route:
            self._avoid = np.vstack([self._avoid, self.route.ahead(pose, STALL_AHEAD)])[-STALLS:]
            self.route = None
        world, plan, time = situation.world, self.route, situation.observation.time
        if not (plan and plan.target is target and plan.serves(world, pose, time)):
            plan = self._plan(situation, target)
        blocker = plan.blocker(grid, pose, STANDOFF)
        if blocker and plan.relieved(grid, pose, time):
            plan = self._plan(situation, target)
            blocker = plan.blocker(grid, pose, STANDOFF)
        if blocker:
            return self._wait(situation, blocker, plan)
        self._probing = False
        if (motion := self._controller.follow(grid, pose, plan)) is not None:
            return motion
        if not distant(world.transient, pose).all():
            return self._wait(situation, pose[:2], plan)
        raise NavigationError(Failure.START_BLOCKED)

    def _plan(self, situation: Situation, target: Target) -> GlobalPlan:
        self.route, failure = None, Failure.UNREACHABLE
        for attempt in self._attempts(situation, target):
            try:
                plan = GlobalPlan(situation, target, self.context.body, self.planner, *attempt)
            except NavigationError as error:
                failure = error.failure
                continue
            self.route, self.context.layers["plan"] = plan, PathLayer(points=plan.path)
            return plan
        raise NavigationError(failure)

    def _attempts(
        self, situation: Situation, target: Target
    ) -> Iterator[tuple[Exceptions, Floats | None, float]]:
        """What to plan with, in order: a short way, a coarse route's next leg, the whole grid."""
        world, pose, time = situation.world, situation.pose, situation.observation.time
        routed = cache(partial(next_leg, world, pose, target))
        for exceptions in self._blockages.options(world, pose, time, self._avoid):
            if is_hierarchical(world) and target is not self._off_route:
                if target.distance(pose) < MIN_ROUTE:
                    yield exceptions, None, MIN_ROUTE
                if (leg := routed()) is not None:
                    yield exceptions, leg, math.inf
                    self._off_route = target
            yield exceptions, None, math.inf

    def _wait(self, situation: Situation, blocker: tuple[float, float], plan: GlobalPlan) -> Motion:
        """Stand and watch an obstacle. One that was only felt can only be tried again."""
        grid, pose = situation.world.grid, situation.pose
        self._progress.pause(situation.observation.time)
        self.context.layers["waiting"] = WAITING
        last_resort = plan.exceptions.last_resort or not pose.distance(blocker)
        if self._blockages.waited(blocker, situation.observation.time, last_resort):
            self.route = None
        if grid.sample(felt := grid.felt, blocker):
            if situation.observation.collided and self._probing:
                self._probing = False
                self._blockages.give_up(blocker, situation.observation.time)
            self._probing, without = True, grid.cleared(grid.points(np.argwhere(felt)))
            if (motion := self._controller.follow(without, pose, plan)) is not None:
                return motion
        elif last_resort and self.context.body.camera:
            self._vantage = self._vantage or self._blockages.vantage(grid, blocker)
        turn = self._controller.face(pose, blocker) if pose.distance(blocker) else None
        return turn or self._controller.halt()


class AStar(FastMarching):
    """Plans by A* on the 8-connected grid."""

    @property
    def planner(self) -> Planner:
        return "astar"


class Dijkstra(FastMarching):
    """Plans by Dijkstra's algorithm on the 8-connected grid."""

    @property
    def planner(self) -> Planner:
        return "dijkstra"


class TrajectoryRollout(FastMarching):
    """Velocity commands by trajectory rollout, along the path of any of the planners."""

    class Options(FastMarching.Options):
        planner: Planner = Field("dijkstra", description="What finds the path")

    options: Options

    def needs(self) -> Set[str]:
        return {"map", "velocities"}

    @property
    def planner(self) -> Planner:
        return self.options.planner
