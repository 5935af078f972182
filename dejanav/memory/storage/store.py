"""A store of abstract models: a folder, or a PostgreSQL database."""

import contextlib
import json
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, select

from dejanav.core.errors import InputError, suggest
from dejanav.core.geometry.poses import Pose
from dejanav.core.stores import Location, Server, StoreError, building_name, store_location
from dejanav.core.types.arrays import Floats
from dejanav.core.types.objects import Instance
from dejanav.core.types.vocabulary import Vocabulary, folded
from dejanav.core.types.world import World
from dejanav.memory.place_recognition.descriptors import DIMENSIONS, ENCODER
from dejanav.memory.scene_graph.building import Building
from dejanav.memory.scene_graph.edits import EDIT, Edit, NodeEdit, anchored, mark_of
from dejanav.memory.scene_graph.layout import Layout, Tie
from dejanav.memory.scene_graph.model import AbstractModel, Departure, number_of
from dejanav.memory.scene_graph.query import SceneGraph
from dejanav.memory.storage import encoding, schema
from dejanav.memory.storage.board import wipe_board
from dejanav.memory.storage.catalog import (
    MERGES,
    Change,
    ModelSummary,
    Whereabouts,
    by_visit,
    summaries,
    whereabouts,
)
from dejanav.memory.storage.copies import delete_copies
from dejanav.memory.storage.database import open_database
from dejanav.memory.storage.numbering import Admission, all_names, renamed
from dejanav.memory.storage.sqlite import (
    FILE_NAME,
    SQLiteFile,
    merge_lock,
    new_store_file,
    unused_folder,
)
from dejanav.memory.storage.tables import About, Stored, Tables, decode_about, summary_of
from dejanav.memory.storage.translation import Translation
from dejanav.memory.storage.view import ModelView
from dejanav.memory.update import undo
from dejanav.memory.update.journal import VisitRecord, commit_visit, last_storey
from dejanav.memory.update.models import new_model

INDEX_NAME = "places.index"
#: Up to this size, a file is checked whole whenever it is opened for writing. In a larger one,
#: each model is checked when it is read.
CHECKED_BYTES = 32 * 2**20

_Store = TypeVar("_Store", bound="Store")
_MODELS = schema.models.c


class _Rollback(Exception):
    pass


