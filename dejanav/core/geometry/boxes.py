"""Bounding boxes in the plane: upright ones, and those turned to fit."""

import numpy as np

from dejanav.core.geometry.poses import Box
from dejanav.core.types.arrays import Floats

_ANGLES = np.radians(np.arange(180))
#: Unit vectors, one degree apart. Those 90 apart are the axes of a rectangle.
_AXES = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def widened(box: Box, margin: float) -> Box:
    """The box with a margin on every side."""
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def oriented_box(points: Floats) -> Floats:
    """The corners of the rectangle of least perimeter around the points, counter-clockwise.

    Of furniture seen from one corner, only two sides are known. The rectangle of least area may lie
    along the diagonal between their ends, whereas this one lies along the sides.
    """
    along = _AXES @ points.T
    low, high = along.min(axis=1), along.max(axis=1)
    turn = (high - low).reshape(2, -1).sum(axis=0).argmin()
    (left, bottom), (right, top) = low[turn::90], high[turn::90]
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    return np.asarray(corners @ _AXES[turn::90])
