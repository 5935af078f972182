"""The search: exploration, asked on ever wider views of the map until it has nothing left."""

from enum import IntEnum

import numpy as np

from dejanav import (
    Context,
    ExploreGoal,
    Explorer,
    Failure,
    Grid,
    ObjectGoal,
    Situation,
    Target,
    World,
    distance_within,
    explored_part,
    frontier_mask,
    travel_distances,
)
from dejanav.plugins.policy.former_places import FormerPlaces
from dejanav.plugins.policy.pockets import Pockets

#: A frontier leads to a part that no visit has seen if a disc of this many meters fits behind it.
UNSEEN_RADIUS = 0.5


class Trust(IntEnum):
    """How much of the remembered map the search takes as true."""

    #: Only what this visit has seen, so that a stale wall can hide nothing.
    NOTHING = 0
    #: Remembered walls keep the search on course. Floor and furniture are searched again.
    WALLS = 1
    #: Only what no visit has seen is left to explore.
    ALL = 2


class Search:
    """Exploration is shown the static map, and then the structure alone.

    The structure lacks small free-standing obstacles, any of which may be a person in the only
    door. When both are exhausted, it trusts memory less, and so ends only once this visit has
    seen everything. Where the goal used to stand is looked at before all that.
    """

    def __init__(self, explorer: Explorer, context: Context, seeking: bool) -> None:
        self._explorer, self._context, self._seeking = explorer, context, seeking
        self.trust = Trust.ALL
        #: Whether a target was given up because the way to it stayed blocked.
        self.blocked = False
        self._structure = self._retried = False
        self._former, self._surveying = FormerPlaces(context), isinstance(context.goal, ExploreGoal)
        self._target: Target | None = None
        self._pockets = Pockets(context.body)

    def choose(self, situation: Situation) -> Target | None:
        """Where to explore; None if nothing is left on any view."""
        self._situation = situation
        goal, same = self._context.goal, self._context.vocabulary.same
        if isinstance(goal, ObjectGoal) and any(same(goal.category, n) for n in situation.vanished):
            self.trust = min(self.trust, Trust.WALLS)  # It may have been moved anywhere.
        self._target = self._former.choose(situation) or self._explore(situation)
        return self._target

    def _explore(self, situation: Situation) -> Target | None:
        while True:
            world = self._trusted(situation)
            world = self._pockets.structure(world) if self._structure else world.static
            target = self._explorer.choose(situation.model_copy(update={"world": world}))
            if self._only_scraps_are_new(situation, world, target):
                target = None
            if target is not None or not self._widen(situation):
                return target

    def finished(self, failure: Failure | None) -> None:
        """The target was reached, or could not be."""
        if self._target and self._former.finished(self._target):
            return
        self.blocked |= failure is Failure.BLOCKED
        self._structure &= failure is not None
        if self._structure and self._target:
            now = self._situation
            self._pockets.give_up(self._trusted(now), now.pose, self._target)

    def _only_scraps_are_new(self, now: Situation, world: World, target: Target | None) -> bool:
        """Whether a survey would cross a known building for corners. One pass sees to those."""
        extra_pass = self._surveying and now.live and self.trust is not Trust.WALLS
        if not extra_pass or target is self._target:
            return False
        grid, body = explored_part(world.grid, now.pose), self._context.body
        grid, size = grid.covering(grid.corners, 2 * UNSEEN_RADIUS), grid.resolution
        deep = distance_within(grid.evidence != 0, size, UNSEEN_RADIUS + size) >= UNSEEN_RADIUS
        opens = distance_within(deep, size, UNSEEN_RADIUS + 2 * size) <= UNSEEN_RADIUS + size
        reachable = np.isfinite(travel_distances(grid, now.pose, body))
        return not (frontier_mask(grid, body.radius) & opens & reachable).any()

    def _widen(self, situation: Situation) -> bool:
        world = self._trusted(situation)
        if not self._structure and self._pockets.hide_a_frontier(world, situation.pose):
            self._structure = True
            return True
        if (self._seeking or self._surveying) and situation.live and self.trust > Trust.NOTHING:
            self.trust = Trust(self.trust - 1)
        elif self.blocked and not self._retried:
            self._retried = True
        else:
            return False
        self._structure = self.blocked = False
        self._pockets = Pockets(self._context.body)
        self._explorer.restart()
        return True

    def _trusted(self, situation: Situation) -> World:
        known, live = situation.world.grid, situation.live
        if live is None or self.trust is Trust.ALL:
            return situation.world
        if self.trust is Trust.NOTHING:
            return situation.world.replace(grid=live.grid)
        walls = Grid(
            evidence=known.evidence * known.walls,
            height=known.height,
            origin=known.origin,
            resolution=known.resolution,
        )
        return situation.world.replace(grid=live.grid.over(walls))
