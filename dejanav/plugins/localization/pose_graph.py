"""A pose graph whose optimization ignores loop closures that the rest of it contradicts."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from dejanav import Floats, Pose

#: A closure's weight falls to a quarter at this squared error, in standard deviations.
TOLERANCE = 25.0


@dataclass(frozen=True)
class Edge:
    """The measured pose of node `to` in the frame of node `start`, and its 3×3 information."""

    start: int
    to: int
    motion: Pose
    information: Floats
    closure: bool = False


def in_frame(information: Floats, yaw: float) -> Floats:
    """Information over the parent frame's axes, over those of a frame turned by `yaw`."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return np.asarray(turn.T @ information @ turn)


def optimize(poses: Floats, edges: list[Edge]) -> tuple[Floats, Floats]:
    """The N×3 poses that best fit the edges, with the first held still; and each edge's weight.

    Closures are weighted by graduated non-convexity: at first all pull, then only those that the
    other edges can accommodate.
    """
    poses = poses.copy()
    starts, ends = np.array([(edge.start, edge.to) for edge in edges]).T
    motions = np.array([edge.motion for edge in edges])
    information = np.array([edge.information for edge in edges])
    closures = np.array([edge.closure for edge in edges])
    index = np.hstack([3 * starts[:, None] + np.arange(3), 3 * ends[:, None] + np.arange(3)])
    rows, columns = np.repeat(index, 6, axis=1).ravel(), np.tile(index, 6).ravel()
    weights, tolerance = np.ones(len(edges)), None
    for _ in range(30):
        errors, jacobians = _linearize(poses[starts], poses[ends], motions)
        squares = np.einsum("ei,eij,ej->e", errors, information, errors)
        tolerance = squares[closures].max(initial=0) / 8 if tolerance is None else tolerance / 4
        tolerance = max(tolerance, TOLERANCE)
        weights = np.where(closures, (tolerance / (tolerance + squares)) ** 2, 1.0)
        weighted = jacobians.transpose(0, 2, 1) @ (information * weights[:, None, None])
        system = sparse.csc_matrix(((weighted @ jacobians).ravel(), (rows, columns)))
        gradient = np.bincount(index.ravel(), (weighted @ errors[..., None]).ravel())
        step = spsolve(system[3:, 3:], gradient[3:]).reshape(-1, 3)
        poses[1:] -= step
        if tolerance == TOLERANCE and np.abs(step).max() < 3e-3:
            break
    return poses, weights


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
