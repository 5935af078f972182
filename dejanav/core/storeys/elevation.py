"""A robot-centric elevation map from depth images, which also tracks the robot's own height.

It holds only what lies in a band around the robot's level, so that floors above and below, and
flights that pass over each other, never share a cell.
"""

import math

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import Grid
from dejanav.core.sensors.flying_pixels import on_surfaces
from dejanav.core.sensors.projection import projection
from dejanav.core.storeys.terrain import Terrain, step_limit
from dejanav.core.types.arrays import Floats, Mask, kernel
from dejanav.core.types.body import Body, Camera

#: A cell's side in meters, a fifth of a tread; and the cells along the map's side.
CELL, CELLS = 0.05, 200
#: Meters up to which depth is mapped. Further off, no pixel falls on a tread.
RANGE = 3.5
#: The map is centered anew when the camera is this many meters from its middle.
RECENTER = 1.0
#: The band reaches this many meters below the robot, which is under half a storey.
BAND_DEPTH = 1.2
#: Larger images are thinned to about this many pixels.
PIXELS = 160 * 120
#: A cell is erased when the camera sees this many meters past it, plus this share of the distance.
SEEN_PAST, SEEN_PAST_SHARE = 0.12, 0.04
#: Points of a level surface lie within this many meters of each other.
FLAT = 0.03
#: The robot's height is voted on by at least so many cells, within so many meters of the last one.
MIN_VOTES, MAX_HEIGHT_CHANGE = 12, 0.5
#: It is also within this many meters of some ground within so many cells of the robot's center.
LEEWAY, NEAR = 0.12, 2
#: On a floor, a change of height under this many meters is noise, and would add up to a drift.
DEAD_BAND = 0.06
#: Outside a climb, this many square meters at the level of the feet are the floor, whatever the map
#: says. Treads look alike, so a vote beside stairs may be a riser off, and would stay so.
FLOOR_AREA = 0.5
#: The robot has not moved if it is within this many meters of where it was.
STILL = 1e-3


