"""An extended Kalman filter of the pose, which learns the bias and the noise of odometry."""

import math

import numpy as np
from scipy.linalg import lapack

from dejanav import Floats, Pose, kernel, wrap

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
#: An error in the biases adds to the drift as if it changed after this many meters.
BIAS_SPAN = 3.0
#: The error of a step in which odometry fails, as in a slip: x, y and yaw.
FAILURE = np.diag(np.array([0.2, 0.2, 0.15]) ** 2)
#: The errors that all points of a scan share. No match is taken to be better than this.
MATCH_FLOOR = np.diag(np.array([0.003, 0.003, 0.0008]) ** 2)
#: A match agrees with its prediction up to this χ², which 3 degrees of freedom pass once in 300.
GATE = 14.0

_IDENTITY = np.eye(3)
_LEVEL_PRIOR = -0.5 * (np.log(LEVELS / USUAL_LEVEL) / LEVEL_SPREAD) ** 2
_LEVEL_PRIOR = _LEVEL_PRIOR[:, None] + _LEVEL_PRIOR


def solve(matrix: Floats, right: Floats = _IDENTITY) -> Floats:
    """`numpy.linalg.solve`, or the inverse, without the overhead that dwarfs a 3×3 system."""
    return np.ascontiguousarray(lapack.dgesv(matrix, right)[2])


def tempered(information: Floats) -> Floats:
    """A match's information, capped by `MATCH_FLOOR`."""
    return solve(_IDENTITY + information @ MATCH_FLOOR, information)


def rotation(yaw: float) -> Floats:
    """The matrix that turns x, y and yaw from a frame with this yaw to its parent's axes."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def rotated(matrix: Floats, yaw: float) -> Floats:
    """A covariance or an information of a frame with this yaw, over its parent's axes."""
    turn = rotation(yaw)
    return np.asarray(turn @ matrix @ turn.T)


def transported(covariance: Floats, start: Pose, end: Pose) -> Floats:
    """The covariance of `end`, if it is rigidly attached to `start`, which has this one."""
    lever = np.array([[1, 0, start.y - end.y], [0, 1, end.x - start.x], [0, 0, 1]])
    return np.asarray(lever @ covariance @ lever.T)


def difference(pose: Pose, other: Pose) -> Floats:
    """`pose` less `other`, axis by axis."""
    return np.array([pose.x - other.x, pose.y - other.y, wrap(pose.yaw - other.yaw)])


