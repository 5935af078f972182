"""Rough poses of the live map in stored models, and the choice of those worth verifying."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from dejanav.core.geometry.correlation import Query
from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats
from dejanav.memory.place_recognition.alignment import SEARCH_SPACING, MatchMap
from dejanav.memory.place_recognition.constellations import Fit, agreement
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.hypotheses import ACT, Candidate, Match, alike
from dejanav.memory.place_recognition.verification import classify

#: The meters and radians that are searched around a stored place, of which there is one to a meter;
#: and around the pose of a constellation.
PLACE_WINDOW, FIT_WINDOW = (0.5, math.pi), (0.5, 0.35)
#: A search needs this many points, 2 m of outline, and must find this share of them.
MIN_POINTS, MIN_SHARE = 6, 0.25
#: A guess scores its meters of outline, and this much of the log ratio of so many nearby objects.
#: In generated houses, 98% of the poses that are accepted had the third score.
LANDMARK_WEIGHT, NEARBY_OBJECTS, MIN_SCORE = 0.8, 48, 14.0
#: Once a guess is confirmed, only those with this share of its score may still rival it.
RIVAL_SHARE = 0.7
#: A pose that was verified is tried again when its score has grown by this factor. So many of them
#: are remembered.
REGROWTH, REMEMBERED = 1.2, 32
#: A pose is refined again on the whole map if less than this share of it was near the spot.
MOST = 0.9


class Guess(NamedTuple):
    """That `pose` about takes the live map into a model, as judged around a spot of it."""

    score: float
    spot: Pose
    pose: Pose
    candidate: Candidate

    def repeats(self, model: int, pose: Pose) -> bool:
        """Whether it would be refined to that pose in that model."""
        same_model = model == self.candidate.model
        return same_model and alike(self.pose.compose(self.spot), pose.compose(self.spot))


def by_places(live: MatchMap, pairs: Iterable[tuple[Candidate, Floats, Floats]]) -> list[Guess]:
    """The best guess, at any heading, for each pair of a live spot and a model's place."""
    query_at = cache(lambda spot: live.query(spot, 0.0, *PLACE_WINDOW))
    return [
        guess
        for candidate, (x, y), position in pairs
        for spot in [Pose(float(x), float(y))]
        for guess in _searched(live, spot, query_at(spot), candidate, position)
    ]


def by_landmarks(live: MatchMap, found: Iterable[tuple[Candidate, Fit]]) -> list[Guess]:
    """The best guess near each fit of a constellation."""
    return [
        guess
        for candidate, (_, spot, pose) in found
        for query in [live.query(spot, pose.yaw, *FIT_WINDOW)]
        for guess in _searched(live, spot, query, candidate, np.array(pose[:2]))
    ]


class Verifier:
    """Refines and tests the best guesses. It passes over those that it has tested before."""

    def __init__(self) -> None:
        self._tried: deque[tuple[int, Pose, float]] = deque(maxlen=REMEMBERED)

    def matches(self, live: MatchMap, guesses: list[Guess], count: int) -> list[Match]:
        """Those that come of at most `count` guesses."""
        matches, least = [], 0.0
        for guess in sorted(guesses, key=lambda guess: -guess.score):
            score, spot, pose, candidate = guess
            if not count or score < least:
                break
            if any(score < REGROWTH * old and guess.repeats(n, at) for n, at, old in self._tried):
                continue
            self._tried.append((candidate.model, pose, score))
            stored, nearby, count = candidate.stored, live.near(spot), count - 1
            pose = stored.refine(nearby, pose)
            if len(nearby) < MOST * len(live.scan):
                pose = stored.refine(live.scan, pose)
            if not is_hopeless(live, stored, Warp(pose)):
                matches.append(match := candidate.tested(live, pose))
                least = max(least, RIVAL_SHARE * score * (match.log_odds >= ACT))
        return matches


def paired(live: MatchMap, candidate: Candidate, spot: Floats, position: Floats) -> list[Match]:
    """The match that puts a spot of the live map near one in the model, if there is any.

    The smaller map is searched for in the larger, which has seen most of what it shows.
    """
    stored = candidate.stored
    if len(live.scan) < len(stored.scan):
        return Verifier().matches(live, by_places(live, [(candidate, spot, position)]), 1)
    guesses = by_places(stored, [(Candidate(0, live, candidate.told), position, spot)])
    found = Verifier().matches(stored, guesses, 1)
    return [candidate.tested(live, match.warp.pose.inverse()) for match in found]


def is_hopeless(live: MatchMap, stored: MatchMap, warp: Warp) -> bool:
    """A quick test of a pose: more of the live map conflicts than agrees."""
    agrees, conflicts = classify(live, stored.around(live, warp), warp)
    return bool(conflicts.sum() > agrees.sum())


def _searched(
    live: MatchMap, spot: Pose, query: Query, candidate: Candidate, position: Floats
) -> Iterator[Guess]:
    stored, points = candidate.stored, query.facings.shape[1]
    for share, rough in stored.search(query, position) if points >= MIN_POINTS else ():
        if share < MIN_SHARE:
            continue
        score, pose = share * points * SEARCH_SPACING, rough.compose(spot.inverse())
        if live.world.objects and stored.world.objects:
            ours = live.landmarks.around(spot, NEARBY_OBJECTS)
            theirs = stored.landmarks.around(rough, NEARBY_OBJECTS)
            score += LANDMARK_WEIGHT * agreement(ours, theirs, pose)
            if score < MIN_SCORE and not candidate.told:
                continue
        yield Guess(score, spot, pose, candidate)
