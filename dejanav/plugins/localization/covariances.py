"""Covariances of planar poses, over x, y and yaw. They are so small that BLAS only costs time."""

import math

import numpy as np

from dejanav import Floats, Pose, kernel, wrap

#: The variance, in square meters or radians, along a direction that a measurement leaves open.
UNKNOWN = 1e4
#: The errors that all points of a scan share. No match is taken to be better than this.
MATCH_FLOOR = np.diag(np.array([0.003, 0.003, 0.0008]) ** 2)
#: A match agrees with its prediction up to this χ², which 3 degrees of freedom pass once in 300.
GATE = 14.0

_OPEN = np.eye(3) / UNKNOWN


def covariance_of(information: Floats) -> Floats:
    """That of a match, which may leave directions open."""
    return np.asarray(inverse(information + _OPEN) + MATCH_FLOOR)


def difference(pose: Pose, other: Pose) -> Floats:
    """`pose` less `other`, axis by axis."""
    return np.array([pose.x - other.x, pose.y - other.y, wrap(pose.yaw - other.yaw)])


def chi_square(error: Floats, covariance: Floats) -> float:
    """The squared Mahalanobis distance."""
    return float(transformed(error[None], inverse(covariance))[0, 0])


def transported(covariance: Floats, yaw: float = 0.0, dx: float = 0.0, dy: float = 0.0) -> Floats:
    """The covariance of a pose that is rigidly attached, `dx` and `dy` away, to one with this.

    That one's is over the axes of a frame with this `yaw`, and all else over those of its parent.
    """
    cos, sin = math.cos(yaw), math.sin(yaw)
    return transformed(np.array((cos, -sin, -dy, sin, cos, dx, 0, 0, 1)).reshape(3, 3), covariance)


@kernel
def transformed(jacobian: Floats, covariance: Floats) -> Floats:
    """J Σ Jᵀ, where J has as many of the first columns of `jacobian` as Σ takes."""
    result = np.zeros((len(jacobian), len(jacobian)))
    for i in range(len(jacobian)):
        for b in range(len(covariance)):
            entry = 0.0
            for a in range(len(covariance)):
                entry += jacobian[i, a] * covariance[a, b]
            for j in range(i + 1):
                result[i, j] = result[j, i] = result[i, j] + entry * jacobian[j, b]
    return result


@kernel
def inverse(matrix: Floats) -> Floats:
    """That of a positive definite matrix, by Gauss-Jordan elimination."""
    result, size = matrix.copy(), len(matrix)
    for k in range(size):
        pivot, result[k, k] = result[k, k], 1
        for j in range(size):
            result[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor, result[i, k] = result[i, k], 0
                for j in range(size):
                    result[i, j] -= factor * result[k, j]
    return result
