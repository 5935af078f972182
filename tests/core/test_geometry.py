"""Poses, grids and the compiled kernels, each against a plain version."""

import math

import networkx as nx
import numpy as np
import pytest
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy import ndimage
from scipy.spatial.distance import cdist

from dejanav import (
    Clearances,
    Failure,
    Grid,
    NavigationError,
    Observation,
    Pose,
    distance_within,
    in_sight,
    march,
    plan,
    thin_points,
)
from dejanav.core.geometry.boxes import oriented_box
from dejanav.core.geometry.point_sets import POINT_SPACING, covered, nearest

poses = st.builds(Pose, st.floats(-50, 50), st.floats(-50, 50), st.floats(-3.1, 3.1))
PLANNERS = ["astar", "dijkstra", "fmm"]


@given(poses, poses)
def test_poses_compose_and_invert(first, second):
    assert first.compose(first.to(second)) == pytest.approx(second, abs=1e-9)
    assert first.apply(second[:2]) == pytest.approx(first.compose(second)[:2], abs=1e-9)


def test_arrays_are_checked_and_never_copied():
    depth = np.ones((4, 4), dtype=np.float32)
    assert Observation(time=0, odometry=Pose(), depth=depth).depth is depth
    for wrong in (depth.astype(float), depth[0], depth.tolist()):
        with pytest.raises(ValidationError, match="expected a N×N float32 array"):
            Observation(time=0, odometry=Pose(), depth=wrong)


@given(seeds)
def test_clearance_equals_the_euclidean_distance_transform(seed):
    mask = np.random.default_rng(seed).random((40, 55)) < 0.01
    mask[seed % 40, 0] = True
    expected = np.minimum(ndimage.distance_transform_edt(~mask) * 0.05, 0.5)
    assert distance_within(mask, 0.05, 0.5) == pytest.approx(expected, abs=1e-6)


@given(poses)
def test_a_grid_keeps_its_content_when_grown_and_moved(pose):
    solid = np.zeros((30, 40), dtype=bool)
    solid[10:16, 20:26] = True
    grid = Grid.from_masks(~solid, solid, 0.05).covering([pose[:2]], margin=1)
    assert grid.sample(grid.evidence, [(1.15, 0.65), (0.3, 0.3), pose.ahead(900)]).tolist() == [
        1,
        -1,
        0,
    ]
    moved = grid.cropped().moved(pose, 0.05)
    assert moved.sample(moved.evidence, pose.apply([(1.15, 0.65), (0.3, 0.3)])).tolist() == [1, -1]


def test_sight_does_not_slip_through_a_diagonal_wall():
    solid = np.eye(40, dtype=bool)
    grid = Grid.from_masks(~solid, solid, 0.05)
    ends = np.column_stack([np.linspace(0.9, 1.9, 200), np.full(200, 0.2)])
    assert not in_sight(grid, solid, (0.2, 1.5), ends).any()
    assert in_sight(grid, solid, (1.9, 1.0), ends).all()


@given(seeds)
def test_point_searches_equal_brute_force(seed):
    first, second = np.random.default_rng(seed).uniform(-1, 1, (2, 300, 4)) * (1, 1, 1, 7)
    gaps = cdist(first[:, :2], second[:, :2])
    assert (covered(first, second, 0.05) == (gaps.min(axis=1) <= 0.05)).all()
    index, distances, _ = nearest(first, second, np.array([100, 300]))
    assert (index[:, 1] == 100 + gaps[:, 100:].argmin(axis=1)).all()
    assert distances[:, 0] == pytest.approx(gaps[:, :100].min(axis=1), abs=1e-6)
    keys = np.floor(first / (POINT_SPACING, POINT_SPACING, np.inf, math.pi / 2)) % (999, 999, 1, 4)
    assert (
        thin_points(first) == first[np.sort(np.unique(keys, axis=0, return_index=True)[1])]
    ).all()


def test_fast_marching_measures_straight_lines():
    total = march(np.ones((201, 201)), np.array([[100, 100]]))
    true = np.hypot(*(np.indices(total.shape) - 100))
    assert np.abs(total / np.maximum(true, 1) - 1)[true > 30].max() < 0.015


