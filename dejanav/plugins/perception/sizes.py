"""What an object's size, as all views together have measured it, says of its category."""

import math
from collections.abc import Callable

import numpy as np

from dejanav import Floats, Instance
from dejanav.plugins.perception.household import kind_of

#: What is left of the evidence for a category that the size does not suit.
MISFIT = 0.35
_ANGLES = np.arange(8) * math.pi / 8
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


def sides_of(points: Floats) -> tuple[float, float]:
    """The longest and the shortest side, seen from above."""
    sides = np.ptp(points[:, :2] @ _DIRECTIONS, axis=0)
    return float(sides.max()), float(sides.min())


def share_of(item: Instance, wanted: Callable[[str], bool]) -> float:
    """The part of an object's class evidence that is for the wanted categories."""
    if not any(map(wanted, item.shares)):
        return 0.0
    (length, width), total, found = sides_of(item.points), 0.0, 0.0
    for name, score in item.evidence.items():
        kind = kind_of(name)
        # What is too wide for one category speaks for the others. A scrap speaks for none.
        score *= MISFIT if width > kind.width else 1
        total += score
        found += wanted(name) * score * (MISFIT if length < kind.length[0] / 2 else 1)
    return found / max(total, 1e-9)
