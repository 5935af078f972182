"""The kernels of fast marching and of graph search, and the queue that they share.

The queue is a row of buckets, each a doubly linked list of cells. A key's bucket is given by the
leading bits of its float32, so a bucket is at most 1/8192 of its keys wide, whatever the costs.
Cells are numbered row by row, in a grid with an impassable border.
"""

import math
from typing import Any

import numpy as np

from dejanav.core.types.arrays import Floats, Ints, inlined, kernel

#: The width of the border that `bordered` adds.
BORDER = 2
_Queue = tuple[Ints, Ints, float, int]
_Cell = int | np.integer[Any]
#: numba checks a signed index for being negative at every use.
_index = np.uint32


def bordered(cost: Floats) -> tuple[Floats, float, float]:
    """A copy of a grid of costs for a kernel to use up; the least cost; a bound on their sum."""
    copy = np.full((len(cost) + 2 * BORDER, cost.shape[1] + 2 * BORDER), np.inf, np.float32)
    copy[BORDER:-BORDER, BORDER:-BORDER] = cost
    least, total = _survey(copy.ravel())
    if not (least >= 0 and total >= 0):
        raise ValueError("a cost is negative or NaN")
    return copy, least, total


def numbered(cells: Ints, width: int) -> Ints:
    """Rows and columns, as numbers in a bordered grid of this width."""
    return (cells[..., 0].astype(np.int64) + BORDER) * width + cells[..., 1] + BORDER


@kernel
def _survey(cost: Floats) -> tuple[float, float]:
    # As integers, floats above zero keep their order, and the loop runs as SIMD.
    bits, infinite = cost.view(np.int32), np.int32(0x7F800000)
    least, most, finite = infinite, np.int32(0), np.int32(0)
    for k in range(len(bits)):
        least, most = min(least, bits[k]), max(most, bits[k])
        finite = max(finite, bits[k] if bits[k] < infinite else np.int32(0))
    total = float(np.int32(finite).view(np.float32)) * len(cost)
    return float(np.int32(least).view(np.float32)), np.nan if most > infinite else total


@inlined
def _bits(value: float) -> int:
    return int(np.float32(value).view(np.int32) >> 10)


@inlined
def _new_queue(cells: int, least: float, most: float) -> _Queue:
    # The buckets' heads follow the cells. Cell 0 is in the border, and stands for none.
    offset = min(256 * max(least, 1e-12 * most, 1e-30), 1e30)
    size = cells + _bits(offset + most) - _bits(offset) + 2
    after, before = np.empty(size, dtype=np.uint32), np.empty(cells, dtype=np.uint32)
    after[cells:] = 0
    return after, before, offset, cells - _bits(offset)


@inlined
def _put(queue: _Queue, cell: _Cell, key: float, cursor: int) -> None:
    after, before, offset, base = queue
    head = _index(min(max(_bits(key + offset) + base, cursor), len(after) - 1))
    first = after[head]
    after[_index(cell)], before[_index(cell)] = first, head
    after[head] = before[first] = cell


@inlined
def _drop(queue: _Queue, cell: _Cell) -> None:
    after, before, _, _ = queue
    following, previous = after[_index(cell)], before[_index(cell)]
    after[previous], before[following] = following, previous


@inlined
def _upwind(total: Floats, cell: _Cell, stride: int) -> tuple[float, bool]:
    # The value that a cell builds on along one axis, and whether that is of second order.
    low, high = total[_index(cell - stride)], total[_index(cell + stride)]
    second = total[_index(cell + (2 * stride if high < low else -2 * stride))]
    first = min(low, high)
    smooth = second < first < np.inf
    return first + (first - second) * (1 / 3) if smooth else first, smooth


