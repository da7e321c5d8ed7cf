"""What the ledger keeps for ad servers that share a Redis: their keys, and spend as of the last drain."""

from collections.abc import Sequence

import sqlalchemy as sa

from dpa_core.serving.state.interface import Row
from dpa_core.store.database import Database
from dpa_core.store.schema.serving import serving_facts, serving_spend

_FACT = serving_facts.c


class Saved:
    def __init__(self, database: Database) -> None:
        self._database = database

    def fact(self, name: str) -> str | None:
        with self._database.read() as connection:
            return _fact(connection, name)

    def agree(self, name: str, proposal: str) -> str:
        """The first proposal stands."""
        if agreed := self.fact(name):
            return agreed
        with self._database.write() as connection:
            if not (agreed := _fact(connection, name)):
                connection.execute(serving_facts.insert().values(name=name, value=proposal))
        return agreed or proposal

    def note(self, name: str, value: str) -> None:
        with self._database.write() as connection:
            connection.execute(serving_facts.delete().where(_FACT.name == name))
            connection.execute(serving_facts.insert().values(name=name, value=value))

    def stored(self, generation: str) -> int:
        """The commits of that generation, up to this one, are in the event store and the ledger."""
        return int(self.fact(f"stored {generation}") or 0)

    def note_stored(self, generation: str, change: int) -> None:
        if change > self.stored(generation):
            self.note(f"stored {generation}", str(change))

    def has_spend(self) -> bool:
        with self._database.read() as connection:
            return connection.execute(serving_spend.select().limit(1)).first() is not None

    def spend(self) -> Sequence[Row]:
        with self._database.read() as connection:
            return connection.execute(serving_spend.select()).all()

    def save_spend(self, rows: Sequence[Row]) -> None:
        if named := [dict(zip(serving_spend.c.keys(), row, strict=True)) for row in rows]:
            same = [column == sa.bindparam(column.name) for column in serving_spend.primary_key]
            with self._database.write() as connection:
                connection.execute(serving_spend.delete().where(*same), named)
                connection.execute(serving_spend.insert(), named)


def _fact(connection: sa.Connection, name: str) -> str | None:
    value: str | None = connection.scalar(sa.select(_FACT.value).where(_FACT.name == name))
    return value
