"""Rooms, doors and objects as a graph: the part of a scene graph that needs no places."""

import math
from collections import defaultdict
from collections.abc import Sequence

import networkx as nx
import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from dejanav.core.grid.distance_transform import PackedDistances
from dejanav.core.grid.ray_casting import in_sight
from dejanav.core.planning.fast_marching import march
from dejanav.core.types.arrays import Mask
from dejanav.core.types.objects import PLAUSIBLE, Instance
from dejanav.core.types.vocabulary import ROOM_SIGNS
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.descriptors import in_front
from dejanav.memory.scene_graph.model import object_node
from dejanav.memory.scene_graph.room_types import infer_type
from dejanav.memory.scene_graph.segmentation import FLOOR, Segmentation

#: An object's room is looked up this many meters in front of it, and so clear of a wall behind it.
STANDOFF = 0.25
#: A room's point keeps this many meters from all obstacles if it can, so that a robot fits there.
OPEN_FLOOR = 0.6
#: The least square meters that a part of an open plan has, by type, as in a small flat.
MIN_PARTS = {"bathroom": 3.0, "bedroom": 7.0, "kitchen": 5.0, "living_room": 11.0}
#: An object is on another if its bottom is within the first of these meters of the other's top,
#: and they come within the second from above.
ON_HEIGHT, ON_GAP = 0.15, 0.2
#: Objects get a "near" edge if they come within the first of these meters, and their centers
#: within the second.
NEAR_GAP, NEAR_CENTERS = 0.6, 2.5

#: The furniture that claims a part of an open plan. A desk does not, as it stands in any room.
_CLAIMS = {name: kind for kind in MIN_PARTS for name in ROOM_SIGNS[kind]}


def room_graph(world: World, rooms: Segmentation) -> nx.MultiDiGraph:
    """The nodes of a map's objects, rooms and doors. It divides the open plans in `rooms`."""
    graph, size = nx.MultiDiGraph(), rooms.grid.resolution
    graph.add_nodes_from((f"object/{item.id}", object_node(item)) for item in world.objects)
    contents = _contents(world.objects, rooms)
    if _divide_open_plans(rooms, contents):
        contents = _contents(world.objects, rooms)
    near = math.ceil(OPEN_FLOOR / size)
    for number, window in enumerate(ndimage.find_objects(rooms.labels), 1):
        name, cells = f"room/{number}", np.argwhere(rooms.labels[window] == number)
        # The room's point is the cell nearest its middle, among those with the most open floor.
        offsets = np.hypot(*(axis - axis.sum() / len(axis) for axis in cells.T))
        around = tuple(slice(max(side.start - near, 0), side.stop + near) for side in window)
        clearances = PackedDistances.of(rooms.kinds[around] != FLOOR, size, OPEN_FLOOR)
        open_ = clearances[rooms.labels[around] == number]
        cells += [side.start for side in window]
        middle = cells[np.where(open_ == open_.max(), offsets, np.inf).argmin()]
        x, y = rooms.grid.points(middle).tolist()
        # In a strip, the mean distance to the walls is a quarter of its width.
        width = 4 * float(rooms.depths[tuple(cells.T)].mean())
        extent = {"area": len(cells) * size**2, "width": width}
        graph.add_node(name, kind="room", x=x, y=y, outline=rooms.outline(number, window), **extent)
        graph.add_edges_from((f"object/{item.id}", name, "in", {}) for item in contents[number])
    for number, (sides, x, y, yaw, width) in enumerate(rooms.doorways(), 1):
        name, (first, second) = f"door/{number}", (f"room/{side}" for side in sides)
        graph.add_node(name, kind="door", x=x, y=y, yaw=yaw, width=width)
        graph.add_edges_from([(name, first, "joins", {}), (name, second, "joins", {})])
        graph.add_edge(first, second, "connected")
    for number in range(1, int(rooms.labels.max()) + 1):
        infer_type(graph, f"room/{number}")
    _relate_objects(graph, world)
    return graph


def _contents(objects: Sequence[Instance], rooms: Segmentation) -> defaultdict[int, list[Instance]]:
    """By room: the objects that have most of their front in it."""
    contents = defaultdict(list)
    if objects:
        fronts = in_front(np.concatenate([item.points for item in objects]), STANDOFF)
        ends = np.cumsum([len(item.points) for item in objects])[:-1]
        for item, votes in zip(objects, np.split(rooms.rooms_at(fronts), ends), strict=True):
            contents[int(np.bincount(votes, votes > 0).argmax())].append(item)
    return contents


def _divide_open_plans(rooms: Segmentation, contents: dict[int, list[Instance]]) -> bool:
    """Where one space has the furniture of several room types, each gets the floor nearest to it.

    Returns whether any was divided.
    """
    windows, size = ndimage.find_objects(rooms.labels), rooms.grid.resolution
    last = len(windows)
    for number, window in enumerate(windows, 1):
        claims = defaultdict(list)
        for item in contents[number]:
            if item.category in _CLAIMS and item.belief * item.shares[item.category] >= PLAUSIBLE:
                claims[_CLAIMS[item.category]].append(in_front(item.points, STANDOFF))
        # A sofa beside a bed is the bedroom's own.
        if len(claims) < 2 or claims.keys() == {"bedroom", "living_room"}:
            continue
        own, corner = rooms.labels[window] == number, [side.start for side in window]
        seeds = [rooms.grid.cells(np.vstack(fronts)) - corner for fronts in claims.values()]
        nearest = np.argmin([march(np.where(own, 1.0, np.inf), cells) for cells in seeds], axis=0)
        parts = {kind: _largest(own & (nearest == k)) for k, kind in enumerate(claims)}
        large = [part for kind, part in parts.items() if part.sum() * size**2 >= MIN_PARTS[kind]]
        for part in sorted(large, key=np.count_nonzero)[:-1]:
            last += 1
            rooms.labels[window][part] = last
    return last > len(windows)


def _largest(cells: Mask) -> Mask:
    pieces = ndimage.label(cells)[0]
    return np.asarray(cells & (pieces == np.bincount(pieces.ravel(), cells.ravel()).argmax()))


def _relate_objects(graph: nx.MultiDiGraph, world: World) -> None:
    if not (objects := world.objects):
        return
    names, bounds = [f"object/{o.id}" for o in objects], np.array([o.bounds for o in objects])
    centers = bounds.mean(axis=1)[:, :2]
    pairs = cKDTree(centers).query_pairs(NEAR_CENTERS, output_type="ndarray")
    first, second = bounds[pairs[:, 0], :, :2], bounds[pairs[:, 1], :, :2]
    apart = np.maximum(first[:, 0] - second[:, 1], second[:, 0] - first[:, 1]).max(axis=1)
    pairs = pairs[apart <= NEAR_GAP]
    pairs = pairs[np.lexsort(pairs.T)]
    starts, ends = centers[pairs.T]
    clear = in_sight(world.grid, world.grid.walls, starts, ends, short=NEAR_GAP / 2)
    bottoms, tops = bounds[..., 2].T.tolist()
    for (a, b), visible in zip(pairs.tolist(), clear.tolist(), strict=True):
        low, high = (a, b) if bottoms[a] <= bottoms[b] else (b, a)
        if abs(bottoms[high] - tops[low]) < ON_HEIGHT and objects[a].touches(objects[b], ON_GAP):
            graph.add_edge(names[high], names[low], "on")
        elif visible and objects[a].touches(objects[b], NEAR_GAP):
            graph.add_edge(names[a], names[b], "near")
