"""Exploration by the left-hand rule."""

import numpy as np
from pydantic import Field

from dejanav import Context, Exploration, Failure, Situation, Target, find_frontiers


class WallFollower(Exploration):
    """Of the frontiers close by, takes the leftmost. With none close by, it has no opinion."""

    class Options(Exploration.Options):
        horizon: float = Field(6.0, gt=0, description="How far it looks, in meters")

    options: Options

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._target: Target | None = None
        self._tried = np.empty((0, 2))

    def choose(self, situation: Situation) -> Target | None:
        if self._target is None:
            pose = situation.pose
            frontiers = find_frontiers(situation.world.grid, pose, self.context.body, self._tried)
            close = [
                f for f in frontiers if f.distance < self.options.horizon and len(f.points) > 8
            ]
            if close:
                frontier = max(close, key=lambda f: pose.bearing(f.center))
                self._tried = np.vstack([self._tried, frontier.points])
                self._target = Target.at(*frontier.center, tolerance=0.6)
        return self._target

    def finished(self, target: Target, failure: Failure | None) -> None:
        self._target = None
