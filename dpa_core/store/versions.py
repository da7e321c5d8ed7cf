"""The ledger's side of the registry: what was registered, how the gate ruled, and each move of the alias."""

from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from dpa_core import clock
from dpa_core.store.database import Database
from dpa_core.store.ledger import Head
from dpa_core.store.records import from_json, to_json
from dpa_core.store.schema.ledger import alias_moves, versions

Ruling = Literal["promoted", "refused", "passed over"]


@dataclass(frozen=True)
class Version:
    number: int
    run_id: int
    key: str
    """Names the checkpoint and the settings that shaped the snapshot."""
    head: Head
    gate: Ruling | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Move:
    """Recorded before it is made, so that a crash is not mistaken for a person's move."""

    id: int
    source: int | None
    target: int
    done: bool


class Versions:
    def __init__(self, database: Database, model: str) -> None:
        self._database, self._model = database, model
        self._own = versions.c.model == model

    def add(self, version: Version) -> None:
        values = vars(version) | {"model": self._model, "head": to_json(version.head)}
        with self._database.write() as connection:
            connection.execute(versions.insert().values(values))

    def get(self, number: int) -> Version | None:
        return self._newest(versions.c.number == number)

    def newest(self) -> Version | None:
        return self._newest()

    def champion(self) -> Version | None:
        move = self.last_move()
        number = move and (move.target if move.done else move.source)
        return self.get(number) if number else None

    def rule(self, number: int, gate: Ruling, reason: str) -> None:
        with self._database.write() as connection:
            ruled = versions.update().where(self._own, versions.c.number == number)
            connection.execute(ruled.values(gate=gate, reason=reason))

    def last_move(self) -> Move | None:
        query = sa.select(*alias_moves.c["id", "source", "target", "done"]).where(
            alias_moves.c.model == self._model
        )
        with self._database.read() as connection:
            row = connection.execute(query.order_by(alias_moves.c.id.desc()).limit(1)).first()
        return Move(*row) if row else None

    def intend_move(self, source: int | None, target: int) -> Move:
        values = {
            "model": self._model,
            "created_at": clock.now(),
            "source": source,
            "target": target,
            "done": False,
        }
        with self._database.write() as connection:
            added = connection.execute(alias_moves.insert().values(values).returning(alias_moves.c.id))
            return Move(added.scalar_one(), source, target, done=False)

    def finish_move(self, move: Move) -> None:
        with self._database.write() as connection:
            connection.execute(alias_moves.update().where(alias_moves.c.id == move.id).values(done=True))

    def _newest(self, *conditions: sa.ColumnElement[bool]) -> Version | None:
        query = versions.select().where(self._own, *conditions).order_by(versions.c.number.desc()).limit(1)
        with self._database.read() as connection:
            row = connection.execute(query).first()
        if row is None:
            return None
        return Version(row.number, row.run_id, row.key, from_json(Head, row.head), row.gate, row.reason)
