"""Recognizing a place, and keeping up as it changes."""

import dataclasses
import math

import numpy as np
import pytest
from helpers import Surveyor, flat, near_obstacle, piece, play, simulator, wall

import dejanav
from dejanav import Pose, Store, Vocabulary
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.deformation import Warp, fit_warp
from dejanav.memory.place_recognition.verification import compare
from dejanav.memory.scene_graph.abstraction import abstract
from dejanav.memory.scene_graph.priors import affinities

KITCHEN = (piece("oven", 0.4, 1), piece("fridge", 0.45, 4.3), piece("counter", 2, 0.35, 1.57))
MIDDLE = (piece("shelf", 5.5, 0.2, 1.57), piece("plant", 7.5, 4.5), piece("desk", 5.5, 4.65, -1.57))
BEDROOM = (piece("bed", 10.9, 3.9, 3.14), piece("wardrobe", 9.2, 4.65, -1.57))
SOFA, MOVED_SOFA = piece("sofa", 10.8, 0.5, 1.57), piece("sofa", 2.7, 4.5, -1.57)
WALLS = (wall((4, 0), (4, 5), (1.2, 2.2)), wall((8, 0), (8, 5), (2.6, 3.6)))
EAST, CENTER, WEST = (9, 2, 1), (6, 2.5, 2), (2, 2.5, -1)


def home(*more, walls=WALLS):
    return flat(*KITCHEN, *MIDDLE, *BEDROOM, *more, walls=walls, size=(12, 5))


@pytest.fixture
def visit(tmp_path):
    """Plays one episode on a lasting store; with no goal, it explores."""

    def visit(house, start, goal=None, **arguments):
        task = "explore" if goal is None else "object" if isinstance(goal, str) else "point"
        return play(tmp_path, house, start, goal, task, store=tmp_path / "store", **arguments)

    return visit


@pytest.fixture
def stored(tmp_path):
    def stored(question, *arguments):
        with Store(tmp_path / "store") as store:
            return getattr(store, question)(*arguments)

    return stored


@pytest.mark.parametrize("noise", ["none", "locobot"])
def test_restart_new_start_and_straight_there(visit, stored, noise):
    overrides = [f"environment.noise={noise}"]
    assert visit(home(SOFA), WEST, "bed", overrides=overrides)["relocalized_at"] is None
    second = visit(home(SOFA), EAST, "oven", overrides=overrides)
    assert (second["success"], second["model"]) == (True, 1)
    assert second["relocalized_at"] <= 12
    assert second["spl"] > 0.8
    assert [model.episodes for model in stored("models")] == [2]


def test_the_pose_moves_into_the_stored_frame(visit):
    visit(home(SOFA), WEST)
    errors, agents = [], []

    class Spy(dejanav.Session):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            agents.append(self)

    class Observer:
        @dejanav.hookimpl
        def dejanav_step(self, truth):
            if pose := agents[0].recollection.pose:
                errors.append(np.abs(pose.to(Pose(*WEST).to(truth.pose))).max())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dejanav.experiments.execution.crew.Session", Spy)
        visit(home(SOFA), EAST, "oven", observers=[Observer()])
    assert len(errors) > 20
    assert max(errors) < 0.08


def test_recognition_by_laser_alone(visit):
    overrides = ["environment.sensors=[laser]", "perception=none"]
    other = flat(piece("bed", 3, 3), walls=[wall((6, 0), (6, 5), (3, 4))], size=(12, 5))
    visits = [(home(SOFA), WEST), (other, EAST), (home(SOFA), EAST)]
    assert [visit(*v, overrides=overrides)["model"] for v in visits] == [1, 2, 1]


