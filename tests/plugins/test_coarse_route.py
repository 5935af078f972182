"""Long routes are planned over the scene graph first."""

import numpy as np
import pytest
from helpers import ready

from dejanav import Grid, Move, Observation, Pose, Situation, Target, World
from dejanav.plugins.navigation.planned import FastMarching

GOAL = Target.at(2, 38)


def hairpin():
    """A hall with a wall from its left side, so that the way to the goal is about 80 m long."""
    solid = np.pad(np.zeros((398, 398), bool), 1, constant_values=True)
    solid[200, :380] = True
    return Grid.from_masks(~solid, solid, 0.1)


def along(*corners):
    def router(start, goal):
        points = np.array([start, *corners, goal])
        meters = np.hypot(*np.diff(points, axis=0, prepend=[start]).T).cumsum()
        return np.column_stack([np.interp(np.arange(meters[-1]), meters, c) for c in points.T])

    return router


def plan_with(router, pose):
    navigation, world = ready(FastMarching()), World(grid=hairpin(), router=router)
    situation = Situation(observation=Observation(time=0, odometry=pose), pose=pose, world=world)
    assert isinstance(navigation.drive(situation, GOAL), Move)
    return navigation.route


def test_only_the_next_leg_is_planned_on_the_grid():
    plan = plan_with(along((39, 20)), Pose(2, 18))
    assert plan.path[-1] == pytest.approx((17.5, 18.8), abs=0.7)
    assert plan.serves(World(grid=hairpin()), Pose(4, 18.1), 0)
    assert not plan.serves(World(grid=hairpin()), Pose(*plan.path[-30]), 0)


@pytest.mark.parametrize("router", [along((2, 25), (30, 25)), lambda start, goal: None])
def test_a_route_that_is_closed_or_missing_leaves_it_to_the_grid(router):
    assert plan_with(router, Pose(2, 18)).path[-1] == pytest.approx((2, 38), abs=0.3)


def test_a_short_way_is_found_without_reading_the_scene_graph():
    plan = plan_with(lambda start, goal: pytest.fail("the router was asked"), Pose(14, 24))
    assert plan.path[-1] == pytest.approx((2, 38), abs=0.3)
