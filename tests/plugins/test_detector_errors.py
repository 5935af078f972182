"""Living with a detector that is sometimes wrong. None of this needs a neural network."""

import math

import numpy as np
import pytest
from helpers import episode, flat, piece, play, ready, save, simulator, wall
from scipy import ndimage

import dejanav
from dejanav import Camera, Detection, Embedding, Estimate, Move, Percept, Pose, Store
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.plugins.mapping.occupancy import OccupancyMapper
from dejanav.plugins.perception.back_projection import BackProjector
from dejanav.plugins.perception.error_model import ErrorModel
from dejanav.plugins.perception.keyframes import Keyframes
from dejanav.plugins.perception.labels import LabelPerception
from dejanav.plugins.perception.sizes import share_of, size_penalties

KITCHEN = flat(piece("fridge", 5, 0.4, math.pi / 2), piece("sofa", 7.5, 3, math.pi))

#: Calls the dresser an oven from further than 2 m, and sees nothing in it from nearer.
FOOLED = """
import numpy as np
from dejanav.plugins.perception.labels import LabelPerception

class Fooled(LabelPerception):
    def detect(self, observation):
        percept, found = super().detect(observation), []
        for d in percept.detections:
            far = np.hypot(*d.points[:, :2].T).min() > 2
            if d.category != "dresser" or far:
                name, score = ("oven", 0.55) if d.category == "dresser" else (d.category, 0.9)
                found.append(d.model_copy(update={"category": name, "score": score}))
        return percept.model_copy(update={"detections": tuple(found), "miss_rate": 0.3})
"""


def box_of(observation, name, margin=0.0):
    rows, columns = np.nonzero(observation.labels.image == observation.labels.names.index(name))
    corners = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    return corners / (160, 120, 160, 120) + margin * np.array([-1, -1, 1, 1])


def test_a_loose_box_takes_in_neither_wall_nor_floor():
    house = flat(piece("chair", 7.7, 2.5, math.pi))
    seen = simulator(house, (5.5, 2.5, 0)).observe()
    solid = BackProjector(seen.depth, Camera()).solid(box_of(seen, "chair", margin=0.05))
    assert (seen.labels.image[solid.mask] == seen.labels.names.index("chair")).all()
    assert (solid.surface.flat, round(solid.surface.points[:, 2].max(), 1)) == (False, 0.9)


def test_a_picture_is_flat_and_so_is_no_fridge():
    house = flat(piece("painting", 7.96, 2.5, math.pi, bottom=1.0))
    seen = simulator(house, (5, 2.5, 0)).observe()
    solid = BackProjector(seen.depth, Camera()).solid(box_of(seen, "painting"))
    painting, fridge = np.exp(-size_penalties(["painting", "fridge"], solid.surface))
    assert solid.surface.flat
    assert painting > 5 * fridge
    assert (
        BackProjector(np.full_like(seen.depth, np.inf), Camera()).solid(box_of(seen, "painting"))
        is None
    )


def test_labels_leave_out_flying_pixels_between_two_things_of_one_category():
    seen = simulator(flat(piece("sofa", 3, 2.5), piece("sofa", 6, 3.2)), (1, 2.5, 0)).observe()
    depth, sofa = seen.depth.copy(), seen.labels.image == seen.labels.names.index("sofa")
    row, column = np.argwhere(ndimage.binary_erosion(sofa, iterations=2))[0]
    depth[row, column], depth[row + 1, column + 2] = 3.5, np.nan
    (found,) = ready(LabelPerception()).detect(seen.model_copy(update={"depth": depth})).detections
    assert np.isfinite(found.points).all()
    assert not (np.abs(found.points[:, 0] - 3.5) < 0.5).any()


def test_keyframes_follow_what_is_new():
    robot, keyframes, due = simulator(KITCHEN, (4, 2.5, 0)), Keyframes(Camera()), []
    for move in [Move.LEFT] * 24 + [Move.WAIT] * 2:
        due.append(keyframes.due(robot.observe(), watching=False))
        robot.move(move)
    assert 3 <= sum(due[:12]) < 12
    assert sum(due[12:25]) == 0
    assert due[25]


