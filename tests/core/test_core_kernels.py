"""The kernels for grids, sight and objects, each against a plain version."""

import heapq
import math

import numpy as np
import pytest
import shapely
from helpers import random_grid, seeds
from hypothesis import given
from scipy import ndimage
from scipy.spatial.distance import cdist

import dejanav
from dejanav import Camera, Instance, Mount, Pose
from dejanav.core.geometry.point_sets import POINT_SPACING, any_near, bounds_of, moved_points
from dejanav.core.grid.movable import bottleneck_obstacles


def plain_march(cost, seed):
    """Second-order fast marching with a heap, as Sethian gives it."""
    total, heap = {}, [(0.0, seed)]
    while heap:
        value, cell = heapq.heappop(heap)
        if total.setdefault(cell, value) < value:
            continue
        for near in [(cell[0] + i, cell[1] + j) for i, j in ((0, 1), (0, -1), (1, 0), (-1, 0))]:
            inside = 0 <= near[0] < cost.shape[0] and 0 <= near[1] < cost.shape[1]
            if near in total or not inside or cost[near] == np.inf:
                continue
            terms = []
            for axis in np.eye(2, dtype=int):
                first, second = min(
                    [total.get(tuple(near + way * k * axis), np.inf) for k in (1, 2)]
                    for way in (-1, 1)
                )
                if first < np.inf:
                    terms.append((1.5, (4 * first - second) / 3) if second < first else (1, first))
            key = min(base + cost[near] / weight for weight, base in terms)
            if len(terms) == 2 and key > max(base for _, base in terms):
                square = sum(np.poly1d([weight, -weight * base]) ** 2 for weight, base in terms)
                key = (square - cost[near] ** 2).roots.real.max()
            heapq.heappush(heap, (key, near))
    field = np.full(cost.shape, np.inf)
    field[tuple(np.transpose(list(total)))] = list(total.values())
    return field


@pytest.mark.parametrize("scale", [1e-12, 0.05, 1e12])
@pytest.mark.parametrize("dear", [3, 1e6, np.inf])
def test_marching_by_buckets_equals_marching_by_a_heap(scale, dear):
    rng = np.random.default_rng(1)
    cost = np.where(rng.random((18, 22)) < 0.1, dear, rng.uniform(1, 1.5, (18, 22)))
    cost[4, 5] = 1
    total = dejanav.march(cost * scale, np.array([[4, 5]]))
    # Two cells of one bucket may swap turns, and with that the order of a neighbor's formula.
    expected = plain_march(cost, (4, 5))
    assert total / scale == pytest.approx(expected, rel=0.02)
    assert np.isclose(total / scale, expected, rtol=0.002).mean() > 0.97
    path = dejanav.descend(
        total, np.unravel_index(np.nan_to_num(total, posinf=0).argmax(), (18, 22))
    )
    assert path[-1].tolist() == [4, 5]
    assert (np.diff(total[tuple(path.T)]) < 0).all()
    assert np.abs(np.diff(path, axis=0)).max() == 1


@pytest.mark.parametrize("planner", ["astar", "dijkstra", "fmm"])
def test_costs_may_be_zero_but_not_negative_or_nan(planner):
    cost = np.ones((1, 9))
    cost[0, 2:7] = 0
    assert dejanav.plan(cost, (0, 0), [(0, 8)], planner).cost == pytest.approx(3, abs=1)
    for wrong in (-1, np.nan):
        cost[0, 3] = wrong
        with pytest.raises(ValueError, match="negative or NaN"):
            dejanav.plan(cost, (0, 0), [(0, 8)], planner)


@given(seeds)
def test_travel_cost(seed):
    grid = random_grid(seed)
    room = grid.clearance.astype(float) - 0.18
    factor = np.select([room < 0.025, room < 0.12], [6, 1 + 8 * (0.12 - room)], 1)
    factor += np.select([grid.evidence == 0, grid.height > 30], [2, 0.2], 0)
    expected = np.where(room < -0.025, np.inf, 0.05 * factor)
    assert dejanav.travel_cost(grid, 0.18, np.array([99, 99]), 3) == pytest.approx(expected)


@given(seeds)
def test_sampling_moving_and_excerpts(seed):
    grid, rng = random_grid(seed), np.random.default_rng(seed)
    points = rng.uniform(-3, 4, (300, 2))
    expected = [
        grid.height[i, j] if 0 <= i < grid.shape[0] and 0 <= j < grid.shape[1] else 7
        for i, j in grid.cells(points)
    ]
    assert grid.sample(grid.height, points, 7).tolist() == expected
    pose = Pose(*rng.uniform(-3, 3, 3))
    moved, joined = grid.moved(pose, 0.05), grid.evidence.copy()
    for i, j in np.ndindex(grid.shape[0] - 1, grid.shape[1] - 1):
        for own, other in (j, j + 1), (j + 1, j):
            gap = max((i, other), (i + 1, own), key=lambda cell: joined[cell])
            if min(joined[i, own], joined[i + 1, other]) > 0 >= joined[gap]:
                joined[gap] = joined[i, own]
    assert (moved.evidence == grid.sample(joined, moved.centers(pose.inverse()))).all()
    part = grid.excerpt((-0.52, 0.13, 0.61, 0.97))
    assert (part.clearance == grid.sample(grid.clearance, part.centers())).all()


