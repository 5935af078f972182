"""An end-to-end plugin: it chooses each action itself."""

from collections.abc import Set

from pydantic import Field

from dejanav import Action, Context, EndToEnd, Move, PointGoal, Situation, Stop


class MyPlugin(EndToEnd):
    """Heads straight for a point goal, and sidesteps at random after a bump."""

    class Options(EndToEnd.Options):
        sidestep: int = Field(4, ge=1, description="Strides to take after turning away")

    options: Options

    def needs(self) -> Set[str]:
        return {"steps"}

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._queue: list[Move] = []

    def act(self, situation: Situation) -> Action:
        goal, pose, rng = self.context.goal, situation.pose, self.context.rng
        if isinstance(goal, PointGoal) and pose.distance((goal.x, goal.y)) < 0.8 * goal.reach:
            return Stop.ARRIVED
        if situation.observation.collided:
            turn = Move.LEFT if rng.random() < 0.5 else Move.RIGHT
            self._queue = [turn] * int(rng.integers(2, 5)) + [Move.FORWARD] * self.options.sidestep
        if self._queue:
            return self._queue.pop(0)
        bearing = pose.bearing((goal.x, goal.y)) if isinstance(goal, PointGoal) else 0.0
        return Move.FORWARD if abs(bearing) < 0.3 else Move.LEFT if bearing > 0 else Move.RIGHT
