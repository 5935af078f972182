"""Expected information gain: the mutual information of a sensor reading and the map."""

import math

import numpy as np

from dejanav import Floats, Grid, Mask, kernel

#: A beam is followed in strides of this many cells, which cannot pass over an `opaque` wall.
STRIDE = 2


def expected_information(
    grid: Grid,
    spots: Floats,
    angles: Floats,
    reach: float,
    accuracy: float,
    free_path: float,
    radius: float = 0.0,
) -> Floats:
    """Spots × angles: the mutual information of a reading and the map, in bit·m² per radian.

    A beam reads a cell correctly with probability `accuracy`, and gets to it with the chance that
    all cells before it are empty. In unknown space it goes `free_path` meters on average. What is
    already mapped is left out: seeing it again is worth little, but there is much of it. Cells in
    which a disc of `radius` meters would not fit are left out too.

    Given spots × samples × 2, the angles take the samples of a spot's position in turn.
    """
    gains, size = np.zeros((len(spots), len(angles))), grid.resolution
    starts = ((spots if spots.ndim == 3 else spots[:, None]) - grid.origin) / size
    passing, steps = math.exp(-STRIDE * size / free_path), int(reach / size)
    wanted = grid.evidence == 0
    if radius:
        wanted &= grid.clearance >= radius
    _integrate(grid.opaque, wanted, starts, angles, steps, passing, gains)
    bits = 1 + accuracy * math.log2(accuracy) + (1 - accuracy) * math.log2(1 - accuracy)
    return gains * (bits * STRIDE * size**2)


@kernel
def _integrate(
    opaque: Mask,
    wanted: Mask,
    starts: Floats,
    angles: Floats,
    steps: int,
    passing: float,
    gains: Floats,
) -> None:
    for k in range(len(angles)):
        dx, dy, sample = math.cos(angles[k]), math.sin(angles[k]), k % starts.shape[1]
        for s in range(len(starts)):
            chance, gain = 1.0, 0.0
            for step in range(0, steps, STRIDE):
                x, y = starts[s, sample, 0] + dx * step, starts[s, sample, 1] + dy * step
                if 0 <= y < opaque.shape[0] and 0 <= x < opaque.shape[1]:
                    cell = np.uint32(y), np.uint32(x)
                    if opaque[cell]:
                        break
                    if not wanted[cell]:
                        continue
                gain, chance = gain + chance * (step + 0.5), chance * passing
            gains[s, k] = gain