class ElevationMap:
    """Heights are in meters above the present storey's floor, and NaN where nothing was seen."""

    def __init__(self, body: Body) -> None:
        self._body = body
        #: The height of the robot's feet.
        self.z = 0.0
        #: By cell: the highest point; the lowest at the last look; and a bound from above.
        self._layers = np.full((3, CELLS, CELLS), np.nan, dtype=np.float32)
        self._grid, self._pose = _square_around(Pose()), Pose()
        self._terrain: Terrain | None = None
        self._eye = body.camera.mount.z if body.camera else 0.0

    @property
    def terrain(self) -> Terrain:
        """Where the body can walk, as of the last image."""
        if self._terrain is None:
            top, _, bound = self._layers
            self._terrain = Terrain(self._grid, top, bound, self.z, self._body)
        return self._terrain

    def add(self, depth: Floats, camera: Camera, pose: Pose, climbing: bool) -> None:
        """Take in a depth image, after finding from it how high the robot stands."""
        lens = pose.compose(Pose(camera.mount.x, camera.mount.y))
        if not lens.distance(self._grid.points([CELLS // 2] * 2)) <= RECENTER:
            self._resample(Pose(), lens)
        body, optics, seen = self._body, projection(camera), np.full_like(self._layers, np.nan)
        local = Pose(pose.x - self._grid.origin[0], pose.y - self._grid.origin[1], pose.yaw)
        every = max(math.isqrt(depth.size // PIXELS), 1)
        pixels, rays = (np.ascontiguousarray(a[::every, ::every]) for a in (depth, optics.rays))
        solid, eye = on_surfaces(pixels, optics.valid(pixels)), local.apply(optics.position)
        limits = camera.max_depth, body.height, step_limit(body)
        _rasterize(pixels, solid, rays, eye, pose.yaw, *limits, seen)
        # A turn on the spot changes no height, and on stairs its few votes may be a riser off.
        if pose.distance(self._pose) > STILL or camera.mount.z != self._eye:
            self._track_height(seen, pose, climbing)
        view = optics.matrix @ _matrix_of(local.inverse(), -self.z)
        _erase_seen_past(self._layers[0], np.ascontiguousarray(depth), view)
        _fuse(self._layers, seen, self.z, body.height, local.x, local.y, body.radius)
        self._pose, self._eye, self._terrain = pose, camera.mount.z, None

    def move(self, shift: Pose) -> None:
        """Follow a correction of the robot's pose."""
        self._pose = shift.compose(self._pose)
        self._resample(shift, self._pose)

    def clear(self) -> None:
        """Forget all ground."""
        self._layers.fill(np.nan)

    def level(self, floor: float) -> None:
        """Count heights from another floor."""
        self._layers -= floor
        self.z, self._terrain = self.z - floor, None

    def _track_height(self, seen: Floats, pose: Pose, climbing: bool) -> None:
        """Each level surface that is both in the image and in the map votes for a height."""
        top, low, _ = seen
        row, column = self._grid.cell(pose.x, pose.y)
        under = self._layers[0, row - NEAR : row + NEAR + 1, column - NEAR : column + NEAR + 1]
        under = under[np.abs(under - self.z) < MAX_HEIGHT_CHANGE]
        lowest, highest = (under.min(), under.max()) if len(under) else (self.z, self.z)
        level = (top - low < FLAT) & (top < self._body.height - self._body.max_step)
        at_the_feet = np.count_nonzero(level & (np.abs(top) < DEAD_BAND)) * CELL**2
        if at_the_feet > FLOOR_AREA and not climbing:
            self.z = 0.0
            return
        votes = np.sort(self._layers[0][level] - top[level])
        votes = votes[(lowest - LEEWAY < votes) & (votes < highest + LEEWAY)]
        support = np.searchsorted(votes, votes + FLAT) - np.arange(len(votes))
        if support.max(initial=0) >= MIN_VOTES:
            z = float(votes[support.argmax() + support.max() // 2])
        else:
            z = float(np.median(under)) if len(under) else self.z
        if not climbing and abs(z) < DEAD_BAND:
            self.z = 0.0
        elif climbing or abs(z - self.z) >= DEAD_BAND:
            self.z = z

    def _resample(self, shift: Pose, center: Pose) -> None:
        old, self._grid, self._terrain = self._grid, _square_around(center), None
        spots = self._grid.centers(shift.inverse())
        self._layers = np.stack([old.sample(layer, spots, np.nan) for layer in self._layers])


def _square_around(pose: Pose) -> Grid:
    x, y = ((round(part / CELL) - CELLS // 2) * CELL for part in pose[:2])
    blank = np.zeros((CELLS, CELLS), dtype=bool)
    return Grid.from_masks(blank, blank, CELL, (x, y))


def _matrix_of(pose: Pose, z: float) -> Floats:
    cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
    return np.array([[cos, -sin, 0, pose.x], [sin, cos, 0, pose.y], [0, 0, 1, z], [0, 0, 0, 1]])


@kernel
def _rasterize(
    depth: Floats,
    solid: Mask,
    rays: Floats,
    eye: Floats,
    yaw: float,
    max_depth: float,
    roof: float,
    step: float,
    seen: Floats,
) -> None:
    # Fills the three layers from one image, with heights above the robot's feet.
    cos, sin = math.cos(yaw), math.sin(yaw)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            value, ray = depth[row, column], rays[row, column]
            if not (solid[row, column] or value == np.inf):
                continue
            dx, dy = cos * ray[0] - sin * ray[1], sin * ray[0] + cos * ray[1]
            z, level = eye[2] + ray[2] * min(value, max_depth), math.hypot(dx, dy)
            if z < -step - FLAT:  # A ray bounds the ground, from where it is a step below the feet.
                first, last = (eye[2] + step) / -ray[2], (eye[2] - max(z, -BAND_DEPTH)) / -ray[2]
                for k in range(int((last - first) / CELL) + 1):
                    along = first + k * CELL
                    if along * level >= RANGE:
                        break
                    i, j = int((eye[1] + along * dy) / CELL), int((eye[0] + along * dx) / CELL)
                    if not eye[2] + along * ray[2] >= seen[2, i, j]:
                        seen[2, i, j] = eye[2] + along * ray[2]
            if value * level < RANGE and -BAND_DEPTH < z <= roof:
                i, j = int((eye[1] + value * dy) / CELL), int((eye[0] + value * dx) / CELL)
                if not z <= seen[0, i, j]:
                    seen[0, i, j] = z
                if not z >= seen[1, i, j]:
                    seen[1, i, j] = z


@kernel
def _erase_seen_past(top: Floats, depth: Floats, view: Floats) -> None:
    # What has left, and what a drift has smeared. `view` projects the map's points into the image.
    for i in range(CELLS):
        for j in range(CELLS):
            x, y, z = (j + 0.5) * CELL, (i + 0.5) * CELL, top[i, j] - FLAT
            along = view[2, 0] * x + view[2, 1] * y + view[2, 2] * z + view[2, 3]
            if not 0 < along < RANGE:
                continue
            column = (view[0, 0] * x + view[0, 1] * y + view[0, 2] * z + view[0, 3]) / along + 0.5
            row = (view[1, 0] * x + view[1, 1] * y + view[1, 2] * z + view[1, 3]) / along + 0.5
            if 1 <= row < depth.shape[0] - 1 and 1 <= column < depth.shape[1] - 1:
                past = True
                for value in depth[
                    int(row) - 1 : int(row) + 2, int(column) - 1 : int(column) + 2
                ].flat:
                    past &= value > along * (1 + SEEN_PAST_SHARE) + SEEN_PAST
                if past:
                    top[i, j] = np.nan


@kernel
def _fuse(
    layers: Floats, seen: Floats, z: float, roof: float, x: float, y: float, radius: float
) -> None:
    # A top above the band is a ceiling by now, or a wall's, and gives way to what is seen under it.
    top, low, bound = layers[0], layers[1], layers[2]
    for i in range(CELLS):
        for j in range(CELLS):
            if low[i, j] > z + roof or top[i, j] < z - BAND_DEPTH:
                top[i, j] = np.nan
            if bound[i, j] < z - BAND_DEPTH:
                bound[i, j] = np.nan
            if not (np.isnan(seen[2, i, j]) or seen[2, i, j] + z >= bound[i, j]):
                bound[i, j] = seen[2, i, j] + z
            new = seen[0, i, j] + z
            if not np.isnan(new):
                if abs(new - top[i, j]) < FLAT:  # The greater of two would creep upward.
                    top[i, j] = (top[i, j] + new) / 2
                elif not new < top[i, j] <= z + roof + FLAT:
                    top[i, j] = new
                low[i, j] = seen[1, i, j] + z
            elif (
                np.isnan(top[i, j])
                and math.hypot((j + 0.5) * CELL - x, (i + 0.5) * CELL - y) < radius
            ):
                top[i, j] = low[i, j] = z
