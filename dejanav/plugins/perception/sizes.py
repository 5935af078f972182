"""How well an object's measured size suits each category."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dejanav import Floats, Instance
from dejanav.plugins.perception.household import kind_of

#: Log-odds lost for each e-fold by which a thing is too high, too low, too long and too short, and
#: for being flat on a wall; chosen on generated houses. No misfit counts for more than `WORST`.
PENALTIES, WORST = np.array([8.4, 8.4, 6.18, 2.0, 4.0]), 1.5
#: No measured size is taken to be below this many meters.
LEAST = 0.01
#: The factor on an object's evidence for a category that its outline does not suit.
MISFIT = 0.35
#: Furniture that goes round a corner, or a row of chairs, may be this long, in meters.
CORNER = 2.4
#: An object may be this much longer than its kind, as views add up; and it is a mere fragment if
#: it has less than the second share of its kind's least length.
SLACK, FRAGMENT = 1.15, 0.5
_ANGLES = np.arange(16) * math.pi / 16
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


class Surface(NamedTuple):
    """What one view shows of an object."""

    points: Floats
    #: Whether it is flush with a wall, and whether more of it may lie outside the image.
    flat: bool = False
    cut_at_top: bool = True
    cut_at_side: bool = True


def sides_of(points: Floats) -> tuple[float, float]:
    """The longer and the shorter side of the narrowest box around points, seen from above."""
    sides = np.ptp(points[:, :2] @ _DIRECTIONS, axis=0)
    return float(sides[sides.argmin() - len(sides) // 2]), float(sides.min())


def size_penalties(categories: Sequence[str], surface: Surface) -> Floats:
    """The log-odds that each category loses, because a view's size does not suit it."""
    top, length = np.maximum([surface.points[:, 2].max(), sides_of(surface.points)[0]], LEAST)
    ratios = [
        (
            top / kind.top[1],
            1 if surface.cut_at_top else kind.top[0] / top,
            length / kind.length[1],
            1 if surface.cut_at_side else kind.length[0] / length,
            math.e if surface.flat and not kind.flat else 1,
        )
        for kind in map(kind_of, categories)
    ]
    return np.asarray(np.log(np.maximum(ratios, 1)).clip(max=WORST) @ PENALTIES)


def share_of(item: Instance, wanted: Callable[[str], bool]) -> float:
    """The part of an object's class evidence that is for the wanted categories.

    What is too large for one category supports the others. A fragment supports none.
    """
    if item.retyped or not any(map(wanted, item.shares)):
        return float(wanted(item.category))
    (length, width), total, found = sides_of(item.points), 0.0, 0.0
    for name, score in item.evidence.items():
        kind = kind_of(name)
        wide = width > kind.width and length < CORNER
        long = length > (SLACK * kind.length[1] if kind.flat else max(kind.length[1], CORNER))
        score *= MISFIT if wide or long else 1
        total += score
        found += wanted(name) * score * (MISFIT if length < FRAGMENT * kind.length[0] else 1)
    return found / max(total, 1e-9)