@kernel
def march_cells(
    cost: Floats,
    width: int,
    least: float,
    most: float,
    seeds: Ints,
    last: int,
    beyond: float,
    total: Floats,
) -> None:
    """Solve |grad total| = cost outward from the seeds, until `beyond` past the `last` cell."""
    # A cell's cost is negated while it is in the queue, and only then does it have a key.
    queue, keys = _new_queue(len(cost), least, most), np.empty(len(cost))
    after, cursor, waiting, limit = queue[0], len(cost), 0, np.inf
    for seed in seeds:
        if cost[seed] < np.inf and not np.signbit(cost[seed]):
            cost[seed], keys[seed], waiting = -cost[seed], 0.0, waiting + 1
            _put(queue, seed, 0.0, cursor)
    while waiting:
        while after[_index(cursor)] == 0:
            cursor += 1
        cell = after[_index(cursor)]
        if keys[cell] > limit:
            break
        _drop(queue, cell)
        total[cell], cost[cell], waiting = keys[cell], np.inf, waiting - 1
        if cell == last:
            limit = keys[cell] + beyond
        for offset in (-1, 1, -width, width):
            near = np.int64(cell) + offset
            signed = cost[_index(near)]
            if signed == np.inf:
                continue
            step = abs(float(signed))
            (x, smooth_x), (y, smooth_y) = _upwind(total, near, 1), _upwind(total, near, width)
            key = min(x + step * (2 / 3 if smooth_x else 1), y + step * (2 / 3 if smooth_y else 1))
            if key > max(x, y):
                p, q = 2.25 if smooth_x else 1.0, 2.25 if smooth_y else 1.0
                root = math.sqrt(max((p + q) * step * step - p * q * (x - y) ** 2, 0.0))
                key = (p * x + q * y + root) * (1 / (p + q))
            if not np.signbit(signed):
                cost[_index(near)], waiting = -signed, waiting + 1
            elif key < keys[_index(near)]:
                _drop(queue, near)
            else:
                continue
            keys[_index(near)] = key
            _put(queue, near, key, cursor)


@kernel
def search_cells(
    cost: Floats,
    width: int,
    least: float,
    most: float,
    seeds: Ints,
    last: int,
    rate: float,
    beyond: float,
    total: Floats,
    path: Ints,
) -> int:
    """Search over 8 neighbors, guided by `rate` times the way left. Returns the path's length.

    A bucket has no order inside, so a cell that is reached more cheaply later is opened again.
    """
    queue, count = _new_queue(len(cost), least, 4 * most), len(cost)
    so_far, parent = np.full(count, np.inf), np.empty(count, dtype=np.int32)
    after, cursor, waiting, end = queue[0], count, 0, len(queue[0])
    last_row, last_column, root2 = last // width, last % width, math.sqrt(2)
    for seed in seeds:
        if so_far[seed] > 0:
            so_far[seed], parent[seed], waiting = 0.0, -1, waiting + 1
            _put(queue, seed, 0.0, cursor)
    while waiting:
        while after[_index(cursor)] == 0:
            cursor += 1
        cell = after[_index(cursor)]
        if cursor > end:
            break
        _drop(queue, cell)
        here = total[cell] = so_far[cell]
        waiting -= 1
        if cell == last:
            end = max(_bits(here + beyond + queue[2]) + queue[3], cursor)
        row = cell // _index(width)
        column, row = np.int64(cell) - row * width - last_column, row - last_row
        for i, j in ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
            near = _index(cell + i * width + j)
            value = here + (float(cost[cell]) + cost[near]) * (root2 / 2 if i and j else 0.5)
            # Rounding must not make one of two equal ways look cheaper.
            if not value * (1 + 1e-12) < so_far[near]:
                continue
            if max(cost[_index(cell + j)], cost[_index(cell + i * width)]) == np.inf:
                continue
            a, b = abs(row + i), abs(column + j)
            key = value + rate * (max(a, b) + (root2 - 1) * min(a, b))
            if key * (1 + 1e-12) >= so_far[_index(last)] + beyond:
                continue
            if so_far[near] < np.inf and total[near] == np.inf:
                _drop(queue, near)
            else:
                waiting += 1
            so_far[near], total[near], parent[near] = value, np.inf, cell
            _put(queue, near, key, cursor)

    length, step = 0, last if total[last] < np.inf else -1
    while step >= 0:
        path[length], step = step, parent[step]
        length += 1
    return length
