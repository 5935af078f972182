"""Object instances, fused across views."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from dejanav.core.arrays import Floats, Record, shaped
from dejanav.core.geometry import Pose
from dejanav.core.points import covered, thin_points


class Instance(Record):
    """One object in the map.

    Each row of `points` is a surface point's x, y, z and the direction from it to the camera that
    saw it. The direction tells which side of a thin wall the object is on.
    """

    id: int
    evidence: Mapping[str, float] = Field(min_length=1, description="Summed scores by category")
    belief: float = Field(ge=0, le=1, description="The chance that it is really there")
    points: Annotated[Floats, shaped(np.float64, None, 4)]
    last_seen: float = Field(description="Observation time; negative for an earlier episode")

    @cached_property
    def category(self) -> str:
        """The category with the most evidence."""
        return max(self.evidence, key=lambda name: (self.evidence[name], name))

    @cached_property
    def bounds(self) -> Floats:
        """The least and the greatest x, y, z."""
        return np.array([self.points[:, :3].min(axis=0), self.points[:, :3].max(axis=0)])

    @cached_property
    def _box(self) -> list[float]:
        return list(self.bounds[:, :2].ravel().tolist())

    @property
    def position(self) -> Floats:
        """The center of `bounds`."""
        center: Floats = self.bounds.mean(axis=0)
        return center

    @property
    def extent(self) -> Floats:
        """The size of `bounds`."""
        size: Floats = self.bounds[1] - self.bounds[0]
        return size

    def replace(self, **changes: object) -> "Instance":
        """A copy with some fields changed."""
        return Instance.model_validate({name: getattr(self, name) for name in _FIELDS} | changes)

    def moved(self, pose: Pose) -> "Instance":
        """This instance, whose frame lies at `pose`, in the parent frame."""
        points = pose.apply(self.points)
        points[:, 3] = (points[:, 3] + pose.yaw) % math.tau
        return self.replace(points=points)

    def touches(self, other: "Instance", gap: float) -> bool:
        """Whether the two come within `gap` of each other, seen from above."""
        left, bottom, right, top = self._box
        box = other._box
        if (
            left > box[2] + gap
            or bottom > box[3] + gap
            or box[0] > right + gap
            or box[1] > top + gap
        ):
            return False
        return bool(covered(self.points, other.points, gap).any())

    def fused(self, other: "Instance") -> "Instance":
        """One instance with this one's id and what is known of both."""
        names = sorted({*self.evidence, *other.evidence})
        return Instance(
            id=self.id,
            evidence={n: self.evidence.get(n, 0) + other.evidence.get(n, 0) for n in names},
            belief=max(self.belief, other.belief),
            points=thin_points(np.concatenate([self.points, other.points])),
            last_seen=max(self.last_seen, other.last_seen),
        )


_FIELDS = tuple(Instance.model_fields)
