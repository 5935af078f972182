"""Traversability and work zones: from color to keep-out zones."""

import math

import numpy as np
import pytest
import shapely
from helpers import episode, flat, ready, save
from PIL import Image

import dejanav
from dejanav import Camera, Estimate, Grid, InputError, Observation, Pose
from dejanav.learning.networks.weights import read_tensors
from dejanav.plugins.mapping.marks import Marks
from dejanav.plugins.traversability.mapper import Traversability
from dejanav.plugins.traversability.repair import repaired
from dejanav.plugins.work_zones.mapper import WorkZones
from dejanav.plugins.work_zones.sites import outlines
from dejanav.sim.hazards import Hazards, with_glare, with_hazards
from dejanav.sim.render.camera import Frame
from dejanav.sim.scene.hazards import draw_spill, draw_work_zone

EMPTY, VIEWPOINT, SPOT = flat().scene(), Pose(2, 2.5), Pose(4, 2.5)


def scene_with(draw, pose=SPOT, z=0.0):
    return with_hazards(EMPTY, [draw(np.random.default_rng(1)).at(pose, z)])


def zones_after(mapper, scene, times, pose=VIEWPOINT, glare=0.0, **readings):
    frame = Frame(scene, Camera(), pose)
    images = {"color": with_glare(frame, Camera(), pose, glare), "depth": frame.depth()} | readings
    for time in times:
        seen = Observation(time=time, odometry=pose, **images)
        world = mapper.update(seen, Estimate(pose=pose), None)
    return [shapely.Polygon(zone.outline) for zone in world.zones]


def overlap(zone, scene):
    true = shapely.Polygon(scene.hazards[0].outline)
    return (zone & true).area / (zone | true).area


@pytest.mark.parametrize("readings", [{}, {"depth": np.full((120, 160), np.nan, np.float32)}])
def test_a_spill_becomes_a_zone_until_the_floor_is_seen_clean(readings):
    mapper, scene = ready(Traversability()), scene_with(draw_spill)
    (zone,) = zones_after(mapper, scene, range(2), **readings)
    assert overlap(zone, scene) > 0.6
    assert zones_after(mapper, EMPTY, range(2, 9), VIEWPOINT._replace(yaw=math.pi))
    assert not zones_after(mapper, EMPTY, range(9, 14))


def test_neither_glare_nor_a_stain_above_the_floor_is_a_hazard():
    assert not zones_after(ready(Traversability()), EMPTY, range(4), glare=1.0)
    assert not zones_after(ready(Traversability()), scene_with(draw_spill, z=0.15), range(4))


def test_badly_exposed_pixels_take_the_most_frequent_label_around_them():
    color, labels = np.full((5, 12, 3), 100, np.uint8), np.zeros((5, 12), int)
    color[2, 2], color[2, 4], color[:, 7:] = 255, 0, 255
    color[0, 0] = 255, 255, 0
    labels[0, 0] = labels[1, 1] = labels[2, 2] = labels[2, 4] = 1
    chances = repaired(color, np.eye(2)[labels], block=3)
    assert chances[[2, 2, 0, 2], [2, 4, 0, 10]].tolist() == [[7 / 8, 1 / 8], [1, 0], [0, 1], [0, 0]]


def test_a_work_zone_expires_unless_it_is_seen_again():
    mapper, scene = ready(WorkZones(expiry=60, range=4)), scene_with(draw_work_zone)
    (zone,) = zones_after(mapper, scene, range(2))
    assert overlap(zone, scene) > 0.4
    assert shapely.Polygon(scene.hazards[0].outline).buffer(0.15).contains(zone)
    zones_after(mapper, scene, [50])
    assert zones_after(mapper, EMPTY, [109], VIEWPOINT._replace(yaw=math.pi))
    assert not zones_after(mapper, EMPTY, [110], VIEWPOINT._replace(yaw=math.pi))


SQUARE = np.array([[0, 0], [1.3, 0], [1.3, 1.3], [0, 1.3]])


def areas_marked_by(cones, wall=()):
    grid = Grid.unknown(0.05, margin=8)
    for point in wall:
        grid.evidence[grid.cell(*point)], grid.height[grid.cell(*point)] = 1, 200
    cells = np.reshape(cones, (-1, 1, 2)) + 0.05 * (np.argwhere(np.ones((3, 3))) - 1)
    return sorted(round(hull.area, 2) for hull in outlines(cells.reshape(-1, 2), grid, gap=1.5))


@pytest.mark.parametrize(
    ("cones", "areas"),
    [
        ([], []),
        (SQUARE[:1], []),
        (0.8 * SQUARE[:3], [0.54]),
        ([*SQUARE, *Pose(2.2, 1, -0.7).apply(SQUARE)], [1.69, 1.69]),
        ([*SQUARE, (2.2, 0.6)], [1.69]),
        ([(x, y) for x in range(5) for y in range(2)], [4]),
    ],
    ids=["none", "one", "three", "two near zones", "a stray cone", "a long zone"],
)
def test_zones_run_through_the_middle_of_their_own_cones(cones, areas):
    assert areas_marked_by(cones) == areas


