"""Scan matching: a correlative search for the rough pose, and point-to-line ICP for the fine."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from dejanav.core.geometry.correlation import LikelihoodField, Query
from dejanav.core.geometry.poses import Pose, wrap
from dejanav.core.geometry.scans import Scan
from dejanav.core.types.arrays import Complex, Floats, Ints, inlined, kernel

#: Two points are on one surface only if the cosine between their normals is at least this.
MIN_COSINE = 0.8
#: Neighboring points share their errors, so only one in this many counts as information.
REDUNDANCY = 1.5
#: ICP pairs points that are this near, in meters, and at first up to `MAX_SLACK` more.
PAIRING_RADIUS, MAX_SLACK = 0.25, 0.2
#: The error of a normal, in radians. It makes a pair less sure the further apart it is.
NORMAL_SIGMA = 0.05
#: A motion is observed if this many points bear on it squarely, and this share of all points:
#: noisy normals alone give a straight wall about `NORMAL_SIGMA`².
MIN_SUPPORT, MIN_SUPPORT_SHARE = 0.3, 0.003
#: ICP ends after this many iterations, or at a step of this many meters and radians.
MAX_ITERATIONS, CONVERGED = 15, 3e-4
#: Points are paired anew after the pose has moved by this many meters and radians.
REPAIRING = PAIRING_RADIUS / 20
#: An inlier lies within this many standard deviations of its surface.
INLIER_SIGMAS = 3

#: The spatial hash: its cells' side in meters, and the most after which they wrap around.
_CELL, _MAX_WRAP = 0.25, 128
_IDENTITY: Floats = np.eye(3)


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
    #: The sum of the points' robust weights: 1 for each that fits exactly, 0 for an outlier.
    score: float = 0.0


class _Sums(NamedTuple):
    """Weighted sums over the paired points, as the last iteration of ICP leaves them."""

    #: 3×3: the products of their Jacobians, by robust weight alone, and by precision too.
    support: Floats
    information: Floats
    gradient: Floats
    #: Of x, y and x² + y²; and the number of inliers and the sum of the weights.
    moments: Floats
    tally: Floats


class ScanMatcher:
    """Surface points that scans are matched against.

    `free` lists spots of open floor, if any are known. A search avoids putting points there.
    """

    def __init__(self, scan: Scan, free: Complex | None = None) -> None:
        self.scan, self._free = scan, free
        self._fields: dict[float, LikelihoodField] = {}
        side = min(4 << (len(scan).bit_length() // 2), _MAX_WRAP)  # About 16 cells a point.
        first, following = np.empty((side, side), np.int32), np.empty(len(scan), np.int32)
        _hash(scan.points, first, following)
        self._index = scan.points, scan.normals, first, following

    def nearest(self, scan: Scan, radius: float) -> Ints:
        """For each point, the nearest of the reference within `radius` that faces alike, or -1."""
        pairs = np.empty(len(scan), dtype=np.int64)
        _pair(scan.points, scan.normals, radius, *self._index, pairs)
        return pairs

    def align(self, scan: Scan, start: Pose, prior: Pose, prior_information: Floats) -> Fit:
        """The most probable pose near `start`, given a Gaussian prior that is positive definite.

        The tighter the prior, the sooner a point that does not fit is taken for an outlier.
        """
        data = scan.points, scan.normals, scan.sigmas, *self._index, self.scan.sigmas
        mean, keep = np.array(prior, dtype=float), _IDENTITY
        sums = _Sums(np.empty((3, 3)), np.empty((3, 3)), np.empty(3), np.empty(3), np.empty(2))
        for _ in range(2):
            pose = np.array(start, dtype=float)
            _iterate(*data, mean, prior_information, keep, pose, *sums)
            if keep is not _IDENTITY or (keep := _observable(sums)) is _IDENTITY:
                break
        (x, y, yaw), (inliers, score) = pose.tolist(), sums.tally.tolist()
        information, share = keep.T @ sums.information @ keep, inliers / max(len(scan), 1)
        return Fit(
            Pose(x, y, wrap(yaw)), information, share, int(inliers), keep is _IDENTITY, score
        )

    def candidates(
        self, scan: Scan, guess: Pose, meters: float, radians: float, count: int, cell: float = 0.15
    ) -> list[tuple[float, Pose]]:
        """Up to `count` distinct poses within a window, best first, found on a grid of `cell`.

        Each has its mean score: 1 if all points lie on surfaces, and -1 if all are on open floor.
        """
        if not len(scan) or not len(self.scan):
            return []
        if cell not in self._fields:
            self._fields[cell] = LikelihoodField(self.scan, self._free, cell)
        query = Query(scan, guess.yaw, meters, radians, cell)
        return self._fields[cell].peaks(query, guess.x, guess.y, count)

    def search(self, scan: Scan, guess: Pose, meters: float, radians: float) -> tuple[Pose, float]:
        """The best pose within a window; and how well the best rival does, as a share of it."""
        if not (found := self.candidates(scan, guess, meters, radians, 2)):
            return guess, 1.0
        return found[0][1], found[1][0] / found[0][0] if found[1:] else 0.0


def _observable(sums: _Sums) -> Floats:
    """A projection onto the motions that more than a few noisy normals bear on.

    Each motion is rated by how much of the points' displacement is across their surfaces.
    """
    (x, y, squares), weight = sums.moments.tolist(), sums.tally[1] + 1e-9
    displacement = np.array([[weight, 0, -y], [0, weight, x], [-y, x, squares + 1e-3]])
    shares, axes, _ = lapack.dsygv(sums.support, displacement)
    strong = axes[:, shares > MIN_SUPPORT / weight + MIN_SUPPORT_SHARE]
    return _IDENTITY if strong.shape[1] == 3 else strong @ strong.T @ displacement


@inlined
def _slot(column: int, row: int, first: Ints) -> tuple[np.uint32, np.uint32]:
    return np.uint32(column & (len(first) - 1)), np.uint32(row & (len(first) - 1))


@kernel
def _hash(points: Complex, first: Ints, following: Ints) -> None:
    first[:] = -1
    for k in range(len(points)):
        slot = _slot(math.floor(points[k].real / _CELL), math.floor(points[k].imag / _CELL), first)
        following[k], first[slot] = first[slot], k


@inlined
def _nearest(
    point: complex,
    normal: complex,
    radius: float,
    others: Complex,
    normals: Complex,
    first: Ints,
    following: Ints,
) -> int:
    # The point's own cell comes first, as a neighbor there leaves few other cells to search.
    x, y, span, least, best = point.real / _CELL, point.imag / _CELL, 0.0, radius**2, -1
    for _ in range(2):
        for column in range(math.floor(x - span), math.floor(x + span) + 1):
            for row in range(math.floor(y - span), math.floor(y + span) + 1):
                j = first[_slot(column, row, first)]
                while j >= 0:
                    gap = others[j] - point
                    square = gap.real**2 + gap.imag**2
                    if square < least and (normals[j] * normal.conjugate()).real > MIN_COSINE:
                        least, best = square, j
                    j = following[j]
        span = math.sqrt(least) / _CELL
    return best


@kernel
def _pair(
    points: Complex,
    normals: Complex,
    radius: float,
    others: Complex,
    other_normals: Complex,
    first: Ints,
    following: Ints,
    pairs: Ints,
) -> None:
    for k in range(len(points)):
        pairs[k] = _nearest(points[k], normals[k], radius, others, other_normals, first, following)


@kernel
def _iterate(
    points: Complex,
    normals: Complex,
    sigmas: Floats,
    others: Complex,
    other_normals: Complex,
    first: Ints,
    following: Ints,
    other_sigmas: Floats,
    mean: Floats,
    prior: Floats,
    keep: Floats,
    pose: Floats,
    support: Floats,
    information: Floats,
    gradient: Floats,
    moments: Floats,
    tally: Floats,
) -> None:
    # Gauss-Newton with Geman-McClure weights, whose scale starts at the prior's and is annealed.
    shift_slack = 2 / math.sqrt(min(prior[0, 0], prior[1, 1]))
    turn_slack, anneal = 2 / math.sqrt(prior[2, 2]), 1.0
    pairs, system = np.full(len(points), -1), np.empty((3, 4))
    moved = np.inf
    for _ in range(MAX_ITERATIONS):
        turn = complex(math.cos(pose[2]), math.sin(pose[2]))
        support[:] = information[:] = gradient[:] = moments[:] = tally[:] = 0
        for k in range(len(points)):
            arm, facing = points[k] * turn, normals[k] * turn
            point = arm + complex(pose[0], pose[1])
            slack = shift_slack + turn_slack * (abs(arm.real) + abs(arm.imag))
            slack = anneal * min(slack, MAX_SLACK)
            if moved > REPAIRING:
                radius = PAIRING_RADIUS + slack
                pairs[k] = _nearest(point, facing, radius, others, other_normals, first, following)
            j = pairs[k]
            if j < 0:
                continue
            normal = other_normals[j]
            gap = (point - others[j]) * normal.conjugate()
            variance = sigmas[k] ** 2 + other_sigmas[j] ** 2 + (NORMAL_SIGMA * gap.imag) ** 2
            weight = 1 / (1 + gap.real**2 / (4 * variance + slack**2)) ** 2
            tally[0] += gap.real**2 < INLIER_SIGMAS**2 * variance
            tally[1] += weight
            for a, moment in enumerate((arm.real, arm.imag, arm.real**2 + arm.imag**2)):
                moments[a] += weight * moment
            jacobian = normal.real, normal.imag, (arm.conjugate() * normal).imag
            precision = weight / ((variance + slack**2 / 4) * REDUNDANCY)
            for a in range(3):
                for b in range(3):
                    support[a, b] += weight * jacobian[a] * jacobian[b]
                    information[a, b] += precision * jacobian[a] * jacobian[b]
                gradient[a] += precision * jacobian[a] * gap.real
        _normal_equations(information, gradient, keep, pose, mean, prior, system)
        step = abs(system[0, 3]) + abs(system[1, 3]) + abs(system[2, 3])
        for a in range(3):
            pose[a] -= system[a, 3]
        if anneal == 0 and step < CONVERGED:
            break
        moved = step if moved > REPAIRING else moved + step
        anneal = anneal / 2 if anneal > 0.1 else 0.0


@inlined
def _normal_equations(
    information: Floats,
    gradient: Floats,
    keep: Floats,
    pose: Floats,
    mean: Floats,
    prior: Floats,
    system: Floats,
) -> None:
    # Solves them by Gauss-Jordan elimination. The last column ends as the step to take back.
    yaw = (pose[2] - mean[2] + math.pi) % math.tau - math.pi
    drift = pose[0] - mean[0], pose[1] - mean[1], yaw
    for a in range(3):
        system[a, 3] = 0
        for b in range(3):
            system[a, b] = prior[a, b]
            system[a, 3] += prior[a, b] * drift[b] + keep[b, a] * gradient[b]
            for i in range(9):
                system[a, b] += keep[i // 3, a] * information[i // 3, i % 3] * keep[i % 3, b]
    for pivot in range(3):
        for b in range(3, -1, -1):
            system[pivot, b] /= system[pivot, pivot] if b >= pivot else 1.0
        for a in range(3):
            factor = system[a, pivot] * (a != pivot)
            for b in range(4):
                system[a, b] -= factor * system[pivot, b]
