"""Which objects of one map are absent from another, which has looked at their place."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import Grid
from dejanav.core.types.arrays import Floats, Ints, Mask, kernel
from dejanav.core.types.objects import Instance
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.descriptors import in_front

#: An object is judged by about this many of its points, and by no fewer than the second.
SAMPLES, MIN_SAMPLES = 24, 3
#: Floor within this many meters of an obstacle may be that obstacle, on a map that has drifted.
MIN_CLEARANCE = 0.15
#: An object whose lowest point is below this many meters stands on the floor.
ON_FLOOR = 0.4
#: An object is seldom overlooked from this size on, in meters corner to corner, and this belief.
PLAIN_SIZE, PLAIN_BELIEF = 0.4, 0.9
#: It was in view if this share of the floor so many meters before it was, down to this many
#: centimeters. A steep view of that floor says nothing of what hangs high above it.
VIEWED_SHARE, FRONT, LOW_VIEW = 0.6, 0.25, 20


def absent(
    objects: Sequence[Instance], own: Grid, other: Grid, warp: Warp
) -> tuple[int, list[Instance]]:
    """Of objects that only `own` has: how many `other` should have; and those that it saw gone."""
    if not objects:
        return 0, []
    gone = on_empty_floor(objects, own, other, warp)
    gone &= [item.bounds[0, 2] < ON_FLOOR for item in objects]
    spots = warp.apply(in_front(np.concatenate([item.points for item in objects]), FRONT))
    seen = (other.sample(other.evidence, spots) < 0) & (
        other.sample(other.height, spots) <= LOW_VIEW
    )
    sizes = np.array([len(item.points) for item in objects])
    expected = np.add.reduceat(seen, sizes.cumsum() - sizes, dtype=int) > VIEWED_SHARE * sizes
    expected &= [item.size >= PLAIN_SIZE and item.belief >= PLAIN_BELIEF for item in objects]
    return int(np.count_nonzero(expected | gone)), list(compress(objects, gone))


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
