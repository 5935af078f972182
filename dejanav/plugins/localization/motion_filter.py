"""An extended Kalman filter of the pose, which learns the bias and the noise of odometry."""

import math
from typing import NamedTuple

import numpy as np

from dejanav import Floats, Pose, kernel, wrap
from dejanav.plugins.localization.covariances import (
    covariance_of,
    inverse,
    transformed,
    transported,
)

#: Odometry's biases are its errors in x, y and yaw for each meter, and then for each radian. They
#: come from the wheels' size and spacing, and from a sensor that is not quite where it is said to
#: be. These are their prior standard deviations, and the share of that by which they drift in 1 m.
BIAS_SIGMAS, BIAS_DRIFT = np.array([0.03, 0.02, 0.02, 0.02, 0.03, 0.03]), 0.002
#: Matching has biases of its own, of about this size, so it cannot show a smaller one.
BIAS_RESOLUTION = 0.001
#: The noise levels that compete, per root meter: of the position in meters, and of the heading in
#: radians. They run from exact odometry to that of the worst public logs.
LEVELS = np.geomspace(5e-5, 0.3, 24)
#: The level expected before any evidence, and the standard deviation of its logarithm.
USUAL_LEVEL, LEVEL_SPREAD = 0.04, 2.0
#: Evidence of the noise level fades over this many scans.
MEMORY = 100
#: One scan counts against a level by at most this log-likelihood, so a slip sets no level.
MAX_EVIDENCE = 6.0
#: A radian of turn wears odometry as much as this many meters of travel.
METERS_PER_RADIAN = 0.5
#: Without scans, the covariance is propagated at least once in this many meters, as paths bend.
MAX_WEAR = 1.0
#: The error of a step in which odometry fails, as in a slip: x, y and yaw.
FAILURE = np.diag(np.array([0.2, 0.2, 0.15]) ** 2)
#: A failure that a scan has shown is allowed for as if it might be this many times as large.
FAILURE_MARGIN = 10

_ZERO: Floats = np.zeros((3, 3))
_BIAS_NOISE = np.diag(np.append(np.zeros(3), BIAS_DRIFT * BIAS_SIGMAS) ** 2)
_LEVEL_PRIOR = -0.5 * (np.log(LEVELS / USUAL_LEVEL) / LEVEL_SPREAD) ** 2
_LEVEL_PRIOR = _LEVEL_PRIOR[:, None] + _LEVEL_PRIOR


class Measurement(NamedTuple):
    """How far from the prediction a scan puts the pose, and the covariance of the scan alone."""

    innovation: Floats
    covariance: Floats


class MotionFilter:
    """The state is the pose relative to the local map, and odometry's six biases.

    Call `advance` with each step of odometry; and for a scan `predict`, then `update`.
    """

    def __init__(self) -> None:
        self.pose = self.matched = Pose()
        #: The distance since the last scan, in meters, with turns counted in.
        self.wear = 0.0
        #: The covariance that the steps have added since `take_drift`, and their wear.
        self.drift, self._worn = _ZERO, 0.0
        #: The expected biases; and their estimate, given that they are not zero.
        self.bias, self._slab = np.zeros(6), np.zeros(6)
        self._jacobian = np.eye(9)
        self._covariance: Floats = np.diag(np.append(np.zeros(3), BIAS_SIGMAS**2))
        self._evidence = np.zeros_like(_LEVEL_PRIOR)
        #: The covariance that a meter adds.
        self.noise = (2 * USUAL_LEVEL) ** 2 * np.eye(3)
        self._ahead = self._turn = 0.0
        self._declared = self._step = _ZERO

    def advance(self, motion: Pose, covariance: Floats | None) -> None:
        """Move by a step of odometry, with its covariance if that is declared."""
        if self.wear > MAX_WEAR:
            self.predict()
            self.update(None)
        bias = self.bias.tolist()
        x, y, yaw = (motion[k] + bias[k] * motion.x + bias[k + 3] * motion.yaw for k in range(3))
        if covariance is not None:
            self._declared = self._declared + transported(covariance, self.pose.yaw)
        self.pose = self.pose.compose(Pose(x, y, yaw))
        self.wear += math.hypot(motion.x, motion.y) + METERS_PER_RADIAN * abs(motion.yaw)
        self._ahead, self._turn = self._ahead + motion.x, self._turn + motion.yaw

    def predict(self) -> Floats:
        """Bring the covariance up to the present pose, and return that of the pose."""
        dx, dy = self.pose.x - self.matched.x, self.pose.y - self.matched.y
        _linearize(dx, dy, self.matched.yaw, self._ahead, self._turn, self._jacobian)
        self._step = self.unmatched
        self._covariance = transformed(self._jacobian, self._covariance)
        self._covariance[:3, :3] += self._step
        self._covariance += self.wear * _BIAS_NOISE
        self.drift = transformed(self._jacobian[:3], self.drift) + self._step
        return self._covariance[:3, :3].copy()

    def update(self, match: Measurement | None, rejected: bool = False) -> None:
        """Take in a scan. If odometry is `rejected`, the scan alone decides all that it can."""
        if match:
            self._correct(*match, rejected)
        self.matched, self._declared = self.pose, _ZERO
        self._worn += self.wear
        self.wear = self._ahead = self._turn = 0.0

    def take_drift(self) -> tuple[Floats, float]:
        """The covariance added since the last call, and the variance of heading that was lost.

        That is no more than odometry alone would have lost, at the noise that it is known by now
        to have. The covariance may stem from before that was known.
        """
        drift, most = self.drift, self._worn * self.noise[2, 2]
        self.drift, self._worn = _ZERO, 0.0
        return drift, min(drift[2, 2], most)

    def anchor(self, information: Floats) -> None:
        """The map has gained surfaces that were placed by this pose, and now tell it this much.

        Its error so far is then the map's too, and later matches cannot reveal it.
        """
        forget, noise = np.eye(9), covariance_of(information)
        forget[:3, :3] = noise @ inverse(self._covariance[:3, :3] + noise)
        self._covariance = transformed(forget, self._covariance)

    @property
    def unmatched(self) -> Floats:
        """The covariance that odometry has added since the last scan."""
        return np.asarray(self._declared + self.wear * self.noise)

    def _correct(self, innovation: Floats, noise: Floats, rejected: bool) -> None:
        covariance, step = self._covariance, self._step
        if self.wear:
            weight = inverse(covariance[:3, :3] - self.wear * self.noise + noise)
            _weigh_levels(weight, innovation, self.wear, self._evidence, self.noise)
        if rejected:
            failure = FAILURE + FAILURE_MARGIN**2 * np.outer(innovation, innovation)
            covariance[:3, :3] += failure
            step, self.drift = step + failure, self.drift + failure
        weight = inverse(covariance[:3, :3] + noise)
        self._covariance = after = covariance - transformed(covariance, weight)
        x, y, yaw = _apply_gain(
            covariance, after, weight, innovation, self._jacobian, self._slab, self.bias
        )
        self.pose = Pose(self.pose.x + x, self.pose.y + y, wrap(self.pose.yaw + yaw))
        self.drift = self.drift - transformed(step, inverse(step + noise))


