"""The standard policy, on drawn maps and with scripted failures of navigation."""

import math

import numpy as np
import pytest
from helpers import flat, piece, play, wall

import dejanav
from dejanav import (
    Exploration,
    Failure,
    Grid,
    Instance,
    Move,
    ObjectGoal,
    Observation,
    Percept,
    PointGoal,
    Pose,
    Situation,
    Stop,
    Target,
    World,
)
from dejanav.core.stages import Stages
from dejanav.plugins.policy.candidates import Candidates
from dejanav.plugins.policy.options import PolicyOptions

OVEN = ObjectGoal(category="oven")


def room(door=False, person=False):
    """Floor from (0, 0) to (4, 4). Through the door at x = 4, more floor ends in the unknown."""
    free, occupied = np.zeros((2, 80, 140), dtype=bool)
    occupied[:, :80], occupied[1:-1, 1:79], free[1:-1, 1:79] = True, False, True
    if door:
        occupied[31:49, 79], free[31:49, 79:110] = False, True
        occupied[36:44, 76:82] |= person
    return Grid.from_masks(free, occupied, 0.05)


def oven(belief=0.995, last_seen=0.0):
    ys = np.arange(1.7, 2.3, 0.08)
    points = np.column_stack(
        [np.full(len(ys), 3.0), ys, *np.full((2, len(ys)), [[0.8], [math.pi]])]
    )
    evidence = {"oven": 9.0}
    return Instance(id=1, evidence=evidence, belief=belief, points=points, last_seen=last_seen)


def stages_for(goal):
    overrides = {"environment.sensors": ["depth", "labels"], "policy.look_around": False}
    return Stages(dejanav.load_pipeline("frontier", overrides), goal, seed=0)


def at(x, time, grid, *objects, miss_rate=0.0, live=None):
    return Situation(
        observation=Observation(time=time, odometry=Pose()),
        pose=Pose(x, 2),
        world=World(grid=grid, objects=objects),
        percept=Percept(time=time, miss_rate=miss_rate),
        live=live and World(grid=live),
    )


def targets(stages, situation, failure):
    """The targets until the policy stops, if turns succeed and all else ends with `failure`."""
    chosen = []
    while isinstance(choice := stages.choose(situation), Target) and len(chosen) < 99:
        turn = choice.points[0].tolist() == list(situation.pose[:2])
        chosen += [] if turn else [choice]
        stages.finished(choice, None if turn else failure)
    return chosen, choice


@pytest.mark.parametrize(("error_rate", "certain"), [(0.0, True), (0.6, False)])
def test_one_faint_view_by_a_poor_detector_is_not_worth_a_stop(error_rate, certain):
    candidates = Candidates(lambda item: 1.0, PolicyOptions())
    candidates.error_rate, candidates.effort = error_rate, 1.0
    assert candidates.certain(oven(0.51).replace(evidence={"oven": 0.51})) == certain


def test_a_doubtful_object_that_cannot_be_reached_leaves_the_goal_not_found():
    chosen, stop = targets(stages_for(OVEN), at(1, 0, room(), oven(0.3)), Failure.UNREACHABLE)
    assert (len(chosen), stop) == (2, Stop.NOT_FOUND)


def test_a_remembered_object_that_is_not_there_is_approached_checked_and_rejected():
    stages, states = stages_for(OVEN), []
    for time, x in enumerate([0.5, 2.2, 2.2, 1.3, 1.3]):
        gone = oven(0.995 if time < 4 else 0.1, last_seen=-1.0)  # The mapper counts the clear miss.
        choice = stages.choose(at(x, time, room(door=True), gone))
        states.append(stages.context.layers["policy"].text)
        if time in (1, 3):
            stages.finished(choice, None)
    assert states == ["approach", "confirm", "reject", "reject", "search"]
    assert choice is not Stop.ARRIVED


def test_it_does_not_stop_at_what_is_only_remembered_if_no_second_look_is_possible():
    occupied = room().occupied.copy()
    occupied[:, 38] = True  # A wall at x = 1.9 leaves no floor at the viewing distance.
    occupied[:25] = occupied[55:] = True
    grid = Grid.from_masks(~occupied, occupied, 0.05)
    _, stop = targets(stages_for(OVEN), at(2.3, 0, grid, oven(last_seen=-1.0)), Failure.STUCK)
    assert stop is Stop.UNREACHABLE


