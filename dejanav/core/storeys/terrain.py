"""Traversability by step height: where a body can walk on an elevation map, and what leads off."""

from functools import cached_property

import numpy as np
import shapely
from scipy import ndimage

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.distance_transform import distance_within
from dejanav.core.grid.occupancy import Grid
from dejanav.core.types.annotations import Zone
from dejanav.core.types.arrays import Floats, Mask, kernel
from dejanav.core.types.body import Body
from dejanav.core.types.storeys import STOREY_HEIGHT, Passage

#: Gaps of up to this many cells are filled in: as much as a nosing hides of the tread below.
MAX_GAP = 5
#: A riser may be spread over this many cells, as its face has points at any height.
RISER = 2
#: Beside an edge, rays get two steps down within this many cells, which is less than a tread.
SHADOW = 3
#: Ground within this many meters of a height is level with it.
LEVEL = 0.04
#: Ground is off the floor when it is this many meters beyond one step.
BEYOND_STEP = 0.08
#: A flight shows at least this many square meters off the floor.
MIN_AREA = 0.05
#: Ground that rises by this many meters, more than a pillow does on a bed, is a flight even if so
#: many meters between it and the floor are unseen.
FLIGHT_RISE, MAX_HIDDEN = 0.28, 1.2
#: A passage's entry lies this many meters before its first step.
ENTRY_DISTANCE = 0.4
#: The first step lies within this many meters of the middle of the second, along rows and columns.
FOOT = 0.8
#: A step may be this many meters higher than the body's: a floor's finish, and the map's noise.
STEP_TOLERANCE = 0.035


def step_limit(body: Body) -> float:
    """The largest difference in the map's heights that counts as a step."""
    return body.max_step + STEP_TOLERANCE


