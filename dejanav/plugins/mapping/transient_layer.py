"""The transient layer: obstacles on floor that was free, until they leave, expire or settle."""

import math

import numpy as np

from dejanav import Floats, Grid, Ints, Pose, kernel
from dejanav.plugins.mapping.grid_update import EXPIRED, FREE, MOVABLE, TRANSIENT

#: Within this many meters of the robot nothing expires: it may be under the camera's view.
BLIND_ZONE = 1.0
#: A cell that is hit again within this many seconds has stayed put: a few beams passed its edge.
FLICKER = 1.5
#: A hit hides what lies behind it up to this many meters to each side: a few beams may have failed.
SHADOW = 0.08

#: The columns of an entry: its cell, counted from the frame's origin; when it was first and last
#: hit; and the cell's level while it was free.
_ROW, _COLUMN, _FIRST, _LAST, _LEVEL = range(5)


class TransientLayer:
    """The times of a grid's `TRANSIENT` cells."""

    def __init__(self, expiry: float, settling: float) -> None:
        self._expiry, self._settling = float(expiry), float(settling)
        self._entries = np.empty((0, 5))

    def add(self, grid: Grid, hits: Ints, time: float) -> None:
        """Take in what `apply_sweep` returned. A person never settles."""
        if len(hits):
            known, entries = (
                len(self._entries),
                np.concatenate([self._entries, np.empty((len(hits), 5))]),
            )
            count = _note(
                entries, known, hits, grid.evidence, *_offset(grid), float(time), self._settling
            )
            self._entries = entries[:count]

    def drop_trails(self, grid: Grid, hits: Ints, eye: Pose, time: float) -> None:
        """Free the cells that were only passed through, and are now hidden behind one of `hits`.

        Somebody who walks toward the sensor hides their own trail, so that no look can clear it.
        """
        if not len(hits):
            return
        entries = self._entries
        passed = entries[entries[:, _LAST] < np.minimum(time, entries[:, _FIRST] + FLICKER)]
        cells, sensor = _cells(passed, grid), complex(eye.x, eye.y)
        behind, fronts = (grid.points(each) @ (1, 1j) - sensor for each in (cells, hits[:, :2]))
        # Each front in the frame of the ray to each cell.
        rays = fronts * np.exp(-1j * np.angle(behind))[:, None]
        between = (rays.real > 0) & (rays.real < np.abs(behind)[:, None] - SHADOW)
        hidden = (between & (np.abs(rays.imag) < SHADOW)).any(axis=1)
        hidden &= grid.evidence[tuple(cells.T)] == TRANSIENT
        trail = tuple(cells[hidden].T)
        grid.evidence[trail], grid.height[trail] = FREE, passed[hidden, _LEVEL]

    def age(self, grid: Grid, pose: Pose, time: float) -> Floats:
        """Forget what was cleared, has settled or expires now; return the centers of the rest."""
        centers = np.empty((len(self._entries), 2))
        place = np.array([*grid.origin, grid.resolution, pose.x, pose.y])
        layers = grid.evidence, grid.height, *_offset(grid)
        kept, live = _age(self._entries, *layers, place, float(time), self._expiry, centers)
        self._entries = self._entries[:kept]
        return centers[:live]

    def move(self, old: Grid, new: Grid, shift: Pose) -> None:
        """Carry the obstacles over to a repainted grid, where they lie on its free cells."""
        entries, kept = self._entries, []
        cells = _cells(entries, old)
        moved = new.cells(shift.apply(old.points(cells)))
        for k, (source, (row, column)) in enumerate(zip(cells, moved.tolist(), strict=True)):
            inside = 0 <= row < new.shape[0] and 0 <= column < new.shape[1]
            live = old.evidence[tuple(source)] == TRANSIENT
            if inside and live and new.evidence[row, column] <= 0:
                new.evidence[row, column] = TRANSIENT
                new.height[row, column] = old.height[tuple(source)]
                kept.append(k)
        entries[:, :_FIRST] = moved + _offset(new)
        self._entries = entries[kept]


def _offset(grid: Grid) -> tuple[int, int]:
    return round(grid.origin[1] / grid.resolution), round(grid.origin[0] / grid.resolution)


def _cells(entries: Floats, grid: Grid) -> Ints:
    return np.asarray(entries[:, :_FIRST].astype(int) - _offset(grid))


@kernel
def _note(
    entries: Floats,
    count: int,
    hits: Ints,
    evidence: Ints,
    top: int,
    left: int,
    time: float,
    settling: float,
) -> int:
    # Adds entries after the first `count`, and returns their new number.
    for hit in range(len(hits)):
        row, column, k = hits[hit, 0] + top, hits[hit, 1] + left, 0
        while k < count and (entries[k, _ROW] != row or entries[k, _COLUMN] != column):
            k += 1
        if k == count or hits[hit, 3]:
            entries[k, _FIRST] = time
        if k == count:
            entries[k, _ROW], entries[k, _COLUMN], entries[k, _LEVEL] = row, column, hits[hit, 2]
            count += 1
        entries[k, _LAST] = time
        if time - entries[k, _FIRST] > settling:
            evidence[row - top, column - left] = MOVABLE
    return count


@kernel
def _age(
    entries: Floats,
    evidence: Ints,
    height: Ints,
    top: int,
    left: int,
    place: Floats,
    time: float,
    expiry: float,
    centers: Floats,
) -> tuple[int, int]:
    # `place` has the grid's corner, a cell's side and the robot's position. Moves the entries that
    # are kept to the front, and returns their number and that of the `centers`.
    kept = live = 0
    for k in range(len(entries)):
        row, column = int(entries[k, _ROW]) - top, int(entries[k, _COLUMN]) - left
        x, y = place[0] + (column + 0.5) * place[2], place[1] + (row + 0.5) * place[2]
        unseen = time - entries[k, _LAST]
        if evidence[row, column] == TRANSIENT:
            if unseen > expiry and math.hypot(x - place[3], y - place[4]) > BLIND_ZONE:
                evidence[row, column], height[row, column] = EXPIRED, entries[k, _LEVEL]
                continue
            centers[live, 0], centers[live, 1], live = x, y, live + 1
        elif unseen > FLICKER:
            continue
        for j in range(entries.shape[1]):
            entries[kept, j] = entries[k, j]
        kept += 1
    return kept, live
