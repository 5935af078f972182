"""Where the robot was by odometry, and where its sensors sit, from a bag's messages."""

from typing import Any

import networkx as nx
import numpy as np
from scipy.spatial.transform import Rotation

from dejanav.bags.reader import Bag
from dejanav.core.arrays import Floats
from dejanav.core.geometry import Pose, wrap

#: Odometry this many seconds away from a reading still counts for it.
MAX_GAP = 0.5


def stamp_of(message: Any) -> float:
    """A message's header stamp, in seconds."""
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


def frame_name(name: str) -> str:
    """A frame's name without ROS 1's leading slash."""
    return name.lstrip("/")


def _matrix(position: Any, turn: Any) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    matrix[:3, 3] = position.x, position.y, position.z
    return matrix


def _planar(time: float, position: Any, q: Any) -> tuple[float, float, float, float]:
    yaw = np.arctan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
    return time, position.x, position.y, float(yaw)


class Frames:
    """Odometry comes from its topic or, where there is none, from TF's ``odom`` frame."""

    def __init__(self, bag: Bag, odom: str | None) -> None:
        self._tree = nx.DiGraph()
        samples, self.base = [], "base_link"
        topic = bag.choose(bag.topics_of("Odometry"), odom, "odom")
        transforms = bag.topics_of("TFMessage", "tfMessage")
        for source, message in bag.messages(*transforms, *filter(None, [topic])):
            if source == topic:
                self.base = frame_name(message.child_frame_id) or self.base
                pose = message.pose.pose
                samples.append(_planar(stamp_of(message), pose.position, pose.orientation))
                continue
            for link in message.transforms:
                parent, child = frame_name(link.header.frame_id), frame_name(link.child_frame_id)
                shift, turn = link.transform.translation, link.transform.rotation
                if parent.rpartition("/")[2] in ("odom", "odom_combined"):
                    if topic is None:
                        self.base = child
                        samples.append(_planar(stamp_of(link), shift, turn))
                elif not self._tree.has_edge(parent, child):
                    try:
                        matrix = _matrix(shift, turn)
                    except ValueError as error:
                        raise bag.error(
                            f"the transform to '{child}' is invalid: {error}"
                        ) from error
                    self._tree.add_edge(parent, child, matrix=matrix)
                    self._tree.add_edge(child, parent, matrix=np.linalg.inv(matrix))
        track = np.array(sorted(samples)).reshape(-1, 4)
        self._track = track[np.isfinite(track).all(axis=1)]
        if not len(self._track):
            raise bag.error("has no odometry: no Odometry topic, and no 'odom' frame in TF")
        self._track[:, 3] = np.unwrap(self._track[:, 3])

    def mount(self, frame: str) -> Floats | None:
        """The 4×4 pose of a frame in the base's, or None if TF does not connect them."""
        frame, matrix = frame_name(frame), np.eye(4)
        if frame == self.base:
            return matrix
        try:
            path = nx.shortest_path(self._tree, self.base, frame)
        except (nx.NodeNotFound, nx.NetworkXNoPath):
            return None
        for link in nx.utils.pairwise(path):
            matrix = matrix @ self._tree.edges[link]["matrix"]
        return matrix

    def odometry(self, time: float) -> Pose | None:
        """The interpolated pose, or None before or after the odometry's span."""
        times = self._track[:, 0]
        if not times[0] - MAX_GAP <= time <= times[-1] + MAX_GAP:
            return None
        around = int(np.searchsorted(times, time))
        near = self._track[max(around - 1, 0) : around + 1]
        x, y, yaw = (float(np.interp(time, near[:, 0], near[:, k])) for k in (1, 2, 3))
        return Pose(x, y, wrap(yaw))
