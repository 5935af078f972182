"""The log-likelihood ratio of two aligned maps' outlines: what agrees, less what conflicts."""

import math

import numpy as np
from scipy import ndimage

from dejanav.core.geometry.point_sets import covered
from dejanav.core.grid.movable import movable
from dejanav.core.types.arrays import Floats, Mask
from dejanav.memory.place_recognition.alignment import SPACING, MatchMap
from dejanav.memory.place_recognition.deformation import Warp

#: Meters from the other map's obstacles within which a point agrees, and past which it conflicts.
#: They hold for cells of the third size, and grow with coarser ones.
AGREE, CONFLICT, CELL = 0.11, 0.2, 0.05
#: What a meter of agreeing outline adds to the log-likelihood ratio; and what a conflicting meter
#: takes: of a wall, of what may be furniture, and of what surely moves. A logistic regression on
#: generated houses with moved furniture gave 0.56 and 1.4 for all conflicts alike.
AGREEMENT, WALL_CONFLICT, FURNITURE_CONFLICT, MOVABLE_CONFLICT = 0.5, 3.0, 1.0, 0.3
#: The longest diagonal of a piece of furniture, and the gap that parts two pieces, in meters.
FURNITURE_SIZE, FURNITURE_GAP = 2.6, 0.2
#: A region of this side in meters may have been rebuilt, or torn by a loop that was not closed.
#: These are the log odds against that: as much as 20 m of agreeing outline.
REGION, BAD_REGION = 10.0, 10.0


def compare_outlines(live: MatchMap, stored: MatchMap, warp: Warp) -> tuple[float, float]:
    """The meters of outline that both maps show, and the log-likelihood ratio."""
    agrees, conflicts = _classify(live, stored, warp)
    agrees_back, conflicts_back = _classify(stored, live, warp.inverse())
    support = min(_support(live.surface[agrees]), _support(stored.surface[agrees_back]))
    costs = np.concatenate([_costs(live, conflicts), _costs(stored, conflicts_back)])
    if costs.sum() > BAD_REGION:  # A region loses at most what agrees in it, and that much more.
        placed = warp.apply(live.surface)
        points = np.vstack([placed[conflicts], stored.surface[conflicts_back], placed[agrees]])
        names, regions = np.unique(points[:, :2] // REGION @ (1, 2**20), return_inverse=True)
        gains = AGREEMENT * SPACING * np.bincount(regions[len(costs) :], minlength=len(names))
        costs = np.bincount(regions[: len(costs)], costs, len(names)).clip(max=gains + BAD_REGION)
    agreeing = SPACING * int(min(agrees.sum(), agrees_back.sum()))
    return agreeing, AGREEMENT * support - float(costs.sum())


def is_hopeless(live: MatchMap, stored: MatchMap, warp: Warp) -> bool:
    """A quick test of a pose: more of the live map conflicts than agrees."""
    agrees, conflicts = _classify(live, stored.around(live, warp), warp)
    return bool(conflicts.sum() > agrees.sum())


def _classify(source: MatchMap, other: MatchMap, warp: Warp) -> tuple[Mask, Mask]:
    """Which obstacle points of one map lie on the other's obstacles, and which on its floor."""
    points, grid = warp.apply(source.surface), other.grid
    slack = max(grid.resolution, source.grid.resolution) - CELL
    gaps = grid.clearance_at(points, limit=CONFLICT + slack + CELL / 2)
    looked = grid.sample(grid.evidence, points) < 0
    looked &= grid.sample(grid.height, points) <= points[:, 2]
    return gaps <= AGREE + slack, looked & (gaps > CONFLICT + slack)


def _support(points: Floats) -> float:
    """Meters of outline, discounted as far as it runs one way: all corridors look alike."""
    # Twice the geometric mean of the eigenvalues of the normals' scatter matrix.
    return SPACING * math.sqrt(max(len(points) ** 2 - abs(np.exp(2j * points[:, 3]).sum()) ** 2, 0))


def _costs(source: MatchMap, conflicts: Mask) -> Floats:
    """Those of a map's points. Furniture is known by the map's objects, or else by its size."""
    if not len(points := source.surface[conflicts]):
        return np.empty(0)
    moves = movable(source.grid, source.grid.cells(points))
    if source.world.objects:
        parts = [item.points for item in source.objects_near(points[:, :2], AGREE)]
        moves |= covered(points, np.concatenate([points[:0], *parts]), AGREE)
    small = not source.world.objects and _is_small(points[:, :2])
    costs = np.where(small, FURNITURE_CONFLICT, WALL_CONFLICT)
    return SPACING * np.where(moves, MOVABLE_CONFLICT, costs)


def _is_small(points: Floats) -> Mask:
    """Which points are in a connected group no larger than a piece of furniture."""
    cells = tuple(((points - points.min(axis=0)) / FURNITURE_GAP).astype(int).T)
    mask = np.zeros(np.max(cells, axis=1) + 1, dtype=bool)
    mask[cells] = True
    labels = ndimage.label(mask, np.ones((3, 3)))[0]
    sizes = [
        math.hypot(*(s.stop - s.start - 1 for s in box)) for box in ndimage.find_objects(labels)
    ]
    return np.asarray(FURNITURE_GAP * np.array(sizes)[labels[cells] - 1] <= FURNITURE_SIZE)
