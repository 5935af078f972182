"""A large stored map follows its match near the robot, without being transformed whole."""

import numpy as np
import pytest
from scenes import plan, thing
from scipy import ndimage

from dejanav import Grid, Pose, Store, World
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.recalled_model import WINDOW, RecalledModel
from dejanav.memory.scene_graph.abstraction import abstract

FIRST, HERE = Warp(Pose(1, 2, 0.6)), Pose(2, -1)


@pytest.fixture
def view(tmp_path):
    grid = plan((70, 5), *(((x, 0), (x, 3)) for x in range(8, 70, 8)))
    hall = World(grid=grid, objects=(thing(1, "bed", 5, 2), thing(2, "oven", 66, 2)))
    with Store(tmp_path, writable=True) as store:
        yield store.view(store.save(abstract(hall)))


def recalled(view):
    return RecalledModel(1, view, view.world)


def test_a_slight_change_moves_what_is_near_and_keeps_the_rest(view):
    model, second = recalled(view), Warp(Pose(1.1, 2, 0.605))
    before = model.world(FIRST, 0.05, HERE)
    kept = before.grid.evidence.copy()
    patched = model.world(second, 0.05, HERE)
    exact = recalled(view).world(second, 0.05, HERE)

    spots = exact.grid.centers().reshape(-1, 2)
    near = np.abs(spots - HERE[:2]).max(axis=1) < WINDOW - 0.1
    old, new, right = (w.grid.sample(w.grid.evidence, spots) for w in (before, patched, exact))
    assert np.array_equal(new[near], right[near])
    assert not np.array_equal(new[near], old[near])
    far = np.abs(spots - HERE[:2]).max(axis=1) > WINDOW + 0.1
    assert np.array_equal(new[far], old[far])
    assert np.array_equal(before.grid.evidence, kept)
    bed, oven = patched.objects
    assert np.array_equal(bed.points, exact.objects[0].points)
    assert oven is before.objects[1]
    assert model.holds_at(HERE)
    assert not model.holds_at(HERE.compose(Pose(WINDOW)))


def test_a_large_change_moves_all_of_it(view):
    model, second = recalled(view), Warp(Pose(1.5, 2, 0.6))
    model.world(FIRST, 0.05, HERE)
    found, exact = (each.world(second, 0.05, HERE) for each in (model, recalled(view)))
    assert np.array_equal(found.grid.evidence, exact.grid.evidence)
    assert np.array_equal(found.objects[1].points, exact.objects[1].points)
    assert model.holds_at(HERE.compose(Pose(50)))


BENT = Warp(Pose(0.31, 0.12, 0.7), (-1, -1), np.random.default_rng(0).normal(0, 0.05, (5, 5, 2)))


def test_a_thin_diagonal_wall_stays_closed_when_its_map_is_bent():
    wall = np.eye(120, dtype=bool)
    bent = BENT.world(World(grid=Grid.from_masks(~wall, wall, 0.05)), 0.05).grid
    sides, _ = ndimage.label(bent.free)
    left, right = bent.sample(sides, BENT.apply(np.array([[1.0, 5], [5, 1]])))
    assert 0 != left != right != 0