class Witness:
    """Maps the fridge as a detector with given chances would."""

    def __init__(self):
        self.mapper, self.time = ready(OccupancyMapper()), 0.0

    def look(self, x, chances, vector=(1, 0)):
        pose, self.time = Pose(x, 3, -math.pi / 2), self.time + 1
        seen = simulator(KITCHEN, pose).observe().model_copy(update={"time": self.time})
        true = ready(LabelPerception()).detect(seen).detections
        points, found = next(d.points for d in true if d.category == "fridge"), ()
        if chances:
            (name, score), *rest = chances.items()
            look = Embedding.of("test", vector)
            found = (
                Detection(
                    category=name,
                    score=score,
                    points=points,
                    alternatives=dict(rest),
                    embedding=look,
                ),
            )
        percept = Percept(time=self.time, detections=found, miss_rate=0.4)
        (item,) = self.mapper.update(seen, Estimate(pose=pose), percept).objects
        return item


def test_one_view_is_never_enough_and_a_new_spot_counts_for_more():
    staring, circling = Witness(), Witness()
    assert staring.look(5, {"fridge": 0.98}).belief < 0.9
    circling.look(5, {"fridge": 0.98})
    assert (
        staring.look(5, {"fridge": 0.7}).belief < 0.9 < circling.look(5.6, {"fridge": 0.7}).belief
    )


def test_class_evidence_and_looks_add_up_in_one_object():
    witness = Witness()
    assert witness.look(4.4, {"wardrobe": 0.6, "fridge": 0.3}, (0, 1)).category == "wardrobe"
    witness.look(5.0, {"fridge": 0.8})
    item = witness.look(5.6, {"fridge": 0.8})
    assert item.category == "fridge"
    assert item.embedding.vector[0] > item.embedding.vector[1] > 0


def test_what_was_rejected_is_slow_to_come_back():
    witness = Witness()
    assert witness.look(5, {"oven": 0.7}).belief > 0.5
    for x in (5.6, 5, 4.4, 5, 5.6):
        witness.look(x, None)
    assert witness.look(5, {"oven": 0.7}).belief < 0.5


def test_a_false_detection_is_checked_given_up_and_remembered(tmp_path):
    house = flat(
        piece("dresser", 0.3, 1.5),
        piece("oven", 11.6, 4.5, math.pi),
        piece("sofa", 3, 0.5, math.pi / 2),
        piece("plant", 0.4, 4.5),
        piece("fridge", 5, 4.6, -math.pi / 2),
        walls=[wall((6, 0), (6, 5), (0.5, 1.5))],
        size=(12, 5),
    )
    (tmp_path / "fooled.py").write_text(FOOLED)
    arguments = {
        "overrides": {"perception": f"{tmp_path}/fooled.py:Fooled"},
        "store": tmp_path / "s",
    }
    first, second = (play(tmp_path, house, (4, 2.5, 3), **arguments) for _ in range(2))
    nearest = [
        min(math.dist(pose[:2], (0.3, 1.5)) for pose in r["trajectory"]) for r in (first, second)
    ]
    assert [first["outcome"], second["outcome"]] == ["success", "success"]
    assert nearest[0] < 2.5 < nearest[1]
    with Store(tmp_path / "s") as store:
        assert len([entry for entry in store.where("oven") if entry.belief > 0.5]) == 1


def test_the_error_model_errs_alike_in_nearby_views():
    pairs = []
    for seed in range(400):
        errors = ErrorModel(np.random.default_rng(seed))
        robots = Pose(), Pose(0.1), Pose(4, 3)
        pairs.append(
            [errors.seen_as("sofa", "near", np.array([2, 0]), r).get("sofa", 0) for r in robots]
        )
    _, near, far = np.corrcoef(np.transpose(pairs))[0]
    assert near > far + 0.1
    assert 0.02 < np.mean(np.array(pairs) < 0.5) < 0.6


