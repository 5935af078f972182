"""The layered map: one growing grid of static, transient, contact and ground obstacles."""

import math
from collections.abc import Mapping

import numpy as np

from dejanav import Body, Box, Clearances, Floats, Grid, Ints, Mask, Pose, kernel
from dejanav.plugins.mapping.contact_layer import FELT_ONCE, ContactLayer
from dejanav.plugins.mapping.grid_update import (
    FREE,
    GLIMPSED,
    HIT_GAIN,
    MOVABLE,
    OCCUPIED,
    apply_sweep,
    footprint_of,
)
from dejanav.plugins.mapping.laser_model import laser_level
from dejanav.plugins.mapping.submaps import Submaps
from dejanav.plugins.mapping.sweep import Sweep
from dejanav.plugins.mapping.transient_layer import TransientLayer

#: The grid keeps this many meters around all that is known, so that planners need not grow it.
MARGIN = 0.6
#: A network's floor is less sure than a sensor's, so it takes only this from an obstacle.
PATCH_LOSS = 2
#: It does so only this many meters, over a cell and a half, from the network's own obstacles.
PATCH_CLEARANCE = 0.08
#: A side of the grid that has to grow gets these meters more, and this share of the grid's length.
GROWTH, GROWTH_SHARE = 2.0, 0.02


class LayeredMap:
    """Readings go straight into the grid. What they touched is kept in submaps, which repaint it
    after a loop closure."""

    def __init__(
        self, body: Body, resolution: float, expiry: float = 15.0, settling: float = 30.0
    ) -> None:
        self._body, self._grid, self._clearances = body, Grid.unknown(resolution), Clearances()
        self._laser_level = laser_level(body.laser) if body.laser and body.camera else -1
        self._transient, self._contacts = TransientLayer(expiry, settling), ContactLayer(body)
        self._margin = max(MARGIN, 4 * resolution)
        self._submaps = Submaps(resolution)
        #: The cells of the open submap, and the least and the greatest x and y of them.
        self._touched = self._grid.blank()
        self._bounds: list[tuple[float, float]] | None = None

    def view(self) -> Grid:
        """The map as it stands. It shares its arrays, which later updates change."""
        return self._clearances.of(self._grid.model_copy())

    def transient(self, pose: Pose, time: float) -> Floats:
        """The centers of the transient cells, after those that are due have expired."""
        return self._transient.age(self._grid, pose, time)

    def add_sweep(self, pose: Pose, sweep: Sweep, time: float = 0.0) -> None:
        """Take in a reading that was made at a pose."""
        footprint, roof = footprint_of(pose, sweep), self._body.height
        grid = self._cover(footprint.box)
        hits = apply_sweep(grid, self._touched, sweep, footprint, roof, self._laser_level)
        self._transient.add(grid, hits, time)
        if sweep.eye == math.inf and self._laser_level < 0:  # A camera may see what a laser cannot.
            self._transient.drop_trails(grid, hits, footprint.sensor, time)

    def add_patch(self, pose: Pose, patch: Grid) -> None:
        """Take in a small map that lies at a pose. Its floor wears down obstacles, slowly."""
        corners = pose.apply(patch.corners)
        grid = self._cover((*corners.min(axis=0), *corners.max(axis=0)))
        part = grid.part(corners)
        spots, now = part.centers(pose.inverse()), part.evidence
        free, level = patch.sample(patch.free, spots) > 0, patch.sample(patch.height, spots)
        worn = free & (now > 0) & (level < part.height)
        worn &= patch.sample(patch.clearance, spots) > PATCH_CLEARANCE
        opened = (free & (now == 0)) | (worn & (now <= PATCH_LOSS))
        floor = free & (now < 0)
        lowest = np.minimum(level, part.height)
        part.height[:] = np.select([opened, floor], [level, lowest], part.height)
        now[:] = np.select([opened, floor, worn], [GLIMPSED, FREE, now - PATCH_LOSS], now)
        self._touched_in(part)[opened | floor | worn] = True

        solid = tuple(grid.cells(pose.apply(patch.points(np.argwhere(patch.occupied)))).T)
        tops = np.maximum(patch.height[patch.occupied], FELT_ONCE)
        grid.height[solid] = np.maximum(grid.height[solid] * (grid.evidence[solid] > 0), tops)
        grid.evidence[solid] = np.minimum(grid.evidence[solid] + HIT_GAIN, OCCUPIED)
        self._touched[solid] = True

    def add_footprint(self, pose: Pose) -> None:
        """Where the robot stands is free."""
        grid = self._cover(pose.square(self._body.radius))
        x, y = ((pose[k] - grid.origin[k]) / grid.resolution for k in (0, 1))
        radius = max(self._body.radius / grid.resolution - 1, math.sqrt(0.5))
        _free_disc(grid.evidence, grid.height, self._touched, x, y, radius)

    def add_contact(self, pose: Pose) -> None:
        """The robot was blocked at a pose."""
        grid = self._cover(pose.square(self._contacts.reach))
        points, height = self._contacts.explain(grid, pose)
        unseen = (grid.sample(grid.evidence, points) <= 0) | (
            grid.sample(grid.height, points) == FELT_ONCE
        )
        cells = tuple(grid.cells(points[unseen]).T)
        grid.evidence[cells], grid.height[cells], self._touched[cells] = MOVABLE, height, True

    def finish_submap(self, keyframe: float) -> None:
        """Tie all that was touched since the last call to a keyframe."""
        if self._bounds is not None:
            self._submaps.add(self._grid, self._touched, np.array(self._bounds), keyframe)
            self._bounds = None

    def correct(self, shifts: Mapping[float, Pose], latest: Pose) -> None:
        """Move the finished submaps by their keyframes' shifts, and what is recent by `latest`."""
        old = self._grid
        self._contacts.move(latest)
        if self._submaps.move(shifts) > old.resolution:
            # Without room around the robot, this step's reading would need yet another grid.
            self._grid = Grid.unknown(old.resolution, self._submaps.bounds(GROWTH), self._margin)
            self._touched = self._grid.blank()
            self._submaps.paint(self._grid)
            self._transient.move(old, self._grid, latest)

    def _cover(self, box: Box) -> Grid:
        """The grid, grown to hold a box, which now counts toward the open submap's bounds."""
        xs, ys = zip(box[:2], box[2:], *self._bounds or (), strict=True)
        bounds, old = [(min(xs), min(ys)), (max(xs), max(ys))], self._grid
        if bounds == self._bounds:
            return old
        slack = GROWTH + GROWTH_SHARE * max(old.shape) * old.resolution
        grid = old.covering(bounds, self._margin, slack)
        if grid is not old:
            recent = None if self._bounds is None else old.part(self._bounds)
            marks = recent and self._touched_in(recent)
            self._grid, self._touched = grid, grid.blank()
            if recent:
                self._touched_in(recent)[:] = marks
        self._bounds = bounds
        return grid

    def _touched_in(self, part: Grid) -> Mask:
        row, column = self._grid.cell(*part.span[:2])
        return self._touched[row : row + part.shape[0], column : column + part.shape[1]]


@kernel
def _free_disc(
    evidence: Ints, height: Ints, touched: Mask, x: float, y: float, radius: float
) -> None:
    for row in range(int(y - radius), int(y + radius) + 1):
        for column in range(int(x - radius), int(x + radius) + 1):
            if (row + 0.5 - y) ** 2 + (column + 0.5 - x) ** 2 <= radius**2:
                evidence[row, column], height[row, column], touched[row, column] = FREE, 0, True
