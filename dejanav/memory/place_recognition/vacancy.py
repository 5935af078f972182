"""Which objects of one map are absent from another, which has looked at their place."""

import math
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import Grid
from dejanav.core.types.arrays import Floats, Ints, Mask, kernel
from dejanav.core.types.objects import Instance
from dejanav.memory.place_recognition.deformation import Warp

#: An object is judged by about this many of its points, and by no fewer than the second.
SAMPLES, MIN_SAMPLES = 24, 3
#: Floor within this many meters of an obstacle may be that obstacle, on a map that has drifted.
MIN_CLEARANCE = 0.15
#: An object whose lowest point is below this many meters stands on the floor.
ON_FLOOR = 0.4


def vacated(
    objects: Sequence[Instance], found: Collection[int], own: Grid, other: Grid, warp: Warp
) -> list[Instance]:
    """The objects that stand on floor that `other` saw empty, but those of the indices `found`."""
    rest = [o for k, o in enumerate(objects) if k not in found and o.bounds[0, 2] < ON_FLOOR]
    return list(compress(rest, on_empty_floor(rest, own, other, warp))) if rest else []


def on_empty_floor(
    objects: Sequence[Instance],
    own: Grid,
    other: Grid,
    warp: Warp = Warp(Pose()),  # noqa: B008
    heights: tuple[float, float] = (0.0, math.inf),
) -> Mask:
    """For each object of the map `own`: whether most of it is on floor that `other` saw empty.

    `other` was mapped between these `heights` in meters, and says nothing of what lies outside
    them: a low robot drives under a table.
    """
    points = np.concatenate([np.empty((0, 4)), *(item.points for item in objects)])
    owners, sizes = np.empty(len(points), np.int64), [len(item.points) for item in objects]
    low, high = map(float, heights)
    count = _keep_samples(points, np.array(sizes, np.int64), low, high, owners)
    points, owners = points[:count], owners[:count]
    solid, placed = own.sample(own.evidence, points) > 0, warp.apply(points)
    empty = solid & (other.sample(other.evidence, placed) < 0)
    if np.count_nonzero(empty) < MIN_SAMPLES:
        return np.zeros(len(objects), dtype=bool)
    empty &= other.sample(other.height, placed) <= own.sample(own.height, points)
    empty[empty] = other.clearance_at(placed[empty]) > MIN_CLEARANCE
    counts, totals = (np.bincount(owners, mask, len(objects)) for mask in (empty, solid))
    return np.asarray(counts >= np.maximum(totals / 2, MIN_SAMPLES))


@kernel
def _keep_samples(points: Floats, sizes: Ints, low: float, high: float, owners: Ints) -> int:
    # Moves every n-th of each object's points within the heights to the front, and counts them.
    count, end = 0, 0
    for owner in range(len(sizes)):
        start, end, within = end, end + sizes[owner], 0
        for k in range(start, end):
            within += low <= points[k, 2] <= high
        stride, wait = within // SAMPLES + 1, 0
        for k in range(start, end):
            if low <= points[k, 2] <= high:
                if wait == 0:
                    points[count, 0], points[count, 1] = points[k, 0], points[k, 1]
                    owners[count], count, wait = owner, count + 1, stride
                wait -= 1
    return count
