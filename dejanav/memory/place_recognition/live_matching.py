"""Finds one growing map in another of the same building, as two robots must. It needs no store."""

from functools import cached_property

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.descriptors import describe
from dejanav.memory.place_recognition.guesses import Verifier, by_places
from dejanav.memory.place_recognition.hypotheses import Candidate, Match, Told
from dejanav.memory.place_recognition.relocalization import HypothesisTracker
from dejanav.memory.scene_graph.abstraction import lay_places

#: A spot is tried at this many of the other map's places, and the best so many are verified.
CANDIDATES, VERIFIED = 16, 3
#: Look-ups take turns at this many of the places that are most like one in the other map.
LIKEST = 4


class LiveMap(MatchMap):
    """A map that may not change, with the places that a stored model would have."""

    @cached_property
    def places(self) -> Floats:
        """Spots on open floor, about a meter apart."""
        return lay_places(self.grid)

    @cached_property
    def descriptors(self) -> Floats:
        """One for each place."""
        return describe(self.world, self.places)


class LiveMatcher(HypothesisTracker):
    """Keeps the hypotheses for one pair of map frames."""

    def __init__(self, told: Told = Told.BUILDING) -> None:
        """With `Told.NOTHING`, the two robots may be in different buildings."""
        super().__init__()
        self._told, self._lookups = told, 0

    def update(
        self, own: LiveMap, other: LiveMap, spot: Floats, guess: Pose | None = None
    ) -> Match | None:
        """The match whose warp takes `own` into `other`, once one stands out and while it holds.

        The robot is at `spot`. `guess` is where somebody else has found `own` to lie in `other`.
        """
        self._candidate = candidate = Candidate(0, other, self._told)
        self.retest(own)
        if not self.matches and len(own.places) and len(other.places):
            found = self._look_up(own, other, spot)
            if guess is not None:
                found.append(candidate.tested(own, other.refine(own.scan, guess)))
            self.weigh(found, Pose(*spot))
        return next(iter(self.matches), None)

    def _look_up(self, own: LiveMap, other: LiveMap, spot: Floats) -> list[Match]:
        """Two maps begin to overlap where a robot is, and the overlap looks alike in both."""
        cosines = own.descriptors @ other.descriptors.T
        likest = np.argsort(-cosines.max(axis=1))[:LIKEST]
        nearest = np.hypot(*(own.places - spot).T).argmin()
        self._lookups, found = self._lookups + 1, []
        for k in sorted({nearest, likest[self._lookups % len(likest)]}):
            places = other.places[np.argsort(-cosines[k])[:CANDIDATES]]
            guesses = by_places(own, [(self._candidate, own.places[k], at) for at in places])
            found += Verifier().matches(own, guesses, VERIFIED)
        return found

    def _retested(self, match: Match, live: MatchMap) -> Match:
        candidate = self._candidate
        return candidate.tested(live, candidate.stored.refine(live.scan, match.warp.pose))
