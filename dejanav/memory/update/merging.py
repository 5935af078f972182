"""Merging a newer map into an older one, and associating their objects."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from dejanav.core.geometry.point_sets import covered
from dejanav.core.geometry.poses import Box
from dejanav.core.grid.distance_field import Clearances
from dejanav.core.grid.occupancy import Grid
from dejanav.core.sensors.visibility import GONE, REJECTED
from dejanav.core.types.appearance import Snapshot
from dejanav.core.types.arrays import Floats, Mask
from dejanav.core.types.objects import MAX_BELIEF, Instance, around
from dejanav.core.types.storeys import Passage, same_level
from dejanav.core.types.world import World

#: Objects of one category, from two visits, that come this close are the same.
SAME_OBJECT = 0.15
#: Obstacles of two visits that lie this close are the same, and the stored one stands.
SAME_OBSTACLE = 0.16
#: A point that lies within this many meters of a stored one, about a cell, only confirms that.
SAME_POINT = 0.06
#: A fragment has at most the first number of points, too few for a look to unlearn it. A piece that
#: it may be part of has more than the second.
FRAGMENT_POINTS, PIECE_POINTS = 5, 15
#: Two points are of one surface only if the cosine of their views is this much: 45 degrees.
SAME_SIDE = 0.7
#: A stored point with no obstacle within this many meters, over two cells, stands on open floor.
#: That refutes it if it is below the second height in meters, a table's, or if its object reaches
#: below the third. What hangs higher has open floor beneath it anyway.
VACATED, LOW_POINT, LOW_OBJECT = 0.12, 0.8, 0.5
#: An object is fused anew once its points have grown by this factor.
REGROWTH = 1.15
#: Stored objects of one category that come within this many meters share a point, and are one.
TOUCHING = 0.01
#: The cells that are this many from a stored obstacle, diagonals included, are its neighbors.
NEIGHBORING = 1.5
#: A snapshot is kept for each of this many headings, which is about a camera's view apart.
HEADINGS = 6
#: Class evidence is scaled down to this total, so that a long past cannot outvote the present.
MAX_EVIDENCE = 50.0
#: Points are stored and sent as multiples of these meters and radians. Their digits beyond that are
#: noise, which would double the compressed size.
QUANTA = np.array([2**-6, 2**-6, 2**-6, 2**-3])
#: An overlay of more cells than this, 50 m square, is updated in place. A smaller is copied whole.
LARGE_OVERLAY = 10**6
#: Its objects are listed by squares of this side in meters, so that few of them are gone through.
REGION = 16.0


class _Fusion(NamedTuple):
    """A newer object, and as it was when it was `fused` with the older ones of these ids."""

    newer: Instance
    basis: Instance
    fused: Instance
    olds: list[int]


class Overlay:
    """An older map, ready to have newer ones laid over it, step after step."""

    def __init__(self, older: World) -> None:
        self.grid = older.grid
        #: By id, which must differ from all newer ones'. Their beliefs may be changed here.
        self.objects = {item.id: item for item in older.objects}
        #: The ids of the older objects that a newer one has confirmed.
        self.confirmed: set[int] = set()
        self.older, self._clearances = older, Clearances()
        self._fusions: dict[int, _Fusion] = {}
        self._regions: dict[Box, list[Instance]] = {}
        #: Both grids as one, and the corners of the newer one in it.
        self._last: tuple[Grid, Floats] | None = None

    def around(self, box: Box, gap: float = 0.0) -> list[Instance]:
        """The older objects, as they were given, whose box comes within `gap` of another."""
        (left, bottom, right, top), side = box, REGION
        region = (
            (left - gap) // side,
            (bottom - gap) // side,
            (right + gap) // side,
            (top + gap) // side,
        )
        if (near := self._regions.get(region)) is None:
            x, y, far_x, far_y = (side * k for k in region)
            near = self._regions[region] = around(
                self.older.objects, (x, y, far_x + side, far_y + side)
            )
        return around(near, box, gap)

    def under(self, newer: World) -> World:
        """Both maps as one. They must share their frame and resolution.

        As a mapper does, it may reuse the grid's arrays in its next call.
        """
        grid = self._grid_under(newer.grid)
        self._fusions = {
            item.id: known
            if (known := self._fusions.get(item.id)) and known.newer is item
            else self._fuse(item, grid)
            for item in newer.objects
        }
        self.confirmed = {old for fusion in self._fusions.values() for old in fusion.olds}
        kept = self.objects.copy()
        for number in self.confirmed:
            kept.pop(number, None)
        objects = (*(fusion.fused for fusion in self._fusions.values()), *kept.values())
        snapshots = self.older.snapshots + newer.snapshots
        return newer.with_annotations_of(self.older).replace(
            grid=grid,
            objects=objects,
            snapshots=snapshots,
            passages=merged_passages(newer.passages, self.older.passages),
            former_places=self.older.former_places,
            router=self.older.router,
        )

    def _grid_under(self, newer: Grid) -> Grid:
        """Of a large grid, only the part that the newer one covers or covered is made anew."""
        corners, older = np.reshape(newer.span, (2, 2)), self.grid
        self.grid = older.covering(corners)
        large = older.evidence.size > max(LARGE_OVERLAY, 2 * newer.evidence.size)
        if self._last and self.grid is older and large:
            both, changed = self._last[0], np.vstack([self._last[1], corners])
            part, fresh = both.part(changed), newer.over(older.part(changed))
            part.evidence[:], part.height[:] = fresh.evidence, fresh.height
            top = both.cell(*part.span[:2])[0]
            rows: range | None = range(top, top + part.shape[0])
        else:
            both, rows = newer.over(self.grid), None
        self._last = both, corners
        return self._clearances.of(both.model_copy(), rows)

    def _fuse(self, item: Instance, grid: Grid) -> _Fusion:
        if (known := self._fusions.get(item.id)) and known.olds and _alike(known.basis, item):
            return known._replace(newer=item, fused=known.fused.replace(last_seen=item.last_seen))
        fused, olds = item, []
        for old in self.around(item.box, SAME_OBJECT):
            if item.is_same(old, SAME_OBJECT):
                # Where both saw the object, the newer points stand, so errors do not pile up.
                renewed = covered(old.points, item.points, SAME_OBJECT, alike=SAME_SIDE)
                # Of an object that was nudged, the part that stood on what is now floor goes.
                rest = old.points[~renewed]
                if len(rest):
                    gaps = grid.clearance_at(rest)
                    left = (gaps > VACATED) & (gaps < np.inf)
                    low = (rest[:, 2] < LOW_POINT) | (old.bounds[0, 2] < LOW_OBJECT)
                    rest = rest[~(left & low)]
                fused = fused.fused(old.replace(points=rest))
                if len(old.points) > len(item.points) / 2 and min(old.belief, item.belief) < GONE:
                    # One visit rejected it, which counts against what the other believed.
                    odds = logit(np.clip([old.belief, item.belief], REJECTED, MAX_BELIEF)).sum()
                    fused = fused.replace(belief=max(expit(odds), REJECTED))
                olds.append(old.id)
        return _Fusion(item, item, fused, olds)


def _alike(before: Instance, now: Instance) -> bool:
    """Whether a sure detector has only seen a little more of an object."""
    growth = len(now.points) / len(before.points)
    sure = len(now.evidence) == 1 and MAX_BELIEF <= now.belief == before.belief
    return sure and 1 <= growth < REGROWTH


def merged(older: World, newer: World) -> World:
    """One map from two in the same frame, with each object once and ids from 1.

    Where the two nearly agree, the older grid is kept as it is. A visit's small errors therefore
    neither thicken the walls nor move them, and a cell or a point that it confirms stays as it is.
    """
    old, new = older.grid, newer.grid
    base = old.excerpt(new.span)
    agreed = (base.clearance <= SAME_OBSTACLE) & (new.clearance <= SAME_OBSTACLE)
    ignored = agreed & (np.sign(base.evidence) != np.sign(new.evidence))
    ignored &= (base.evidence != 0) | ((base.clearance <= NEIGHBORING * old.resolution) & new.free)
    kinds = (np.sign(grid.evidence) + (grid.evidence >= Grid.MOVABLE) for grid in (base, new))
    evidence = np.where(np.equal(*kinds), base.evidence, new.evidence) * ~ignored
    calmed = Grid(
        evidence=evidence, height=new.height, origin=new.origin, resolution=new.resolution
    )

    apart = tuple(item.replace(id=-1 - k) for k, item in enumerate(older.objects))
    settled = tuple(_settled(item, older.objects) for item in newer.objects)
    both = Overlay(older.replace(objects=apart)).under(newer.replace(grid=calmed, objects=settled))
    objects: list[Instance] = []
    for item in both.objects:
        for other in around(objects, item.box, TOUCHING):
            if other.category == item.category and other.touches(item, TOUCHING):
                objects = [o for o in objects if o is not other]
                item = other.fused(item)
        objects.append(item)
    numbered = [
        item.replace(id=k, evidence=_bounded(item))
        for k, item in enumerate(whole_objects(objects), 1)
    ]
    return World(
        grid=both.grid.cropped(),
        objects=tuple(numbered),
        snapshots=thinned(both.snapshots),
        passages=merged_passages(
            [p for p in older.passages if not _refuted(p, new)], newer.passages
        ),
    )


def confirmed_points(item: Instance, stored: Sequence[Instance]) -> tuple[dict[int, Mask], Floats]:
    """By id, which points of stored objects a sighting confirms; and its points that are new."""
    masks, rest = {}, item.points
    for old in around(stored, item.box, SAME_POINT):
        if old.category == item.category:
            masks[old.id] = covered(old.points, item.points, SAME_POINT, alike=SAME_SIDE)
            rest = rest[~covered(rest, old.points, SAME_POINT, alike=SAME_SIDE)]
    return masks, rest


def _settled(item: Instance, stored: Sequence[Instance]) -> Instance:
    masks, rest = confirmed_points(item, stored)
    kept = [old.points[masks[old.id]] for old in stored if old.id in masks]
    return item.replace(points=np.vstack([*kept, rest]))


def same_passage(first: Passage, second: Passage) -> bool:
    """As `Passage.same`; but a robot can be carried from anywhere."""
    carried = first.kind == second.kind == "carry"
    return same_level(first.rise, second.rise) if carried else first.same(second)


def _refuted(passage: Passage, grid: Grid) -> bool:
    """Whether a map shows level floor all along stairs that were only sighted."""
    return not passage.taken and bool((grid.sample(grid.evidence, passage.path) < 0).all())


def merged_passages(preferred: Sequence[Passage], others: Sequence[Passage]) -> tuple[Passage, ...]:
    """Each passage once. A record of one that was taken outranks a mere sighting."""
    kept = list(preferred)
    for passage in others:
        same = [k for k, own in enumerate(kept) if same_passage(own, passage)]
        if not same:
            kept.append(passage)
        elif passage.taken and not any(kept[k].taken for k in same):
            kept[same[0]] = passage
    return tuple(kept)


def whole_objects(objects: Sequence[Instance]) -> tuple[Instance, ...]:
    """Without the fragments that are part of a piece of their category.

    A piece is taken for a square with the diagonal that was seen. Its unseen parts, such as the far
    corner, then lie within one side's length of what was.
    """
    pieces = [
        (item, math.hypot(*item.extent[:2]) / math.sqrt(2))
        for item in objects
        if len(item.points) > PIECE_POINTS
    ]
    return tuple(
        item
        for item in objects
        if len(item.points) > FRAGMENT_POINTS
        or not any(item.category == o.category and item.touches(o, gap) for o, gap in pieces)
    )


def rounded(world: World) -> World:
    """A map with its objects' points rounded to `QUANTA`."""
    objects = (o.replace(points=np.round(o.points / QUANTA) * QUANTA) for o in world.objects)
    return world.replace(objects=tuple(objects))


def thinned(snapshots: Iterable[Snapshot]) -> tuple[Snapshot, ...]:
    """The last for each square meter and heading, so that revisits add nothing."""
    kept: dict[tuple[str, int, int, int], Snapshot] = {}
    for shot in snapshots:
        x, y, yaw = shot.pose
        # Squares are centered on whole meters, so that the start does not lie on their corner.
        key = shot.embedding.space, round(x), round(y), round(yaw * HEADINGS / math.tau) % HEADINGS
        if shot.keypoints or key not in kept or not kept[key].keypoints:
            kept[key] = shot
    return tuple(kept.values())


def _bounded(item: Instance) -> dict[str, float]:
    scale = min(MAX_EVIDENCE / max(sum(item.evidence.values()), 1e-9), 1.0)
    return {name: round(score * scale, 3) for name, score in item.evidence.items()}
