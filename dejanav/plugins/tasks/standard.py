"""Object goal, point goal, area goal and map building."""

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from dejanav import (
    AreaGoal,
    Episode,
    ExploreGoal,
    InputError,
    ObjectGoal,
    PointGoal,
    Stop,
    Task,
    Trace,
)

_POINT = TypeAdapter(tuple[FiniteFloat, FiniteFloat])
#: The coverage that an agent must have reached when it says that it has seen everything.
COMPLETE = 0.9


def _name(episode: Episode, example: str) -> str:
    if not isinstance(episode.goal, str) or not any(map(str.isalnum, episode.goal)):
        raise InputError(f'goal: the {episode.task} task needs a name, such as "{example}"')
    return episode.goal


class ObjectTask(Task):
    """Stop within 1 m of any object of a category, with no wall between."""

    def goal(self, episode: Episode) -> ObjectGoal:
        return ObjectGoal(category=_name(episode, "oven"))


class AreaTask(Task):
    """Stop inside any room of a type."""

    def goal(self, episode: Episode) -> AreaGoal:
        return AreaGoal(room=_name(episode, "kitchen"))


class PointTask(Task):
    """Stop within 0.3 m of a point, or within the episode's `reach`."""

    def goal(self, episode: Episode) -> PointGoal:
        try:
            x, y = _POINT.validate_python(episode.goal)
        except ValidationError as error:
            raise InputError("goal: the point task needs [x, y]") from error
        if max(abs(x - episode.start[0]), abs(y - episode.start[1])) > 200:
            raise InputError("goal: lies beyond the limit of 200 m from the start")
        if (reach := (episode.model_extra or {}).get("reach")) is None:
            return PointGoal(x=x, y=y)
        if isinstance(reach, bool) or not isinstance(reach, int | float) or not 0 < reach <= 10:
            raise InputError("reach: expected a distance above 0 and up to 10 m")
        return PointGoal(x=x, y=y, reach=reach)


class ExploreTask(Task):
    """Build a map. It succeeds if the agent ends it with 90% of the reachable floor seen."""

    def goal(self, episode: Episode) -> ExploreGoal:
        return ExploreGoal()

    def succeeded(self, trace: Trace) -> bool:
        return trace.stop is Stop.EXPLORED and trace.coverage[-1] >= COMPLETE
