"""Dead reckoning."""

from collections.abc import Set

from dejanav import Estimate, Localization, Observation


class Odometry(Localization):
    """Takes odometry at its word."""

    def needs(self) -> Set[str]:
        return {"odometry"}

    def locate(self, observation: Observation) -> Estimate:
        return Estimate(pose=observation.odometry)
