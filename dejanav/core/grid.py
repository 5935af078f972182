"""The occupancy grid that mapping produces and everything after it reads."""

import math
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from dejanav.core.arrays import Floats, Ints, Mask, Record, kernel, shaped
from dejanav.core.geometry import Pose

#: Obstacles at least this high, in centimeters, are taken for walls.
WALL_HEIGHT = 130
#: `Grid.clearance` is measured up to this many meters.
CLEARANCE_RANGE = 0.5


class Grid(Record):
    """Square cells indexed ``[row, column]``, with rows along y. All outside it is unknown.

    `evidence` is positive where occupied, negative where free and zero where unknown. `height`
    is in centimeters: for an occupied cell the top of what was seen there, and for a free cell the
    level above which it was seen to be empty. A sensor that looks over a low obstacle therefore
    never erases it.

    A mapper may reuse the arrays in its next step; copy what you keep.
    """

    evidence: Annotated[NDArray[np.int8], shaped(np.int8, None, None)]
    height: Annotated[NDArray[np.uint8], shaped(np.uint8, None, None)]
    origin: tuple[float, float] = Field(description="The corner of cell [0, 0] with least x, y")
    resolution: float = Field(ge=0.005)

    @model_validator(mode="after")
    def _layers_agree(self) -> "Grid":
        if self.evidence.shape != self.height.shape or not self.evidence.size:
            raise ValueError("evidence and height must have the same shape, of at least one cell")
        return self

    @staticmethod
    def from_masks(
        free: Mask, occupied: Mask, resolution: float, origin: tuple[float, float] = (0.0, 0.0)
    ) -> "Grid":
        """A flat map, whose obstacles all count as walls."""
        evidence = np.where(occupied, 1, np.where(free, -1, 0)).astype(np.int8)
        height = np.where(occupied, 255, 0).astype(np.uint8)
        return Grid(evidence=evidence, height=height, origin=origin, resolution=resolution)

    @staticmethod
    def unknown(resolution: float) -> "Grid":
        """A map of nothing."""
        nothing = np.zeros((1, 1), dtype=bool)
        return Grid.from_masks(nothing, nothing, resolution)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.evidence.shape[0], self.evidence.shape[1]

    @property
    def corners(self) -> Floats:
        """The four corners of the area covered."""
        rows, columns = self.shape
        cells = np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]])
        return np.asarray(np.array(self.origin) + cells * self.resolution)

    @cached_property
    def occupied(self) -> Mask:
        """Cells that hold an obstacle."""
        return self.evidence > 0

    @cached_property
    def free(self) -> Mask:
        """Cells in which no obstacle was seen."""
        return self.evidence < 0

    @cached_property
    def walls(self) -> Mask:
        """Occupied cells too high to reach or see across."""
        return self.occupied & (self.height >= WALL_HEIGHT)

    @cached_property
    def clearance(self) -> Floats:
        """Meters from each cell to the nearest occupied one, up to `CLEARANCE_RANGE`."""
        return distance_within(self.occupied, self.resolution, CLEARANCE_RANGE)

    def cells(self, points: ArrayLike) -> Ints:
        """The row and column of each point. They may lie outside the grid."""
        offset = np.asarray(points, dtype=np.float64)[..., :2] - self.origin
        return np.floor(offset[..., ::-1] / self.resolution).astype(np.int64)

    def points(self, cells: ArrayLike) -> Floats:
        """The x, y of each cell's center."""
        centers: Floats = self.origin + (np.asarray(cells)[..., ::-1] + 0.5) * self.resolution
        return centers

    def centers(self, pose: Pose = Pose()) -> Floats:  # noqa: B008
        """Rows × columns × 2: every cell's center, if the grid's frame lay at `pose`."""
        turn = complex(math.cos(pose.yaw), math.sin(pose.yaw))
        ys, xs = ((np.arange(count) + 0.5) * self.resolution * turn for count in self.shape)
        plane = (xs + complex(*pose.apply(self.origin))) + 1j * ys[:, None]
        return np.asarray(plane.view(np.float64).reshape(*self.shape, 2))

    def sample(self, layer: NDArray[np.generic], points: ArrayLike, outside: float = 0) -> Floats:
        """The value of an array of this grid's shape under each point."""
        spots = np.asarray(points, dtype=np.float64)
        flat = np.ascontiguousarray(spots.reshape(-1, spots.shape[-1]))
        index = np.empty(len(flat), dtype=np.int64)
        _flat_index(flat, *self.origin, self.resolution, *self.shape, index)
        return np.where(index < 0, outside, layer.take(index)).reshape(spots.shape[:-1])

    def covering(self, points: ArrayLike, margin: float = 0.0, slack: float = 0.0) -> "Grid":
        """This grid, grown if need be to hold the points with `margin` around them.

        A side that has to grow gets `slack` meters more, so that it seldom has to.
        """
        rows, columns = self.cells(points).reshape(-1, 2).T.tolist()
        pad = math.ceil(margin / self.resolution)
        over = [max(rows) + pad + 1 - self.shape[0], max(columns) + pad + 1 - self.shape[1]]
        under = [pad - min(rows), pad - min(columns)]
        if max(*over, *under) <= 0:
            return self
        before, after = np.maximum(under, 0), np.maximum(over, 0)
        extra = round(slack / self.resolution)
        before, after = before + extra * (before > 0), after + extra * (after > 0)
        widths = np.column_stack([before, after])
        return Grid(
            evidence=np.pad(self.evidence, widths),
            height=np.pad(self.height, widths),
            origin=self._corner(-before[0], -before[1]),
            resolution=self.resolution,
        )

    def part(self, points: ArrayLike) -> "Grid":
        """The box around some points, which must touch the grid. It shares this grid's arrays."""
        cells = self.cells(points).reshape(-1, 2)
        (top, left), (bottom, right) = cells.min(axis=0).clip(min=0), cells.max(axis=0) + 1
        return Grid(
            evidence=self.evidence[top:bottom, left:right],
            height=self.height[top:bottom, left:right],
            origin=self._corner(top, left),
            resolution=self.resolution,
        )

    def cropped(self) -> "Grid":
        """A copy without the unknown border."""
        rows = np.flatnonzero(self.evidence.any(axis=1))
        columns = np.flatnonzero(self.evidence.any(axis=0))
        if not len(rows):
            return Grid.unknown(self.resolution)
        window = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return Grid(
            evidence=self.evidence[window].copy(),
            height=self.height[window].copy(),
            origin=self._corner(rows[0], columns[0]),
            resolution=self.resolution,
        )

    def moved(self, pose: Pose, resolution: float) -> "Grid":
        """This grid, whose frame lies at `pose`, resampled in the parent frame."""
        source = self.cropped()
        target = Grid.unknown(resolution).covering(pose.apply(source.corners))
        origins = target.centers(pose.inverse())
        target.evidence[:] = source.sample(source.evidence, origins)
        target.height[:] = source.sample(source.height, origins)
        if resolution > self.resolution:  # Sampling alone would step over thin walls.
            solid = np.argwhere(source.occupied)
            cells = tuple(target.cells(pose.apply(source.points(solid))).T)
            target.evidence[cells] = source.evidence[source.occupied]
            target.height[cells] = source.height[source.occupied]
        return target.cropped()

    def over(self, older: "Grid") -> "Grid":
        """This grid laid over an older one of the same frame and resolution.

        The older grid shows wherever this one has not seen enough to contradict it.
        """
        base = older.covering(self.points([[0, 0], np.array(self.shape) - 1]))
        evidence, height = base.evidence.copy(), base.height.copy()
        row, column = base.cells(self.points([0, 0]))
        _overlay(evidence, height, self.evidence, self.height, row, column)
        return Grid(
            evidence=evidence, height=height, origin=base.origin, resolution=base.resolution
        )

    def _corner(self, row: int, column: int) -> tuple[float, float]:
        x, y = self.origin
        return round(x + column * self.resolution, 9), round(y + row * self.resolution, 9)


