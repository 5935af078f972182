"""A localization plugin: it tracks the robot's pose."""

from collections.abc import Set

from pydantic import Field

from dejanav import Context, Estimate, Localization, Observation, Pose


class MyPlugin(Localization):
    """Dead reckoning with calibrated wheels."""

    class Options(Localization.Options):
        distance_scale: float = Field(1.0, gt=0, description="True meters per reported meter")
        turn_scale: float = Field(1.0, gt=0, description="True radians per reported radian")

    options: Options

    def needs(self) -> Set[str]:
        return {"odometry"}

    def reset(self, context: Context) -> None:
        super().reset(context)
        self._pose, self._odometry = Pose(), Pose()

    def locate(self, observation: Observation) -> Estimate:
        x, y, yaw = self._odometry.to(observation.odometry)
        scale = self.options.distance_scale
        self._pose = self._pose.compose(Pose(x * scale, y * scale, yaw * self.options.turn_scale))
        self._odometry = observation.odometry
        return Estimate(pose=self._pose)
