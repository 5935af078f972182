"""Constellation matching: poses at which a group of objects in one map lies on one in another.

It needs no more than two shared objects, so it finds maps that only glimpsed each other's rooms.
"""

import cmath
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dejanav.core.geometry.poses import Pose
from dejanav.core.types.arrays import Complex, Floats, Ints, inlined, kernel
from dejanav.core.types.objects import Instance

#: A constellation is an object and those within this many meters, about a room.
REACH = 5.0
#: The centers of two partial views of an object differ with a standard deviation of so many meters,
#: this share of the lesser diagonal, and this share of what one is larger, in generated houses.
CENTER_ERROR, SIZE_SHARE, UNSEEN_SHARE = 0.12, 0.08, 0.3
#: Two distances agree within this many standard deviations.
GATE = 2.5
#: The standard deviation of a pose from the correlative search, in meters: about one of its cells.
POSE_ERROR = 0.2
#: Categories are hashed to this many bits, all that a signed integer has.
BITS = 63
#: A constellation has at most this many pairs of objects that may be twins.
MAX_PAIRS = 64


class Landmarks(NamedTuple):
    """Objects in order of x: their centers, diagonals on the floor and categories' bits."""

    centers: Complex
    sizes: Floats
    categories: Ints

    @staticmethod
    def of(objects: Sequence[Instance]) -> "Landmarks":
        """Those of some objects."""
        low, high = np.array([item.box for item in objects]).reshape(-1, 4).view(np.complex128).T
        bits = [sum({1 << zlib.crc32(n.encode()) % BITS for n in item.shares}) for item in objects]
        unsorted = Landmarks((low + high) / 2, np.abs(high - low), np.array(bits, np.int64))
        return unsorted._taken(np.argsort(unsorted.centers.real, kind="stable"))

    def around(self, spot: Pose, count: int) -> "Landmarks":
        """The `count` nearest to a spot."""
        if len(self.centers) <= count:
            return self
        distances = np.abs(self.centers - complex(spot.x, spot.y))
        return self._taken(np.sort(distances.argpartition(count)[:count]))

    def _taken(self, rows: Ints) -> "Landmarks":
        return Landmarks(self.centers[rows], self.sizes[rows], self.categories[rows])


class Fit(NamedTuple):
    """A constellation around `spot` in one map lies around `pose` in the other, turned by it."""

    log_ratio: float
    spot: Pose
    pose: Pose


def fits(ours: Landmarks, theirs: Landmarks, count: int) -> list[Fit]:
    """The best fit of each of our objects' constellations; of those the `count` best."""
    found = np.zeros((len(ours.centers), 4), dtype=np.complex128)
    _fit_all(ours, theirs, found)
    best = found[np.argsort(-found[:, 0].real, kind="stable")[:count]].tolist()
    return [
        Fit(score.real, Pose(spot.real, spot.imag), Pose(at.real, at.imag, cmath.phase(turn)))
        for score, spot, at, turn in best
        if score.real > 0
    ]


def agreement(ours: Landmarks, theirs: Landmarks, pose: Pose) -> float:
    """The log-likelihood ratio of the objects that a rough pose puts near one of their category."""
    return _agreement(ours, theirs, cmath.rect(1, pose.yaw), complex(pose.x, pose.y))


@inlined
def _variance(size: float, other: float) -> float:
    seen, unseen = SIZE_SHARE * (size if size < other else other), UNSEEN_SHARE * (size - other)
    return CENTER_ERROR**2 + seen * seen + unseen * unseen


@inlined
def _square(step: complex) -> float:
    return step.real * step.real + step.imag * step.imag


@inlined
def _peak(variance: float) -> float:
    # The log ratio of a Gaussian at its center, against lying anywhere in reach.
    return math.log(0.5 * REACH**2 / variance)


