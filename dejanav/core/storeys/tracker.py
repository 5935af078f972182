"""Which storey the robot is on, and how it gets to the next."""

from dataclasses import dataclass, field

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.sensors.mount_calibration import MountError
from dejanav.core.stages import Parked, Stages
from dejanav.core.storeys.cliff_guard import CliffGuard, motion_since
from dejanav.core.storeys.climb import Climb
from dejanav.core.storeys.elevation import ElevationMap
from dejanav.core.storeys.passages import Passages
from dejanav.core.storeys.terrain import BEYOND_STEP, LEVEL, Terrain
from dejanav.core.types.actions import Action, Move
from dejanav.core.types.annotations import Zone
from dejanav.core.types.layers import GridLayer
from dejanav.core.types.observation import Estimate, Observation
from dejanav.core.types.storeys import STOREY_HEIGHT, Passage, Ride, same_level
from dejanav.core.types.world import Situation, World

#: Level ground of this many square meters is a storey, as it is larger than a landing.
STOREY_AREA = 5.0
#: A smaller hall is one too, at a known storey's height or this many meters from the last.
HALL_AREA, MIN_STOREY_HEIGHT = 1.5, 2.3
#: Stairs are sought after this many meters plus radians, and at each look down.
SURVEY_INTERVAL = 0.9
#: The error of a pose that was carried to another storey and back.
RETURN_COVARIANCE = np.diag([0.2, 0.2, 0.1]) ** 2
#: Seconds after which an unanswered request for a ride counts as refused.
RIDE_TIMEOUT = 120.0


@dataclass
class _Storey:
    number: int
    elevation: float
    passages: Passages = field(default_factory=Passages)
    #: Its map, and the robot's pose with the odometry that localization was given for it.
    world: World | None = None
    pose: Pose = field(default_factory=Pose)
    odometry: Pose = field(default_factory=Pose)
    #: Its plugins, while the robot is elsewhere.
    parked: Parked | None = None


