"""Laying a newer map over an older one."""

from collections import defaultdict

import numpy as np

from dejanav.core.geometry import Pose
from dejanav.core.grid import Grid
from dejanav.core.objects import Instance
from dejanav.core.points import covered
from dejanav.core.world import World

#: Objects of one category, from two visits, that come this close are the same.
SAME_OBJECT = 0.15


def moved(world: World, pose: Pose, resolution: float) -> World:
    """A map whose frame lies at `pose`, in the parent frame."""
    objects = tuple(item.moved(pose) for item in world.objects)
    return World(grid=world.grid.moved(pose, resolution), objects=objects)


class Overlay:
    """An older map, ready to have newer ones laid over it, step after step.

    Older objects get negative ids, and are left out once the floor they stood on is seen empty.
    """

    def __init__(self, older: World) -> None:
        self._grid = older.grid
        self._objects = [item.replace(id=-1 - k) for k, item in enumerate(older.objects)]
        self._by_category = defaultdict(list)
        for item in self._objects:
            self._by_category[item.category].append(item)
        points = np.vstack([np.empty((0, 4)), *(item.points for item in self._objects)])
        owners = np.repeat(np.arange(len(self._objects)), [len(o.points) for o in self._objects])
        solid = older.grid.sample(older.grid.evidence, points) > 0
        self._points, self._owners = points[solid], owners[solid]
        self._fused: dict[int, tuple[Instance, Instance, list[int]]] = {}

    def under(self, newer: World) -> World:
        """Both maps as one. They must share their frame and resolution."""
        grid = newer.grid.over(self._grid)
        gone = self._gone(grid)
        self._fused = {item.id: self._fuse(item, grid) for item in newer.objects}
        taken = {old for _, _, olds in self._fused.values() for old in olds}
        kept = [item for item in self._objects if item.id not in taken and item.id not in gone]
        return World(grid=grid, objects=(*(fused for _, fused, _ in self._fused.values()), *kept))

    def _gone(self, grid: Grid) -> set[int]:
        count = len(self._objects)
        empty = np.bincount(self._owners, grid.sample(grid.evidence, self._points) < 0, count)
        solid = np.bincount(self._owners, minlength=count)
        return {-1 - k for k in np.flatnonzero((empty > 0.75 * solid) & (solid >= 3)).tolist()}

    def _fuse(self, item: Instance, grid: Grid) -> tuple[Instance, Instance, list[int]]:
        if (known := self._fused.get(item.id)) and known[0] is item:
            return known
        fused, olds = item, []
        for old in self._by_category[item.category]:
            if item.touches(old, SAME_OBJECT):
                # Where both saw the object, the newer points stand, so errors do not pile up.
                renewed = covered(old.points, item.points, SAME_OBJECT, alike=0.7)
                open_floor = grid.sample(grid.clearance, old.points) > 0.3
                stale = renewed | (open_floor & (old.points[:, 2] < 0.5))
                fused = fused.fused(old.replace(points=old.points[~stale]))
                olds.append(old.id)
        return item, fused, olds


def merged(older: World, newer: World) -> World:
    """One map from two in the same frame, with each object once and ids from 1."""
    objects: list[Instance] = []
    for item in Overlay(older).under(newer).objects:
        for other in [o for o in objects if o.category == item.category]:
            if other.touches(item, 0.01):
                objects = [o for o in objects if o is not other]
                evidence = dict(other.evidence)
                evidence |= {k: max(v, evidence.get(k, 0)) for k, v in item.evidence.items()}
                item = other.fused(item).replace(evidence=evidence)
        objects.append(item)
    numbered = tuple(item.replace(id=number) for number, item in enumerate(objects, 1))
    return World(grid=newer.grid.over(older.grid).cropped(), objects=numbered)
