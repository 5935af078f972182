"""Geometric verification: the log odds that two aligned maps show the same place."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dejanav.core.geometry.point_sets import covered, nearest
from dejanav.core.grid.movable import movable
from dejanav.core.types.arrays import Floats, Mask
from dejanav.core.types.objects import Instance, around
from dejanav.memory.place_recognition.alignment import SPACING, MatchMap
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.lookalikes import SHAFTS, changes, opposite_stairs
from dejanav.memory.place_recognition.vacancy import vacated

#: The log prior odds against a pose, without and with landmarks; calibrated in generated houses.
PRIOR, PRIOR_WITH_LANDMARKS = 6.0, 4.0
#: Meters from the other map's obstacles within which a point agrees, and past which it conflicts.
#: They hold for cells of the third size, and grow with coarser ones.
AGREE, CONFLICT, CELL = 0.11, 0.2, 0.05
#: The log-likelihood ratio of a meter of outline that agrees; and that conflicts, if of a wall, of
#: anything, or of what moves. A logistic regression gave 0.56, and -1.4 for all conflicts alike.
AGREEMENT, OF_WALL, OF_ANYTHING, OF_MOVABLE = 0.5, -3.0, -1.0, -0.3
#: A region of this side in meters is rebuilt or torn with these log odds: 20 m of agreeing outline.
REGION, BAD_REGION = 10.0, -10.0
#: Bare walls fit in many flats, so outline counts this far, and this much more for each landmark.
BARE_WALLS, PER_LANDMARK = 3.5, 2.0
#: A landmark is a mixture: with the chance `STRAY` it is moved or mistaken, and otherwise it lies
#: within `SPREAD` meters of its twin. `PEAK` is its likelihood ratio there.
STRAY, SPREAD, PEAK = 0.15, 0.15, 9.0
#: Landmarks within this many meters, such as a table and its chairs, are not independent.
GROUP = 1.0
#: Twins are as far apart as this quantile of so many of their points, as each is a partial view.
TWIN_QUANTILE, TWIN_SAMPLES = 1 / 3, 40


@dataclass(frozen=True)
class Evidence:
    """How two maps compare where they overlap."""

    #: Meters of outline that both show, and the outline's log-likelihood ratio.
    agreeing: float
    outline: float
    #: The log odds of one place; and the same within a building, where what is missing was moved.
    log_odds: float
    log_odds_in_building: float
    opposite_stairs: bool
    #: Objects that both show; that stand on the other's empty floor; and the `changes` these make.
    matched: int = 0
    missing: int = 0
    changes: float = 0.0


def compare(live: MatchMap, stored: MatchMap, warp: Warp) -> Evidence:
    """The evidence that `warp` takes the live map onto the stored one."""
    live, stored = live.around(stored, back := warp.inverse()), stored.around(live, warp)
    agreeing, outline = _outlines(live, stored, warp)
    stairs, plain = opposite_stairs(live.world, stored.world, warp), outline - PRIOR
    if not (live.world.objects and stored.world.objects):
        return Evidence(agreeing, outline, plain, plain, stairs)

    ours = live.objects_near(back.apply(stored.corners), warp.most_bend)
    theirs = stored.objects_near(warp.apply(live.corners), warp.most_bend)
    pairs = sorted(_twins(warp.instances(ours), theirs))
    added = vacated(ours, {a for _, a, _ in pairs}, live.grid, stored.grid, warp)
    removed = vacated(theirs, {b for _, _, b in pairs}, stored.grid, live.grid, back)
    landmarks, twins = 0.0, dict[int, int]()
    for gap, a, b in pairs:  # Each object counts once, though one map has it in several pieces.
        if not (a in twins or b in twins.values() or ours[a].category in SHAFTS):
            twins[a], ratio = b, STRAY + PEAK * math.exp(-0.5 * (gap / SPREAD) ** 2)
            group = around((theirs[k] for k in twins.values()), theirs[b].box, GROUP)
            landmarks += max(math.log(ratio), 0) / len(group)
    missing, walls = len(added) + len(removed), min(outline, BARE_WALLS + PER_LANDMARK * len(twins))
    odds = walls + landmarks + missing * math.log(STRAY) - PRIOR_WITH_LANDMARKS
    within, changed = max(odds, plain + landmarks), changes(added, removed)
    return Evidence(agreeing, outline, odds, within, stairs, len(twins), missing, changed)


def classify(source: MatchMap, other: MatchMap, warp: Warp) -> tuple[Mask, Mask]:
    """Which obstacle points of one map lie on the other's obstacles, and which on its floor."""
    points, grid = warp.apply(source.surface), other.grid
    slack = max(grid.resolution, source.grid.resolution) - CELL
    gaps = grid.clearance_at(points, limit=CONFLICT + slack + CELL / 2)
    looked = grid.sample(grid.evidence, points) < 0
    looked &= grid.sample(grid.height, points) <= points[:, 2]
    return gaps <= AGREE + slack, looked & (gaps > CONFLICT + slack)