class Terrain:
    """One state of an elevation map, with the robot's feet at `z`.

    `bound` is how low rays have passed over each cell, which bounds its ground from above.
    """

    def __init__(self, frame: Grid, top: Floats, bound: Floats, z: float, body: Body) -> None:
        self.frame, self._top, self._bound, self._z, self._body = frame, top, bound, z, body

    @cached_property
    def height(self) -> Floats:
        """The ground's, with narrow gaps filled in."""
        filled = self._top.copy()
        _fill_gaps(self._top, filled)
        return filled

    @cached_property
    def unseen(self) -> Mask:
        """Cells of unknown height."""
        return np.isnan(self.height)

    @cached_property
    def void(self) -> Mask:
        """Those of them where the ground is more than a step down."""
        return (self._bound < self._z - self._body.max_step) & self.unseen

    @cached_property
    def rims(self) -> Mask:
        """Cells more than a step above one close by: obstacles, and the edges of drops."""
        return self._above(np.inf)

    @cached_property
    def grid(self) -> Grid:
        """The map to walk by, in which all but seen ground is an obstacle.

        An edge hides the ground just beyond it, which is at most a step above what lies further.
        A ray may also have passed under a flight, so this closes no ground above the feet.
        """
        further = ndimage.minimum_filter(np.where(self.void, self._bound, np.inf), 2 * SHADOW + 1)
        edges = self._above(further + step_limit(self._body)) & (self.height < self._z + LEVEL)
        closed = self.rims | edges | ndimage.binary_erosion(self.unseen, border_value=1)
        return Grid.from_masks(~closed, closed, self.frame.resolution, self.frame.origin)

    def under(self, pose: Pose) -> float:
        """The height of the ground under the robot."""
        return float(self.height[self.frame.cell(pose.x, pose.y)])

    def level_around(self, pose: Pose) -> tuple[float, Mask]:
        """The height and the cells of the level ground that the robot is on, or just short of."""
        parts = ndimage.label(np.abs(self.height - self.under(pose)) < 2 * LEVEL)[0]
        near = parts == parts[self.frame.cell(pose.x, pose.y)]
        height = float(np.median(self.height[near]))
        return height, near & (np.abs(self.height - height) < LEVEL)

    def passages(self) -> list[Passage]:
        """The flights and ramps that lead off the floor."""
        return [passage for passage, _ in self._flights]

    def first_steps(self) -> tuple[Zone, ...]:
        """A keep-out zone at the foot of each flight up.

        A floor's map takes the first step for floor. A robot that turns there may slip onto the
        second, and from that over an open side.
        """
        size, zones = self.frame.resolution, []
        raised = self.height > 2 * LEVEL
        low = raised & (self.height < step_limit(self._body))
        for upper in (upper for passage, upper in self._flights if passage.rise > 0):
            rising = low | (raised & ~self.rims)
            near = ndimage.binary_dilation(upper, iterations=round(FOOT / size), mask=rising)
            hull = shapely.MultiPoint(self.frame.points(np.argwhere(near & low))).convex_hull
            if hull.area:
                zones.append(Zone(name="first step", outline=tuple(hull.exterior.coords)))
        return tuple(zones)

    @cached_property
    def _flights(self) -> list[tuple[Passage, Mask]]:
        """Each passage, with its cells that are more than a step off the floor."""
        size, radius = self.frame.resolution, self._body.radius
        roomy = distance_within(self.rims, size, radius + size) >= radius
        walkable = roomy & ndimage.binary_erosion(~self.unseen, iterations=2)
        floor, found = walkable & (np.abs(self.height) < LEVEL), []
        for sign in (1, -1):
            rise = sign * self.height
            parts = ndimage.label(walkable & (rise >= LEVEL))[0]
            far = walkable & (rise > self._body.max_step + BEYOND_STEP)
            for number in np.flatnonzero(np.bincount(parts[far]) * size**2 >= MIN_AREA):
                part = parts == number
                feet = floor & ndimage.binary_dilation(part)
                if not feet.any() and np.ptp(rise[part]) > FLIGHT_RISE:
                    # From close by, the first steps are under the camera's view.
                    first, cells = (
                        part & (rise < rise[part].min() + LEVEL),
                        round(MAX_HIDDEN / size),
                    )
                    hidden = ndimage.binary_dilation(
                        first, iterations=cells, mask=roomy & ~walkable
                    )
                    feet = floor & ndimage.binary_dilation(hidden)
                if feet.any():
                    path = self._path(floor, feet, part & far)
                    found.append((Passage(path=path, rise=sign * STOREY_HEIGHT), part & far))
        return found

    def _above(self, hidden: Floats | float) -> Mask:
        """Cells more than a step above one close by, if unseen ground has these heights."""
        lowest = ndimage.minimum_filter(np.where(self.unseen, hidden, self.height), 2 * RISER + 1)
        return np.asarray(self.height - lowest > step_limit(self._body))

    def _path(self, *masks: Mask) -> Floats:
        """An entry on the floor, the foot that is nearest the far cells, and their middle."""
        floor, feet, far = (self.frame.points(np.argwhere(mask)) for mask in masks)
        end = _nearest(far, far.mean(axis=0))
        foot = _nearest(feet, end)
        entry = _nearest(floor, foot + (foot - end) * ENTRY_DISTANCE / np.hypot(*(foot - end)))
        return np.array([entry, foot, end])


def _nearest(points: Floats, spot: Floats) -> Floats:
    return np.asarray(points[np.hypot(*(points - spot).T).argmin()])


@kernel
def _fill_gaps(top: Floats, filled: Floats) -> None:
    # A cell gets the lower end of the narrowest gap through it, since what is hidden lies low.
    for row in range(MAX_GAP, top.shape[0] - MAX_GAP):
        for column in range(MAX_GAP, top.shape[1] - MAX_GAP):
            if not np.isnan(top[row, column]):
                continue
            narrowest = MAX_GAP + 2.0
            for i, j, length in ((0, 1, 1.0), (1, 0, 1.0), (1, 1, 1.4), (1, -1, 1.4)):
                ahead = behind = 1
                while ahead < MAX_GAP and np.isnan(top[row + i * ahead, column + j * ahead]):
                    ahead += 1
                one = top[row + i * ahead, column + j * ahead]
                if np.isnan(one):
                    continue
                while behind < MAX_GAP and np.isnan(top[row - i * behind, column - j * behind]):
                    behind += 1
                other = top[row - i * behind, column - j * behind]
                if not np.isnan(other) and (ahead + behind) * length < narrowest:
                    narrowest, filled[row, column] = (ahead + behind) * length, min(one, other)
