"""The guard against edges, at the foot of a flight that is open to one side."""

import numpy as np
import pytest

from dejanav import Body, Grid, Move, Pose
from dejanav.core.storeys.cliff_guard import CliffGuard
from dejanav.core.storeys.terrain import Terrain

BODY = Body(max_step=0.2)


def flight():
    """It rises along y from 0, where x is below 0."""
    frame = Grid.unknown(0.05, margin=2)
    x, y = np.moveaxis(frame.centers(), -1, 0)
    heights = np.where((x < 0) & (y > 0), 0.17 * np.ceil(y / 0.28), 0)
    return Terrain(frame, heights, frame.blank(), BODY)


@pytest.mark.parametrize(
    ("pose", "climbing", "expected"),
    [
        (Pose(-0.06, 0.2, 0.7), False, Move.WAIT),  # Over the corner of the second step.
        (Pose(-0.1, 0.1, -0.5), False, Move.FORWARD),  # Back onto the floor.
        (Pose(-0.5, 0.2, np.pi / 2), True, Move.FORWARD),
    ],
)
def test_only_a_climb_goes_from_the_first_step_to_the_second(pose, climbing, expected):
    assert CliffGuard(BODY).guarded(Move.FORWARD, pose, flight(), climbing) is expected