def test_the_scene_graph(visit, stored):
    visit(home(SOFA, piece("microwave", 2, 0.35, 1.57, bottom=0.92)), CENTER)
    model = stored("model", 1)
    graph = model.graph

    def label(name):
        node = graph.nodes[name]
        return node["instance"].category if node["kind"] == "object" else node.get("type", "place")

    facts = {(label(a), relation, label(b)) for a, b, relation in graph.edges(keys=True)}
    assert sorted(room["type"] for _, room in model.nodes("room")) == [
        "bedroom",
        "kitchen",
        "office",
    ]
    assert facts >= {
        ("oven", "in", "kitchen"),
        ("microwave", "on", "counter"),
        ("bed", "visible_from", "place"),
        ("place", "connected", "place"),
    }
    both_ways = facts | {fact[::-1] for fact in facts}
    assert {("kitchen", "connected", "office"), ("oven", "near", "counter")} <= both_ways
    assert ("kitchen", "connected", "bedroom") not in both_ways


def test_a_bridging_episode_joins_two_models(visit, stored):
    house = home(SOFA, piece("floor_lamp", 8.4, 0.4), piece("trash_can", 11.6, 2))
    assert [
        visit(house, start, overrides=["max_steps=11"])["model"] for start in (WEST, (10, 2, 0))
    ] == [1, 2]
    assert visit(house, EAST, "oven")["model"] == 1
    assert [(model.id, model.episodes) for model in stored("models")] == [(1, 3)]
    assert len(stored("where", "bed")) == 1


def test_glimpses_are_counted_and_leave_no_models_of_their_own(visit, stored):
    visit(home(SOFA), WEST, overrides=["max_steps=12"])
    for start in [(6, 0.8, -1.57), (11.5, 2, 0), (9.5, 2.5, 0), (7, 3.5, 1.5)]:
        visit(home(SOFA), start, overrides=["max_steps=2"])
    visit(home(SOFA), CENTER)
    assert [(model.id, model.episodes) for model in stored("models")] == [(1, 6)]


def test_only_what_no_visit_has_seen_is_explored(visit):
    visit(home(SOFA), CENTER, [2, 2.5])
    visit(home(SOFA), WEST, "fridge")
    result = visit(home(SOFA), (5, 2, math.pi), "bed")
    assert result["success"]
    assert min(x for x, _, _ in result["trajectory"]) > 4.5


def test_flats_with_the_same_walls_keep_their_own_furniture(visit):
    def mirrored(item):
        return dataclasses.replace(
            item, pose=Pose(12 - item.pose.x, item.pose.y, math.pi - item.pose.yaw)
        )

    twin = flat(*map(mirrored, home(SOFA).furniture), walls=WALLS, size=(12, 5))
    visits = [(home(SOFA), CENTER), (twin, CENTER), (home(SOFA), WEST, "bed"), (twin, WEST, "oven")]
    assert [visit(*v)["model"] for v in visits] == [1, 2, 1, 2]


def test_a_flat_that_differs_by_a_few_pieces_is_used_but_not_merged(visit, stored):
    desk, bed = piece("desk", 2.7, 4.65, -1.57), piece("bed", 10.9, 1.0, 3.14)
    twin = flat(*KITCHEN, *MIDDLE[:2], desk, bed, walls=WALLS, size=(12, 5))
    visit(home(), CENTER)
    before = stored("revisions")[1]
    assert visit(twin, CENTER)["model"] == 2
    assert stored("revisions")[1] == before
    again = [visit(home(), WEST, "bed"), visit(twin, WEST, "bed"), visit(home(), EAST, "desk")]
    assert [(result["success"], result["model"]) for result in again] == [
        (True, number) for number in (1, 2, 1)
    ]
    assert stored("history", 1) == stored("history", 2) == ()


def test_a_named_building_is_merged_however_it_was_rearranged(visit, stored):
    turned = [
        dataclasses.replace(item, pose=Pose(12 - item.pose.x, item.pose.y, math.pi - item.pose.yaw))
        for item in (KITCHEN[0], MIDDLE[0], BEDROOM[0])
    ]
    rearranged = flat(*turned, *KITCHEN[2:], *MIDDLE[1:], walls=WALLS, size=(12, 5))
    visits = [(home(), "Home"), (rearranged, "home"), (home(), "next door")]
    assert [visit(house, CENTER, building=name)["model"] for house, name in visits] == [1, 1, 2]


