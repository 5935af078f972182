"""Weighing the evidence that two maps, at a given pose, show the same place."""

import math
from dataclasses import dataclass

import numpy as np

from dejanav.core.geometry import Pose
from dejanav.memory.alignment import Chart

#: Meters from the other map's obstacles within which a point agrees, and past which it conflicts.
AGREE, CONFLICT = 0.11, 0.2
#: An object smaller than this, corner to corner, is easily overlooked and so is never missed.
SMALL = 0.4


@dataclass(frozen=True)
class Evidence:
    """How two maps compare where they overlap."""

    #: Meters of outline that both show; that one shows where the other saw open floor.
    agreeing: float
    conflicting: float
    #: Objects that both show, and of how many categories; that one lacks though it looked there.
    matched: int
    kinds: int
    missing: int
    #: Whether both maps know of objects at all, which a laser's do not.
    furnished: bool

    @property
    def weight(self) -> float:
        """Above zero for the same place, and the higher the surer.

        Bare walls fit in many houses, so where there are objects, outline counts only so far.
        """
        outline = 0.4 * self.agreeing - 3.0 * self.conflicting
        if not self.furnished:
            return outline - 4.0
        objects = 1.5 * self.kinds + 0.75 * self.matched - 2.0 * self.missing
        return min(outline, 3.0 + 2.0 * self.matched) + objects - 4.0


def compare(live: Chart, stored: Chart, pose: Pose) -> Evidence:
    """The evidence that the `live` map's frame lies at `pose` in the `stored` one."""
    agreeing, conflicting = _outline(live, stored, pose)
    agreeing_back, conflicting_back = _outline(stored, live, pose.inverse())
    ours = [item.moved(pose) for item in live.world.objects]
    theirs = stored.world.objects
    pairs = [
        (a, b)
        for a, own in enumerate(ours)
        for b, other in enumerate(theirs)
        if own.category == other.category and own.touches(other, 0.12)
    ]
    found, found_back = {a for a, _ in pairs}, {b for _, b in pairs}
    missing = len(_expected(live, stored, pose) - found)
    missing += len(_expected(stored, live, pose.inverse()) - found_back)
    return Evidence(
        agreeing=min(agreeing, agreeing_back),
        conflicting=conflicting + conflicting_back,
        matched=min(len(found), len(found_back)),
        kinds=len({ours[a].category for a in found}),
        missing=missing,
        furnished=bool(ours and theirs),
    )


def outline_weight(live: Chart, stored: Chart, pose: Pose) -> float:
    """A quick upper bound on the outline's part in `Evidence.weight`."""
    agreeing, conflicting = _outline(live, stored, pose)
    return 0.4 * agreeing - 3.0 * conflicting


def _outline(source: Chart, other: Chart, pose: Pose) -> tuple[float, float]:
    points, grid = pose.apply(source.surface), other.grid
    gaps = grid.sample(grid.clearance, points, outside=np.inf)
    looked = (grid.sample(grid.evidence, points) < 0) & (
        grid.sample(grid.height, points) <= points[:, 2]
    )
    slack = max(grid.resolution, source.grid.resolution) - 0.05
    agreeing, conflicting = gaps <= AGREE + slack, looked & (gaps > CONFLICT + slack)
    return 0.1 * int(agreeing.sum()), 0.1 * int(conflicting.sum())


def _expected(source: Chart, other: Chart, pose: Pose) -> set[int]:
    """The objects of one map that the other should have, as it shows the floor in front of them."""
    (fronts, owners), grid, objects = source.fronts, other.grid, source.world.objects
    spots = pose.apply(fronts)
    # Floor seen from so near that the view was steep says nothing of what hangs high above it.
    looked = (grid.sample(grid.evidence, spots) < 0) & (grid.sample(grid.height, spots) <= 20)
    shown = np.flatnonzero(np.bincount(owners, looked) > 0.6 * np.bincount(owners)).tolist()
    return {
        k for k in shown if math.hypot(*objects[k].extent) >= SMALL and objects[k].belief >= 0.9
    }
