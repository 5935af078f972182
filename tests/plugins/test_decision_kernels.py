"""The kernels of exploration and navigation, each against a plain version."""

import math

import numpy as np
import pytest
import shapely
from helpers import drawn, random_grid, seeds
from hypothesis import given
from scipy import ndimage
from scipy.cluster.hierarchy import fclusterdata

from dejanav import Body, Observation, Pose, Situation, Target, World, closest
from dejanav.plugins.exploration import bayesian
from dejanav.plugins.exploration.information import expected_information
from dejanav.plugins.navigation import blockage, discrete_controller, global_plan


@given(seeds)
def test_expected_information(seed):
    grid, spot, angles = random_grid(seed), np.array([0.012, 0.507]), np.linspace(0.1, 6, 9)
    expected = []
    for angle in angles:
        steps = np.arange(0, 40, 2)
        points = spot + 0.05 * steps[:, None] * (math.cos(angle), math.sin(angle))
        open_ = np.cumprod(grid.sample(grid.clearance, points, 1) > 0.075) > 0
        unknown = steps[open_ & (grid.sample(grid.evidence, points) == 0)]
        chances = np.exp(-0.1 / 4 * np.arange(len(unknown)))
        expected.append(chances @ ((unknown + 0.5) * 0.05) * 0.1 * 0.531)
    found = expected_information(grid, spot[None], angles, 2.0, 0.9, 4)
    assert found[0] == pytest.approx(expected, rel=1e-3)


@given(seeds)
def test_the_best_cell_of_each_square(seed):
    rng = np.random.default_rng(seed)
    gaps, clearance = 1.2 * rng.random((2, 12, 16), dtype=np.float32)
    reachable, best = rng.random((12, 16)) < 0.2, np.full((3, 4, 2), -1)
    bayesian._nearest_in_squares(gaps, reachable, clearance, 0.5, 4, np.zeros(2, int), best)
    ranks = np.where(reachable & (gaps < 0.999), gaps + (clearance < 0.5), np.inf)
    for i, j in np.ndindex(3, 4):
        least = ranks[4 * i : 4 * i + 4, 4 * j : 4 * j + 4].min()
        assert least == (ranks[tuple(best[i, j])] if best[i, j, 0] >= 0 else np.inf)


@given(seeds)
def test_interpolating_the_cost_to_go(seed):
    rng = np.random.default_rng(seed)
    total = np.where(rng.random((9, 12)) < 0.3, np.inf, rng.random((9, 12)))
    spots, costs = rng.uniform(-1, 13, (100, 2)), np.empty(100)
    global_plan._interpolate(total, spots, 0.0, 0.0, 1.0, costs)
    value, weight = (
        ndimage.map_coordinates(layer, spots.T[::-1] - 0.5, order=1, mode="grid-constant")
        for layer in (np.nan_to_num(total, posinf=0), np.isfinite(total) * 1.0)
    )
    assert costs == pytest.approx(np.where(weight > 0.2, value / weight.clip(0.1), np.inf))


@pytest.mark.parametrize("door", [28, 22, 1])
def test_planning_in_a_part_of_the_map_finds_the_way_of_the_whole(door, monkeypatch):
    wall = "#" * door + ".." + "#" * (58 - door)
    grid = drawn(*["." * 60] * 30, wall, *["." * 60] * 30)
    pose, target = Pose(15, 14), Target.at(15, 16.5)
    now = Situation(
        observation=Observation(time=0, odometry=pose), pose=pose, world=World(grid=grid)
    )
    arguments = now, target, Body(), "fmm", global_plan.Exceptions()
    assert len(global_plan._areas(grid, pose, target, 0.5, np.inf)) == 2
    short, areas = global_plan.GlobalPlan(*arguments).path, global_plan._areas
    monkeypatch.setattr(global_plan, "_areas", lambda *given: areas(*given)[-1:])
    assert len(short) == pytest.approx(len(global_plan.GlobalPlan(*arguments).path), abs=1)


@given(seeds)
def test_weighing_two_strides(seed):
    rng, turns = np.random.default_rng(seed), np.arange(-2, 3)
    strides, remaining = 0.25 * np.exp(1j * turns * math.pi / 6), rng.random((5, 6))
    obstacles = rng.uniform(0.3, 0.9, 4) * np.exp(1j * rng.uniform(0, 7, 4))
    trail, goals, cost = strides[[1]] + 0.01, strides[[4]] + 0.02, np.empty(5)
    discrete_controller._score_headings(
        0j, strides, turns, remaining, obstacles, trail, goals, 0.05, 0.18, 0.52, 1, cost
    )

    def toll(start, stride):
        line = shapely.LineString([(z.real, z.imag) for z in (start, start + stride)])
        ahead = obstacles[((obstacles - start) * stride.conj()).real > 0]
        room = shapely.distance(line, shapely.points(ahead.real, ahead.imag)).min(initial=np.inf)
        stale = (np.abs(start + stride - trail) < 0.075).sum()
        return np.inf if room < 0.16 else 12 * max(0.22 - room, 0) + 0.15 * stale

    for k, first in enumerate(strides):
        tolls = [toll(first, second) for second in strides]
        onward = (0.25 + 0.03 * np.abs(turns - turns[k]) + remaining[k, :5] + tolls).min()
        onward = 0 if k == 4 else min(max(onward, remaining[k, 5] - 0.1), 1e4)
        turning = 0.03 * (abs(turns[k]) + 4 * (turns[k] < 0))
        assert cost[k] == pytest.approx(turning + toll(0j, first) + onward)


@given(seeds)
def test_sight_ends_beside_an_obstacle(seed):
    grid = random_grid(seed)
    assert np.array_equal(grid.opaque, ndimage.binary_dilation(grid.occupied, np.ones((3, 3))))


@given(seeds)
def test_the_obstacles_around_a_pose_and_the_closest_of_them(seed):
    grid, pose = random_grid(seed), Pose(*np.random.default_rng(seed).uniform(-3, 4, 2))
    cells = np.argwhere(grid.occupied)
    low, high = grid.cells(np.reshape(pose.square(1.5), (2, 2)))
    expected = grid.points(cells[((cells >= low) & (cells <= high)).all(axis=1)])
    assert np.array_equal(global_plan.obstacles_near(grid, pose, 1.5), expected)
    gaps = [*map(pose.distance, expected)]
    nearest = (np.argmin(gaps), min(gaps)) if gaps else (-1, np.inf)
    assert closest(expected, pose) == pytest.approx(nearest)


@given(seeds)
def test_only_small_clusters_may_be_people(seed):
    points = np.random.default_rng(seed).uniform(0, 3, (80, 2))
    labels = fclusterdata(points, blockage.LINK, criterion="distance")
    sizes = np.array([np.hypot(*np.ptp(points[labels == k], axis=0)) for k in labels])
    assert np.array_equal(blockage._person_sized(points), points[sizes <= blockage.BLOCKAGE_SIZE])