def test_a_person_may_say_where_the_robot_is(visit, tmp_path):
    visit(home(SOFA), WEST)
    pipeline, start = dejanav.load_pipeline("default"), Pose(6, 2.5, -0.5)
    robot, true = simulator(home(SOFA), start), Pose(*WEST).to(start)
    with dejanav.Session(pipeline, dejanav.ExploreGoal(), tmp_path / "store") as agent:
        with pytest.raises(dejanav.InputError, match="no model 9"):
            agent.relocate(true, 9)
        agent.relocate(true.compose(Pose(0.3, -0.3, 0.25)))
        errors = []
        for _ in range(12):
            action = agent.step(robot.observe())
            true = Pose(*WEST).to(robot.truth.pose)
            errors.append(agent.recollection.pose.distance(true))
            robot.move(action)
    assert errors[0] < 0.6
    assert (agent.model, agent.pose.distance(true) < 0.08) == (1, True)


def test_a_zone_that_is_drawn_meanwhile_reaches_the_running_robot(visit, tmp_path):
    visit(home(SOFA), WEST)
    pipeline, robot = dejanav.load_pipeline("default"), simulator(home(SOFA), EAST)
    zone = dejanav.Zone(name="stairs", outline=[(0, 0), (1, 0), (1, 1)])
    with dejanav.Session(pipeline, dejanav.ExploreGoal(), tmp_path / "store") as agent:
        for _ in range(14):
            robot.move(agent.step(robot.observe()))
        with Store(tmp_path / "store", writable=True) as store:
            store.edit(1, dejanav.DrawZone(zone=zone))
        (known,) = agent.sense(robot.observe()).world.zones
    assert Pose(*EAST).apply(known.outline[0]) == pytest.approx(WEST[:2], abs=0.1)


def test_a_known_building_is_explored_again(visit):
    assert [visit(home(SOFA), start)["success"] for start in (WEST, EAST)] == [True, True]


@pytest.mark.parametrize("sensors", ["[laser]", "[depth,labels]"])
def test_a_low_robot_does_not_take_what_is_above_it_for_gone(visit, stored, sensors):
    house = home(SOFA, piece("table", 6, 1.3), piece("laptop", 6, 1.3, 0, 0.76, (0.3, 0.3, 0.03)))
    visit(house, (6, 3.2, 2))
    before = {item.id for item in stored("world", 1).believed}
    low = ["environment.height=0.25", "environment.camera.mount.z=0.2"]
    low += [f"environment.sensors={sensors}", *["perception=none"] * (sensors == "[laser]")]
    assert visit(house, WEST, overrides=low)["model"] == 1
    assert before <= {item.id for item in stored("world", 1).believed}
    assert stored("history", 1) == ()


def test_an_object_is_looked_for_where_it_used_to_stand(visit, stored):
    visit(home(MOVED_SOFA), CENTER)
    (name,) = (item.id for item in stored("world", 1).objects if item.category == "sofa")
    visit(home(SOFA), CENTER)
    result = visit(home(MOVED_SOFA), (9.5, 1.8, -1), "sofa")
    assert (result["success"], result["spl"] > 0.85) == (True, True)
    assert [item.id for item in stored("world", 1).objects if item.category == "sofa"] == [name]


def test_a_door_that_was_shut_hides_no_point_goal(visit):
    visit(home(SOFA, walls=(WALLS[0], wall((8, 0), (8, 5)))), WEST)
    assert visit(home(SOFA), WEST, [10, 2])["success"]


def test_a_match_that_later_evidence_contradicts_is_undone(visit, stored):
    visit(home(SOFA), WEST)
    before, recognized = stored("revisions")[1], []

    class Observer:
        @dejanav.hookimpl
        def dejanav_step(self, situation):
            recognized.append(any(item.last_seen < 0 for item in situation.world.objects))

    elsewhere = (
        piece("toilet", 11.5, 1, 3.14),
        piece("table", 9, 2.5),
        piece("tv_stand", 7, 0.3, 1.57),
    )
    walls = (WALLS[0], wall((6, 0), (6, 5), (3.8, 4.8)), wall((10, 0), (10, 5), (0.3, 1.3)))
    result = visit(
        flat(*KITCHEN, *elsewhere, walls=walls, size=(12, 5)),
        (1.6, 3.2, 2),
        "toilet",
        observers=[Observer()],
    )
    assert (any(recognized), recognized[-1]) == (True, False)
    assert (result["success"], result["model"], result["relocalized_at"]) == (True, 2, None)
    assert stored("revisions")[1] == before


