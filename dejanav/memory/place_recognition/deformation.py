"""Non-rigid registration: a pose and a smooth deformation field, which takes up drift."""

import cmath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solveh_banded

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import CLEARANCE_RANGE, Grid, pull_rigidly
from dejanav.core.types.arrays import Floats, Ints, inlined, kernel
from dejanav.core.types.objects import Instance, with_points
from dejanav.core.types.world import World

#: The bend is given on a lattice of this spacing, in meters.
SPACING = 2.5
#: How many obstacle points it takes to pull two neighbors of the lattice apart.
STIFFNESS = 2.0
#: The same for pulling a node from its place. It only keeps the equations well posed.
ANCHORAGE = 0.01
#: A point within the first of these meters of the other map's obstacles overlaps them. If it is on
#: floor and beyond the second, nearly two cells, it is astray.
OVERLAP, ASTRAY = 0.4, 0.09
#: A bend is fitted only to this many points, 15 m of outline, of which this share are astray.
MIN_POINTS, MIN_ASTRAY = 150, 0.03
#: The Cauchy loss's scale in each iteration, in meters: from the drift of a house down to a cell.
SCALES = 0.3, 0.2, 0.12, 0.08, 0.06
#: Within this many meters, a cell less than clearances are measured to, those have a slope.
CAPTURE = CLEARANCE_RANGE - 0.05
#: The shifts that move a point: x and y at the four corners of its square.
_TERMS = 8


@dataclass(frozen=True)
class Warp:
    """Takes points by `pose`, then shifts them by `shifts`: rows × columns × 2 from `origin`."""

    pose: Pose
    origin: tuple[float, float] = (0.0, 0.0)
    shifts: Floats | None = None
    backward: bool = False

    def inverse(self) -> "Warp":
        """The way back. It is exact for no bend, and within millimeters for a slight one."""
        return Warp(self.pose, self.origin, self.shifts, not self.backward)

    def apply(self, points: Floats) -> Floats:
        """Move points. Columns past x, y are kept."""
        moved = np.array(points, float, order="C") if self.backward else self.pose.apply(points)
        if self.shifts is not None:
            flat = moved.reshape(-1, moved.shape[-1])
            _bend(flat, *self.origin, self.shifts, -1.0 if self.backward else 1.0)
        return self.pose.inverse().apply(moved) if self.backward else moved

    def carry(self, pose: Pose) -> Pose:
        """Move a pose."""
        x, y = self.apply(np.array([pose[:2]]))[0].tolist()
        return Pose(x, y, self._rigid.compose(pose).yaw)

    def agrees(self, other: "Warp", pose: Pose, meters: float, radians: float) -> bool:
        """Whether both move a pose to the same place, within some bounds."""
        error = self.carry(pose).to(other.carry(pose))
        return Pose().distance(error) < meters and abs(error.yaw) < radians

    def surfaces(self, objects: Sequence[Instance]) -> Floats:
        """The points of some objects, moved and end to end."""
        points = self.apply(np.concatenate([np.empty((0, 4)), *(item.points for item in objects)]))
        points[:, 3] = (points[:, 3] + self._rigid.yaw) % (2 * np.pi)
        return points

    def instances(self, objects: Sequence[Instance]) -> tuple[Instance, ...]:
        """Move objects."""
        return with_points(objects, self.surfaces(objects))

    def world(self, world: World, resolution: float, margin: float = 0.0) -> World:
        """A whole map, resampled, with a margin of unknown space."""
        if self.shifts is None and not any(self.pose) and resolution == world.grid.resolution:
            span = np.reshape(world.grid.span, (2, 2))
            return world.replace(grid=world.grid.covering(span, margin))
        pull: Callable[[Grid, Grid], None]
        if self.shifts is None:
            pull = partial(pull_rigidly, self._rigid.inverse())
        else:
            pull, margin = self.inverse()._resample, margin + float(np.abs(self.shifts).max())
        grid = world.grid.warped(self.apply, pull, resolution, margin)
        snapshots = [s.model_copy(update={"pose": self.carry(s.pose)}) for s in world.snapshots]
        moved = world.replace(objects=self.instances(world.objects)).annotations_moved(self.carry)
        passages = tuple(passage.moved(self.carry) for passage in world.passages)
        return moved.replace(grid=grid, snapshots=tuple(snapshots), passages=passages)

    def _resample(self, source: Grid, target: Grid) -> None:
        """Give each of a blank grid's cells the value at the spot that this warp takes it to."""
        assert self.shifts is not None
        (x, y, yaw), bend = self._rigid, (*self.origin, self.shifts, self.backward)
        old, new = (
            (grid.evidence, grid.height, complex(*grid.origin), grid.resolution)
            for grid in (source, target)
        )
        _pull(*old, *new, cmath.rect(1, yaw), complex(x, y), *bend)

    @property
    def most_bend(self) -> float:
        """A bound on the meters by which the bend moves two points apart: 2√2 times any shift."""
        return 0.0 if self.shifts is None else 3 * float(np.abs(self.shifts).max())

    @property
    def _rigid(self) -> Pose:
        return self.pose.inverse() if self.backward else self.pose


