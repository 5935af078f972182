"""The shortcuts that keep a step short in a large building give what the long way gives."""

from unittest import mock

import numpy as np

from dejanav import Grid, Instance, Observation, Pose, Situation, World, around, cast
from dejanav.core.grid.ray_casting import open_corridors
from dejanav.memory.update import merging
from dejanav.plugins.policy.approach import MAX_AIMS, Approach
from dejanav.plugins.policy.candidates import Candidates
from dejanav.plugins.policy.options import PolicyOptions


def random_grid(rng, side, origin=(0.0, 0.0)):
    kinds = rng.random((side, side))
    return Grid.from_masks(kinds > 0.3, kinds < 0.01, 0.05, origin)


def chair(number, x, y):
    points = np.array([[x, y, 0.4, 0.0], [x, y + 0.3, 0.4, 0.0]])
    return Instance(id=number, evidence={"chair": 1.0}, belief=0.9, points=points, last_seen=0)


@mock.patch.object(merging, "LARGE_OVERLAY", 0)
def test_an_overlay_that_is_updated_in_place_equals_a_new_one():
    rng = np.random.default_rng(0)
    older = random_grid(rng, 100)
    overlay = merging.Overlay(World(grid=older))
    for origin in ((1, 1), (1, 1), (3, 0.5), (4.5, 4.5), (0, 2)):  # The fourth makes it grow.
        newer = random_grid(rng, 30, origin)
        grid, expected = overlay.under(World(grid=newer)).grid, newer.over(overlay.grid)
        for layer in ("evidence", "height", "clearance"):
            assert np.array_equal(getattr(grid, layer), getattr(expected, layer))


def test_an_overlay_finds_the_objects_around_a_box():
    spots = np.random.default_rng(0).uniform(0, 10, (200, 2))
    objects = tuple(chair(k, x, y) for k, (x, y) in enumerate(spots))
    overlay = merging.Overlay(World(grid=Grid.unknown(0.05), objects=objects))
    found = [item.id for item in overlay.around((2, 3, 4, 7), 0.5)]
    assert found == [item.id for item in around(objects, (2, 3, 4, 7), 0.5)] != []


def test_a_corridor_is_open_if_all_its_rays_get_through():
    rng = np.random.default_rng(0)
    grid, offsets = random_grid(rng, 80), np.array([-0.2, 0, 0.1])
    starts, (angles, radii) = rng.uniform(0, 4, (300, 2)), rng.uniform(0, (7, 1.5), (300, 2)).T
    left = np.column_stack([-np.sin(angles), np.cos(angles)])[:, None] * offsets[:, None]
    lengths = np.sqrt((radii[:, None] ** 2 - offsets**2).clip(min=0))
    reached, _ = cast(grid, grid.walls, starts[:, None] + left, angles[:, None], lengths)
    expected = np.isclose(reached, lengths).all(axis=1)
    found = open_corridors(grid, grid.walls, starts, angles.copy(), radii.copy(), offsets)
    assert np.array_equal(found, expected)
    assert 0.2 < found.mean() < 0.8


def test_of_very_many_objects_the_nearest_are_approached_and_kept_to():
    aims = [chair(k, 3.0 * k, 0) for k in range(2 * MAX_AIMS)]
    approach, world = Approach(), World(grid=Grid.unknown(0.05))

    def target_at(x):
        seen = Observation(time=0, odometry=Pose())
        situation = Situation(observation=seen, pose=Pose(x), world=world)
        return approach.update(situation, aims, lambda item: 0.5)

    first = target_at(1000)
    assert sorted(item.id for item in approach.aims) == list(range(MAX_AIMS, 2 * MAX_AIMS))
    assert target_at(0) is first


def test_far_objects_count_once_no_near_one_is_worth_a_visit():
    near, far = chair(1, 5, 0), chair(2, 60, 0)
    world = World(grid=Grid.unknown(0.5, margin=70), objects=(near, far))
    candidates = Candidates(lambda item: 1.0, PolicyOptions())
    assert [item.id for item in candidates.among(world, Pose(), 0)] == [1]
    candidates.defer([near], 0)
    assert [item.id for item in candidates.among(world, Pose(), 1)] == [1, 2]
