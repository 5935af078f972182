"""Geometric verification: the log odds that two aligned maps show the same place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dejanav.core.geometry.point_sets import nearest
from dejanav.core.types.objects import Instance, around
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.lookalikes import changes, opposite_stairs
from dejanav.memory.place_recognition.outline import compare_outlines
from dejanav.memory.place_recognition.vacancy import FRONT, absent

#: The log prior odds against any one pose, without and with landmarks to tell. Wrong poses in
#: generated houses then stay below those at which a match is acted on.
PRIOR, PRIOR_WITH_LANDMARKS = 6.0, 4.0
#: Bare walls fit in many flats, so outline counts this far, and this much more for each landmark.
BARE_WALLS, PER_LANDMARK = 4.0, 2.0
#: A landmark is a mixture: with the chance `STRAY` it is moved or mistaken and says nothing, and
#: otherwise it lies within `SPREAD` meters of its twin. `PEAK` is its likelihood ratio there.
STRAY, SPREAD, PEAK = 0.15, 0.15, 9.0
#: Furniture comes in groups, such as a table and its chairs, which many houses have. So a landmark
#: within this many meters of n others counts 1 / (n + 1).
GROUP = 1.0
#: Twins are as far apart as this quantile of so many of their points, as each is a partial view.
TWIN_QUANTILE, TWIN_SAMPLES = 1 / 3, 40
#: These stand at the same spot on every storey, so to agree on them says no more than walls do.
SHAFTS = frozenset({"stairs", "railing", "lift", "elevator"})


@dataclass(frozen=True)
class Evidence:
    """How two maps compare where they overlap."""

    #: Meters of outline that both show.
    agreeing: float
    #: The outline's log-likelihood ratio. Below zero, merging would damage the stored map.
    outline: float
    #: Whether stairs lead only up in one map where they lead only down in the other.
    opposite_stairs: bool
    #: Objects that both show; that one lacks though it looked there.
    matched: int = 0
    missing: float = 0.0
    #: The log-likelihood ratio of those that both show; None unless both maps know of objects.
    landmarks: float | None = None
    #: The pieces of furniture that were added, removed or moved.
    changes: float = 0.0

    @property
    def log_odds(self) -> float:
        """That the two maps show the same place."""
        if self.landmarks is None:
            return self.outline - PRIOR
        most = BARE_WALLS + PER_LANDMARK * self.matched
        objects = self.landmarks + self.missing * math.log(STRAY)
        return min(self.outline, most) + objects - PRIOR_WITH_LANDMARKS

    @property
    def log_odds_in_building(self) -> float:
        """The same, if both are known to be of one building. Then what is missing was moved."""
        return max(self.log_odds, self.outline + (self.landmarks or 0.0) - PRIOR)


def compare(live: MatchMap, stored: MatchMap, warp: Warp) -> Evidence:
    """The evidence that `warp` takes the live map onto the stored one."""
    back = warp.inverse()
    live, stored = live.around(stored, back), stored.around(live, warp)
    agreeing, outline = compare_outlines(live, stored, warp)
    opposite = opposite_stairs(live.world, stored.world, warp)
    if not (live.world.objects and stored.world.objects):
        return Evidence(agreeing, outline, opposite)

    ours = live.objects_near(back.apply(stored.corners), FRONT + warp.most_bend)
    theirs = stored.objects_near(warp.apply(live.corners), FRONT + warp.most_bend)
    pairs = _pairs(warp.instances(ours), theirs)
    found, found_back = {a for a, _, _ in pairs}, {b for _, b, _ in pairs}
    alone = [item for a, item in enumerate(ours) if a not in found]
    alone_back = [item for b, item in enumerate(theirs) if b not in found_back]
    missing, gone = absent(alone, live.grid, stored.grid, warp)
    missing_back, gone_back = absent(alone_back, stored.grid, live.grid, back)
    # An object that one map has in several pieces counts once.
    twins = {a: (b, gap) for a, b, gap in pairs if ours[a].category not in SHAFTS}.values()
    gaps, landmarks, counted = dict(twins), 0.0, list[Instance]()
    for b in sorted(gaps, key=gaps.__getitem__):
        counted.append(theirs[b])
        ratio = STRAY + PEAK * math.exp(-0.5 * (gaps[b] / SPREAD) ** 2)
        landmarks += max(math.log(ratio), 0) / len(around(counted, theirs[b].box, GROUP))
    # The more often the detector overlooks things, the less it says that one map lacks them.
    excuse = math.log(max(STRAY, live.world.miss_rate)) / math.log(STRAY)
    lacking = excuse * (missing + missing_back)
    return Evidence(
        agreeing, outline, opposite, len(gaps), lacking, landmarks, changes(gone, gone_back)
    )


def _pairs(ours: Sequence[Instance], theirs: Sequence[Instance]) -> list[tuple[int, int, float]]:
    """Each of our objects that has a twin, the twin's index, and their distance; farthest first."""
    pairs, numbers = [], {id(other): b for b, other in enumerate(theirs)}
    for a, own in enumerate(ours):
        for other in around(theirs, own.box, 2 * SPREAD):
            if own.shares.keys() & other.shares.keys() and own.touches(other, 2 * SPREAD):
                small, large = sorted((own.points, other.points), key=len)
                sample = small[:: len(small) // TWIN_SAMPLES + 1]
                gaps = sorted(nearest(sample, large, np.array([len(large)]))[1].ravel().tolist())
                pairs.append((a, numbers[id(other)], gaps[int(TWIN_QUANTILE * len(gaps))]))
    return sorted(pairs, key=lambda pair: -pair[2])