class Store:
    """Every change is one transaction. Several processes may use one store at once.

    `location` is a folder or a ``postgresql://`` URL. A writable store is created if there is
    none, unless `create` is false. Each storey is a model with an id and a frame of its own. A
    building has those of the storey that was met first.
    """

    #: If it is set, models are read with their categories in these words.
    vocabulary: Vocabulary | None = None
    _graph: tuple[object, SceneGraph] | None = None

    def __init__(
        self, location: str | Location, writable: bool = False, create: bool = True
    ) -> None:
        self.location, self.writable = store_location(location), writable
        #: Where its caches are kept, unless it is on a server.
        self.folder = None if isinstance(self.location, Server) else self.location
        self.tables = Tables(
            database := open_database(self.location, writable, writable and create)
        )
        try:
            with self.transaction():
                if (encoder := self.tables.settings().encoder) != ENCODER:
                    raise StoreError(
                        f"{database.name}: its descriptors are from the encoder {encoder}, "
                        f"not {ENCODER}"
                    )
                if writable and self.folder and _size(self.folder) <= CHECKED_BYTES:
                    self.tables.check(thorough=False)
            if writable:  # Better to learn now than after a visit that it cannot be written to.
                with contextlib.suppress(_Rollback), self.transaction(write=True):
                    raise _Rollback
        except BaseException:
            database.close()
            raise

    @staticmethod
    def exists(location: Location) -> bool:
        """Whether a folder holds a store. A server is taken to."""
        return isinstance(location, Server) or (location / FILE_NAME).is_file()

    def __enter__(self: _Store) -> _Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the database."""
        self.tables.database.close()

    def transaction(self, write: bool = False) -> AbstractContextManager[Connection]:
        """See one state of the store throughout; with `write`, change it wholly or not at all."""
        return self.tables.database.transaction(write)

    # Reading

    def models(self) -> list[ModelSummary]:
        """The buildings that the store holds."""
        return summaries(self.tables.database)

    def model(self, number: int) -> AbstractModel:
        """One storey with its scene graph, as people have corrected it."""
        return self.view(number).model

    def view(self, number: int) -> ModelView:
        """`model` as it is now, of which each part is decoded when it is first used."""
        with self.transaction():
            parts = self.tables.parts(number)
            if not parts:
                self.tables.require(number)
            self.tables.check_row(number)
            return ModelView(self.tables, number, parts, self.edits(number), self.vocabulary)

    def building(self, model: int | str | None = None) -> Building:
        """All storeys of a building, given as for `find`."""
        with self.transaction():
            layout = self.layout(number := self.find(model))
            models = {storey: self.model(storey) for storey in layout}
            return Building.of(layout, models, self.tables.name_of(number))

    def scene_graph(self, model: int | str | None = None) -> SceneGraph:
        """A building to be queried, given as for `find`. The last one is kept until it changes."""
        with self.transaction():
            key = self.version(number := self.find(model)), self.vocabulary
            if self._graph is None or self._graph[0] != key:
                self._graph = key, SceneGraph(self.building(number), self.vocabulary_of(number))
        return self._graph[1]

    def inferred(self, number: int) -> AbstractModel:
        """A model as the visits left it, without edits."""
        with self.transaction():
            return self.tables.read(number).translated(self.vocabulary).model

    def inferred_world(self, number: int) -> World:
        """The map of `inferred`, which is quicker to read without the graph."""
        parts = self._parts(number)
        return encoding.decode_world(parts, self._objects_in(parts))

    def inferred_objects(self, number: int) -> tuple[Instance, ...]:
        """The objects of `inferred_world`, which are quicker still."""
        return self._objects_in(self._parts(number))

    def _parts(self, number: int) -> encoding.Parts:
        with self.transaction():
            if "about" not in (parts := self.tables.parts(number)):
                self.tables.about(number)  # It says what is wrong.
        return parts

    def _objects_in(self, parts: encoding.Parts) -> tuple[Instance, ...]:
        objects = encoding.decode_objects(parts)
        if self.vocabulary is None:
            return objects
        words = Translation(decode_about(parts["about"]).vocabulary, self.vocabulary)
        return tuple(map(words.instance, objects))

    def world(self, number: int) -> World:
        """A model's grid and objects, with its edits."""
        return self.view(number).world

    def history(self, number: int) -> tuple[Departure, ...]:
        """Where a model's objects used to be."""
        return self.view(number).history

    def vocabulary_of(self, number: int) -> Vocabulary:
        """The words in which `model` names a model's objects."""
        with self.transaction():
            return self.vocabulary or Vocabulary(self.tables.about(number).vocabulary)

    def where(self, category: str) -> list[Whereabouts]:
        """Every object of a category, in any spelling; then where such objects used to be."""
        return whereabouts(self.tables.database, category)

    # Names and edits

    def buildings(self) -> dict[int, str]:
        """The name of the building, for each storey of those that have one."""
        query = select(_MODELS.id, _MODELS.building).where(_MODELS.building.is_not(None))
        with self.transaction() as sql:
            names = {row.id: row.building for row in sql.execute(query)}
            for layout in self.tables.tied():
                if named := names.keys() & layout.keys():
                    names |= dict.fromkeys(layout, names[min(named)])
        return dict(sorted(names.items()))

    def models_of(self, building: str) -> list[int]:
        """The storeys of this name, and the parts that no visit has shown to adjoin."""
        return [n for n, name in self.buildings().items() if folded(name) == folded(building)]

    def find(self, given: int | str | None) -> int:
        """The id of the building that has this id or name; or else of the store's only one."""
        if isinstance(given, int) or (given and given.isascii() and given.isdigit()):
            with self.transaction():
                return min(self.layout(self.tables.require(int(str(given)[:30])).id))
        numbers = self.homes(self.revisions() if given is None else self.models_of(given))
        if given is not None and not numbers:
            hint = suggest(given, set(self.buildings().values()))
            raise InputError(f"{self.location}: has no building '{given}'. {hint}")
        if len(numbers) != 1:
            which = "" if given is None else f" of '{given}' ({', '.join(map(str, numbers))})"
            raise InputError(
                f"{self.location}: has {len(numbers)} models{which}; choose one with --model"
            )
        return numbers[0]

    def name(self, number: int, building: str) -> int:
        """Say which building a model is, and return the id of that change."""
        building = building_name(building)
        with self.transaction(write=True):
            number = self.find(number)
            entry = self.tables.log(number, "name", f"named it {building}", building.encode())
            self.tables.catalog(number)
        return entry

    def edit(self, number: int, edit: Edit, storey: int | None = None) -> int:
        """Correct a building, and return the id of that change.

        If it has several storeys, a new waypoint or zone needs the number of the one it is on.
        """
        with self.transaction(write=True):
            layout = self.layout(number := self.find(number))
            if len(layout) > 1 or storey is not None:
                number = self.building(number).subject_of(edit, storey).id
                edit = edit.moved(layout[number].frame.to)
            if isinstance(edit, NodeEdit):
                edit = anchored(edit, self.model(number))
            entry = self.tables.log(number, "edit", summary_of(edit), EDIT.dump_json(edit))
            if isinstance(edit, NodeEdit):
                self.tables.catalog(number)
            else:  # It changes no node, so a large model need not be read.
                self.tables.catalog_name(number, mark_of(edit).name)
        return entry

    def edits(self, number: int) -> list[Edit]:
        """A storey's edits in its own frame, from the oldest on."""
        with self.transaction():
            return list(self.tables.edits(number).values())

    # Taking back

    def log(self, number: int | None = None) -> list[Change]:
        """The changes to a building, or to all, oldest first. Old visits are not among them."""
        entries = schema.changes.c
        query = select(*(entries[field.name] for field in fields(Change))).order_by(entries.id)
        with self.transaction() as sql:
            if number is not None:
                query = query.where(entries.model.in_(self.tables.kin(number)))
            found = [Change(*row) for row in sql.execute(query)]
            now = {n: self.tables.current(n) for n in {change.model for change in found}}
            homes = {n: min(self.layout(current[0])) for n, current in now.items() if current}
        return by_visit(replace(c, model=homes[c.model]) for c in found if c.model in homes)

    def undo(self, change: int | None = None) -> Change:
        """Take back a change, by default the last one, and return it. Later changes stay."""
        with self.transaction(write=True):
            log = {entry.id: entry for entry in self.log()}
            if change is None and not log:
                raise InputError(f"{self.location}: has no change to undo")
            undo.undo(self.tables, change := max(log) if change is None else change)
        return log[max(entry for entry in log if entry <= change)]

    def split(self, changes: Collection[int] = (), building: str | None = None) -> list[int]:
        """Take back a merge, by default the last one, and return the models that came out of it.

        Visits that were merged into a model become one of their own, named `building`. If the
        first of them joined models, those come apart. No later visit merges them again.
        """
        building = None if building is None else building_name(building)
        with self.transaction(write=True):
            changes = changes or [c.id for c in self.log() if c.kind in MERGES][-1:]
            if not changes:
                raise InputError(f"{self.location}: has no merge to take back")
            return undo.split(self.tables, set(changes), building)

    # Upkeep

    def verify(self) -> None:
        """Read everything, and raise `StoreError` unless the store is whole."""
        with self.transaction():
            self.tables.check(thorough=True)
            for number in self.revisions():
                self.model(number)

    def backup(self, folder: str | Location) -> None:
        """Copy the store into a new folder, unless it is damaged. Others may go on using it."""
        with new_store_file(unused_folder(folder)) as file:
            self.tables.database.copy_to(file)
            # The copy is checked, so that writers do not have to wait for that.
            with closing(SQLiteFile(file, self.tables.database.name)) as copy:
                if copy.format() == schema.FORMAT_VERSION:  # An older one was, when it was opened.
                    with copy.transaction():
                        Tables(copy).check(thorough=True)

    def forget(self, number: int) -> None:
        """Erase a building, so that nothing of it stays in the store's files."""
        with self.transaction(write=True):
            for storey in self.layout(self.find(number)):
                self.tables.erase(storey)
            self.void_caches()
        wipe_board(self.location)
        if self.folder:
            delete_copies(self.folder, self.identity())
        self.tables.database.compact()

    def void_caches(self) -> None:
        """Delete the index files, and keep other processes from writing theirs back."""
        with self.transaction(write=True) as sql:
            sql.execute(schema.store.update().values(erasures=schema.store.c.erasures + 1))
        for cache in self.folder.glob(f"*{INDEX_NAME}*") if self.folder else ():
            cache.unlink(missing_ok=True)

    # What follows serves recognizing and merging.

    def identity(self) -> str:
        """A name that this store has for life, and that its backups share."""
        with self.transaction():
            return str(self.tables.settings().identity)

    def generation(self) -> str:
        """A name for this store until it next erases a model. Caches of another are void."""
        with self.transaction():
            return f"{(settings := self.tables.settings()).identity}-{settings.erasures}"

    def revision(self) -> int:
        """A number that changes whenever anything in the store does. Asking is cheap."""
        return self.tables.database.version()

    def revisions(self, first: int = 0) -> dict[int, int]:
        """For each model from an id on, a number that changes whenever it or its edits do."""
        query = select(_MODELS.id, _MODELS.revision).where(_MODELS.id >= first)
        with self.transaction() as sql:
            return {row.id: row.revision for row in sql.execute(query.order_by(_MODELS.id))}

    def version(self, number: int) -> tuple[tuple[int, int], ...]:
        """What changes whenever any storey of a model's building does."""
        with self.transaction():
            return tuple((n, self.tables.require(n).revision) for n in self.layout(number))

    def layout(self, number: int) -> Layout:
        """Where the storeys of a model's building lie."""
        with self.transaction():
            return self.tables.layout(number)

    def homes(self, numbers: Iterable[int]) -> list[int]:
        """The ids of the buildings that some models are storeys of."""
        with self.transaction():
            first = {number: min(layout) for layout in self.tables.tied() for number in layout}
        return sorted({first.get(number, number) for number in numbers})

    def contents(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """For each model: its `rooms`' contents, people's `names`, `vocabulary`."""
        with self.transaction() as sql:
            rows = sql.execute(select(_MODELS.id, _MODELS.contents).order_by(_MODELS.id)).all()
        for number, text in rows:
            with self.tables.decoding(number):
                contents = json.loads(text)
            yield number, contents

    def places(
        self, number: int, space: str = "", dimensions: int = DIMENSIONS
    ) -> tuple[Floats, Floats]:
        """The positions and descriptors of a model's places, or of its snapshots in a `space`."""
        with self.transaction():
            data = self.tables.part(number, "snapshots" if space else "places")
        return (
            encoding.decode_views(data, space, dimensions)
            if space
            else encoding.decode_places(data)
        )

    def current(self, number: int) -> tuple[int, Pose] | None:
        """The model that this one is now part of, and the pose of its frame in that one's."""
        with self.transaction():
            return self.tables.current(number)

    def may_join(self, first: int, second: int) -> bool:
        """Whether two models may be one: not if names or levels differ, or they were split."""
        with self.transaction():
            homes = [found[0] for n in (first, second) if (found := self.tables.current(n))]
            return len(homes) == 2 and self.tables.may_join(*homes)

    def model_of(self, receipt: str) -> int | None:
        """The building that holds the episode stored under this receipt."""
        column = schema.receipts.c
        query = select(column.model).where(column.digest == receipt_digest(receipt))
        with self.transaction() as sql:
            number = sql.execute(query.order_by(column.serial.desc())).scalar()
            found = None if number is None else self.tables.current(number)
            return found and min(self.layout(found[0]))

    def drafts_of(self, receipt: str) -> list[int]:
        """The models that hold an unfinished episode's own maps."""
        with self.transaction():
            return list(self.tables.drafts_of(receipt_digest(receipt)).values())

    def merging(self) -> AbstractContextManager[object]:
        """Hold this from a visit's last look-up to its commit, so that it finds the one before."""
        return (
            merge_lock(self.folder) if self.folder and self.writable else contextlib.nullcontext()
        )

    def commit(self, *visit: VisitRecord) -> int:
        """Merge the records of a visit's storeys, all or none; return the one that it ended on."""
        with self.transaction(write=True):
            return commit_visit(self.tables, visit)[last_storey(visit)].model

    def save_draft(
        self, world: World, receipt: str, building: str | None = None, ties: Sequence[Tie] = ()
    ) -> int:
        """Store one storey of an unfinished episode as a model, in place of its last draft."""
        tables, digest = self.tables, receipt_digest(receipt)
        with self.transaction(write=True):
            number = tables.drafts_of(digest).get(world.storey) or tables.take("model")
            old = tables.parts(number)
            with tables.fresh_numbers() as fresh:
                model = new_model(world, fresh, tables.read(number, old).model if old else None)
            about = replace(
                tables.about(number) if old else self._about(building), ties=tuple(ties)
            )
            tables.write(number, Stored(about, model), old, draft_of=digest ^ world.storey)
        return number

    def save(
        self,
        model: AbstractModel,
        number: int | None = None,
        episodes: int = 0,
        building: str | None = None,
    ) -> int:
        """Store a model, as a new one or in place of `number`, and return its id.

        A new one's nodes get other numbers if theirs could clash. Undo cannot go back past this.
        """
        tables = self.tables
        with self.transaction(write=True):
            if number is None:
                number, about = tables.take("model"), self._about(building)
                model = renamed(model, Admission(tables.settings().next_node)(all_names(model)))
            else:
                about = tables.about(number)
                tables.trim(number, 0)
            tables.reserve("node", max(map(number_of, all_names(model)), default=0) + 1)
            about = replace(about, episodes=about.episodes + episodes)
            tables.write(number, Stored(about, model), tables.parts(number))
        return number

    def _about(self, building: str | None) -> About:
        return About(
            origins={uuid.uuid4().hex: Pose()},
            building=None if building is None else building_name(building),
            vocabulary=self.vocabulary.extra if self.vocabulary else {},
        )


def receipt_digest(receipt: str) -> int:
    """What a store keeps of a receipt."""
    return encoding.digest(receipt.encode())


def _size(folder: Path) -> int:
    return (folder / FILE_NAME).stat().st_size
