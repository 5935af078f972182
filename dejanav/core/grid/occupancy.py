"""The occupancy grid that mapping produces and everything after it reads."""

import cmath
import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from dejanav.core.geometry.poses import Box, Pose
from dejanav.core.grid.distance_transform import distance_within, distances_at, update_distances
from dejanav.core.grid.pages import zeros
from dejanav.core.grid.resampling import close_and_outline, resample
from dejanav.core.types.arrays import Floats, Ints, Mask, Record, kernel, shaped

#: Obstacles at least this high, in centimeters, are taken for walls.
WALL_HEIGHT = 130
#: Obstacles that were only felt are recorded as at most this high, in centimeters.
FELT_HEIGHT = 8
#: `Grid.clearance` is measured up to this many meters.
CLEARANCE_RANGE = 0.5
#: The side of the pieces in which a large map is worked on, in meters.
TILE = 32


class Grid(Record):
    """Square cells indexed ``[row, column]``, with rows along y. All outside it is unknown.

    `evidence` is positive where occupied, negative where free and zero where unknown. `height`
    is in centimeters: for an occupied cell the top of what was seen there, and for a free cell the
    level above which it was seen to be empty. A sensor that looks over a low obstacle therefore
    never erases it.

    A mapper may reuse the arrays in its next step; copy what you keep.
    """

    #: From this evidence on, an obstacle stands on floor that was once free, or was only felt.
    MOVABLE: ClassVar[int] = 8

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
    def unknown(resolution: float, around: ArrayLike = (0, 0), margin: float = 0.0) -> "Grid":
        """A map of nothing, which holds some points with a margin around them."""
        spots = np.reshape(around, (-1, 2))
        low = np.floor((spots.min(axis=0) - margin) / resolution)
        columns, rows = (np.floor((spots.max(axis=0) + margin) / resolution) - low + 1).astype(int)
        return Grid(
            evidence=zeros(rows, columns, np.int8),
            height=zeros(rows, columns, np.uint8),
            origin=np.round(low * resolution, 9).tolist(),
            resolution=resolution,
        )

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.evidence.shape[0], self.evidence.shape[1]

    @property
    def is_large(self) -> bool:
        """Whether it is longer than two tiles, so that it pays to work on parts of it."""
        return max(self.shape) * self.resolution > 2 * TILE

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
    def opaque(self) -> Mask:
        """Occupied cells and their eight neighbors, so that a gap in a wall shows nothing."""
        opaque = np.empty(self.shape, dtype=bool)
        _dilate(np.ascontiguousarray(self.evidence), opaque)
        return opaque

    @property
    def felt(self) -> Mask:
        """Obstacles that no sensor saw, but that the robot ran into."""
        return np.asarray((self.evidence == self.MOVABLE) & (self.height <= FELT_HEIGHT))

    @cached_property
    def clearance(self) -> Floats:
        """Meters from each cell to the nearest occupied one, up to `CLEARANCE_RANGE`."""
        return distance_within(self.occupied, self.resolution, CLEARANCE_RANGE)

    @property
    def span(self) -> Box:
        """The box around the cells' centers."""
        (x, y), size, (rows, columns) = self.origin, self.resolution, self.shape
        return x + size / 2, y + size / 2, x + (columns - 0.5) * size, y + (rows - 0.5) * size

    @property
    def seen(self) -> Box:
        """The box around all that is known."""
        known = self.evidence.view(np.uint8)
        rows = known.max(axis=1).nonzero()[0].tolist() or [0]
        columns = known[rows[0] : rows[-1] + 1].max(axis=0).nonzero()[0].tolist() or [0]
        return *self._center(rows[0], columns[0]), *self._center(rows[-1], columns[-1])

    @property
    def known_area(self) -> float:
        """The square meters that are free or occupied."""
        return int(np.count_nonzero(self.evidence)) * self.resolution**2

    def blank(self) -> Mask:
        """A mask of this grid's shape with no cell set."""
        return zeros(*self.shape, np.bool_)

    def cell(self, x: float, y: float) -> tuple[int, int]:
        """As `cells`, for one point."""
        (left, bottom), size = self.origin, self.resolution
        return math.floor((y - bottom) / size), math.floor((x - left) / size)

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
        values = np.empty(spots.shape[:-1], np.result_type(layer, outside))
        flat = np.ascontiguousarray(spots.reshape(-1, spots.shape[-1]))
        _sample(layer, flat, *self.origin, self.resolution, float(outside), values.reshape(-1))
        return values

    def clearance_at(self, points: Floats, limit: float = CLEARANCE_RANGE) -> Floats:
        """`clearance` under each point, up to `limit`; inf outside the grid.

        Unless it is at hand, it is worked out for these points alone, however large the map is.
        """
        if "clearance" in vars(self):
            found = self.sample(self.clearance, points, outside=np.inf)
            if limit < CLEARANCE_RANGE:
                np.minimum(found, limit, out=found, where=found < np.inf)
            return found
        cells = (points[..., :2].reshape(-1, 2) - self.origin) / self.resolution
        found = distances_at(self.evidence, cells, self.resolution, min(limit, CLEARANCE_RANGE))
        return found.reshape(points.shape[:-1])

    def covering(self, points: ArrayLike, margin: float = 0.0, slack: float = 0.0) -> "Grid":
        """This grid, grown if need be to hold the points with `margin` around them.

        A side that has to grow gets `slack` meters more, so that it seldom has to.
        """
        top, left, bottom, right = self._cells_around(points)
        pad, (rows, columns) = math.ceil(margin / self.resolution), self.evidence.shape
        over, under = [bottom + pad + 1 - rows, right + pad + 1 - columns], [pad - top, pad - left]
        if max(*over, *under) <= 0:
            return self
        before, after = np.maximum(under, 0), np.maximum(over, 0)
        extra = round(slack / self.resolution)
        before, after = before + extra * (before > 0), after + extra * (after > 0)
        (top, left), (bottom, right) = (-before).tolist(), (after + self.shape).tolist()
        return self._window(top, left, bottom, right)

    def part(self, points: ArrayLike) -> "Grid":
        """The box around some points, which must touch the grid. It shares this grid's arrays."""
        top, left, bottom, right = self._cells_around(points)
        cells = rows, columns = _inside(top, left, bottom + 1, right + 1)
        return Grid(
            evidence=self.evidence[cells],
            height=self.height[cells],
            origin=self._corner(rows.start, columns.start),
            resolution=self.resolution,
        )

    def excerpt(self, box: Box) -> "Grid":
        """A copy of what lies in a box. Its clearance knows of the obstacles outside it, too."""
        (top, left), (bottom, right) = self.cell(*box[:2]), self.cell(*box[2:])
        part = self._window(top, left, bottom + 1, right + 1)
        inside = min(top, left) >= 0 and bottom < self.shape[0] and right < self.shape[1]
        if inside and "clearance" in vars(self):
            clearance = self.clearance[top : bottom + 1, left : right + 1]
        else:
            near = math.ceil(CLEARANCE_RANGE / self.resolution)
            wider = top - near, left - near, bottom + 1 + near, right + 1 + near
            if np.count_nonzero(self.evidence[_inside(*wider)] > 0) == np.count_nonzero(
                part.occupied
            ):
                return part  # None is near, so its clearance can wait until it is needed.
            clearance = self._window(*wider).clearance[near:-near, near:-near]
        vars(part)["clearance"] = clearance.copy()
        return part

    def tiles(self, margin: float) -> Iterator[tuple[Box, "Grid"]]:
        """Boxes of whole meters that cover all that is known, each with an excerpt around it.

        Work on a large, sparse map then takes memory for one tile, and no time for empty ones.
        """
        low, high = np.floor(self.corners[0]), self.corners[2]
        if not self.is_large:
            yield (*low.tolist(), *np.ceil(high).tolist()), self
            return
        for x, y in itertools.product(
            *(np.arange(*ends, TILE) for ends in zip(low, high, strict=True))
        ):
            box = x, y, x + TILE, y + TILE
            if self.part(np.reshape(box, (2, 2))).evidence.any():
                yield box, self.excerpt(tuple(np.add(box, margin * np.array([-1, -1, 1, 1]))))

    def cleared(self, points: ArrayLike) -> "Grid":
        """This grid, or a copy of it, in which the cells under some points are free."""
        spots = np.ascontiguousarray(points, dtype=np.float64).reshape(-1, 2)
        if not len(spots) or (self.sample(self.evidence, spots, outside=-1) == -1).all():
            return self
        box = _free(evidence := self.evidence.copy(), spots, *self.origin, self.resolution)
        grid = Grid(
            evidence=evidence, height=self.height, origin=self.origin, resolution=self.resolution
        )
        if "clearance" in vars(self):
            clearance = vars(grid)["clearance"] = self.clearance.copy()
            update_distances(clearance, grid.occupied, box, self.resolution, CLEARANCE_RANGE)
        return grid

    def cropped(self) -> "Grid":
        """A copy without the unknown border."""
        if not self.evidence.any():
            return Grid.unknown(self.resolution)
        left, bottom, right, top = self.seen
        (row, column), (last_row, last_column) = self.cell(left, bottom), self.cell(right, top)
        return self._window(row, column, last_row + 1, last_column + 1)

    def moved(self, pose: Pose, resolution: float) -> "Grid":
        """This grid, whose frame lies at `pose`, resampled in the parent frame."""
        return self.warped(pose.apply, partial(pull_rigidly, pose.inverse()), resolution).cropped()

    def warped(
        self,
        forward: Callable[[Floats], Floats],
        pull: Callable[["Grid", "Grid"], None],
        resolution: float,
        margin: float = 0.0,
    ) -> "Grid":
        """This grid in the frame that `forward` takes points to, with a margin of unknown space.

        `pull` fills the second grid's cells from where they lie in the first.
        """
        source = self._window(0, 0, *self.shape)
        if not len(outline := close_and_outline(source.evidence, source.height)):
            return Grid.unknown(resolution)
        corners = forward(self.points(outline - 0.5))
        target = Grid.unknown(resolution, corners, margin)
        pull(source, target)
        if resolution > self.resolution:  # Sampling alone would step over thin walls.
            cells = tuple(target.cells(forward(source.points(cells_of(source.occupied)))).T)
            target.evidence[cells] = source.evidence[source.occupied]
            target.height[cells] = source.height[source.occupied]
        return target

    def over(self, older: "Grid") -> "Grid":
        """This grid laid over an older one of the same frame and resolution.

        The older grid shows wherever this one has not seen enough to contradict it.
        """
        span = self.span
        base = older.covering([span[:2], span[2:]])
        evidence, height = base.evidence.copy(), base.height.copy()
        row, column = base.cell(*span[:2])
        _overlay(evidence, height, self.evidence, self.height, row, column)
        return Grid(
            evidence=evidence, height=height, origin=base.origin, resolution=base.resolution
        )

    def pasted(self, patch: "Grid") -> "Grid":
        """A copy in which a grid of the same frame and resolution replaces all that it covers."""
        top, left, bottom, right = self._cells_around(np.reshape([self.span, patch.span], (4, 2)))
        grid = self._window(top, left, bottom + 1, right + 1)
        part = grid.part(np.reshape(patch.span, (2, 2)))
        part.evidence[:], part.height[:] = patch.evidence, patch.height
        return grid

    def _cells_around(self, points: ArrayLike) -> tuple[int, int, int, int]:
        """The least row and column of some points' cells, and the greatest."""
        spots = np.asarray(points, dtype=np.float64)
        xs, ys = spots.reshape(-1, spots.shape[-1]).T[:2].tolist()
        return self.cell(min(xs), min(ys)) + self.cell(max(xs), max(ys))

    def _window(self, top: int, left: int, bottom: int, right: int) -> "Grid":
        """A copy of some rows and columns, which may lie outside."""
        layers = [zeros(bottom - top, right - left, dtype) for dtype in (np.int8, np.uint8)]
        source = _inside(top, left, bottom, right)
        for layer, own in zip(layers, (self.evidence[source], self.height[source]), strict=True):
            layer[max(-top, 0) :, max(-left, 0) :][: own.shape[0], : own.shape[1]] = own
        origin = self._corner(top, left)
        return Grid(evidence=layers[0], height=layers[1], origin=origin, resolution=self.resolution)

    def _center(self, row: int, column: int) -> tuple[float, float]:
        x, y = self.origin
        return x + (column + 0.5) * self.resolution, y + (row + 0.5) * self.resolution

    def _corner(self, row: int, column: int) -> tuple[float, float]:
        x, y = self.origin
        return round(x + column * self.resolution, 9), round(y + row * self.resolution, 9)


