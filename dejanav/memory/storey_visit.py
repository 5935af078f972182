"""A visit's time on one storey: looking its map up, and laying what is remembered beneath it."""

from collections.abc import Collection

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats
from dejanav.core.types.body import Body
from dejanav.core.types.layers import PointsLayer
from dejanav.core.types.observation import Estimate, Observation
from dejanav.core.types.world import Recollection, World
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.hypotheses import STORE
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.memory.place_recognition.relocalization import LEAD, Recognizer
from dejanav.memory.place_recognition.verification import compare
from dejanav.memory.recall import Recall
from dejanav.memory.sharing.link import Sharing
from dejanav.memory.update.change_detection import ChangeDetector
from dejanav.memory.update.commit import as_of_now
from dejanav.memory.update.merging import Overlay

#: Meters driven or radians turned between look-ups, at the most frequent.
LOOKUP_DISTANCE, LOOKUP_TURN = 1.0, 1.5
#: That interval grows by 1 with each so many look-ups that find nothing, up to the second factor.
#: The second also holds for a match, and the third for one with these log odds.
PATIENCE, UNSURE_INTERVAL, SURE_INTERVAL, SURE = 15, 2.5, 6.0, 4 * STORE
#: On a grid of more square meters than this, a large house's, it grows in proportion, as its cost.
LARGE_GRID = 1000
#: The store is searched again when it has changed, or the map has grown by so many square meters;
#: by the second, a room, if a match leaves nothing to explain.
GROWTH, SETTLED_GROWTH = 1.5, 15.0
#: Until something is recognized, one search in this many is of the whole map.
WHOLE_MAP_EVERY = 5
#: Where more than this share of the floor within so many meters is new to the matched models,
#: another model may have it. The floor is sampled at the third spacing.
NEW_SHARE, NEARBY, SAMPLE_SPACING = 0.15, 3.0, 0.5
#: A visit of fewer meters plus radians than one look around may be a mere glimpse. A map of more
#: obstacle points than the second never is.
MAX_GLIMPSE, MAX_GLIMPSE_POINTS = 5.0, 1000


