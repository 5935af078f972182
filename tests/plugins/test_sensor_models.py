"""The inverse sensor models and the grid update, with the faults of real sensors."""

import math

import numpy as np
import pytest
from helpers import at, flat, near_obstacle, piece, simulator
from scipy import ndimage
from scipy.spatial.distance import cdist

from dejanav import Body, Camera, Laser, Pose, Velocity, projection
from dejanav.plugins.mapping.depth_model import depth_sweep
from dejanav.plugins.mapping.laser_model import laser_sweep
from dejanav.plugins.mapping.layered_map import LayeredMap
from dejanav.plugins.mapping.sweep import FLOOR, HIT, STEP, UNSEEN

BODY, LASER = Body(), Body(camera=None, laser=Laser())
ROOM = flat(piece("sofa", 4, 3, 2), piece("table", 3, 1.5), piece("shelf", 5.7, 2, 3), size=(6, 4))


def mapped(body, sweep, pose=Pose()):  # noqa: B008
    layers = LayeredMap(body, 0.05)
    layers.add_sweep(pose, sweep)
    return layers.view()


def scanned(ranges, laser=LASER.laser, velocity=None):
    return mapped(LASER, laser_sweep(np.float32(ranges), laser, velocity, 25))


def box_ranges(origins, angles, half=(4, 3)):
    """To the walls of a room around the origin."""
    rays = np.exp(1j * angles)
    with np.errstate(divide="ignore", invalid="ignore"):
        across = (np.sign(rays.real) * half[0] - origins.real) / rays.real
        along = (np.sign(rays.imag) * half[1] - origins.imag) / rays.imag
    return np.fmin(np.abs(across), np.abs(along))


def floor_depth(camera, edge=np.inf, drop=0.0):
    """A floor that goes down by `drop` at `edge` meters ahead."""
    rays = projection(camera).rays
    down = np.maximum(-rays[..., 2], 1e-6)
    depth = camera.mount.z / down
    depth = np.where(depth * rays[..., 0] > edge, (camera.mount.z + drop) / down, depth)
    return np.where(depth <= camera.max_depth, depth, np.inf).astype(np.float32)


@pytest.mark.parametrize("pose", [(1, 2, 0.1), (2, 3.3, -0.7)])
def test_a_depth_sweep_has_the_nearest_point_of_each_bin(pose):
    depth = simulator(ROOM, pose).observe().depth
    sweep = depth_sweep(depth, BODY.camera, BODY)
    x, y, z = projection(BODY.camera).points(depth, np.ones(depth.shape, bool)).T
    distances = np.hypot(x, y)
    solid = (z >= 0.05 + 0.006 * distances) & (z <= BODY.height)
    sectors = ((np.arctan2(y, x) - sweep.origin.yaw) / sweep.spacing).astype(int)
    bins = (1000 * sectors + (distances / STEP).astype(int))[solid]
    order = np.argsort(distances[solid])
    nearest = np.column_stack([x, y])[solid][order[np.unique(bins[order], return_index=True)[1]]]
    hits = sweep.points[sweep.points[:, 3] == HIT, :2]
    assert (cdist(hits, nearest).min(axis=1) < 0.02).mean() > 0.99
    # Only pixels on an edge between two surfaces may be left out.
    smooth = ndimage.maximum_filter(depth, 3) < 1.1 * ndimage.minimum_filter(depth, 3)
    sure = projection(BODY.camera).points(depth, smooth)
    assert cdist(sure[(sure[:, 2] > 0.1) & (sure[:, 2] < 0.88), :2], hits).min(axis=1).max() < 0.08


def test_the_grid_update_frees_what_the_sweep_shows():
    depth, pose = simulator(ROOM, (1, 2, 0.1)).observe().depth, Pose(0.31, -0.22, 2.0)
    sweep = depth_sweep(depth, BODY.camera, BODY)
    grid = mapped(BODY, sweep, pose)
    local = grid.centers(pose.compose(sweep.origin).inverse()) @ (1, 1j)
    sectors = (np.angle(local) % math.tau / sweep.spacing).astype(int)
    steps = (np.abs(local) / STEP).astype(int)
    levels = np.pad(sweep.clear, (0, 999), constant_values=UNSEEN)[sectors, steps]
    expected = np.where(levels == UNSEEN, 0, -1)
    for cell, kind in zip(grid.cells(pose.apply(sweep.points)), sweep.points[:, 3], strict=True):
        if kind == HIT or expected[tuple(cell)] == 0:
            expected[tuple(cell)] = 1
    assert (np.sign(grid.evidence) != expected).sum() < 0.01 * np.count_nonzero(expected)


def test_the_footprint_is_free():
    layers, pose = LayeredMap(BODY, 0.05), Pose(0.123, -0.456)
    layers.add_footprint(pose)
    grid = layers.view()
    assert (grid.free == (np.linalg.norm(grid.centers() - pose[:2], axis=-1) <= 0.13)).all()


@pytest.mark.parametrize("drop", [0.15, 1.0, 20.0])
def test_a_drop_is_an_obstacle_and_no_floor_is_mapped_past_it(drop):
    grid = mapped(BODY, depth_sweep(floor_depth(BODY.camera, 2.5, drop), BODY.camera, BODY))
    assert at(grid, 2.3, 0) < 0
    assert all(near_obstacle(grid, 2.55, y) for y in np.arange(-1, 1, 0.1))
    assert grid.points(np.argwhere(grid.free))[:, 0].max() < 2.6


