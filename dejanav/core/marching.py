"""Fast marching: least travel cost over a grid, in any direction."""

import math

import numpy as np

from dejanav.core.arrays import Floats, Ints, Mask, kernel
from dejanav.core.grid import CLEARANCE_RANGE, Grid, distance_within


def march(cost: Floats, seeds: Ints, until: Ints | None = None, beyond: float = 0.0) -> Floats:
    """The least total cost from any of the `seeds` (rows and columns) to each cell.

    `cost` is that of crossing each cell, and inf where that is impossible. With `until`, the wave
    stops `beyond` past that cell's total. Cells not reached are inf.
    """
    padded = np.pad(cost.astype(np.float32, copy=False), 2, constant_values=np.inf)
    width = padded.shape[1]
    seeds = seeds[((seeds >= 0) & (seeds < cost.shape)).all(axis=1)]
    flat = np.unique((seeds[:, 0].astype(np.int64) + 2) * width + seeds[:, 1] + 2)
    last = -1 if until is None else (int(until[0]) + 2) * width + int(until[1]) + 2
    total = np.full(padded.size, np.inf)
    _march(padded.ravel(), width, flat, last, float(beyond), total)
    return np.ascontiguousarray(total.reshape(padded.shape)[2:-2, 2:-2])


def descend(total: Floats, start: Ints, most: int | None = None) -> Ints:
    """The cells from `start` to a seed, or the first `most`, down the slope of `march`'s result."""
    path = np.empty((most or 4 * sum(total.shape), 2), dtype=np.int64)
    while (length := _descend(total, int(start[0]), int(start[1]), path)) == len(path) and not most:
        path = np.empty((4 * len(path), 2), dtype=np.int64)
    return path[:length]


def travel_cost(grid: Grid, radius: float, position: Floats, unknown_cost: float) -> Floats:
    """The cost, in meters, for a disc of `radius` to cross each cell.

    Tight places and floor not seen cost more. Around `position` the safety margin is only costly,
    so that a robot which finds itself inside it can leave.
    """
    clearance = grid.clearance
    if radius + 0.15 > CLEARANCE_RANGE:
        clearance = distance_within(grid.occupied, grid.resolution, radius + 0.15)
    cost = np.empty(grid.shape, dtype=np.float32)
    _fill_cost(cost, grid.evidence, grid.height, clearance, radius, unknown_cost, grid.resolution)
    row, column = grid.cells(position)
    reach = math.ceil(radius / grid.resolution)
    window = np.s_[
        max(row - reach, 0) : max(row + reach + 1, 0),
        max(column - reach, 0) : max(column + reach + 1, 0),
    ]
    here = float(grid.sample(clearance, position, outside=np.inf))
    escape: Mask = np.isinf(cost[window]) & (clearance[window] >= here - 1e-6)
    cost[window][escape] = 12 * grid.resolution
    return cost


@kernel
def _fill_cost(
    cost: Floats,
    evidence: Ints,
    height: Ints,
    clearance: Floats,
    radius: float,
    unknown_cost: float,
    resolution: float,
) -> None:
    for row in range(cost.shape[0]):
        for column in range(cost.shape[1]):
            room = clearance[row, column] - radius
            if room < -0.025 or evidence[row, column] > 0:
                cost[row, column] = np.inf
                continue
            factor = 1.0
            if room < 0.025:
                factor = 6.0
            elif room < 0.12:
                factor = 1.0 + 8.0 * (0.12 - room)
            if evidence[row, column] == 0:
                factor += unknown_cost - 1.0
            elif height[row, column] > 30:  # Seen only over something, or from close by.
                factor += 0.1 * (unknown_cost - 1.0)
            cost[row, column] = factor * resolution


@kernel
def _march(cost: Floats, width: int, seeds: Ints, last: int, beyond: float, total: Floats) -> None:
    # A binary heap of cells, with each cell's place in it. `total` holds only settled values.
    keys = np.empty(len(cost), dtype=np.float64)
    cells = np.empty(len(cost), dtype=np.int32)
    place = np.zeros(len(cost), dtype=np.int32)
    size = 0
    for seed in seeds:
        if cost[seed] < np.inf:
            size += 1
            keys[size], cells[size], place[seed] = 0.0, seed, size
    limit = np.inf
    while size > 0 and keys[1] <= limit:
        cell = cells[1]
        total[cell] = keys[1]
        if cell == last:
            limit = keys[1] + beyond
        key, moved = keys[size], cells[size]
        size -= 1
        slot = 1
        while 2 * slot <= size:
            child = 2 * slot
            if child < size and keys[child + 1] < keys[child]:
                child += 1
            if keys[child] >= key:
                break
            keys[slot], cells[slot] = keys[child], cells[child]
            place[cells[slot]] = slot
            slot = child
        keys[slot], cells[slot], place[moved] = key, moved, slot

        for near in (cell - 1, cell + 1, cell - width, cell + width):
            if cost[near] == np.inf or total[near] < np.inf:
                continue
            # The upwind solution of |grad T| = cost, of second order where two cells allow it.
            a, b, c, key = 0.0, 0.0, -(float(cost[near]) ** 2), np.inf
            highest = 0.0
            for stride in (1, width):
                side = stride if total[near + stride] < total[near - stride] else -stride
                first, second = total[near + side], total[near + 2 * side]
                if first == np.inf:
                    continue
                base, step, weight = first, float(cost[near]), 1.0
                if second < first:
                    base, step, weight = (4 * first - second) / 3, step / 1.5, 2.25
                a, b, c = a + weight, b + weight * base, c + weight * base * base
                key, highest = min(key, base + step), max(highest, base)
            if key > highest and b * b >= a * c:
                key = min(key, (b + math.sqrt(b * b - a * c)) / a)
            slot = place[near]
            if slot == 0:
                size += 1
                slot = size
            elif key >= keys[slot]:
                continue
            while slot > 1 and keys[slot // 2] > key:
                keys[slot], cells[slot] = keys[slot // 2], cells[slot // 2]
                place[cells[slot]] = slot
                slot //= 2
            keys[slot], cells[slot], place[near] = key, near, slot


@kernel
def _descend(total: Floats, row: int, column: int, path: Ints) -> int:
    for length in range(len(path)):
        path[length, 0], path[length, 1] = row, column
        steepest, best_row, best_column = 0.0, row, column
        for i in range(max(row - 1, 0), min(row + 2, total.shape[0])):
            for j in range(max(column - 1, 0), min(column + 2, total.shape[1])):
                slope = total[row, column] - total[i, j]
                if i != row and j != column:
                    slope *= 0.7071
                if slope > steepest:
                    steepest, best_row, best_column = slope, i, j
        if steepest == 0.0:
            return length + 1
        row, column = best_row, best_column
    return len(path)
