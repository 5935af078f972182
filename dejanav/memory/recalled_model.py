"""One stored model, transformed into the frame of the visit's own map."""

import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats
from dejanav.core.types.objects import Instance, around, with_points
from dejanav.core.types.world import Router, World
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.descriptors import in_front
from dejanav.memory.storage.view import ModelView
from dejanav.memory.update.commit import remembered_id

#: Remembered surfaces are set back by this much, in meters, to allow for a small misalignment.
SETBACK = 0.03
#: The meters of unknown space around the map, so that a planner need not grow it.
MARGIN = 0.6
#: A large map is transformed again only within this many meters of the robot, a laser's range.
WINDOW = 12.0
#: That holds up to these meters and radians of change. The seam at the window's edge is then
#: narrower than a robot.
SEAM = 0.15, 0.012


class RecalledModel:
    """Follows a match as it is refined. Of a large map, only a window is resampled each time."""

    def __init__(self, number: int, view: ModelView, inferred: World) -> None:
        self._number, self._view, self._stored = number, view, view.edited(inferred)
        #: The warp and the result of the last time that the whole map was transformed.
        self._whole: tuple[Warp, World] | None = None
        #: The middle of the window that has been brought up to date since then.
        self._center: Pose | None = None

    def holds_at(self, pose: Pose) -> bool:
        """Whether the last `world` follows its warp all around a pose."""
        return self._center is None or self._center.distance(pose) < WINDOW / 2

    def world(self, warp: Warp, resolution: float, pose: Pose) -> World:
        """The map in the live frame, which `warp` takes to the model's. The robot is at `pose`."""
        stored, whole = self._stored, self._whole
        if whole and whole[0].agrees(warp, pose, *SEAM):
            self._center = pose
            return self._patched(whole[1], warp, pose)
        world = self._transformed(stored, warp, resolution)
        self._whole, self._center = (warp, world) if stored.grid.is_large else None, None
        return world

    def _patched(self, whole: World, warp: Warp, pose: Pose) -> World:
        stored, box = self._stored, warp.carry(pose).square(np.sqrt(2) * WINDOW + SEAM[0])
        near = stored.replace(grid=stored.grid.excerpt(box), objects=around(stored.objects, box))
        near = self._transformed(near, warp, whole.grid.resolution)
        objects = {item.id: item for item in (*whole.objects, *near.objects)}
        grid = whole.grid.pasted(near.grid.excerpt(pose.square(WINDOW)))
        return near.replace(grid=grid, objects=tuple(objects.values()))

    def _transformed(self, stored: World, warp: Warp, resolution: float) -> World:
        back, former = warp.inverse(), defaultdict(list)
        for old in self._view.history:
            former[old.category].append(back.carry(Pose(old.x, old.y))[:2])
        world = back.world(stored.replace(objects=()), resolution, MARGIN)
        return world.replace(
            objects=remembered(stored.objects, back, self._number, time.time()),
            passages=tuple(passage for passage in world.passages if passage.kind != "carry"),
            former_places=dict(former),
            router=_router(self._view, warp),
        )


def remembered(
    objects: Sequence[Instance], warp: Warp, model: int, now: float
) -> tuple[Instance, ...]:
    """A model's objects as a visit recalls them, in its frame. `last_seen` counts from `now`."""
    points = warp.surfaces(objects)
    points[:, :2] = in_front(points, -SETBACK)
    ids = [remembered_id(model, item.id) for item in objects]
    ages = [min(item.last_seen - now, -1.0) for item in objects]
    return with_points(objects, points, id=ids, last_seen=ages)


def _router(view: ModelView, warp: Warp) -> Router:
    def route(start: Floats, goal: Floats) -> Floats | None:
        found = view.roadmap.route(*map(tuple, warp.apply(np.array([start, goal])).tolist()))
        return None if found is None else warp.inverse().apply(np.array(found.points))

    return route
