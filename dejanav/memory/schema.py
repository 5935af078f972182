"""The store's SQLite format. ``docs/memory.md`` describes it."""

import sqlite3
from pathlib import Path

from dejanav.core.errors import InputError
from dejanav.memory.descriptors import ENCODER

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"DJNV", "big")

_OWNER = "model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE"
_TABLES = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE models (
        id INTEGER PRIMARY KEY AUTOINCREMENT, revision INTEGER NOT NULL,
        resolution REAL NOT NULL, x REAL NOT NULL, y REAL NOT NULL,
        rows INTEGER NOT NULL, columns INTEGER NOT NULL,
        evidence BLOB NOT NULL, height BLOB NOT NULL)""",
    f"""CREATE TABLE rooms (
        {_OWNER}, name TEXT NOT NULL, x REAL NOT NULL, y REAL NOT NULL, area REAL NOT NULL,
        UNIQUE (model, name))""",
    f"""CREATE TABLE places (
        {_OWNER}, name TEXT NOT NULL,
        x REAL NOT NULL, y REAL NOT NULL, descriptor BLOB NOT NULL, UNIQUE (model, name))""",
    f"""CREATE TABLE objects (
        {_OWNER}, number INTEGER NOT NULL, category TEXT NOT NULL, evidence TEXT NOT NULL,
        belief REAL NOT NULL, last_seen REAL NOT NULL, points BLOB NOT NULL,
        UNIQUE (model, number))""",
    f"""CREATE TABLE relations (
        {_OWNER}, source TEXT NOT NULL, target TEXT NOT NULL, kind TEXT NOT NULL,
        PRIMARY KEY (model, source, target, kind)) WITHOUT ROWID""",
    f"""CREATE TABLE joins (
        former INTEGER PRIMARY KEY, {_OWNER},
        x REAL NOT NULL, y REAL NOT NULL, yaw REAL NOT NULL)""",
    f"""CREATE TABLE episodes (
        receipt TEXT PRIMARY KEY, {_OWNER}, finished REAL NOT NULL) WITHOUT ROWID""",
)


def is_blank(database: sqlite3.Connection) -> bool:
    """Whether nothing was ever written to the database."""
    return not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]


def create(database: sqlite3.Connection) -> None:
    """Set up a blank database, inside the caller's transaction."""
    for statement in _TABLES:
        database.execute(statement)
    database.execute("INSERT INTO settings VALUES ('encoder', ?)", (ENCODER,))
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def check(database: sqlite3.Connection, path: Path) -> None:
    """Refuse a database that this version cannot read."""
    if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise InputError(f"{path}: is not a dejanav store")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
        raise InputError(
            f"{path}: has store format {version}, but this dejanav reads format "
            f"{FORMAT_VERSION}; upgrade dejanav"
        )
    (encoder,) = database.execute(
        "SELECT max(value) FROM settings WHERE name = 'encoder'"
    ).fetchone()
    if encoder != ENCODER:
        raise InputError(f"{path}: its descriptors are from the encoder {encoder}, not {ENCODER}")
