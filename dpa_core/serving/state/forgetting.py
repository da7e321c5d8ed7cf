"""Forgotten users, in the serving state. It holds the event store's tombstones, and never their ids."""

from collections.abc import Sequence

import polars as pl

from dpa_core.hashing import hash_texts
from dpa_core.serving.state.interface import State, Transaction
from dpa_core.serving.state.journal import drain
from dpa_core.store.events import EventStore


def is_forgotten(transaction: Transaction, user_id: str | None) -> bool:
    return user_id is not None and bool(forgotten_among(transaction, [user_id]))


def forgotten_among(transaction: Transaction, users: Sequence[str]) -> set[str]:
    if not users or (salt := transaction.salt()) is None:
        return set()
    return {users[place] for place in transaction.buried(list(map(str, hash_texts(users, salt).tolist())))}


def copy_tombstones(state: State, store: EventStore) -> None:
    tombstones = store.tombstones("impressions")
    digests, at_once = list(map(str, tombstones.hashes.get("user_id", ()))), 10 * state.rows_per_commit
    for start in range(0, len(digests), at_once):
        state.commit(_bury, tombstones.salt, digests[start : start + at_once])


def forget_history(state: State, store: EventStore, currency: str, users: pl.Series) -> None:
    """Follows their removal from the event store. The server may be running."""
    with state.lock("history"):  # a copy of their events may have been under way
        copy_tombstones(state, store)  # from here on, tracking leaves them out
        drain(state, store, currency)  # and so does ingest, of what was acknowledged before
        state.erase(users.to_list())


def _bury(transaction: Transaction, salt: int, digests: Sequence[str]) -> None:
    transaction.bury(salt, digests)
