"""The occupancy and semantic mapper."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from dejanav import (
    Context,
    Estimate,
    Floats,
    Mapper,
    Observation,
    Percept,
    Pose,
    Steps,
    World,
    nearest_depths,
)
from dejanav.plugins.mapping.cells import Cells
from dejanav.plugins.mapping.instances import Instances, Sighting, sightings_of
from dejanav.plugins.mapping.sweep import Sweep, depth_sweep, laser_sweep

#: A robot that has moved less than this, in meters and radians, replaces its last kept frame.
SAME_SPOT = 0.15


@dataclass
class _Frame:
    """What one observation adds to the map, kept so that it can be added again elsewhere."""

    time: float
    pose: Pose
    collided: bool
    depth: Sweep | None = None
    ranges: Floats | None = None
    nearest: Floats | None = None
    sightings: list[Sighting] | None = None


class OccupancyMapper(Mapper):
    """Maps obstacles and objects from depth, a laser or both. The map grows, and unlearns."""

    class Options(Mapper.Options):
        resolution: float = Field(0.05, ge=0.02, le=0.25, description="A cell's side, in meters")
        sensor: Literal["any", "depth", "laser"] = Field("any", description="What to map from")

    options: Options

    def needs(self) -> Set[str]:
        return {"depth|laser" if self.options.sensor == "any" else self.options.sensor}

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._frames: list[_Frame] = []
        self._cells, self._instances = Cells(self.options.resolution), Instances()

    def update(
        self, observation: Observation, estimate: Estimate, percept: Percept | None
    ) -> World:
        if estimate.status == "doubtful":
            return World(grid=self._cells.view(), objects=self._instances.view())
        if estimate.status == "restarted":
            self.reset(self.context)
        if estimate.corrections:
            self._correct(estimate)
        frame = self._digest(observation, estimate.pose)
        self._keep(frame)
        self._add_cells(frame)
        perceived_at = None
        if percept is not None and percept.time >= self._frames[0].time:
            perceived_at = percept.time
            self._add_objects(self._attach(percept))
        objects = self._instances.view()
        return World(grid=self._cells.view(), objects=objects, perceived_at=perceived_at)

    def _digest(self, observation: Observation, pose: Pose) -> _Frame:
        body, sensor = self.context.body, self.options.sensor
        frame = _Frame(observation.time, pose, observation.collided)
        if observation.depth is not None and body.camera:
            if observation.depth.shape != (body.camera.height, body.camera.width):
                raise ValueError(f"a depth image of {observation.depth.shape} is not the camera's")
            frame.nearest = nearest_depths(observation.depth, body.camera)
            if sensor != "laser":
                frame.depth = depth_sweep(observation.depth, body.camera, body)
        if observation.ranges is not None and body.laser and sensor != "depth":
            frame.ranges = observation.ranges.copy()
        return frame

    def _keep(self, frame: _Frame) -> None:
        if len(self._frames) >= 2:
            before, last = self._frames[-2:]
            if not last.collided and max(map(abs, before.pose.to(last.pose))) < SAME_SPOT:
                self._frames.pop()
        self._frames.append(frame)

    def _attach(self, percept: Percept) -> _Frame:
        """The frame that a percept belongs to, which now holds its sightings."""
        frame = next(frame for frame in reversed(self._frames) if frame.time <= percept.time)
        camera = self.context.body.camera
        eye = (camera.mount.x, camera.mount.y) if camera else (0.0, 0.0)
        frame.sightings = [
            part for found in percept.detections for part in sightings_of(found, eye)
        ]
        return frame

    def _add_cells(self, frame: _Frame) -> None:
        body = self.context.body
        if frame.ranges is not None and body.laser:
            sweep = laser_sweep(frame.ranges, body.laser)
            self._cells.add_sweep(frame.pose, sweep, body, spare_others=bool(frame.depth))
        if frame.depth:
            self._cells.add_sweep(frame.pose, frame.depth, body)
        self._cells.add_footprint(frame.pose, body)
        if frame.collided:
            stride = body.drive.forward if isinstance(body.drive, Steps) else 0.05
            self._cells.add_bump(frame.pose, body, stride)

    def _add_objects(self, frame: _Frame) -> None:
        if frame.sightings is None:
            return
        self._instances.add(frame.pose, frame.time, frame.sightings)
        if frame.nearest is not None and (camera := self.context.body.camera):
            self._instances.unlearn(frame.pose, frame.time, frame.nearest, camera)

    def _correct(self, estimate: Estimate) -> None:
        """Move the kept frames, and build the map again from them."""
        poses = estimate.corrected({frame.time: frame.pose for frame in self._frames})
        self._cells, self._instances = Cells(self.options.resolution), Instances()
        for frame in self._frames:
            frame.pose = poses[frame.time]
            self._add_cells(frame)
            self._add_objects(frame)