def test_an_edge_under_the_view_is_suspected_wherever_no_floor_was_seen():
    layers, camera = LayeredMap(BODY, 0.05), BODY.camera
    sweep = depth_sweep(floor_depth(camera, 1.0, 1.0), camera, BODY)
    assert near_obstacle(mapped(BODY, sweep), 0.5, 0)
    layers.add_sweep(Pose(-1.5), depth_sweep(floor_depth(camera, 2.5, 1.0), camera, BODY))
    layers.add_sweep(Pose(), sweep)
    assert not near_obstacle(layers.view(), 0.5, 0, within=0.3)


def test_floor_without_depth_stays_unknown():
    depth = floor_depth(BODY.camera)
    depth[(depth > 2) & (depth < 3.5)] = np.nan
    grid = mapped(BODY, depth_sweep(depth, BODY.camera, BODY))
    assert grid.sample(grid.height, (1.8, 0)) == grid.sample(grid.height, (4, 0)) == FLOOR
    assert at(grid, 2.5, 0) == 0


def test_flying_pixels_are_no_obstacles():
    depth = np.minimum(floor_depth(camera := Camera()), 4)
    depth[:, :80], depth[:80, 80] = np.minimum(depth[:, :80], 1.5), np.resize([2.2, 2.7, 3.3], 80)
    grid = mapped(BODY, depth_sweep(depth, camera, BODY))
    assert near_obstacle(grid, 1.5, 0.2)
    assert not near_obstacle(grid, 2.7, 0, within=0.3)


@pytest.mark.parametrize("run", [1, 8, 50])
def test_failed_beams_free_nothing_behind_a_wall(run):
    ranges = box_ranges(0j, LASER.laser.angles())
    ranges[np.repeat(np.random.default_rng(0).random(360) < 0.35, run)[:360]] = np.inf
    grid = scanned(ranges)
    free = grid.points(np.argwhere(grid.free))
    assert (np.abs(free) < (4.1, 3.1)).all()
    assert len(free) * 0.05**2 > 25


def test_open_space_is_told_from_failed_beams():
    ranges = box_ranges(0j, LASER.laser.angles(), half=(99, 2))
    grid = scanned(np.where(ranges > 10, np.inf, ranges))
    assert at(grid, 8, 0) < 0
    assert not scanned(np.full(360, np.inf)).evidence.any()


def test_a_sweep_is_deskewed():
    laser, velocity = Laser(time_increment=0.2 / 360), Velocity(linear=0.5, angular=1.0)
    yaws = np.arange(360) * laser.time_increment
    origins = 0.5 * (np.sin(yaws) + 1j * (1 - np.cos(yaws)))
    ranges = box_ranges(origins, laser.angles() + yaws)

    def off_the_walls(grid):
        return np.abs(np.abs(grid.points(np.argwhere(grid.occupied))) - (4, 3)).min(axis=1).max()

    assert off_the_walls(scanned(ranges, laser, velocity)) < 0.04
    assert off_the_walls(scanned(ranges, laser)) > 0.3


def test_somebody_who_walks_toward_a_laser_leaves_no_trail_but_hides_no_trolley():
    layers, laser = LayeredMap(LASER, 0.05), Laser()
    angles, room = laser.angles(), box_ranges(np.array(0j), laser.angles())
    trolley = np.where(np.abs(angles) < 0.05, 3.52, room)
    walker = [np.where(np.abs(angles) < 0.2 / x, x, trolley) for x in np.arange(3.02, 1, -0.1)]
    for k, ranges in enumerate([room] * 2 + [trolley] * 30 + walker):
        layers.add_sweep(Pose(), laser_sweep(np.float32(ranges), laser, None, 25), k / 10)
    ahead = layers.transient(Pose(), k / 10)[:, 0]
    assert ahead.min() < 1.2
    assert ahead.max() > 3.5
    assert not ((ahead > 1.3) & (ahead < 3.4)).any()


def test_long_readings_add_no_layer_behind_a_wall_even_where_one_has_glimpsed_floor():
    layers, laser = LayeredMap(LASER, 0.05), Laser(beams=720, spacing=math.tau / 720)
    ranges = box_ranges(np.array(0j), laser.angles(), half=(2.02, 2.02))
    ahead = np.abs(laser.angles()) < 0.3
    # The longest reading shakes the wall, and glimpses the cell behind it.
    for error in (0, 0, 0.1, 0, 0.05, 0.05):
        layers.add_sweep(Pose(), laser_sweep(np.float32(ranges + error * ahead), laser, None, 25))
    grid = layers.view()
    assert grid.sample(grid.occupied, [(2.02, 0.02), (2.07, 0.02)]).tolist() == [1, 0]


def test_a_look_from_afar_with_a_wrong_heading_leaves_walls_that_were_seen_from_near():
    layers, laser = LayeredMap(LASER, 0.05), LASER.laser

    def look(x, error=0.0):
        ranges = box_ranges(np.array(x + 0j), laser.angles() + error, half=(6.02, 2.02))
        layers.add_sweep(Pose(x), laser_sweep(np.float32(ranges), laser, None, 25))
        grid = layers.view()
        return grid.part([(2, -3), (5, 3)]).occupied

    near = [look(x) for x in (3, 3, 4, 4)][-1]
    far = [look(-5, error) for error in np.linspace(0, 0.012, 12)][-1]
    assert near.sum() > 110
    assert far[near].all()
