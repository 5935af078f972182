"""A map prepared for place recognition: its obstacle points, and registration against them."""

from functools import cached_property

import numpy as np

from dejanav.core.geometry.correlation import LikelihoodField, Query
from dejanav.core.geometry.poses import Pose
from dejanav.core.geometry.registration import ScanMatcher
from dejanav.core.geometry.scans import Scan
from dejanav.core.geometry.voxels import best_in_voxels
from dejanav.core.types.arrays import Complex, Floats, Ints, inlined, kernel
from dejanav.core.types.objects import Instance, around
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.constellations import Landmarks
from dejanav.memory.place_recognition.deformation import Warp

#: The meters between a map's obstacle points.
SPACING = 0.1
#: The correlative search's cells in meters. Its points are so far apart that few share a cell.
SEARCH_CELL, SEARCH_SPACING = 0.25, 0.375
#: It uses the obstacles within this many meters, and this many of them. More find no more places.
QUERY_RADIUS, SEARCH_POINTS = 5.0, 70
#: A pose is refined on this many points at most, from a guess with these standard deviations.
MAX_POINTS, GUESS_SIGMAS = 500, np.array([0.3, 0.3, 0.1])
#: A map is searched for obstacles this many cells at a time.
STRIP = 2**20
#: A normal is taken from the free cells in a window of this side around an obstacle.
WINDOW = 5
_HALF, _CENTER = WINDOW // 2, WINDOW**2 // 2
#: A window's cells are the bits of an integer, row after row. These are those of its first row and
#: first column; and all but those of the first column, and of the last.
_ROW, _COLUMN = 2**WINDOW - 1, sum(1 << WINDOW * row for row in range(WINDOW))
_NOT_FIRST, _NOT_LAST = ~_COLUMN, ~(_COLUMN << WINDOW - 1)
#: For the bits of a row: how many are set, and the sum of their offsets from its middle.
_BITS = np.arange(_ROW + 1)[:, None] >> np.arange(WINDOW) & 1
_COUNTS, _OFFSETS = _BITS.sum(axis=1), _BITS @ (np.arange(WINDOW) - _HALF)


