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
            _note(connection, name, value)

    def stored(self, generation: str) -> int:
        """The commits of that generation, up to this one, are in the event store and the ledger."""
        return int(self.fact(f"stored {generation}") or 0)

    def batch(self) -> int:
        """The ad server's events are in the saved spend up to this batch, and no further."""
        return int(self.fact("batch") or 0)

    def has_spend(self) -> bool:
        with self._database.read() as connection:
            return connection.execute(serving_spend.select().limit(1)).first() is not None

    def spend(self) -> Sequence[Row]:
        with self._database.read() as connection:
            return connection.execute(serving_spend.select()).all()

    def note_drain(self, generation: str, change: int, batch: int, spend: Sequence[Row]) -> None:
        """All or nothing, so that after a loss each report is either in this spend or sent again."""
        if change <= self.stored(generation):
            return
        named = [dict(zip(serving_spend.c.keys(), row, strict=True)) for row in spend]
        same = [column == sa.bindparam(column.name) for column in serving_spend.primary_key]
        with self._database.write() as connection:
            if named:
                connection.execute(serving_spend.delete().where(*same), named)
                connection.execute(serving_spend.insert(), named)
            _note(connection, f"stored {generation}", str(change))
            _note(connection, "batch", str(batch))


def _note(connection: sa.Connection, name: str, value: str) -> None:
    connection.execute(serving_facts.delete().where(_FACT.name == name))
    connection.execute(serving_facts.insert().values(name=name, value=value))


def _fact(connection: sa.Connection, name: str) -> str | None:
    value: str | None = connection.scalar(sa.select(_FACT.value).where(_FACT.name == name))
    return value
