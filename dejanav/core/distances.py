"""The distance from each cell of a mask to the nearest set one."""

import math
from functools import lru_cache

import numpy as np

from dejanav.core.arrays import Floats, Mask, kernel


def distance_within(mask: Mask, resolution: float, limit: float) -> Floats:
    """Meters from each cell to the nearest set one, up to `limit`. That is 127 cells at most."""
    reach, distances = math.ceil(limit / resolution), np.empty(mask.shape, dtype=np.float32)
    _distances(np.ascontiguousarray(mask), reach, _meters(reach, resolution, limit), distances)
    return distances


@lru_cache(maxsize=16)
def _meters(reach: int, resolution: float, limit: float) -> Floats:
    """By squared distance in cells."""
    meters: Floats = np.minimum(np.sqrt(np.arange(reach**2 + 1)) * resolution, limit)
    return meters.astype(np.float32)


@kernel
def _distances(mask: Mask, reach: int, meters: Floats, distances: Floats) -> None:
    # Down each column, then along each row, in whole cells; the inner loops run as SIMD.
    rows, columns = mask.shape
    gaps = np.full((rows + 2, columns), reach, dtype=np.int16)
    for row in range(rows):
        above, here, solid = gaps[row], gaps[row + 1], mask[row]
        for column in range(columns):
            here[column] = 0 if solid[column] else min(above[column] + 1, reach)
    squares = np.full(columns + 2 * reach, reach * reach, dtype=np.int16)
    least = np.empty(columns, dtype=np.int16)
    for row in range(rows - 1, -1, -1):
        here, below, inner = gaps[row + 1], gaps[row + 2], squares[reach:]
        for column in range(columns):
            here[column] = min(here[column], below[column] + 1)
            inner[column] = least[column] = here[column] * here[column]
        for shift in range(2 * reach + 1):
            line, extra = squares[shift:], np.int16((shift - reach) ** 2)
            for column in range(columns):
                least[column] = min(least[column], np.int16(line[column] + extra))
        for column in range(columns):
            distances[row, column] = meters[np.uint16(least[column])]
