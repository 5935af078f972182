"""Compiled searches over small sets of surface points: x, y, z and viewing direction."""

import math
from collections.abc import Sequence

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.geometry.voxels import best_in_voxels
from dejanav.core.types.arrays import Complex, Floats, Ints, Mask, kernel

#: An instance keeps one surface point per square of this side and quarter of the compass.
POINT_SPACING = 0.08
#: A detection's points that lie further off than this, in meters, are invalid.
MAX_OFFSET = 200
#: A spot is on a point's seen side from this squared cosine with the view on: within 84 degrees.
GRAZING = 0.01


def thin_points(points: Floats) -> Floats:
    """The first of an instance's points in each square and viewing direction, in their order."""
    points = np.ascontiguousarray(points, dtype=np.float64)
    plane = points.view(np.complex128)[:, 0].copy()
    quadrants = np.floor(points[:, 3] / (math.pi / 2)).astype(np.int64) & 3
    return points[best_in_voxels(plane, quadrants, np.zeros(len(points)), POINT_SPACING)]


def surfaces_of(
    points: Floats, eye: tuple[float, float], gap: float | None, pose: Pose | None = None
) -> list[Floats]:
    """Points seen from `eye`, thinned as an instance keeps them; in parts about `gap` apart.

    The lowest and the highest stay, to keep the object's height. Of the rest, those at middle
    height are preferred, which later views are likeliest to show again. Given the `pose` of the
    points' frame, the parts are in the parent frame.
    """
    x, y, size = float(eye[0]), float(eye[1]), len(points)
    plane, quadrants = np.empty(size, dtype=np.complex128), np.empty(size, dtype=np.int64)
    heights, costs = np.empty((2, size))
    size = _rank(np.ascontiguousarray(points), x, y, plane, heights, quadrants, costs)
    chosen = best_in_voxels(plane[:size], quadrants, costs, POINT_SPACING)
    kept: Floats = np.empty((len(chosen), 4))
    _gather(plane, heights, costs, chosen, x, y, kept)
    parts = np.zeros(len(kept), dtype=np.int64)
    count = 1 if gap is None else _connect(kept, gap, parts)
    kept = moved_points(kept, pose) if pose else kept
    if count == 1:
        return [kept] if len(kept) else []
    return [kept[parts == k] for k in range(1, count + 1)]


def moved_points(points: Floats, pose: Pose) -> Floats:
    """An instance's points, given in the frame of `pose`, in the parent frame."""
    moved = np.array(points, order="C")
    _move(moved, float(pose.x), float(pose.y), float(pose.yaw))
    return moved


def bounds_of(points: Floats) -> Floats:
    """The least and the greatest x, y, z."""
    bounds: Floats = bounds_of_parts(points, [len(points)])[0]
    return bounds


def bounds_of_parts(points: Floats, ends: Sequence[int]) -> Floats:
    """`bounds_of` each of several sets that lie end to end."""
    bounds = np.empty((len(ends), 2, 3))
    _bounds(np.ascontiguousarray(points), np.array(ends, dtype=np.int64), bounds)
    return bounds


def covered(points: Floats, others: Floats, gap: float, alike: float = -2.0) -> Mask:
    """Which points have one of `others` within `gap`, seen from above.

    The cosine between the two viewing directions must be at least `alike`.
    """
    found = np.zeros(len(points), dtype=bool)
    _covered(np.ascontiguousarray(points), np.ascontiguousarray(others), gap, alike, found)
    return found


def any_near(points: Floats, others: Floats, gap: float) -> bool:
    """Whether any point is `covered`."""
    return _any_near(np.ascontiguousarray(points), np.ascontiguousarray(others), gap)


def closest(points: Floats, pose: Pose) -> tuple[int, float]:
    """The index of the point that is nearest to a pose, and its distance; -1 and inf of none."""
    return _closest(np.ascontiguousarray(points), float(pose.x), float(pose.y))


def nearest(spots: Floats, points: Floats, ends: Ints) -> tuple[Ints, Floats, Floats]:
    """For each spot and each run of points up to one of `ends`, the nearest point.

    Returns its index, its distance, and the distance of the nearest that was seen from the
    spot's side.
    """
    index = np.zeros((len(ends), len(spots)), dtype=np.int32)
    squares = np.full((2, *index.shape), np.inf, dtype=np.float32)
    bits = squares.view(np.int32)
    _nearest(np.ascontiguousarray(spots[:, :2]), np.ascontiguousarray(points), ends, index, bits)
    distances = np.sqrt(squares, dtype=np.float64)
    return index.T, distances[0].T, distances[1].T


@kernel
def _move(points: Floats, x: float, y: float, yaw: float) -> None:
    cos, sin = math.cos(yaw), math.sin(yaw)
    for k in range(len(points)):
        ahead, left, turns = points[k, 0], points[k, 1], (points[k, 3] + yaw) / math.tau
        points[k, 0], points[k, 1] = x + cos * ahead - sin * left, y + sin * ahead + cos * left
        points[k, 3] = (turns - np.floor(turns)) * math.tau


