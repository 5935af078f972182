"""The probability that a mapped object is the goal, and which objects are worth a visit."""

from collections import Counter
from collections.abc import Callable, Sequence

from dejanav import Instance, Pose, World, around
from dejanav.plugins.policy.options import PolicyOptions

#: Confirmations that may fail before a doubtful object is rejected. A likely one gets one more.
ATTEMPTS = 2
#: The prior's weight in views, for each unit of error rate. With the detector error model, 1 made
#: the posterior too low in generated houses, and 0 let the robot stop at one faint detection.
PRIOR_VIEWS = 0.5
#: Below this probability an object is not worth a look even after a long search.
NEGLIGIBLE = 0.05
#: On a large map, objects within this many meters along x and y come first: a house's extent.
NEARBY = 16.0


class Candidates:
    """One posterior for each object, and the thresholds that it is compared with."""

    def __init__(self, likeness: Callable[[Instance], float], options: PolicyOptions) -> None:
        self._likeness, self._options = likeness, options
        #: The detector's false negative rate, and how much of a long search has passed.
        self.error_rate = self.effort = 0.0
        #: By id: failed confirmations, and when an object that had no way to it is tried again.
        self.attempts: Counter[int] = Counter()
        self.deferred: dict[int, float] = {}
        #: By their identity, the map's objects with their likeness. A building has thousands.
        self._known: dict[int, tuple[Instance, float]] = {}

    def posterior(self, item: Instance) -> float:
        """P(it exists) × P(it is of the goal's class). The mapper's belief counts the misses.

        The class has a Dirichlet prior for "something else" that grows with the error rate. One
        view by a poor detector therefore says little, and one by a perfect detector says all.
        """
        _, likeness = self._known.get(id(item)) or (item, self._likeness(item))
        views = max(sum(item.evidence.values()), 1e-9)
        return item.belief * likeness * views / (views + PRIOR_VIEWS * self.error_rate)

    def certain(self, item: Instance) -> bool:
        """Whether the object is likely enough to stop at."""
        relaxed = 1 - self._options.relaxation * min(self.effort, 1)
        return self.posterior(item) >= relaxed * self._options.stop_probability

    def among(self, world: World, pose: Pose, time: float) -> list[Instance]:
        """The objects that may be the goal, and have not been rejected.

        On a large map, those around a pose suffice if any of them is worth a visit.
        """
        if len(self._known) > 2 * len(world.objects):
            known = self._known
            self._known = {id(o): known[id(o)] for o in world.objects if id(o) in known}
        if world.grid.is_large:
            near = self._possible(around(world.objects, pose.square(NEARBY)))
            if any(self.worth_a_visit(item, item.distance(pose), time) for item in near):
                return near
        return self._possible(world.objects)

    def worth_a_visit(self, item: Instance, distance: float, time: float) -> bool:
        """Whether the object is due, and likely enough to repay the way there."""
        due = self.deferred.get(item.id, 0) <= time
        return due and self.posterior(item) >= self._threshold(distance)

    def defer(self, items: list[Instance], time: float) -> None:
        """No way to them was found at this time."""
        self.deferred |= {item.id: time + self._options.retry_after for item in items}

    def _possible(self, objects: Sequence[Instance]) -> list[Instance]:
        known, least = self._known, self._threshold(0)
        known |= {id(o): (o, self._likeness(o)) for o in objects if id(o) not in known}
        return [
            item
            for item in objects
            if known[id(item)][1]
            and self.posterior(item) >= least
            and self.attempts[item.id] < ATTEMPTS + self.certain(item)
        ]

    def _threshold(self, distance: float) -> float:
        """For a visit. It falls as the search goes on, because ever less is left to search."""
        near, far = self._options.visit_probability, self._options.stop_probability
        at_first = min(near + (far - near) * distance / self._options.visit_range, far)
        return at_first - max(at_first - NEGLIGIBLE, 0) * min(self.effort, 1)
