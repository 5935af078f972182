import math
from unittest import mock

import numpy as np
import pytest
from helpers import flat, piece

from dejanav import Body, Laser, ObjectGoal, PointGoal, Pose, Vocabulary
from dejanav.sim import geodesics
from dejanav.sim.coverage import GAP, STEP, Coverage, FieldOfView
from dejanav.sim.free_space import FreeSpace
from dejanav.sim.render.laser import fan
from dejanav.sim.truth import SimTruth


@pytest.fixture
def floor():
    return FreeSpace(flat(piece("sofa", 4, 3), piece("bed", 7, 1)).scene(), Body())


@pytest.mark.parametrize(("span", "limit"), [(1.4, 5.0), (6.27, 2.0)])
def test_coverage_is_every_cell_that_a_ray_steps_on(floor, span, limit):
    rng, grid = np.random.default_rng(0), floor.grid
    coverage = Coverage(floor, lambda: floor.standable[None])
    expected = np.zeros(grid.shape, dtype=bool)
    gaps = math.ceil(span * limit / grid.resolution / GAP)
    meters = np.arange(0, limit, STEP * grid.resolution)
    for x, y, _ in rng.choice(floor.spots, 12) + rng.uniform(-0.02, 0.02, (12, 3)):
        pose = Pose(x, y, rng.uniform(-math.pi, math.pi))
        coverage.look(pose, 0.0, FieldOfView(Pose(), 0.3, span, limit))
        ranges = fan(floor.outline_at(0.3), pose, span / gaps, gaps + 1, limit)
        points = np.outer(np.exp(1j * np.linspace(0, span, gaps + 1)), meters)
        points = points[meters <= ranges[:, None]]
        expected[tuple(grid.cells(pose.apply(np.column_stack([points.real, points.imag]))).T)] = 1
        assert (coverage.seen[0] == expected).all()
        assert coverage.share == expected[floor.standable].mean()


def test_a_kept_distance_field_serves_only_the_same_goal(floor):
    start, goal = Pose(1, 1), ObjectGoal(category="berth")
    meanings = [{"bed": ["berth"]}, {"sofa": ["berth"]}, {"bed": ["berth"]}]
    bed, sofa, again = (
        SimTruth(floor, start, Vocabulary(m)).distance(goal, start) for m in meanings
    )
    assert sofa < bed == again
    assert len(floor.fields) == 2


@pytest.mark.parametrize("limit", ["KEPT_FIELDS", "KEPT_BYTES"])
def test_a_scene_keeps_only_its_latest_distance_fields(floor, monkeypatch, limit):
    monkeypatch.setattr(geodesics, limit, 2 if limit == "KEPT_FIELDS" else 2 * 8 * len(floor.spots))
    truth = SimTruth(floor, start := Pose(1, 1), Vocabulary())
    distances = [truth.distance(PointGoal(x=x, y=1), start) for x in (2, 3, 4, 2)]
    assert distances == pytest.approx([0.7, 1.7, 2.7, 0.7], abs=0.05)
    assert len(floor.fields) == 2


def test_a_laser_that_sees_all_around_is_cast_once_for_all_headings(floor):
    coverage, view = Coverage(floor, lambda: floor.standable[None]), FieldOfView.of(Laser())
    (x, y, _), (other_x, other_y, _) = floor.spots[[0, -1]]
    for pose in (Pose(x, y, 0), Pose(x, y, 1), Pose(other_x, other_y, 1)):
        coverage.look(pose, 0.0, view)
    with mock.patch("dejanav.sim.coverage.fan", wraps=fan) as cast:
        assert coverage.share > 0
    assert cast.call_count == 2