@pytest.mark.parametrize(("slip", "arrived"), [(0.0, True), (0.12, False)])
def test_a_detected_range_counts_from_where_the_robot_now_is(slip, arrived):
    seen = dejanav.Detection(category="oven", score=0.9, points=np.array([[0.95, 0, 0.8]]))
    stages, first = stages_for(OVEN), at(2.2, 0, room(), oven(0.3))  # The map has it at 0.8 m.
    stages.choose(first.model_copy(update={"percept": Percept(time=0, detections=(seen,))}))
    later = at(2.2 - slip, 1, room(), oven()).model_copy(update={"percept": None})
    assert (stages.choose(later) is Stop.ARRIVED) == arrived


def test_it_goes_closer_if_navigation_arrives_out_of_reach():
    stages, situation = stages_for(OVEN), at(0.5, 0, room(), oven())
    first = stages.choose(situation)
    stages.finished(first, None)
    gaps = [
        max(oven().distance(Pose(*point)) for point in target.points)
        for target in (first, stages.choose(situation))
    ]
    assert gaps[1] < 0.8 < 0.9 < gaps[0] < 1


def test_it_waits_for_a_slow_detector_before_it_decides():
    stages, situation = stages_for(OVEN), at(2.3, 5, room(), oven(), miss_rate=0.6)
    stale = situation.model_copy(update={"percept": Percept(time=1, miss_rate=0.6)})
    stages.finished(stages.choose(stale), None)
    assert stages.choose(stale) is Move.WAIT
    assert stages.choose(situation) is Stop.ARRIVED


@pytest.mark.parametrize(("x", "stops"), [(2.1, False), (2.3, True)])
def test_with_no_detection_from_here_it_stops_only_well_within_reach(x, stops):
    stages, situation = stages_for(OVEN), at(x, 5, room(), oven(), miss_rate=0.6)
    stages.finished(stages.choose(situation), None)
    choice = stages.choose(situation)
    assert (choice is Stop.ARRIVED) == stops
    assert stops or choice.points[:, 0].min() > 2.2


def test_a_blocked_object_is_tried_again_later():
    stages, grid = stages_for(OVEN), room(door=True)
    stages.finished(stages.choose(at(1, 0, grid, oven())), Failure.BLOCKED)
    for time, state in [(0, "search"), (29, "search"), (30, "approach")]:
        stages.choose(at(1, time, grid, oven()))
        assert stages.context.layers["policy"].text == state


@pytest.mark.parametrize(
    ("failure", "words"), [(Failure.BLOCKED, "stayed blocked"), (Failure.UNREACHABLE, "Walls")]
)
def test_it_gives_up_after_a_last_try_and_says_why(failure, words):
    stages = stages_for(OVEN)
    chosen, stop = targets(stages, at(1, 0, room(), oven()), failure)
    assert (len(chosen), stop) == (2, Stop.UNREACHABLE)
    assert words in stages.reason(stop)


def test_the_search_goes_on_past_somebody_in_the_only_door_and_tries_twice():
    stages = stages_for(OVEN)
    chosen, stop = targets(stages, at(1, 0, room(door=True, person=True)), Failure.BLOCKED)
    places = [tuple(target.points[0]) for target in chosen]
    assert min(x for x, _ in places) > 4
    assert len(places) == 2 * len(set(places))
    assert (stop, "stayed blocked" in stages.reason(stop)) == (Stop.NOT_FOUND, True)


