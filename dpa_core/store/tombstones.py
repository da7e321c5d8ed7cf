"""Salted hashes that know a forgotten user's rows again, without keeping any id."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import sqlalchemy as sa

from dpa_core.hashing import Hashes, among, stable_hash
from dpa_core.store.schema.events import tombstone_salt, tombstones

_MARKERS = {"clicks": ("user_id", "impression_id"), "conversions": ("user_id", "impression_id", "click_id")}


def marker_columns(kind: str) -> tuple[str, ...]:
    """The columns that can tell whose event it is."""
    return _MARKERS.get(kind, ("user_id",))


@dataclass(frozen=True)
class Tombstones:
    """False when there are none."""

    salt: int
    hashes: Mapping[str, Hashes]
    """For each column, in order."""

    def __bool__(self) -> bool:
        return bool(self.hashes)

    def cover(self, rows: pl.DataFrame) -> pl.Series:
        """Which rows are a forgotten user's, or point to an event that was."""
        covered = np.zeros(rows.height, bool)
        for name, buried in self.hashes.items():
            if name in rows:
                found = among(stable_hash(rows[name], self.salt), buried)
                covered |= found & rows[name].is_not_null().to_numpy()
        return pl.Series(covered)


def read_tombstones(connection: sa.Connection, kind: str) -> Tombstones:
    hashes = {}
    for name in marker_columns(kind):
        query = (
            sa.select(tombstones.c.hash).where(tombstones.c.column_name == name).order_by(tombstones.c.hash)
        )
        if buried := connection.scalars(query).all():
            hashes[name] = np.array(buried, np.uint64)
    return Tombstones(connection.scalar(sa.select(tombstone_salt.c.salt)) or 0, hashes)


def bury(connection: sa.Connection, column: str, values: pl.Series) -> None:
    salt = connection.scalar(sa.select(tombstone_salt.c.salt))
    if salt is None:
        salt = secrets.randbits(64)
        connection.execute(tombstone_salt.insert().values(salt=salt))
    known = connection.scalars(sa.select(tombstones.c.hash).where(tombstones.c.column_name == column))
    if new := set(stable_hash(values, salt).tolist()).difference(known):
        connection.execute(tombstones.insert(), [{"column_name": column, "hash": each} for each in new])
