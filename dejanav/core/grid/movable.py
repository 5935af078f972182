"""Obstacles that may move away."""

import numpy as np
import scipy  # Its parts load when they are used, which `dejanav plugins` does not.

from dejanav.core.grid.distance_transform import distance_within
from dejanav.core.grid.occupancy import Grid, cells_of
from dejanav.core.types.arrays import Floats, Ints, Mask, kernel

#: The width in meters of a person who has shifted a little, or of a chair.
MOVABLE_SIZE = 0.75
#: A bottleneck has a clearance between these meters: a person beside a door jamb leaves that much.
BOTTLENECK = (0.1, 0.25)
#: The square meters of open floor that it takes on either side.
MIN_OPEN_AREA = 0.25
#: Cells up to this many rows and columns apart are of one obstacle, so a wall may have small gaps.
GAP = 3

_MARKED = Grid.MOVABLE
_UNSEEN, _QUEUED, _SMALL, _LARGE = range(4)


def movable_obstacles(grid: Grid) -> Floats:
    """The centers of the occupied cells that are `movable`."""
    cells = cells_of(grid.occupied)
    return grid.points(cells[movable(grid, cells)])


def movable(grid: Grid, cells: Ints) -> Mask:
    """Which of some occupied cells were once free floor, or are of a small free-standing thing."""
    found, states = np.empty(len(cells), dtype=bool), grid.blank().view(np.uint8)
    _classify(grid.evidence, np.ascontiguousarray(cells), grid.resolution, states, found)
    return found


def bottleneck_obstacles(grid: Grid) -> Floats:
    """Cell centers of what flanks a gap that is too narrow to pass, and leads to other floor.

    A person who stands close to a door jamb is mapped as part of the wall, and leaves such a gap.
    """
    (least, enough), size = BOTTLENECK, grid.resolution
    labels = scipy.ndimage.label(grid.free & (grid.clearance >= enough))[0]
    labels[(np.bincount(labels.ravel()) * size**2 < MIN_OPEN_AREA).take(labels)] = 0
    gaps = _meeting_cells(labels, grid.free & (grid.clearance >= least), round(MOVABLE_SIZE / size))
    reach = enough + 2 * size
    flanks = grid.occupied & (distance_within(gaps, size, reach + size) < reach)
    return grid.points(cells_of(flanks))


@kernel
def _classify(evidence: Ints, cells: Ints, size: float, states: Ints, found: Mask) -> None:
    # A flood fill from each cell, which ends as soon as the obstacle has proved to be large.
    (rows, columns), side = evidence.shape, int(MOVABLE_SIZE / size) + 4 * GAP
    queue = np.empty((side * side, 2), dtype=np.int64)
    for k in range(len(cells)):
        row, column = cells[k, 0], cells[k, 1]
        if evidence[row, column] < _MARKED and states[row, column] == _UNSEEN:
            queue[0, 0], queue[0, 1], states[row, column] = row, column, _QUEUED
            top, bottom, left, right, head, tail, state = row, row, column, column, 0, 1, _SMALL
            while head < tail and state == _SMALL:
                y, x, head = queue[head, 0], queue[head, 1], head + 1
                for i in range(max(y - GAP, 0), min(y + GAP + 1, rows)):
                    for j in range(max(x - GAP, 0), min(x + GAP + 1, columns)):
                        if not 0 < evidence[np.uint32(i), np.uint32(j)] < _MARKED:
                            continue
                        if states[i, j] == _LARGE:
                            state = _LARGE
                        elif states[i, j] == _UNSEEN:
                            queue[tail, 0], queue[tail, 1], states[i, j] = i, j, _QUEUED
                            top, bottom, tail = min(top, i), max(bottom, i), tail + 1
                            left, right = min(left, j), max(right, j)
                # The grid's outermost cells do not count.
                height = min(bottom, rows - 2) - max(top, 1) + 1
                width = min(right, columns - 2) - max(left, 1) + 1
                state = _LARGE if max(height, width) * size > MOVABLE_SIZE else state
            for n in range(tail):
                states[queue[n, 0], queue[n, 1]] = state
        found[k] = states[row, column] != _LARGE


def _meeting_cells(labels: Ints, passable: Mask, steps: int) -> Mask:
    """Grow the labelled regions through passable cells, and mark where two of them meet."""
    passable[[0, -1]] = passable[:, [0, -1]] = False
    width, met = labels.shape[1], np.zeros(labels.shape, dtype=bool)
    grown, waiting = labels.ravel(), np.flatnonzero(passable & (labels == 0))
    waiting = waiting[: _grow(grown, width, waiting, steps - 1)]
    before = labels.copy()
    _grow(grown, width, waiting, 1)
    for others in (before[1:-1, 2:], before[1:-1, :-2], before[2:, 1:-1], before[:-2, 1:-1]):
        met[1:-1, 1:-1] |= (others != 0) & (others != labels[1:-1, 1:-1])
    return met & passable


@kernel
def _grow(labels: Ints, width: int, waiting: Ints, steps: int) -> int:
    # In each step, a waiting cell takes a neighbor's label. Those left go to the front.
    count, taken = len(waiting), np.empty(len(waiting), dtype=np.int32)
    for _ in range(steps):
        for k in range(count):
            cell = waiting[k]
            taken[k] = labels[cell + 1] or labels[cell - 1]
            taken[k] = taken[k] or labels[cell + width] or labels[cell - width]
        left = 0
        for k in range(count):
            labels[waiting[k]], waiting[left] = taken[k], waiting[k]
            left += taken[k] == 0
        count = left
    return count
