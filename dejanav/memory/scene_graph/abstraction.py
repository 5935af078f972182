"""Deriving the scene graph from a map: rooms, doors, objects, and the places among them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from dejanav.core.geometry.poses import Box
from dejanav.core.grid.occupancy import Grid
from dejanav.core.grid.pages import release_free_memory
from dejanav.core.grid.ray_casting import in_sight
from dejanav.core.types.arrays import Floats, Ints, Mask, kernel
from dejanav.core.types.objects import around
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.descriptors import DIMENSIONS, RANGE, describe
from dejanav.memory.scene_graph.edits import correct_room
from dejanav.memory.scene_graph.model import AbstractModel, Departure, passage_node
from dejanav.memory.scene_graph.rooms import room_graph
from dejanav.memory.scene_graph.segmentation import segment
from dejanav.memory.update.merging import thinned

#: A model has at most one place per square of this side, however often it is visited.
PLACE_SPACING = 1.0
#: A square has one if a robot fits on this many m² of its floor, this many meters from obstacles.
PLACE_AREA, PLACE_CLEARANCE = 0.05, 0.25
#: Places and doors are connected if they are within the first of these meters, by a straight line
#: that keeps the second from obstacles.
LINK_LENGTH, LINK_CLEARANCE = 1.9, 0.1
#: An object is related to those of this many nearest places, in its room, that it is visible from.
VIEWPOINTS = 6
#: A model keeps this many former places of each category.
HISTORY = 20
#: A passage is in the room that comes within this many meters of its entry.
LANDING = 1.0


def abstract(world: World, history: Iterable[Departure] = ()) -> AbstractModel:
    """Derive rooms, doors, places and their relations from a map."""
    kept = defaultdict(list)
    for departure in sorted(history, key=lambda departure: departure.missed):
        kept[departure.category].append(departure)
    recent = tuple(departure for past in kept.values() for departure in past[-HISTORY:])
    model = floor_plan(world)
    places = dict(model.nodes("place"))
    names, spots = list(places), np.reshape([(p["x"], p["y"]) for p in places.values()], (-1, 2))
    for place, vector in zip(places.values(), descriptors_at(world, spots), strict=True):
        place["descriptor"] = vector
    objects, rooms = list(dict(model.nodes("object"))), {n: model.room_of(n) for n in model.graph}
    for item, place in _viewpoints(world, spots).tolist():
        if rooms[objects[item]] in (None, rooms[names[place]]):
            model.graph.add_edge(objects[item], names[place], "visible_from")
    return replace(model, history=recent, snapshots=thinned(world.snapshots))


def floor_plan(world: World) -> AbstractModel:
    """The scene graph of a map with its annotations, less what only place recognition needs."""
    spots, rooms = lay_places(world.grid), segment(world.grid)
    graph = room_graph(world, rooms)
    if world.grid.is_large:
        release_free_memory()
    model = AbstractModel(world.grid, graph, zones=world.zones, waypoints=world.waypoints)
    doors = {name: (door["x"], door["y"]) for name, door in model.nodes("door")}
    places = [f"place/{number}" for number in range(len(spots))]
    for name, (x, y), room in zip(places, spots.tolist(), rooms.rooms_at(spots), strict=True):
        graph.add_node(name, kind="place", x=x, y=y)
        if room:
            graph.add_edge(name, f"room/{room}", "in")
    del rooms  # It is as large as the map.
    names = [*doors, *places]
    for a, b in _links(world.grid, np.vstack([*doors.values(), spots])).tolist():
        graph.add_edge(names[a], names[b], "connected")
    for number, passage in enumerate(world.passages):
        graph.add_node(name := f"passage/{number}", **(node := passage_node(passage)))
        if landing := model.room_at(node["x"], node["y"], LANDING):
            graph.add_edge(name, landing, "in")
    for correction in world.room_corrections:
        if inside := model.room_at(correction.x, correction.y):
            correct_room(model, inside, correction)
    return model


def _links(grid: Grid, spots: Floats) -> Ints:
    """The pairs of neighboring spots that have open floor between them."""
    pairs = cKDTree(spots).query_pairs(LINK_LENGTH, output_type="ndarray")
    pairs, clear = pairs[np.lexsort(pairs.T)], np.zeros(len(pairs), dtype=bool)
    for box, tile in grid.tiles(margin=LINK_LENGTH):
        own = _within(spots, box)[pairs[:, 0]]
        clear[own] = in_sight(tile, tile.clearance < LINK_CLEARANCE, *spots[pairs[own].T])
    return np.asarray(pairs[clear])


def lay_places(grid: Grid) -> Floats:
    """In each square with open floor, the open cell nearest its middle."""
    spots = [(box, _places_in(tile)) for box, tile in grid.tiles(margin=0)]
    return np.vstack([np.empty((0, 2)), *(some[_within(some, box)] for box, some in spots)])


def _within(spots: Floats, box: Box) -> Mask:
    return np.asarray(((spots >= box[:2]) & (spots < box[2:])).all(axis=1))


def _places_in(grid: Grid) -> Floats:
    first = np.floor(np.array(grid.origin) / PLACE_SPACING)
    columns, rows = np.ceil(grid.corners[2] / PLACE_SPACING - first).astype(int) + 1
    squares, open_ = np.zeros((rows, columns, 4)), grid.free & (grid.clearance >= PLACE_CLEARANCE)
    x, y = np.array(grid.origin) / PLACE_SPACING - first
    _middles(open_, x, y, grid.resolution / PLACE_SPACING, squares)
    return grid.points(squares[squares[..., 0] * grid.resolution**2 >= PLACE_AREA][:, 2:])


@kernel
def _middles(open_: Mask, x: float, y: float, size: float, squares: Floats) -> None:
    # For each square: its open cells' count, and the nearness, row and column of the middlemost.
    for row in range(len(open_)):
        for column in range(open_.shape[1]):
            if open_[row, column]:
                u, v = x + (column + 0.5) * size, y + (row + 0.5) * size
                i, j = int(v), int(u)
                nearness = 1 - (u - j - 0.5) ** 2 - (v - i - 0.5) ** 2
                squares[i, j, 0] += 1
                if nearness > squares[i, j, 1] + 1e-9:
                    squares[i, j, 1], squares[i, j, 2], squares[i, j, 3] = nearness, row, column


def descriptors_at(world: World, spots: Floats) -> Floats:
    """The descriptor of the surroundings of each spot."""
    vectors = np.empty((len(spots), DIMENSIONS), dtype=np.float32)
    for box, tile in world.grid.tiles(margin=RANGE + 0.5):
        if (own := _within(spots, box)).any():
            part = World(grid=tile, objects=tuple(around(world.objects, box, RANGE)))
            vectors[own] = describe(part, spots[own])
    return vectors


def _viewpoints(world: World, spots: Floats) -> Ints:
    """Pairs of an object and one of its nearest spots that has no wall before its near side."""
    grid, bounds = world.grid, np.reshape([item.box for item in world.objects], (-1, 2, 2))
    centers, radii = bounds.mean(axis=1), np.hypot(*np.ptp(bounds, axis=1).T) / 2 + grid.resolution
    gaps, nearest = cKDTree(spots).query(centers, VIEWPOINTS, distance_upper_bound=RANGE)
    items, places = np.isfinite(gaps).nonzero()[0], nearest[np.isfinite(gaps)]
    pairs = np.column_stack([items, places])
    if not len(pairs):  # A large map without objects is spared its mask of walls.
        return pairs
    return pairs[in_sight(grid, grid.walls, spots[places], centers[items], radii[items])]