class MotionFilter:
    """The state is the pose relative to the local map, and odometry's six biases.

    Call `advance` with each step of odometry; and for a scan `predict`, then `update`.
    """

    def __init__(self) -> None:
        self.pose = self.matched = Pose()
        #: The distance since the last scan, in meters, with turns counted in.
        self.wear = 0.0
        #: The covariance that the steps have added since `take_drift`, and their wear.
        self.drift, self._worn = np.zeros((3, 3)), 0.0
        #: The expected biases; and their estimate, given that they are not zero.
        self.bias, self._slab = np.zeros(6), np.zeros(6)
        self._sensitivity = np.zeros((3, 6))
        self._covariance = np.diag(np.append(np.zeros(3), BIAS_SIGMAS**2))
        self._evidence = np.zeros_like(_LEVEL_PRIOR)
        #: The variance that a meter adds to x, y and yaw.
        self.noise = np.full(3, (2 * USUAL_LEVEL) ** 2)
        self._ahead = self._turn = 0.0
        self._declared = self._step = self._estimated = np.zeros((3, 3))

    def advance(self, motion: Pose, covariance: Floats | None) -> None:
        """Move by a step of odometry, with its covariance if that is declared."""
        if self.wear > MAX_WEAR:
            self.predict()
            self.update(np.zeros((3, 3)), np.zeros(3), rejected=False)
        x, y, yaw = (np.array([motion.x, motion.yaw]) @ self.bias.reshape(2, 3) + motion).tolist()
        if covariance is not None:
            self._declared = self._declared + rotated(covariance, self.pose.yaw)
        self.pose = self.pose.compose(Pose(x, y, yaw))
        self.wear += math.hypot(motion.x, motion.y) + METERS_PER_RADIAN * abs(motion.yaw)
        self._ahead, self._turn = self._ahead + motion.x, self._turn + motion.yaw

    def predict(self) -> Floats:
        """Bring the covariance up to the present pose, and return that of the pose."""
        dx, dy = self.pose.x - self.matched.x, self.pose.y - self.matched.y
        jacobian, axes = np.eye(9), rotation(self.matched.yaw)
        jacobian[:2, 2] = -dy, dx
        jacobian[:3, 3:6], jacobian[:3, 6:] = self._ahead * axes, self._turn * axes
        self._estimated = np.diag(self.wear * self.noise + 1e-12)
        self._step = self._declared + self._estimated
        self._sensitivity = jacobian[:3, 3:]
        biased = self._sensitivity @ self._covariance[3:, 3:] @ self._sensitivity.T
        self._covariance = jacobian @ self._covariance @ jacobian.T
        self._covariance[:3, :3] += self._step
        self._step = self._step + biased * (BIAS_SPAN / (self.wear + 1e-9))
        self._covariance.flat[30::10] += self.wear * (BIAS_DRIFT * BIAS_SIGMAS) ** 2
        self.drift = jacobian[:3, :3] @ self.drift @ jacobian[:3, :3].T
        return np.array(self._covariance[:3, :3])

    def update(self, information: Floats, innovation: Floats, rejected: bool) -> None:
        """Take in a scan that puts the pose `innovation` from the prediction.

        If odometry is `rejected`, the scan alone decides all that it can.
        """
        if self.wear and information.any():
            self._learn_noise(information, innovation)
        covariance, step = self._covariance, self._step
        if rejected:
            failure = FAILURE + np.outer(innovation, innovation) * 100
            covariance[:3, :3] += failure
            step = step + failure
        weight = solve(_IDENTITY + information @ covariance[:3, :3], information)
        gain = covariance[:, :3] @ weight
        covariance = covariance - gain @ covariance[:3]
        self._covariance = (covariance + covariance.T) / 2
        self.drift = self.drift + solve(_IDENTITY + step @ information, step)
        x, y, yaw = (gain[:3] @ innovation + self.pose).tolist()
        self.pose = self.matched = Pose(x, y, wrap(yaw))
        self._slab += gain[3:] @ (innovation - self._sensitivity @ (self._slab - self.bias))
        # A spike-and-slab prior: each bias is as likely as not to be zero.
        variances = covariance.diagonal()[3:] + BIAS_RESOLUTION**2
        zero = BIAS_SIGMAS / np.sqrt(variances) * np.exp(-0.5 * self._slab**2 / variances)
        self.bias = self._slab / (1 + zero)
        self._worn += self.wear
        self.wear = self._ahead = self._turn = 0.0
        self._declared = np.zeros((3, 3))

    def take_drift(self) -> tuple[Floats, float]:
        """The covariance added since the last call, and the variance of heading that was lost.

        That is no more than odometry alone would have lost, at the noise that it is known by now
        to have. The covariance may stem from before that was known.
        """
        drift, most = self.drift, self._worn * self.noise[2]
        self.drift, self._worn = np.zeros((3, 3)), 0.0
        return drift, min(drift[2, 2], most)

    def anchor(self, information: Floats) -> None:
        """The map has gained surfaces that were placed by this pose, and now tell it this much.

        Its error so far is then the map's too, and later matches cannot reveal it.
        """
        forget = np.eye(9)
        forget[:3, :3] = solve(_IDENTITY + self._covariance[:3, :3] @ information)
        self._covariance = forget @ self._covariance @ forget.T

    @property
    def unmatched(self) -> Floats:
        """The covariance that odometry has added since the last scan."""
        return np.asarray(self._declared + np.diag(self.wear * self.noise))

    def _learn_noise(self, information: Floats, innovation: Floats) -> None:
        """Multiple-model estimation: weigh each pair of levels by the innovation's likelihood."""
        rest = self._covariance[:3, :3] - self._estimated
        weight = solve(_IDENTITY + information @ rest, information)
        _weigh_levels(weight, weight @ innovation, self.wear, self._evidence, self.noise)


@kernel
def _weigh_levels(
    weight: Floats, pull: Floats, wear: float, evidence: Floats, noise: Floats
) -> None:
    # With W the innovation's information without this noise Q, and g = W × innovation, the
    # log-likelihood is g'(W + 1/Q)⁻¹g / 2 − log det(1 + QW) / 2, up to a constant.
    size, (u, v, w) = len(LEVELS), (pull[0], pull[1], pull[2])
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
    noise[0], noise[1], noise[2] = shift / total, shift / total, turn / total