@given(seeds)
def test_graph_planners_equal_networkx(seed):
    rng = np.random.default_rng(seed)
    cost = np.where(rng.random((12, 14)) < 0.15, np.inf, rng.integers(1, 4, (12, 14)))
    cost[0, 0] = cost[-1, -1] = 1
    graph = nx.empty_graph([(0, 0), (11, 13)])
    for a in np.ndindex(cost.shape):
        for b in [(a[0] + i, a[1] + j) for i, j in ((0, 1), (1, 0), (1, 1), (1, -1))]:
            inside = b[0] < 12 and 0 <= b[1] < 14
            if inside and np.isfinite([cost[a], cost[b], cost[a[0], b[1]], cost[b[0], a[1]]]).all():
                graph.add_edge(a, b, weight=math.dist(a, b) * (cost[a] + cost[b]) / 2)
    for planner in ("astar", "dijkstra"):
        if not nx.has_path(graph, (0, 0), (11, 13)):
            with pytest.raises(NavigationError):
                plan(cost, (0, 0), [(11, 13)], planner)
            continue
        found = plan(cost, (0, 0), [(11, 13)], planner)
        assert found.cost == pytest.approx(nx.dijkstra_path_length(graph, (0, 0), (11, 13)))
        assert nx.path_weight(graph, list(map(tuple, found.path)), "weight") == pytest.approx(
            found.cost
        )


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize(
    ("start", "goals", "failure"),
    [
        ((1, 1), [], Failure.NO_GOAL),
        ((1, 5), [(1, 1)], Failure.START_BLOCKED),
        ((-1, 0), [(1, 1)], Failure.START_BLOCKED),
        ((1, 1), [(2, 5), (99, 99)], Failure.GOAL_BLOCKED),
        ((1, 1), [(1, 8)], Failure.UNREACHABLE),
    ],
)
def test_planners_name_their_failures(planner, start, goals, failure):
    cost = np.ones((6, 10))
    cost[:, 5] = np.inf
    with pytest.raises(NavigationError) as caught:
        plan(cost, start, goals, planner)
    assert caught.value.failure is failure


@pytest.mark.parametrize("planner", ["astar", "dijkstra"])
def test_published_path_lengths(shared, planner):
    for path in sorted((shared / "data/movingai").glob("*.map")):
        rows = path.read_text().splitlines()[4:]
        cost = np.where(np.array([list(row) for row in rows]) == ".", 1.0, np.inf)
        scenarios = np.loadtxt(f"{path}.scen", skiprows=1, usecols=(5, 4, 7, 6, 8))
        for *cells, length in scenarios[:: len(scenarios) // 3]:
            start, goal = np.reshape(cells, (2, 2)).astype(int)
            assert plan(cost, start, [goal], planner).cost == pytest.approx(length, abs=0.01)


def test_clearance_kept_up_to_date_equals_clearance_from_scratch():
    rng, clearances = np.random.default_rng(0), Clearances()
    occupied = rng.random((90, 120)) < 0.002
    for _ in range(40):
        row, column = rng.integers(occupied.shape)
        occupied[row : row + 4, column : column + 9] = rng.random() < 0.6
        grids = [Grid.from_masks(~occupied, occupied, 0.05) for _ in range(2)]
        assert np.array_equal(clearances.of(grids[0]).clearance, grids[1].clearance)


@pytest.mark.parametrize("degrees", [0, 17, 45, 100, 260])
def test_furniture_seen_from_one_corner_gets_a_box_along_its_sides(degrees):
    pose, corners = Pose(3, -1, math.radians(degrees)), [(0, 0), (2, 0), (2, 0.9), (0, 0.9)]
    # The corner itself is rounded off, which makes the box along the diagonal the least in area.
    seen = np.vstack([np.linspace((0.1, 0), (2, 0), 20), np.linspace((0, 0.1), (0, 0.9), 9)])
    gaps = cdist(pose.apply(corners), oriented_box(pose.apply(seen)))
    assert gaps.min(axis=1).max() < 0.01
