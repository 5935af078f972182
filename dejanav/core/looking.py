"""What a depth image says about objects that are expected to be in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from dejanav.core.arrays import Floats, Mask, kernel
from dejanav.core.body import Camera
from dejanav.core.geometry import Pose
from dejanav.core.objects import Instance
from dejanav.core.projection import MIN_DEPTH, projection

#: What a clear look that finds nothing takes from the log-odds of a belief, at most.
MISS = 1.5
#: Below this belief an object is no longer counted on, and this is the least that it keeps while
#: something stands in its place.
GONE, REJECTED = 0.2, 0.05
_SHRINK = 4


@dataclass(frozen=True)
class View:
    """How an object's place appeared in one image."""

    #: Which of its points the camera saw through.
    through: Mask
    #: Whether its place was so plainly in view that a detector should have found it.
    plain: bool


def doubted(belief: float, miss_rate: float = 0.0) -> float:
    """A belief after one clear look that found nothing, by a detector that misses this often."""
    return float(expit(logit(min(belief, 0.995)) + math.log(max(miss_rate, math.exp(-MISS)))))


def nearest_depths(depth: Floats, camera: Camera) -> Floats:
    """A small image of the least depth around each pixel; 0 where any of it is invalid."""
    least = np.empty(np.array(depth.shape) // _SHRINK, dtype=np.float32)
    _least_in_blocks(np.ascontiguousarray(depth), np.float32(camera.max_depth), least)
    return np.asarray(ndimage.minimum_filter(least, 3, mode="constant"))


def views_of(
    objects: Sequence[Instance], pose: Pose, nearest: Floats, camera: Camera
) -> list[View]:
    """A view for each object, given `nearest_depths` of an image taken at `pose`."""
    if not objects:
        return []
    optics, ends = projection(camera), np.cumsum([0] + [len(item.points) for item in objects])
    points = pose.inverse().apply(np.concatenate([item.points for item in objects]))
    pixels = optics.pixels(points[:, :3])
    through, shown = np.zeros((2, len(points)), dtype=bool)
    _look(points, pixels, pose.yaw, nearest, camera.max_depth, through, shown)
    counts, depths = np.add.reduceat(shown, ends[:-1]).tolist(), pixels[ends[:-1], 2].tolist()
    return [
        View(
            through[start : start + len(item.points)],
            count > max(len(item.points) / 2, 3) and math.hypot(*item.extent) > 0.1 * depth,
        )
        for item, start, count, depth in zip(objects, ends.tolist(), counts, depths, strict=False)
    ]


@kernel
def _least_in_blocks(depth: Floats, max_depth: np.float32, least: Floats) -> None:
    least[:] = np.inf
    for row in range(least.shape[0] * _SHRINK):
        for column in range(least.shape[1] * _SHRINK):
            value, block = depth[row, column], (row // _SHRINK, column // _SHRINK)
            known = np.float32(MIN_DEPTH) < value <= max_depth or value == np.inf
            least[block] = min(least[block], value if known else np.float32(0))


@kernel
def _look(
    points: Floats,
    pixels: Floats,
    yaw: float,
    nearest: Floats,
    max_depth: float,
    through: Mask,
    shown: Mask,
) -> None:
    for k in range(len(points)):
        depth = pixels[k, 2]
        if depth <= 0.2 or depth >= 0.8 * max_depth:
            continue
        row = int(min(max(pixels[k, 1] / _SHRINK, 0), nearest.shape[0] - 1))
        column = int(min(max(pixels[k, 0] / _SHRINK, 0), nearest.shape[1] - 1))
        behind = nearest[row, column] - depth
        if nearest[row, column] > 0 and behind > -0.1:
            through[k] = behind > 0.15 + 0.03 * depth
            # A surface flat on a wall is in view when the wall is, but only from its own side.
            toward = math.atan2(-points[k, 1], -points[k, 0])
            shown[k] = through[k] or math.cos(points[k, 3] - yaw - toward) > 0.3
