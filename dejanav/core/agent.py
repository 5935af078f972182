"""The agent: one observation in, one action out."""

from dejanav.core.errors import Failure, NavigationError
from dejanav.core.geometry.poses import Pose
from dejanav.core.interfaces import Context
from dejanav.core.pipeline import Pipeline
from dejanav.core.planning.zone_filter import ZoneFilter
from dejanav.core.stages import Stages
from dejanav.core.storeys.tracker import StoreyTracker
from dejanav.core.types.actions import Action, Motion, Move, Stop, Velocity
from dejanav.core.types.annotations import Zone
from dejanav.core.types.body import Body, Steps
from dejanav.core.types.goals import Goal, PointGoal
from dejanav.core.types.observation import Estimate, Observation
from dejanav.core.types.storeys import Passage, Ride
from dejanav.core.types.world import Recollection, Situation, Target

#: Targets tried within one step before the agent waits for the next. It bounds the step's time.
MAX_TARGETS = 12


def turn_on_the_spot(body: Body) -> Motion:
    """To the left, at half the top speed."""
    drive = body.drive
    return Move.LEFT if isinstance(drive, Steps) else Velocity(angular=drive.max_angular / 2)


class Agent:
    """A pipeline's agent for one episode. It is given nothing that a robot would not have."""

    def __init__(self, pipeline: Pipeline, goal: Goal, seed: int = 0) -> None:
        self._stages, self._start_lost = Stages(pipeline, goal, seed), False
        #: The time spent in each kind of plugin, and the layers that they have published.
        self.seconds, self.layers = self._stages.seconds, self._stages.context.layers
        #: What the last step was decided on, and what localization and memory said in it.
        self.situation: Situation | None = None
        self.estimate = Estimate(pose=Pose())
        self.recollection: Recollection | None = None
        #: If the last step gave up on the goal, a sentence that says why.
        self.reason: str | None = None
        #: The last step's action, the target that it served, and why navigation gave up others.
        self.action: Action | None = None
        self.target: Target | None = None
        self.failures: list[Failure] = []
        #: Set it to add zones, in the map's frame, to those that memory has.
        self.zones: tuple[Zone, ...] = ()
        self._filter: ZoneFilter | None = None
        self._storeys = StoreyTracker(self._stages)

    @property
    def context(self) -> Context:
        """What the plugins were told: the body, the present goal and the vocabulary."""
        return self._stages.context

    @property
    def request(self) -> Ride | None:
        """What the robot asks for while it waits to be taken to another storey. See `answer`."""
        return self._storeys.request

    def sense(self, observation: Observation) -> Situation:
        """Perceive, localize, map and remember."""
        stages, self.action, self.target, self.failures = self._stages, None, None, []
        observation, self.estimate = self._storeys.locate(stages.preprocess(observation))
        if self._storeys.between and self.situation:  # The storey that was left stays as it is.
            now = {"observation": observation, "pose": self.estimate.pose, "percept": None}
            self.situation = self.situation.model_copy(update=now)
            return self.situation
        percept = stages.detect(observation)
        if self.estimate.status == "restarted":
            self._start_lost = True
            stages.restart()
        world = self._storeys.marked(stages.map(observation, self.estimate, percept))
        self.recollection = stages.recall(observation, self.estimate, world)
        pose, others = self.estimate.pose, self._storeys.others
        situation = Situation(
            observation=observation, pose=pose, world=world, percept=percept, storeys=others
        ).with_memory(self.recollection)
        self.situation = self._with_zones(situation)
        if self.estimate.status != "doubtful":
            stages.observe(self.situation)
        return self.situation

    def step(self, observation: Observation) -> Action:
        """Sense, ask the policy where to go and navigation for the motion, and guard that."""
        situation, self.reason = self.sense(observation), None
        action = self._storeys.act(situation) or self._decide_among_zones(situation)
        if self._filter and not isinstance(action, Stop):
            action = self._filter.guarded(situation.pose, action)
        self.action = self._storeys.guarded(action)
        return self.action

    def pursue(self, goal: Goal) -> None:
        """Take up another goal, keeping the map and the pose. A point is in the map's frame."""
        self._start_lost = False
        self._storeys.answer(granted=False)
        self._stages.change_goal(goal)

    def relocate(self, pose: Pose, model: int | None = None, storey: int | None = None) -> None:
        """Tell memory that the robot is at about this pose in a stored model, on some storey."""
        self._stages.relocate(pose, model, storey)

    def answer(self, granted: bool) -> None:
        """Say, between two steps, that the robot is on the storey of `request`, or will not be."""
        self._storeys.answer(granted)

    def _decide(self, situation: Situation) -> Action:
        stages = self._stages
        if self.estimate.status == "doubtful":  # Turn on the spot until localization recovers.
            return turn_on_the_spot(stages.context.body)
        if self._start_lost and isinstance(stages.context.goal, PointGoal):
            self.reason = "The robot was moved, and the point was given in the map that it lost."
            return Stop.UNREACHABLE
        for _ in range(MAX_TARGETS):
            choice = stages.choose(situation)
            if isinstance(choice, Passage | Ride):
                self._storeys.take(choice, situation.observation.time)
                return self._storeys.act(situation) or Move.WAIT
            if not isinstance(choice, Target):
                self.reason = stages.reason(choice)
                return choice
            try:
                if (motion := stages.drive(situation, choice)) is not None:
                    self.target = choice
                    return motion
            except NavigationError as error:
                self.failures.append(error.failure)
                stages.finished(choice, error.failure)
            else:
                stages.finished(choice, None)
        return Move.WAIT

    def _with_zones(self, situation: Situation) -> Situation:
        zones = situation.world.zones + self.zones
        obeyed = zones + self._storeys.keep_out
        if obeyed != (self._filter.zones if self._filter else ()):
            self._filter = ZoneFilter(obeyed, self.context.body) if obeyed else None
        if not self.zones:
            return situation
        return situation.model_copy(update={"world": situation.world.replace(zones=zones)})

    def _decide_among_zones(self, situation: Situation) -> Action:
        """The plugins see keep-out zones as obstacles, unless the robot has one to leave first."""
        if (zones := self._filter) is None:
            return self._decide(situation)
        way_out, leaving = zones.way_out(situation.pose), None
        if way_out and self.estimate.status != "doubtful":
            leaving = self._stages.escape(situation, way_out)
        action = leaving or self._decide(zones.applied(situation))
        if action is Stop.UNREACHABLE and situation.world.zones:
            self.reason = f"{self.reason} Keep-out zones count as obstacles."
        return action