class StoreyTracker:
    """Each storey has its own localization, map, exploration and navigation.

    On stairs, fresh ones stand in, and the elevation map is walked by. The pose is handed on at
    each change, so that all storeys share one frame.
    """

    def __init__(self, stages: Stages) -> None:
        self._stages, self._body = stages, stages.context.body
        self._mount_error = MountError()
        self._guard = CliffGuard(self._body)
        #: Takes the base's odometry to what the present localization is given.
        self._frame = self._pose = self._odometry = Pose()
        #: The ride that is asked for, and since when; and one that has just been given.
        self.request: Ride | None = None
        self._asked_at = 0.0
        self._ridden: Ride | None = None
        self._restart()

    def _restart(self) -> None:
        self._here = _Storey(0, 0.0)
        self._storeys = [self._here]
        climbs = self._body.max_step and self._stages.navigates
        self._ground = ElevationMap(self._body) if climbs else None
        self._climb: Climb | None = None
        self._surveyed_at: Pose | None = None
        self._first_steps: tuple[Zone, ...] = ()

    @property
    def between(self) -> bool:
        """Whether the robot is on no storey: it is on stairs, or waits for a ride."""
        return self._on_stairs or self.request is not None

    @property
    def _on_stairs(self) -> bool:
        return self._climb is not None and self._climb.begun

    @property
    def others(self) -> tuple[World, ...]:
        """The other storeys of this visit, as they were left."""
        return tuple(s.world for s in self._storeys if s is not self._here and s.world)

    @property
    def keep_out(self) -> tuple[Zone, ...]:
        """The first steps of the flights nearby, unless the robot is to take one."""
        return () if self._climb else self._first_steps

    def locate(self, observation: Observation) -> tuple[Observation, Estimate]:
        """Localize. The observation comes back with its camera as high as it is over the floor."""
        if self.request and observation.time < self._asked_at + RIDE_TIMEOUT:
            return observation, Estimate(pose=self._pose)
        observation, self.request = self._guard.sense(observation), None
        motion, self._odometry = self._odometry.to(observation.odometry), observation.odometry
        expected, returning = self._pose.compose(motion), False
        if self._ridden:
            returning = self._end_ride(self._ridden, expected)
        elif self._ground and not self._on_stairs and self._off_floor(self._ground):
            self._leave_floor(self._ground, expected)
        estimate = self._localize(observation, returning)
        if self._on_stairs and estimate.status != "tracking":
            self._hand_over(expected)
            estimate = self._localize(observation)
        if estimate.status == "restarted":
            self._restart()
        self._pose = estimate.pose
        if self._ground:
            if estimate.corrections:
                self._ground.move(estimate.pose.compose(expected.inverse()))
                self._surveyed_at = None
            observation, estimate = self._walk(self._ground, observation, estimate)
        if not self._on_stairs:
            self._here.passages.correct(estimate)
            self._here.pose, self._here.odometry = self._pose, self._frame.compose(self._odometry)
        return observation, estimate

    def marked(self, world: World) -> World:
        """The mapper's world, with the storey's number, elevation and passages."""
        here, passages = self._here, self._here.passages.found
        if passages or here.number:
            world = world.replace(storey=here.number, elevation=here.elevation, passages=passages)
        here.world = world
        return world

    def take(self, way: Passage | Ride, time: float) -> None:
        """Begin to climb stairs, or ask for a ride."""
        if isinstance(way, Ride):
            self.request, self._asked_at = way, time
        elif self._ground:
            self._climb = Climb(way, self._body)
            self._guard.look_down(self._pose)

    def answer(self, granted: bool) -> None:
        """End the wait for a ride."""
        self._ridden, self.request = self.request if granted else self._ridden, None

    def act(self, situation: Situation) -> Action | None:
        """The action, if the robot is busy with a ride, its camera or stairs."""
        if self.request:
            return Move.WAIT
        if self._ground is None:
            return None
        if look := self._guard.aim(climbing=self._climb is not None):
            return look
        return self._climbing(self._climb, self._ground, situation) if self._climb else None

    def guarded(self, action: Action) -> Action:
        """The action, or else a look down or a halt if it may lead over an edge."""
        if self._ground is None:
            return action
        climbing = self._climb is not None
        return self._guard.guarded(action, self._pose, self._ground.terrain, climbing)

    def _localize(self, observation: Observation, returning: bool = False) -> Estimate:
        if self._frame != Pose():
            odometry = self._frame.compose(observation.odometry)
            observation = observation.model_copy(update={"odometry": odometry})
        if self._on_stairs and observation.ranges is not None:  # Each scan meets another riser.
            observation = observation.model_copy(update={"ranges": None})
        if returning:
            observation = observation.model_copy(update={"odometry_covariance": RETURN_COVARIANCE})
        return self._stages.locate(observation)

    def _walk(
        self, ground: ElevationMap, observation: Observation, estimate: Estimate
    ) -> tuple[Observation, Estimate]:
        """Map the ground. On stairs, see whether they have ended; on a floor, look for some."""
        camera, pose = observation.camera, estimate.pose
        if observation.depth is None or camera is None or estimate.status == "doubtful":
            return observation, estimate
        error = self._stages.preprocess.calibration.error
        if MountError(*np.subtract(error, self._mount_error)).significant:
            self._mount_error = error
            ground.clear()  # It was mapped askew.
        ground.add(observation.depth, camera, pose, climbing=self._climb is not None)
        if climb := self._climb:
            climb.follow(pose, ground.z)
            if (
                climb.begun
                and climb.under_way
                and (rise := self._storey_reached(climb, ground.terrain)) is not None
            ):
                ground.level(rise)
                estimate = self._localize(observation, self._end_climb(climb, rise))
                self._pose = estimate.pose
        due = self._guard.looks or motion_since(self._surveyed_at, pose) > SURVEY_INTERVAL
        if due and not self._on_stairs:
            self._surveyed_at, terrain = pose, ground.terrain
            for passage in terrain.passages():
                self._here.passages.add(passage)
            self._first_steps = terrain.first_steps()
            self._stages.context.layers["elevation"] = GridLayer(
                values=terrain.height,
                origin=terrain.frame.origin,
                resolution=terrain.frame.resolution,
            )
        self._stages.preprocess.calibrating = not (ground.z or self._climb)
        if ground.z and not self._on_stairs:
            mount = camera.mount.model_copy(update={"z": camera.mount.z + ground.z})
            camera = camera.model_copy(update={"mount": mount})
            observation = observation.model_copy(update={"camera": camera})
        return observation, estimate

    def _off_floor(self, ground: ElevationMap) -> bool:
        begun = self._climb is not None and ground.z * np.sign(self._climb.passage.rise) > 2 * LEVEL
        return begun or abs(ground.z) > self._body.max_step + BEYOND_STEP

    def _storey_reached(self, climb: Climb, terrain: Terrain) -> float | None:
        """The rise to the ground under the robot, if that is a storey's floor."""
        rise, level = terrain.level_around(self._pose)
        on_it = abs(terrain.under(self._pose) - rise) < LEVEL
        area = on_it * np.count_nonzero(level) * terrain.frame.resolution**2
        likely = self._known(rise) or abs(rise) >= MIN_STOREY_HEIGHT
        reached = climb.stranded or area >= (HALL_AREA if likely else STOREY_AREA)
        return rise if reached else None

    def _climbing(self, climb: Climb, ground: ElevationMap, situation: Situation) -> Action | None:
        terrain, pose = ground.terrain, self._pose
        target = climb.choose(terrain, pose, situation.observation.time)
        if target is None and not self._on_stairs:
            self._climb = None
        elif target is None:
            climb.turn_back()
        else:
            view = situation.model_copy(update={"world": World(grid=terrain.grid), "live": None})
            if motion := self._stages.escape(view, target):
                return motion
            if not self._guard.look_down(pose):
                climb.finished(target)
        return self._guard.aim(climbing=self._climb is not None) or Move.WAIT

    def _leave_floor(self, ground: ElevationMap, pose: Pose) -> None:
        if self._climb is None:  # Somebody else is driving.
            way = Passage(path=np.array([pose[:2]]), rise=np.sign(ground.z) * STOREY_HEIGHT)
            self._climb = Climb(way, self._body)
        self._climb.begin(pose)
        self._here.parked = self._stages.park()
        self._hand_over(pose)

    def _end_climb(self, climb: Climb, rise: float) -> bool:
        self._climb = None
        return self._arrive(climb.taken(rise), self._pose)

    def _end_ride(self, ride: Ride, pose: Pose) -> bool:
        self._ridden, self._here.parked = None, self._stages.park()
        self._ground = self._ground and ElevationMap(self._body)
        if ride.kind == "carry":  # It may be put down anywhere, so no earlier map can be resumed.
            for storey in self._storeys:
                storey.parked = None
        rise = ride.storeys * STOREY_HEIGHT
        way = Passage(kind=ride.kind, path=np.array([pose[:2]]), rise=rise, taken=True)
        return self._arrive(way, pose)

    def _arrive(self, way: Passage, pose: Pose) -> bool:
        """Change to the storey at the far end. Returns whether its map is resumed."""
        left, known = self._here, self._known(way.rise)
        if known and known.parked:
            self._here = known
        else:
            elevation = known.elevation if known else left.elevation + way.rise
            self._here = _Storey(len(self._storeys), elevation)
            self._storeys.append(self._here)
        here, self._surveyed_at = self._here, None
        if here is not left:
            way = way.model_copy(update={"rise": here.elevation - left.elevation})
            left.passages.add(way.model_copy(update={"to": here.number}))
            here.passages.add(way.reversed(left.number))
            left.world = left.world and left.world.replace(passages=left.passages.found)
        if here.parked is None:
            self._hand_over(pose)
            return False
        self._stages.resume(here.parked)
        self._frame = here.odometry.compose(here.pose.to(pose)).compose(self._odometry.inverse())
        return True

    def _hand_over(self, pose: Pose) -> None:
        """Begin a new map, with the robot at a pose."""
        self._stages.begin_map()
        self._frame = pose.compose(self._odometry.inverse())

    def _known(self, rise: float) -> _Storey | None:
        """The latest storey of this visit that lies this many meters above the present one."""
        here = self._here.elevation
        return next((s for s in self._storeys[::-1] if same_level(s.elevation - here, rise)), None)
