import json
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import episode, flat, piece, play, ready, simulator

import dejanav
from dejanav import FloorPlan, Grid, Instance, Region, World
from dejanav.plugins.detection.labels import labels_of
from dejanav.plugins.detection.task import DetectionTask, tally
from dejanav.plugins.perception.labels import LabelPerception


def mapped(category, *boxes):
    spots = np.vstack([np.mgrid[a:c:0.08, b:d:0.08].reshape(2, -1).T for a, b, c, d in boxes])
    points = np.column_stack([spots, np.full((len(spots), 2), 0.5)])
    return Instance(id=1, evidence={category: 1}, belief=1, points=points, last_seen=0)


def square(name, x):
    return Region(name=name, outline=((x, 0), (x + 0.5, 0), (x + 0.5, 0.5), (x, 0.5)))


def test_each_label_is_right_double_or_wrong():
    objects = [square("chair", 0), square("chair", 0.7), square("Couch", 3), square("bed", 6)]
    places = [("chair", 0.5), ("chair", -0.3), ("sofa", 3), ("sofa", 3.1), ("tv", 6), ("bed", 9)]
    labels = [mapped(name, (x, 0, x + 0.3, 0.3)) for name, x in places]
    assert tally(labels, objects) == {
        "right_labels": 3,
        "double_labels": 1,
        "wrong_labels": 2,
        "missed_objects": 1,
    }
    assert tally([], objects)["missed_objects"] == 4
    assert tally(labels, [])["wrong_labels"] == 6


def test_a_row_of_chairs_is_split_and_a_stray_leg_is_dropped():
    row = mapped("chair", (0, 0, 0.5, 0.5), (0.65, 0, 1.15, 0.5))
    table, leg = mapped("table", (3, 0, 3.5, 1.5)), mapped("table", (3.8, 0, 3.85, 0.05))
    distant = mapped("table", (6, 0, 6.05, 0.05))
    labels = labels_of([row, table, leg, distant])
    assert [round(label.box[0], 2) for label in labels] == [0, 0.65, 3, 6]


def test_a_label_counts_only_on_its_own_storey():
    things = {0: "sofa", 3: "bed", 6: "desk"}
    plans = tuple(FloorPlan(z=z, objects=(square(name, 0),)) for z, name in things.items())
    labels = tuple(mapped(name, (0, 0, 0.4, 0.4)) for name in ("sofa", "bed"))
    here, below = (World(grid=Grid.unknown(0.05), objects=labels, elevation=z) for z in (0, -2.9))
    truth, visit = SimpleNamespace(plan=FloorPlan(storeys=plans)), episode("house", (0, 0, 0))
    trace = SimpleNamespace(truth=truth, episode=visit, heights=[3], world=here, storeys=[below])
    found = DetectionTask().measure(trace)
    assert (found["right_labels"], found["wrong_labels"], found["score"]) == (2, 2, 0.4)


@pytest.mark.parametrize(("steps", "score"), [(60, 1), (1, 0.5)])
def test_the_score_is_the_share_that_was_labelled(tmp_path, steps, score):
    house = flat(piece("oven", 4.5, 2), piece("toilet", 0.5, 2), size=(5, 4))
    overrides = [f"max_steps={steps}"]
    result = play(tmp_path, house, (2.5, 1.5, 0.2), None, "detection", overrides=overrides)
    assert (result["score"], result["success"]) == (score, score == 1)


def test_episodes_are_drawn_and_need_perception(cli, tmp_path):
    cli("episodes", "generated:1:3", "--task", "detection", "--count", 1, "--out", "e.jsonl")
    assert json.loads((tmp_path / "e.jsonl").read_text())["task"] == "detection"
    with pytest.raises(dejanav.InputError, match="needs objects"):
        dejanav.run("default", "e.jsonl", out="out", overrides=["perception=none"])


def test_chairs_that_touch_are_two_and_an_armchair_is_one():
    pair, armchair = mapped("chair", (0, 0, 1.05, 0.5)), mapped("chair", (3, 0, 4, 0.9))
    assert len(labels_of([pair])) == 2
    assert len(labels_of([armchair])) == 1


def test_a_pen_with_no_inner_pixel_is_detected_where_it_lies():
    house = flat(piece("table", 2.5, 2), piece("pen", 2.2, 2, bottom=0.76, size=(0.2, 0.01, 0.015)))
    seen = simulator(house, (1, 2, 0)).observe()
    rows, columns = np.nonzero(seen.labels.image == seen.labels.names.index("pen"))
    assert np.ptp(rows) < 2
    seen.depth[rows[:4], columns[:4]] = 3.0  # Noise gave some pixels the depth behind them.
    found = {d.category: d.points for d in ready(LabelPerception()).detect(seen).detections}
    assert np.abs(found["pen"] - (1.2, 0, 0.77)).max() < 0.11


class Watcher:
    spots = ()

    @dejanav.hookimpl
    def dejanav_step(self, agent):
        if "to inspect" in agent.layers and not len(self.spots):
            self.spots = agent.layers["to inspect"].points


def test_furniture_gets_a_close_look_for_what_does_not_show_from_afar(tmp_path):
    watch = piece("watch", 5.2, 2, bottom=0.55, size=(0.05, 0.05, 0.03))
    house, start = flat(piece("side_table", 5.3, 2), watch, size=(5.6, 4)), (1.8, 2, 0)
    watcher = Watcher()
    explored, inspected = (
        play(tmp_path, house, start, None, task, observers=[watcher])
        for task in ("explore", "detection")
    )
    assert max(x for x, _, _ in explored["trajectory"]) < 3
    assert (inspected["right_labels"], inspected["score"]) == (2, 1)
    assert watcher.spots[0] == pytest.approx((5.3 - start[0], 0), abs=0.5)


def test_what_is_longer_than_any_of_its_kind_is_several():
    for category, side in (("bed", 2.0), ("cup", 0.35), ("pillow", 0.5)):
        assert len(labels_of([mapped(category, (0, 0, side, side / 2))])) == 1
        assert len(labels_of([mapped(category, (0, 0, 2 * side, side / 2))])) == 2


def test_paintings_on_the_two_sides_of_a_wall_are_two():
    front = mapped("painting", (0, 0, 0.8, 0.01))
    back = front.replace(points=front.points * (1, 1, 1, -1) - (0, 0.05, 0, 0))
    from_the_right = front.replace(points=front.points + np.array([0, 0, 0, 2]))
    assert len(labels_of([front.fused(back)])) == 2
    assert len(labels_of([front.fused(from_the_right)])) == 1
