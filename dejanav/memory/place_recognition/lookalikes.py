"""What tells apart two flats, or two storeys, whose walls are the same."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
import shapely

from dejanav.core.types.objects import Instance
from dejanav.core.types.storeys import SAME_ENTRY
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.deformation import Warp

#: A piece of furniture with this diagonal on the floor, in meters, is seldom moved, and counts as
#: one change. One of half the size counts half. Seats are moved all the time, and do not count.
HEAVY, SEATS = 0.9, frozenset({"chair", "stool"})
#: These stand at the same spot on every storey, so to agree on them says no more than walls do.
SHAFTS = frozenset({"stairs", "railing", "lift", "elevator"})


def changes(added: Iterable[Instance], removed: Iterable[Instance]) -> float:
    """How many pieces of furniture have changed. One that was moved is in both, and counts once."""
    return (_halves(added) | _halves(removed)).total() / 2


def opposite_stairs(live: World, stored: World, warp: Warp) -> bool:
    """Whether stairs lead only up in one map where they lead only down in the other."""
    flights = [
        (side, passage.rise > 0, shapely.linestrings(np.vstack([path, path[-1]])))
        for side, world in enumerate((live, stored))
        for passage in world.passages
        if passage.kind == "stairs"
        for path in [passage.path if side else warp.apply(passage.path)]
    ]
    return any(
        {(side, up) for side, up, other in flights if line.distance(other) <= SAME_ENTRY}
        in ({(0, True), (1, False)}, {(0, False), (1, True)})
        for _, _, line in flights
    )


def _halves(pieces: Iterable[Instance]) -> Counter[str]:
    halves = Counter[str]()
    for item in pieces:
        if item.category not in SEATS:
            halves[item.category] += min(int(math.hypot(*item.extent[:2]) / (HEAVY / 2)), 2)
    return halves
