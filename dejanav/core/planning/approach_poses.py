"""Approach poses: the positions from which an object is within reach, with no wall between.

The map alone cannot tell, because an object hides the wall behind it. A position must therefore be
on a side that the object was seen from, and also have a clear line of sight to it in the map.
"""

import numpy as np

from dejanav.core.geometry.boxes import widened
from dejanav.core.geometry.point_sets import nearest
from dejanav.core.grid.occupancy import WALL_HEIGHT, Grid
from dejanav.core.grid.ray_casting import in_sight, open_corridors
from dejanav.core.types.arrays import Floats, Mask
from dejanav.core.types.objects import Instance

#: Meters by which a mapped surface may be off: two cells of the default map.
SURFACE_ERROR = 0.1
#: The share of an object's points that must have been seen from a position's side. It is a little
#: under the half that an object seen from all around has. It is judged by so many points.
MIN_SEEN_SHARE, SAMPLES = 0.4, 32
#: The line of sight is a corridor of parallel rays, at these offsets in meters. A door jamb within
#: it may hide a nearer part of the object, which would then lie behind the wall.
CORRIDOR = np.linspace(-0.2, 0.2, 9)
#: What stands within this many meters of a place may be the very thing that is to be looked at.
PLACE_RADIUS = 0.3


def within_reach(
    grid: Grid, instance: Instance, spots: Floats, reach: float
) -> tuple[Mask, Floats]:
    """Which spots have the object within `reach` meters; and its nearest point to each."""
    points = instance.points
    if grid.is_large:  # Its walls are then found only here.
        grid = grid.excerpt(widened(instance.box, reach + CORRIDOR[-1] + SURFACE_ERROR))
    index, gaps, seen_gaps = nearest(spots, points, np.array([len(points)]))
    distances, closest = gaps[:, 0], points[:, :2].take(index[:, 0], axis=0)
    left = np.flatnonzero((distances <= reach) & (seen_gaps[:, 0] <= distances + SURFACE_ERROR))

    sample = points[:: len(points) // SAMPLES + 1]
    views = np.column_stack([np.cos(sample[:, 3]), np.sin(sample[:, 3])])
    in_front = views @ spots.take(left, axis=0).T > (sample[:, :2] * views).sum(axis=1)[:, None]
    left = left[in_front.mean(axis=0) >= MIN_SEEN_SHARE]

    # A tall object is a wall in the map, so the rays end short of its surface.
    starts, ends = spots.take(left, axis=0), closest.take(left, axis=0)
    angles, radii = np.arctan2(*(ends - starts).T[::-1]), distances[left] - SURFACE_ERROR
    clear = open_corridors(grid, grid.walls, starts, angles, np.maximum(radii, 0), CORRIDOR)

    # A low one is not, so sight is followed into it: its edge may seem to lie beyond a thin wall.
    if instance.bounds[1, 2] < WALL_HEIGHT / 100:
        starts, ends = starts[clear], ends[clear]
        inward, depth = points[:, :2].mean(axis=0) - ends, 2 * SURFACE_ERROR
        inner = ends + inward * depth / np.hypot(*inward.T).clip(min=depth)[:, None]
        clear[clear] = in_sight(grid, grid.walls, starts, inner)
    reached = np.zeros(len(spots), dtype=bool)
    reached[left[clear]] = True
    return reached, closest


def approach_poses(grid: Grid, instance: Instance, reach: float) -> Floats:
    """The centers of all cells that are clear of obstacles and have the object within reach."""
    left, bottom, right, top = instance.box
    part = grid.excerpt(widened(instance.box, reach))
    centers = part.centers()
    xs, ys = centers[0, :, 0], centers[:, 0, 1]
    beyond = np.hypot(xs - xs.clip(left, right), (ys - ys.clip(bottom, top))[:, None])
    spots = centers[(part.clearance > SURFACE_ERROR) & (beyond <= reach)]
    return np.asarray(spots[within_reach(grid, instance, spots, reach)[0]])


def vantage_points(grid: Grid, place: tuple[float, float], distance: float) -> Floats:
    """Points about a cell apart on a circle around a place, with no wall in between."""
    turns = np.arange(0, 2 * np.pi, grid.resolution / distance)
    ring = distance * np.column_stack([np.cos(turns), np.sin(turns)]) + place
    return np.asarray(ring[in_sight(grid, grid.walls, ring, place, short=PLACE_RADIUS)])
