"""One episode's dealings with the store: recognize, recall, and finally commit."""

import time

import numpy as np

from dejanav.core.arrays import Floats
from dejanav.core.geometry import Pose
from dejanav.core.world import Recollection, World
from dejanav.memory.alignment import Chart, spread
from dejanav.memory.descriptors import in_front
from dejanav.memory.index import PlaceIndex
from dejanav.memory.merging import Overlay, merged, moved
from dejanav.memory.model import abstract, lay_places
from dejanav.memory.relocalization import KEEP, STORE, Match, relocalize

#: Meters driven or radians turned between look-ups; they are rarer once a model is recognized.
LOOKUP_DISTANCE, LOOKUP_TURN, RECOGNIZED_FACTOR = 1.0, 1.5, 3.0
#: Remembered surfaces are set back by this much, in meters, to allow for a small misalignment.
SETBACK = 0.03


class Visit:
    """The episode's own map stays apart from stored ones until `commit`.

    A match that later evidence contradicts is therefore undone by dropping it.
    """

    def __init__(self, index: PlaceIndex) -> None:
        self._index = index
        self._world: World | None = None
        self._matches: list[Match] = []
        self._overlay: Overlay | None = None
        self._shown: list[Match] = []
        self._pose = Pose()
        self._progress = 0.0

    def recall(self, world: World, pose: Pose, corrected: bool = False) -> Recollection:
        """Take in the live map, and return it with what is remembered around it."""
        step = self._pose.to(pose)
        self._progress += Pose().distance(step) / LOOKUP_DISTANCE + abs(step.yaw) / LOOKUP_TURN
        self._world, self._pose = world, pose
        if corrected or self._progress >= (RECOGNIZED_FACTOR if self._matches else 1):
            self._progress = 0.0
            live = Chart(world)
            self._retest(live)
            self._look_up(live, np.array(pose[:2]))
            self._show(world)
        if self._overlay is None:
            return Recollection(world=world)
        first = self._matches[0]
        return Recollection(
            world=self._overlay.under(world), model=first.model, pose=first.pose.compose(pose)
        )

    def commit(self, receipt: str) -> int | None:
        """Merge the visit, and the models that it proved to be one, into the oldest of them."""
        store = self._index.store
        if self._world is None or not store.writable:
            return self._matches[0].model if self._matches else None
        now = time.time()
        objects = tuple(item.replace(last_seen=now) for item in self._world.objects)
        world = World(grid=self._world.grid.cropped(), objects=objects)
        live = Chart(world)
        self._retest(live)
        for spot in spread(lay_places(world.grid), 5.0)[:12]:
            self._look_up(live, spot)

        with store.transaction(write=True):
            # Another process may have changed or joined these models since they were read.
            frames: dict[int, Pose] = {}
            for match in self._matches:
                if match.evidence.weight >= STORE and (current := store.current(match.model)):
                    frames.setdefault(current[0], current[1].compose(match.pose))
            if not frames:
                return store.save(abstract(world), None, receipt, {})
            home = min(frames)
            origin, result = frames.pop(home), store.world(home)
            joined = {number: origin.compose(pose.inverse()) for number, pose in frames.items()}
            resolution = result.grid.resolution
            for number, pose in sorted(joined.items()):
                result = merged(result, moved(store.world(number), pose, resolution))
            result = merged(result, moved(world, origin, resolution))
            return store.save(abstract(result), home, receipt, joined)

    def _retest(self, live: Chart) -> None:
        retested = [match.retested(live) for match in self._matches]
        self._matches = [match for match in retested if match.evidence.weight >= KEEP]

    def _look_up(self, live: Chart, spot: Floats) -> None:
        known = [match.model for match in self._matches]
        if match := relocalize(self._index, live, spot, without=known):
            self._matches.append(match)

    def _show(self, world: World) -> None:
        """Bring the matched models into the episode's frame, unless they are there already."""
        if len(self._shown) == len(self._matches) and all(
            old.model == new.model and _close(old.pose, new.pose, self._pose)
            for old, new in zip(self._shown, self._matches, strict=True)
        ):
            return
        self._shown, self._overlay = list(self._matches), None
        older: World | None = None
        for match in sorted(self._matches, key=lambda match: match.model):
            part = moved(match.chart.world, match.pose.inverse(), world.grid.resolution)
            older = merged(older, part) if older else part
        if older:
            now, objects = time.time(), []
            for item in older.objects:
                points = np.hstack([in_front(item.points, -SETBACK), item.points[:, 2:]])
                objects.append(item.replace(points=points, last_seen=min(item.last_seen - now, -1)))
            self._overlay = Overlay(World(grid=older.grid, objects=tuple(objects)))


def _close(first: Pose, second: Pose, robot: Pose) -> bool:
    error = first.compose(robot).to(second.compose(robot))
    return Pose().distance(error) < 0.025 and abs(error.yaw) < 0.004
