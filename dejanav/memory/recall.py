"""What the matched models hold, brought into the frame of the visit's own map."""

from collections.abc import Mapping, Sequence

from dejanav.core.geometry.poses import Pose
from dejanav.core.grid.occupancy import Grid
from dejanav.core.types.objects import Instance
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.deformation import Warp
from dejanav.memory.place_recognition.hypotheses import Match
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.memory.recalled_model import MARGIN, RecalledModel
from dejanav.memory.scene_graph.layout import numbered, seen_from
from dejanav.memory.update.merging import Overlay, merged_passages

#: The overlay is kept while its match has moved by less than these meters and radians.
SHOWN_ERROR = 0.025, 0.004

_Version = tuple[int, Pose, int]


class Recall:
    """Keeps an overlay of the matched models, and makes it anew when they or their poses change."""

    def __init__(self, index: PlaceIndex) -> None:
        self.overlay: Overlay | None = None
        #: The building that the robot is said to be in, and the number of its storey there.
        self.building: int | None = None
        self.storey: int | None = None
        #: By their models' ids, the building's other storeys in the visit's frame and heights;
        #: each with the way from that frame to the model's.
        self.others: dict[int, tuple[World, Warp]] = {}
        self._first: Match | None = None
        self._frame, self._elevation = Pose(), 0.0
        self._index, self._store, self._revision = index, index.store, index.store.revision()
        self._shown: list[tuple[Match, bool]] = []
        #: By the id of a matched model: its id, frame and revision today, and its edited content.
        self._models: dict[int, tuple[_Version | None, RecalledModel | None]] = {}
        self._categories: dict[int, str] = {}
        self._long_gone: frozenset[str] = frozenset()

    def outdated(self) -> bool:
        """Whether a person or another robot has changed a model that is shown."""
        if not self._shown or (revision := self._store.revision()) == self._revision:
            return False
        self._revision = revision
        with self._store.transaction():
            stale = [n for n, (version, _) in self._models.items() if self._version(n) != version]
        for number in stale:
            del self._models[number]
        return bool(stale)

    def show(self, best: list[Match], matches: list[Match], pose: Pose, live: World) -> None:
        """Show the `best` of some matches, and beneath them the others."""
        chosen = {match.model for match in best}
        wanted = [(match, match.model in chosen) for match in matches]
        self._first = best[0] if best else None
        current = live.elevation == self._elevation and self.others.keys() <= self._models.keys()
        if (
            current
            and len(self._shown) == len(wanted)
            and all(
                (old.model, was) == (new.model, now)
                and self._holds_at(new.model, pose)
                and old.warp.agrees(new.warp, pose, *SHOWN_ERROR)
                for (old, was), (new, now) in zip(self._shown, wanted, strict=True)
            )
        ):
            return
        self._shown, self.overlay, self._elevation = wanted, None, live.elevation
        self.building, self.storey, self.others = None, None, {}
        if not best:
            return
        self._place(best[0], [*best, *matches], live, pose)
        parts = {m.model: self._part(m.model, m.warp, live.grid.resolution, pose) for m in matches}
        own = [parts.pop(number) for number in sorted(chosen, reverse=True)]
        world = _combined(own, list(parts.values()))
        self.overlay = Overlay(world)
        self._categories = {item.id: item.category for item in world.believed}
        self._long_gone = frozenset(world.former_places.keys() - self._categories.values())

    def placed(self, pose: Pose) -> Pose | None:
        """A pose of the live map in the building's frame."""
        return self._frame.compose(self._first.warp.carry(pose)) if self._first else None

    def vanished(self, beliefs: Mapping[int, float]) -> frozenset[str]:
        """The categories that are no longer where they were last seen."""
        gone = (self._categories.get(number) for number, belief in beliefs.items() if not belief)
        return frozenset(filter(None, gone)) | self._long_gone

    def _holds_at(self, number: int, pose: Pose) -> bool:
        if number not in self._models:
            return False
        _, model = self._models[number]
        return model is None or model.holds_at(pose)

    def _version(self, number: int) -> _Version | None:
        current = self._store.current(number)
        return current and (*current, self._store.tables.require(current[0]).revision)

    def _read(self, number: int, version: _Version) -> RecalledModel:
        """The index has decoded the map already, to recognize it."""
        today, _, revision = version
        inferred = self._index.map_of(today, revision).unabridged()
        return RecalledModel(number, self._store.view(today), inferred)

    def _place(self, first: Match, matches: list[Match], live: World, pose: Pose) -> None:
        """Find the building, and recall its other storeys; or else those of a lookalike."""
        layout = self._store.layout(first.model)
        self.building, self._frame = min(layout), layout[first.model].frame
        self.storey = numbered(layout)[first.model]
        for match in matches:
            for number, level in seen_from(self._store.layout(match.model), match.model).items():
                if number != match.model:
                    warp = Warp(level.frame.to(match.warp.pose))
                    world = self._part(number, warp, live.grid.resolution, pose)
                    height = live.elevation + level.elevation
                    self.others[number] = world.replace(storey=-1, elevation=height), warp
            if self.others:
                return

    def _part(self, number: int, warp: Warp, resolution: float, pose: Pose) -> World:
        if number not in self._models:
            with self._store.transaction():
                version = self._version(number)
                self._models[number] = version, version and self._read(number, version)
        version, model = self._models[number]
        if model is None:  # It has been erased, but the robot may be standing in its map.
            maps = (match.stored for match, _ in self._shown if match.model == number)
            grid = next((stored.unabridged().grid for stored in maps), Grid.unknown(resolution))
            return warp.inverse().world(World(grid=grid), resolution, MARGIN)
        if version and version[0] != number:
            warp = Warp(version[1].compose(warp.pose))
        return model.world(warp, resolution, pose)


def _combined(parts: Sequence[World], lookalikes: Sequence[World]) -> World:
    """One map of a building's parts. Models that only look like it fill the gaps.

    What people added to any of them counts: it may be this building before it was rearranged.
    """
    world = parts[0]
    for part in parts[1:]:
        former = world.former_places
        added = {
            name: [*former.get(name, ()), *spots] for name, spots in part.former_places.items()
        }
        world = _over(world, part, part.objects).replace(
            snapshots=world.snapshots + part.snapshots, former_places={**former, **added}
        )
    for part in lookalikes:
        grid, objects = world.grid, []
        for item in part.objects:
            corrected = item.label or item.retyped or item.deleted
            if corrected or not grid.sample(grid.evidence, item.points).any():
                objects.append(item)
        world = _over(world, part, objects)
    return world


def _over(world: World, part: World, objects: Sequence[Instance]) -> World:
    larger = max(world, part, key=lambda each: each.grid.evidence.size)
    return world.with_annotations_of(part).replace(
        grid=world.grid.over(part.grid),
        objects=(*world.objects, *objects),
        passages=merged_passages(world.passages, part.passages),
        router=larger.router,
    )