@kernel
def _bounds(points: Floats, ends: Ints, bounds: Floats) -> None:
    for part in range(len(ends)):
        for axis in range(3):
            low, high = np.inf, -np.inf
            for k in range(ends[part - 1] if part else 0, ends[part]):
                low, high = min(low, points[k, axis]), max(high, points[k, axis])
            bounds[part, 0, axis], bounds[part, 1, axis] = low, high


@kernel
def _rank(
    points: Floats,
    x: float,
    y: float,
    plane: Complex,
    heights: Floats,
    quadrants: Ints,
    costs: Floats,
) -> int:
    # Lists the valid points. The lowest and the highest cost least, then those at mean height.
    count, lowest, highest, total = 0, 0, 0, 0.0
    for k in range(len(points)):
        if abs(points[k, 0]) + abs(points[k, 1]) + abs(points[k, 2]) < MAX_OFFSET:
            plane[count], heights[count] = complex(points[k, 0], points[k, 1]), points[k, 2]
            quadrants[count] = 2 * (y < points[k, 1]) + (x < points[k, 0])
            lowest = count if heights[count] < heights[lowest] else lowest
            highest = count if heights[count] > heights[highest] else highest
            count, total = count + 1, total + points[k, 2]
    for k in range(count):
        costs[k] = -1.0 if k in (lowest, highest) else abs(heights[k] - total / count)
    return count


@kernel
def _gather(
    plane: Complex, heights: Floats, costs: Floats, chosen: Ints, x: float, y: float, kept: Floats
) -> None:
    # Later thinning keeps the first points, so the two extremes go there.
    front = 0
    for row in range(len(chosen)):
        if costs[chosen[row]] < 0:
            chosen[row], chosen[front], front = chosen[front], chosen[row], front + 1
    for row, k in enumerate(chosen):
        kept[row, 0], kept[row, 1], kept[row, 2] = plane[k].real, plane[k].imag, heights[k]
        kept[row, 3] = math.atan2(y - plane[k].imag, x - plane[k].real) % math.tau


@kernel
def _connect(points: Floats, gap: float, parts: Ints) -> int:
    # Points in squares that touch are of one part. Those not yet reached follow those that are.
    columns, rows = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
    order, reached, count = np.arange(len(points)), 0, 0
    for k in range(len(points)):
        columns[k], rows[k] = math.floor(points[k, 0] / gap), math.floor(points[k, 1] / gap)
    for k in range(len(points)):
        if k == reached:
            reached, count = reached + 1, count + 1
        parts[order[k]] = count
        for j in range(reached, len(points)):
            if max(abs(columns[j] - columns[k]), abs(rows[j] - rows[k])) <= 1:
                columns[j], columns[reached] = columns[reached], columns[j]
                rows[j], rows[reached] = rows[reached], rows[j]
                order[j], order[reached], reached = order[reached], order[j], reached + 1
    return count


@kernel
def _covered(points: Floats, others: Floats, gap: float, alike: float, found: Mask) -> None:
    for k in range(len(points)):
        for j in range(len(others)):
            near = (points[k, 0] - others[j, 0]) ** 2 + (points[k, 1] - others[j, 1]) ** 2 <= gap**2
            if near and (alike < -1 or math.cos(points[k, 3] - others[j, 3]) >= alike):
                found[k] = True
                break


@kernel
def _any_near(points: Floats, others: Floats, gap: float) -> bool:
    for k in range(len(points)):
        for j in range(len(others)):
            if (points[k, 0] - others[j, 0]) ** 2 + (points[k, 1] - others[j, 1]) ** 2 <= gap**2:
                return True
    return False


@kernel
def _closest(points: Floats, x: float, y: float) -> tuple[int, float]:
    best, least = -1, np.inf
    for k in range(len(points)):
        dx, dy = points[k, 0] - x, points[k, 1] - y
        if dx * dx + dy * dy < least:
            best, least = k, dx * dx + dy * dy
    return best, math.sqrt(least)


@kernel
def _nearest(spots: Floats, points: Floats, ends: Ints, index: Ints, squares: Ints) -> None:
    # The loop over the spots runs as SIMD. Floats above zero keep their order as integers.
    xs, ys = np.empty(len(spots), np.float32), np.empty(len(spots), np.float32)
    for s in range(len(spots)):
        xs[s], ys[s] = spots[s, 0], spots[s, 1]
    for group in range(len(ends)):
        best, least, facing = index[group], squares[0, group], squares[1, group]
        for k in range(ends[group - 1] if group else 0, ends[group]):
            x, y, angle = np.float32(points[k, 0]), np.float32(points[k, 1]), points[k, 3]
            cos, sin = math.cos(np.float32(angle)), math.sin(np.float32(angle))
            for s in range(len(xs)):
                dx, dy = xs[s] - x, ys[s] - y
                square, along = dx * dx + dy * dy, dx * cos + dy * sin
                bits = np.float32(square).view(np.int32)
                best[s] = max(best[s], np.int32(k * (bits < least[s])))
                least[s] = min(least[s], bits)
                away = (along <= 0) | (along * along <= np.float32(GRAZING) * square)
                facing[s] = min(facing[s], np.int32(bits | (0x7FFFFFFF * away)))
