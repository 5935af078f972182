"""Look up, align, verify: which stored model is this, and where in it?"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dejanav.core.arrays import Floats
from dejanav.core.geometry import Pose
from dejanav.memory.alignment import Chart, spread
from dejanav.memory.descriptors import describe
from dejanav.memory.index import PlaceIndex
from dejanav.memory.verification import Evidence, compare, outline_weight

#: Stored places tried per look-up, and how many of the best fits are then verified.
CANDIDATES, VERIFIED = 32, 5
#: The `Evidence.weight` at which a match is acted on, is kept, and is written to the store.
ACT, KEEP, STORE = 5.0, 0.0, 10.0
#: By how much a match must outweigh another pose in the same model.
LEAD = 3.0


@dataclass(frozen=True)
class Match:
    """The live map's frame lies at `pose` in a stored model."""

    model: int
    chart: Chart
    pose: Pose
    evidence: Evidence

    def retested(self, live: Chart) -> "Match":
        """This match, aligned and weighed again on a map that has grown."""
        pose = self.chart.refine(live.surface, self.pose) if len(live.surface) else self.pose
        return Match(self.model, self.chart, pose, compare(live, self.chart, pose))


def hypotheses(
    index: PlaceIndex, live: Chart, spot: Floats, without: Collection[int] = ()
) -> list[Match]:
    """The poses that could explain the surroundings of a spot in the live map, best first."""
    nearby = live.surface[np.linalg.norm(live.surface[:, :2] - spot, axis=1) < 5.0]
    if len(nearby) < 20:
        return []
    sample = spread(nearby, 0.3)[:, :2] - spot
    sample = sample[:: len(sample) // 100 + 1]
    with index.store.transaction():
        index.refresh()
        found = index.nearest(describe(live.world, spot[None])[0], CANDIDATES, without)
        charts = {number: index.chart(number) for number, _ in found}
    fits = [(*charts[number].search(sample, position), number) for number, position in found]

    matches: list[Match] = []
    tried: list[tuple[int, Pose]] = []
    for _, rough, number in sorted(fits, key=lambda fit: -fit[0]):
        if len(tried) == VERIFIED:
            break
        if any(number == other and _alike(rough, pose) for other, pose in tried):
            continue
        tried.append((number, rough))
        chart = charts[number]
        pose = chart.refine(nearby, rough.compose(Pose(*spot).inverse()))
        pose = chart.refine(live.surface, pose)
        if outline_weight(live, chart, pose) > -5:
            matches.append(Match(number, chart, pose, compare(live, chart, pose)))
    return sorted(matches, key=lambda match: -match.evidence.weight)


def relocalize(
    index: PlaceIndex, live: Chart, spot: Floats, without: Collection[int] = ()
) -> Match | None:
    """The best hypothesis, if it is strong enough to act on and has no rival in its model."""
    matches = hypotheses(index, live, spot, without)
    if not matches or matches[0].evidence.weight < ACT:
        return None
    best, here = matches[0], Pose(*spot)
    for rival in matches[1:]:
        close = rival.evidence.weight > best.evidence.weight - LEAD and rival.model == best.model
        if close and not _alike(best.pose.compose(here), rival.pose.compose(here)):
            return None
    return best


def _alike(first: Pose, second: Pose) -> bool:
    return first.distance(second) < 0.5 and abs(first.to(second).yaw) < 0.2
