"""Scan matching: a correlative search for the rough pose, and point-to-line ICP for the fine."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from dejanav import Floats, Ints, Pose, kernel, wrap
from dejanav.plugins.localization.scans import Scan

#: Opposite normals count as twice this many meters apart, which keeps a wall's two sides apart.
NORMAL_WEIGHT = 0.2
#: Neighboring points share their errors, so only one in this many counts as information.
REDUNDANCY = 1.5
CELL = 0.1


@dataclass(frozen=True)
class Fit:
    """A scan's pose in a reference, and what the scan alone says about it."""

    pose: Pose
    #: 3×3, over x and y of the reference's frame and yaw. It is zero along a corridor.
    information: Floats
    #: The share of the scan's points that lie on the reference, and their number.
    share: float
    inliers: int
    #: Whether the scan fixes all three degrees of freedom.
    constrained: bool


class Reference:
    """Surface points that scans are matched against."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self._tree = cKDTree(_features(scan), balanced_tree=False, compact_nodes=False)

    def align(self, scan: Scan, start: Pose, prior: Pose, prior_information: Floats) -> Fit:
        """The most probable pose near `start`, given a Gaussian prior."""
        pose, settled = start, 0
        information, good, rank = np.zeros((3, 3)), np.zeros(len(scan), dtype=bool), 0
        if not len(scan) or not len(self.scan):
            return Fit(prior, information, 0.0, 0, False)
        for slack in (0.2, 0.1, 0.05, 0.02, 0.01, 0, 0, 0, 0, 0):
            moved = scan.moved(pose)
            gaps, index = self._tree.query(_features(moved), distance_upper_bound=0.3 + 2 * slack)
            near = np.isfinite(gaps)
            index = np.where(near, index, 0)
            normals = self.scan.normals[index]
            near &= (normals * moved.normals.conj()).real > 0.8
            errors = ((moved.points - self.scan.points[index]) * normals.conj()).real
            sigmas = np.hypot(scan.sigmas, self.scan.sigmas[index])
            good = near & (np.abs(errors) < 2 * sigmas + 0.03)
            weights = near / (1 + (errors / (2 * sigmas + slack)) ** 2) ** 2
            arms = (moved.points - complex(pose.x, pose.y)).conj() * normals
            jacobian = np.column_stack([normals.real, normals.imag, arms.imag])
            keep, rank = _observable(jacobian, weights)
            jacobian = jacobian @ keep
            weighted = jacobian.T * (weights / sigmas**2 / REDUNDANCY)
            information = weighted @ jacobian
            drift = np.array([pose.x - prior.x, pose.y - prior.y, wrap(pose.yaw - prior.yaw)])
            step = np.linalg.solve(
                information + prior_information, weighted @ errors + prior_information @ drift
            )
            pose = Pose(*(pose - step).tolist())
            settled += slack <= 0.02 and np.abs(step).max() < 5e-4
            if settled:
                break
        pose = pose._replace(yaw=wrap(pose.yaw))
        return Fit(pose, information, float(good.mean()), int(good.sum()), rank == 3)

    def search(self, scan: Scan, guess: Pose, meters: float, radians: float) -> tuple[Pose, float]:
        """The best pose within a window; and how well the best rival does, as a share of it."""
        points = scan.thinned(0.2).points
        points = points[np.abs(points) < 15]
        if not len(points):
            return guess, 1.0
        shifts, radius = math.ceil(meters / CELL), float(np.abs(points).max())
        half = math.ceil(radius / CELL) + shifts + 2
        cells = (self.scan.points - complex(guess.x, guess.y)) / CELL + complex(half, half)
        cells = cells[np.maximum(abs(cells.real - half), abs(cells.imag - half)) < half]
        field = np.zeros((2 * half + 1, 2 * half + 1), dtype=np.float32)
        field[cells.imag.astype(int), cells.real.astype(int)] = 1
        field = np.minimum(2 * ndimage.gaussian_filter(field, 1.0, truncate=2), 0.8)

        count = math.ceil(radians / np.clip(CELL / np.quantile(np.abs(points), 0.8), 0.015, 0.05))
        yaws = guess.yaw + np.linspace(-radians, radians, 2 * count + 1)
        turned = points * np.exp(1j * yaws)[:, None] / CELL + complex(half, half)
        corners = np.stack([turned.imag, turned.real], axis=-1).astype(np.int64) - shifts
        scores = np.zeros((len(yaws), 2 * shifts + 1, 2 * shifts + 1), dtype=np.float32)
        _correlate(field, corners, scores)

        # Among equally good poses, as along a corridor, the nearest to the guess wins.
        offsets = np.arange(-shifts, shifts + 1) / shifts
        scores *= 1 - 0.05 * (offsets[:, None] ** 2 + offsets**2)
        turn, row, column = map(int, np.unravel_index(scores.argmax(), scores.shape))
        best = float(scores[turn, row, column])
        scores[:, max(row - 4, 0) : row + 5, max(column - 4, 0) : column + 5] = 0
        pose = Pose(guess.x + (column - shifts) * CELL, guess.y + (row - shifts) * CELL, yaws[turn])
        return (pose, float(scores.max()) / best) if best > 0 else (guess, 1.0)


def _features(scan: Scan) -> Floats:
    return np.column_stack([scan.points, NORMAL_WEIGHT * scan.normals]).view(np.float64)


def _observable(jacobian: Floats, weights: Floats) -> tuple[Floats, int]:
    """A projection onto the motions that more than a few noisy normals bear on, and its rank."""
    scale = np.array([1, 1, 1 / 1.5])
    scaled = jacobian * scale
    strengths, axes = np.linalg.eigh((scaled.T * weights) @ scaled)
    strong = axes[:, strengths > 0.3 + 0.003 * weights.sum()]
    return scale[:, None] * (strong @ strong.T) / scale, strong.shape[1]


@kernel
def _correlate(field: Floats, corners: Ints, scores: Floats) -> None:
    side = scores.shape[1]
    for turn in range(len(scores)):
        for k in range(corners.shape[1]):
            for i in range(side):
                line, total = field[corners[turn, k, 0] + i, corners[turn, k, 1] :], scores[turn, i]
                for j in range(side):
                    total[j] += line[j]
