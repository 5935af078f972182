"""Pinhole projection, between a camera's pixels and points in the body's frame."""

import cmath
from functools import lru_cache

import numpy as np

from dejanav.core.geometry.poses import Box, Pose
from dejanav.core.types.arrays import Floats, Mask
from dejanav.core.types.body import Camera

#: A depth of at most this many meters is no measurement: drivers write 0 for one that failed.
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
        lens = np.array([[column, -camera.focal, 0], [row, 0, -camera.focal], [1, 0, 0]])
        turn = lens @ self.rotation.T
        #: Takes a point and a 1 to (column × depth, row × depth, depth).
        self.matrix: Floats = np.column_stack([turn, -turn @ self.position])
        self._edges = [complex(x, y) for x, y, _ in self.rays[[0, 0, -1, -1], [0, -1, 0, -1]]]

    def box(self, pose: Pose, depth: float) -> Box:
        """The box around all that a robot at `pose` has in view, up to a depth."""
        mount, turn = self.camera.mount, cmath.rect(1, pose.yaw)
        eye = complex(pose.x, pose.y) + turn * complex(mount.x, mount.y)
        corners = [eye, *(eye + turn * depth * edge for edge in self._edges)]
        xs, ys = [corner.real for corner in corners], [corner.imag for corner in corners]
        return min(xs), min(ys), max(xs), max(ys)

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
        pixels = points @ self.matrix[:, :3].T + self.matrix[:, 3]
        pixels[:, :2] /= np.maximum(pixels[:, 2:], 1e-6)
        return pixels


@lru_cache(maxsize=8)
def projection(camera: Camera) -> Projection:
    """The shared `Projection` of a camera."""
    return Projection(camera)
