"""A triangle rasterizer: color, depth and categories from a camera."""

import math

import numpy as np
from numpy.typing import NDArray

from dejanav.core.arrays import Floats, Ints, kernel
from dejanav.core.body import Camera
from dejanav.core.geometry import Pose
from dejanav.core.observation import Labels
from dejanav.core.projection import projection
from dejanav.sim.scene import CHUNK, Scene


class Frame:
    """What a camera on a robot at `pose` sees."""

    def __init__(self, scene: Scene, camera: Camera, pose: Pose) -> None:
        self._scene = scene
        optics = projection(camera)
        axes = Pose(yaw=pose.yaw).apply(optics.rotation.T)
        column, row = camera.principal_point
        # Takes an offset from the camera to (column × depth, row × depth, depth).
        intrinsics = np.array([[column, -camera.focal, 0], [row, 0, -camera.focal], [1, 0, 0]])
        matrix, eye = intrinsics @ axes, pose.apply(optics.position)

        right, bottom = camera.width - 1, camera.height - 1
        planes = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, right], [0, -1, bottom]]) @ matrix
        centers, halves = scene.chunks[:, 0] - eye, scene.chunks[:, 1]
        chunks = np.flatnonzero((centers @ planes.T + halves @ np.abs(planes.T) >= 0).all(axis=1))

        self._nearness = np.zeros((camera.height, camera.width), dtype=np.float32)
        #: The triangle at each pixel, or -1.
        self.triangles = np.full(self._nearness.shape, -1, dtype=np.int32)
        _rasterize(scene.triangles, chunks, matrix, eye, self._nearness, self.triangles)

    def depth(self) -> Floats:
        """Meters along the optical axis; inf where there is nothing."""
        with np.errstate(divide="ignore"):
            return 1 / self._nearness

    def color(self) -> NDArray[np.uint8]:
        """RGB; black where there is nothing."""
        image = self._scene.colors.take(self.triangles, axis=0)
        image[self.triangles < 0] = 0
        return image

    def labels(self) -> Labels:
        """Categories, numbered within this frame so as to tell nothing about what is not in it."""
        names = (*self._scene.names, "")
        image = self._scene.labels.take(self.triangles)
        image[self.triangles < 0] = len(names) - 1
        present = np.bincount(image.ravel(), minlength=len(names)) > 0
        numbers = (np.cumsum(present) - 1).astype(np.uint16)
        return Labels(
            image=numbers.take(image), names=tuple(names[k] for k in np.flatnonzero(present))
        )


@kernel
def _rasterize(
    triangles: Floats, chunks: Ints, matrix: Floats, eye: Floats, nearness: Floats, ids: Ints
) -> None:
    # Works in homogeneous pixel coordinates, so triangles that pass the camera need no clipping.
    height, width = nearness.shape
    v, edges = np.empty((3, 3)), np.empty((3, 3))
    for chunk in chunks:
        for index in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(triangles))):
            top, bottom, left, right, ahead = np.inf, -np.inf, np.inf, -np.inf, 0
            for k in range(3):
                x = triangles[index, k, 0] - eye[0]
                y = triangles[index, k, 1] - eye[1]
                z = triangles[index, k, 2] - eye[2]
                for axis in range(3):
                    v[k, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z
                if v[k, 2] > 1e-6:
                    ahead += 1
                    u, w = v[k, 0] / v[k, 2], v[k, 1] / v[k, 2]
                    left, right, top, bottom = (
                        min(left, u),
                        max(right, u),
                        min(top, w),
                        max(bottom, w),
                    )
            if ahead == 0:
                continue
            first_row, last_row = 0, height - 1
            if ahead == 3:
                first_row = math.ceil(min(max(top, 0.0), height))
                last_row = math.floor(max(min(bottom, height - 1.0), -1.0))
                if first_row > last_row or max(np.ceil(left), 0.0) > min(right, width - 1.0):
                    continue

            for k in range(3):
                a, b = (k + 1) % 3, (k + 2) % 3
                edges[k, 0] = v[a, 1] * v[b, 2] - v[a, 2] * v[b, 1]
                edges[k, 1] = v[a, 2] * v[b, 0] - v[a, 0] * v[b, 2]
                edges[k, 2] = v[a, 0] * v[b, 1] - v[a, 1] * v[b, 0]
            volume = edges[0, 0] * v[0, 0] + edges[0, 1] * v[0, 1] + edges[0, 2] * v[0, 2]
            if abs(volume) < 1e-12:
                continue
            sign = 1.0 if volume > 0 else -1.0
            slope = (edges[0, 0] + edges[1, 0] + edges[2, 0]) / volume

            for row in range(first_row, last_row + 1):
                low, high, offset = 0.0, width - 1.0, 0.0
                for k in range(3):
                    along, rest = edges[k, 0] * sign, (edges[k, 1] * row + edges[k, 2]) * sign
                    offset += rest
                    if along > 0:
                        low = max(low, -rest / along - 1e-6)
                    elif along < 0:
                        high = min(high, -rest / along + 1e-6)
                    elif rest < 0:
                        high = -1.0
                if low > high:
                    continue
                offset /= abs(volume)
                for column in range(math.ceil(low), math.floor(high) + 1):
                    near = offset + slope * column
                    if near > nearness[row, column]:
                        nearness[row, column], ids[row, column] = near, index