@given(seeds)
def test_overlay(seed):
    old, new = random_grid(seed), random_grid(seed + 1)
    evidence, height = old.evidence.copy(), old.height.copy()
    for cell in map(tuple, np.argwhere(new.evidence)[::7]):
        levels = old.height[cell], new.height[cell]
        if new.free[cell] and old.occupied[cell] and levels[1] > levels[0]:
            continue
        evidence[cell], height[cell] = new.evidence[cell], levels[1]
        if np.sign(old.evidence[cell]) == np.sign(new.evidence[cell]):
            height[cell] = max(levels) if new.occupied[cell] else min(levels)
    both, tried = new.over(old), tuple(np.argwhere(new.evidence)[::7].T)
    for cells in (tried, new.evidence == 0):
        assert (both.evidence[cells] == evidence[cells]).all()
        assert (both.height[cells] == height[cells]).all()


@given(seeds)
def test_rays_stop_at_the_first_opaque_square(seed):
    grid, start = random_grid(seed), np.array([0.012, 0.507])
    opaque, angles = grid.occupied.copy(), np.linspace(0.01, 6.2, 12)
    opaque[grid.cell(*start)] = False
    squares = shapely.buffer(shapely.points(grid.centers()[opaque]), 0.025, cap_style="square")
    ends = start + 1.5 * np.column_stack([np.cos(angles), np.sin(angles)])
    rays = shapely.linestrings([[start, end] for end in ends])
    gaps = shapely.distance(shapely.intersection(rays[:, None], squares), shapely.Point(start))
    expected = np.nan_to_num(gaps, nan=1.5).min(axis=1, initial=1.5)
    assert dejanav.cast(grid, opaque, start, angles, 1.5)[0] == pytest.approx(expected)


@given(seeds)
def test_small_operations_on_points(seed):
    rng = np.random.default_rng(seed)
    points, others = rng.uniform(-1, 1, (2, 20, 4)) * (1, 1, 1, 7)
    pose = Pose(*rng.uniform(-3, 3, 3))
    expected = pose.apply(points)
    expected[:, 3] = (expected[:, 3] + pose.yaw) % math.tau
    assert moved_points(points, pose) == pytest.approx(expected)
    assert (bounds_of(points) == [points[:, :3].min(axis=0), points[:, :3].max(axis=0)]).all()
    assert any_near(points, others, 0.05) == (cdist(points[:, :2], others[:, :2]) <= 0.05).any()


@given(seeds)
def test_a_detections_surfaces(seed):
    points = np.random.default_rng(seed).uniform((1, -1, 0), (3, 1, 1), (120, 3))
    directions = np.arctan2(-points[:, 1], 0.1 - points[:, 0]) % math.tau
    ranks = np.abs(points[:, 2] - points[:, 2].mean())
    ranks[[points[:, 2].argmin(), points[:, 2].argmax()]] = -1
    ranked = np.column_stack([points, directions])[ranks.argsort(kind="stable")]
    keys = np.floor(ranked / (POINT_SPACING, POINT_SPACING, np.inf, math.pi / 2))
    kept = ranked[np.unique(keys, axis=0, return_index=True)[1]]
    cells, mask = tuple(np.floor(kept[:, :2] / 0.15).astype(int).T + 7), np.zeros((30, 30))
    mask[cells] = 1
    labels = ndimage.label(mask, np.ones((3, 3)))[0][cells]

    def listed(parts):
        return sorted(sorted(part.round(9).tolist()) for part in parts)

    wild = np.vstack([points, [np.nan, 0, 0], [1e9, 0, 0]])
    parts = dejanav.surfaces_of(wild, (0.1, 0), 0.15)
    assert listed(parts) == listed(kept[labels == k] for k in set(labels))
    assert listed(dejanav.surfaces_of(wild, (0.1, 0), None)) == listed([kept])


@given(seeds)
def test_looking_at_objects(seed):
    rng, camera = np.random.default_rng(seed), Camera(mount=Mount(x=0.1, z=0.9, pitch=0.2))
    depth = np.float32(rng.uniform(1, 4) + rng.uniform(0, 0.4, (120, 160)))
    depth[tuple(rng.integers((120, 160), size=(30, 2)).T)] = np.resize([0, np.nan, 9, np.inf], 30)
    known = np.where(((depth > 0.02) & (depth <= 5)) | np.isinf(depth), depth, np.inf)
    least = ndimage.minimum_filter(known.reshape(30, 4, 40, 4).min(axis=(1, 3)), 3, mode="constant")
    holed = depth.copy()
    holed[40:43, 40:44] = np.nan
    assert not dejanav.nearest_depths(holed, camera)[9:12, 9:12].any()
    assert (dejanav.nearest_depths(depth, camera) == least).all()

    local, pose = rng.uniform((-1, -2, 0, 0), (5, 2, 1, 6), (200, 4)), Pose(*rng.uniform(-3, 3, 3))
    item = Instance(id=1, evidence={"a": 1}, belief=1, points=local, last_seen=0).moved(pose)
    column, row, far = dejanav.projection(camera).pixels(local[:, :3]).T
    measured = least[(row / 4).clip(0, 29).astype(int), (column / 4).clip(0, 39).astype(int)]
    through = (far > 0.2) & (far < 4) & (measured > 1.03 * far + 0.15)
    views = dejanav.views_of([item], pose, least, camera)
    assert (through == (views[0].through if views else False)).all()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("cells", "narrow"), [(1, False), (4, True), (7, True), (12, False)])
def test_a_bottleneck_is_a_gap_that_is_neither_a_crack_nor_a_door(cells, narrow, transposed):
    wall = np.zeros((60, 60), dtype=bool)
    wall[30], wall[30, 25 : 25 + cells] = True, False
    wall = np.ascontiguousarray(wall.T if transposed else wall)
    grid = dejanav.Grid.from_masks(~wall, wall, 0.05)
    along = grid.cells(bottleneck_obstacles(grid))[:, 0 if transposed else 1]
    assert ({24, 25 + cells} <= set(along)) == narrow == bool(len(along))
    assert (np.abs(along - 25 - cells / 2) < cells / 2 + 8).all()
