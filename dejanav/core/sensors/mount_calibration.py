"""Online calibration of a camera's roll, pitch and height, from the plane of the floor."""

import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from dejanav.core.sensors.projection import MIN_DEPTH, projection
from dejanav.core.types.arrays import Floats, Ints, inlined, kernel
from dejanav.core.types.body import Camera

#: The largest error that is corrected, in radians and meters: twice what measuring by hand leaves.
MAX_TILT, MAX_OFFSET = math.radians(6), 0.08
#: A smaller change of the estimate is not applied. It moves the floor by under 1 cm at 3 m.
DEAD_BAND_TILT, DEAD_BAND_OFFSET = math.radians(0.15), 0.006
#: An error from which the user is told, in radians and meters.
REPORT_TILT, REPORT_OFFSET = math.radians(1), 0.03
#: The frames whose floor points are pooled; once there are so many, one in `_EVERY` is added.
_FRAMES, _EVERY = 12, 5
#: RANSAC: the number of hypotheses, and the least number of inliers.
_HYPOTHESES, _MIN_INLIERS = 48, 25
#: The share of the points that a plane must hold. One that cuts across two levels holds fewer.
_MIN_SHARE = 0.6
#: The estimate is the median of this many fits, so that a ramp or a step does not move it.
_FITS = 101
#: Floor is sought at about this many pixels, and a hypothesis is scored on so many points.
_LATTICE, _SCORED = 500, 300
#: A floor point's height has this deviation in meters, and as much more for each meter of distance.
_SIGMA = 0.003
#: An inlier is within this many deviations of the plane.
_GATE = 2.0


class MountError(NamedTuple):
    """The true mount less the declared one, in radians and meters. Positive pitch looks down."""

    roll: float = 0.0
    pitch: float = 0.0
    height: float = 0.0

    @property
    def significant(self) -> bool:
        """Whether the declared mount is worth correcting."""
        tilt = max(abs(self.roll), abs(self.pitch))
        return tilt >= REPORT_TILT or abs(self.height) >= REPORT_OFFSET

    def __str__(self) -> str:
        roll, pitch = math.degrees(self.roll), math.degrees(self.pitch)
        return f"roll {roll:+.1f}°, pitch {pitch:+.1f}°, height {100 * self.height:+.1f} cm"


class MountCalibration:
    """Fits a plane to the floor in recent depth images, by RANSAC and least squares."""

    def __init__(self) -> None:
        self.error = MountError()
        #: Floor candidates by frame.
        self._pool: deque[Floats] = deque(maxlen=_FRAMES)
        self._fits: deque[tuple[float, float, float]] = deque(maxlen=_FITS)
        self._rng, self._count = np.random.default_rng(0), 0
        self._corrected: tuple[Camera, MountError, Camera] | None = None

    @property
    def settled(self) -> bool:
        """Whether enough floor has been seen to rely on `error`."""
        return len(self._pool) == _FRAMES

    def correct(self, camera: Camera, depth: Floats | None) -> Camera:
        """Take in a depth image, if any, and return the camera with its mount as estimated."""
        self._count += 1
        if depth is not None and (not self.settled or self._count % _EVERY == 0):
            points = _floor_candidates(camera, depth)
            if len(points) >= _MIN_INLIERS:
                self._pool.append(points)
                self._refit(camera.mount.z)
        if self._corrected is None or self._corrected[:2] != (camera, self.error):
            self._corrected = camera, self.error, with_error(camera, self.error)
        return self._corrected[2]

    def _refit(self, height: float) -> None:
        if (plane := _fit_plane(np.concatenate(self._pool), self._rng)) is None:
            return
        along, across, offset = plane.tolist()
        distance = (height - offset) / math.sqrt(1 + along**2 + across**2)
        self._fits.append((-math.atan(across), math.atan(along), distance - height))
        fitted = MountError(*map(statistics.median, zip(*self._fits, strict=True)))
        roll, pitch, lift = (abs(new - old) for new, old in zip(fitted, self.error, strict=True))
        if max(roll, pitch) > DEAD_BAND_TILT or lift > DEAD_BAND_OFFSET:
            self.error = fitted


