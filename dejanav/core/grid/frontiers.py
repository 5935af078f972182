"""Frontiers: the reachable edges between free and unknown space."""

import math
from dataclasses import dataclass

import numpy as np
import scipy  # Its parts load when they are used, which `dejanav plugins` does not.
from numpy.typing import ArrayLike

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.costmap import SLACK, travel_cost
from dejanav.core.grid.distance_transform import distance_within
from dejanav.core.grid.occupancy import CLEARANCE_RANGE, Grid, cells_of
from dejanav.core.grid.ray_casting import cast
from dejanav.core.planning.fast_marching import march
from dejanav.core.types.arrays import Floats, Mask
from dejanav.core.types.body import Body

#: A long edge is cut into frontiers of about this size, in meters.
PIECE = 1.5
#: A wider robot counts as of this radius in meters, a cell less than clearances are measured to.
MAX_RADIUS = CLEARANCE_RANGE - 0.05
#: Meters of unseen floor around the robot that count as free, since no camera sees its own feet.
#: An excerpt has as much of a border.
BLIND_RADIUS = 0.3
#: What a meter of such floor costs, in meters. It is also a target's default.
UNKNOWN_COST = 2.5
#: A frontier that is skipped stays so if it shifts by less than this many meters, three cells.
SKIP_RADIUS = 0.15
#: The share of the sensor's range within which unknown space counts toward a frontier's area.
USEFUL_RANGE = 0.7
#: The directions in which that is measured, 5 degrees apart.
DIRECTIONS = np.arange(72) * math.tau / 72


@dataclass(frozen=True)
class Frontier:
    """Free cells that touch the unknown."""

    points: Floats
    #: The one of `points` nearest their middle, and the cost in meters of getting there.
    center: tuple[float, float]
    distance: float


def frontier_mask(grid: Grid, radius: float) -> Mask:
    """The free cells next to unknown ones, where a disc of `radius` about fits."""
    unknown, beside = grid.evidence == 0, np.ones(grid.shape, dtype=bool)
    beside[1:-1, 1:-1] = (
        unknown[:-2, 1:-1] | unknown[2:, 1:-1] | unknown[1:-1, :-2] | unknown[1:-1, 2:]
    )
    return np.asarray(beside & grid.free & (grid.clearance >= min(radius - SLACK, MAX_RADIUS)))


def explored_part(grid: Grid, pose: Pose, reach: float = math.inf) -> Grid:
    """An excerpt with the robot and all that is known, as far as that lies within `reach`."""
    corners, near = np.reshape([*grid.seen, *pose[:2]], (3, 2)), pose.square(reach)
    left, bottom = np.maximum(corners.min(axis=0) - BLIND_RADIUS, near[:2]).tolist()
    right, top = np.minimum(corners.max(axis=0) + BLIND_RADIUS, near[2:]).tolist()
    return grid.excerpt((left, bottom, right, top))


def travel_distances(grid: Grid, pose: Pose, body: Body, most: float = math.inf) -> Floats:
    """The cost in meters of driving to each cell over seen floor; inf where it is over `most`."""
    cost = travel_cost(grid, body.planning_radius, np.array(pose[:2]), UNKNOWN_COST)
    here, reach = grid.cells(pose[:2]), math.ceil(BLIND_RADIUS / grid.resolution)
    low, high = np.maximum(here - reach, 0), np.maximum(here + reach + 1, 0)
    closed = grid.evidence == 0
    closed[low[0] : high[0], low[1] : high[1]] = False
    np.putmask(cost, closed, np.inf)
    return march(cost, here[None], until=here, beyond=most)


def find_frontiers(grid: Grid, pose: Pose, body: Body, skip: ArrayLike = ()) -> list[Frontier]:
    """The frontiers that can be reached over seen floor, nearest first, less those at `skip`."""
    grid = explored_part(grid, pose)
    distances = travel_distances(grid, pose, body)
    mask = frontier_mask(grid, body.radius) & np.isfinite(distances)
    skipped = grid.cells(np.reshape(skip, (-1, 2)))
    if len(skipped := skipped[((skipped >= 0) & (skipped < grid.shape)).all(axis=1)]):
        marks = np.zeros(grid.shape, dtype=bool)
        marks[tuple(skipped.T)] = True
        mask &= distance_within(marks, grid.resolution, 2 * SKIP_RADIUS) >= SKIP_RADIUS
    frontiers = []
    for points in pieces_of(grid, mask):
        x, y = points[0].tolist()
        frontiers.append(Frontier(points, (x, y), float(distances[grid.cell(x, y)])))
    return sorted(frontiers, key=lambda frontier: frontier.distance)


def pieces_of(grid: Grid, mask: Mask) -> list[Floats]:
    """The points of a `frontier_mask`, edge by edge and cut to size. Each has its middle first."""
    if not len(cells := cells_of(mask)):
        return []
    points = grid.points(cells)
    edges = scipy.ndimage.label(mask, np.ones((3, 3)))[0][tuple(cells.T)]
    corners = np.full((edges.max() + 1, 2), np.inf)
    np.minimum.at(corners, edges, points)
    tiles = np.floor((points - corners[edges]) / PIECE) @ (1, 2**16) + edges * 2.0**32
    _, pieces, counts = np.unique(tiles, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(pieces, axis) / counts for axis in points.T])
    order = np.lexsort([np.hypot(*(points - means[pieces]).T), pieces])
    return list(np.split(points[order], counts.cumsum()[:-1]))


def unknown_in_view(grid: Grid, spots: ArrayLike, angles: Floats, reach: float) -> Floats:
    """The unknown area, per radian, that a sensor at each spot would see along each angle."""
    return cast(grid, grid.opaque, np.asarray(spots)[..., None, :], angles, reach)[1]


def unknown_around(grid: Grid, spots: Floats, body: Body) -> Floats:
    """The unknown square meters that a full turn at each spot would show."""
    per_radian = unknown_in_view(grid, spots, DIRECTIONS, USEFUL_RANGE * body.view[1])
    return np.asarray(per_radian.mean(axis=1) * math.tau)
