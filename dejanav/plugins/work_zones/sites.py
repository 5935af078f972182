"""From the cells that hold markers to the outlines of the work zones that they mark."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from dejanav import Floats, Grid, Mask, in_sight
from dejanav.plugins.mapping.marks import clusters

#: In meters: half the diagonal of a cone's foot, the most that its cells lie from its axis.
MARKER_RADIUS = 0.2
#: In meters: the least extent of a zone, which a single cone does not have.
MIN_EXTENT = 0.5
#: The meters by which markers may miss the sides and corners of the rectangle that they form.
SLACK = 0.2

#: An array of shapely's MultiPoints: a cone, or all that is joined by tape or barriers.
Markers = NDArray[Any]


def outlines(cells: Floats, grid: Grid, gap: float) -> Iterator[shapely.Geometry]:
    """Each zone's convex hull. It runs through the middle of its markers, as its true edge does."""
    markers = np.array(clusters(_middles(cells), 2 * MARKER_RADIUS), dtype=object)
    for site in _sites(markers, grid, gap):
        if 2 * shapely.minimum_bounding_radius(points := _joined(site)) >= MIN_EXTENT:
            yield points.convex_hull


def _middles(cells: Floats) -> Floats:
    """One step of mean shift: a cone's cells draw toward its axis, and tape's toward its line.

    A cell that has no neighbor is noise.
    """
    near = cKDTree(cells).query_ball_point(cells, MARKER_RADIUS)
    means = [cells[index].mean(axis=0) for index in near if len(index) > 1]
    return np.reshape(means, (-1, 2))


def _sites(markers: Markers, grid: Grid, gap: float) -> Iterator[Markers]:
    """Linked markers are of one zone, unless only some of them form a rectangle.

    Distance alone cannot tell: the next zone may be nearer than a zone's own next cone.
    """
    for group in _linked(markers, grid, gap):
        own = _largest_rectangle(group)
        yield group[own]
        yield from _sites(group[~own], grid, gap)


def _linked(markers: Markers, grid: Grid, gap: float) -> list[Markers]:
    """The groups that are joined by steps of at most `gap` meters, none of them through a wall."""
    # Before shapely 2.2, a function fails if it is given both an array and a view of it.
    links = shapely.dwithin(markers[:, None].copy(), markers, gap)
    steps = shapely.shortest_line(*markers[np.argwhere(links).T])
    ends = shapely.get_coordinates(steps)
    links[links.nonzero()] = in_sight(grid, grid.walls, ends[::2], ends[1::2])
    count, labels = connected_components(links, directed=False)
    return [markers[labels == number] for number in range(count)]


def _largest_rectangle(group: Markers) -> Mask:
    """The most markers that form one, or else all. Each pair is tried as its diagonal."""
    pairs = [
        _joined(group[[*pair]])
        for pair in itertools.combinations_with_replacement(range(len(group)), 2)
    ]
    discs = shapely.buffer(shapely.minimum_bounding_circle(pairs), SLACK)
    choices = np.unique(shapely.covers(discs[:, None], group), axis=0)
    found = (own for own in sorted(choices, key=sum, reverse=True) if _is_rectangle(group[own]))
    return next(found, np.ones(len(group), dtype=bool))


def _is_rectangle(markers: Markers) -> bool:
    """Whether they lie along the sides of one, with some at each corner."""
    box = shapely.oriented_envelope(points := _joined(markers))
    return bool(
        box.area >= MIN_EXTENT**2
        and not box.buffer(-SLACK).intersects(points)
        and shapely.dwithin(shapely.points(box.exterior.coords), points, SLACK).all()
    )


def _joined(markers: Markers) -> shapely.MultiPoint:
    return shapely.multipoints(shapely.get_coordinates(markers))
