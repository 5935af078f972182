"""A bag's laser and RGB-D messages, as a body and a stream of observations."""

import io
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from dejanav.bags.frames import Frames, frame_name, stamp_of
from dejanav.bags.reader import Bag
from dejanav.core.arrays import Floats
from dejanav.core.body import Body, Camera, Laser, Mount, Velocities
from dejanav.core.errors import explain
from dejanav.core.geometry import Pose
from dejanav.core.observation import Observation

log = logging.getLogger(__name__)

#: Images are thinned to about this width, and joined with readings at most this far off in time.
WIDTH, MAX_SKEW = 160, 0.05
#: A base frame may be at the height of its sensor; the sensor is then taken to be this high.
LASER_LEVEL = 0.2
_DEPTH = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}
_COLOR = {"rgb8": [0, 1, 2], "bgr8": [2, 1, 0], "rgba8": [0, 1, 2], "bgra8": [2, 1, 0]}
#: The axes forward, left and up, in an optical frame.
_FROM_OPTICAL = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


@dataclass(frozen=True)
class Topics:
    """The topics to read, where the bag has several; and a mount to use where it has no TF."""

    scan: str | None = None
    depth: str | None = None
    color: str | None = None
    camera_info: str | None = None
    odom: str | None = None
    mount: Mount | None = None


