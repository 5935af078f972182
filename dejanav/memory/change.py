"""Noticing that remembered objects are gone. Only a look at where one was counts against it."""

from collections import defaultdict, deque

import numpy as np

from dejanav.core.arrays import Floats
from dejanav.core.body import Camera
from dejanav.core.geometry import Pose
from dejanav.core.looking import GONE, REJECTED, doubted, nearest_depths, views_of
from dejanav.core.objects import Instance
from dejanav.core.observation import Observation
from dejanav.core.world import World
from dejanav.memory.merging import Overlay

#: A new object of the same category this near, in meters, may be the old one on a drifted map.
LEEWAY = 0.4


class ChangeWatch:
    """The beliefs in remembered objects that this visit has lowered, by the objects' ids.

    An object that is gone has none left. One that a fallible detector no longer finds, though
    something stands there, is kept as rejected.
    """

    def __init__(self, camera: Camera | None) -> None:
        self.beliefs: dict[int, float] = {}
        self._camera = camera
        # A slow detector's answer is for a frame some way back.
        self._frames: deque[tuple[float, Pose, Floats]] = deque(maxlen=64)
        self._last_look: Pose | None = None

    def watch(self, overlay: Overlay, observation: Observation, pose: Pose, own: World) -> None:
        """Lower the belief in what this step should have shown and did not."""
        if observation.depth is not None:
            self._frames.append((observation.time, pose, observation.depth))
        last = self._last_look
        if last and max(map(abs, last.to(pose))) < 0.15:
            return
        reach = 5.0 if self._camera is None else self._camera.max_depth
        fresh = defaultdict(list)
        for item in own.believed:
            fresh[item.category].append(item)
        suspects = [
            item
            for item in overlay.objects.values()
            if item.id not in overlay.confirmed
            and pose.distance(item.points[0]) < reach + 2
            and not any(other.touches(item, LEEWAY) for other in fresh[item.category])
        ]
        empty = {item.id for item in suspects if _on_empty_floor(item, overlay, own)}
        missed = dict.fromkeys(empty, 0.0)
        frame = next((f for f in self._frames if f[0] == own.perceived_at), None)
        if frame and self._camera and suspects:
            nearest = nearest_depths(frame[2], self._camera)
            views = views_of(suspects, frame[1], nearest, self._camera)
            for item, view in zip(suspects, views, strict=True):
                if view.plain:
                    missed.setdefault(item.id, own.miss_rate * (view.through.mean() < 0.5))
        if frame or own.perceived_at is None:
            self._last_look = pose
        for number, miss_rate in missed.items():
            belief = doubted(self.beliefs.get(number, overlay.objects[number].belief), miss_rate)
            self.beliefs[number] = max(belief, REJECTED) if miss_rate or belief >= GONE else 0.0
        self.apply(overlay)

    def apply(self, overlay: Overlay) -> None:
        """Carry the lowered beliefs into an overlay, and take out what is gone."""
        for number, belief in self.beliefs.items():
            if (item := overlay.objects.get(number)) and item.belief != belief:
                overlay.objects[number] = item.replace(belief=belief)
                if not belief:
                    del overlay.objects[number]


def _on_empty_floor(item: Instance, overlay: Overlay, own: World) -> bool:
    """Whether the cells that the object filled have been seen empty, low enough to tell."""
    old, new = overlay.grid, own.grid
    points = item.points[:: len(item.points) // 24 + 1]
    empty = (new.sample(new.evidence, points) < 0) & (new.sample(new.clearance, points) > 0.15)
    if empty.sum() < 3:
        return False
    solid = old.sample(old.evidence, points) > 0
    empty &= new.sample(new.height, points) <= old.sample(old.height, points)
    return bool(np.sum(empty & solid) >= max(0.5 * solid.sum(), 3))