@kernel
def _apply_gain(
    before: Floats,
    after: Floats,
    weight: Floats,
    innovation: Floats,
    jacobian: Floats,
    slab: Floats,
    bias: Floats,
) -> tuple[float, float, float]:
    # Updates the biases, given the covariance before and after. Returns the pose's correction.
    change = np.zeros(9)
    for j in range(3):
        unapplied = 0.0
        for k in range(6):
            unapplied += jacobian[j, 3 + k] * (slab[k] - bias[k])
        for i in range(9):
            for a in range(3):
                change[i] += before[i, a] * weight[a, j] * (innovation[j] - unapplied * (i > 2))
    for k in range(6):
        # A spike-and-slab prior: each bias is as likely as not to be zero.
        slab[k], variance = slab[k] + change[3 + k], after[3 + k, 3 + k] + BIAS_RESOLUTION**2
        zero = BIAS_SIGMAS[k] / math.sqrt(variance) * math.exp(-0.5 * slab[k] ** 2 / variance)
        bias[k] = slab[k] / (1 + zero)
    return change[0], change[1], change[2]


@kernel
def _linearize(dx: float, dy: float, yaw: float, ahead: float, turn: float, out: Floats) -> None:
    out[0, 2], out[1, 2] = -dy, dx
    for k, amount in ((3, ahead), (6, turn)):
        cos, sin = amount * math.cos(yaw), amount * math.sin(yaw)
        out[0, k], out[0, k + 1], out[1, k], out[1, k + 1] = cos, -sin, sin, cos
        out[2, k + 2] = amount


@kernel
def _weigh_levels(
    weight: Floats, innovation: Floats, wear: float, evidence: Floats, noise: Floats
) -> None:
    # Multiple-model estimation: each pair of levels is weighed by the innovation's likelihood.
    # With W the innovation's information without this noise Q, and g = W × innovation, the
    # log-likelihood is g'(W + 1/Q)⁻¹g / 2 − log det(1 + QW) / 2, up to a constant.
    size, u, v, w = len(LEVELS), 0.0, 0.0, 0.0
    for k, error in enumerate(innovation):
        u, v, w = u + weight[0, k] * error, v + weight[1, k] * error, w + weight[2, k] * error
    likelihood, best = np.empty((size, size)), -np.inf
    d, e, f = weight[0, 1], weight[0, 2], weight[1, 2]
    for i in range(size):
        for j in range(size):
            shift, turn = wear * LEVELS[i] ** 2, wear * LEVELS[j] ** 2
            a, b, c = weight[0, 0] + 1 / shift, weight[1, 1] + 1 / shift, weight[2, 2] + 1 / turn
            # LDL' factorization.
            b, g, y = b - d * d / a, f - d * e / a, v - d * u / a
            c, z = c - e * e / a - g * g / b, w - e * u / a - g * y / b
            fit = u * u / a + y * y / b + z * z / c
            likelihood[i, j] = (fit - math.log(a * b * c * shift * shift * turn)) / 2
            best = max(best, likelihood[i, j])
    top = -np.inf
    for i in range(size):
        for j in range(size):
            evidence[i, j] *= 1 - 1 / MEMORY
            evidence[i, j] += max(likelihood[i, j] - best, -MAX_EVIDENCE)
            top = max(top, evidence[i, j] + _LEVEL_PRIOR[i, j])
    total = shift = turn = 0.0
    for i in range(size):
        for j in range(size):
            chance = math.exp(evidence[i, j] + _LEVEL_PRIOR[i, j] - top)
            total += chance
            shift, turn = shift + chance * LEVELS[i] ** 2, turn + chance * LEVELS[j] ** 2
    noise[0, 0], noise[1, 1], noise[2, 2] = shift / total, shift / total, turn / total
