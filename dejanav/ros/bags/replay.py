"""Runs localization, mapping and memory over a bag, or a folder of posed RGB-D frames."""

import json
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dejanav.core.config.loader import Overrides, compose
from dejanav.core.errors import InputError
from dejanav.core.files import require_unused, write_text
from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.map_files import write_map
from dejanav.core.pipeline import Pipeline, Robot
from dejanav.core.session import Session
from dejanav.core.stores import Location
from dejanav.core.types.goals import ExploreGoal
from dejanav.core.types.observation import Estimate
from dejanav.core.types.world import World
from dejanav.ros.bags.frame_folders import FrameFolder
from dejanav.ros.bags.reader import Bag
from dejanav.ros.bags.recording import Recording
from dejanav.ros.bags.sensors import Topics
from dejanav.ros.bags.walk import Walk
from dejanav.ros.msgs.readings import Reading
from dejanav.viz.recording import recording as record_to

#: Memory is saved after this many readings: about three minutes of a laser.
CHECKPOINT_READINGS = 2000


def replay(
    bag: str | Path,
    out: str | Path,
    *,
    store: str | Location | None = None,
    building: str | None = None,
    pipeline: str | Path = "replay",
    overrides: Overrides = (),
    topics: Topics | None = None,
    depth_scale: float | None = None,
    height: float | None = None,
    record: bool = False,
    viewer: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """Write ``trajectory.tum``, ``map.yaml`` with its image, and the returned ``summary.json``.

    They are in the frame of the stored model that was recognized, or else of the first pose.
    For a folder of frames, `depth_scale` is the units in a meter, and `height` the first one's.
    """
    out = Path(out)
    require_unused(out)
    recording = _open(Path(bag), topics or Topics(), depth_scale, height)
    robot = Robot(recording.body, {*recording.sensors, "odometry", recording.body.drive.kind})
    document = compose(pipeline, overrides)
    with Pipeline(document, Path(pipeline).stem, robot=robot) as stages:
        if stages.mapping is None or (store and stages.memory is None):
            raise InputError(f"{pipeline}: replay needs 'mapping', and for --memory also 'memory'")
        store = store or (out / "memory" if stages.memory else None)
        if stages.memory:  # An old recording is no news to the robots that are running.
            stages.memory.realtime = False
        began, trajectory, relocalized_at, done = time.perf_counter(), _Trajectory(), None, 0
        film = record_to(out / "replay.rrd" if record else None, viewer, Path(bag).name)
        visit = partial(Session, building=building, checkpoint_seconds=math.inf)
        with film as record_step, visit(stages, ExploreGoal(), store) as agent:
            for step, (observation, readings) in enumerate(recording.observations()):
                situation, recollection = agent.sense(observation), agent.recollection
                record_step(agent)
                trajectory.add(observation.time, agent.estimate, readings[0])
                if not recollection or recollection.model is None:
                    relocalized_at = None
                elif relocalized_at is None:
                    relocalized_at = step
                if step % CHECKPOINT_READINGS == CHECKPOINT_READINGS - 1:
                    agent.checkpoint()
                if progress:
                    progress(done := done + len(readings), recording.count)
            frame = Pose()
            if recollection and recollection.pose:
                frame = recollection.pose.compose(situation.pose.inverse())
            out.mkdir(parents=True, exist_ok=True)
            poses = trajectory.poses(frame)
            write_text(out / "trajectory.tum", "".join(_tum_line(*pose) for pose in poses))
            _write_map(situation.world, frame, out / "map.yaml")
            stages.mapping.reset(agent.context)  # Its submaps make room for storing the visit.
    summary = {
        "readings": step + 1,
        "sensors": sorted(recording.sensors),
        "model": agent.model,
        "recognized": recollection and recollection.model,
        "relocalized_at": relocalized_at,
        "recorded_seconds": poses[-1][0] - poses[0][0],
        "replay_seconds": time.perf_counter() - began,
        "topics": {
            topic: {"messages": status.received, "skipped": status.skipped, "cause": status.fault}
            for topic, status in sorted(recording.topics.items())
        },
    }
    write_text(out / "summary.json", json.dumps(summary, indent=2) + "\n")
    return summary


def _open(
    path: Path, topics: Topics, depth_scale: float | None, height: float | None
) -> Recording | Walk:
    if FrameFolder.holds_frames(path):
        if any(vars(topics).values()):
            raise InputError(
                f"{path}: is a folder of frames, which has no topics or mount to choose"
            )
        return Walk(FrameFolder(path, depth_scale), height)
    if depth_scale or height:
        raise InputError(f"{path}: --depth-scale and --height are for a folder of frames")
    return Recording(Bag(path), topics)


def _write_map(world: World, frame: Pose, path: Path) -> None:
    """The map has had its last reading, so it is made static in place: a copy may be large."""
    grid = world.grid
    grid.evidence[tuple(grid.cells(world.transient).T)] = -1
    grid = grid.part(np.reshape(grid.seen, (2, 2)))
    write_map(grid if frame == Pose() else grid.moved(frame, grid.resolution), path)


class _Trajectory:
    """The pose at each stamp, tied to a keyframe so that it follows loop closures."""

    def __init__(self) -> None:
        self._keyframes: dict[float, Pose] = {}
        self._stamps: dict[float, tuple[float, Pose]] = {}

    def add(self, time: float, estimate: Estimate, reading: Reading) -> None:
        if estimate.corrections:
            self._keyframes = estimate.corrected(dict(sorted(self._keyframes.items())))
        key, keyframe = estimate.keyframe or (time, estimate.pose)
        pose = estimate.pose.compose(reading.odometry.pose.to(reading.stamp_pose))
        self._keyframes[key] = keyframe
        self._stamps[round(reading.stamp, 6)] = key, keyframe.to(pose)

    def poses(self, frame: Pose) -> list[tuple[float, Pose]]:
        return [
            (stamp, frame.compose(self._keyframes[key]).compose(offset))
            for stamp, (key, offset) in sorted(self._stamps.items())
        ]


def _tum_line(stamp: float, pose: Pose) -> str:
    z, w = math.sin(pose.yaw / 2), math.cos(pose.yaw / 2)
    return f"{stamp:.6f} {pose.x:.4f} {pose.y:.4f} 0 0 0 {z:.6f} {w:.6f}\n"