def fit_warp(points: Floats, pose: Pose, grid: Grid) -> Warp:
    """The least bend that puts obstacle points, given a rigid pose, onto a grid's obstacles."""
    placed = pose.apply(points[:, :2])
    gaps = grid.clearance_at(placed)
    overlap = gaps < OVERLAP
    astray = overlap & (gaps > ASTRAY) & (grid.sample(grid.evidence, placed) < 0)
    if overlap.sum() < MIN_POINTS or astray.sum() < MIN_ASTRAY * overlap.sum():
        return Warp(pose)

    placed = placed[overlap]
    origin = placed.min(axis=0)
    columns, rows = ((placed.max(axis=0) - origin) / SPACING).astype(int) + 2
    shifts, size = np.zeros((rows, columns, 2)), grid.resolution
    warp = Warp(Pose(), (origin[0], origin[1]), shifts)

    # Each point is pulled to its nearest obstacle, which tells only of the axis it is pulled along.
    probes = size * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])[:, None]
    for scale in SCALES:
        gaps = grid.clearance_at(warp.apply(placed) + probes)
        gap, east, west, north, south = gaps.clip(max=CLEARANCE_RANGE)
        weights = (gap < CAPTURE) / (1 + (gap / scale) ** 2)
        pulls = np.column_stack(
            [(east - west) / (2 * size), (north - south) / (2 * size), gap, weights]
        )
        bands, gradient = np.zeros((2 * columns + 4, shifts.size)), np.zeros(shifts.size)
        _linearize((placed - origin) / SPACING, pulls.astype(float), shifts, bands, gradient)
        shifts -= solveh_banded(bands, gradient, lower=True).reshape(shifts.shape)
    return Warp(pose, warp.origin, shifts)


@inlined
def _shift(point: complex, x: float, y: float, shifts: Floats) -> complex:
    # Bilinear interpolation on the lattice that begins at x, y.
    u = min(max((point.real - x) / SPACING, 0.0), shifts.shape[1] - 1 - 1e-6)
    v = min(max((point.imag - y) / SPACING, 0.0), shifts.shape[0] - 1 - 1e-6)
    i, j = np.uint32(v), np.uint32(u)
    u, v = u - j, v - i
    return complex(_blend(shifts, i, j, 0, u, v), _blend(shifts, i, j, 1, u, v))


@inlined
def _blend(shifts: Floats, i: np.uint32, j: np.uint32, axis: int, u: float, v: float) -> float:
    low = shifts[i, j, axis] * (1 - u) + shifts[i, j + 1, axis] * u
    high = shifts[i + 1, j, axis] * (1 - u) + shifts[i + 1, j + 1, axis] * u
    return float(low + (high - low) * v)


@kernel
def _bend(points: Floats, x: float, y: float, shifts: Floats, sign: float) -> None:
    for k in range(len(points)):
        shift = _shift(complex(points[k, 0], points[k, 1]), x, y, shifts)
        points[k, 0] += sign * shift.real
        points[k, 1] += sign * shift.imag


@kernel
def _pull(
    evidence: Ints,
    height: Ints,
    corner: complex,
    size: float,
    new_evidence: Ints,
    new_height: Ints,
    new_corner: complex,
    new_size: float,
    turn: complex,
    offset: complex,
    x: float,
    y: float,
    shifts: Floats,
    backward: bool,
) -> None:
    for i in range(new_evidence.shape[0]):
        for j in range(new_evidence.shape[1]):
            spot = new_corner + complex((j + 0.5) * new_size, (i + 0.5) * new_size)
            spot = spot if backward else spot * turn + offset
            shift = _shift(spot, x, y, shifts)
            spot = ((spot - shift) * turn + offset if backward else spot + shift) - corner
            row, column = spot.imag / size, spot.real / size
            if 0 <= row < evidence.shape[0] and 0 <= column < evidence.shape[1]:
                cell = np.uint32(row), np.uint32(column)
                new_evidence[i, j], new_height[i, j] = evidence[cell], height[cell]


@kernel
def _linearize(
    spots: Floats, pulls: Floats, shifts: Floats, bands: Floats, gradient: Floats
) -> None:
    # The normal equations for a change of the shifts, as the lower bands of their matrix. `spots`
    # are in steps of the lattice, and `pulls` hold the slope in x and y, the gap and a weight.
    columns, flat = shifts.shape[1], shifts.ravel()
    unknowns, terms = np.empty(_TERMS, dtype=np.int64), np.empty(_TERMS)
    for k in range(len(spots)):
        column, row = int(spots[k, 0]), int(spots[k, 1])
        for a in range(_TERMS):
            i, j = row + (a >> 2), column + ((a >> 1) & 1)
            unknowns[a] = 2 * (i * columns + j) + (a & 1)
            terms[a] = (1 - abs(spots[k, 0] - j)) * (1 - abs(spots[k, 1] - i)) * pulls[k, a & 1]
            gradient[unknowns[a]] += pulls[k, 3] * terms[a] * pulls[k, 2]
            for b in range(a + 1):
                bands[unknowns[a] - unknowns[b], unknowns[b]] += pulls[k, 3] * terms[a] * terms[b]
    # Springs tie each node to its neighbors, and weakly to where it started.
    for a in range(len(flat)):
        bands[0, a] += ANCHORAGE
        gradient[a] += ANCHORAGE * flat[a]
        for b in (a + 2 if (a // 2 + 1) % columns else len(flat), a + 2 * columns):
            if b < len(flat):
                bands[0, a] += STIFFNESS
                bands[0, b] += STIFFNESS
                bands[b - a, a] -= STIFFNESS
                gradient[a] += STIFFNESS * (flat[a] - flat[b])
                gradient[b] -= STIFFNESS * (flat[a] - flat[b])