def test_no_zone_reaches_through_a_wall():
    assert areas_marked_by(SQUARE, [(0.6, y) for y in np.arange(-1, 2, 0.02)]) == [0, 0]


def test_marks_move_with_their_keyframes():
    marks = Marks(resolution=1.0, expiry=100)
    for time in (0.0, 1.0):
        marks.advance(time, Estimate(pose=Pose(5 * time)))
        marks.add(np.array([[5 * time + 1.5, 0.5]]), np.ones(1))
    marks.advance(2.0, Estimate(pose=Pose(), corrections={0.0: Pose(), 1.0: Pose(5, 2)}))
    marks.add(np.array([[6.1, 2.1], [6.2, 2.2]]), np.ones(2))
    assert marks.points.tolist() == [[1.5, 0.5], [6.5, 2.5]]
    assert marks.evidence.tolist() == [1, 2]


def test_the_robot_goes_round_a_spill_that_depth_drives_over_and_stores_no_zone(
    tmp_path, monkeypatch
):
    spill = draw_spill(np.random.default_rng(1)).at(SPOT, 0.0)
    monkeypatch.setattr(Hazards, "scattered", lambda *_: [spill])
    trip = episode(save(flat(), tmp_path / "flat.json"), (1, 2.5, 0), [7, 2.5], "point")
    for mapping, contacts in (("occupancy", 1), ("traversability", 0)):
        overrides = ["environment.hazards.spills=1", f"mapping={mapping}"]
        out, store = tmp_path / mapping, tmp_path / f"{mapping}-store"
        run = dejanav.run("segmentation", [trip], out=out, overrides=overrides, store=store)
        assert (run.episodes[0]["success"], run.episodes[0]["hazard_contacts"]) == (1, contacts)
    with dejanav.Store(store) as stored:
        assert stored.model(run.episodes[0]["model"]).zones == ()


def test_the_robot_keeps_out_of_a_work_zone_under_realistic_noise(tmp_path, monkeypatch):
    """Its tape lies on the floor, and the robot fits between its cones."""
    zone = draw_work_zone(np.random.default_rng(4)).at(SPOT, 0.0)
    monkeypatch.setattr(Hazards, "scattered", lambda *_: [zone])
    trip = episode(save(flat(), tmp_path / "flat.json"), (1, 2.5, 0), [7, 2.5], "point")
    settings = ["environment.hazards.work_zones=1", "environment.noise=realistic"]
    for mapping, contacts in (("occupancy", 1), ("work-zones", 0)):
        overrides, out = [*settings, f"mapping={mapping}"], tmp_path / mapping
        run = dejanav.run("work-zones", [trip], out=out, overrides=overrides, memory="off")
        assert (run.episodes[0]["success"], run.episodes[0]["hazard_contacts"]) == (1, contacts)


def save_pictures(folder, pictures):
    folder.mkdir(parents=True)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png")


def test_own_pictures_train_weights_that_the_plugins_take(tmp_path):
    color = [np.full((30, 40, 3), level, np.uint8) for level in (60, 120)]
    labels = [np.full((30, 40), label, np.uint8) for label in (1, 2)]
    own, out = tmp_path / "own", tmp_path / "out"
    save_pictures(own / "images", color)
    with pytest.raises(InputError, match="needs the subfolders"):
        dejanav.train("traversability", out, pictures=own, scale=1e-3)
    save_pictures(own / "masks", labels)
    (segmenter,) = dejanav.train("traversability", out, pictures=own, scale=1e-3)
    ready(Traversability(weights=segmenter))
    save_pictures(own / "images/more", color)
    with pytest.raises(InputError, match="differs in pictures"):
        dejanav.train("traversability", out, pictures=own, scale=1e-3)

    sites = tmp_path / "sites"
    for name in ("clear", "Work zone"):
        save_pictures(sites / name, color)
    segmenter.rename(sites / segmenter.name)
    arguments = {"pictures": sites, "scale": 1e-4, "pbo": 2, "parts": ["work-zones"]}
    (file,) = dejanav.train("work-zones", tmp_path / "zones", **arguments)
    ready(WorkZones(weights=file))
    kept, given = read_tensors(file)[0], read_tensors(sites / segmenter.name)[0]
    assert all(kept[f"segmenter.{name}"].equal(value) for name, value in given.items())


@pytest.mark.parametrize("method", ["traversability", "work-zones", "furniture"])
def test_each_recipe_runs_on_generated_houses(tmp_path, method):
    (file,) = dejanav.train(method, tmp_path, scale=1e-4, parts=[method])
    assert 0 <= read_tensors(file)[1]["held_out"]["class_accuracy"] <= 1