class Recording:
    """The laser paces the observations if there is one, and else the depth camera does."""

    def __init__(self, bag: Bag, topics: Topics) -> None:
        self._bag, self._topics = bag, topics
        images = {topic: bag.first(topic).encoding for topic in bag.topics_of("Image")}
        depths = [topic for topic, encoding in images.items() if encoding in _DEPTH]
        colors = [topic for topic, encoding in images.items() if encoding in _COLOR]
        colors = colors or [t for t in bag.topics_of("CompressedImage") if "depth" not in t.lower()]
        self._scan = self._depth = self._color = None
        if topics.scan or not topics.depth:
            self._scan = bag.choose(bag.topics_of("LaserScan"), topics.scan, "scan")
        if topics.depth or not self._scan:
            self._depth = bag.choose(depths, topics.depth, "depth")
        if self._depth and (topics.color or len(colors) == 1):
            self._color = bag.choose(colors, topics.color, "color")
        if not (pace := self._scan or self._depth):
            raise bag.error("has no LaserScan topic and no depth image (16UC1 or 32FC1)")
        self._pace, self._frames = pace, Frames(bag, topics.odom)
        self.count = bag.counts[pace]
        #: The header stamp of each observation so far.
        self.stamps: list[float] = []
        try:
            laser = self._laser(bag.first(self._scan)) if self._scan else None
            camera = self._camera(self._depth) if self._depth else None
        except ValidationError as error:
            raise bag.error(f"describes a sensor that cannot be used: {explain(error)}") from error
        self.body = Body(camera=camera, laser=laser, drive=Velocities())
        named = {"laser": self._scan, "depth": self._depth, "color": self._color}
        self.sensors = {name for name, topic in named.items() if topic}

    def observations(self) -> Iterator[Observation]:
        """Each reading that odometry covers, in order of time."""
        origin: Pose | None = None
        latest: dict[str, Any] = {}
        used = filter(None, [self._scan, self._depth, self._color])
        for topic, message in self._bag.messages(*used):
            latest[topic], stamp = message, stamp_of(message)
            pose = self._frames.odometry(stamp) if topic == self._pace else None
            if pose is None or (self.stamps and stamp <= self.stamps[-1]):
                continue
            origin = origin or pose
            self.stamps.append(stamp)
            fresh = {t: m for t, m in latest.items() if abs(stamp_of(m) - stamp) <= MAX_SKEW}
            try:
                readings = self._readings(fresh)
            except (ValueError, OSError, KeyError) as error:
                raise self._bag.error(f"a message at {stamp:.3f} is malformed: {error}") from error
            yield Observation(time=stamp - self.stamps[0], odometry=origin.to(pose), **readings)
        if not self.stamps:
            raise self._bag.error(f"the stamps of {self._pace} and of odometry do not overlap")
        if skipped := self.count - len(self.stamps):
            log.warning(
                "skipped %d messages of %s: no odometry, or out of order", skipped, self._pace
            )

    def _mount(self, frame: str, axes: Floats) -> tuple[Floats, Floats]:
        """A sensor's position, and its axes forward, left and up, in the base's frame."""
        if given := self._topics.mount:
            return np.array([given.x, given.y, given.z]), given.rotation()
        matrix = self._frames.mount(frame) if frame else np.eye(4)
        if matrix is None:
            raise self._bag.error(
                f"TF does not say where '{frame_name(frame)}' is on '{self._frames.base}'; "
                "give it with --mount X,Y,Z,ROLL,PITCH,YAW"
            )
        return matrix[:3, 3], matrix[:3, :3] @ axes

    def _laser(self, scan: Any) -> Laser:
        (x, y, z), axes = self._mount(scan.header.frame_id, np.eye(3))
        if abs(axes[2, 2]) < 0.98:
            raise self._bag.error(f"the laser of {self._scan} is not level")
        sense = math.copysign(1, axes[2, 2])
        first, step = sense * scan.angle_min, sense * scan.angle_increment
        self._reversed = step < 0
        return Laser(
            beams=len(scan.ranges),
            first_angle=first + min(step, 0) * (len(scan.ranges) - 1),
            spacing=abs(step),
            min_range=scan.range_min,
            max_range=min(scan.range_max, 25.0),
            mount=Mount(
                x=x, y=y, z=z if z > 0.05 else LASER_LEVEL, yaw=math.atan2(axes[1, 0], axes[0, 0])
            ),
        )

    def _camera(self, topic: str) -> Camera:
        bag, image = self._bag, self._bag.first(topic)
        infos = bag.topics_of("CameraInfo")
        siblings = [info for info in infos if info.rpartition("/")[0] == topic.rpartition("/")[0]]
        given = self._topics.camera_info
        if not (found := bag.choose(infos if given else siblings or infos, given, "camera-info")):
            raise bag.error(f"has no CameraInfo topic for {topic}")
        info = bag.first(found)
        fx, _, cx, _, fy, cy, *_ = info.k if hasattr(info, "k") else info.K
        if not (fx > 0 and fy > 0) or (info.width, info.height) != (image.width, image.height):
            raise bag.error(f"{found} is not calibrated, or is for images of another size")
        # Rows are picked so that the thinned image has square pixels.
        skip = max(image.width // WIDTH, 1)
        columns = np.arange(0, image.width, skip)
        rows = np.rint(np.arange(0, image.height - 0.5, skip * fy / fx)).astype(int)
        self._pixels, self._size = np.ix_(rows, columns), (image.height, image.width)
        (x, y, z), axes = self._mount(image.header.frame_id, _FROM_OPTICAL)
        if z <= 0 or axes[2, 2] < 0.5:
            raise bag.error(
                f"by TF, the camera '{image.header.frame_id}' is not upright above the floor; "
                "give its pose with --mount X,Y,Z,ROLL,PITCH,YAW"
            )
        roll, pitch, yaw = Rotation.from_matrix(axes).as_euler("xyz")
        return Camera(
            width=len(columns),
            height=len(rows),
            fov=2 * math.atan(len(columns) * skip / 2 / fx),
            center=(cx / skip, cy / skip * fx / fy),
            mount=Mount(x=x, y=y, z=z, roll=roll, pitch=pitch, yaw=yaw),
        )

    def _readings(self, messages: dict[str, Any]) -> dict[str, Any]:
        readings: dict[str, Any] = {}
        if self._scan in messages and self.body.laser:
            ranges = np.array(messages[self._scan].ranges, dtype=np.float32)
            beams = self.body.laser.beams
            if len(ranges) != beams:  # Some spinning lasers vary their count from turn to turn.
                ranges = ranges[np.rint(np.linspace(0, len(ranges) - 1, beams)).astype(int)]
            readings["ranges"] = ranges[::-1].copy() if self._reversed else ranges
        if self._depth in messages and self.body.camera:
            kind, scale = _DEPTH[messages[self._depth].encoding]
            depth = (_pixels(messages[self._depth], kind, 1)[self._pixels] * scale)[..., 0]
            far = (depth > self.body.camera.max_depth) & (depth < 50)
            readings["depth"] = np.where(far, np.inf, depth).astype(np.float32)
        if (
            self._color in messages
            and (color := _color(messages[self._color])).shape[:2] == self._size
        ):
            readings["color"] = color[self._pixels]
        return readings


def _pixels(image: Any, kind: str, channels: int) -> NDArray[Any]:
    dtype = np.dtype((">" if image.is_bigendian else "<") + kind)
    rows = np.asarray(image.data).reshape(image.height, image.step)
    packed = np.ascontiguousarray(rows[:, : image.width * channels * dtype.itemsize])
    return packed.view(dtype).reshape(image.height, image.width, channels)


def _color(image: Any) -> NDArray[np.uint8]:
    if not hasattr(image, "encoding"):
        return np.asarray(
            Image.open(io.BytesIO(image.data), formats=["JPEG", "PNG"]).convert("RGB")
        )
    return _pixels(image, "u1", len(image.encoding) - 1)[..., _COLOR[image.encoding]]
