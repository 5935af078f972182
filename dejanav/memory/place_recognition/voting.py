"""Retrieval: a map's places vote for the models that have places like them."""

from collections.abc import Collection

import numpy as np
from scipy.spatial.distance import cdist

from dejanav.core.types.arrays import Floats
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.constellations import Fit, Landmarks, fits
from dejanav.memory.place_recognition.hypotheses import alike
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.memory.scene_graph.abstraction import descriptors_at

#: Each spot votes for this many stored places, by as much as their cosine exceeds the last one's.
CANDIDATES = 48
#: A vote is worth this much of a constellation's log ratio, which ranked generated houses best.
VOTE_WEIGHT = 40.0
#: So many of each spot's votes are checked against the other spots'.
CHOICES = 6
#: Two votes agree if their places are as far apart in both maps, to within the first of these
#: meters. Places nearer than the second always would, and do not count.
TOLERANCE, MIN_SEPARATION = 0.7, 1.5
#: Even the last choice gets this vote, so that its model is ranked.
LEAST_VOTE = 1e-4
#: The constellations that are fitted in each model.
PER_MODEL = 3


class Votes:
    """The stored places that are most like some spots. Use it inside `PlaceIndex.current`."""

    def __init__(
        self, index: PlaceIndex, world: World, spots: Floats, without: Collection[int] = ()
    ) -> None:
        self._index, self._spots = index, spots
        descriptors = descriptors_at(world, spots)
        cosines, self._models, self._places = index.search_all(descriptors, CANDIDATES, without)
        self._weights = cosines.clip(min=0) - cosines[:, -1:].clip(min=0) + LEAST_VOTE
        totals: dict[int, float] = {}
        for models, weights in zip(self._models.tolist(), self._weights.tolist(), strict=True):
            for number, best in dict(zip(models[::-1], weights[::-1], strict=True)).items():
                totals[number] = totals.get(number, 0.0) + best / len(spots)
        totals.pop(-1, None)
        self._totals = totals
        #: The models, by the mean of each spot's best vote for them.
        self.ranking = sorted(totals, key=lambda number: (-totals[number], number))

    def pairs(self, models: Collection[int], count: int) -> list[tuple[int, Floats, Floats]]:
        """The spots' first choices among some models: the model, the spot and the place."""
        ranks, voters = np.isin(self._models.T, list(models)).nonzero()
        chosen, positions = (voters[:count], ranks[:count]), self._index.positions
        return [
            (number, spot, positions(number)[place])
            for number, spot, place in zip(
                self._models[chosen].tolist(),
                self._spots[chosen[0]],
                self._places[chosen],
                strict=True,
            )
        ]

    def consistent(self, count: int) -> dict[int, list[tuple[Floats, Floats]]]:
        """The models whose votes agree best, each with pairs of a spot and a place."""
        results = []
        for number in self.ranking[: 4 * count]:
            voters, ranks = own = (self._models[:, :CHOICES] == number).nonzero()
            if not len(voters):
                continue
            ours, theirs = self._spots[voters], self._index.positions(number)[self._places[own]]
            apart, weights = cdist(ours, ours), self._weights[voters, ranks]
            agree = (np.abs(apart - cdist(theirs, theirs)) < TOLERANCE) & (apart >= MIN_SEPARATION)
            firsts = np.flatnonzero(np.diff(voters, prepend=-1))
            support = weights + np.maximum.reduceat(agree * weights, firsts, axis=1).sum(axis=1)
            pairs = [(ours[k], theirs[k]) for k in np.argsort(-support)]
            results.append((support.max(), number, pairs))
        results.sort(key=lambda result: -result[0])
        return {number: pairs for _, number, pairs in results[:count]}

    def fitting(self, ours: Landmarks, among: int, count: int) -> list[tuple[int, Fit]]:
        """The `count` best distinct fits of constellations in the `among` first models."""
        found = [
            (number, fit)
            for number in (self.ranking[:among] if len(ours.centers) > 1 else ())
            for fit in fits(ours, self._index.landmarks(number), PER_MODEL)
        ]
        found.sort(key=lambda pair: -pair[1].log_ratio - VOTE_WEIGHT * self._totals[pair[0]])
        distinct: list[tuple[int, Fit]] = []
        for number, fit in found:
            others = (other for model, other in distinct if model == number)
            if not any(alike(fit.pose, o.pose.compose(o.spot.to(fit.spot))) for o in others):
                distinct.append((number, fit))
            if len(distinct) == count:
                break
        return distinct
