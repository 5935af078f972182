"""The front end: follows the pose by matching scans against a local map, with odometry as prior."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from dejanav import Fit, Floats, Mask, Pose, Scan, ScanMatcher
from dejanav.plugins.localization.covariances import (
    GATE,
    MATCH_FLOOR,
    chi_square,
    covariance_of,
    difference,
    inverse,
)
from dejanav.plugins.localization.free_space import FreeSpace
from dejanav.plugins.localization.kidnap_detection import PEOPLE, KidnapDetector, log_ratio
from dejanav.plugins.localization.motion_filter import FAILURE, Measurement, MotionFilter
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
#: The free space of one in `STRIDE` of this many recent readings shows what has moved.
WITNESSES, STRIDE = 12, 3
#: People appear more often than they leave the map, so such a point counts only this much.
APPEARED = 0.5

_IDENTITY = np.eye(3)


class Hypothesis(NamedTuple):
    """A fit, what the scan alone says by it, and the points that contradict it."""

    fit: Fit
    measurement: Measurement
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
        covariance = self.filter.predict()
        if math.sqrt(covariance[0, 0] + covariance[1, 1]) > WINDOW[0]:
            # After a long way without scans, finding the old map again takes a loop closure.
            self.local_map = ScanMatcher(EMPTY)
            self._witnesses.clear()
        best, self.rejected = self._match(scan, free, covariance)
        self.kidnap.add(log_ratio(best.fit.inliers, best.contradictions))
        if self.kidnap.status != "tracking":
            self.filter.update(None)
            return None
        self.filter.update(best.measurement if best.fit.score else None, self.rejected)
        pose, static = self.filter.pose, scan[~best.appeared]
        self._witnesses.append((pose, free))
        self.local_map = ScanMatcher(fused(self.local_map, static.moved(pose), best.vanished))
        if not best.fit.constrained:
            prior = inverse(MATCH_FLOOR)
            self.filter.anchor(self.local_map.align(static, pose, pose, prior).information)
        return static

    def _match(self, scan: Scan, free: FreeSpace, covariance: Floats) -> tuple[Hypothesis, bool]:
        """The likeliest pose, and whether it takes a failure of odometry to explain."""
        predicted, last, loose = self.filter.pose, self.filter.matched, covariance + FAILURE
        witnesses = list(self._witnesses)[::-STRIDE]

        def attempt(start: Pose, spread: Floats) -> Hypothesis:
            fit = self.local_map.align(scan, start, start, prior := inverse(spread))
            # The prior held the fit back. That is undone, so that it does not count twice.
            release = inverse(fit.information + _IDENTITY) @ prior @ difference(fit.pose, start)
            innovation = difference(fit.pose, predicted) + release
            appeared = np.zeros(len(scan), dtype=bool)
            for pose, space in witnesses:
                appeared |= space.contains(scan, fit.pose.to(pose))
            vanished = free.contains(self.local_map.scan, fit.pose)
            count = int(APPEARED * np.count_nonzero(appeared) + np.count_nonzero(vanished))
            # Seeing through to a surface of the map shows only that something has gone.
            count = min(count, len(scan) - fit.inliers)
            measurement = Measurement(innovation, covariance_of(fit.information))
            return Hypothesis(fit, measurement, appeared, vanished, count)

        def agrees(hypothesis: Hypothesis) -> bool:
            innovation, noise = hypothesis.measurement
            return chi_square(innovation, covariance + noise) < GATE

        best, rejected = attempt(predicted, loose), False
        if not agrees(best):
            trusting = attempt(predicted, covariance + MATCH_FLOOR)
            rejected = best.beats(trusting)
            best = best if rejected else trusting
        contradicted = best.contradictions > PEOPLE + MAX_CONTRADICTIONS * best.fit.inliers
        if contradicted or last.distance(predicted) > JUMP:
            for guess in predicted, last:  # Odometry may have slipped, or jumped.
                other = attempt(self.local_map.search(scan, guess, *WINDOW)[0], loose)
                if other.beats(best):
                    best, rejected = other, not agrees(other)
        return best, rejected