@pytest.mark.parametrize("failure", [Failure.BLOCKED, Failure.STUCK])
def test_one_failure_answers_for_all_the_floor_behind_an_obstacle_and_for_no_other(failure):
    """Two doors are blocked. Behind each lies a wide floor that ends in the unknown."""
    free, occupied = np.zeros((2, 160, 220), dtype=bool)
    occupied[:, 70:150], occupied[1:-1, 71:149], free[1:-1, 71:149] = True, False, True
    free[20:140, 20:200] = ~occupied[20:140, 20:200]
    for door in (70, 149):
        occupied[71:89, door], free[71:89, door] = False, True
        occupied[76:84, door - 3 : door + 3] = True
    chosen, stop = targets(
        stages_for(OVEN), at(5, 0, Grid.from_masks(free, occupied, 0.05)), failure
    )
    sides = [target.points[0, 0] > 5 for target in chosen]
    tries = 2 if failure is Failure.BLOCKED else 1
    assert (sides.count(True), sides.count(False), stop) == (tries, tries, Stop.NOT_FOUND)


def test_a_slow_detector_is_awaited_where_the_robot_has_rolled_to():
    stages = stages_for(OVEN)
    stages.finished(stages.choose(at(2.1, 1, room(), oven(last_seen=0.5))), None)
    rolled = at(2.3, 2, room(), oven(last_seen=1))
    assert stages.choose(rolled.model_copy(update={"percept": Percept(time=1)})) is Move.WAIT


def test_a_remembered_wall_does_not_end_the_search():
    seen = room(door=True)
    evidence = seen.evidence.copy()
    evidence[:, 70:] = 0
    live = Grid(evidence=evidence, height=seen.height, origin=seen.origin, resolution=0.05)
    stages, situation = stages_for(OVEN), at(1, 0, room(), live=live)
    views = []
    while isinstance(choice := stages.choose(situation), Target):
        views.append(stages._pipeline.policy.view(situation).world.grid is live)
        stages.finished(choice, None)
    assert views[-1]


def test_a_door_that_memory_has_as_a_wall_is_found_and_used(tmp_path):
    furniture = [piece("sofa", 2, 0.5, math.pi / 2), piece("oven", 0.4, 4), piece("bed", 2.5, 4)]
    furniture += [piece("fridge", 0.4, 2), piece("plant", 5.5, 0.5), piece("dresser", 5, 4.7)]
    shut, opened = (flat(*furniture, walls=[wall((6, 0), (6, 5), *d)]) for d in ([], [(3, 4)]))
    arguments = {"store": tmp_path / "store"}
    play(tmp_path, shut, (3, 2, 0), None, "explore", **arguments)
    behind = play(tmp_path, shut, (1.5, 2, 3), [7, 3.5], "point", **arguments)
    assert (behind["outcome"], "Walls" in behind["reason"]) == ("unreachable", True)
    assert play(tmp_path, opened, (1.5, 2, 3), [7, 3.5], "point", **arguments)["success"]


def test_an_explorer_sees_every_frame_and_may_keep_it_for_the_next_goal():
    class Counting(Exploration):
        def reset(self, context):
            super().reset(context)
            self.frames, self.goals = 0, []

        def pursue(self, goal):
            self.goals.append(self.context.goal)

        def observe(self, situation):
            self.frames += 1

        def choose(self, situation):
            raise AssertionError("a point goal needs no exploration")

    pipeline = dejanav.load_pipeline("frontier")
    explorer = pipeline.exploration = Counting()
    agent = dejanav.Agent(pipeline, PointGoal(x=3, y=0))
    agent.step(Observation(time=0, odometry=Pose()))
    agent.pursue(OVEN)
    agent.sense(Observation(time=1, odometry=Pose()))
    assert (explorer.frames, explorer.goals) == (2, [OVEN])


def test_a_pipeline_without_the_key_gets_the_standard_policy(tmp_path):
    stages = ["environment", "localization", "mapping", "exploration", "navigation"]
    names = ["sim", "odometry", "occupancy", "frontier", "fmm"]
    path = tmp_path / "p.yaml"
    path.write_text(
        "\n".join(f"{stage}: {name}" for stage, name in zip(stages, names, strict=True))
    )
    assert dejanav.load_pipeline(path).resolved["policy"]["use"] == "standard"
    assert dejanav.load_pipeline(path, ["policy.retry_after=5"]).policy.options.retry_after == 5
    assert dejanav.load_pipeline("default", ["end_to_end=random"]).policy is None
    with pytest.raises(dejanav.InputError, match="also need a 'policy'"):
        dejanav.load_pipeline(path, ["policy=none"])
