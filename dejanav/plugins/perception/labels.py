"""Perception from a simulator's category image."""

from collections.abc import Set

import numpy as np
from pydantic import Field

from dejanav import STRUCTURE, Detection, Observation, Percept, Perception, projection


class LabelPerception(Perception):
    """Reads the simulator's category image, and so makes no mistakes."""

    class Options(Perception.Options):
        min_pixels: int = Field(3, ge=1, description="Fewer pixels of a category are not noticed")

    options: Options

    def needs(self) -> Set[str]:
        return {"labels", "depth"}

    def detect(self, observation: Observation) -> Percept | None:
        labels, depth, camera = observation.labels, observation.depth, self.context.body.camera
        if labels is None or depth is None or camera is None:
            return None
        # At an outline, a pixel's depth may be that of its neighbor in front or behind.
        image = labels.image
        inner = np.zeros(image.shape, dtype=bool)
        middle = image[1:-1, 1:-1]
        inner[1:-1, 1:-1] = (middle == image[:-2, 1:-1]) & (middle == image[2:, 1:-1])
        inner[1:-1, 1:-1] &= (middle == image[1:-1, :-2]) & (middle == image[1:-1, 2:])
        detections = []
        for index, name in enumerate(labels.names):
            if name and name not in STRUCTURE:
                points = projection(camera).points(depth, inner & (image == index))
                if len(points) >= self.options.min_pixels:
                    detections.append(Detection(category=name, score=1.0, points=points))
        return Percept(time=observation.time, detections=tuple(detections))