def test_one_wrong_landmark_cannot_veto_the_true_pose():
    spots = [(2, 2.5), (3, 1.5)]
    old = MatchMap(Surveyor().look_around(home(MOVED_SOFA), *spots))
    new = MatchMap(Surveyor().look_around(home(SOFA), *spots))
    true, wrong = compare(new, old, Warp(Pose())), compare(new, old, Warp(Pose(4, 5, math.pi)))
    assert true.missing == 1
    assert true.log_odds > 5 > 0 > wrong.log_odds


def test_a_torn_region_cannot_veto_a_large_match():
    rng = np.random.default_rng(0)

    def rooms(columns):
        cells = np.kron(rng.random((10, columns)) < 0.3, np.ones((20, 20), bool))
        return np.pad(cells, 1, constant_values=True)

    def as_map(solid):
        return MatchMap(dejanav.World(grid=dejanav.Grid.from_masks(~solid, solid, 0.05)))

    whole = rooms(40)
    torn = np.hstack([whole[:, :600], rooms(10)])
    assert compare(as_map(torn), as_map(whole), Warp(Pose())).log_odds > 7
    assert compare(as_map(rooms(40)), as_map(whole), Warp(Pose())).log_odds < -7


def test_recognition_by_laser_survives_moved_furniture(visit):
    overrides = ["environment.sensors=[laser]", "perception=none"]
    boxes = [piece("box", x, y, size=(0.4, 0.4, 0.6)) for x in (2.7, 6.8) for y in (1.2, 3.6)]
    pushed = [dataclasses.replace(b, pose=b.pose.compose(Pose(-0.5, 0.3))) for b in boxes]
    visits = [(home(SOFA, *boxes), WEST), (home(MOVED_SOFA, *pushed), EAST)]
    assert [visit(*v, overrides=overrides)["model"] for v in visits] == [1, 1]


def test_a_bend_takes_up_drift():
    stored = MatchMap(Surveyor().look_around(home(SOFA), (2, 2.5), (6, 2.5), (9.5, 2)))
    bent = stored.surface.copy()
    bent[:, 1] += 0.006 * (bent[:, 0] - 6) ** 2
    errors = np.abs(fit_warp(bent, Pose(), stored.grid).apply(bent) - stored.surface)[:, 1]
    assert np.abs(bent - stored.surface).max() > 0.2
    assert np.quantile(errors, 0.95) < 0.07


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SOFA, MOVED_SOFA),
        (piece("tv", 10.5, 0.07, 1.57, bottom=1.1), piece("tv", 2.5, 4.93, -1.57, bottom=1.1)),
    ],
    ids=["on the floor", "on the wall"],
)
def test_a_moved_object_is_searched_for_afresh_and_its_history_is_kept(visit, stored, old, new):
    visit(home(old), CENTER)
    (before,) = stored("where", old.category)
    visit(home(new), (6, 1.5, 0), "desk")
    assert stored("where", old.category) == [before], "not looking changes nothing"
    assert visit(home(new), (7, 3, 0), old.category)["success"]
    now, former = stored("where", old.category)
    assert (now.room, now.missed, former.belief) == ("kitchen", None, 0)
    assert (former.x, former.y) == pytest.approx((before.x, before.y), abs=0.2)
    assert visit(home(new), EAST, old.category)["spl"] > 0.8


def test_a_new_object_in_a_known_house_is_found(visit):
    visit(home(), CENTER)
    assert visit(home(MOVED_SOFA), EAST, "sofa")["success"]


