"""What keeps a robot from the open side of a flight: its map, a keep-out zone and the guard."""

import numpy as np
import pytest
import shapely

from dejanav import Body, Grid, Move, Pose
from dejanav.core.storeys.cliff_guard import CliffGuard
from dejanav.core.storeys.terrain import Terrain

BODY, FRAME = Body(max_step=0.2), Grid.unknown(0.05, margin=2)
X, Y = np.moveaxis(FRAME.centers(), -1, 0)
#: It rises along y from 0, and is a meter wide up to x = 0.
FLIGHT = np.where((abs(X + 0.5) < 0.5) & (Y > 0), 0.17 * np.ceil(Y / 0.28), 0)
NO_RAYS = np.full(FRAME.shape, np.nan)


@pytest.mark.parametrize(
    ("pose", "expected"),
    [
        (Pose(-0.1, 0.45, 0), Move.WAIT),  # Over the side of the second step.
        (Pose(-0.1, 0.25, 0), Move.WAIT),  # Along its edge, which a stride may slip onto.
        (Pose(-0.3, 0.1, -0.5), Move.FORWARD),  # Back onto the floor.
        (Pose(-0.5, 0.2, np.pi / 2), Move.FORWARD),
    ],
)
def test_no_stride_leads_over_an_edge(pose, expected):
    terrain = Terrain(FRAME, FLIGHT, NO_RAYS, 0.17, BODY)
    assert CliffGuard(BODY).guarded(Move.FORWARD, pose, terrain, climbing=True) is expected


def test_the_first_step_is_kept_out_of_up_to_its_corners():
    (zone,) = Terrain(FRAME, FLIGHT, NO_RAYS, 0, BODY).first_steps()
    assert shapely.Polygon(zone.outline).bounds == pytest.approx((-1, 0, 0, 0.28), abs=0.03)


def test_a_single_step_is_no_zone():
    assert Terrain(FRAME, FLIGHT.clip(max=0.17), NO_RAYS, 0, BODY).first_steps() == ()


@pytest.mark.parametrize(("slope", "is_edge"), [(4, True), (0.6, False)])
def test_unseen_ground_is_beyond_an_edge_if_rays_fell_more_steeply_than_stairs(slope, is_edge):
    top, bound = np.where(X < 0, 0, np.nan), np.where(X < 0, np.nan, -slope * X)
    assert Terrain(FRAME, top, bound, 0, BODY).grid.occupied[FRAME.cell(-0.03, 0)] == is_edge


def test_rays_that_passed_under_open_treads_do_not_close_the_next_one():
    top, bound = np.where(X < 0, 0.17, np.nan), np.where(X < 0, np.nan, -4 * X)
    assert Terrain(FRAME, top, bound, 0, BODY).grid.free[FRAME.cell(-0.03, 0)]
