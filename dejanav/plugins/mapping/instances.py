"""Object instances: fused from detections, and unlearned when a look finds them gone."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from dejanav import Camera, Detection, Floats, Instance, Pose, doubted, thin_points, views_of

#: Surfaces of one category that come this close, in meters, are one object.
GAP = 0.15
MAX_BELIEF, MIN_BELIEF = 0.995, 0.2


@dataclass(frozen=True)
class Sighting:
    """One connected part of a detection, in the body's frame, with points as an `Instance`'s."""

    category: str
    score: float
    points: Floats


def sightings_of(detection: Detection, eye: tuple[float, float]) -> list[Sighting]:
    """A detection's parts. A mask of one category often covers several objects."""
    points = detection.points[:: len(detection.points) // 2000 * 2 + 1]
    if not len(points := points[np.abs(points).sum(axis=1) < 200]):
        return []
    # Thinning keeps the first points. Those are the lowest and the highest, to keep the object's
    # height, and then those at middle height, which later views are likeliest to show again.
    heights = points[:, 2]
    order = np.abs(heights - heights.mean()).argsort()
    points = points[np.concatenate([order[:1], [heights.argmin(), heights.argmax()], order])]
    directions = np.arctan2(eye[1] - points[:, 1], eye[0] - points[:, 0]) % math.tau
    points = thin_points(np.column_stack([points, directions]))
    cells = np.floor(points[:, :2] / GAP).astype(int)
    index = tuple((cells - cells.min(axis=0)).T)
    mask = np.zeros(np.ptp(cells, axis=0) + 1, dtype=bool)
    mask[index] = True
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    return [
        Sighting(detection.category, detection.score, points[parts[index] == part])
        for part in range(1, count + 1)
    ]


class Instances:
    """The object layer of a map."""

    def __init__(self) -> None:
        self._by_id: dict[int, Instance] = {}
        self._ids = itertools.count(1)

    def view(self) -> tuple[Instance, ...]:
        """The objects as they stand."""
        return tuple(self._by_id.values())

    def add(self, pose: Pose, time: float, sightings: list[Sighting]) -> None:
        """Fuse one frame's sightings with the objects that they touch."""
        for sighting in sightings:
            belief = min(max(sighting.score, 1e-3), MAX_BELIEF)
            new = Instance(
                id=next(self._ids),
                evidence={sighting.category: sighting.score},
                belief=belief,
                points=sighting.points,
                last_seen=time,
            ).moved(pose)
            same = [old for old in self._by_id.values() if _same_object(old, new)]
            if same:
                fused = same[0]
                for other in same[1:]:
                    fused = fused.fused(self._by_id.pop(other.id))
                if fused.last_seen < time:
                    belief = min(expit(logit(fused.belief) - math.log1p(-belief)), MAX_BELIEF)
                new = fused.fused(new.replace(belief=belief))
            self._by_id[new.id] = new

    def unlearn(self, pose: Pose, time: float, nearest: Floats, camera: Camera) -> None:
        """Drop points that the camera saw through, and doubt objects in view but not detected."""
        objects = [
            item
            for item in self._by_id.values()
            if pose.distance(item.points[0]) < camera.max_depth
        ]
        for item, view in zip(objects, views_of(objects, pose, nearest, camera), strict=True):
            belief = item.belief
            if item.last_seen < time:
                belief = (doubted(belief) if view.plain else belief) * (1 - view.through.mean())
            if view.through.mean() > 0.75 or belief < MIN_BELIEF:
                del self._by_id[item.id]
            elif belief != item.belief or view.through.any():
                self._by_id[item.id] = item.replace(
                    points=item.points[~view.through], belief=belief
                )


def _same_object(old: Instance, new: Instance) -> bool:
    if new.category == old.category:
        return old.touches(new, GAP)
    # A detector that is unsure may call one object by two names.
    unsure = new.belief < MAX_BELIEF
    return unsure and bool(np.abs(old.bounds - new.bounds).max() < 0.15)
