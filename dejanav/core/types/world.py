"""What the agent believes about its surroundings, and where it means to go."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from dejanav.core.geometry.point_sets import closest, nearest
from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.frontiers import UNKNOWN_COST
from dejanav.core.grid.movable import bottleneck_obstacles, movable_obstacles
from dejanav.core.grid.occupancy import Grid
from dejanav.core.grid.ray_casting import in_sight
from dejanav.core.types.annotations import Carry, RoomCorrection, Waypoint, Zone
from dejanav.core.types.appearance import Snapshot
from dejanav.core.types.arrays import Floats, Mask, Record, shaped
from dejanav.core.types.objects import PLAUSIBLE, Instance
from dejanav.core.types.observation import Observation, Percept
from dejanav.core.types.storeys import Passage
from dejanav.core.types.vocabulary import ROOM_SIGNS

#: Gives the points of a coarse route from one point to another, if it knows of one.
Router = Callable[[Floats, Floats], Floats | None]

#: An object is evidence about the spots within the first of these meters, about a room. Its weight
#: falls by a factor of e over the second.
CONTEXT_RANGE, CONTEXT_DECAY = 4.0, 2.0
#: The weight of knowing nothing of a spot: that of one object 2.4 m away.
NEUTRAL_WEIGHT = 0.3
#: A tall object is a wall in the map, so sight of it ends this many meters short, three cells.
SHORT_OF_SURFACE = 0.15
#: Meters from its points at which a target is reached by default, one discrete step; and by which
#: the robot may shift while it turns on the spot.
TOLERANCE, TURN_TOLERANCE = 0.25, 0.5
#: A point to face is put this many meters away, so that the heading is the same from nearby.
FAR = 100.0

_ANNOTATIONS = ("zones", "waypoints", "room_corrections")


class World(Record):
    """One storey's occupancy and objects, in the map frame. `grid` has transient obstacles too."""

    grid: Grid
    transient: Annotated[Floats, shaped(np.float64, None, 2)] = Field(
        default_factory=lambda: np.empty((0, 2)),
        description="The centers of occupied cells that were free a while ago, as under a person",
    )
    objects: tuple[Instance, ...] = ()
    snapshots: tuple[Snapshot, ...] = ()
    miss_rate: float = Field(0.0, description="That of the detector that found the objects")
    perceived_at: float | None = Field(None, description="The time of this step's percept, if any")
    affinities: Mapping[str, float] = Field(
        default_factory=dict,
        description="By category and room type: the log of how much likelier it makes the goal",
    )
    former_places: Mapping[str, Sequence[tuple[float, float]]] = Field(
        default_factory=dict,
        description="By category: where such objects stood, once for each time that one left",
    )
    router: Router | None = Field(None, description="Plans over the remembered scene graph")
    zones: tuple[Zone, ...] = ()
    waypoints: tuple[Waypoint, ...] = ()
    room_corrections: tuple[RoomCorrection, ...] = ()
    storey: int = Field(0, description="From 0, in the order that this visit came to them")
    elevation: float = Field(0.0, description="Meters from the visit's first floor up to this one")
    passages: tuple[Passage, ...] = Field((), description="The stairs and lifts that leave it")

    @property
    def believed(self) -> tuple[Instance, ...]:
        """The objects that are more likely there than not."""
        return tuple(item for item in self.objects if item.belief >= PLAUSIBLE)

    @property
    def static(self) -> "World":
        """This map without its transient obstacles: what is matched against and stored."""
        if not len(self.transient):
            return self
        return self.replace(grid=self.grid.cleared(self.transient), transient=self.transient[:0])

    def archived(self) -> "World":
        """`static` as a copy that no later step changes, without the grid's unknown border."""
        grid = self.grid.cropped()
        grid.evidence[tuple(grid.cells(self.transient).T)] = -1
        return self.replace(grid=grid, transient=self.transient[:0])

    @property
    def structure(self) -> "World":
        """This map without anything that may move away: what alone can make a goal unreachable."""
        static = self.static
        grid = static.grid.cleared(movable_obstacles(static.grid))
        return static.replace(grid=grid.cleared(bottleneck_obstacles(grid)))

    @property
    def movable(self) -> Floats:
        """The centers of the occupied cells that `structure` lacks."""
        return self.grid.points(np.argwhere(self.grid.occupied & ~self.structure.grid.occupied))

    def replace(self, **changes: object) -> "World":
        """A copy with some fields changed."""
        return self.model_copy(update=changes)

    def annotations_moved(self, carry: Carry) -> "World":
        """This map with its zones, waypoints and room corrections taken to another frame."""
        return self.replace(
            **{name: tuple(mark.moved(carry) for mark in vars(self)[name]) for name in _ANNOTATIONS}
        )

    def with_annotations_of(self, other: "World") -> "World":
        """This map with the zones, waypoints and room corrections of another added."""
        return self.replace(**{name: vars(self)[name] + vars(other)[name] for name in _ANNOTATIONS})

    def promise(self, spots: Floats) -> Floats:
        """The semantic prior of each spot: the mean of `affinities` over the objects in sight."""
        objects = [item for item in self.believed if item.category in self.affinities]
        if not objects:
            return np.zeros(len(spots))
        points = np.concatenate([item.points for item in objects])
        index, gaps, _ = nearest(spots, points, np.cumsum([len(item.points) for item in objects]))
        seen = gaps < CONTEXT_RANGE
        starts, ends = spots[seen.nonzero()[0]], points[index[seen]]
        seen[seen] = in_sight(self.grid, self.grid.walls, starts, ends, short=SHORT_OF_SURFACE)
        values = []
        for item in objects:
            rooms = [room for room, signs in ROOM_SIGNS.items() if item.category in signs]
            values.append(np.mean([self.affinities.get(n, 0) for n in (item.category, *rooms)]))
        weights = seen * np.exp(-gaps / CONTEXT_DECAY)
        return np.asarray(weights @ values / (weights.sum(axis=1) + NEUTRAL_WEIGHT))

    def semantic(self, category: str) -> Mask:
        """One channel of the semantic map: the grid's cells that hold this category."""
        mask = np.zeros(self.grid.shape, dtype=bool)
        for instance in self.believed:
            if instance.category == category:
                cells = self.grid.cells(instance.points)
                mask[tuple(cells[((cells >= 0) & (cells < self.grid.shape)).all(axis=1)].T)] = True
        return mask


