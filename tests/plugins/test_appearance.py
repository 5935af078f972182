"""Boxes, colors, local features and the search for a photo's place. No network is loaded."""

import math
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from helpers import flat, piece, ready, simulator
from scipy import ndimage

from dejanav import (
    Body,
    Camera,
    Context,
    Detection,
    Embedding,
    Estimate,
    Grid,
    ImageGoal,
    Instance,
    Mount,
    Move,
    Observation,
    Percept,
    Pose,
    Situation,
    Snapshot,
    Stop,
    Viewpoint,
    Vocabulary,
    World,
    projection,
)
from dejanav.plugins.mapping.occupancy import OccupancyMapper
from dejanav.plugins.perception.back_projection import BackProjector
from dejanav.plugins.perception.boxes import Boxes, distinct
from dejanav.plugins.perception.colors import color_shares
from dejanav.plugins.perception.descriptions import looks_chance
from dejanav.plugins.perception.ensemble import (
    BOTH,
    CLOSED_ONLY,
    OPEN_ONLY,
    Ensemble,
    chances_of,
    fuse,
)
from dejanav.plugins.perception.keyframes import Keyframes
from dejanav.plugins.perception.local_features import Photo, features_of, keypoints_of
from dejanav.plugins.perception.models import OpenVocabulary
from dejanav.plugins.policy.place_goal import PlaceSeeker
from dejanav.sim.render.camera import Frame

BOX = np.array([[0.2, 0.2, 0.6, 0.8]])


def test_the_second_model_names_what_the_first_has_no_name_for():
    def fused(fridge, wardrobe):
        closed = Boxes(BOX, np.array([[0.8, 0]]), np.empty((1, 0)))
        opened = Boxes(BOX + 0.02, np.array([[fridge, wardrobe]]), np.ones((1, 3)))
        boxes = fuse(closed, opened, np.array([BOTH, OPEN_ONLY]))
        (best,) = distinct(boxes.corners, chances := chances_of(boxes.scores))
        assert boxes.vectors[best].all()
        return chances[best]

    assert fused(0.3, 0.02)[0] > 0.8
    assert fused(0.02, 0.4)[1] > 0.7


@pytest.mark.parametrize("chair", [0.0, 0.95])
def test_a_bed_that_the_second_model_sees_plainly_is_neither_vetoed_nor_renamed(chair):
    closed = Boxes(BOX, np.array([[chair, 0]]), np.empty((1, 0)))
    opened = Boxes(BOX + 0.02, np.array([[0.08, 0.6]]), np.ones((1, 3)))
    boxes = fuse(closed, opened, np.array([BOTH, BOTH]))
    (best,) = distinct(boxes.corners, chances := chances_of(boxes.scores))
    assert chances[best, 1] > 0.6


@pytest.mark.parametrize(
    ("scores", "name"),
    [((0.3, 0.15, 0), "bed"), ((0.3, 0.01, 0), "chair"), ((0, 0.15, 0.3), "person")],
)
def test_the_classifier_decides_only_between_rivals_and_renames_no_person(scores, name):
    detector, classifier, names = mock.Mock(OpenVocabulary), mock.Mock(), ["chair", "bed", "person"]
    detector.find.return_value = Boxes(BOX, np.array([scores]), np.ones((1, 3)))
    classifier.logits.return_value = np.array([[0.0, 9, 0]])
    models = Ensemble([detector], names, Vocabulary(), classifier)
    boxes = models.classified(None, models.find(None, 1.0))
    (chances,) = chances_of(boxes.scores)
    assert (names[chances.argmax()], chances.max() > 0.5) == (name, True)


def test_a_closed_set_alone_is_as_sure_among_many_classes_as_among_few():
    def chance(classes):
        closed = Boxes(BOX, 0.95 * np.eye(1, classes), np.empty((1, 0)))
        none = Boxes(np.empty((0, 4)), np.empty((0, classes)), np.empty((0, 0)))
        return chances_of(fuse(closed, none, np.array([CLOSED_ONLY] * classes)).scores).max()

    assert chance(80) == pytest.approx(chance(2), abs=0.01)


