"""Keyframe selection: a detector runs only on frames that show something new."""

from collections import deque

import numpy as np
from scipy.spatial import cKDTree

from dejanav import Camera, Floats, Mask, Observation, Pose, projection

#: The weighted share of a frame's pixels that must be new for it to be a keyframe.
NOVELTY = 0.04
#: What was seen counts as known for this many keyframes, so that odometry's drift does no harm.
HISTORY = 30
#: A frame is sampled at this many rows and columns, between these heights in meters. The
#: greater is above any fridge, which would else pass for a wall.
SAMPLES, HEIGHTS = 24, (0.08, 2.2)
#: This many of those columns are left out at each side, as a detector misses what is cut off.
BORDER = 4
#: A point is known if one of its nearest neighbors, this many within these meters, was seen before.
NEIGHBORS, SAME_SURFACE = 4, 0.35
#: It is new again from this share of the distance, but no view is better than from `BEST` meters.
CLOSER, BEST = 0.7, 1.2
#: The weights of a pixel of bare wall, and of anything that stands in front of a wall.
WALL, THING = 0.05, 3.0
#: A wall is plumb to within the first of these meters, and higher than the second.
PLUMB, WALL_HEIGHT = 0.1, 1.1
#: Far things are small in the image, but no less important: a pixel's weight grows with the area
#: that it covers, over this range of meters, and is as above at their geometric mean.
DEPTHS = (1.0, 4.0)
#: Meters between views of something that may be the goal. From here on a view counts in full.
WATCH_SPACING = 0.7
#: A robot that moves less than these meters and radians in a step may be waiting for a detection,
#: and gets one after this many seconds. The longer it stands, the longer it waits for the next.
STANDING, WAIT = 0.005, 1.0


class Keyframes:
    """A frame is due if enough of it shows surfaces that are new, or now much nearer."""

    def __init__(self, camera: Camera, novelty: float = NOVELTY) -> None:
        self._camera, self._novelty = camera, novelty
        self._known: deque[Floats] = deque(maxlen=HISTORY)
        self._last: Observation | None = None
        self._previous, self._moved_at = Pose(), 0.0

    def due(self, observation: Observation, watching: bool) -> bool:
        """`watching` says that the last keyframe showed what may be the goal."""
        assert observation.depth is not None
        pose, last, camera = observation.odometry, self._last, observation.camera or self._camera
        points, weights = _surfaces(observation.depth, camera, pose)
        standing, self._previous = max(map(abs, self._previous.to(pose))) < STANDING, pose
        self._moved_at = self._moved_at if standing else observation.time
        due = (
            last is None
            or (standing and observation.time >= last.time + max(WAIT, last.time - self._moved_at))
            or (watching and pose.distance(last.odometry) >= WATCH_SPACING)
            or weights[self._new(points)].sum() >= self._novelty
        )
        if due:
            self._known.append(points)
            known, self._last = np.concatenate(self._known), observation
            self._tree = cKDTree(known[:, :3], balanced_tree=False)
            self._depths = np.append(known[:, 3], np.inf)  # The last stands for no neighbor.
        return bool(due)

    def _new(self, points: Floats) -> Mask:
        index = self._tree.query(points[:, :3], NEIGHBORS, distance_upper_bound=SAME_SURFACE)[1]
        return np.asarray(np.maximum(points[:, 3], BEST) < CLOSER * self._depths[index].min(axis=1))


def _surfaces(depth: Floats, camera: Camera, pose: Pose) -> tuple[Floats, Floats]:
    """A sample of what is not floor or ceiling, as x, y, z and depth; and each one's weight."""
    rows, columns = (np.linspace(0, n - 1, SAMPLES, dtype=int) for n in depth.shape)
    sample = np.ix_(rows, columns[BORDER:-BORDER])
    optics, depth = projection(camera), depth[sample]
    valid = optics.valid(depth)
    points = optics.position + optics.rays[sample] * np.where(valid, depth, 0)[..., None]
    valid &= (points[..., 2] > HEIGHTS[0]) & (points[..., 2] < HEIGHTS[1])
    highest = np.take_along_axis(points, valid.argmax(axis=0)[None, :, None], axis=0)
    plumb = np.linalg.norm((points - highest)[..., :2], axis=-1) < PLUMB
    weights = np.where(plumb & (highest[..., 2] > WALL_HEIGHT), WALL, THING)[valid] / SAMPLES**2
    weights *= depth[valid].clip(*DEPTHS) ** 2 / np.prod(DEPTHS)
    return np.column_stack([pose.apply(points[valid]), depth[valid]]), weights