def test_a_shut_door_is_planned_around_and_used_again_once_open(visit):
    def house(*doors):
        return flat(
            *KITCHEN, *MIDDLE, walls=[wall((4, 0), (4, 9), *doors, (7.8, 8.8))], size=(8, 9)
        )

    opened, shut = house((1.2, 2.2)), house()
    visit(opened, WEST)
    results = [visit(h, (6.5, 2, math.pi), "oven") for h in (shut, shut, opened, opened)]
    assert [r["model"] for r in results] == [1] * 4
    assert all(r["success"] for r in results)
    assert [r["spl"] > 0.8 for r in results[1:]] == [True] * 3
    assert [r["path_length"] > 11 for r in results] == [True, True, False, False]


CARRIER = """
from dejanav import Pose
from dejanav.sim.environment import Sim

class Carrier(Sim):
    def step(self, motion):
        self.steps = getattr(self, "steps", 0) + 1
        if self.steps == 22:
            self.truth.pose = Pose(9.2, 2.2, -0.6)
        return super().step(motion)
"""


@pytest.mark.parametrize("noise", ["none", "locobot"])
def test_a_robot_that_is_carried_off_finds_itself_again(visit, stored, tmp_path, noise):
    (tmp_path / "carrier.py").write_text(CARRIER)
    visit(home(SOFA), CENTER)
    before = stored("world", 1).grid
    overrides = {"environment": {"use": f"{tmp_path}/carrier.py:Carrier", "noise": noise}}
    result = visit(home(SOFA), (7, 1.5, 2), "oven", overrides=overrides)
    assert (result["success"], result["model"]) == (True, 1)
    assert 22 < result["relocalized_at"] < 60
    assert [model.episodes for model in stored("models")] == [2]
    after = stored("world", 1).grid
    gaps = before.sample(before.clearance, after.points(np.argwhere(after.walls)), outside=0)
    assert (gaps > 0.3).mean() < 0.02, "no wall is stored where there was none"
    assert np.abs(after.corners - before.corners).max() < 0.4


def test_noisy_revisits_neither_smear_the_model_nor_grow_the_store(visit, stored, tmp_path):
    visit(home(SOFA), CENTER)
    sizes = []
    for number in range(10):
        start, goal = [(EAST, "oven"), (WEST, "sofa")][number % 2]
        assert visit(home(SOFA), start, goal, overrides=["environment.noise=locobot"], seed=number)[
            "success"
        ]
        sizes.append((tmp_path / "store/memory.sqlite").stat().st_size)
    assert sizes[-1] <= 1.15 * sizes[3]
    assert [(m.episodes, m.objects) for m in stored("models")] == [(11, 9)]
    grid = stored("world", 1).grid.moved(Pose(*CENTER), 0.05)
    for y in np.arange(2.5, 4.8, 0.2):
        assert near_obstacle(grid, 4, y)
        assert not any(near_obstacle(grid, x, y, within=0.01) for x in (3.8, 4.2))


def test_what_goes_with_what_is_learned_and_steers_the_search(tmp_path):
    world = Surveyor().look_around(home(SOFA), (2, 2.5), (6, 2.5), (9.5, 2))
    with Store(tmp_path, writable=True) as store:
        assert affinities(store, "oven", Vocabulary()) == {}
        for _ in range(6):
            store.save(abstract(world))
        learned = affinities(store, "Stove", Vocabulary())
    assert min(learned["fridge"], learned["kitchen"]) > 0.5 > -0.5 > learned["bed"]
    kitchen, bedroom = world.model_copy(update={"affinities": learned}).promise(
        np.array([(2, 2.5), (9.5, 2)])
    )
    assert kitchen > 0.3 > -0.3 > bedroom


def test_a_later_goal_gets_its_own_priors(tmp_path):
    episodes = dejanav.draw_episodes(["generated:2:4"], 1, task="explore")
    dejanav.run("default", episodes, out=tmp_path)
    with dejanav.load_pipeline("default") as pipeline:
        pipeline.memory.open(tmp_path / "memory", writable=False)
        seen = pipeline.environment.start(episodes[0], None, pipeline.vocabulary)
        agent = dejanav.Agent(pipeline, dejanav.ExploreGoal())
        assert not agent.sense(seen).world.affinities
        agent.pursue(dejanav.ObjectGoal(category="oven"))
        assert agent.sense(seen).world.affinities["fridge"] > 0
