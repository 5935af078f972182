"""Finding a piece of the map in an older one, within the window that the drift allows."""

from typing import NamedTuple

import numpy as np

from dejanav import Floats, Pose, Scan, ScanMatcher
from dejanav.plugins.localization.covariances import GATE, chi_square, covariance_of, difference
from dejanav.plugins.localization.pose_graph import TOLERANCE

#: The window spans this many standard deviations, as errors of matching have heavy tails, and at
#: least this many meters and radians.
SIGMAS, MIN_WINDOW = 5.0, (0.3, 0.05)
#: A search has at most this many cells to each side, each of at least this many meters.
MAX_SHIFTS, CELL = 40, 0.15
#: The number of the search's peaks that are refined and compared.
PEAKS = 4
#: A closure needs this many points on the reference (3 m of surface); a full one this share of all.
MIN_INLIERS, MIN_SHARE = 50, 0.3
#: Of the points within this many meters of the reference, a partial closure puts this share on it.
#: In the public laser logs, true matches have 0.85 to 1.
OVERLAP_MARGIN, MIN_AGREEMENT = 0.6, 0.8
#: The error of such a closure, in meters, before `INFLATION`.
WALL_SIGMA = 0.025
#: Poses within this many meters are the same one. No other may score this share of the best.
SAME_POSE, MAX_RIVAL = 0.35, 0.8
#: A closure's covariance is this many times that of a match, as submaps are not quite rigid.
INFLATION = 4.0
#: An information too small to hold a match back.
NO_PRIOR = 10 * np.eye(3)


class Closure(NamedTuple):
    """Where the graph has a node, and where the match puts it, with the match's covariance."""

    guess: Pose
    pose: Pose
    covariance: Floats

    @property
    def certain(self) -> bool:
        """Whether the graph already agrees, so that no second closure need confirm it."""
        return self.guess.distance(self.pose) < SAME_POSE

    def confirms(self, earlier: "Closure") -> bool:
        """Whether the closure of another node corrects the graph in the same way."""
        expected = earlier.pose.compose(earlier.guess.to(self.guess))
        return self.guess != earlier.guess and expected.distance(self.pose) < SAME_POSE


def window(covariances: Floats) -> tuple[Floats, Floats]:
    """The meters and radians to search, for poses with these covariances."""
    meters = SIGMAS * np.sqrt(covariances[..., 0, 0] + covariances[..., 1, 1])
    return MIN_WINDOW[0] + meters, MIN_WINDOW[1] + SIGMAS * np.sqrt(covariances[..., 2, 2])


def find_closure(
    query: Scan, reference: ScanMatcher, guess: Pose, covariance: Floats
) -> Closure | None:
    """The query's pose in the reference, as far as the match is clear.

    Walls fit in many places along themselves. If the two share little else, the closure is
    partial: it gives only the position across those walls. Their direction, seen from afar,
    was off by 0.02 rad in the public laser logs.
    """
    meters, radians = map(float, window(covariance))
    cell = max(CELL, meters / MAX_SHIFTS)
    peaks = reference.candidates(query, guess, meters, radians, PEAKS, cell)
    starts = [pose for score, pose in peaks if score > MAX_RIVAL**2 * peaks[0][0]]
    fits = [reference.align(query, start, start, NO_PRIOR) for start in starts]
    best = max(fits, key=lambda fit: fit.score, default=None)
    if best is None or best.inliers < MIN_INLIERS:
        return None
    rivals = [fit.pose for fit in fits if fit.score >= MAX_RIVAL * best.score]
    unique = all(best.pose.distance(pose) < SAME_POSE for pose in rivals)
    if unique and best.constrained and best.share >= MIN_SHARE:
        return closure_of(best.pose, best.information, guess, covariance)
    # How far a change of the pose moves the shared walls across themselves, on average.
    across = np.append(np.linalg.eigh(best.information[:2, :2])[1][:, 1], 0)
    jacobian = best.information @ across / (across @ best.information @ across)
    offsets = np.array([difference(pose, guess) for pose in (best.pose, *rivals)]) @ jacobian
    overlap = np.count_nonzero(reference.nearest(query.moved(best.pose), OVERLAP_MARGIN) >= 0)
    if best.inliers < MIN_AGREEMENT * overlap or np.ptp(offsets) > SAME_POSE:
        return None
    pose = Pose(*(guess + offsets[0] * across).tolist())
    return closure_of(pose, np.outer(jacobian, jacobian) / WALL_SIGMA**2, guess, covariance, GATE)


def closure_of(
    pose: Pose, information: Floats, guess: Pose, covariance: Floats, gate: float = TOLERANCE
) -> Closure | None:
    """The closure that a match makes, unless its χ² from the guess exceeds `gate`."""
    noise = INFLATION * covariance_of(information)
    plausible = chi_square(difference(pose, guess), covariance + noise) < gate
    return Closure(guess, pose, noise) if plausible else None
