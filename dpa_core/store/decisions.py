"""What people have decided about windows. A decision overrules validation, in rebuilds too."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from dpa_core.clock import iso
from dpa_core.store.database import Database
from dpa_core.store.schema.ledger import decisions

Action = Literal["accept", "skip", "hold"]


@dataclass(frozen=True)
class Decision:
    action: Action
    by: str
    reason: str
    created_at: int
    spares_until: int = 0
    """What the window had on time before this is not in question, and a rebuild learns it as usual."""

    def __str__(self) -> str:
        done = {"accept": "accepted", "skip": "skipped", "hold": "held"}[self.action]
        return f"{done} by {self.by} at {iso(self.created_at)}" + (f": {self.reason}" if self.reason else "")

    @property
    def faults(self) -> tuple[str, ...]:
        return () if self.action == "accept" else (str(self),)


class Decisions:
    def __init__(self, database: Database, model: str) -> None:
        self._database, self._model = database, model

    def add(self, decided: Mapping[int, Decision]) -> None:
        if rows := [
            {"model": self._model, "window": window, **vars(decision)} for window, decision in decided.items()
        ]:
            with self._database.write() as connection:
                connection.execute(decisions.insert(), rows)

    def mark(self) -> int:
        """Rises with each decision, so that a frozen plan can tell that it is out of date."""
        query = sa.select(sa.func.max(decisions.c.id)).where(decisions.c.model == self._model)
        with self._database.read() as connection:
            return connection.execute(query).scalar() or 0

    def latest(self) -> dict[int, Decision]:
        """By window. Earlier decisions stay on record in the table."""
        query = sa.select(*decisions.c["window", "action", "by", "reason", "created_at", "spares_until"])
        with self._database.read() as connection:
            rows = connection.execute(query.where(decisions.c.model == self._model).order_by(decisions.c.id))
            return {window: Decision(*values) for window, *values in rows}
