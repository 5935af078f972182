"""Submaps: pieces of the grid that each move rigidly with one keyframe."""

import cmath
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dejanav import Floats, Grid, Ints, Mask, Pose, kernel
from dejanav.plugins.mapping.grid_update import GLIMPSED, TRANSIENT

#: After this many further submaps, about 60 m on, a loop that a submap lies on has been closed.
#: Only then does it replace what older ones have of its cells.
TRIM_DELAY = 30
#: A submap with fewer cells left is dropped.
MIN_CELLS = 8


@dataclass
class Submap:
    """The cells that a short stretch of the way touched, as they were at its end."""

    keyframe: float
    #: The pose of the corner that `cells` count from: now, and when it was last painted.
    pose: Pose
    painted: Pose
    #: Its width and depth in meters.
    size: tuple[float, float]
    #: Rows and columns; and for each its evidence and height, as bytes.
    cells: Ints
    values: Ints

    def box(self) -> list[tuple[float, float]]:
        """The least and the greatest x and y of its corners."""
        (width, depth), turn = self.size, cmath.rect(1, self.pose.yaw)
        corners = [turn * complex(x, y) for x in (0, width) for y in (0, depth)]
        xs, ys = [self.pose.x + c.real for c in corners], [self.pose.y + c.imag for c in corners]
        return [(min(xs), min(ys)), (max(xs), max(ys))]

    def placement(self, origin: Pose, resolution: float) -> tuple[complex, complex]:
        """In cells that count from `origin`: its first cell's center, and a step along a row."""
        x, y, yaw = origin.to(self.pose)
        turn = cmath.rect(1, yaw)
        return complex(x, y) / resolution + (0.5 + 0.5j) * turn, turn


class Submaps:
    """All finished submaps, oldest first. Their memory follows the area, and not the time."""

    def __init__(self, resolution: float) -> None:
        self._resolution = resolution
        self._all: list[Submap] = []
        self._boxes: Floats = np.empty((0, 2, 2))

    def add(self, grid: Grid, touched: Mask, bounds: Floats, keyframe: float) -> None:
        """Keep the static state of a grid's `touched` cells, which lie in `bounds`; unmark them."""
        part = grid.part(bounds)
        (top, left), (rows, columns) = grid.cell(*part.span[:2]), part.shape
        count = np.count_nonzero(touched[top : top + rows, left : left + columns])
        cells, values = np.empty((count, 2), np.uint16), np.empty((count, 2), np.uint8)
        _take(grid.evidence, grid.height, touched, top, left, rows, columns, cells, values)
        pose = Pose(*part.origin)
        size = columns * self._resolution, rows * self._resolution
        self._all.append(submap := Submap(keyframe, pose, pose, size, cells, values))
        self._boxes = np.concatenate([self._boxes, [submap.box()]])
        if len(self._all) > TRIM_DELAY + 1:
            self._trim(len(self._all) - TRIM_DELAY - 1)

    def move(self, shifts: Mapping[float, Pose]) -> float:
        """Move each with its keyframe; return the most that one is now from where it is painted."""
        furthest = 0.0
        for submap in self._all:
            submap.pose = shifts[submap.keyframe].compose(submap.pose)
            error = submap.painted.to(submap.pose)
            middle = complex(*submap.size) / 2
            drift = complex(error.x, error.y) + middle * (cmath.rect(1, error.yaw) - 1)
            furthest = max(furthest, abs(drift) + abs(middle * error.yaw) / 2)
        return furthest

    def bounds(self, room: float) -> Floats:
        """The least and the greatest x and y of all, with some meters of room around the newest."""
        self._boxes = np.array([submap.box() for submap in self._all]).reshape(-1, 2, 2)
        corners = np.vstack([*self._boxes, self._boxes[-1] + [[-room], [room]]])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def paint(self, grid: Grid) -> None:
        """Draw all into an empty grid that holds `bounds`, the newer over the older."""
        frame, layers = (Pose(*grid.origin), grid.resolution), (grid.evidence, grid.height)
        for submap in self._all:
            submap.painted = submap.pose
            _paint(submap.cells, submap.values, *submap.placement(*frame), *layers)
        for submap in self._all:
            _close_seams(submap.cells, *submap.placement(*frame), *layers)

    def _trim(self, index: int) -> None:
        """Take the cells that one submap shows out of all older ones."""
        newer, (low, high), size = self._all[index], self._boxes[index], self._resolution
        # The mask is in the submap's own frame, where it has no seams, with a border of one cell.
        covered = np.zeros([round(side / size) + 2 for side in newer.size[::-1]], dtype=bool)
        _cover(newer.cells, newer.values, covered)
        origin, boxes = newer.pose.compose(Pose(-size, -size)), self._boxes[:index]
        near = np.flatnonzero(((boxes[:, 0] < high) & (boxes[:, 1] > low)).all(axis=1))
        for k in near[::-1].tolist():
            old = self._all[k]
            first, step = old.placement(origin, size)
            count = _keep_uncovered(old.cells, old.values, first, step, covered)
            if count < MIN_CELLS:
                del self._all[k]
                self._boxes = np.delete(self._boxes, k, axis=0)
            elif count < len(old.cells):
                old.cells, old.values = old.cells[:count].copy(), old.values[:count].copy()


