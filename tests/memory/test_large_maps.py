"""What recognition works out around points only, each against the same for the whole map."""

import zlib

import numpy as np
import pytest
from helpers import Surveyor, flat, piece, random_grid, seeds
from hypothesis import given
from scipy import ndimage

from dejanav import Grid, Pose, World
from dejanav.core.grid import blocks
from dejanav.core.grid.movable import MOVABLE_SIZE, movable
from dejanav.core.grid.resampling import close_and_outline
from dejanav.memory.place_recognition.alignment import MatchMap
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.sparse_map import SparseMap
from dejanav.memory.place_recognition.verification import compare
from dejanav.memory.storage import encoding


@pytest.mark.parametrize("limit", [0.25, 0.5])
@given(seeds)
def test_clearance_at_points(limit, seed):
    grid = random_grid(seed)
    points = np.random.default_rng(seed).uniform(*grid.corners[::2] + [[-1], [1]], (2, 500, 2))
    found = grid.clearance_at(points, limit)
    assert "clearance" not in vars(grid)
    expected = grid.sample(grid.clearance.clip(max=limit), points, outside=np.inf)
    assert np.array_equal(found, expected)
    assert np.array_equal(grid.clearance_at(points, limit), expected)


@given(seeds)
def test_movable_obstacles(seed):
    grid, rng = random_grid(seed), np.random.default_rng(seed)
    grid.evidence[rng.random(grid.shape) < 0.05] = 4
    grid.evidence[rng.random(grid.shape) < 0.01] = Grid.MOVABLE
    marked, square = grid.evidence == Grid.MOVABLE, np.ones((3, 3))
    labels = ndimage.label(ndimage.binary_dilation(grid.occupied & ~marked, square), square)[0]
    sides = [max(s.stop - s.start - 2 for s in box) for box in ndimage.find_objects(labels)]
    expected = marked | (np.array([0, *sides]) * grid.resolution <= MOVABLE_SIZE)[labels]
    cells = rng.permutation(np.argwhere(grid.occupied))[::2]
    assert np.array_equal(movable(grid, cells), expected[tuple(cells.T)])


@pytest.mark.parametrize("backward", [False, True])
def test_a_bent_map_shows_what_the_warp_takes_to_each_cell(backward):
    old, shifts = random_grid(1), np.random.default_rng(0).normal(0, 0.1, (3, 4, 2))
    warp = Warp(Pose(0.3, -1.1, 0.7), (-2.0, -1.0), shifts, backward)
    new = warp.world(World(grid=old), 0.04).grid
    sources = warp.inverse().apply(new.centers())
    close_and_outline(old.evidence, old.height)
    assert np.array_equal(new.evidence, old.sample(old.evidence, sources))
    assert np.array_equal(new.height, old.sample(old.height, sources))
    assert new.known_area == pytest.approx(old.known_area, rel=0.15)


@pytest.mark.parametrize("pose", [Pose(), Pose(0.3, 0.2, 0.1), Pose(7, -1, 2), Pose(90, 0, 0)])
def test_a_sparse_map_compares_as_a_dense_one(monkeypatch, pose):
    monkeypatch.setattr(blocks, "BLOCK", 16)
    house = flat(piece("bed", 2, 3), piece("sofa", 5, 1), size=(24, 5))
    whole = Surveyor().look_around(house, (3, 1.5), (14, 2.5), (21, 2.5))
    live = MatchMap(Surveyor().look_around(flat(piece("bed", 2, 3), size=(24, 5)), (3, 1.5)))
    dense, sparse, warp = MatchMap(whole), SparseMap(whole), Warp(pose)
    assert compare(live, sparse, warp) == compare(live, dense, warp)
    assert compare(sparse, live, warp.inverse()) == compare(dense, live, warp.inverse())
    assert sparse.around(live, warp).grid.known_area < whole.grid.known_area
    assert np.array_equal(sparse.around(sparse, Warp(Pose())).grid.evidence, whole.grid.evidence)


@given(seeds)
def test_an_excerpt_has_the_clearance_of_the_whole(seed):
    grid, corners = random_grid(seed), np.random.default_rng(seed).uniform(-1.5, 2.5, (2, 2))
    part = grid.excerpt(tuple(np.sort(corners, axis=0).ravel()))
    whole = random_grid(seed).covering([[-2, -2], [3, 3]])
    assert np.array_equal(part.clearance, whole.sample(whole.clearance, part.centers()))


def test_a_layer_is_unpacked_in_bands(monkeypatch):
    monkeypatch.setattr(encoding, "BAND", 4)
    layer = random_grid(0).evidence
    blob = zlib.compress(layer.tobytes())
    assert np.array_equal(encoding.unpack_layer(blob, np.int8, 50, 60), layer)
    for data, rows in (blob, 48), (blob, 49), (blob, 51), (blob[:-3], 50):
        with pytest.raises(ValueError, match="wrong size"):
            encoding.unpack_layer(data, np.int8, rows, 60)
