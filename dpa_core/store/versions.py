"""The ledger's side of the registry: what was registered, how the gate ruled, and each move of the alias."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from dpa_core import clock
from dpa_core.store.database import Database
from dpa_core.store.ledger import Head
from dpa_core.store.records import from_json, to_json
from dpa_core.store.schema.ledger import alias_moves, registries, versions

Ruling = Literal["promoted", "refused", "passed over", "rolled back"]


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
    target: int | None
    by: str
    pinned: bool
    """The gate may not move the alias on until it is released."""
    done: bool


class Versions:
    def __init__(self, database: Database, model: str) -> None:
        self._database, self._model = database, model
        self._own = versions.c.model == model
        self._identity = sa.select(registries.c.identity).where(registries.c.model == model)

    def add(self, version: Version) -> None:
        values = vars(version) | {"model": self._model, "head": to_json(version.head)}
        with self._database.write() as connection:
            connection.execute(versions.insert().values(values))

    def get(self, number: int) -> Version | None:
        return self._newest(versions.c.number == number)

    def newest(self) -> Version | None:
        return self._newest()

    def promoted_before(self, number: int | None) -> Version | None:
        return self._newest(
            versions.c.gate == "promoted", versions.c.number < number if number else sa.true()
        )

    def champion(self) -> Version | None:
        move = self.last_move()
        number = move and (move.target if move.done else move.source)
        return self.get(number) if number else None

    def rule(self, number: int, gate: Ruling | None, reason: str | None) -> None:
        with self._database.write() as connection:
            ruled = versions.update().where(self._own, versions.c.number == number)
            connection.execute(ruled.values(gate=gate, reason=reason))

    def mark_rolled_back(self, after: int) -> None:
        later = versions.update().where(self._own, versions.c.number > after, versions.c.gate == "promoted")
        with self._database.write() as connection:
            connection.execute(later.values(gate="rolled back", reason=f"to version {after}"))

    def bind(self, identity: str) -> None:
        """Version numbers mean nothing in another registry, so a change of registry starts them afresh."""
        with self._database.write() as connection:
            if connection.scalar(self._identity) != identity:
                for table in (versions, alias_moves, registries):
                    connection.execute(table.delete().where(table.c.model == self._model))
                connection.execute(registries.insert().values(model=self._model, identity=identity))

    def is_bound_to(self, identity: str) -> bool:
        with self._database.read() as connection:
            return bool(connection.scalar(self._identity) == identity)

    def rebind(self, identity: str, numbers: Mapping[int, int]) -> None:
        """To a registry that holds copies of the versions, under these new numbers."""
        with self._database.write() as connection:
            for table, columns in (versions, ["number"]), (alias_moves, ["source", "target"]):
                own = table.c.model == self._model
                rows = [
                    dict(row) | {name: numbers.get(row[name]) for name in columns}
                    for row in connection.execute(table.select().where(own)).mappings()
                    if row[columns[-1]] is None or row[columns[-1]] in numbers
                ]
                connection.execute(table.delete().where(own))
                if rows:
                    connection.execute(table.insert(), rows)
            connection.execute(
                registries.update().where(registries.c.model == self._model).values(identity=identity)
            )

    def last_move(self) -> Move | None:
        query = sa.select(*alias_moves.c["id", "source", "target", "by", "pinned", "done"]).where(
            alias_moves.c.model == self._model
        )
        with self._database.read() as connection:
            row = connection.execute(query.order_by(alias_moves.c.id.desc()).limit(1)).first()
        return Move(*row) if row else None

    def intend_move(self, source: int | None, target: int | None, by: str, pinned: bool = False) -> Move:
        move = {"source": source, "target": target, "by": by, "pinned": pinned, "done": False}
        with self._database.write() as connection:
            insert = alias_moves.insert().values(model=self._model, created_at=clock.now(), **move)
            move_id = connection.execute(insert.returning(alias_moves.c.id)).scalar_one()
        return Move(move_id, source, target, by, pinned, done=False)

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