def cells_of(mask: Mask) -> Ints:
    """The rows and columns of the set cells: `np.argwhere`, several times as fast on a map."""
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))


def pull_rigidly(pose: Pose, source: Grid, target: Grid) -> None:
    """Fill a blank grid, whose frame lies at a pose in that of another."""
    first = complex(*(pose.apply(target.points([0, 0])) - source.origin)) / source.resolution
    step = cmath.rect(target.resolution / source.resolution, pose.yaw)
    resample(source.evidence, source.height, first, step, target.evidence, target.height)


def _inside(top: int, left: int, bottom: int, right: int) -> tuple[slice, slice]:
    """Those of some rows and columns that a grid has."""
    return slice(max(top, 0), max(bottom, 0)), slice(max(left, 0), max(right, 0))


@kernel
def _sample(
    layer: NDArray[np.generic],
    points: Floats,
    x: float,
    y: float,
    size: float,
    outside: float,
    values: Floats,
) -> None:
    for k in range(len(points)):
        column, row = (points[k, 0] - x) / size, (points[k, 1] - y) / size
        if 0 <= row < layer.shape[0] and 0 <= column < layer.shape[1]:
            values[k] = layer[np.uint32(row), np.uint32(column)]
        else:
            values[k] = outside


@kernel
def _dilate(evidence: Ints, opaque: Mask) -> None:
    # The loops run as SIMD.
    rows, columns = evidence.shape
    most = np.empty(columns + 2, np.int8)
    most[0] = most[-1] = 0
    for row in range(rows):
        above, own, below = (
            evidence[max(row - 1, 0)],
            evidence[row],
            evidence[min(row + 1, rows - 1)],
        )
        line = opaque[row]
        for k in range(columns):
            most[k + 1] = max(max(above[k], own[k]), below[k])
        for k in range(columns):
            line[k] = max(max(most[k], most[k + 1]), most[k + 2]) > 0