class Recollection(Record):
    """Memory's answer in one step."""

    world: World = Field(description="This episode's map, merged with all that is remembered")
    model: int | None = Field(None, description="The stored model that the robot is in")
    pose: Pose | None = Field(None, description="The robot's pose in that model's frame")
    vanished: frozenset[str] = Field(
        frozenset(), description="Categories that are no longer where they were remembered"
    )
    storeys: tuple[World, ...] = Field((), description="The building's other remembered storeys")
    storey: int | None = Field(None, description="This one's number there, from 0 for the lowest")


class Situation(Record):
    """All that the policy, exploration, navigation and end-to-end plugins get in one step."""

    observation: Observation
    pose: Pose
    world: World
    percept: Percept | None = None
    live: World | None = Field(
        None, description="This visit's map alone, if `world` has a remembered one merged in"
    )
    vanished: frozenset[str] = Field(frozenset(), description="As in `Recollection`")
    storeys: tuple[World, ...] = Field(
        (), description="The other storeys: as they are remembered, or else as they were left"
    )

    def with_memory(self, recalled: Recollection | None) -> "Situation":
        """This situation, whose world is the live map, with what memory adds to it."""
        if recalled is None:
            return self
        merged = recalled.model is not None or recalled.world.grid is not self.world.grid
        live, covered = self.world if merged else None, {w.storey for w in recalled.storeys}
        storeys = (*(w for w in self.storeys if w.storey not in covered), *recalled.storeys)
        changes = {"world": recalled.world, "live": live, "vanished": recalled.vanished}
        return self.model_copy(update=changes | {"storeys": storeys})


class Target(Record):
    """Go to within `tolerance` of any one of `points`; then, if `face` is given, turn to it.

    Hand over the same object for as long as the aim is the same, so that a plan can be reused.
    """

    points: Annotated[Floats, shaped(np.float64, None, 2)]
    tolerance: float = Field(TOLERANCE, ge=0)
    face: tuple[float, float] | None = None
    unknown_cost: float = Field(
        UNKNOWN_COST, ge=1, description="How many meters of seen floor one of unseen floor is worth"
    )

    def distance(self, pose: Pose) -> float:
        """The straight-line distance from a pose to the nearest of `points`."""
        return closest(self.points, pose)[1]

    @staticmethod
    def at(x: float, y: float, tolerance: float = TOLERANCE) -> "Target":
        """Go to one point."""
        return Target(points=np.array([[x, y]], dtype=np.float64), tolerance=tolerance)

    @staticmethod
    def look(pose: Pose, turn: float) -> "Target":
        """Stay at `pose` and turn by an angle of at most pi either way."""
        here = np.array([pose[:2]], dtype=np.float64)
        return Target(points=here, tolerance=TURN_TOLERANCE, face=pose.ahead(FAR, turn))
