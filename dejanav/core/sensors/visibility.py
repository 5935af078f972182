"""Visibility: whether a depth image shows the objects that are expected in it."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from dejanav.core.geometry.point_sets import moved_points
from dejanav.core.geometry.poses import Pose
from dejanav.core.sensors.projection import MIN_DEPTH, projection
from dejanav.core.types.arrays import Floats, Ints, Mask, kernel
from dejanav.core.types.body import Camera
from dejanav.core.types.objects import MAX_BELIEF, Instance, around

#: What a clear look that finds nothing takes from the log-odds of a belief, at most.
MISS = 1.5
#: Below this belief an object is no longer counted on.
GONE = 0.2
#: The least belief that an object keeps while something stands in its place.
REJECTED = 0.05
#: An object with less belief than this is not worth keeping.
NEGLIGIBLE = 0.01
#: Depth is compared in blocks of this side, and up to this share of its range.
_SHRINK, _RELIABLE = 4, 0.8
#: In meters: a point nearer than the first is not judged, and one is hidden if the camera measures
#: the second less.
_NEAREST, _HIDDEN = 0.2, 0.1
#: The camera sees through a point if it measures this share and these meters more, which is beyond
#: the errors of depth and of the pose.
_DEPTH_ERROR, _POSE_ERROR = 0.03, 0.15
#: A surface shows if the cosine between the views of it, then and now, is this much.
_MIN_COSINE = 0.3
#: A detector can be counted on for an object of this many radians, about 10 pixels of 160.
_MIN_ANGLE = 0.1


@dataclass(frozen=True)
class View:
    """How an object's place appeared in one image."""

    item: Instance
    #: Which of its points the camera saw through, and their share.
    through: Mask
    vacant: float
    #: Whether its place was so plainly in view that a detector should have found it.
    plain: bool


def doubted(belief: float, miss_rate: float = 0.0) -> float:
    """A belief after one clear look that found nothing, by a detector that misses this often.

    Below `GONE` the object is kept as rejected only as far as the detector may be overlooking it,
    and 0 says to forget it.
    """
    belief = expit(logit(min(belief, MAX_BELIEF)) + math.log(max(miss_rate, math.exp(-MISS))))
    if belief < GONE:
        belief = min(max(belief, REJECTED), miss_rate)
    return float(belief) if belief >= NEGLIGIBLE else 0.0


def nearest_depths(depth: Floats, camera: Camera) -> Floats:
    """A small image of the least depth around each pixel; 0 beside a mostly invalid block."""
    least = np.zeros((len(depth) // _SHRINK, depth.shape[1] // _SHRINK), dtype=np.float32)
    _least_around(np.ascontiguousarray(depth), np.float32(camera.max_depth), least)
    return least


def views_of(
    objects: Iterable[Instance], pose: Pose, nearest: Floats, camera: Camera
) -> list[View]:
    """The views of those objects whose place shows in `nearest_depths` of an image at `pose`."""
    optics = projection(camera)
    near = around(objects, optics.box(pose, _RELIABLE * camera.max_depth))
    if not near:
        return []
    ends = list(itertools.accumulate((len(item.points) for item in near), initial=0))
    points = moved_points(np.concatenate([item.points for item in near]), pose.inverse())
    through, tallies = np.zeros(len(points), dtype=bool), np.zeros((len(near), 3))
    _look(points, np.array(ends), optics.matrix, nearest, camera.max_depth, through, tallies)
    return [
        View(
            item,
            through[start:end],
            vacant / (end - start),
            shown > max((end - start) / 2, 3) and item.size > _MIN_ANGLE * depth,
        )
        for item, (start, end), (shown, vacant, depth) in zip(
            near, itertools.pairwise(ends), tallies.tolist(), strict=True
        )
        if shown
    ]


@kernel
def _least_around(depth: Floats, max_depth: np.float32, least: Floats) -> None:
    blocks, line = np.empty(least.shape, np.float32), np.empty(depth.shape[1], np.float32)
    counts, far = np.empty(depth.shape[1], np.int32), np.float32(np.inf)
    for row in range(len(least)):
        line[:], counts[:] = np.inf, 0
        for i in range(row * _SHRINK, (row + 1) * _SHRINK):
            for k in range(len(line)):  # It runs as SIMD.
                value = depth[i, k]
                known = ((value > np.float32(MIN_DEPTH)) & (value <= max_depth)) | (value == far)
                value = value if known else far
                line[k] = value if value < line[k] else line[k]
                counts[k] += np.int32(known)
        for k in range(least.shape[1]):
            j = k * _SHRINK
            valid = counts[j] + counts[j + 1] + counts[j + 2] + counts[j + 3] >= _SHRINK**2 // 2
            blocks[row, k] = min(line[j], line[j + 1], line[j + 2], line[j + 3]) if valid else 0
    for row in range(1, len(least) - 1):
        for k in range(least.shape[1]):
            line[k] = min(blocks[row - 1, k], blocks[row, k], blocks[row + 1, k])
        for k in range(least.shape[1] - 2):
            least[row, k + 1] = min(line[k], line[k + 1], line[k + 2])


@kernel
def _look(
    points: Floats,
    ends: Ints,
    matrix: Floats,
    nearest: Floats,
    max_depth: float,
    through: Mask,
    tallies: Floats,
) -> None:
    # For each object: how many points show, how many were seen through, and the depth of one.
    for number in range(len(tallies)):
        for k in range(ends[number], ends[number + 1]):
            x, y, z = points[k, 0], points[k, 1], points[k, 2]
            column = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3]
            row = matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3]
            depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3]
            if not _NEAREST < depth < _RELIABLE * max_depth:
                continue
            row, column = row / (depth * _SHRINK), column / (depth * _SHRINK)
            if not (0 <= row < nearest.shape[0] and 0 <= column < nearest.shape[1]):
                continue
            measured = nearest[int(row), int(column)]
            if measured > max(depth - _HIDDEN, 0):
                through[k] = measured > (1 + _DEPTH_ERROR) * depth + _POSE_ERROR
                # A surface flat on a wall is in view when the wall is, but only from its own side.
                facing = math.cos(points[k, 3] - math.atan2(-y, -x)) > _MIN_COSINE
                tallies[number, 0] += through[k] or facing
                tallies[number, 1] += through[k]
                tallies[number, 2] = depth
