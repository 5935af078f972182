"""Fast-marching navigation."""

from collections.abc import Set

import numpy as np
from pydantic import Field

from dejanav import (
    Context,
    Failure,
    Motion,
    Navigation,
    NavigationError,
    Pose,
    Situation,
    Steps,
    Target,
)
from dejanav.plugins.navigation.route import Route
from dejanav.plugins.navigation.stepper import Stepper


class FastMarching(Navigation):
    """Plans by fast marching, and finds another way when bumps or circling stop its progress."""

    class Options(Navigation.Options):
        patience: int = Field(24, ge=8, description="Steps without progress before a detour")
        detours: int = Field(3, ge=0, description="Detours at one spot before giving up")

    options: Options

    def needs(self) -> Set[str]:
        return {"map", "steps"}

    def reset(self, context: Context) -> None:
        super().reset(context)
        assert isinstance(context.body.drive, Steps)
        self._stepper = Stepper(context.body, context.body.drive)
        self._route: Route | None = None
        self._avoid = np.empty((0, 2))
        self._anchor, self._stalled, self._detours = Pose(), 0, 0

    def drive(self, situation: Situation, target: Target) -> Motion | None:
        pose, grid = situation.pose, situation.world.grid
        if situation.observation.collided:
            self._stepper.bumped(pose)
        if not len(target.points):
            raise NavigationError(Failure.NO_GOAL)
        tolerance = max(target.tolerance, 0.75 * grid.resolution)
        if np.linalg.norm(target.points - pose[:2], axis=1).min() <= tolerance:
            return self._stepper.face(pose, target.face) if target.face else None

        self._watch_progress(pose)
        route = self._route
        if route is None or route.target is not target or not route.holds(grid, pose):
            self._route = None
            route = self._route = Route(grid, pose, target, self.context.body, self._avoid)
        if (move := self._stepper.follow(grid, pose, route)) is None:
            raise NavigationError(Failure.START_BLOCKED)
        return move

    def _watch_progress(self, pose: Pose) -> None:
        if pose.distance(self._anchor) > 0.7:
            self._anchor, self._stalled, self._detours = pose, 0, 0
        self._stalled += 1
        if self._stalled > self.options.patience:
            self._stalled, self._detours = 0, self._detours + 1
            if self._route:
                gaps = np.linalg.norm(self._route.path - pose[:2], axis=1)
                ahead = self._route.path[gaps.argmin() :][:7]
                self._avoid = np.vstack([self._avoid, ahead[-1]])
            self._route = None
            if self._detours > self.options.detours:
                self._detours = 0
                raise NavigationError(Failure.STUCK)
