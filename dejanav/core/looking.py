"""What a depth image says about objects that are expected to be in it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from dejanav.core.arrays import Floats, Mask
from dejanav.core.body import Camera
from dejanav.core.geometry import Pose
from dejanav.core.objects import Instance
from dejanav.core.projection import projection

#: What a clear look that finds nothing takes from the log-odds of a belief.
MISS = 1.5
_SHRINK = 4


@dataclass(frozen=True)
class View:
    """How an object's place appeared in one image."""

    #: Which of its points the camera saw through.
    through: Mask
    #: Whether its place was so plainly in view that a detector should have found it.
    plain: bool


def doubted(belief: float) -> float:
    """A belief after one clear look that found nothing."""
    return float(expit(logit(min(belief, 0.995)) - MISS))


def nearest_depths(depth: Floats, camera: Camera) -> Floats:
    """A small image of the least depth around each pixel; 0 where any of it is invalid."""
    known = np.where(projection(camera).valid(depth) | np.isposinf(depth), depth, 0)
    rows, columns = np.array(known.shape) // _SHRINK
    known = known[: rows * _SHRINK, : columns * _SHRINK]
    offsets = itertools.product(range(_SHRINK), repeat=2)
    least = np.minimum.reduce([known[i::_SHRINK, j::_SHRINK] for i, j in offsets])
    return np.asarray(ndimage.minimum_filter(least, 3, mode="constant"))


def views_of(
    objects: Sequence[Instance], pose: Pose, nearest: Floats, camera: Camera
) -> list[View]:
    """A view for each object, given `nearest_depths` of an image taken at `pose`."""
    if not objects:
        return []
    points = pose.inverse().apply(np.concatenate([item.points[:, :3] for item in objects]))
    column, row, depth = projection(camera).pixels(points).T
    rows = (row / _SHRINK).clip(0, nearest.shape[0] - 1).astype(int)
    columns = (column / _SHRINK).clip(0, nearest.shape[1] - 1).astype(int)
    ahead = (depth > 0.2) & (depth < 0.8 * camera.max_depth)
    behind = np.where(ahead & (nearest[rows, columns] > 0), nearest[rows, columns] - depth, -np.inf)
    through = behind > 0.15 + 0.03 * depth
    ends = np.cumsum([0] + [len(item.points) for item in objects])
    # A surface flat on a wall is in view when the wall is, but only from its own side.
    directions = np.concatenate([item.points[:, 3] for item in objects]) - pose.yaw
    facing = np.cos(directions - np.arctan2(-points[:, 1], -points[:, 0])) > 0.3
    shown = np.add.reduceat(through | ((behind > -0.1) & facing), ends[:-1])
    return [
        View(
            through[start:end],
            count > max((end - start) / 2, 3) and math.hypot(*item.extent) > 0.1 * depth[start],
        )
        for item, start, end, count in zip(objects, ends, ends[1:], shown, strict=False)
    ]
