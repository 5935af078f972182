import math

import numpy as np
import pytest
from helpers import flat, piece, play, ready, wall

import dejanav
from dejanav import Move, Velocity
from dejanav.plugins.navigation.planned import FastMarching

DIVIDED = [wall((4, 0), (4, 5), (3.9, 4.8))]


class Actions(list):
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @dejanav.hookimpl
    def dejanav_step(self, action):
        self.append(action)


@pytest.mark.parametrize("planner", ["fmm", "astar", "dijkstra"])
def test_each_planner_reaches_a_point_behind_a_wall(tmp_path, planner):
    overrides = [f"navigation.use={planner}"]
    result = play(tmp_path, flat(walls=DIVIDED), (1, 3, 0.4), [6, 1], "point", overrides=overrides)
    assert (result["success"], result["collisions"]) == (True, 0)
    assert result["spl"] > 0.75


@pytest.mark.parametrize("sensors", ["[depth]", "[laser]"])
def test_rollout_keeps_to_speed_and_acceleration_limits(tmp_path, sensors):
    overrides = ["navigation=rollout", "environment.motion=continuous", "perception=none"]
    actions = Actions()
    result = play(
        *(tmp_path, flat(piece("fridge", 2.5, 3.2), walls=DIVIDED), (1, 3, 3), [6, 1], "point"),
        overrides=[*overrides, f"environment.sensors={sensors}"],
        observers=[actions],
    )
    assert (result["success"], result["collisions"]) == (True, 0)
    speeds = np.array(
        [(0, 0)] + [(a.linear, a.angular) for a in actions if isinstance(a, Velocity)]
    )
    assert np.abs(speeds).max(axis=0) == pytest.approx((0.5, 1.5))
    assert (np.abs(np.diff(speeds, axis=0)) <= np.add((0.1, 0.3), 1e-9)).all()


@pytest.mark.parametrize(("width", "fast"), [(0.5, False), (1.0, True)])
def test_rollout_slows_down_in_a_tight_passage(tmp_path, width, fast):
    sides = [wall((3, y), (5, y)) for y in (2.45 - width / 2, 2.55 + width / 2)]
    house = flat(walls=[wall((4, 0), (4, 5), (2.5 - width / 2, 2.5 + width / 2)), *sides])
    overrides = ["environment.motion=continuous", "environment.sensors=[laser]", "perception=none"]
    actions = Actions()
    result = play(
        tmp_path, house, (2, 2.5, 0), [6, 2.5], "point", overrides=overrides, observers=[actions]
    )
    assert (result["success"], result["collisions"]) == (True, 0)
    speeds = [action.linear for action in actions if isinstance(action, Velocity)]
    assert (np.median(speeds) > 0.4) == fast


def test_a_goal_that_is_not_in_the_house_is_not_found(tmp_path):
    result = play(tmp_path, flat(piece("bed", 6, 2), walls=DIVIDED), (1, 1, 0))
    assert (result["outcome"], result["collisions"]) == ("not_found", 0)
    assert result["steps"] < 200
    assert result["shortest_path"] is None


def test_reach_is_never_measured_through_a_wall(tmp_path):
    house = flat(piece("oven", 4.35, 0.6), walls=DIVIDED)
    play(tmp_path, house, (7, 1, math.pi), store=tmp_path / "store")
    play(tmp_path, house, (5, 4, 0), None, "explore", store=tmp_path / "store")
    result = play(tmp_path, house, (3.6, 0.6, 0), store=tmp_path / "store")
    assert result["success"]
    assert result["path_length"] > 5


def test_a_walled_off_point_is_unreachable(tmp_path):
    result = play(tmp_path, flat(walls=[wall((4, 0), (4, 5))]), (1, 3, 0), [6, 1], "point")
    assert result["outcome"] == "unreachable"


def test_an_object_that_is_seen_but_fenced_off_is_unreachable(tmp_path):
    house = flat(piece("oven", 7, 2.5), piece("box", 4, 2.5, size=(5, 0.2, 0.4)))
    assert play(tmp_path, house, (3, 2.5, 0))["outcome"] == "unreachable"


def test_an_obstacle_below_the_laser_is_felt_and_passed(tmp_path):
    house = flat(piece("box", 3, 2.5, size=(1.4, 0.4, 0.1)))
    overrides = ["environment.sensors=[laser]", "perception=none"]
    result = play(tmp_path, house, (1, 2.5, 0), [6, 2.5], "point", overrides=overrides)
    assert result["success"]
    assert 0 < result["collisions"] < 15


@pytest.mark.parametrize("yaw", [0.0, 0.13, 0.26])
def test_a_narrow_door_is_passed_without_dithering(tmp_path, yaw):
    actions, house = Actions(), flat(walls=[wall((4, 0), (4, 5), (2.2, 2.75))])
    result = play(tmp_path, house, (2, 1, yaw), [6, 4], "point", observers=[actions])
    assert result["success"]
    assert len(actions) < 50
    assert [Move.LEFT, Move.RIGHT] * 2 not in [actions[k : k + 4] for k in range(len(actions))]


@pytest.mark.parametrize(("radius", "outcome"), [(0.18, "success"), (0.5, "unreachable")])
def test_the_body_sets_the_clearance(tmp_path, radius, outcome):
    overrides = [f"environment.radius={radius}"]
    result = play(tmp_path, flat(walls=DIVIDED), (2, 3, 0), [6, 1], "point", overrides=overrides)
    assert (result["outcome"], result["collisions"]) == (outcome, 0)


def test_an_area_goal_ends_inside_the_room(tmp_path):
    episodes = dejanav.draw_episodes(
        ["generated:2:4"], 2, task="area", goals=["Kitchen", "bathroom"]
    )
    assert dejanav.run("default", episodes, out=tmp_path).summary["success"] == 1


def test_a_slow_and_sometimes_wrong_detector_still_gets_there(tmp_path):
    (tmp_path / "slow.py").write_text(
        """
from dejanav import Percept
from dejanav.plugins.perception.labels import LabelPerception

class Slow(LabelPerception):
    def detect(self, observation):
        if observation.time % 2 == 0:
            self.held = super().detect(observation)
            return None
        early = observation.time < 12
        name = lambda found: "oven" if early and found.category == "fridge" else found.category
        seen = self.held.detections
        found = [d.model_copy(update={"category": name(d), "score": 0.7}) for d in seen]
        return Percept(time=self.held.time, detections=tuple(found))
"""
    )
    house = flat(piece("fridge", 0.5, 4.4), piece("oven", 7.5, 0.6), walls=DIVIDED)
    overrides = {"perception": f"{tmp_path}/slow.py:Slow"}
    assert play(tmp_path, house, (3, 1, 0), overrides=overrides)["success"]


def test_going_in_circles_is_a_named_failure():
    plugin, target = ready(FastMarching()), dejanav.Target.at(9, 9)
    world = dejanav.World(grid=dejanav.Grid.unknown(0.05))

    def circle():
        for step in range(300):
            pose = dejanav.Pose(math.cos(step / 2), math.sin(step / 2))
            observation = dejanav.Observation(time=step, odometry=pose)
            plugin.drive(dejanav.Situation(observation=observation, pose=pose, world=world), target)

    with pytest.raises(dejanav.NavigationError, match="stuck"):
        circle()
