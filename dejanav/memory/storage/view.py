"""A stored model that is decoded on demand, since its scene graph takes most of that time."""

from collections.abc import Sequence
from functools import cached_property

from dejanav.core.types.vocabulary import Vocabulary
from dejanav.core.types.world import World
from dejanav.memory.scene_graph.edits import Edit, apply_edits, corrections_in, marks_in
from dejanav.memory.scene_graph.model import AbstractModel, Departure
from dejanav.memory.scene_graph.routes import Roadmap
from dejanav.memory.storage import encoding
from dejanav.memory.storage.encoding import Parts
from dejanav.memory.storage.tables import Stored, Tables, decode_about
from dejanav.memory.storage.translation import Translation


class ModelView:
    """A model with its edits, as it was when it was read. It needs the database no more."""

    def __init__(
        self,
        tables: Tables,
        number: int,
        parts: Parts,
        edits: Sequence[Edit],
        vocabulary: Vocabulary | None,
    ) -> None:
        self._tables, self._number, self._parts, self._edits = tables, number, parts, edits
        self._about, self._vocabulary = decode_about(parts["about"]), vocabulary
        self._words = vocabulary and Translation(self._about.vocabulary, vocabulary)

    @cached_property
    def model(self) -> AbstractModel:
        """All of it."""
        inferred = self._tables.read(self._number, self._parts).model
        edited = Stored(self._about, apply_edits(inferred, self._edits))
        return edited.translated(self._vocabulary).model

    @cached_property
    def roadmap(self) -> Roadmap:
        """Its places and doors, to plan routes on."""
        return Roadmap(self.model)

    @cached_property
    def world(self) -> World:
        """Its map."""
        if corrections_in(self._edits):
            return self.model.world
        with self._tables.decoding(self._number):
            world = encoding.decode_world(self._parts)
        return self.edited(self._words.world(world) if self._words else world)

    def edited(self, inferred: World) -> World:
        """`world`, if its `Store.inferred_world` is at hand. Only corrections need the graph."""
        if corrections_in(self._edits):
            return self.model.world
        zones, waypoints = marks_in(self._edits)
        return inferred.replace(zones=zones, waypoints=waypoints)

    @cached_property
    def history(self) -> tuple[Departure, ...]:
        """Where its objects used to be."""
        if corrections_in(self._edits):
            return self.model.history
        with self._tables.decoding(self._number):
            history = encoding.decode_history(self._parts["history"])
        return self._words.history(history) if self._words else history
