"""Between abstract models and the rows that hold them. Nothing is pickled."""

import json
import sqlite3
import zlib

import networkx as nx
import numpy as np
from numpy.typing import DTypeLike, NDArray

from dejanav.core.grid import Grid
from dejanav.core.objects import Instance
from dejanav.core.world import World
from dejanav.memory.descriptors import DIMENSIONS
from dejanav.memory.model import AbstractModel, object_node

MAX_CELLS = 2**28
DESCRIPTOR = np.dtype("<f2")


def write_model(database: sqlite3.Connection, model: AbstractModel, number: int | None) -> int:
    """Store a model, in place of the one with this id if one is given; return its id."""
    grid = model.grid
    (number,) = database.execute(
        """INSERT INTO models VALUES (?, 1, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
        revision = revision + 1, resolution = excluded.resolution, x = excluded.x, y = excluded.y,
        rows = excluded.rows, columns = excluded.columns, evidence = excluded.evidence,
        height = excluded.height RETURNING id""",
        (
            *(number, grid.resolution, *grid.origin, *grid.shape),
            *(zlib.compress(layer.tobytes()) for layer in (grid.evidence, grid.height)),
        ),
    ).fetchone()
    for table in ("rooms", "places", "objects", "relations"):
        database.execute(f"DELETE FROM {table} WHERE model = ?", (number,))
    database.executemany(
        "INSERT INTO rooms VALUES (?, ?, ?, ?, ?)",
        [(number, name, room["x"], room["y"], room["area"]) for name, room in model.nodes("room")],
    )
    database.executemany(
        "INSERT INTO places VALUES (?, ?, ?, ?, ?)",
        [
            (number, name, place["x"], place["y"], place["descriptor"].astype(DESCRIPTOR).tobytes())
            for name, place in model.nodes("place")
        ],
    )
    database.executemany(
        "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (
                *(number, item.id, item.category, json.dumps(dict(item.evidence))),
                *(item.belief, item.last_seen, item.points.astype("<f4").tobytes()),
            )
            for item in (node["instance"] for _, node in model.nodes("object"))
        ],
    )
    database.executemany(
        "INSERT INTO relations VALUES (?, ?, ?, ?)",
        [(number, *edge) for edge in model.graph.edges(keys=True)],
    )
    return int(number)


def read_world(database: sqlite3.Connection, number: int) -> World:
    """A stored model's grid and objects; `KeyError` if there is no such model."""
    row = database.execute(
        "SELECT resolution, x, y, rows, columns, evidence, height FROM models WHERE id = ?",
        (number,),
    ).fetchone()
    if row is None:
        raise KeyError(number)
    resolution, x, y, rows, columns, evidence, height = row
    grid = Grid(
        evidence=_layer(evidence, np.int8, rows, columns),
        height=_layer(height, np.uint8, rows, columns),
        origin=(x, y),
        resolution=resolution,
    )
    objects = [
        Instance(
            id=item,
            evidence=json.loads(scores),
            belief=belief,
            last_seen=last_seen,
            points=np.frombuffer(points, "<f4").reshape(-1, 4).astype(np.float64),
        )
        for item, scores, belief, last_seen, points in database.execute(
            """SELECT number, evidence, belief, last_seen, points FROM objects
            WHERE model = ? ORDER BY number""",
            (number,),
        )
    ]
    return World(grid=grid, objects=tuple(objects))


def read_model(database: sqlite3.Connection, number: int) -> AbstractModel:
    """A stored model with its scene graph."""
    world, graph = read_world(database, number), nx.MultiDiGraph()
    for item in world.objects:
        graph.add_node(f"object/{item.id}", **object_node(item))
    for name, x, y, area in database.execute(
        "SELECT name, x, y, area FROM rooms WHERE model = ?", (number,)
    ):
        graph.add_node(name, kind="room", x=x, y=y, area=area)
    for name, x, y, blob in database.execute(
        "SELECT name, x, y, descriptor FROM places WHERE model = ? ORDER BY rowid", (number,)
    ):
        descriptor = np.frombuffer(blob, DESCRIPTOR).reshape(DIMENSIONS).astype(np.float32)
        graph.add_node(name, kind="place", x=x, y=y, descriptor=descriptor)
    for source, target, kind in database.execute(
        "SELECT source, target, kind FROM relations WHERE model = ?", (number,)
    ):
        if source not in graph or target not in graph:
            raise ValueError(f"the relation of {source} to {target} lacks one of them")
        graph.add_edge(source, target, kind)
    return AbstractModel(world.grid, graph)


def _layer(blob: bytes, dtype: DTypeLike, rows: int, columns: int) -> NDArray[np.generic]:
    if not 0 < rows * columns <= MAX_CELLS:
        raise ValueError(f"a grid of {rows} by {columns} cells")
    unpacker = zlib.decompressobj()
    data = unpacker.decompress(blob, rows * columns + 1)
    if not unpacker.eof:
        raise ValueError("a grid layer of the wrong size")
    return np.frombuffer(data, dtype).reshape(rows, columns).copy()