def test_labels_with_errors_miss_confuse_and_invent(tmp_path):
    said = set()

    class Spy:
        @dejanav.hookimpl
        def dejanav_step(self, situation):
            if situation.percept:
                said.update(found.category for found in situation.percept.detections)

    scene = save(KITCHEN, tmp_path / "house.json")
    episodes = [episode(scene, (1, 1 + k / 2, k), "fridge", id=f"a/{k}") for k in range(6)]
    overrides = ["perception.errors=detector"]
    run = dejanav.run(
        "default", episodes, out=tmp_path / "o", overrides=overrides, observers=[Spy()]
    )
    assert said > {"fridge", "sofa"}
    assert run.summary["success"] > 0.8
    dejanav.assert_conforms("labels", options={"errors": "detector"})


def test_snapshots_are_stored_found_again_and_do_not_pile_up(tmp_path):
    (tmp_path / "eyes.py").write_text(
        "from dejanav import Embedding\n"
        "from dejanav.plugins.perception.labels import LabelPerception\n"
        "class Eyes(LabelPerception):\n"
        "    def detect(self, observation):\n"
        "        look = Embedding.of('depth', observation.depth[60, ::10].clip(max=5) - 2.5)\n"
        "        return super().detect(observation).model_copy(update={'place': look})\n"
    )
    scene = "generated:2:3"
    episodes = [dejanav.draw_episodes([scene], 1, goals=["oven"], min_distance=5)[0]] * 3
    counts = []
    for k, one in enumerate(episodes):
        overrides = {"perception": f"{tmp_path}/eyes.py:Eyes"}
        dejanav.run(
            "default", [one], out=tmp_path / f"{k}", overrides=overrides, store=tmp_path / "s"
        )
        with Store(tmp_path / "s") as store:
            counts.append(len(store.model(1).snapshots))
    assert 0 < counts[1] == counts[2]

    with Store(tmp_path / "s") as store, Store(tmp_path / "copy", writable=True) as copy:
        dejanav.export_models(store, tmp_path / "all.json")
        dejanav.import_models(copy, tmp_path / "all.json")
        shot = copy.model(1).snapshots[-1]
        index = PlaceIndex(store).of_snapshots(shot.embedding)
        index.refresh()
        ((model, position),) = index.nearest(shot.embedding.vector, 1)
    assert (model, position.tolist()) == (1, pytest.approx(shot.pose[:2]))


def test_a_chair_is_told_from_the_table_before_it():
    house = flat(piece("table", 4, 2.5), piece("chair", 4.6, 2.5, math.pi))
    seen = simulator(house, (2.4, 2.5, 0)).observe()
    solid = BackProjector(seen.depth, Camera()).solid(box_of(seen, "chair"))
    assert (seen.labels.image[solid.mask] == seen.labels.names.index("chair")).all()


@pytest.mark.parametrize(("chance", "same"), [(0.5, True), (0.95, False)])
def test_a_sure_chair_is_no_part_of_the_table_that_it_looks_like(chance, same):
    def thing(name, chance, length):
        points = np.mgrid[0:length:0.05, 0:0.5:0.05, 0:0.8:0.35, 0:1].reshape(4, -1).T
        known = {"evidence": {name: chance}, "embedding": Embedding.of("test", (1, 0))}
        return dejanav.Instance(id=1, belief=0.8, points=points, last_seen=0, **known)

    assert thing("table", 0.95, 1.4).is_same(thing("chair", chance, 0.4), 0.15) == same


def test_a_lamp_that_hangs_before_a_fridge_is_left_out():
    lamp = piece("box", 6.85, 2.5, bottom=1.6, size=(0.1, 0.9, 0.06))
    seen = simulator(flat(piece("fridge", 7.6, 2.5, math.pi), lamp), (4, 2, 0.1)).observe()
    solid = BackProjector(seen.depth, Camera()).solid(box_of(seen, "fridge"))
    assert Pose(4, 2, 0.1).apply(solid.surface.points)[:, 0].min() > 7


@pytest.mark.parametrize(("sides", "meant"), [((0.9, 0.7), True), ((0.9, 0.05), False)])
def test_depth_tells_a_fridge_from_a_door(sides, meant):
    points = np.array([[0, 0, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0], [1, 1, 1, 0]]) * (*sides, 2, 0)
    evidence = {"fridge": 2, "door": 3}
    item = dejanav.Instance(id=1, evidence=evidence, belief=1, points=points, last_seen=0)
    assert (share_of(item, "fridge".__eq__) > 0.6) == meant