def _floor_candidates(camera: Camera, depth: Floats) -> Floats:
    """A lattice of points that lie near the declared floor, on a surface that is about level.

    A row is x, y, 1 and z, each over the deviation of z. The origin is under the camera, and x
    is along its heading.
    """
    step, mount = max(math.isqrt(depth.size // _LATTICE), 1), camera.mount
    rows = np.empty(((len(depth) // step + 1) * (depth.shape[1] // step + 1), 4))
    view = projection(camera).rays, mount.z, mount.yaw, camera.max_depth
    return rows[: _list_floor(np.ascontiguousarray(depth), step, *view, rows)]


def _fit_plane(rows: Floats, rng: np.random.Generator) -> Floats | None:
    """The a, b and c of z = ax + by + c, within the limits; None if no such plane is there."""
    plane = np.empty(3)
    inliers = _ransac(
        rows, rng.integers(len(rows), size=(_HYPOTHESES, 4)), np.empty(len(rows), np.int64), plane
    )
    supported = inliers >= max(_MIN_INLIERS, _MIN_SHARE * len(rows))
    within = max(abs(plane[0]), abs(plane[1])) <= MAX_TILT and abs(plane[2]) <= MAX_OFFSET
    return plane if supported and within else None


@kernel
def _list_floor(
    depth: Floats, step: int, rays: Floats, eye: float, yaw: float, max_depth: float, rows: Floats
) -> int:
    count, cos, sin = 0, math.cos(yaw), math.sin(yaw)
    for i in range(step // 2 + step, depth.shape[0], step):
        for j in range(step // 2, depth.shape[1], step):
            own, above = depth[i, j], depth[i - step, j]
            if not (MIN_DEPTH < own <= max_depth and MIN_DEPTH < above <= max_depth):
                continue
            x, y, z = rays[i, j, 0] * own, rays[i, j, 1] * own, rays[i, j, 2] * own + eye
            run = math.hypot(x - rays[i - step, j, 0] * above, y - rays[i - step, j, 1] * above)
            rise, distance = z - eye - rays[i - step, j, 2] * above, math.hypot(x, y)
            if abs(rise) < 3 * MAX_TILT * run and abs(z) < MAX_OFFSET + MAX_TILT * distance:
                weight = 1 / (_SIGMA * (1 + distance))
                rows[count, 0], rows[count, 1] = (
                    (cos * x + sin * y) * weight,
                    (cos * y - sin * x) * weight,
                )
                rows[count, 2], rows[count, 3], count = weight, z * weight, count + 1
    return count


@inlined
def _least_squares(rows: Floats, chosen: Ints, count: int) -> tuple[float, float, float]:
    # By Cramer's rule, with a prior that puts the limits at three deviations.
    xx = yy = 9 / (MAX_TILT * MAX_TILT)
    ww = 9 / (MAX_OFFSET * MAX_OFFSET)
    xy = xw = yw = xz = yz = wz = 0.0
    for k in range(count):
        x, y, w, z = rows[chosen[k], 0], rows[chosen[k], 1], rows[chosen[k], 2], rows[chosen[k], 3]
        xx, yy, ww, xy, xw, yw = (
            xx + x * x,
            yy + y * y,
            ww + w * w,
            xy + x * y,
            xw + x * w,
            yw + y * w,
        )
        xz, yz, wz = xz + x * z, yz + y * z, wz + w * z
    a, b, c = yy * ww - yw * yw, xw * yw - xy * ww, xy * yw - xw * yy
    d, e, f = xx * ww - xw * xw, xy * xw - xx * yw, xx * yy - xy * xy
    scale = 1 / (xx * a + xy * b + xw * c)
    return (
        (a * xz + b * yz + c * wz) * scale,
        (b * xz + d * yz + e * wz) * scale,
        (c * xz + e * yz + f * wz) * scale,
    )


@kernel
def _ransac(rows: Floats, draws: Ints, inliers: Ints, plane: Floats) -> int:
    # The best of the planes through the `draws`, refitted twice. Returns the number of its inliers.
    least, best, count = np.inf, (0.0, 0.0, 0.0), 0
    for draw in draws:
        (a, b, c), cost = _least_squares(rows, draw, len(draw)), 0.0
        for k in range(0, len(rows), len(rows) // _SCORED + 1):
            error = a * rows[k, 0] + b * rows[k, 1] + c * rows[k, 2] - rows[k, 3]
            cost += min(error * error, _GATE * _GATE)
        if cost < least:
            least, best = cost, (a, b, c)
    for _ in range(2):
        (a, b, c), count = best, 0
        for k in range(len(rows)):
            inliers[count] = k
            count += abs(a * rows[k, 0] + b * rows[k, 1] + c * rows[k, 2] - rows[k, 3]) < _GATE
        best = _least_squares(rows, inliers, count)
    plane[0], plane[1], plane[2] = best
    return count


def with_error(camera: Camera, error: MountError) -> Camera:
    """The camera as it is really mounted."""
    from scipy.spatial.transform import Rotation

    if error == MountError():
        return camera
    mount = camera.mount
    declared = Rotation.from_euler("xyz", [mount.roll, mount.pitch, 0])
    roll, pitch, yaw = (Rotation.from_euler("xy", error[:2]) * declared).as_euler("xyz").tolist()
    changes = {"roll": roll, "pitch": pitch, "yaw": mount.yaw + yaw}
    changes["z"] = max(mount.z + error.height, 0.01)
    return camera.model_copy(update={"mount": mount.model_copy(update=changes)})