@kernel
def _agreement(ours: Landmarks, theirs: Landmarks, turn: complex, offset: complex) -> float:
    # Things of one kind come in sets, such as chairs, so the further ones count half.
    total, found = 0.0, 0
    for a in range(len(ours.centers)):
        best, placed = 0.0, ours.centers[a] * turn + offset
        for b in range(len(theirs.centers)):
            if ours.categories[a] & theirs.categories[b]:
                variance = _variance(ours.sizes[a], theirs.sizes[b]) + POSE_ERROR**2
                gain = _peak(variance) - 0.5 * _square(placed - theirs.centers[b]) / variance
                best = gain if gain > best else best
        total += best / 2 if found & ours.categories[a] else best
        found |= ours.categories[a] if best else 0
    return total


@inlined
def _near(centers: Complex, k: int, found: Ints) -> int:
    first, count = k, 0
    while first and centers[first - 1].real > centers[k].real - REACH:
        first -= 1
    for j in range(first, len(centers)):
        step = centers[j] - centers[k]
        if step.real > REACH:
            break
        if j != k and _square(step) < REACH**2:
            found[count], count = j, count + 1
    return count


@inlined
def _fit(
    count: int, steps: Complex, weights: Floats, gains: Floats, owners: Ints, turn: complex
) -> tuple[float, complex, complex, complex]:
    # Of each owner's pairs the first that fits counts. The pose is by least squares over those.
    score, total, spot, at, product, last = 0.0, 0.0, 0j, 0j, 0j, -1
    for k in range(count):
        own, other = steps[k, 0], steps[k, 1]
        gain = gains[k] - 0.5 * weights[k] * _square(own * turn - other)
        if gain > 0 and owners[k] != last:
            score, total, last = score + gain, total + weights[k], owners[k]
            spot, at = spot + weights[k] * own, at + weights[k] * other
            product += weights[k] * other * own.conjugate()
    spot, at = spot * (1 / total), at * (1 / total)
    return score, spot, at, product - total * at * spot.conjugate()


@kernel
def _fit_all(ours: Landmarks, theirs: Landmarks, found: Complex) -> None:
    # Two objects of one category fix the position. Each pair of their neighbors that is as far from
    # them gives a heading, as in RANSAC, and the heading that most others agree with wins.
    near, other_near = np.empty(len(ours.sizes), np.int64), np.empty(len(theirs.sizes), np.int64)
    steps, owners = np.empty((MAX_PAIRS, 2), np.complex128), np.empty(MAX_PAIRS, np.int64)
    weights, gains = np.empty(MAX_PAIRS), np.empty(MAX_PAIRS)
    for a in range(len(near)):
        count = _near(ours.centers, a, near)
        for b in range(len(other_near)):
            if not ours.categories[a] & theirs.categories[b]:
                continue
            other_count, n = _near(theirs.centers, b, other_near), 1
            anchor = _variance(ours.sizes[a], theirs.sizes[b])
            steps[0, 0], steps[0, 1], weights[0], gains[0], owners[0] = 0, 0, 1 / anchor, 1e-9, a
            for i in near[:count]:
                first, rivals, step = n, 0, ours.centers[i] - ours.centers[a]
                for j in other_near[:other_count]:
                    if ours.categories[i] & theirs.categories[j] and n < MAX_PAIRS:
                        rivals, other = rivals + 1, theirs.centers[j] - theirs.centers[b]
                        weight = 1 / (anchor + _variance(ours.sizes[i], theirs.sizes[j]))
                        error = math.sqrt(_square(step)) - math.sqrt(_square(other))
                        if weight * error * error < GATE**2:
                            steps[n, 0], steps[n, 1], weights[n], owners[n] = step, other, weight, i
                            n += 1
                for k in range(first, n):  # One of many of its category fits by chance.
                    gains[k] = _peak(rivals / weights[k]) / math.sqrt(rivals)
            for k in range(1, n):
                turn = steps[k, 1] * steps[k, 0].conjugate()
                turn *= 1 / (math.sqrt(_square(turn)) + 1e-9)
                score, spot, at, best = _fit(n, steps, weights, gains, owners, turn)
                if score > found[a, 0].real:
                    found[a, 0], found[a, 3] = score, best
                    found[a, 1], found[a, 2] = ours.centers[a] + spot, theirs.centers[b] + at
