"""Bayesian exploration (Sim, 2000)."""

import math

import numpy as np
from pydantic import Field

from dejanav import (
    Context,
    Exploration,
    Failure,
    Floats,
    Grid,
    Situation,
    Target,
    distance_within,
    frontier_mask,
    travel_distances,
)
from dejanav.plugins.exploration.glances import COMPASS, Glances, windows
from dejanav.plugins.exploration.information import expected_information
from dejanav.plugins.exploration.resolve import Resolve

#: Candidate spots lie about this far apart, and at most this far from a frontier, in meters.
SPACING, NEAR_FRONTIER = 0.5, 1.0
#: Pose uncertainty is sampled at these offsets, in standard deviations.
_SIGMA_POINTS = math.sqrt(2) * np.array([[1, 0], [-0.5, 0.866], [-0.5, -0.866]])


class BayesianExploration(Exploration):
    """Goes where the expected fall in the map's entropy best repays the way there."""

    class Options(Exploration.Options):
        cost_weight: float = Field(
            0.6, ge=0, lt=1, description="λ in (1 − λ) × gain − λ × meters; gain is in bit·m²"
        )
        min_gain: float = Field(0.08, gt=0, description="It ends when no spot promises more")
        accuracy: float = Field(0.95, gt=0.5, lt=1, description="How often a cell is read rightly")
        free_path: float = Field(4.0, gt=0, description="Mean meters of sight into the unknown")
        pose_noise: float = Field(
            0.04, ge=0, description="The position's standard deviation after driving 1 m"
        )
        prior_weight: float = Field(
            2.0, ge=0, description="Meters of detour for a spot e times as likely to have the goal"
        )
        glance_area: float = Field(
            3.0, gt=0, description="Turn on the spot for at least this many unknown m²"
        )

    options: Options

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._glances = Glances(context.body, self.options.glance_area)
        self._target: Target | None = None
        self._promise, self._distance = 0.0, 0.0
        self._spent = np.empty((0, 2))

    def choose(self, situation: Situation) -> Target | None:
        if glance := self._glances.choose(situation):
            return glance
        if not self._still_pays(situation):
            self._target = self._pick(situation)
            self._resolve = Resolve(situation, self._distance)
        return self._target

    def finished(self, target: Target, failure: Failure | None) -> None:
        if target is self._glances.target:
            self._glances.target = None
        else:
            self._spent, self._target = np.vstack([self._spent, target.points]), None

    def _gains(self, grid: Grid, spots: Floats, distances: Floats) -> Floats:
        """Spots × compass: the gain per radian, averaged over where the robot may end up."""
        options = self.options
        spread = np.minimum(options.pose_noise * np.sqrt(distances), 0.1)
        samples = (spots[:, None] + spread[:, None, None] * _SIGMA_POINTS).reshape(-1, 2)
        reach = 0.9 * self.context.body.view[1]
        gains = expected_information(
            grid, samples, COMPASS, reach, options.accuracy, options.free_path
        )
        return np.asarray(gains.reshape(len(spots), -1, len(COMPASS)).mean(axis=1))

    def _still_pays(self, situation: Situation) -> bool:
        if self._target is None or self._resolve.lapsed(situation):
            return False
        gains = self._gains(situation.world.grid, self._target.points, np.array([self._distance]))
        return bool(gains.mean() * math.tau > 0.6 * self._promise)

    def _pick(self, situation: Situation) -> Target | None:
        pose, body = situation.pose, self.context.body
        grid = situation.world.grid.covering(pose[:2], margin=0.3)
        distances = travel_distances(grid, pose, body)
        spots = self._candidates(grid, distances)
        if not len(spots):
            return None
        meters = grid.sample(distances, spots)
        per_radian = self._gains(grid, spots, meters)
        gains = per_radian.mean(axis=1) * math.tau
        meters += [0.25 * abs(pose.bearing(spot)) for spot in spots]
        meters -= self.options.prior_weight * situation.world.promise(spots)
        weight = self.options.cost_weight
        utility = (1 - weight) * gains - weight * meters
        # Scraps are left for last, or each would be worth the short way to it.
        best = np.lexsort([utility, gains >= self.options.min_gain, gains >= 1.0])[-1]
        if gains[best] < self.options.min_gain:
            return None
        self._promise, self._distance = gains[best], float(grid.sample(distances, spots[best]))
        heading = COMPASS[windows(per_radian[best], body.view[0]).argmax()]
        x, y = spots[best] + 100 * np.array([math.cos(heading), math.sin(heading)])
        return Target(points=spots[[best]], face=(x, y) if body.view[0] < 5 else None)

    def _candidates(self, grid: Grid, distances: Floats) -> Floats:
        """In each square near a frontier, the reachable cell nearest to it."""
        frontier = frontier_mask(grid, self.context.body.radius) & np.isfinite(distances)
        gaps = distance_within(frontier, grid.resolution, NEAR_FRONTIER)
        usable = (gaps < NEAR_FRONTIER - 1e-3) & np.isfinite(distances) & grid.free
        spots = grid.points(np.argwhere(usable))
        tight = grid.clearance[usable] < self.context.body.radius + 0.05
        spots = spots[np.lexsort([gaps[usable], tight])]
        spots = spots[np.unique(np.floor(spots / SPACING) @ (1, 2**20), return_index=True)[1]]
        for spent in self._spent:
            spots = spots[np.linalg.norm(spots - spent, axis=1) > 0.3]
        return spots
