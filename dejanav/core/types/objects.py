"""Object instances, fused across views."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Annotated

import numpy as np
from pydantic import Field

from dejanav.core.geometry.boxes import widened
from dejanav.core.geometry.point_sets import (
    any_near,
    bounds_of,
    bounds_of_parts,
    covered,
    moved_points,
    thin_points,
)
from dejanav.core.geometry.poses import Box, Pose
from dejanav.core.types.appearance import Embedding
from dejanav.core.types.arrays import Floats, Record, shaped

#: The belief from which an object is taken to be there. One below it may be a rejected detection.
PLAUSIBLE = 0.5
#: Objects whose embeddings have this cosine may be one, whatever they were called.
SAME_LOOK = 0.8
#: No belief gets higher, so that a few clear looks can always overturn one.
MAX_BELIEF = 0.995
#: A category counts for an object from this share of the evidence on, and is sure from the second.
FAIR_SHARE, SURE_SHARE = 0.1, 0.75
#: Two sightings are of one object by the shares of each that lie in the other. Under one name the
#: greater share must pass the first. Under two names the lesser must pass the second, which a chair
#: at a table does not; or, if they look alike, both must pass those of a part in its whole.
SAME_NAME_OVERLAP, OTHER_NAME_OVERLAP, PART_OVERLAP = 0.4, 0.55, (0.25, 0.7)
#: With this much evidence, that of one confident view, a name is not that of a misread part.
SURE_EVIDENCE = 0.85
#: Meters added to a height, so that a flat thing has one.
THICKNESS = 0.05
#: From this belief on, just under `MAX_BELIEF`, an object with only one name is no other.
SURE_BELIEF = 0.99
#: A point lies in an object if it is within this share of the gap that parts two: about 1 / √2.
INSIDE = 0.7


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
    first_seen: float | None = Field(None, description="Unix time, once it has been stored")
    embedding: Embedding | None = None
    colors: Mapping[str, float] = Field(
        default_factory=dict, description="The share of its surface by color name"
    )
    label: str | None = Field(None, description="The name that a person gave it")
    retyped: str | None = Field(None, description="The category that a person gave it")
    deleted: bool = Field(False, description="A person said that it is not there: `belief` is 0")

    @cached_property
    def category(self) -> str:
        """The category that a person gave it, or else the detected one."""
        return self.retyped or self.detected

    @cached_property
    def detected(self) -> str:
        """The category with the most evidence."""
        return max(self.evidence, key=lambda name: (self.evidence[name], name))

    @cached_property
    def shares(self) -> dict[str, float]:
        """The categories that have a fair part of the evidence, and that part."""
        if self.retyped:
            return {self.retyped: 1.0}
        total = max(sum(self.evidence.values()), 1e-9)
        return {name: v / total for name, v in self.evidence.items() if v >= FAIR_SHARE * total}

    @cached_property
    def bounds(self) -> Floats:
        """The least and the greatest x, y, z."""
        return bounds_of(self.points)

    @cached_property
    def box(self) -> Box:
        """`bounds`, seen from above."""
        (left, bottom, _), (right, top, _) = self.bounds.tolist()
        return left, bottom, right, top

    @cached_property
    def size(self) -> float:
        """From corner to corner of `bounds`."""
        return math.dist(*self.bounds.tolist())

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
        known = vars(self)
        fields = {name: known[name] for name in _FIELDS} | changes
        copy = Instance.model_validate(fields | {"belief": 0.0} if fields["deleted"] else fields)
        for sources, derived in _DERIVED:
            if sources.isdisjoint(changes):
                vars(copy).update({name: known[name] for name in derived if name in known})
        return copy

    def moved(self, pose: Pose, **changes: object) -> "Instance":
        """This instance, whose frame lies at `pose`, in the parent frame; and with any changes."""
        return self.replace(points=moved_points(self.points, pose), **changes)

    def distance(self, pose: Pose) -> float:
        """How far `bounds` is from a pose, seen from above."""
        left, bottom, right, top = self.box
        x, y, _ = pose
        return math.hypot(max(left - x, x - right, 0), max(bottom - y, y - top, 0))

    def is_same(self, other: "Instance", gap: float) -> bool:
        """Data association: whether two sightings are of one object, maybe under two names."""
        if not self.touches(other, gap):
            return False
        if self.category != other.category and (self.retyped or other.retyped):
            return self.replace(retyped=None).is_same(other.replace(retyped=None), gap)
        named_alike = self.category == other.category
        if named_alike and self._sure_of_name and other._sure_of_name:
            return True
        one_name = len(self.evidence) == len(other.evidence) == 1 and self.embedding is None
        if one_name and max(self.belief, other.belief) >= SURE_BELIEF:
            return False
        less, more = sorted([self._share_in(other, gap), other._share_in(self, gap)])
        if named_alike:
            return more > SAME_NAME_OVERLAP
        evidence = min(max(item.evidence.values()) for item in (self, other))
        if self._sure_of_name and other._sure_of_name and evidence >= SURE_EVIDENCE:
            return less > OTHER_NAME_OVERLAP  # A chair under its table is no part of it.
        alike = bool(self.shares.keys() & other.shares.keys()) or bool(
            self.embedding and self.embedding.cosine(other.embedding) >= SAME_LOOK
        )
        is_part = alike and less > PART_OVERLAP[0] and more > PART_OVERLAP[1]
        return less > OTHER_NAME_OVERLAP or is_part

    def touches(self, other: "Instance", gap: float) -> bool:
        """Whether the two come within `gap` of each other, seen from above."""
        return bool(around([other], self.box, gap)) and any_near(self.points, other.points, gap)

    def fused(self, other: "Instance") -> "Instance":
        """One instance with this one's id and what is known of both. Corrections stand."""
        names = sorted({*self.evidence, *other.evidence})
        points = thin_points(np.concatenate([self.points, other.points]))
        firsts = self.first_seen, other.first_seen
        return self.replace(
            **({} if len(points) == len(self.points) else {"points": points}),
            evidence={n: self.evidence.get(n, 0) + other.evidence.get(n, 0) for n in names},
            belief=max(self.belief, other.belief),
            last_seen=max(self.last_seen, other.last_seen),
            first_seen=min((t for t in firsts if t is not None), default=None),
            embedding=self._mean_embedding(other),
            colors=self._mean_colors(other),
            label=self.label or other.label,
            retyped=self.retyped or other.retyped,
            deleted=self.deleted or other.deleted,
        )

    @property
    def _sure_of_name(self) -> bool:
        return len(self.evidence) == 1 or self.shares.get(self.category, 1) > SURE_SHARE

    def _share_in(self, other: "Instance", gap: float) -> float:
        """How much of this one lies in the other: of its footprint or its height, the lesser."""
        (low, high), (other_low, other_high) = self.bounds[:, 2], other.bounds[:, 2]
        common = min(high, other_high) - max(low, other_low) + THICKNESS
        footprint = covered(self.points, other.points, INSIDE * gap).mean()
        return float(min(footprint, common / (high - low + THICKNESS)))

    def _mean_embedding(self, other: "Instance") -> Embedding | None:
        ours, theirs = self.embedding, other.embedding
        if not (ours and theirs and ours.comparable(theirs)):
            return ours or theirs
        weight = self._weight_beside(other)
        return Embedding.of(ours.space, weight * ours.vector + (1 - weight) * theirs.vector)

    def _mean_colors(self, other: "Instance") -> Mapping[str, float]:
        ours, theirs = self.colors, other.colors
        if not (ours and theirs):
            return ours or theirs
        weight = self._weight_beside(other)
        return {
            name: round(weight * ours.get(name, 0) + (1 - weight) * theirs.get(name, 0), 3)
            for name in sorted({*ours, *theirs})
        }

    def _weight_beside(self, other: "Instance") -> float:
        """This one's share of the evidence of both."""
        mine, yours = (sum(item.evidence.values()) + 1e-6 for item in (self, other))
        return mine / (mine + yours)


