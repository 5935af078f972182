"""Place descriptors: what lies around a spot, in a form that does not depend on heading.

They are computed from the map, not from one image, so a model has them for floor that the robot
only saw, and a query gains from everything seen so far.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from dejanav.core.geometry.point_sets import nearest
from dejanav.core.grid.occupancy import Grid
from dejanav.core.grid.ray_casting import cast, in_sight
from dejanav.core.types.arrays import Floats, Mask
from dejanav.core.types.objects import PLAUSIBLE, Instance
from dejanav.core.types.world import World

#: Stored with the descriptors. Any change to how they are computed needs a new name.
ENCODER = "surroundings-1"
#: Meters that a descriptor reaches, about a room.
RANGE = 4.0
#: Objects are counted in Gaussian rings of these radii and this width, in meters, which overlap by
#: about half. Their categories are hashed into this many buckets.
_RINGS, _RING_WIDTH, _BUCKETS = np.array([0.5, 2.0, 3.5]), 1.1, 36
#: An object of this many meters, corner to corner, counts in full. Smaller ones are often missed.
_FULL_SIZE = 0.6
#: A tall object is a wall in the map. Sight goes to the first of these meters before its surface,
#: and may stop the second short of that.
_BEFORE, _SHORT = 0.12, 0.05
#: Ranges are cast in this many directions, and this many harmonics of them are kept.
_RAYS, _HARMONICS = 72, 10
#: Their histogram has this many Gaussian bands. The first lies at about a robot's radius, and their
#: width is about their spacing, both in meters.
_BANDS, _FIRST_BAND, _BAND_WIDTH = 10, 0.3, 0.35
#: The shape's weight beside the objects' 1. Squared, it makes a third of the cosine.
_SHAPE_WEIGHT = 0.7
OBJECT_DIMENSIONS = len(_RINGS) * _BUCKETS
DIMENSIONS = OBJECT_DIMENSIONS + _BANDS + _HARMONICS


def describe(world: World, spots: Floats) -> Floats:
    """A unit vector for each spot."""
    distances = visible_distances(world, spots)
    return combine(distances, signatures(world.objects), _shape_around(world, spots))


def combine(distances: Floats, signatures: Floats, shapes: Floats) -> Floats:
    """The descriptors from their parts. Objects are counted by category and ring of distance."""
    rings = np.exp(-(((distances[..., None] - _RINGS) / _RING_WIDTH) ** 2))
    counts = (rings.swapaxes(-1, -2) @ signatures).reshape(*shapes.shape[:-1], OBJECT_DIMENSIONS)
    parts = _unit(np.sign(counts) * np.sqrt(np.abs(counts))), _SHAPE_WEIGHT * _unit(shapes)
    return _unit(np.concatenate(parts, axis=-1)).astype(np.float32)


def visible_distances(world: World, spots: Floats) -> Floats:
    """Spots × objects: the distance to each object, or inf if it is hidden or out of range."""
    if not world.objects:
        return np.empty((len(spots), 0))
    points = np.concatenate([item.points for item in world.objects])
    index, distances, _ = nearest(spots, points, np.cumsum([len(o.points) for o in world.objects]))
    seen = distances <= RANGE
    ends = in_front(points[index[seen]], _BEFORE)
    starts = spots[seen.nonzero()[0]]
    seen[seen] = in_sight(world.grid, world.grid.walls, starts, ends, short=_SHORT)
    return np.where(seen, distances, np.inf)


def in_front(points: Floats, distance: float) -> Floats:
    """An instance's points, moved toward where they were seen from."""
    toward = np.column_stack([np.cos(points[:, 3]), np.sin(points[:, 3])])
    return np.asarray(points[:, :2] + distance * toward)


def signatures(objects: Sequence[Instance]) -> Floats:
    """For each object, its category hashed into buckets, so that any name has a place."""
    rows = np.zeros((len(objects), _BUCKETS))
    for row, item in zip(rows, objects, strict=True):
        code = zlib.crc32(item.category.encode())
        weight = min(item.size / _FULL_SIZE, 1.0) ** 2 * (item.belief >= PLAUSIBLE)
        for bits in (code & 0xFFFF, code >> 16):  # Two hashes, each with a sign.
            row[(bits >> 1) % _BUCKETS] += weight if bits & 1 else -weight
    return rows


def _shape_around(world: World, spots: Floats) -> Floats:
    """The histogram and the spectrum of the ranges that a laser would measure."""
    grid = world.grid
    angles = np.arange(_RAYS) * math.tau / _RAYS
    ranges, _ = cast(grid, _thickened(grid, spots), spots[:, None], angles, RANGE)
    middles = np.linspace(_FIRST_BAND, RANGE, _BANDS, dtype=np.float32)[:, None]
    bands = np.exp(np.square(ranges[:, None].astype(np.float32) - middles) * (-1 / _BAND_WIDTH**2))
    histogram = np.sqrt(bands.mean(axis=2))
    spectrum = np.sqrt(np.abs(np.fft.rfft(ranges))[:, 1 : _HARMONICS + 1] / len(angles))
    return np.hstack([part - part.mean(axis=1, keepdims=True) for part in (histogram, spectrum)])


def _thickened(grid: Grid, spots: Floats) -> Mask:
    """The obstacles within range of some spots, a cell thicker so that no ray slips through."""
    mask, (left, bottom, right, top) = grid.blank(), grid.span
    if len(spots):
        box = spots.min(axis=0) - RANGE, spots.max(axis=0) + RANGE
        (x, y), far = np.clip(box, (left, bottom), (right, top)).tolist()
        (top, left), (bottom, right) = grid.cell(x, y), grid.cell(*far)
        cells = np.s_[max(top - 1, 0) : bottom + 2, max(left - 1, 0) : right + 2]
        solid, near = grid.evidence[cells] > 0, mask[cells]
        near |= solid
        near[1:] |= solid[:-1]
        near[:-1] |= solid[1:]
        near[:, 1:] |= solid[:, :-1]
        near[:, :-1] |= solid[:, 1:]
    return mask


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9))
