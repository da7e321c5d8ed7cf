"""Forgotten users, in the serving state. It holds the event store's tombstones, and never their ids."""

import sqlite3
from collections.abc import Sequence

import polars as pl
from pydantic_core import to_json

from dpa_core.errors import Unavailable
from dpa_core.hashing import hash_texts
from dpa_core.serving.state.database import State
from dpa_core.serving.state.journal import drain
from dpa_core.store.events import EventStore


def is_forgotten(connection: sqlite3.Connection, user_id: str | None) -> bool:
    return user_id is not None and bool(forgotten_among(connection, [user_id]))


def forgotten_among(connection: sqlite3.Connection, users: Sequence[str]) -> set[str]:
    if not users or not (salted := connection.execute("SELECT salt FROM forgotten LIMIT 1").fetchone()):
        return set()
    digests = to_json(list(map(str, hash_texts(users, int(salted[0])).tolist()))).decode()
    query = "SELECT key FROM json_each(?) WHERE value IN (SELECT hash FROM forgotten)"
    return {users[place] for (place,) in connection.execute(query, [digests]).fetchall()}


def copy_tombstones(state: State, store: EventStore) -> None:
    tombstones = store.tombstones("impressions")
    rows = [(str(digest), str(tombstones.salt)) for digest in tombstones.hashes.get("user_id", ())]
    with state.write() as connection:
        connection.executemany("INSERT OR IGNORE INTO forgotten VALUES (?, ?)", rows)


def forget_history(state: State, store: EventStore, currency: str, users: pl.Series) -> None:
    """Follows their removal from the event store. The server may be running."""
    with state.lock("history"):  # a copy of their events may have been under way
        copy_tombstones(state, store)  # from here on, tracking leaves them out
        drain(state, store, currency)  # and so does ingest, of what was acknowledged before
        with state.write() as connection:
            connection.executemany("DELETE FROM history WHERE user_id = ?", [[user] for user in users])
    busy, *_ = state.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise Unavailable(f"The users are forgotten, but the log in {state.folder} is busy. Run this again.")