_FIELDS = tuple(Instance.model_fields)
#: Fields, and the cached properties that depend on them alone.
_DERIVED = (
    ({"points"}, ("bounds", "box", "size")),
    ({"evidence", "retyped"}, ("category", "detected", "shares")),
)


def with_points(
    objects: Sequence[Instance], points: Floats, **fields: Sequence[object]
) -> tuple[Instance, ...]:
    """Copies with new points, given end to end, and with each one's value of some other fields.

    It serves a building's thousands at once, so nothing is validated.
    """
    ends = list(accumulate(len(item.points) for item in objects))
    bounds, copies = bounds_of_parts(points, ends), []
    boxes = map(tuple, bounds[..., :2].reshape(-1, 4).tolist())
    parts = map(points.__getitem__, map(slice, [0, *ends], ends))
    names = "points", "bounds", "box", *fields
    for item, *values in zip(objects, parts, bounds, boxes, *fields.values(), strict=True):
        copies.append(copy := item.model_copy(update=dict(zip(names, values, strict=True))))
        vars(copy).pop("size", None)
    return tuple(copies)


def around(objects: Iterable[Instance], box: Box, gap: float = 0.0) -> list[Instance]:
    """The objects whose own box comes within `gap` of this one, along x and along y."""
    left, bottom, right, top = widened(box, gap)
    return [
        item
        for item in objects
        if (own := item.box)[0] <= right and own[2] >= left and own[1] <= top and own[3] >= bottom
    ]