@kernel
def _free(
    evidence: Ints, points: Floats, x: float, y: float, size: float
) -> tuple[int, int, int, int]:
    # Returns the least and the greatest row and column of the cells under the points.
    top, left, bottom, right = len(evidence), evidence.shape[1], -1, -1
    for k in range(len(points)):
        column, row = math.floor((points[k, 0] - x) / size), math.floor((points[k, 1] - y) / size)
        if 0 <= row < evidence.shape[0] and 0 <= column < evidence.shape[1]:
            evidence[row, column] = -1
            top, bottom = min(top, row), max(bottom, row)
            left, right = min(left, column), max(right, column)
    return top, left, bottom, right


@kernel
def _overlay(
    evidence: Ints, height: Ints, new_evidence: Ints, new_height: Ints, row: int, column: int
) -> None:
    # The inner loop has no branches, and runs as SIMD.
    for i in range(len(new_evidence)):
        news, levels = new_evidence[i], new_height[i]
        olds, old_levels = evidence[row + i, column:], height[row + i, column:]
        for j in range(len(news)):
            new, level, old, old_level = news[j], levels[j], olds[j], old_levels[j]
            # These are 0 or -1, to mask with.
            taken = -np.int8((new > 0) | ((new < 0) & ((old <= 0) | (level <= old_level))))
            solid, open_ = -np.int8((new > 0) & (old > 0)), -np.int8((new < 0) & (old < 0))
            level = max(level, np.uint8(old_level & solid))
            level = min(level, np.uint8(old_level | ~open_))
            olds[j] = old ^ ((old ^ new) & taken)
            old_levels[j] = old_level ^ ((old_level ^ level) & taken)
