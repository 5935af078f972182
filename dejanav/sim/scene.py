"""A static 3D scene: labelled, colored triangles with z up and the floor at z = 0."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dejanav.core.arrays import Floats
from dejanav.core.episode import Region
from dejanav.core.errors import InputError

MAX_TRIANGLES = 5_000_000
#: The largest floor, in square meters of bounding box.
MAX_AREA = 40_000
#: Triangles are culled in runs of this many.
CHUNK = 48
#: Walls are what the "wall" triangles cut from a level plane this high.
WALL_LEVEL = 1.0

_LIGHT = np.array([0.35, 0.55, 0.76])


@dataclass(frozen=True, eq=False)
class Scene:
    """Build one with `SceneBuilder`."""

    triangles: Floats
    colors: NDArray[np.uint8]
    #: Each triangle's index into `names`.
    labels: NDArray[np.uint16]
    names: tuple[str, ...]
    #: The center and half size of the box around each run of `CHUNK` triangles.
    chunks: Floats
    objects: tuple[Region, ...]
    rooms: tuple[Region, ...]
    #: Line segments, N×2×2.
    walls: Floats


class SceneBuilder:
    """Collects the pieces of a scene."""

    def __init__(self) -> None:
        self.objects: list[Region] = []
        self.rooms: list[Region] = []
        self._pieces: list[tuple[Floats, Floats, str]] = []

    def add(self, triangles: Floats, colors: ArrayLike, category: str) -> None:
        """Add N×3×3 triangles, with one RGB color (0 to 255) for all or for each."""
        tints = np.broadcast_to(np.asarray(colors, dtype=np.float64), (len(triangles), 3))
        self._pieces.append((triangles, tints, category))

    def build(self) -> Scene:
        """The scene, lit by one fixed light."""
        counts = [len(piece[0]) for piece in self._pieces]
        if not 0 < sum(counts) <= MAX_TRIANGLES:
            raise InputError(f"has {sum(counts)} triangles; the limit is 1 to {MAX_TRIANGLES}")
        triangles = np.concatenate([piece[0] for piece in self._pieces])
        if not np.isfinite(triangles).all():
            raise InputError("has coordinates that are not finite")
        width, depth, _ = np.ptp(triangles, axis=(0, 1))
        if (width + 1) * (depth + 1) > MAX_AREA:
            raise InputError(
                f"is {width:.0f} m by {depth:.0f} m, over the limit of {MAX_AREA} m²; "
                "are its units meters?"
            )
        names = tuple(sorted({piece[2] for piece in self._pieces}))
        labels = np.repeat([names.index(piece[2]) for piece in self._pieces], counts)

        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
        light = 0.58 + 0.5 * np.abs(normals @ _LIGHT)
        colors = np.concatenate([piece[1] for piece in self._pieces]) * light[:, None]

        starts = np.arange(0, len(triangles), CHUNK)
        low = np.minimum.reduceat(triangles.min(axis=1), starts)
        high = np.maximum.reduceat(triangles.max(axis=1), starts)
        is_wall = np.array([name == "wall" for name in names])[labels]
        return Scene(
            triangles=triangles.astype(np.float32),
            colors=colors.clip(0, 255).astype(np.uint8),
            labels=labels.astype(np.uint16),
            names=names,
            chunks=np.stack([(low + high) / 2, (high - low) / 2], axis=1),
            objects=tuple(self.objects),
            rooms=tuple(self.rooms),
            walls=section(triangles[is_wall], WALL_LEVEL),
        )


def section(triangles: Floats, level: float) -> Floats:
    """The segments, N×2×2, that a level plane cuts from the triangles."""
    above = triangles[..., 2] > level
    cut = triangles[above.any(axis=1) & ~above.all(axis=1)].astype(np.float64)
    following = np.roll(cut, -1, axis=1)
    crossing = (cut[..., 2] > level) != (following[..., 2] > level)
    start, end = cut[crossing], following[crossing]
    share = (level - start[:, 2:]) / (end[:, 2:] - start[:, 2:])
    return np.asarray((start + share * (end - start))[:, :2].reshape(-1, 2, 2))


def upright_quads(segments: ArrayLike, bottom: float, top: float) -> Floats:
    """Two triangles standing on each of N×2×2 segments."""
    ends = np.asarray(segments, dtype=np.float64).reshape(-1, 2, 2)[:, [0, 1, 1, 0, 1, 0]]
    heights = np.broadcast_to([bottom, bottom, top, bottom, top, top], ends.shape[:2])
    return np.dstack([ends, heights]).reshape(-1, 3, 3)
