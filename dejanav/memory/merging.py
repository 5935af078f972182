"""Laying a newer map over an older one."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit

from dejanav.core.appearance import Snapshot
from dejanav.core.grid import Clearances, Grid
from dejanav.core.looking import GONE, REJECTED
from dejanav.core.objects import Instance
from dejanav.core.points import covered
from dejanav.core.world import World

#: Objects of one category, from two visits, that come this close are the same.
SAME_OBJECT = 0.15
#: Obstacles of two visits that lie this close are the same, and the stored one stands.
SAME_OBSTACLE = 0.16
#: Class evidence is scaled down to this total, so that a long past cannot outvote the present.
MAX_EVIDENCE = 50.0


class Overlay:
    """An older map, ready to have newer ones laid over it, step after step."""

    def __init__(self, older: World) -> None:
        self.grid = older.grid
        #: By id, which must differ from all newer ones'. Their beliefs may be changed here.
        self.objects = {item.id: item for item in older.objects}
        #: The ids of the older objects that a newer one has confirmed.
        self.confirmed: set[int] = set()
        self._older, self._clearances = older, Clearances()
        self._fused: dict[int, tuple[Instance, Instance, list[int]]] = {}

    def under(self, newer: World) -> World:
        """Both maps as one. They must share their frame and resolution."""
        self.grid = self.grid.covering(newer.grid.points([[0, 0], np.array(newer.grid.shape) - 1]))
        grid = self._clearances.of(newer.grid.over(self.grid))
        self._fused = {item.id: self._fuse(item, grid) for item in newer.objects}
        self.confirmed = {old for _, _, olds in self._fused.values() for old in olds}
        kept = [item for item in self.objects.values() if item.id not in self.confirmed]
        objects = (*(fused for _, fused, _ in self._fused.values()), *kept)
        snapshots = self._older.snapshots + newer.snapshots
        return newer.replace(grid=grid, objects=objects, snapshots=snapshots)

    def _fuse(self, item: Instance, grid: Grid) -> tuple[Instance, Instance, list[int]]:
        if (known := self._fused.get(item.id)) and known[0] is item:
            return known
        fused, olds = item, []
        for old in self._older.objects:
            if item.is_same(old, SAME_OBJECT):
                # Where both saw the object, the newer points stand, so errors do not pile up.
                renewed = covered(old.points, item.points, SAME_OBJECT, alike=0.7)
                # Of an object that was nudged, the part that stood on what is now floor goes.
                left = grid.sample(grid.clearance, old.points) > 0.12
                left &= (old.points[:, 2] < 0.8) | (old.bounds[0, 2] < 0.5)
                fused = fused.fused(old.replace(points=old.points[~(renewed | left)]))
                if len(old.points) > len(item.points) / 2 and min(old.belief, item.belief) < GONE:
                    # One visit rejected it, which counts against what the other believed.
                    odds = logit(np.clip([old.belief, item.belief], REJECTED, 0.995)).sum()
                    fused = fused.replace(belief=max(expit(odds), REJECTED))
                olds.append(old.id)
        return item, fused, olds


def merged(older: World, newer: World) -> World:
    """One map from two in the same frame, with each object once and ids from 1.

    Where the two nearly agree, the older grid is kept as it is. A visit's small errors therefore
    neither thicken the walls nor move them.
    """
    old, new = older.grid, newer.grid
    centers = new.centers()
    agreed = (old.sample(old.clearance, centers, 1) <= SAME_OBSTACLE) & (
        new.clearance <= SAME_OBSTACLE
    )
    state = old.sample(old.evidence, centers)
    ignored = agreed & (np.sign(state) != np.sign(new.evidence))
    ignored &= (state != 0) | (
        old.sample(old.clearance, centers, 1) <= 1.5 * old.resolution
    ) & new.free
    evidence = np.where(ignored, np.int8(0), new.evidence)
    calmed = Grid(
        evidence=evidence, height=new.height, origin=new.origin, resolution=new.resolution
    )

    apart = tuple(item.replace(id=-1 - k) for k, item in enumerate(older.objects))
    both = Overlay(older.replace(objects=apart)).under(newer.replace(grid=calmed))
    objects: list[Instance] = []
    for item in both.objects:
        for other in [o for o in objects if o.category == item.category]:
            if other.touches(item, 0.01):
                objects = [o for o in objects if o is not other]
                item = other.fused(item)
        objects.append(item)
    numbered = [item.replace(id=k, evidence=_bounded(item)) for k, item in enumerate(objects, 1)]
    return World(
        grid=both.grid.cropped(), objects=tuple(numbered), snapshots=thinned(both.snapshots)
    )


def thinned(snapshots: Iterable[Snapshot]) -> tuple[Snapshot, ...]:
    """The last for each square meter and sixth of the compass, so that revisits add nothing."""
    kept = {}
    for shot in snapshots:
        x, y, yaw = shot.pose
        kept[shot.embedding.space, x // 1, y // 1, round(yaw * 3 / np.pi) % 6] = shot
    return tuple(kept.values())


def _bounded(item: Instance) -> dict[str, float]:
    scale = min(MAX_EVIDENCE / max(sum(item.evidence.values()), 1e-9), 1.0)
    return {name: round(score * scale, 3) for name, score in item.evidence.items()}