@kernel
def _take(
    evidence: Ints,
    height: Ints,
    touched: Mask,
    top: int,
    left: int,
    rows: int,
    columns: int,
    cells: Ints,
    values: Ints,
) -> None:
    count = 0
    for row in range(rows):
        marks = touched[top + row, left : left + columns]
        for column in range(columns):
            if marks[column]:
                cell = np.uint32(top + row), np.uint32(left + column)
                cells[count, 0], cells[count, 1], values[count, 1] = row, column, height[cell]
                values[count, 0] = GLIMPSED if evidence[cell] == TRANSIENT else evidence[cell]
                marks[column], count = False, count + 1


@kernel
def _paint(
    cells: Ints, values: Ints, first: complex, step: complex, evidence: Ints, height: Ints
) -> None:
    # Two cells may land on one, so the obstacles go last.
    for solid in (False, True):
        for k in range(len(cells)):
            if (np.int8(values[k, 0]) > 0) == solid:
                spot = first + step * complex(cells[k, 1], cells[k, 0])
                cell = np.uint32(spot.imag), np.uint32(spot.real)
                evidence[cell], height[cell] = np.int8(values[k, 0]), values[k, 1]


@kernel
def _close_seams(cells: Ints, first: complex, step: complex, evidence: Ints, height: Ints) -> None:
    # Unknown slivers of one or two cells open where submaps turn or part. They are no frontiers.
    for k in range(len(cells)):
        spot = first + step * complex(cells[k, 1], cells[k, 0])
        row, column = int(spot.imag), int(spot.real)
        for i, j in ((0, 1), (1, 0)):
            if evidence[row + i, column + j] == 0 and evidence[row, column] < 0:
                gap = 1 if evidence[row + 2 * i, column + 2 * j] else 2
                if evidence[row + (gap + 1) * i, column + (gap + 1) * j] < 0:
                    for n in range(1, gap + 1):
                        evidence[row + n * i, column + n * j] = GLIMPSED
                        height[row + n * i, column + n * j] = height[row, column]


@kernel
def _cover(cells: Ints, values: Ints, covered: Mask) -> None:
    for k in range(len(cells)):
        row, column = cells[k, 0] + 1, cells[k, 1] + 1
        covered[row, column] = True
        if np.int8(values[k, 0]) > 0:  # An older wall just behind this one is the same wall.
            covered[row - 1, column] = covered[row + 1, column] = True
            covered[row, column - 1] = covered[row, column + 1] = True


@kernel
def _keep_uncovered(cells: Ints, values: Ints, first: complex, step: complex, covered: Mask) -> int:
    # Moves them to the front, and returns their number.
    count, (rows, columns) = 0, covered.shape
    for k in range(len(cells)):
        spot = first + step * complex(cells[k, 1], cells[k, 0])
        inside = 0 <= spot.imag < rows and 0 <= spot.real < columns
        if not (inside and covered[np.uint32(spot.imag), np.uint32(spot.real)]):
            for j in range(2):
                cells[count, j], values[count, j] = cells[k, j], values[k, j]
            count += 1
    return count
