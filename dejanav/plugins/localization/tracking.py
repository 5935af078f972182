"""The front end: follows the pose by matching scans against a local map, with odometry as prior."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from dejanav import Fit, Floats, Mask, Pose, Scan, ScanMatcher
from dejanav.plugins.localization.free_space import FreeSpace
from dejanav.plugins.localization.kidnap_detection import PEOPLE, KidnapDetector, log_ratio
from dejanav.plugins.localization.motion_filter import (
    FAILURE,
    GATE,
    MATCH_FLOOR,
    MotionFilter,
    difference,
    solve,
    tempered,
)
from dejanav.plugins.localization.submaps import EMPTY, fused

#: To overrule odometry, a pose must fit this many more points, which is more than a person shows,
#: and this share more.
OVERRULE_POINTS, OVERRULE_SHARE = 6.0, 0.1
#: It must also fit this share of the scan, with at most this many contradictions per inlier.
#: After a kidnap, a search always finds some corner that fits.
MIN_SHARE, MAX_CONTRADICTIONS = 0.5, 0.25
#: The window, in meters and radians, that is searched if the fit from ICP is contradicted.
WINDOW = 0.6, 0.5
#: A step of odometry longer than this, in meters, is checked against having stood still.
JUMP = 1.5
#: The free space of this many recent readings shows what has moved. While tracking, one in
#: `STRIDE` is asked.
WITNESSES, STRIDE = 12, 3
#: People appear more often than they leave the map, so such a point counts only this much.
APPEARED = 0.5


class Hypothesis(NamedTuple):
    """A fit, the prior that it was made with, and the points that contradict it."""

    fit: Fit
    start: Pose
    prior: Floats
    #: Points of the scan where there was free space, and points of the map that it sees through.
    appeared: Mask
    vanished: Mask
    contradictions: int

    @property
    def score(self) -> float:
        """The points that fit, less those that speak against the pose."""
        return self.fit.score - self.contradictions / 2

    def beats(self, other: "Hypothesis") -> bool:
        """Whether this is so much better that moving things cannot be the cause."""
        margin = OVERRULE_POINTS + OVERRULE_SHARE * other.fit.score
        clean = self.contradictions <= MAX_CONTRADICTIONS * self.fit.inliers
        return self.score > other.score + margin and clean and self.fit.share > MIN_SHARE


class Tracker:
    """Its frame is continuous: loop closures move the local map in it, and never the pose."""

    def __init__(self) -> None:
        self.filter, self.kidnap = MotionFilter(), KidnapDetector()
        self.local_map = ScanMatcher(EMPTY)
        #: Whether the last scan overruled odometry.
        self.rejected = False
        self._witnesses: deque[tuple[Pose, FreeSpace]] = deque(maxlen=WITNESSES)

    def track(self, scan: Scan, free: FreeSpace) -> Scan | None:
        """Correct the pose. Returns the scan's static points, or None if the pose is in doubt."""
        predicted, covariance = self.filter.pose, self.filter.predict()
        if math.sqrt(covariance[0, 0] + covariance[1, 1]) > WINDOW[0]:
            # After a long way without scans, finding the old map again takes a loop closure.
            self.local_map = ScanMatcher(EMPTY)
            self._witnesses.clear()
        best, self.rejected = self._match(scan, free, covariance)
        self.kidnap.add(log_ratio(best.fit.inliers, best.contradictions))
        if self.kidnap.status != "tracking":
            self.filter.update(np.zeros((3, 3)), np.zeros(3), False)
            return None
        self.filter.update(*_measurement(best, predicted), self.rejected)
        pose, static = self.filter.pose, scan[~best.appeared]
        self._witnesses.append((pose, free))
        self.local_map = ScanMatcher(fused(self.local_map, static.moved(pose), best.vanished))
        if not best.fit.constrained:
            prior = solve(MATCH_FLOOR)
            self.filter.anchor(self.local_map.align(static, pose, pose, prior).information)
        return static

    def _match(self, scan: Scan, free: FreeSpace, covariance: Floats) -> tuple[Hypothesis, bool]:
        """The likeliest pose, and whether it takes a failure of odometry to explain."""
        predicted, last, loose = self.filter.pose, self.filter.matched, solve(covariance + FAILURE)
        witnesses = list(self._witnesses)[:: -STRIDE if self.kidnap.status == "tracking" else 1]

        def attempt(start: Pose, prior: Floats) -> Hypothesis:
            fit = self.local_map.align(scan, start, start, prior)
            appeared = np.zeros(len(scan), dtype=bool)
            for pose, space in witnesses:
                appeared |= space.contains(scan, fit.pose.to(pose))
            vanished = free.contains(self.local_map.scan, fit.pose)
            count = int(APPEARED * np.count_nonzero(appeared) + np.count_nonzero(vanished))
            # Seeing through to a surface of the map shows only that something has gone.
            count = min(count, len(scan) - fit.inliers)
            return Hypothesis(fit, start, prior, appeared, vanished, count)

        def searched(guess: Pose) -> Hypothesis:
            return attempt(self.local_map.search(scan, guess, *WINDOW)[0], loose)

        def agrees(hypothesis: Hypothesis) -> bool:
            information, innovation = _measurement(hypothesis, predicted)
            weight = solve(np.eye(3) + information @ covariance, information)
            return bool(innovation @ weight @ innovation < GATE)

        best, rejected = attempt(predicted, loose), False
        if not agrees(best):
            trusting = attempt(predicted, solve(covariance))
            # A failure lasts, so it takes less to believe in one that has already begun.
            rejected = best.beats(trusting) or (self.rejected and best.score > trusting.score)
            best = best if rejected else trusting
        if rejected or best.contradictions > PEOPLE + best.fit.inliers / 4:
            other = searched(predicted)
            if other.beats(best):
                best, rejected = other, not agrees(other)
        if log_ratio(best.fit.inliers, best.contradictions) > 0 or last.distance(predicted) > JUMP:
            other = searched(last)  # Odometry may have jumped.
            if other.beats(best):
                best, rejected = other, True
        return best, rejected


def _measurement(hypothesis: Hypothesis, predicted: Pose) -> tuple[Floats, Floats]:
    """The information of the scan alone, and how far from the prediction it puts the pose."""
    fit = hypothesis.fit
    # The prior held the fit back. That is undone, so that it does not count twice.
    pull = hypothesis.prior @ difference(fit.pose, hypothesis.start)
    release = solve(fit.information + np.eye(3), pull)
    return tempered(fit.information), difference(fit.pose, predicted) + release