def _outlines(live: MatchMap, stored: MatchMap, warp: Warp) -> tuple[float, float]:
    """The meters of outline that both maps show, and the log-likelihood ratio."""
    agrees, conflicts = classify(live, stored, warp)
    agrees_back, conflicts_back = classify(stored, live, warp.inverse())
    support = min(_support(live.surface[agrees]), _support(stored.surface[agrees_back]))
    losses = np.concatenate([_losses(live, conflicts), _losses(stored, conflicts_back)])
    if losses.sum() < BAD_REGION:  # A region loses at most what agrees in it, and that much more.
        placed = warp.apply(live.surface)
        points = np.vstack([placed[conflicts], stored.surface[conflicts_back], placed[agrees]])
        names, regions = np.unique(points[:, :2] // REGION @ (1, 2**20), return_inverse=True)
        gains = AGREEMENT * SPACING * np.bincount(regions[len(losses) :], minlength=len(names))
        losses = np.bincount(regions[: len(losses)], losses, len(names)).clip(BAD_REGION - gains)
    agreeing = SPACING * int(min(agrees.sum(), agrees_back.sum()))
    return agreeing, AGREEMENT * support + float(losses.sum())


def _support(points: Floats) -> float:
    """Meters of outline, discounted as far as its normals are parallel: corridors look alike."""
    return SPACING * math.sqrt(max(len(points) ** 2 - abs(np.exp(2j * points[:, 3]).sum()) ** 2, 0))


def _losses(source: MatchMap, conflicts: Mask) -> Floats:
    """The log-likelihood ratios of a map's points. Only its objects tell walls from furniture."""
    points, labelled = source.surface[conflicts], bool(source.world.objects)
    moves = movable(source.grid, source.grid.cells(points))
    if len(points) and (objects := source.objects_near(points[:, :2], AGREE)):
        moves |= covered(points, np.concatenate([item.points for item in objects]), AGREE)
    return SPACING * np.where(moves, OF_MOVABLE, OF_WALL if labelled else OF_ANYTHING)


def _twins(
    ours: Sequence[Instance], theirs: Sequence[Instance]
) -> Iterator[tuple[float, int, int]]:
    """The distance and the indices of each two objects that may be one."""
    numbers = {id(other): b for b, other in enumerate(theirs)}
    for a, own in enumerate(ours):
        for other in around(theirs, own.box, 2 * SPREAD):
            if own.shares.keys() & other.shares.keys() and own.touches(other, 2 * SPREAD):
                small, large = sorted((own.points, other.points), key=len)
                sample = small[:: len(small) // TWIN_SAMPLES + 1]
                gaps = sorted(nearest(sample, large, np.array([len(large)]))[1].ravel().tolist())
                yield gaps[int(TWIN_QUANTILE * len(gaps))], a, numbers[id(other)]
