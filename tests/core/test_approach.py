"""From where an object counts as reached."""

import itertools
import math

import numpy as np
import pytest

from dejanav import Grid, Instance, Observation, Pose, Situation, World, approach_poses
from dejanav.plugins.policy.approach import Approach

#: Two rooms, with a thin wall from y = 2 to 2.05.
WALL = np.zeros((80, 80), dtype=bool)
WALL[40] = True
ROOMS = Grid.from_masks(~WALL, WALL, 0.05)


def thing(top, evidence, poking=True):
    """It stands below the wall and was seen from below. Some points may lie just past the wall."""
    xs, ys = np.mgrid[1.5:2.5:0.08, 1.0:2.0:0.08].reshape(2, -1)
    points = np.column_stack([xs, ys, np.full(len(xs), top), np.full(len(xs), -math.pi / 2)])
    strays = [[2.5, 2.07, top, 0.1]] * poking
    points = np.vstack([points, *strays])
    return Instance(id=1, evidence=evidence, belief=0.995, points=points, last_seen=0)


@pytest.mark.parametrize(("top", "evidence"), [(0.6, {"bed": 9}), (1.8, {"fridge": 9, "door": 1})])
def test_points_past_a_wall_open_no_way_from_behind(top, evidence):
    spots = approach_poses(ROOMS, thing(top, evidence), 1.0)
    assert len(spots)
    assert spots[:, 1].max() < 2


def test_a_door_jamb_may_hide_the_nearest_part():
    wall = WALL.copy()
    wall[40, 55:75] = False  # A door from x = 2.75 on. Only the far end of the object was seen.
    item = thing(0.6, {"bed": 9}, poking=False)
    seen = item.points[(item.points[:, 0] > 2.4) & (item.points[:, 1] < 1.7)]
    seen[:, 3] = 0.5
    spots = approach_poses(Grid.from_masks(~wall, wall, 0.05), item.replace(points=seen), 1.0)
    assert len(spots)
    crossings = 2.5 + (spots[:, 0] - 2.5) * (2.02 - 1.95) / (spots[:, 1] - 1.95)
    assert (crossings[spots[:, 1] > 2.1] > 2.75).all()


def test_a_target_stands_until_the_object_or_the_map_changes():
    approach, clock = Approach(), itertools.count(step=10)

    def update(grid, item, x=9):
        seen = Observation(time=next(clock), odometry=Pose())
        situation = Situation(observation=seen, pose=Pose(x, 1), world=World(grid=grid))
        return approach.update(situation, [item], lambda item: 1.0)

    item = thing(0.6, {"bed": 9}, poking=False)
    target = update(ROOMS, item)
    assert update(ROOMS, item) is target
    assert update(ROOMS, item.moved(Pose(0.5))).points[:, 0].min() > target.points[:, 0].min() + 0.4
    target = update(ROOMS, item, x=4)
    assert update(ROOMS, item, x=4) is target
    wall = WALL | np.roll(WALL, -30, axis=0)  # Another one turns up, at y = 0.5.
    walled = update(Grid.from_masks(~wall, wall, 0.05), item, x=4)
    assert target.points[:, 1].min() < 0.2 < 0.5 < walled.points[:, 1].min()
