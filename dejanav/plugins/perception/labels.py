"""Perception from a simulator's category image."""

from collections.abc import Iterator, Set
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import ndimage

from dejanav import (
    STRUCTURE,
    Context,
    Detection,
    Floats,
    Instance,
    Ints,
    Labels,
    Mask,
    Observation,
    Percept,
    Perception,
    Snapshot,
    kernel,
    projection,
)
from dejanav.plugins.perception.keyframes import Keyframes
from dejanav.plugins.perception.mistakes import (
    MISS_RATE,
    Mistakes,
    condition,
    detection_of,
    plausible,
    shows_goal,
)
from dejanav.plugins.perception.sizes import share_of

#: A phantom may appear in this many parts of the image, side by side.
_PHANTOM_SPOTS = 4


class LabelPerception(Perception):
    """Reads the simulator's category image, without mistakes or with those of a real detector."""

    class Options(Perception.Options):
        min_pixels: int = Field(3, ge=1, description="Fewer pixels of a category are not noticed")
        errors: Literal["none", "detector"] = Field(
            "none", description="Misses, confusions and phantoms, as `detector` makes them"
        )

    options: Options

    def needs(self) -> Set[str]:
        return {"labels", "depth"}

    def reset(self, context: Context) -> None:
        super().reset(context)
        if self.options.errors != "none" and context.body.camera:
            self._keyframes = Keyframes(context.body.camera)
            self._mistakes, self._watching = Mistakes(context.rng), False

    def detect(self, observation: Observation) -> Percept | None:
        labels, depth, camera = observation.labels, observation.depth, self.context.body.camera
        if labels is None or depth is None or camera is None:
            return None
        if self.options.errors == "none":
            return Percept(time=observation.time, detections=tuple(self._true(labels, depth)))
        if not self._keyframes.due(observation, self._watching):
            return None
        detections = tuple(self._mistaken(labels, depth, observation))
        self._watching = shows_goal(detections, self.context.wants)
        return Percept(time=observation.time, detections=detections, miss_rate=MISS_RATE)

    def likeness(self, item: Instance | Snapshot) -> float:
        if self.options.errors == "none" or isinstance(item, Snapshot):
            return super().likeness(item)
        return share_of(item, self.context.wants)

    def _surfaces(self, image: Ints, wanted: list[bool], depth: Floats) -> list[Floats]:
        """For each number in an image, the points of its pixels, if it is wanted."""
        assert self.context.body.camera is not None
        optics, ends = projection(self.context.body.camera), np.zeros(len(wanted), dtype=np.int64)
        points = np.empty((image.size, 3))
        valid = optics.valid(depth)
        _gather(image, np.array(wanted), depth, valid, optics.rays, optics.position, points, ends)
        return list(np.split(points, ends)[:-1])

    def _true(self, labels: Labels, depth: Floats) -> Iterator[Detection]:
        wanted = [bool(name) and name not in STRUCTURE for name in labels.names]
        for name, points in zip(
            labels.names, self._surfaces(labels.image, wanted, depth), strict=True
        ):
            if len(points) >= self.options.min_pixels:
                yield Detection(category=name, score=1.0, points=points.copy())

    def _mistaken(
        self, labels: Labels, depth: Floats, observation: Observation
    ) -> Iterator[Detection]:
        robot, (rows, columns) = observation.odometry, depth.shape
        for number, name in enumerate(labels.names):
            mask = labels.image == number
            if name == "wall":
                mask[: rows // 3] = mask[2 * rows // 3 :] = False
                count, parts = (
                    _PHANTOM_SPOTS,
                    mask * (1 + np.arange(columns) * _PHANTOM_SPOTS // columns),
                )
            elif name and name not in STRUCTURE:
                parts, count = ndimage.label(mask, np.ones((3, 3)))
            else:
                continue
            for points in self._surfaces(parts.astype(np.uint16), [False] + [True] * count, depth):
                if len(points) < self.options.min_pixels:
                    continue
                middle = points[len(points) // 2] if name == "wall" else np.median(points, axis=0)
                if name == "wall":
                    chances = self._mistakes.phantom(robot.apply(middle), robot, _PHANTOM_SPOTS)
                    points = points[np.linalg.norm(points - middle, axis=1) < 0.4]
                else:
                    how = condition(float(np.hypot(*middle[:2])), len(points) / depth.size)
                    chances = self._mistakes.seen_as(name, how, robot.apply(middle), robot)
                yield from detection_of(plausible(chances, name, points), points.copy())


@kernel
def _gather(
    image: Ints,
    wanted: Mask,
    depth: Floats,
    valid: Mask,
    rays: Floats,
    eye: Floats,
    points: Floats,
    ends: Ints,
) -> None:
    # Counts each number's pixels, then writes their points in runs. At an outline, a pixel's depth
    # may be that of its neighbor in front or behind, so it is left out.
    for writing in (False, True):
        for row in range(1, image.shape[0] - 1):
            for column in range(1, image.shape[1] - 1):
                k = image[row, column]
                if k >= len(wanted) or not (wanted[k] and valid[row, column]):
                    continue
                if not (k == image[row - 1, column] == image[row + 1, column]):
                    continue
                if k == image[row, column - 1] == image[row, column + 1]:
                    for axis in range(3 * writing):
                        points[ends[k], axis] = (
                            eye[axis] + rays[row, column, axis] * depth[row, column]
                        )
                    ends[k] += 1
        total = 0
        for k in range(len(ends) * (not writing)):
            ends[k], total = total, total + ends[k]