class StoreyVisit:
    """The live map of one storey, with its matches in the store."""

    def __init__(self, index: PlaceIndex, body: Body, sharing: Sharing, world: World) -> None:
        self.recognizer = Recognizer(index, sharing.building)
        self.recall, self.changes = Recall(index), ChangeDetector(body)
        #: The map and the pose in the last step here.
        self.world, self.pose = world, Pose()
        #: Where the robot last came to this storey or left it.
        self.landing = Pose()
        #: Storeys that the robot passed between by itself have the same one, and share a frame.
        self.section = world.storey
        #: For each hypothesis: where its model's frame begins in the live map, and its log odds.
        self.hypotheses = self._hypotheses()
        self._index, self._shared = index, sharing.map(world.storey, self.changes)
        self._progress, self._motion, self._lookups, self._searches = 0.0, 0.0, 0, 0
        #: The map's known area and the store's places, when the store was last searched.
        self._searched = 0.0, 0

    def advance(self, world: World, pose: Pose) -> bool:
        """Take in a step, and return whether a look-up is due."""
        step = self.pose.to(pose)
        self._progress += Pose().distance(step) / LOOKUP_DISTANCE + abs(step.yaw) / LOOKUP_TURN
        self._motion += Pose().distance(step) + abs(step.yaw)
        self.world, self.pose = self._shared.revised(world), pose
        return self._progress >= self._interval()

    def look_up(self, drafts: Collection[int], retest: bool, search: bool) -> None:
        """Weigh the hypotheses again, or search for more, or both."""
        recognizer, spot = self.recognizer, np.array(self.pose[:2])
        if retest:
            self._progress, self._lookups = 0.0, self._lookups + 1
        recognizer.drop(drafts)  # One may have matched before its robot was heard.
        others = self._index.has_models([*drafts, *recognizer.firm])
        if not (others or (retest and recognizer.matches)):
            return
        live = recognizer.relevant(self.world, spot)
        if retest:
            recognizer.retest(live)
        if search and others:
            self._search(live, spot, drafts)
        if search:
            recognizer.try_other_storeys(live, self.pose)

    def finish(self, drafts: Collection[int]) -> None:
        """Make the map as it is stored, and look all of it up."""
        self.world, here = as_of_now(self.world), np.array(self.pose[:2])
        self.recognizer.retest(live := self.recognizer.relevant(self.world, here))
        self.recognizer.look_up_all(self.world, here, drafts, last=True)
        self.recognizer.try_other_storeys(live, self.pose)

    def show(self) -> None:
        """Bring what is recalled up to date with the matches."""
        self.recall.show(self.recognizer.best(), self.recognizer.standing, self.pose, self.world)
        self.hypotheses = self._hypotheses()
        if self.recall.overlay:
            self.changes.apply(self.recall.overlay)

    def recollect(self, observation: Observation, estimate: Estimate) -> Recollection:
        """The live map with what is remembered around it, less what this step found gone."""
        world, recall = self.world, self.recall
        overlay = self._shared.overlay(recall.overlay, world)
        if overlay and estimate.status == "tracking":
            self.changes.watch(overlay, observation, self.pose, world)
        self._shared.stepped(world, self.pose, self.recognizer.best())
        if overlay is None:
            return Recollection(world=world)
        return Recollection(
            world=overlay.under(world),
            model=recall.building,
            storey=recall.storey,
            pose=recall.placed(self.pose),
            vanished=recall.vanished(self.changes.beliefs),
        )

    def as_left(self) -> Overlay | None:
        """Once the robot has left: revise `world` by what others saw; give what lies beneath."""
        self.world = self._shared.without_missed(self.world)
        return self._shared.overlay(self.recall.overlay, self.world)

    def is_glimpse(self) -> bool:
        """Whether the map is too poor to be recognized ever.

        That is only if the visit was brief, or if a model has all that it saw.
        """
        live = self.recognizer.relevant(self.world, np.array(self.pose[:2]))
        if len(live.scan) > MAX_GLIMPSE_POINTS:
            return False
        own = compare(live, live, Warp(Pose())).log_odds
        repeated = any(match.log_odds > own - 1 for match in self.recognizer.all)
        return own < STORE + LEAD and (repeated or self._motion < MAX_GLIMPSE)

    def _search(self, live: MatchMap, spot: Floats, drafts: Collection[int]) -> None:
        """Search the store if there is anything new, and the matches leave it unexplained."""
        best, area, places = self.recognizer.best(), self.world.grid.known_area, self._index.size
        firm = self.recognizer.firm
        settled = best and all(m.model in firm and not m.evidence.changes for m in best)
        grown = area - self._searched[0] >= (SETTLED_GROWTH if settled else GROWTH)
        if grown or places != self._searched[1]:
            self._searched, self._searches = (area, places), self._searches + 1
            if not best and self._searches % WHOLE_MAP_EVERY == 0:
                self.recognizer.look_up_all(live.whole, spot, drafts)
            elif not settled or self._beyond_the_known(spot):
                self.recognizer.look_up(live, spot, drafts)

    def _interval(self) -> float:
        """Look-ups grow rarer with surer evidence, a longer visit and a larger map."""
        weakest = min((match.log_odds for match in self.recognizer.standing), default=None)
        if weakest is None:
            interval = min(1 + self._lookups / PATIENCE, UNSURE_INTERVAL)
        else:
            interval = UNSURE_INTERVAL if weakest < SURE else SURE_INTERVAL
        grid = self.world.grid
        return interval * max(grid.evidence.size * grid.resolution**2 / LARGE_GRID, 1)

    def _beyond_the_known(self, spot: Floats) -> bool:
        if self.recall.overlay is None or not self.recognizer.standing:
            return True
        side = slice(-NEARBY, NEARBY + SAMPLE_SPACING, SAMPLE_SPACING)
        around = spot + np.mgrid[side, side].reshape(2, -1).T
        own, known = self.world.grid, self.recall.overlay.grid
        floor = around[own.sample(own.evidence, around) < 0]
        return bool((known.sample(known.evidence, floor) == 0).sum() > NEW_SHARE * len(floor))

    def _hypotheses(self) -> PointsLayer:
        matches = self.recognizer.all
        origins = [match.warp.inverse().carry(Pose())[:2] for match in matches]
        values = np.array([match.log_odds for match in matches], dtype=np.float64)
        return PointsLayer(points=np.reshape(origins, (-1, 2)).astype(np.float64), values=values)
