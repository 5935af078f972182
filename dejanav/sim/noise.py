"""Error models of actuation, odometry and sensors."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Floats, Ints, Mask, kernel
from dejanav.core.types.body import Camera

NoiseName = Literal["none", "locobot", "realistic"]

# PyRobot's fit for a LoCoBot under its ILQR controller: the means, then the variances, of the
# error along, sideways and in yaw, for one move of `_STEP` meters or one turn of `_ANGLE`.
_STEP, _ANGLE = 0.25, math.radians(30)
_MOVE = (0.014, 0.009, 0.008), (0.006, 0.005, 0.004)
_TURN = (0.003, 0.003, 0.023), (0.002, 0.003, 0.012)
#: The errors are truncated at three deviations, which are these quantiles.
_TRUNCATION = float(ndtr(-3)), float(ndtr(3))
#: Habitat's usual factor on those errors.
_MULTIPLIER = 0.5
#: The deviations of odometry for one step, in meters and radians.
_ODOMETRY = 0.02, 0.02, math.radians(1)
#: The Redwood model of a Kinect: disparity times depth, and the deviations of the disparity and
#: of a pixel's position.
_DISPARITY, _DISPARITY_NOISE, _JITTER = 35.13, 0.028, 0.25

#: What mounting a camera by hand leaves at most: radians of pitch and roll, and meters of height.
MAX_TILT, MAX_HEIGHT_ERROR = math.radians(2), 0.02
#: A stereo camera's largest error of scale, and the least depth that it measures, in meters.
MAX_DEPTH_SCALE, MIN_DEPTH = 0.02, 0.3
#: The share of pixels with no depth, and the number of patches that fit across the image.
HOLE_SHARE, HOLE_PATCHES = 0.1, 16
#: Neighbors whose depths differ by this factor form an edge, where this share of pixels fly.
EDGE_RATIO, FLYING_SHARE = 1.1, 0.5
#: Wheel odometry's largest error of scale, and its largest veer in radians per meter.
MAX_ODOMETRY_SCALE, MAX_VEER = 0.03, math.radians(1)
#: The mean distance between wheel slips in meters, and the seconds that one lasts.
SLIP_DISTANCE, SLIP_SECONDS = 50.0, 0.5
#: An RPLIDAR: the deviation of a range in meters, the share of failed beams, and the longest
#: sweep in seconds.
RANGE_NOISE, DROPOUT_SHARE, SWEEP_SECONDS = 0.015, 0.1, 1 / 7
#: The seconds from a velocity command until the wheels follow it.
COMMAND_LATENCY = 0.1


class Noise:
    """The model without errors, and the base of the others."""

    #: Of velocity commands, in seconds.
    latency = 0.0

    def motion(self, command: Pose, whole_step: bool) -> Pose:
        """The motion of the wheels that follows a commanded one."""
        return command

    def traction(self, meters: float, seconds: float) -> float:
        """The share of the wheels' travel that moves the robot."""
        return 1.0

    def odometry(self, motion: Pose, whole_step: bool) -> Pose:
        """What odometry reports of a motion of the wheels."""
        return motion

    def camera(self, declared: Camera) -> Camera:
        """The camera as it is really mounted."""
        return declared

    def depth(self, depth: Floats) -> Floats:
        """What the camera reports of true depth."""
        return depth

    def ranges(self, ranges: Floats) -> Floats:
        """What the laser reports of true ranges."""
        return ranges


