"""A pose graph whose optimization ignores loop closures that the rest of it contradicts."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dejanav import Floats, Ints, Pose, kernel
from dejanav.plugins.localization.covariances import inverse

#: A closure's weight falls to a quarter at this χ²; at 25, true closures of real logs were lost.
#: Below `MIN_WEIGHT` it is removed.
TOLERANCE, MIN_WEIGHT = 100.0, 0.02
#: The covariance that a meter of any path adds. It stands for the errors that matches do not show,
#: such as those of a sensor's calibration, and is about what the worst public laser logs need.
DRIFT = np.diag(np.array([0.005, 0.005, 0.003]) ** 2)
#: An error of heading is compared with one of position at this many meters: a room's width.
LEVER = 3.0
#: Optimization ends after this many iterations, or at a step of this many meters or radians.
MAX_ITERATIONS, CONVERGED = 30, 5e-3

_EDGE = np.dtype(
    [
        ("ends", np.int32, 2),
        ("motion", np.float64, 3),
        ("covariance", np.float64, (3, 3)),
        ("information", np.float64, (3, 3)),
        ("closure", bool),
        ("pending", bool),
    ],
    align=True,
)


def spread(covariances: Floats) -> Floats:
    """The standard deviation, in meters, of a point `LEVER` away from a pose."""
    shift = covariances[..., 0, 0] + covariances[..., 1, 1]
    return np.asarray(np.sqrt(shift + LEVER**2 * covariances[..., 2, 2]))


class Relation(NamedTuple):
    """For each node: one node's covariance if that one is held still; and the edges between."""

    covariances: Floats
    hops: Ints


class PoseGraph:
    """Nodes are the rows of `poses`. The first is held still."""

    def __init__(self, first: Pose) -> None:
        self.poses = np.array([first], dtype=float)
        self.edges = np.empty(0, dtype=_EDGE)

    def pose(self, node: int) -> Pose:
        """A node's present pose."""
        return Pose(*self.poses[node].tolist())

    def extend(self, parent: int, motion: Pose, covariance: Floats) -> int:
        """Add a node at `motion` from its parent, with a covariance over the parent's axes."""
        self.poses = np.vstack([self.poses, self.pose(parent).compose(motion)])
        self.connect(parent, len(self.poses) - 1, motion, covariance)
        self.edges["closure"][-1] = False
        return len(self.poses) - 1

    def connect(
        self, start: int, end: int, motion: Pose, covariance: Floats, pending: bool = False
    ) -> None:
        """Add a closure: one node's pose in the frame of another.

        `relation` leaves out one that is `pending` until an optimization has moved the poses.
        """
        edge = (start, end), motion, covariance, inverse(covariance), True, pending
        self.edges = np.append(self.edges, np.array([edge], dtype=_EDGE))

    def relation(self, node: int) -> Relation:
        """How surely the others are placed relative to a node, by the surest path (Olson, 2009)."""
        size, edges = len(self.poses), self.edges[~self.edges["pending"]]
        x, y, _ = edges["motion"].T
        noises = edges["covariance"] + np.hypot(x, y)[:, None, None] * DRIFT
        relation = Relation(np.zeros((size, 3, 3)), np.zeros(size, dtype=np.int64))
        _propagate(self.poses, edges["ends"].copy(), noises, spread(noises) ** 2, node, *relation)
        return relation

    def optimize(self) -> Generator[None, None, None]:
        """Gauss-Newton that pauses after each iteration, and changes the graph only at the end.

        Closures are weighted by graduated non-convexity: at first all pull, then only those that
        the other edges can accommodate. Nodes may be added meanwhile, and move with their parents.
        """
        poses, edges, tolerance = self.poses.copy(), self.edges, math.inf
        ends, information, closures = edges["ends"], edges["information"], edges["closure"]
        index = (3 * ends[:, :, None] + np.arange(3, dtype=np.int32)).reshape(-1, 6)
        cells = np.repeat(index, 6, axis=1).ravel(), np.tile(index, 6).ravel()
        for _ in range(MAX_ITERATIONS):
            errors, jacobians = _linearize(poses[ends[:, 0]], poses[ends[:, 1]], edges["motion"])
            squares = np.einsum("ei,eij,ej->e", errors, information, errors)
            tolerance = max(min(tolerance / 4, squares[closures].max(initial=0)), TOLERANCE)
            weights = np.where(closures, (tolerance / (tolerance + squares)) ** 2, 1.0)
            weighted = jacobians.transpose(0, 2, 1) @ (information * weights[:, None, None])
            system = sparse.csc_array(((weighted @ jacobians).ravel(), cells))[3:, 3:]
            gradient = np.bincount(index.ravel(), (weighted @ errors[..., None]).ravel())
            factors = splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            step = factors.solve(gradient[3:]).reshape(-1, 3)
            poses[1:] -= step
            if tolerance == TOLERANCE and np.abs(step).max() < CONVERGED:
                break
            yield
        self.poses[: len(poses)] = poses
        for edge in self.edges[len(edges) :]:
            if not edge["closure"]:
                parent, child = edge["ends"]
                self.poses[child] = self.pose(parent).compose(Pose(*edge["motion"]))
        self.edges["pending"][: len(edges)] = False
        self.edges = np.delete(self.edges, np.flatnonzero(weights < MIN_WEIGHT))


def _linearize(starts: Floats, ends: Floats, motions: Floats) -> tuple[Floats, Floats]:
    cos, sin = np.cos(starts[:, 2]), np.sin(starts[:, 2])
    dx, dy, turn = (ends - starts).T
    x, y = cos * dx + sin * dy, cos * dy - sin * dx
    errors = np.column_stack([x, y, turn]) - motions
    errors[:, 2] = (errors[:, 2] + math.pi) % math.tau - math.pi
    zero, one = np.zeros_like(x), np.ones_like(x)
    jacobians = [
        [-cos, -sin, y, cos, sin, zero],
        [sin, -cos, -x, -sin, cos, zero],
        [zero, zero, -one, zero, zero, one],
    ]
    return errors, np.moveaxis(np.array(jacobians), -1, 0)


@kernel
def _propagate(
    poses: Floats,
    ends: Ints,
    noises: Floats,
    costs: Floats,
    root: int,
    covariances: Floats,
    hops: Ints,
) -> None:
    # Bellman-Ford, in sweeps back and forth, as the edges are in the order of the way. Each edge
    # adds its covariance, as felt at the root, to that of the node before it.
    totals, changed = np.full(len(poses), np.inf), True
    totals[root] = 0
    while changed:
        changed = False
        for turn in range(-2 * len(ends), 2 * len(ends)):
            edge, side = divmod(max(turn, -1 - turn), 2)
            near, far = ends[edge, side], ends[edge, 1 - side]
            if totals[near] + costs[edge] >= totals[far]:
                continue
            totals[far], hops[far], changed = totals[near] + costs[edge], hops[near] + 1, True
            yaw, end = poses[ends[edge, 0], 2], ends[edge, 1]
            dx, dy = poses[root, 0] - poses[end, 0], poses[root, 1] - poses[end, 1]
            cos, sin = math.cos(yaw), math.sin(yaw)
            lever = (cos, -sin, -dy), (sin, cos, dx), (0.0, 0.0, 1.0)
            for a in range(3):
                for b in range(3):
                    total = covariances[near, a, b]
                    for i in range(9):
                        total += lever[a][i // 3] * noises[edge, i // 3, i % 3] * lever[b][i % 3]
                    covariances[far, a, b] = total
