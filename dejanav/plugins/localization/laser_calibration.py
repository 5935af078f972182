"""Self-calibration of a laser's range offset and beam spacing, from pairs of its scans.

Either error bends straight walls, by an amount that depends on where they are seen from. Scan
matching turns that into a drift of heading that does not average out.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from dejanav import Complex, Floats, Laser, Pose, Scan, ScanMatcher, Velocity
from dejanav.plugins.localization.covariances import inverse
from dejanav.plugins.localization.loop_closure import NO_PRIOR
from dejanav.plugins.localization.motion_filter import FAILURE
from dejanav.plugins.localization.scans import from_laser

#: Two scans are compared if they are this many meters apart, where a radian counts as one.
BASELINE = 0.5
#: They must have this share of their points in common, each within this many meters.
MIN_SHARE, MAX_DISTANCE = 0.4, 0.25
#: The number of pairs that are compared, in about 0.1 s.
MAX_PAIRS = 150
#: The prior standard deviations of a `LaserError`: about the worst of the public laser logs.
PRIOR_SIGMAS = np.array([0.04, 0.005])
#: An error is corrected from this size on, if that is also this many standard deviations. Sound
#: lasers in the public logs seem to be off by up to 0.022 m and 0.8%.
DEAD_BAND, MIN_SIGMAS = np.array([0.03, 0.01]), 4.0


class LaserError(NamedTuple):
    """The true range less the reported one, in meters; and the same of the spacing, as a share."""

    offset: float = 0.0
    spread: float = 0.0

    def corrected(self, laser: Laser, ranges: Floats) -> tuple[Laser, Floats]:
        """The laser and its ranges as they really are. The middle beam keeps its direction."""
        growth = laser.spacing * self.spread
        first = laser.first_angle - growth * (laser.beams - 1) / 2
        changes = {"spacing": laser.spacing + growth, "first_angle": first}
        return laser.model_copy(update=changes), ranges + self.offset

    def __str__(self) -> str:
        return f"{100 * self.offset:+.1f} cm in range and {self.spread:+.2%} in beam spacing"


class LaserCalibration:
    """Recursive least squares on point-to-line distances, with each pair's motion marginalized."""

    def __init__(self) -> None:
        self._information, self._estimate = np.diag(PRIOR_SIGMAS**-2), np.zeros(2)
        self._last: tuple[Pose, Scan] | None = None
        self._pairs = 0

    @property
    def error(self) -> LaserError | None:
        """The laser's error, if it has one that is worth correcting."""
        least = np.maximum(DEAD_BAND, MIN_SIGMAS * np.sqrt(inverse(self._information).diagonal()))
        clear = (np.abs(self._estimate) > least).any()
        return LaserError(*self._estimate.tolist()) if clear else None

    def add(self, odometry: Pose, laser: Laser, ranges: Floats, velocity: Velocity | None) -> None:
        """Take in a scan."""
        last = self._last
        motion = last[0].to(odometry) if last else Pose()
        if last and (
            self._pairs >= MAX_PAIRS or Pose().distance(motion) + abs(motion.yaw) < BASELINE
        ):
            return
        self._last = odometry, from_laser(ranges, laser, velocity, 0.0)[0]
        if last:
            self._pairs += 1
            self._compare(last[1], self._last[1], motion, laser)

    def _compare(self, before: Scan, after: Scan, motion: Pose, laser: Laser) -> None:
        slopes = [_slopes(scan.points, laser) for scan in (before, after)]
        before, after = (
            Scan(scan.points + slope @ self._estimate, scan.normals, scan.sigmas)
            for scan, slope in zip((before, after), slopes, strict=True)
        )
        matcher = ScanMatcher(before)
        fit = matcher.align(after, motion, motion, inverse(FAILURE))
        if fit.share < MIN_SHARE:
            return
        pairs = matcher.nearest(after := after.moved(fit.pose), MAX_DISTANCE)
        own, other = np.flatnonzero(pairs >= 0), pairs[pairs >= 0]
        before, after = before[other], after[own]
        across = (before.normals + after.normals).conj()
        across /= np.abs(across)
        gaps, variances = (
            ((after.points - before.points) * across).real,
            before.sigmas**2 + after.sigmas**2,
        )
        weights = 1 / (1 + gaps**2 / (4 * variances)) ** 2 / variances  # Geman-McClure

        ones, arms = np.ones(len(own)), after.points - complex(fit.pose.x, fit.pose.y)
        bends = slopes[1][own] * cmath.rect(1, fit.pose.yaw) - slopes[0][other]
        jacobian = (np.column_stack([ones, 1j * ones, 1j * arms, bends]) * across[:, None]).real
        system, gradient = (weights * jacobian.T) @ jacobian, (weights * gaps) @ jacobian
        taken_up = inverse(system[:3, :3] + NO_PRIOR) @ system[:3, 3:]
        self._information += system[3:, 3:] - system[3:, :3] @ taken_up
        self._estimate -= inverse(self._information) @ (gradient[3:] - gradient[:3] @ taken_up)


def _slopes(points: Complex, laser: Laser) -> Complex:
    """N×2: how far each point moves for a unit of each part of a `LaserError`."""
    offsets = points - complex(laser.mount.x, laser.mount.y)
    middle = laser.mount.yaw + laser.first_angle + laser.spacing * (laser.beams - 1) / 2
    # Beams that go all the way round have the spacing that their number gives.
    is_open = laser.beams * laser.spacing < math.tau - laser.spacing / 2
    bearings = np.angle(offsets * cmath.rect(1, -middle)) * is_open
    return np.column_stack([offsets / np.abs(offsets), 1j * bearings * offsets])
