"""What a robot senses in one step, and what perception and localization make of it."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.actions import Velocity
from dejanav.core.types.appearance import Embedding, Keypoints
from dejanav.core.types.arrays import Floats, Record, shaped
from dejanav.core.types.body import Camera, Laser, Mount

#: Over x, y and yaw.
Covariance = Annotated[Floats, shaped(np.float64, 3, 3)]


class Labels(Record):
    """A simulator's category image: indexes into `names`, which lists only what is in view."""

    image: Annotated[NDArray[np.uint16], shaped(np.uint16, None, None)]
    names: tuple[str, ...]


class Signal(Record):
    """The reading of a further sensor, such as microphones: a row of samples for each channel."""

    samples: Annotated[Floats, shaped(np.float32, None, None)]
    rate: float = Field(gt=0, description="Samples per second")
    mounts: tuple[Mount, ...] = Field((), description="Where each channel is picked up")


class Observation(Record):
    """One step's sensor data. A sensor that the body lacks is None.

    `depth` (along the optical axis) and `ranges` are in meters. As in REP 117, +inf means nothing
    within range; NaN, zero and any other value out of range mean no information. `time` and
    `odometry` are those of the laser's first beam. Sensors may take turns, each at its own rate.

    `camera` and `laser` describe this reading, where it differs from the body's description: a
    camera that moves or has been calibrated, or one of several lasers. Read a sensor's geometry
    as ``observation.camera or body.camera``.

    `color` may have any size. It shows the same view as `depth`, unless `color_camera` says
    otherwise. `registered_color` gives the color of each depth pixel.
    """

    time: float = Field(description="Seconds since the episode began")
    odometry: Pose = Field(description="Starts at zero in every episode")
    collided: bool = Field(False, description="The last motion was blocked")
    operated: bool | None = Field(None, description="After an `Operate`: whether it worked")
    color: Annotated[NDArray[np.uint8], shaped(np.uint8, None, None, 3)] | None = None
    depth: Annotated[Floats, shaped(np.float32, None, None)] | None = None
    labels: Labels | None = None
    ranges: Annotated[Floats, shaped(np.float32, None)] | None = None
    signals: Mapping[str, Signal] = Field(
        default_factory=dict, description="Further sensors, by the names that the environment gives"
    )
    velocity: Velocity | None = Field(None, description="The base's, measured during the sweep")
    odometry_covariance: Covariance | None = Field(
        None,
        description="Of the motion since the last observation, in the body's frame, if the base "
        "declares it. A huge one says that odometry was lost",
    )
    camera: Camera | None = None
    color_camera: Camera | None = None
    laser: Laser | None = None


class Detection(Record):
    """Something a detector believes it saw, as surface points in the body's frame."""

    category: str
    score: float = Field(ge=0, le=1, description="The chance that it is right")
    points: Annotated[Floats, shaped(np.float64, None, 3)]
    alternatives: Mapping[str, float] = Field(
        default_factory=dict, description="The chances of other categories"
    )
    embedding: Embedding | None = None
    colors: Mapping[str, float] = Field(
        default_factory=dict, description="The share of its pixels by color name"
    )


class Percept(Record):
    """All detections in the frame taken at `time`, which for a slow detector is in the past."""

    time: float
    detections: tuple[Detection, ...] = ()
    miss_rate: float = Field(
        0.0, ge=0, le=1, description="The chance of overlooking an object in plain view"
    )
    people: bool = Field(False, description="Somebody is in the frame, however far away")
    place: Embedding | None = Field(None, description="What the whole frame looks like")
    keypoints: Keypoints | None = Field(None, description="The local features that go with `place`")


class Estimate(Record):
    """The robot's pose in the map frame, whose origin is where the episode began.

    After a loop closure, `corrections` gives new poses for earlier observations, by their time.
    An observation that is not listed moves rigidly with the latest listed one before it.
    A localization that keeps only some keyframes names in `keyframe` the one that this pose is
    tied to, by its time and present pose, and lists that time in all later corrections.

    While the sensors contradict the map, `status` is "doubtful": the agent turns on the spot, and
    nothing is mapped. It is "restarted" for one step if the robot was carried off: earlier poses
    then say nothing about this one, and the map begins anew.
    """

    pose: Pose
    covariance: Covariance | None = Field(None, description="Of the pose, in the map frame")
    keyframe: tuple[float, Pose] | None = None
    corrections: Mapping[float, Pose] = Field(default_factory=dict)
    status: Literal["tracking", "doubtful", "restarted"] = "tracking"

    def corrected(self, poses: Mapping[float, Pose]) -> dict[float, Pose]:
        """Earlier poses, given in order of their time, after this estimate's corrections."""
        shift, moved = Pose(), {}
        for time, pose in poses.items():
            if time in self.corrections:
                shift = self.corrections[time].compose(pose.inverse())
            moved[time] = shift.compose(pose)
        return moved