def test_many_weak_names_make_no_object():
    assert chances_of(np.full(30, -2.0)).sum() < 0.2


@pytest.mark.parametrize(("whole", "kept"), [(0.95, [0]), (0.8, [0, 2])])
def test_a_sure_outline_that_is_suppressed_takes_its_parts_with_it(whole, kept):
    corners = np.array([[0, 0.4, 1, 1], [0, 0, 1, 1], [0, 0, 1, 0.45]])
    assert distinct(corners, np.array([[0.99], [whole], [0.7]])) == kept


def test_a_part_of_a_box_is_suppressed_only_under_the_same_name():
    corners = np.vstack([BOX, [0.3, 0.3, 0.4, 0.4], [0.3, 0.5, 0.4, 0.6]])
    assert distinct(corners, np.array([[0.9, 0], [0.8, 0], [0, 0.7]])) == [0, 2]
    assert distinct(corners, np.array([[0.8, 0], [0.9, 0], [0, 0.7]])) == [1, 2]


def test_a_robot_that_stands_for_long_gets_ever_fewer_keyframes():
    seen, keyframes = simulator(flat(), (2, 2.5, 0)).observe(), Keyframes(Camera())
    due = [t for t in range(40) if keyframes.due(seen.model_copy(update={"time": t}), False)]
    assert due == [0, 1, 2, 4, 8, 16, 32]


def box_around(frame, name):
    labels = frame.labels()
    ((rows, columns),) = ndimage.find_objects(1 * (labels.image == labels.names.index(name)))
    corners = np.array([columns.start, rows.start, columns.stop, rows.stop])
    return corners / (labels.image.shape[::-1] * 2)


def test_a_box_of_another_lens_gives_the_thing_and_not_the_table_below_it():
    house = flat(piece("table", 4, 2.5), piece("box", 4, 2.5, bottom=0.75, size=(0.2, 0.2, 0.2)))
    mount = Mount(z=1.5, pitch=0.5)
    camera = Camera(mount=mount)
    other = Camera(width=320, height=180, fov=1.0, mount=mount.model_copy(update={"y": 0.08}))
    frame, in_color = (Frame(house.scene(), one, Pose(2.8, 2.2, 0)) for one in (camera, other))
    box = box_around(in_color, "box") + 0.03 * np.array([-1, -1, 1, 1])
    solid = BackProjector(frame.depth(), camera, other).solid(box)
    labels = frame.labels()
    assert (labels.image[solid.mask] == labels.names.index("box")).all()


def test_a_chair_that_gives_no_depth_does_not_take_its_table():
    house = flat(piece("table", 4, 2.5), piece("chair", 3.4, 2.5))
    frame = Frame(house.scene(), camera := Camera(mount=Mount(z=1.6, pitch=0.6)), Pose(2, 2.5, 0))
    labels = frame.labels()
    depth = np.where(labels.image == labels.names.index("chair"), np.nan, frame.depth())
    assert BackProjector(depth, camera).solid(box_around(frame, "chair")) is None


@pytest.mark.parametrize(
    ("name", "rgb"),
    [
        ("red", (130, 20, 30)),
        ("brown", (110, 70, 35)),
        ("beige", (200, 180, 150)),
        ("blue", (40, 70, 150)),
        ("green", (60, 120, 70)),
        ("white", (215, 212, 205)),
        ("black", (30, 25, 35)),
        ("grey", (120, 120, 125)),
    ],
)
def test_an_object_has_the_color_of_most_of_its_pixels(name, rgb):
    colors = color_shares(np.uint8([rgb] * 8 + [(240, 220, 20)] * 2))
    points = np.zeros((1, 4))
    item = Instance(id=1, evidence={"sofa": 1}, belief=1, points=points, last_seen=0, colors=colors)
    assert looks_chance(item, f"Dark {name}", None) > 0.8
    assert looks_chance(item, "yellow", None) < 0.1
    assert looks_chance(item.replace(colors={}), name, None) is None


