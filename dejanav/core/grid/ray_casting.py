"""Ray casting and line-of-sight tests on a grid."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dejanav.core.grid.occupancy import Grid
from dejanav.core.types.arrays import Floats, Ints, Mask, inlined, kernel


def cast(
    grid: Grid, opaque: Mask, starts: ArrayLike, angles: ArrayLike, lengths: ArrayLike
) -> tuple[Floats, Floats]:
    """Follow rays until they meet an `opaque` cell or have run their length.

    `starts` (x, y), `angles` and `lengths` broadcast against each other. Returns how far each ray
    got, and the unknown area that it swept per radian.
    """
    origin = (np.asarray(starts, dtype=np.float64)[..., :2] - grid.origin) / grid.resolution
    rays = np.empty((*np.broadcast(origin[..., 0], angles, lengths).shape, 4))
    rays[..., :2], rays[..., 2], rays[..., 3] = origin, angles, np.divide(lengths, grid.resolution)
    results = np.empty((*rays.shape[:-1], 2))
    _cast(opaque, grid.evidence, rays.reshape(-1, 4), results.reshape(-1, 2))
    return results[..., 0] * grid.resolution, results[..., 1] * grid.resolution**2


def in_sight(
    grid: Grid, opaque: Mask, starts: ArrayLike, ends: ArrayLike, short: float = 0.0
) -> Mask:
    """Whether each line, less its last `short` meters, is clear of `opaque` cells."""
    offset = np.asarray(ends)[..., :2] - np.asarray(starts)[..., :2]
    lengths = np.maximum(np.hypot(offset[..., 0], offset[..., 1]) - short, 0.0)
    reached, _ = cast(grid, opaque, starts, np.arctan2(offset[..., 1], offset[..., 0]), lengths)
    clear: Mask = reached >= lengths - 1e-9
    return clear


def open_corridors(
    grid: Grid, opaque: Mask, starts: Floats, angles: Floats, radii: Floats, offsets: Floats
) -> Mask:
    """For each start: whether parallel rays, `offsets` to its left, all get a radius from it."""
    if not len(starts):
        return np.ones(0, dtype=bool)
    size, width = grid.resolution, np.abs(offsets).max()
    starts, radii = (starts[:, :2] - grid.origin) / size, radii / size
    # Most corridors have no opaque cell near them, and need no rays.
    reach = max(radii.max(), width / size) + 1
    (left, right), (top, bottom) = (
        (int(max(axis.min() - reach, 0)), int(max(axis.max() + reach + 1, 0))) for axis in starts.T
    )
    rows, columns = opaque[top:bottom, left:right].nonzero()
    cells, clear = (columns + (left + 0.5), rows + (top + 0.5)), np.ones(len(starts), dtype=bool)
    _cast_corridors(
        opaque, grid.evidence, *cells, starts, angles, radii, offsets / size, width / size, clear
    )
    return clear


@inlined
def _follow(
    opaque: Mask, evidence: Ints, x: float, y: float, dx: float, dy: float, length: float
) -> tuple[float, float]:
    # Steps through every cell that a ray touches, so that it cannot slip through a diagonal wall.
    column, row = math.floor(x), math.floor(y)
    per_column, per_row = 1 / max(abs(dx), 1e-12), 1 / max(abs(dy), 1e-12)
    next_column = (column + 1 - x if dx > 0 else x - column) * per_column
    next_row = (row + 1 - y if dy > 0 else y - row) * per_row
    distance, area = 0.0, 0.0
    while distance < length:
        inside = 0 <= row < opaque.shape[0] and 0 <= column < opaque.shape[1]
        if inside and opaque[row, column] and distance > 0:
            break
        leave = min(next_column, next_row, length)
        if not inside or evidence[row, column] == 0:
            area += (leave * leave - distance * distance) / 2
        distance = leave
        if next_column < next_row:
            column += 1 if dx > 0 else -1
            next_column += per_column
        else:
            row += 1 if dy > 0 else -1
            next_row += per_row
    return distance, area


@kernel
def _cast(opaque: Mask, evidence: Ints, rays: Floats, results: Floats) -> None:
    for k in range(len(rays)):
        dx, dy = math.cos(rays[k, 2]), math.sin(rays[k, 2])
        distance, area = _follow(opaque, evidence, rays[k, 0], rays[k, 1], dx, dy, rays[k, 3])
        results[k, 0], results[k, 1] = distance, area


@kernel
def _cast_corridors(
    opaque: Mask,
    evidence: Ints,
    xs: Floats,
    ys: Floats,
    starts: Floats,
    angles: Floats,
    radii: Floats,
    offsets: Floats,
    width: float,
    clear: Mask,
) -> None:
    for k in range(len(starts)):
        x, y, dx, dy = starts[k, 0], starts[k, 1], math.cos(angles[k]), math.sin(angles[k])
        near, radius, margin = 0, radii[k], (abs(dx) + abs(dy)) / 2 + 1e-6
        for j in range(len(xs)):  # It runs as SIMD.
            along, across = (xs[j] - x) * dx + (ys[j] - y) * dy, (ys[j] - y) * dx - (xs[j] - x) * dy
            near += (-margin < along) & (along < radius + margin) & (abs(across) < width + margin)
        for j in range(len(offsets) if near else 0):
            offset = offsets[j]
            length = math.sqrt(max(radius * radius - offset * offset, 0.0))
            got, _ = _follow(opaque, evidence, x - offset * dy, y + offset * dx, dx, dy, length)
            if got < length:
                clear[k] = False
                break
