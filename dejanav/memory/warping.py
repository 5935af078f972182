"""A pose with a slight, smooth bend, which takes up the drift between two maps of one place."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from dejanav.core.arrays import Floats
from dejanav.core.geometry import Pose
from dejanav.core.grid import Grid
from dejanav.core.world import World

#: The bend is given on a lattice of this spacing, in meters.
SPACING = 2.5
#: How many obstacle points it takes to pull two neighbors of the lattice apart.
STIFFNESS = 2.0


@dataclass(frozen=True)
class Warp:
    """Takes points by `pose`, then shifts them by `shifts`: 2 × rows × columns from `origin`."""

    pose: Pose
    origin: tuple[float, float] = (0.0, 0.0)
    shifts: Floats | None = None
    backward: bool = False

    def inverse(self) -> "Warp":
        """The way back. It is exact for no bend, and within millimeters for a slight one."""
        return Warp(self.pose, self.origin, self.shifts, not self.backward)

    def apply(self, points: Floats) -> Floats:
        """Move points. Columns past x, y are kept."""
        moved = np.array(points, dtype=np.float64) if self.backward else self.pose.apply(points)
        if self.shifts is not None:
            lattice = np.moveaxis((moved[..., :2] - self.origin)[..., ::-1] / SPACING, -1, 0)
            for axis, shifts in enumerate(self.shifts):
                shift = ndimage.map_coordinates(shifts, lattice, order=1, mode="nearest")
                moved[..., axis] += -shift if self.backward else shift
        return self.pose.inverse().apply(moved) if self.backward else moved

    def carry(self, pose: Pose) -> Pose:
        """Move a pose."""
        x, y = self.apply(np.array([pose[:2]]))[0].tolist()
        return Pose(x, y, self._rigid.compose(pose).yaw)

    def objects(self, world: World) -> World:
        """A map with its objects moved, and its grid as it was."""
        if not world.objects:
            return world
        points = self.apply(np.concatenate([item.points for item in world.objects]))
        points[:, 3] = (points[:, 3] + self._rigid.yaw) % (2 * np.pi)
        parts = np.split(points, np.cumsum([len(item.points) for item in world.objects[:-1]]))
        moved = [item.replace(points=p) for item, p in zip(world.objects, parts, strict=True)]
        return world.replace(objects=tuple(moved))

    def world(self, world: World, resolution: float) -> World:
        """A whole map, resampled."""
        grid = world.grid.moved(self._rigid, resolution)
        if self.shifts is not None:
            grid = grid.covering(grid.corners, margin=float(np.abs(self.shifts).max()))
            sources = self.inverse().apply(grid.centers())
            grid.evidence[:] = world.grid.sample(world.grid.evidence, sources)
            grid.height[:] = world.grid.sample(world.grid.height, sources)
        snapshots = [s.model_copy(update={"pose": self.carry(s.pose)}) for s in world.snapshots]
        return self.objects(world).replace(grid=grid, snapshots=tuple(snapshots))

    @property
    def _rigid(self) -> Pose:
        return self.pose.inverse() if self.backward else self.pose


def fit_warp(points: Floats, pose: Pose, grid: Grid) -> Warp:
    """The least bend that puts obstacle points, given a rigid pose, onto a grid's obstacles."""
    placed = pose.apply(points[:, :2])
    gaps = grid.sample(grid.clearance, placed, outside=np.inf)
    overlap = gaps < 0.4
    astray = overlap & (gaps > 0.09) & (grid.sample(grid.evidence, placed) < 0)
    if overlap.sum() < 150 or astray.sum() < 0.03 * overlap.sum():
        return Warp(pose)

    placed = placed[overlap]
    origin = placed.min(axis=0)
    corner, rest = np.divmod((placed - origin) / SPACING, 1)
    columns, rows = corner.max(axis=0).astype(int) + 2
    steps = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    nodes = ((corner[:, None] + steps) @ (1, columns)).astype(int)
    shares = np.abs(1 - steps - rest[:, None]).prod(axis=-1)
    blend = sparse.csr_matrix(
        (shares.ravel(), nodes.ravel(), np.arange(len(placed) + 1) * 4),
        shape=(len(placed), rows * columns),
    )
    across, along = (sparse.eye(n - 1, n) - sparse.eye(n - 1, n, 1) for n in (columns, rows))
    springs = sparse.kronsum(across.T @ across, along.T @ along) * STIFFNESS
    springs = (springs + 0.01 * sparse.eye(rows * columns)).tocsc()

    # Each point is pulled to its nearest obstacle, which tells only of the axis it is pulled along.
    shifts, size = np.zeros((2, rows * columns)), grid.resolution
    probes = size * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    both = sparse.block_diag([springs, springs])
    for scale in (0.3, 0.2, 0.12, 0.08, 0.06):
        spots = placed + blend @ shifts.T
        gap, east, west, north, south = grid.sample(grid.clearance, spots + probes[:, None], 0.5)
        slopes = np.array([east - west, north - south]) / (2 * size)
        weights = (gap < 0.45) / (1 + (gap / scale) ** 2)
        jacobian = sparse.hstack([blend.multiply(slope[:, None]) for slope in slopes]).tocsr()
        weighted = jacobian.T.multiply(weights)
        step = spsolve((weighted @ jacobian + both).tocsc(), weighted @ gap + both @ shifts.ravel())
        shifts -= step.reshape(2, -1)
    return Warp(pose, (origin[0], origin[1]), shifts.reshape(2, rows, columns))