def test_a_person_is_not_stored_under_a_second_name():
    seen = simulator(flat(), (2, 2.5, 0)).observe()
    points = np.array([[6.0, 0, 0.5], [6.0, 0.1, 0.6]])
    found = Detection(category="chair", score=0.5, points=points, alternatives={"person": 0.4})
    percept = Percept(time=0, detections=(found,))
    (item,) = ready(OccupancyMapper()).update(seen, Estimate(pose=Pose()), percept).objects
    assert set(item.evidence) == {"chair"}


def mural(pose, camera, paint=0):
    """Features and depth of a corner of two walls. `paint` seeds their patches, not their spots."""
    optics = projection(camera)
    eye, rays = pose.apply(optics.position), Pose(yaw=pose.yaw).apply(optics.rays.reshape(-1, 3))
    depth = np.minimum((3 - eye[0]) / rays[:, 0], (1 - eye[1]) / rays[:, 1].clip(1e-6))
    x, y, z = (eye + rays * depth[:, None]).T
    shape, spots = (camera.height, camera.width), np.array([x - y, z + 3])
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(400, 400)), 2)
    gray = (128 + 400 * ndimage.map_coordinates(texture, 40 * spots, order=1)).clip(0, 255)
    waves = np.random.default_rng(paint).normal(size=(2, 64))
    patches = np.sin(spots.T @ waves).reshape(*shape, 64)[10::20, 10::20]
    color = np.uint8(gray.reshape(*shape, 1).repeat(3, axis=2))
    return features_of(color, patches, 10**6, 300), np.float32(depth.reshape(shape))


def test_a_photo_is_located_and_a_twin_with_other_surroundings_is_not_believed():
    camera, taken = Camera(width=320, height=240), Pose(0.5, -0.4, 0.25)
    held = Camera(width=320, height=240, fov=1.2, mount=Mount(z=1.4, pitch=0.15))
    photo = Photo(mural(taken, held)[0], np.array([320, 240]) / held.focal)
    own, twin = (
        photo.viewpoint(keypoints_of(*mural(Pose(), camera, paint), camera, None))
        for paint in (0, 1)
    )
    assert own.pose == pytest.approx(taken, abs=0.05)
    assert own.chance > 0.5 > 10 * twin.chance


def test_the_seeker_checks_a_pose_and_goes_on_to_the_one_that_its_own_view_gives():
    views = [Embedding.of("test", [1, k]) for k in range(3)]
    guesses = [(Pose(2), 0.6), (Pose(0, 1.8), 0.4), (Pose(0.1), 0.9)]
    found = {id(v): Viewpoint(pose=p, chance=c) for v, (p, c) in zip(views, guesses, strict=True)}
    context = Context(Body(), ImageGoal(photo=b"", of="place"), np.random.default_rng(0))
    seeker = PlaceSeeker(replace(context, viewpoint=lambda shot: found[id(shot.embedding)]))
    shots = []

    def choose(time, pose, view=None):
        shots.extend([Snapshot(pose=pose, embedding=view)] if view else [])
        world = World(grid=Grid.unknown(0.05), snapshots=tuple(shots))
        seen, percept = Observation(time=time, odometry=pose), Percept(time=time, place=view)
        return seeker.choose(Situation(observation=seen, pose=pose, world=world, percept=percept))

    first = choose(0, Pose(), views[0])
    seeker.finished(first, None)
    assert choose(1, Pose(2)) is Move.WAIT
    second = choose(2, Pose(2), views[1])
    assert math.dist(second.points[0], (2, 1.8)) < 1e-6
    seeker.finished(second, None)
    assert choose(3, Pose(2, 1.8), views[2]) is Stop.ARRIVED
