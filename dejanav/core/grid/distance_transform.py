"""A truncated Euclidean distance transform."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dejanav.core.types.arrays import Floats, Ints, Mask, kernel

#: So many rows are worked on at once, so that a large map takes little memory besides the result.
STRIP = 512


def distance_within(mask: Mask, resolution: float, limit: float) -> Floats:
    """Meters from each cell to the nearest set one, up to `limit`. That is 127 cells at most."""
    reach, distances = math.ceil(limit / resolution), np.empty(mask.shape, dtype=np.float32)
    for top in range(0, len(mask), STRIP):
        first = max(top - reach, 0)
        squares = _squares(np.ascontiguousarray(mask[first : top + STRIP + reach]), reach)
        _look_up(
            squares[top - first :], _meters(reach, resolution, limit), distances[top : top + STRIP]
        )
    return distances


def distances_at(evidence: Ints, cells: Floats, resolution: float, limit: float) -> Floats:
    """`distance_within` of the cells above zero, at some columns and rows only; inf outside."""
    reach, distances = math.ceil(limit / resolution), np.empty(len(cells), dtype=np.float32)
    _search_around(evidence, cells, reach, _meters(reach, resolution, limit), distances)
    return distances


@dataclass(frozen=True)
class PackedDistances:
    """`distance_within` in half the memory, for large maps. Indexing it gives meters."""

    #: Each cell's squared distance in cells, and the meters for each of those.
    squares: Ints
    meters: Floats

    @staticmethod
    def of(mask: Mask, resolution: float, limit: float) -> "PackedDistances":
        """From each cell to the nearest set one, up to `limit`."""
        reach = math.ceil(limit / resolution)
        squares = _squares(np.ascontiguousarray(mask), reach)[:, : mask.shape[1]]
        return PackedDistances(squares.copy(), _meters(reach, resolution, limit))

    def __getitem__(self, index: Mask | tuple[Ints, ...]) -> Floats:
        return self.meters[self.squares[index]]


def update_distances(
    distances: Floats, mask: Mask, cells: tuple[int, int, int, int], resolution: float, limit: float
) -> None:
    """Redo `distance_within` in place, after changes from one row and column to another."""
    (top, left, bottom, right), near = cells, math.ceil(limit / resolution)
    # Cells within reach of a change depend on those within twice that.
    row, column = max(top - 2 * near, 0), max(left - 2 * near, 0)
    outer = np.s_[row : bottom + 2 * near + 1, column : right + 2 * near + 1]
    inner = np.s_[
        max(top - near, 0) - row : bottom + near + 1 - row,
        max(left - near, 0) - column : right + near + 1 - column,
    ]
    distances[outer][inner] = distance_within(mask[outer], resolution, limit)[inner]


@lru_cache(maxsize=16)
def _meters(reach: int, resolution: float, limit: float) -> Floats:
    """By squared distance in cells."""
    meters: Floats = np.minimum(np.sqrt(np.arange(reach**2 + 1)) * resolution, limit)
    return meters.astype(np.float32)


@kernel
def _squares(mask: Mask, reach: int) -> Ints:
    # Down each column, then along all rows at once, in whole cells. The loops run as SIMD.
    # Each row of the result has `reach` columns of padding.
    rows, columns = mask.shape
    gaps = np.full((rows + 2, columns + reach), reach, dtype=np.int16)
    for row in range(rows):
        above, here, solid = gaps[row], gaps[row + 1], mask[row]
        for column in range(columns):
            here[column] = min(np.int16(above[column] + 1), np.int16(reach * (not solid[column])))
    for row in range(rows, 0, -1):
        here, below = gaps[row], gaps[row + 1]
        for column in range(columns):
            here[column] = min(here[column], np.int16(below[column] + 1))
    squares, first = gaps.ravel(), gaps.shape[1]
    for k in range(len(squares)):
        squares[k] *= squares[k]
    least = squares[first:-first].copy()
    for shift in range(1, reach + 1):
        left, right, extra = squares[first - shift :], squares[first + shift :], np.int16(shift**2)
        for k in range(len(least)):
            least[k] = min(least[k], np.int16(min(left[k], right[k]) + extra))
    return least.reshape(rows, first)


@kernel
def _look_up(squares: Ints, meters: Floats, distances: Floats) -> None:
    for row in range(len(distances)):
        line, found = distances[row], squares[row]
        for column in range(len(line)):
            line[column] = meters[np.uint16(found[column])]


@kernel
def _search_around(
    evidence: Ints, cells: Floats, reach: int, meters: Floats, distances: Floats
) -> None:
    # Row by row from the cell's own outward, for as long as a row may hold a nearer obstacle.
    rows, columns = evidence.shape
    for k in range(len(cells)):
        distances[k] = np.inf
        if not (0 <= cells[k, 1] < rows and 0 <= cells[k, 0] < columns):
            continue
        row, column, least, i = int(cells[k, 1]), int(cells[k, 0]), reach**2, 0
        while i * i < least:
            if 0 <= row + i < rows:
                for j in range(max(column - reach + 1, 0), min(column + reach, columns)):
                    if evidence[np.uint32(row + i), np.uint32(j)] > 0:
                        least = min(least, i * i + (j - column) ** 2)
            i = -i if i > 0 else 1 - i
        distances[k] = meters[least]
