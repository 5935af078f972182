"""Compiled searches over small sets of surface points: x, y, z and viewing direction."""

import math

import numpy as np

from dejanav.core.arrays import Floats, Ints, Mask, kernel

#: An instance keeps one surface point per square of this side and quarter of the compass.
POINT_SPACING = 0.08


def thin_points(points: Floats) -> Floats:
    """The first of an instance's points in each square and viewing direction, in their order."""
    keep = np.zeros(len(points), dtype=bool)
    _thin(np.ascontiguousarray(points), keep)
    return points[keep]


def bounds_of(points: Floats) -> Floats:
    """The least and the greatest x, y, z."""
    bounds = np.empty((2, 3))
    _bounds(np.ascontiguousarray(points), bounds)
    return bounds


def covered(points: Floats, others: Floats, gap: float, alike: float = -2.0) -> Mask:
    """Which points have one of `others` within `gap`, seen from above.

    The cosine between the two viewing directions must be at least `alike`.
    """
    found = np.zeros(len(points), dtype=bool)
    _covered(np.ascontiguousarray(points), np.ascontiguousarray(others), gap, alike, found)
    return found


def nearest(spots: Floats, points: Floats, ends: Ints) -> tuple[Ints, Floats, Floats]:
    """For each spot and each run of points up to one of `ends`, the nearest point.

    Returns its index, its distance, and the distance of the nearest that was seen from the
    spot's side.
    """
    index = np.zeros((len(spots), len(ends)), dtype=np.int64)
    distances = np.full((2, *index.shape), np.inf)
    table = np.column_stack([points[:, :2], np.cos(points[:, 3]), np.sin(points[:, 3])])
    _nearest(np.ascontiguousarray(spots[:, :2]), table, ends, index, distances)
    return index, distances[0], distances[1]


@kernel
def _bounds(points: Floats, bounds: Floats) -> None:
    for axis in range(3):
        low, high = np.inf, -np.inf
        for k in range(len(points)):
            low, high = min(low, points[k, axis]), max(high, points[k, axis])
        bounds[0, axis], bounds[1, axis] = low, high


@kernel
def _thin(points: Floats, keep: Mask) -> None:
    size = 4 * len(points) + 1
    table = np.full(size, -1, dtype=np.int64)
    for k in range(len(points)):
        column = math.floor(points[k, 0] / POINT_SPACING) + 2**20
        row = math.floor(points[k, 1] / POINT_SPACING) + 2**20
        key = (column * 2_097_169 + row) * 4 + math.floor(points[k, 3] / (math.pi / 2)) % 4
        slot = key % size
        while table[slot] != -1 and table[slot] != key:
            slot = (slot + 1) % size
        keep[k] = table[slot] == -1
        table[slot] = key


@kernel
def _covered(points: Floats, others: Floats, gap: float, alike: float, found: Mask) -> None:
    for k in range(len(points)):
        for j in range(len(others)):
            near = (points[k, 0] - others[j, 0]) ** 2 + (points[k, 1] - others[j, 1]) ** 2 <= gap**2
            if near and math.cos(points[k, 3] - others[j, 3]) >= alike:
                found[k] = True
                break


@kernel
def _nearest(spots: Floats, table: Floats, ends: Ints, index: Ints, distances: Floats) -> None:
    for s in range(len(spots)):
        start = 0
        for group in range(len(ends)):
            least, facing = np.inf, np.inf
            for k in range(start, ends[group]):
                dx, dy = spots[s, 0] - table[k, 0], spots[s, 1] - table[k, 1]
                square = dx * dx + dy * dy
                if square < facing:
                    if square < least:
                        least, index[s, group] = square, k
                    along = dx * table[k, 2] + dy * table[k, 3]
                    if along > 0 and along * along > 0.01 * square:
                        facing = square
            distances[0, s, group], distances[1, s, group] = math.sqrt(least), math.sqrt(facing)
            start = ends[group]
