"""Maps as the page draws them."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from dejanav.core.geometry.boxes import oriented_box
from dejanav.core.geometry.poses import Box, Pose
from dejanav.core.types.annotations import Waypoint, Zone
from dejanav.core.types.arrays import Record
from dejanav.core.types.objects import Instance
from dejanav.core.types.world import World
from dejanav.memory.scene_graph.building import Building
from dejanav.memory.scene_graph.model import AbstractModel
from dejanav.viz.pictures import data_uri, grid_image, png

#: The extent of a map is found from cells this many meters apart.
BOX_STEP = 0.25

Points = list[tuple[float, float]]


class Room(Record):
    """A room, and a point inside it."""

    node: str
    type: str | None
    label: str | None
    point: tuple[float, float]
    outline: Points


class Thing(Record):
    """An object. Its `node` is a lasting name only in a stored building."""

    node: str
    category: str
    label: str | None
    outline: Points = Field(description="The rectangle of least perimeter around it")


class Way(Record):
    """Stairs, a lift, or a spot where the robot was carried. The path begins on this storey."""

    node: str | None = Field(description="Its lasting name, in a stored building")
    kind: str
    rise: float = Field(description="In meters; negative if it leads down")
    path: Points


class FloorPlan(Record):
    """A map, in meters."""

    image: str = Field(description="The grid as a PNG data URL, with y up")
    center: Pose = Field(description="The pose of the image's center")
    size: tuple[float, float] = Field(description="The image's width and height")
    box: Box = Field(description="Left, bottom, right and top of all that is known")
    objects: list[Thing]
    zones: tuple[Zone, ...]
    waypoints: tuple[Waypoint, ...]
    transient: Points = Field(description="Obstacles that were not there a while ago")
    rooms: list[Room] = Field([], description="Those of a stored building; see /api/rooms")
    passages: list[Way] = Field(description="The stairs and lifts")
    storey: int = Field(0, description="Of a stored building: its number, from 0 for the lowest")
    storeys: int = Field(1, description="Of a stored building: how many it has")


def floor_plan(world: World, origin: Pose, rooms: Sequence[Room] = ()) -> FloorPlan:
    """A map whose frame lies at `origin`. Its grid is not resampled: the page turns the image."""
    grid, marks = world.static.grid, world.annotations_moved(origin.compose)
    low, high = grid.corners[::2]
    step = math.ceil(BOX_STEP / grid.resolution)
    known = grid.points(np.argwhere(grid.evidence[::step, ::step]) * step)
    known = origin.apply(known if len(known) else grid.corners)
    return FloorPlan(
        image=data_uri(png(grid_image(grid)), "png"),
        center=origin.compose(Pose(*(low + high) / 2)),
        size=(high - low).tolist(),
        box=(*known.min(axis=0) - BOX_STEP, *known.max(axis=0) + BOX_STEP),
        objects=[_thing(item, origin) for item in world.believed],
        zones=marks.zones,
        waypoints=marks.waypoints,
        transient=rounded(origin.apply(world.transient)),
        rooms=list(rooms),
        passages=[
            Way(node=None, kind=way.kind, rise=way.rise, path=rounded(origin.apply(way.path)))
            for way in world.passages
        ],
    )


def stored_plan(building: Building, storey: int | None) -> FloorPlan:
    """A storey, by default the one that was met first, with all its parts."""
    number = building.first.number if storey is None else storey
    models, grid = [part.model for part in building.parts(number)], building.grid(number)
    worlds = [model.world for model in models]
    world = reduce(World.with_annotations_of, worlds, World(grid=grid))
    world = world.replace(objects=tuple(item for part in worlds for item in part.objects))
    plan = floor_plan(world, Pose(), [room for model in models for room in rooms_of(model, Pose())])
    passages = [
        Way(node=name, kind=node["type"], rise=node["rise"], path=rounded(node["path"]))
        for model in models
        for name, node in model.nodes("passage")
    ]
    facts = {"passages": passages, "storey": number, "storeys": building.levels}
    return plan.model_copy(update=facts)


def rooms_of(model: AbstractModel, origin: Pose) -> list[Room]:
    """The largest first, since a corridor's outline may surround other rooms."""
    return [
        Room(
            node=name,
            type=room.get("type"),
            label=room.get("label"),
            point=origin.apply((room["x"], room["y"])).tolist(),
            outline=rounded(origin.apply(room["outline"])),
        )
        for name, room in sorted(model.nodes("room"), key=lambda named: -named[1]["area"])
    ]


def rounded(points: ArrayLike) -> Points:
    """Points to the centimeter, which halves their JSON."""
    return [(x, y) for x, y in np.reshape(points, (-1, 2)).round(2).tolist()]


def _thing(item: Instance, origin: Pose) -> Thing:
    outline = rounded(origin.apply(oriented_box(item.points[:, :2])))
    return Thing(
        node=f"object/{item.id}", category=item.category, label=item.label, outline=outline
    )
