"""Graph SLAM on submaps, for a laser or a depth camera."""

import math
from collections import deque
from collections.abc import Set

import numpy as np
from pydantic import Field

from dejanav import (
    Context,
    Estimate,
    Floats,
    Localization,
    Mount,
    Observation,
    Pose,
    Scan,
    ScanMatcher,
)
from dejanav.plugins.localization.covariances import MATCH_FLOOR, transported
from dejanav.plugins.localization.free_space import FreeSpace
from dejanav.plugins.localization.motion_filter import FAILURE
from dejanav.plugins.localization.pose_graph import LEVER
from dejanav.plugins.localization.scans import from_depth, from_laser
from dejanav.plugins.localization.submap_graph import SubmapGraph
from dejanav.plugins.localization.tracking import Tracker

#: A scan is matched at least this often, in seconds, in case odometry misses a motion.
MAX_INTERVAL = 0.5
#: Depth is matched only once the laser, which sees further and wider, is this many seconds silent.
LASER_TIMEOUT = 1.0
#: Odometry counts as lost if the variances that it declares for one step add up to this much.
LOST = 10.0
#: Corrections list this many of the latest returns to older nodes, besides the nodes themselves.
MAX_RETURNS = 2000


class Slam(Localization):
    """Corrects odometry by matching laser scans or depth images, and closes loops."""

    class Options(Localization.Options):
        keyframe_step: float = Field(
            0.18, gt=0, description="Meters or radians between the scans that are matched"
        )
        submap_radius: float = Field(
            2.5, gt=0, description="Meters from its node within which a submap takes scans"
        )
        close_loops: bool = Field(True, description="Without this, drift is never taken out")
        min_correction: float = Field(
            0.08, ge=0, description="Meters that some pose must move for the map to be corrected"
        )

    options: Options

    def needs(self) -> Set[str]:
        return {"odometry", "depth|laser"}

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._last: Observation | None = None
        self._lost = False
        self._laser_time = 0.0 if context.body.laser else -math.inf

    def locate(self, observation: Observation) -> Estimate:
        if self._last is None:
            self._begin(observation.time, observation.odometry)
        else:
            self._advance(self._last, observation)
        self._last = observation
        before, seconds = self._tracker.filter.matched, observation.time - self._matched[0]
        if reading := self._read(observation):
            self._add(observation.time, *reading)
            motion = before.to(self._tracker.filter.pose)
            self._velocity = Pose(*(part / seconds for part in motion)) if seconds > 0 else Pose()
        status = self._tracker.kidnap.status
        if status == "restarted" and reading:
            self._begin(observation.time, self._pose())
            self._add(observation.time, *reading)
        moved = self._map.optimize()
        if moved:
            self._relink()
        corrections = self._corrections() if moved else {}
        node, pose = self._map.node, self._pose()
        return Estimate(
            pose=pose,
            covariance=self._covariance(pose),
            keyframe=(self._times[node], self._published[node]),
            corrections=corrections,
            status=status,
        )

    def _begin(self, time: float, pose: Pose) -> None:
        self._tracker, self._map = Tracker(), SubmapGraph(pose)
        #: The current node's pose in the tracker's frame, and how far the robot has got from it.
        self._anchor, self._furthest = Pose(), 0.0
        #: Each node's time, and its pose as last told to the mapper.
        self._times, self._published = [time], [pose]
        #: The time of each return to an older node, that node, and the pose in its frame.
        self._returns: deque[tuple[float, int, Pose]] = deque(maxlen=MAX_RETURNS)
        #: The motion per second between the last two scans.
        self._velocity = Pose()
        #: The last scan's time and its laser's mount.
        self._matched: tuple[float, Mount | None] = -math.inf, None

    def _advance(self, last: Observation, observation: Observation) -> None:
        """Move by odometry; or, while that says that it is lost, at the last velocity."""
        motion, covariance = last.odometry.to(observation.odometry), observation.odometry_covariance
        vague = covariance is not None and not covariance.trace() < LOST
        self._lost = vague or not math.isfinite(sum(motion))
        if self._lost:
            seconds = min(observation.time - last.time, MAX_INTERVAL)
            motion = Pose(*(seconds * part for part in self._velocity))
            covariance = FAILURE * (max(seconds, 0) / MAX_INTERVAL)
        self._tracker.filter.advance(motion, covariance)

    def _read(self, observation: Observation) -> tuple[Scan, FreeSpace] | None:
        """The observation's scan, if it has one and it is time to match."""
        body, tracker, time = self.context.body, self._tracker, observation.time
        laser, camera = observation.laser or body.laser, observation.camera or body.camera
        laser = None if observation.ranges is None else laser
        self._laser_time = time if laser else self._laser_time
        step, mount = tracker.filter.matched.to(tracker.filter.pose), laser.mount if laser else None
        due = max(math.hypot(step.x, step.y), abs(step.yaw)) >= self.options.keyframe_step
        due |= time - self._matched[0] >= MAX_INTERVAL or mount != self._matched[1]
        if not (due or tracker.rejected or self._lost):
            return None
        if laser and observation.ranges is not None:
            reading = from_laser(observation.ranges, laser, observation.velocity, body.radius)
        elif camera and observation.depth is not None and time > self._laser_time + LASER_TIMEOUT:
            reading = from_depth(observation.depth, camera)
        else:
            return None
        self._matched = time, mount
        return reading

    def _add(self, time: float, scan: Scan, free: FreeSpace) -> None:
        """Track by a scan and map it. Look for a loop halfway out of a submap, and on leaving."""
        motion = self._tracker.filter
        if (static := self._tracker.track(scan, free)) is None:
            return
        pose, radius = self._anchor.to(motion.pose), self.options.submap_radius
        distance = math.hypot(pose.x, pose.y)
        leaving = distance > radius
        if self.options.close_loops and (leaving or self._furthest <= radius / 2 < distance):
            self._map.close_loop()
        self._furthest = 0.0 if leaving else max(self._furthest, distance)
        if leaving:
            if self.options.close_loops:
                self._map.link()
            last, (drift, lost) = self._pose(), motion.take_drift()
            step = self._map.move_on(
                static, pose, transported(drift, -self._anchor.yaw), lost, radius
            )
            self._anchor = self._anchor.compose(step)
            pose = self._anchor.to(motion.pose)
            if self._map.node < len(self._times):
                self._returns.append((time, self._map.node, pose))
            else:
                self._times.append(time)
                self._published.append(last)
        self._map.insert(static, free, pose)
        if leaving:
            self._relink()

    def _relink(self) -> None:
        """Give the tracker the submaps around the current node."""
        self._tracker.local_map = ScanMatcher(self._map.local_map().moved(self._anchor))

    def _corrections(self) -> dict[float, Pose]:
        """New poses for all nodes and recent returns, if any node has moved far enough."""
        shifts = self._map.graph.poses - np.array(self._published)
        shifts[:, 2] = LEVER * np.sin(shifts[:, 2])
        if np.linalg.norm(shifts, axis=1).max() < self.options.min_correction:
            return {}
        poses = self._published = [Pose().compose(Pose(*p)) for p in self._map.graph.poses.tolist()]
        returns = {time: poses[node].compose(pose) for time, node, pose in self._returns}
        return dict(sorted((returns | dict(zip(self._times, poses, strict=True))).items()))

    def _pose(self) -> Pose:
        return self._published[self._map.node].compose(self._anchor.to(self._tracker.filter.pose))

    def _covariance(self, pose: Pose) -> Floats:
        node, motion = self._published[self._map.node], self._tracker.filter
        drift = transported(motion.drift + motion.unmatched, node.yaw - self._anchor.yaw)
        offset = pose.x - node.x, pose.y - node.y
        inherited = transported(self._map.relation.covariances[0], 0.0, *offset)
        return np.asarray(inherited + drift + MATCH_FLOOR)