class Clearances:
    """Works out the `clearance` of a map that changes, only around where it has changed."""

    def __init__(self) -> None:
        self._last: Grid | None = None

    def of(self, grid: Grid) -> Grid:
        """The grid, with its clearance ready."""
        last, self._last = self._last, grid
        if last and (last.shape, last.origin) == (grid.shape, grid.origin):
            changed, clearance = last.occupied != grid.occupied, last.clearance
            if len(rows := np.flatnonzero(changed.any(axis=1))):
                columns = np.flatnonzero(changed[rows[0] : rows[-1] + 1].any(axis=0))
                reach = math.ceil(CLEARANCE_RANGE / grid.resolution)
                # Cells within reach of a change depend on those within twice that.
                inner, outer = (
                    tuple(slice(max(v[0] - k, 0), v[-1] + k + 1) for v in (rows, columns))
                    for k in (reach, 2 * reach)
                )
                clearance, fresh = clearance.copy(), np.empty_like(clearance)
                fresh[outer] = distance_within(
                    grid.occupied[outer], grid.resolution, CLEARANCE_RANGE
                )
                clearance[inner] = fresh[inner]
            vars(grid)["clearance"] = clearance
        # The evidence may be changed in place later, so what is derived from it is derived now.
        _ = grid.occupied, grid.clearance
        return grid


def distance_within(mask: Mask, resolution: float, limit: float) -> Floats:
    """Meters from each cell to the nearest set one, up to `limit`. That is 127 cells at most."""
    reach = math.ceil(limit / resolution)
    meters = np.minimum(np.sqrt(np.arange(reach**2 + 1)) * resolution, limit).astype(np.float32)
    distances = np.empty(mask.shape, dtype=np.float32)
    _distances(np.ascontiguousarray(mask), reach, meters, distances)
    return distances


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


@kernel
def _flat_index(
    points: Floats, x: float, y: float, size: float, rows: int, columns: int, index: Ints
) -> None:
    for k in range(len(points)):
        column, row = (points[k, 0] - x) / size, (points[k, 1] - y) / size
        inside = 0 <= row < rows and 0 <= column < columns
        index[k] = int(row) * columns + int(column) if inside else -1


@kernel
def _overlay(
    evidence: Ints, height: Ints, new_evidence: Ints, new_height: Ints, row: int, column: int
) -> None:
    for i in range(new_evidence.shape[0]):
        for j in range(new_evidence.shape[1]):
            new = new_evidence[i, j]
            if new == 0:
                continue
            old, old_level = evidence[row + i, column + j], height[row + i, column + j]
            level = new_height[i, j]
            if new < 0 < old and level > old_level:
                continue
            if new > 0 and old > 0:
                level = max(level, old_level)
            elif new < 0 and old < 0:
                level = min(level, old_level)
            evidence[row + i, column + j] = new
            height[row + i, column + j] = level
