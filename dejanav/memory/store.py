"""A folder that keeps abstract models in SQLite."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dejanav.core.arrays import Floats
from dejanav.core.errors import InputError
from dejanav.core.geometry import Pose
from dejanav.core.world import World
from dejanav.memory import rows, schema
from dejanav.memory.descriptors import DIMENSIONS
from dejanav.memory.model import AbstractModel

DATABASE = "memory.sqlite"


@dataclass(frozen=True)
class ModelSummary:
    """A stored model's id, and how much it holds."""

    id: int
    rooms: int
    places: int
    objects: int
    episodes: int


class Store:
    """Every change is one transaction. Several processes may use one store at once.

    A writable store is created if its folder is missing or empty.
    """

    def __init__(self, folder: str | Path, writable: bool = False) -> None:
        self.folder, self.writable = Path(folder), writable
        self._path = path = self.folder / DATABASE
        try:
            if not path.is_file():
                self._make_folder()
            # Even a reader opens for writing if it may, to roll back what a killed writer left.
            uri = f"{path.resolve().as_uri()}?mode={'rwc' if writable else 'rw'}"
            self._database = sqlite3.connect(uri, uri=True, timeout=120, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{self.folder}: cannot be opened as a store: {error}") from error
        try:
            self._database.execute("PRAGMA foreign_keys = ON")
            self._database.execute(f"PRAGMA query_only = {int(not writable)}")
            with self.transaction(write=writable):
                if writable and schema.is_blank(self._database):
                    schema.create(self._database)
                schema.check(self._database, path)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def exists(folder: Path) -> bool:
        """Whether a folder holds a store."""
        return (folder / DATABASE).is_file()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the database."""
        self._database.close()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """See one state of the store throughout; with `write`, change it wholly or not at all."""
        database = self._database
        outermost = not database.in_transaction
        try:
            if outermost:
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield
            if outermost:
                database.commit()
        except sqlite3.OperationalError as error:
            raise InputError(f"{self._path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._path}: is damaged: {error}") from error
        finally:
            if outermost:
                database.rollback()

    def models(self) -> list[ModelSummary]:
        """What the store holds."""
        counts = ", ".join(
            f"(SELECT count(*) FROM {table} WHERE model = models.id)"
            for table in ("rooms", "places", "objects", "episodes")
        )
        with self.transaction():
            found = self._database.execute(f"SELECT id, {counts} FROM models ORDER BY id")
            return [ModelSummary(*row) for row in found]

    def revisions(self) -> dict[int, int]:
        """For each model, a number that changes whenever the model does."""
        with self.transaction():
            return dict(self._database.execute("SELECT id, revision FROM models"))

    def model(self, number: int) -> AbstractModel:
        """A model with its scene graph."""
        with self._reading(number):
            return rows.read_model(self._database, number)

    def world(self, number: int) -> World:
        """A model's grid and objects."""
        with self._reading(number):
            return rows.read_world(self._database, number)

    def places(self, number: int) -> tuple[Floats, Floats]:
        """The positions and the descriptors of a model's places."""
        with self._reading(number):
            found = self._database.execute(
                "SELECT x, y, descriptor FROM places WHERE model = ? ORDER BY rowid", (number,)
            ).fetchall()
            vectors = np.frombuffer(b"".join(row[2] for row in found), rows.DESCRIPTOR)
            return (
                np.array([row[:2] for row in found], dtype=np.float64).reshape(-1, 2),
                vectors.reshape(len(found), DIMENSIONS).astype(np.float32),
            )

    def current(self, number: int) -> tuple[int, Pose] | None:
        """The model that this one is now part of, and the pose of its frame in that one's."""
        with self.transaction():
            row = self._database.execute(
                """SELECT id, 0.0, 0.0, 0.0 FROM models WHERE id = ?1
                UNION ALL SELECT model, x, y, yaw FROM joins WHERE former = ?1""",
                (number,),
            ).fetchone()
        return None if row is None else (row[0], Pose(*row[1:]))

    def model_of(self, receipt: str) -> int | None:
        """The model that holds the episode stored under this receipt."""
        with self.transaction():
            query = "SELECT max(model) FROM episodes WHERE receipt = ?"
            number: int | None = self._database.execute(query, (receipt,)).fetchone()[0]
        return number

    def save(
        self, model: AbstractModel, number: int | None, receipt: str, joined: dict[int, Pose]
    ) -> int:
        """Store an episode's model, as a new one or in place of `number`, and return its id.

        The models in `joined`, whose frames lie at the given poses, have become part of it.
        """
        database = self._database
        with self.transaction(write=True):
            number = rows.write_model(database, model, number)
            for former, pose in joined.items():
                query = "SELECT former, x, y, yaw FROM joins WHERE model = ?"
                parts = [(former, 0, 0, 0), *database.execute(query, (former,))]
                database.executemany(
                    "INSERT OR REPLACE INTO joins VALUES (?, ?, ?, ?, ?)",
                    [(part, number, *pose.compose(Pose(*offset))) for part, *offset in parts],
                )
                database.execute("UPDATE episodes SET model = ? WHERE model = ?", (number, former))
                database.execute("DELETE FROM models WHERE id = ?", (former,))
            database.execute(
                "INSERT INTO episodes VALUES (?, ?, ?)", (receipt, number, time.time())
            )
        return number

    def verify(self) -> None:
        """Read everything, and raise `InputError` unless the store is whole."""
        with self.transaction():
            problems = [text for (text,) in self._database.execute("PRAGMA integrity_check(3)")]
            if problems != ["ok"]:
                raise InputError(f"{self._path}: is damaged: {'; '.join(problems)}")
            if row := self._database.execute("PRAGMA foreign_key_check").fetchone():
                raise InputError(f"{self._path}: is damaged: a row of {row[0]} has no model")
            for number in self.revisions():
                self.model(number)

    def copy_to(self, folder: Path) -> None:
        """Write a consistent copy into a folder that holds no store yet."""
        if (folder / DATABASE).exists():
            raise InputError(f"{folder}: already holds a store")
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".{DATABASE}.draft"
        with closing(sqlite3.connect(draft)) as copy:
            self._database.backup(copy)
        draft.replace(folder / DATABASE)

    def _make_folder(self) -> None:
        if not self.writable:
            raise InputError(f"{self.folder}: is not a store: it has no {DATABASE}")
        self.folder.mkdir(parents=True, exist_ok=True)
        if any(not entry.name.startswith((".", DATABASE)) for entry in self.folder.iterdir()):
            raise InputError(f"{self.folder}: is not a store, and is not empty")

    @contextmanager
    def _reading(self, number: int) -> Iterator[None]:
        try:
            with self.transaction():
                yield
        except KeyError as error:
            raise InputError(f"{self.folder}: has no model {number}") from error
        except (ValueError, TypeError, zlib.error) as error:
            raise InputError(f"{self._path}: model {number} is damaged: {error}") from error
