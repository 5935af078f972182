"""An exploration plugin: it says where to look next."""

import numpy as np
from pydantic import Field

from dejanav import Context, Exploration, Failure, Situation, Target, find_frontiers


class MyPlugin(Exploration):
    """Goes to the frontier that is widest for its distance."""

    class Options(Exploration.Options):
        patience: int = Field(15, ge=1, description="Steps before it chooses again")

    options: Options

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._target: Target | None = None
        self._age = 0
        self._tried = np.empty((0, 2))

    def choose(self, situation: Situation) -> Target | None:
        self._age += 1
        if self._target is None or self._age > self.options.patience:
            grid, pose = situation.world.grid, situation.pose
            frontiers = find_frontiers(grid, pose, self.context.body, skip=self._tried)
            if not frontiers:
                return None
            self._frontier = max(frontiers, key=lambda f: len(f.points) / (1 + f.distance))
            self._target, self._age = Target.at(*self._frontier.center), 0
        return self._target

    def finished(self, target: Target, failure: Failure | None) -> None:
        self._tried = np.vstack([self._tried, self._frontier.points])
        self._target = None
