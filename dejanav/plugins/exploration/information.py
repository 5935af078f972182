"""How much a look from a spot is expected to lower the map's entropy."""

import math
from functools import cache

import numpy as np

from dejanav import Floats, Grid, Ints, kernel


def expected_information(
    grid: Grid, spots: Floats, angles: Floats, reach: float, accuracy: float, free_path: float
) -> Floats:
    """Spots × angles: the mutual information of a reading and the map, in bit·m² per radian.

    A beam reads a cell rightly with probability `accuracy`, and gets to it with the chance that all
    cells before it are empty. In unknown space it goes `free_path` meters on average.
    """
    bits, passing = _tables(accuracy, grid.resolution / free_path)
    gains = np.zeros((len(spots), len(angles)))
    starts = np.ascontiguousarray((spots - grid.origin) / grid.resolution)
    steps = int(reach / grid.resolution)
    # Obstacles count as a little thicker than they are, so that gaps in a wall show nothing.
    state, opaque = grid.evidence.view(np.uint8), 1.5 * grid.resolution
    _integrate(state, grid.clearance, opaque, starts, angles, steps, bits, passing, gains)
    return gains * grid.resolution**2


@cache
def _tables(accuracy: float, extinction: float) -> tuple[Floats, Floats]:
    """By byte of evidence: the bits that a reading gives, and the chance that a beam passes."""
    evidence = np.arange(256).astype(np.uint8).view(np.int8).astype(np.float64)
    occupied = 1 / (1 + np.exp(-3.0 * evidence))
    bits = _entropy(occupied * accuracy + (1 - occupied) * (1 - accuracy)) - _entropy(accuracy)
    # What is already mapped is left out: seeing it again is worth little, but there is much of it.
    bits = np.where(evidence == 0, bits, np.maximum(bits - bits[255], 0))
    return bits, np.where(evidence == 0, math.exp(-extinction), 1.0)


def _entropy(chance: Floats | float) -> Floats:
    p = np.clip(chance, 1e-9, 1 - 1e-9)
    return np.asarray(-p * np.log2(p) - (1 - p) * np.log2(1 - p))


@kernel
def _integrate(
    state: Ints,
    clearance: Floats,
    opaque: float,
    starts: Floats,
    angles: Floats,
    steps: int,
    bits: Floats,
    passing: Floats,
    gains: Floats,
) -> None:
    for k in range(len(angles)):
        dx, dy = math.cos(angles[k]), math.sin(angles[k])
        for s in range(len(starts)):
            chance = 1.0
            for step in range(steps):
                x, y = starts[s, 0] + dx * step, starts[s, 1] + dy * step
                inside = 0 <= y < state.shape[0] and 0 <= x < state.shape[1]
                if inside and clearance[int(y), int(x)] <= opaque:
                    break
                cell = state[int(y), int(x)] if inside else np.uint8(0)
                gains[s, k] += chance * bits[cell] * step
                chance *= passing[cell]
