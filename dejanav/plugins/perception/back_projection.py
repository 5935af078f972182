"""Back-projection: from a box in the color image to the surface points of the object in it.

An object ends with its box, while what stands before or behind it goes on: upward as a wall does,
or sideways as a tabletop does. Of the rest, the object is the connected part that fills most of the
box's middle. benchmarks/back_projection.py measures it.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dejanav import Camera, Floats, Ints, Mask, color_coordinates, on_surfaces, projection
from dejanav.plugins.perception.household import Kind
from dejanav.plugins.perception.sizes import Surface

#: Depth is read at about this many columns.
COLUMNS = 160
#: In meters: points this close are connected, a slice is this thick, and the floor this high.
GAP, SLICE, FLOOR = 0.15, 0.08, 0.06
#: Pixels by which a box may fall short of its object, and rows above it to look for depth in.
BOX_ERROR, ROWS_ABOVE = 3, 8
#: Depth noise: meters, and meters for each square meter of depth, as for a Kinect at 3 sigma.
NOISE, NOISE_GROWTH = 0.05, 0.004
#: The radians of the cosine window that weights a box's pixels, and the least weight in its middle.
WINDOW, MIDDLE = 1.4, 0.25
#: Shares of that weight: with less before the wall a thing is flat, and with less it gave no depth.
FLAT, MIN_FILL = 0.15, 0.08
#: An object's slice has a share in the box of at least this times that of a typical slice there.
CONTAINED = 0.8
#: The nearest points, up to this share, may be of something thin in front, such as a lamp.
FRONT = 0.15
#: Kinds up to this long, in meters, are cut down to their usual length, this share of the greatest.
COMPACT, USUAL = 1.2, 0.7
#: A compact thing's radius over its length, as of a square; and the share of its rows that is top.
RADIUS, TOP = 0.6, 1 / 8


class Solid(NamedTuple):
    """The surface in a box, and its pixels on the grid of `BackProjector.pixels`."""

    surface: Surface
    mask: Mask

    def trimmed(self, kind: Kind) -> "Solid":
        """Of a compact kind, the part around its top: a table hides only a chair's lower part."""
        if kind.length[1] > COMPACT:
            return self
        spots, rows = self.surface.points[:, :2], self.mask.nonzero()[0]
        top = spots[rows <= rows[0] + TOP * (rows[-1] - rows[0])]
        gaps = np.linalg.norm(spots - np.median(top, axis=0), axis=1)
        return self.only(gaps <= max(RADIUS * USUAL * kind.length[1], gaps.min()))

    def only(self, chosen: Mask) -> "Solid":
        """Some of its points."""
        mask = self.mask.copy()
        mask[self.mask] = chosen
        return Solid(self.surface._replace(points=self.surface.points[chosen]), mask)


class BackProjector:
    """Back-projects the boxes of one frame."""

    def __init__(self, depth: Floats, camera: Camera, color_camera: Camera | None = None) -> None:
        optics, step = projection(camera), max(camera.width // COLUMNS, 1)
        #: Picks the pixels that are read out of a whole image.
        self.pixels = np.s_[step // 2 :: step, step // 2 :: step]
        in_color = color_coordinates(depth, camera, color_camera)[self.pixels]
        (self._x, self._y), depth = np.moveaxis(in_color, -1, 0).copy(), depth[self.pixels]
        self._depth = np.where(on_surfaces(depth, optics.valid(depth), span=1), depth, np.nan)
        self._points = optics.position + optics.rays[self.pixels] * self._depth[..., None]
        self._shown = ndimage.binary_erosion(self._within(0, 0, 1, 1), None, BOX_ERROR)

    def solid(self, box: Floats) -> Solid | None:
        """`box` is left, top, right and bottom as shares of the image. None if depth is lacking."""
        points, inside = self._points, self._within(*box)
        if not (keep := points[..., 2] > FLOOR)[inside].any():
            return None
        (window,) = ndimage.find_objects(inside.view(np.uint8))
        weights, shown, wall = 1.0 * inside, self._shown[window], self._rising_past(window[0].start)
        weights[window] *= np.outer(*(np.cos(np.linspace(-WINDOW, WINDOW, n)) for n in shown.shape))
        flat = bool(weights[keep & ~wall].sum() < FLAT * weights[keep].sum())
        keep &= weights > MIDDLE if flat else ~wall
        if weights[keep].any():
            slices = _components(points[keep], SLICE)
            contained = np.bincount(slices, inside[keep])[slices] / np.bincount(slices)[slices]
            typical = np.average(contained, weights=weights[keep] * contained)
            keep[keep] = inside[keep] & (contained >= CONTAINED * typical)
        if weights[keep].sum() < MIN_FILL * weights.sum():
            return None
        parts = _components(points[keep], np.inf)
        keep[keep] = parts == np.bincount(parts, weights[keep]).argmax()
        keep &= self._depth >= np.quantile(self._depth[keep], FRONT) - GAP
        cut_at_side = not (shown[:, 0].any() and shown[:, -1].any())
        return Solid(Surface(points[keep], flat, not shown[0].any(), cut_at_side), keep)

    def _within(self, left: float, top: float, right: float, bottom: float) -> Mask:
        x, y = self._x, self._y
        return np.asarray((x >= left) & (x <= right) & (y >= top) & (y <= bottom))

    def _rising_past(self, row: int) -> Mask:
        """The pixels that lie straight below what is above a row: a wall or a door jamb."""
        if row < BOX_ERROR:
            return np.zeros(self._depth.shape, dtype=bool)
        band = self._points[row - BOX_ERROR :: -1, :, :2][:ROWS_ABOVE]
        above = band[np.isfinite(band[..., 0]).argmax(axis=0), np.arange(band.shape[1])]
        gaps = np.hypot(*np.moveaxis(self._points[..., :2] - above, -1, 0))
        return np.asarray(gaps < NOISE + NOISE_GROWTH * self._depth**2)


def _components(points: Floats, thickness: float) -> Ints:
    """Numbers the parts that are connected, as seen from above, within each horizontal slice."""
    cells = np.floor(points / (GAP, GAP, thickness)).astype(int)
    voxels = np.zeros(np.ptp(cells, axis=0) + 1, dtype=bool)
    voxels[index := tuple((cells - cells.min(axis=0)).T)] = True
    return np.asarray(ndimage.label(voxels, np.tile([0, 1, 0], (3, 3, 1)))[0][index])
