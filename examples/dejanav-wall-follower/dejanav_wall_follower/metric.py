"""How much a robot retraces its steps."""

import itertools
import math

from dejanav import Metric, Trace


class Revisits(Metric):
    """How often the robot came back into a square meter that it had left."""

    def measure(self, trace: Trace) -> dict[str, int]:
        squares = ((math.floor(pose.x), math.floor(pose.y)) for pose in trace.trajectory)
        entered = [square for square, _ in itertools.groupby(squares)]
        return {"revisits": len(entered) - len(set(entered))}
