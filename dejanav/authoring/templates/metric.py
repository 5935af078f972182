"""A metric plugin: it adds fields to each episode's result."""

import itertools
from collections.abc import Mapping

from pydantic import JsonValue

from dejanav import Metric, Trace


class MyPlugin(Metric):
    """How far the robot turned in all, in radians."""

    def measure(self, trace: Trace) -> Mapping[str, JsonValue]:
        steps = itertools.pairwise(trace.trajectory)
        return {"radians_turned": sum(abs(before.to(after).yaw) for before, after in steps)}