class MatchMap:
    """A map, with what aligning and comparing need of it."""

    def __init__(self, world: World) -> None:
        self.whole, self.grid, self.corners = world, world.grid, world.grid.corners
        #: Without the objects that were rejected, which are no landmarks.
        self.world = world.replace(objects=world.believed)

    def unabridged(self) -> World:
        """The map that this was made of."""
        return self.whole

    def around(self, other: "MatchMap", warp: Warp) -> "MatchMap":
        """This map, with a `grid` that holds at least the part that `warp` lays another map on."""
        return self

    @cached_property
    def scan(self) -> Scan:
        """The faces of the obstacles, with normals toward the free space."""
        grid = self.grid
        faces = _faces(grid.evidence, _occupied(grid.evidence))
        points, normals = _complex(grid.points(faces[:, :2])), _complex(faces[:, :1:-1])
        sigmas = np.full(len(points), grid.resolution)
        return Scan(points, normals / np.abs(normals), sigmas).thinned(SPACING)

    @cached_property
    def surface(self) -> Floats:
        """One point to a square: x, y, the top's height in centimeters, and the normal's angle."""
        scan = self.scan
        points = np.column_stack([scan.points.real, scan.points.imag])
        tops = self.grid.sample(self.grid.height, points)
        return spread(np.column_stack([points, tops, np.angle(scan.normals)]), SPACING)

    @cached_property
    def last_seen(self) -> float:
        """When any of its objects was last seen."""
        return max((item.last_seen for item in self.whole.objects), default=0.0)

    @cached_property
    def landmarks(self) -> Landmarks:
        """The objects, as constellation matching takes them."""
        return Landmarks.of(self.world.objects)

    def objects_near(self, points: Floats, gap: float) -> list[Instance]:
        """The objects that come within `gap` of the box around some points."""
        (left, bottom), (right, top) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return around(self.world.objects, (left, bottom, right, top), gap)

    def near(self, spot: Pose) -> Scan:
        """The part of `scan` around a spot."""
        return self.scan[np.abs(self.scan.points - complex(spot.x, spot.y)) < QUERY_RADIUS]

    def query(self, spot: Pose, yaw: float, meters: float, radians: float) -> Query:
        """What is around a spot, to search another map for, about a heading and within a window."""
        sample = self.near(spot).moved(spot.inverse()).thinned(SEARCH_SPACING)
        return Query(sample[:: len(sample) // SEARCH_POINTS + 1], yaw, meters, radians, SEARCH_CELL)

    def search(self, query: Query, position: Floats) -> list[tuple[float, Pose]]:
        """The best pose of a scan around a position, and its score; if it has any."""
        x, y = position.tolist()
        return self.field.peaks(query, x, y, 1) if len(self.scan) else []

    def refine(self, scan: Scan, pose: Pose) -> Pose:
        """The nearby pose at which a scan fits this map best."""
        if not (len(scan) and len(self.scan)):
            return pose
        scan = scan[:: len(scan) // MAX_POINTS + 1]
        middle = Pose(scan.points.real.mean(), scan.points.imag.mean())
        guess, information = pose.compose(middle), np.diag(GUESS_SIGMAS**-2)
        fit = self._matcher.align(scan.moved(middle.inverse()), guess, guess, information)
        return fit.pose.compose(middle.inverse())

    @cached_property
    def _matcher(self) -> ScanMatcher:
        return ScanMatcher(self.scan)

    @cached_property
    def field(self) -> LikelihoodField:
        """What `search` reads."""
        step = max(int(SEARCH_CELL / self.grid.resolution), 1)
        floor = np.argwhere(self.grid.evidence[::step, ::step] < 0) * step
        return LikelihoodField(self.scan, _complex(self.grid.points(floor)), SEARCH_CELL)


def spread(points: Floats, spacing: float) -> Floats:
    """The first point in each square of this side."""
    same = np.zeros(len(points), dtype=np.int64)
    return points[best_in_voxels(_complex(points), same, same.astype(float), spacing)]


def _occupied(evidence: Ints) -> Ints:
    """The flat indices of the occupied cells, found without a mask of the whole map."""
    flat = evidence.ravel()
    starts = range(0, flat.size, STRIP)
    return np.concatenate([np.flatnonzero(flat[k : k + STRIP] > 0) + k for k in starts])


def _complex(points: Floats | Ints) -> Complex:
    return np.asarray(points[:, 0] + 1j * points[:, 1], dtype=np.complex128)


@inlined
def _free_around(evidence: Ints, row: int, column: int) -> int:
    free = 0
    for i in range(max(row - _HALF, 0), min(row + _HALF + 1, evidence.shape[0])):
        for j in range(max(column - _HALF, 0), min(column + _HALF + 1, evidence.shape[1])):
            bit = WINDOW * (i - row) + j - column + _CENTER
            free |= int(evidence[np.uint32(i), np.uint32(j)] < 0) << bit
    return free


@inlined
def _normal(free: int, seed: int) -> tuple[int, int]:
    # The sum of the offsets to the window's free cells that a flood fill reaches from `seed`.
    reached, before, up, right = seed, 0, 0, 0
    while reached != before:
        beside = (reached << 1 & _NOT_FIRST) | (reached >> 1 & _NOT_LAST)
        before, reached = reached, free & (reached | beside | reached << WINDOW | reached >> WINDOW)
    for row in range(WINDOW):
        bits = reached >> WINDOW * row & _ROW
        up, right = up + (row - _HALF) * _COUNTS[bits], right + _OFFSETS[bits]
    return up, right


@kernel
def _faces(evidence: Ints, occupied: Ints) -> Ints:
    # For each side of an occupied cell that a free one touches: the cell, and its normal.
    faces, count = np.empty((4 * len(occupied), 4), dtype=np.int32), 0
    for cell in occupied:
        row, column = divmod(cell, evidence.shape[1])
        free = _free_around(evidence, row, column)
        for i, j in ((0, 1), (0, -1), (1, 0), (-1, 0)):
            seed = 1 << (WINDOW * i + j + _CENTER)
            if free & seed:
                up, right = _normal(free, seed)
                if up * i + right * j <= 0:  # A thin post has no normal of its own.
                    up, right = i, j
                faces[count, 0], faces[count, 1] = row, column
                faces[count, 2], faces[count, 3], count = up, right, count + 1
    return faces[:count]
