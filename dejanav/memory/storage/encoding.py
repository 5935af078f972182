"""A model as named parts of bytes: JSON and little-endian arrays. Nothing is pickled.

What a visit did not touch encodes to the same bytes, so it is neither written nor kept for undo.
"""

import hashlib
import itertools
import json
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import Grid
from dejanav.core.grid.pages import zeros
from dejanav.core.types.appearance import Embedding, Keypoints, Snapshot
from dejanav.core.types.arrays import Floats
from dejanav.core.types.objects import Instance
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.descriptors import DIMENSIONS
from dejanav.memory.scene_graph.model import (
    AbstractModel,
    Departure,
    number_of,
    object_node,
    passage_node,
    passage_of,
)

Parts = dict[str, bytes]

MAX_CELLS = 2**27
#: A layer is unpacked this many rows at a time, so that a large one is not held twice.
BAND = 512
#: What decoding raises for bytes that are not what was written.
UNREADABLE = (ValueError, TypeError, LookupError, zlib.error)


def encode_world(world: World) -> Parts:
    """A map's layers, objects, snapshots and passages."""
    parts = encode_grid(world.grid) | _encode_snapshots(world.snapshots)
    if world.passages:
        parts["passages"] = to_json(list(map(passage_node, world.passages)))
    return parts | {f"object/{item.id}": _encode_object(item) for item in world.objects}


def decode_objects(parts: Mapping[str, bytes]) -> tuple[Instance, ...]:
    """A map's objects, in the order of their ids."""
    numbers = sorted(number_of(name) for name in parts if name.startswith("object/"))
    return tuple(decode_object(number, parts[f"object/{number}"]) for number in numbers)


def decode_world(parts: Mapping[str, bytes], objects: tuple[Instance, ...] | None = None) -> World:
    """The inverse of `encode_world`. Give its `objects` if they are decoded already."""
    return World(
        grid=decode_grid(parts),
        objects=decode_objects(parts) if objects is None else objects,
        snapshots=_decode_snapshots(parts),
        passages=tuple(map(passage_of, json.loads(parts.get("passages", b"[]")))),
    )


def encode_model(model: AbstractModel) -> Parts:
    """An inferred model."""
    places = dict(model.nodes("place"))
    nodes = {
        name: node
        for name, node in model.graph.nodes(data=True)
        if node["kind"] not in ("object", "place")
    }
    graph = {"nodes": nodes, "edges": sorted(model.graph.edges(keys=True))}
    return encode_world(model.world) | {
        "graph": compress_graph(to_json(graph)),
        "history": to_json([astuple(departure) for departure in model.history]),
        "places": bundle(
            [number_of(name) for name in places],
            _array([(place["x"], place["y"]) for place in places.values()], "<f8", 2),
            _array([place["descriptor"] for place in places.values()], "<f2", DIMENSIONS),
        ),
    }


def decode_model(parts: Mapping[str, bytes]) -> AbstractModel:
    """The inverse of `encode_model`."""
    world, graph = decode_world(parts), nx.MultiDiGraph()
    graph.add_nodes_from((f"object/{item.id}", object_node(item)) for item in world.objects)
    stored = json.loads(zlib.decompress(parts["graph"]))
    for name, node in stored["nodes"].items():
        graph.add_node(name, **{key: _frozen(value) for key, value in node.items()})
    numbers, (spots, vectors) = unbundle(parts["places"])
    for number, (x, y), vector in zip(numbers, spots.tolist(), _floats(vectors), strict=True):
        graph.add_node(f"place/{number}", kind="place", x=x, y=y, descriptor=vector)
    for source, target, relation in stored["edges"]:
        graph.add_edge(source, target, relation)
    return AbstractModel(world.grid, graph, decode_history(parts["history"]), world.snapshots)


def compress_graph(text: bytes) -> bytes:
    """The part "graph" from its JSON."""
    return zlib.compress(text, 1)


def decode_history(data: bytes) -> tuple[Departure, ...]:
    """From the part "history"."""
    return tuple(Departure(*row) for row in _frozen(json.loads(data)))


def decode_places(data: bytes) -> tuple[Floats, Floats]:
    """The positions and the descriptors in the part "places"."""
    _, (spots, vectors) = unbundle(data)
    return spots, _floats(vectors)


def decode_views(data: bytes, space: str, dimensions: int) -> tuple[Floats, Floats]:
    """The positions and the embeddings of one space in the part "snapshots"."""
    found = [
        (pose[:2], vector)
        for (pose, own, _), vector in zip(*unbundle(data), strict=True)
        if (own, len(vector)) == (space, dimensions)
    ]
    return _array([x for x, _ in found], "f8", 2), _array([v for _, v in found], "f4", dimensions)


def decode_object(number: int, data: bytes) -> Instance:
    """From the part "object/NUMBER"."""
    (facts, space), (points, *vector) = unbundle(data)
    return Instance(
        **facts,
        id=number,
        points=points.astype(np.float64),
        embedding=space and Embedding(space=space, vector=_floats(vector[0])),
    )


