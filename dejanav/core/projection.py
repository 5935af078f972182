"""Between a camera's pixels and points in the body's frame."""

from functools import lru_cache

import numpy as np

from dejanav.core.arrays import Floats, Mask
from dejanav.core.body import Camera

MIN_DEPTH = 0.02


class Projection:
    """The geometry of one camera. Get it from `projection`, which caches it."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.rotation = camera.mount.rotation()
        self.position = np.array([camera.mount.x, camera.mount.y, camera.mount.z])
        column, row = camera.principal_point
        left, up = np.meshgrid(column - np.arange(camera.width), row - np.arange(camera.height))
        along = np.stack([np.ones_like(left), left / camera.focal, up / camera.focal], axis=-1)
        #: Per pixel, the offset from the camera of the point at depth 1.
        self.rays: Floats = along @ self.rotation.T

    def valid(self, depth: Floats) -> Mask:
        """The pixels that measured a surface."""
        return (depth > MIN_DEPTH) & (depth <= self.camera.max_depth)

    def points(self, depth: Floats, pixels: Mask) -> Floats:
        """The surface points of the chosen pixels, in row order, less those with invalid depth."""
        index = np.flatnonzero(pixels & self.valid(depth))
        return np.asarray(
            self.position + self.rays.reshape(-1, 3)[index] * depth.ravel()[index, None]
        )

    def pixels(self, points: Floats) -> Floats:
        """Each point's column, row and depth. The first two mean nothing unless depth > 0."""
        local = (points - self.position) @ self.rotation
        scale = self.camera.focal / np.maximum(local[:, 0], 1e-6)
        column, row = self.camera.principal_point
        return np.column_stack(
            [column - local[:, 1] * scale, row - local[:, 2] * scale, local[:, 0]]
        )


@lru_cache(maxsize=8)
def projection(camera: Camera) -> Projection:
    """The shared `Projection` of a camera."""
    return Projection(camera)