class LocobotNoise(Noise):
    """LoCoBot actuation, Gaussian odometry and Kinect-style depth.

    Under velocity control, mean and variance grow with the share of a whole step that was moved.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def motion(self, command: Pose, whole_step: bool) -> Pose:
        moved, turned = _shares(command)
        if whole_step:
            moved, turned = float(moved > 0), float(turned > 0)
        draws = ndtri(self._rng.uniform(*_TRUNCATION, size=6)).tolist()
        of_move = _errors(*_MOVE, draws[:3], math.copysign(moved, command.x))
        of_turn = _errors(*_TURN, draws[3:], math.copysign(turned, command.yaw))
        parts = zip(command, of_move, of_turn, strict=True)
        return Pose(*[part + _MULTIPLIER * (a + b) for part, a, b in parts])

    def odometry(self, motion: Pose, whole_step: bool) -> Pose:
        scale = 1.0 if whole_step else math.sqrt(sum(_shares(motion)))
        parts = zip(motion, _ODOMETRY, strict=True)
        return Pose(*[self._rng.normal(part, deviation * scale) for part, deviation in parts])

    def depth(self, depth: Floats) -> Floats:
        # One random word holds a pixel's three draws, each the rank of a quantile.
        words = self._rng.bit_generator.random_raw(depth.shape)
        ranks, noisy = words[..., None].view(np.uint16), np.empty(depth.shape, dtype=np.float32)
        _redwood(np.ascontiguousarray(depth, dtype=np.float32), ranks, *_quantiles(), noisy)
        return noisy


class RealisticNoise(LocobotNoise):
    """Adds calibration errors, drawn uniformly once, and the faults of cheap sensors and wheels."""

    latency = COMMAND_LATENCY

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.roll, self.pitch = rng.uniform(-MAX_TILT, MAX_TILT, 2).tolist()
        self.height = rng.uniform(-MAX_HEIGHT_ERROR, MAX_HEIGHT_ERROR)
        self.depth_scale = 1 + rng.uniform(-MAX_DEPTH_SCALE, MAX_DEPTH_SCALE)
        self.odometry_scale = 1 + rng.uniform(-MAX_ODOMETRY_SCALE, MAX_ODOMETRY_SCALE)
        self.veer = rng.uniform(-MAX_VEER, MAX_VEER)
        self._slipping = 0.0

    def traction(self, meters: float, seconds: float) -> float:
        if self._rng.random() < meters / SLIP_DISTANCE:
            self._slipping = SLIP_SECONDS
        lost = min(self._slipping, seconds)
        self._slipping -= lost
        return 1 - lost / seconds

    def odometry(self, motion: Pose, whole_step: bool) -> Pose:
        x, y, yaw = (self.odometry_scale * part for part in motion)
        return super().odometry(Pose(x, y, yaw + self.veer * motion.x), whole_step)

    def camera(self, declared: Camera) -> Camera:
        mount = declared.mount
        true = {
            "roll": mount.roll + self.roll,
            "pitch": mount.pitch + self.pitch,
            "z": max(mount.z + self.height, mount.z / 2),
        }
        return declared.model_copy(update={"mount": mount.model_copy(update=true)})

    def depth(self, depth: Floats) -> Floats:
        measured = super().depth(self._with_flying_pixels(depth) * self.depth_scale)
        measured[(measured < MIN_DEPTH) | self._holes(*depth.shape)] = np.nan
        return measured

    def ranges(self, ranges: Floats) -> Floats:
        noisy = self._rng.normal(ranges, RANGE_NOISE)
        noisy[self._rng.random(len(ranges)) < DROPOUT_SHARE] = np.inf
        return noisy

    def _with_flying_pixels(self, depth: Floats) -> Floats:
        """At an edge, a pixel's depth may lie anywhere between the two surfaces."""
        mixed = depth.copy()
        for true, out in ((depth, mixed), (depth.T, mixed.T)):
            near, far = np.minimum(true[:, :-1], true[:, 1:]), np.maximum(true[:, :-1], true[:, 1:])
            rows, columns = np.nonzero((far > EDGE_RATIO * near) & (far < np.inf))
            flying = self._rng.random(len(rows)) < FLYING_SHARE
            edges = rows[flying], columns[flying]
            sides = self._rng.integers(2, size=len(edges[0]))
            out[edges[0], edges[1] + sides] = self._rng.uniform(near[edges], far[edges])
        return mixed

    def _holes(self, height: int, width: int) -> Mask:
        """The lowest part of a smooth random field."""
        down, across = (_blur(size, width / HOLE_PATCHES) for size in (height, width))
        knots = self._rng.standard_normal((down.shape[1], across.shape[1]), dtype=np.float32)
        return np.asarray(down @ knots @ across.T < ndtri(HOLE_SHARE))


def noise_model(name: NoiseName, rng: np.random.Generator) -> Noise:
    """The errors of one episode."""
    if name == "none":
        return Noise()
    return LocobotNoise(rng) if name == "locobot" else RealisticNoise(rng)


def _errors(
    means: Sequence[float], variances: Sequence[float], draws: Sequence[float], steps: float
) -> list[float]:
    """Gaussian errors from standard normal draws, for a signed share of the fitted step."""
    share, sign = abs(steps), math.copysign(1, steps)
    parts = zip(means, variances, draws, strict=True)
    return [sign * (mean * share + math.sqrt(variance * share) * z) for mean, variance, z in parts]


@cache
def _quantiles() -> tuple[Ints, Floats]:
    """Of a pixel's shift and of its error of disparity, for inverse transform sampling."""
    normal = ndtri((np.arange(2**16) + 0.5) / 2**16)
    return np.rint(_JITTER * normal).astype(np.int8), (_DISPARITY_NOISE * normal).astype(np.float32)


@kernel
def _redwood(depth: Floats, ranks: Ints, shifts: Ints, errors: Floats, noisy: Floats) -> None:
    # Each pixel reads one nearby, with an error of disparity, which is then rounded to an eighth.
    (height, width), single = depth.shape, np.float32
    error = np.empty(width, dtype=np.float32)
    for row in range(height):
        for column in range(width):
            i = min(max(row + shifts[ranks[row, column, 0]], 0), height - 1)
            j = min(max(column + shifts[ranks[row, column, 1]], 0), width - 1)
            noisy[row, column] = depth[np.uint32(i), np.uint32(j)]
            error[column] = errors[ranks[row, column, 2]]
        for column in range(width):  # A loop of its own, so that it is vectorized.
            eighths = np.rint((single(_DISPARITY) / noisy[row, column] + error[column]) * single(8))
            noisy[row, column] = single(_DISPARITY) / abs(eighths / single(8))


@lru_cache(maxsize=8)
def _blur(pixels: int, spacing: float) -> Floats:
    """Pixels × knots: Gaussian weights that interpolate white noise and keep its variance."""
    offsets = np.arange(pixels)[:, None] / spacing - np.arange(math.ceil(pixels / spacing) + 1)
    weights = np.exp(-np.minimum(offsets**2, 30))
    return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True), dtype=np.float32)


def _shares(motion: Pose) -> tuple[float, float]:
    """A motion as shares of the move and of the turn that the errors were fitted for."""
    return math.hypot(motion.x, motion.y) / _STEP, abs(motion.yaw) / _ANGLE
