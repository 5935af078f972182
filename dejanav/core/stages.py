"""Calls to a pipeline's plugins for one agent: timed, type-checked, and skipping absent stages."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from dejanav.core.errors import Failure, InputError, NavigationError
from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import Grid
from dejanav.core.interfaces import Context, Exploration, Stage
from dejanav.core.pipeline import Pipeline
from dejanav.core.sensors.preprocessing import Preprocessor
from dejanav.core.types.actions import Action, Motion, Stop
from dejanav.core.types.goals import Goal
from dejanav.core.types.observation import Estimate, Observation, Percept
from dejanav.core.types.storeys import Passage, Ride
from dejanav.core.types.world import Recollection, Situation, Target, World

_Result = TypeVar("_Result")
#: The attributes of the plugins that belong to one storey.
Parked = list[tuple[Stage, dict[str, Any]]]

#: That of the empty map which stands in for a mapper, in meters. It is the built-in mapper's.
RESOLUTION = 0.05
#: For a plugin that gives up without saying why.
_REASONS = {
    Stop.NOT_FOUND: "The search ended without finding the goal.",
    Stop.UNREACHABLE: "No way to the goal was found.",
}


class Stages:
    """The agent's side of a pipeline, reset for an episode."""

    def __init__(self, pipeline: Pipeline, goal: Goal, seed: int) -> None:
        pipeline.prepare()
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.preprocess = Preprocessor(pipeline.body)
        self.context = Context(
            pipeline.body, goal, np.random.default_rng(seed), pipeline.vocabulary
        )
        if eyes := pipeline.perception:
            self.context = replace(
                self.context, likeness=eyes.likeness, looks=eyes.looks, viewpoint=eyes.viewpoint
            )
        self._pipeline = p = pipeline
        self._sensing = p.perception, p.localization, p.mapping, p.memory
        self._deciding = p.exploration, p.navigation, p.end_to_end, p.policy
        self._of_storey = p.localization, p.mapping, p.exploration, p.navigation
        self._no_map, self._timed = World(grid=Grid.unknown(RESOLUTION)), 0.0
        if p.policy and p.exploration:
            p.policy.explorer = self._explorer = _Explorer(p.exploration, self)
        self._reset(*self._sensing, *self._deciding)

    @property
    def navigates(self) -> bool:
        """Whether there is a navigation plugin. An end-to-end plugin is left to drive by itself."""
        return self._pipeline.navigation is not None

    def restart(self) -> None:
        """The map begins anew, so drop all that was decided or published in the old one."""
        self.context.layers.clear()
        self._reset(*self._deciding)

    def park(self) -> Parked:
        """Set aside the state of the plugins that belong to the storey, before they are reset."""
        return [(stage, dict(vars(stage))) for stage in _with_nested(self._of_storey)]

    def begin_map(self) -> None:
        """Reset those plugins, for another storey."""
        self.context.layers.clear()
        self._reset(*self._of_storey)

    def resume(self, parked: Parked) -> None:
        """Go on with a storey where it was left."""
        self.context.layers.clear()
        for stage, state in parked:
            vars(stage).update(state)
        for stage in filter(None, self._of_storey):
            if stage.context.goal is not self.context.goal:
                stage.change_goal(self.context.goal)

    def change_goal(self, goal: Goal) -> None:
        """Tell every stage of the next goal."""
        self.context = replace(self.context, goal=goal)
        for stage in filter(None, (*self._sensing, *self._deciding)):
            stage.change_goal(goal)

    def detect(self, observation: Observation) -> Percept | None:
        """Perception's answer, with categories named as the pipeline's vocabulary names them."""
        perception, words = self._pipeline.perception, self.context.vocabulary
        percept = self.call(perception.detect, Percept | None, observation) if perception else None
        if percept is None or all(
            words(name) == name
            for d in percept.detections
            for name in (d.category, *d.alternatives)
        ):
            return percept
        detections = []
        for found in percept.detections:
            others = {words(name): chance for name, chance in found.alternatives.items()}
            names = {"category": words(found.category), "alternatives": others}
            detections.append(found.model_copy(update=names))
        return percept.model_copy(update={"detections": tuple(detections)})

    def locate(self, observation: Observation) -> Estimate:
        """Localization's answer."""
        return self.call(self._pipeline.localization.locate, Estimate, observation)

    def map(self, observation: Observation, estimate: Estimate, percept: Percept | None) -> World:
        """The mapper's answer, or a map of nothing."""
        if (mapping := self._pipeline.mapping) is None:
            return self._no_map
        return self.call(mapping.update, World, observation, estimate, percept)

    def recall(
        self, observation: Observation, estimate: Estimate, world: World
    ) -> Recollection | None:
        """Memory's answer, if there is a memory."""
        if (memory := self._pipeline.memory) is None:
            return None
        return self.call(memory.recall, Recollection, observation, estimate, world)

    def relocate(self, pose: Pose, model: int | None, storey: int | None) -> None:
        """Tell memory where the robot is."""
        if (memory := self._pipeline.memory) is None:
            raise InputError(f"the pipeline '{self._pipeline.name}' has no memory to be placed in")
        memory.relocate(pose, model, storey)

    def observe(self, situation: Situation) -> None:
        """Show the frame to exploration."""
        if exploration := self._pipeline.exploration:
            self.call(exploration.observe, object, situation)

    def choose(self, situation: Situation) -> Target | Action | Passage | Ride:
        """The answer of the policy, or of the end-to-end plugin that stands in for it."""
        if policy := self._pipeline.policy:
            return self.call(policy.choose, Target | Action | Passage | Ride, situation)
        if self._pipeline.end_to_end is None:
            raise InputError(f"the pipeline '{self._pipeline.name}' only senses, and takes no step")
        return self.call(self._pipeline.end_to_end.act, Action, situation)

    def drive(self, situation: Situation, target: Target) -> Motion | None:
        """Navigation's answer, on the map that the policy wants it to plan in."""
        policy, navigation = self._pipeline.policy, self._pipeline.navigation
        assert policy is not None
        assert navigation is not None
        view = self.call(policy.view, Situation, situation)
        return self.call(navigation.drive, Motion | None, view, target)

    def escape(self, situation: Situation, target: Target) -> Motion | None:
        """Navigation's motion toward a target that is not the policy's, if it has any."""
        if (navigation := self._pipeline.navigation) is None:
            return None
        try:
            return self.call(navigation.drive, Motion | None, situation, target)
        except NavigationError:
            return None

    def finished(self, target: Target, failure: Failure | None) -> None:
        """Tell the policy how a target ended, and exploration too if it chose that target."""
        assert self._pipeline.policy is not None
        self._explorer.finished(target, failure)
        self.call(self._pipeline.policy.finished, object, target, failure)

    def reason(self, action: Action) -> str | None:
        """Why the policy gave up, if the action says that it did."""
        if not isinstance(action, Stop) or action is Stop.ARRIVED:
            return None
        policy = self._pipeline.policy
        return (policy.reason if policy else None) or _REASONS.get(action)

    def call(self, method: Callable[..., _Result], returns: Any, *arguments: object) -> _Result:
        """Call a plugin's method, timing it and checking the type of its answer."""
        stage: Stage = method.__self__  # type: ignore[attr-defined]
        began = time.perf_counter() - self._timed
        try:
            result = method(*arguments)
        finally:
            own = time.perf_counter() - self._timed - began  # Less the stages that it called.
            self.seconds[stage.kind] += own
            self._timed += own
        if not isinstance(result, returns):
            raise TypeError(f"{method.__qualname__} returned {result!r:.80}; expected {returns}")
        return result

    def _reset(self, *stages: Stage | None) -> None:
        for stage, rng in zip(stages, self.context.rng.spawn(len(stages)), strict=True):
            if stage is not None:
                stage.context = replace(self.context, rng=rng)
                stage.reset(stage.context)


def _with_nested(values: Iterable[object]) -> Iterator[Stage]:
    """The stages among some values, and those in their options."""
    for value in values:
        if isinstance(value, Stage):
            yield value
            yield from _with_nested(vars(value.options).values())
        elif isinstance(value, list | tuple):
            yield from _with_nested(value)


class _Explorer:
    """Implements `Explorer`, and remembers which target was exploration's."""

    def __init__(self, plugin: Exploration, stages: Stages) -> None:
        self._plugin, self._stages = plugin, stages
        self._target: Target | None = None

    def gives(self) -> Set[str]:
        return self._plugin.gives()

    def choose(self, situation: Situation) -> Target | None:
        self._target = self._stages.call(self._plugin.choose, Target | None, situation)
        return self._target

    def restart(self) -> None:
        self._plugin.change_goal(self._stages.context.goal)

    def finished(self, target: Target, failure: Failure | None) -> None:
        if target is self._target:
            self._stages.call(self._plugin.finished, object, target, failure)