def unpack_layer(blob: bytes, dtype: DTypeLike, rows: int, columns: int) -> NDArray[Any]:
    """A grid's layer from its zlib-compressed bytes."""
    if min(rows, columns) < 1 or rows * columns > MAX_CELLS:
        raise ValueError(f"a grid of {rows} by {columns} cells; the limit is {MAX_CELLS} in all")
    layer, unpacker = zeros(rows, columns, dtype), zlib.decompressobj()
    for band in np.split(layer, range(BAND, rows, BAND)):
        if len(data := unpacker.decompress(blob, band.nbytes)) != band.nbytes:
            raise ValueError("a grid layer of the wrong size")
        band[:] = np.frombuffer(data, dtype).reshape(band.shape)
        blob = unpacker.unconsumed_tail
    if unpacker.decompress(blob, 1) or not unpacker.eof:
        raise ValueError("a grid layer of the wrong size")
    return layer


def pack(parts: Mapping[str, bytes]) -> bytes:
    """Many parts as one compressed value."""
    sizes = {name: len(data) for name, data in parts.items()}
    return zlib.compress(b"".join([to_json(sizes), b"\n", *parts.values()]), 4)


def unpack(packed: bytes) -> Parts:
    """The inverse of `pack`."""
    header, _, data = zlib.decompress(packed).partition(b"\n")
    sizes = json.loads(header)
    spans = itertools.pairwise([0, *itertools.accumulate(sizes.values())])
    return {name: data[start:end] for name, (start, end) in zip(sizes, spans, strict=True)}


def bundle(header: object, *arrays: NDArray[Any]) -> bytes:
    """A line of JSON, with the arrays' types and shapes; and then their bytes."""
    layout = [(array.dtype.str, array.shape) for array in arrays]
    return b"".join([to_json([header, layout]), b"\n", *(array.tobytes() for array in arrays)])


def unbundle(data: bytes) -> tuple[Any, list[NDArray[Any]]]:
    """The inverse of `bundle`. The arrays are read-only."""
    start = data.index(b"\n") + 1
    (header, layout), arrays = json.loads(data[:start]), []
    for dtype, shape in layout:
        arrays.append(np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape))
        start += arrays[-1].nbytes
    return header, arrays


def to_json(value: object) -> bytes:
    """One line of JSON. It takes numpy's values too."""
    return _JSON.encode(value).encode()


def digest(data: bytes) -> int:
    """64 bits that stand for some bytes."""
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big", signed=True)


_JSON = json.JSONEncoder(separators=(",", ":"), default=lambda value: value.tolist())


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _array(rows: ArrayLike, dtype: DTypeLike, columns: int) -> NDArray[Any]:
    return np.asarray(rows, dtype).reshape(-1, columns)


def _floats(array: NDArray[Any]) -> NDArray[np.float32]:
    return array.astype(np.float32)


def encode_grid(grid: Grid) -> Parts:
    """Each of the grid's arrays is a layer."""
    parts = {}
    for name in Grid.model_fields:
        if isinstance(layer := getattr(grid, name), np.ndarray):
            packer = zlib.compressobj(strategy=zlib.Z_RLE)
            blob = packer.compress(np.ascontiguousarray(layer).data) + packer.flush()
            header = (grid.resolution, grid.origin, layer.dtype.str, layer.shape)
            parts[f"layer/{name}"] = bundle(header, np.frombuffer(blob, np.uint8))
    return parts


def decode_grid(parts: Mapping[str, bytes]) -> Grid:
    """The inverse of `encode_grid`."""
    fields: dict[str, object] = {}
    for name in Grid.model_fields:
        if data := parts.get(f"layer/{name}"):
            (resolution, origin, dtype, shape), (blob,) = unbundle(data)
            layer = unpack_layer(blob.tobytes(), dtype, *shape)
            fields |= {"resolution": resolution, "origin": origin, name: layer}
    return Grid.model_validate(fields)


def _encode_object(item: Instance) -> bytes:
    facts = item.model_dump(exclude={"id", "points", "embedding"}, exclude_defaults=True)
    points, look = item.points.astype("<f4"), item.embedding
    if look is None:
        return bundle((facts, None), points)
    return bundle((facts, look.space), points, look.vector.astype("<f2"))


def _encode_snapshots(snapshots: Sequence[Snapshot]) -> Parts:
    """Keypoints are large and never change, so each view's are a part, named by its content."""
    parts, header = {}, []
    for shot in snapshots:
        name = None
        if keys := shot.keypoints:
            data = bundle(None, keys.points.astype("<f2"), keys.descriptors)
            parts[name := f"keypoints/{digest(data) % 2**64:x}"] = data
        header.append((shot.pose, shot.embedding.space, name))
    vectors = [shot.embedding.vector.astype("<f2") for shot in snapshots]
    return parts | {"snapshots": bundle(header, *vectors)}


def _decode_snapshots(parts: Mapping[str, bytes]) -> tuple[Snapshot, ...]:
    def keypoints(name: str) -> Keypoints:
        _, (points, descriptors) = unbundle(parts[name])
        return Keypoints(points=_floats(points), descriptors=descriptors)

    return tuple(
        Snapshot(
            pose=Pose(*pose),
            embedding=Embedding(space=space, vector=_floats(vector)),
            keypoints=name and keypoints(name),
        )
        for (pose, space, name), vector in zip(*unbundle(parts["snapshots"]), strict=True)
    )
