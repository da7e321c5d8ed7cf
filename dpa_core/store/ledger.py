"""One model's chain of steps, as stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from dpa_core.chain.steps import Marks, Position, Step, Verdict
from dpa_core.evaluation.gate import Duel
from dpa_core.evaluation.metrics import Metrics
from dpa_core.offset.settings import Rates
from dpa_core.store.database import Database
from dpa_core.store.records import from_json, to_json
from dpa_core.store.revisions import current_revision
from dpa_core.store.schema.ledger import steps, verdicts

_LIVE = steps.c.abandoned_by.is_(None)


class HeadMoved(Exception):
    """Another run has committed, or stored events were withdrawn, since this one planned."""


@dataclass(frozen=True)
class Head:
    """A point of the chain from which training can resume."""

    generation: int
    position: Position
    fingerprint: str
    """Of the features and sizes. A checkpoint is never resumed under another."""
    checkpoint: str | None = None
    """None until something has been learned."""
    events: int = 0
    positives: int = 0
    revision: int = 0
    """The event store's, so that a later retraction can tell what it affects."""
    step_id: int = 0
    logged_fingerprint: str | None = None
    """What the fingerprint would be with no catalogs, campaigns or settings for pixels' ids."""


@dataclass(frozen=True)
class Result:
    """How a step's examples were predicted before they were learned."""

    events: int = 0
    """Exact, where the metrics count by weight."""
    metrics: Metrics = field(default_factory=Metrics)
    duel: Duel = field(default_factory=Duel)
    catalog_version: int = 0
    """The one that described them."""
    rates: Rates | None = None
    """Where tuning stood after them."""


@dataclass(frozen=True)
class Entry:
    id: int
    generation: int
    run_id: int
    marks: Marks
    result: Result


class Ledger:
    def __init__(self, database: Database, model: str) -> None:
        self._database, self._model = database, model
        self._own = steps.c.model == model

    def head(self) -> Head | None:
        return next(self.heads(), None)

    def heads(self, until: int | None = None) -> Iterator[Head]:
        """The live lineage's points that end by `until`, newest first."""
        query = sa.select(steps.c.id, steps.c.head).where(self._own, _LIVE, steps.c.head.is_not(None))
        query = page = query.where(sa.true() if until is None else steps.c.end <= until)
        while True:
            with self._database.read() as connection:
                row = connection.execute(page.order_by(steps.c.id.desc()).limit(1)).first()
            if row is None:
                return
            yield replace(from_json(Head, row.head), step_id=row.id)
            page = query.where(steps.c.id < row.id)

    def is_live(self, head: Head) -> bool:
        """Whether all that it learned is still part of the live lineage."""
        return not self._entries(_leading_to(head), ~_LIVE)

    def marks_over(self, start: int, end: int) -> list[tuple[Marks, int]]:
        """Of the live steps that passed over that range, in order, each with its catalog version."""
        live = sa.select(steps.c.end, steps.c.batch, steps.c.result["catalog_version"].as_integer())
        live = live.where(self._own, _LIVE).order_by(steps.c.end, steps.c.id)
        with self._database.read() as connection:
            inside = connection.execute(live.where(steps.c.end > start, steps.c.end < end)).all()
            last = connection.execute(live.where(steps.c.end >= end).limit(1)).all()
        return [(Marks(until, batch), version or 0) for until, batch, version in (*inside, *last)]

    def judged_by(self, head: Head, window: int) -> int | None:
        """The run that gave the window its latest verdict."""
        query = (
            sa.select(steps.c.run_id)
            .join(verdicts)
            .where(self._own, _leading_to(head), verdicts.c.window == window)
        )
        with self._database.read() as connection:
            return connection.execute(query.order_by(steps.c.id.desc()).limit(1)).scalar()

    def reach(self) -> int | None:
        """The furthest that any generation has come; a rebuild is not done before it is there."""
        with self._database.read() as connection:
            return connection.execute(sa.select(sa.func.max(steps.c.end)).where(self._own)).scalar()

    def verdicts(self, head: Head, start: int, end: int | None = None) -> list[Verdict]:
        """Each window's latest verdict as of `head`, in time order."""
        latest = (
            sa.select(sa.func.max(verdicts.c.step_id), verdicts.c.window)
            .join(steps)
            .where(self._own, _leading_to(head))
            .where(verdicts.c.window >= start, verdicts.c.window < (end or head.position.marks.end))
            .group_by(verdicts.c.window)
        )
        query = sa.select(verdicts.c.verdict).where(
            sa.tuple_(verdicts.c.step_id, verdicts.c.window).in_(latest)
        )
        with self._database.read() as connection:
            return [from_json(Verdict, row) for row in connection.scalars(query.order_by(verdicts.c.window))]

    def lineage(self, head: Head, after: int) -> list[Entry]:
        """The steps that led to `head`, abandoned since or not, that end after that time."""
        return self._entries(_leading_to(head), steps.c.end > after)

    def to_log(self, run_id: int, head: Head) -> list[Entry]:
        """Steps up to `head` that no other run has logged, such as those of one that died."""
        unlogged = sa.or_(steps.c.logged_by.is_(None), steps.c.logged_by == run_id)
        return self._entries(unlogged, _LIVE, steps.c.id <= head.step_id)

    def mark_logged(self, run_id: int, head: Head) -> None:
        waiting = steps.update().where(self._own, steps.c.logged_by.is_(None), ~steps.c.empty)
        with self._database.write() as connection:
            connection.execute(waiting.where(steps.c.id <= head.step_id).values(logged_by=run_id))

    def made_by(self, head: Head) -> int | None:
        """The run that committed it."""
        with self._database.read() as connection:
            return connection.execute(sa.select(steps.c.run_id).where(steps.c.id == head.step_id)).scalar()

    def commit(
        self, run_id: int, expected: int, parent: int, made: Sequence[tuple[Step, Result]], head: Head
    ) -> Head:
        """Appends to step `parent`, abandoning any after it, if step `expected` is still the newest."""
        with self._database.write() as connection:
            if current_revision(connection) != head.revision:
                raise HeadMoved
            newest = self._branch(connection, expected, parent, head.generation)
            if newest and newest.empty and newest.generation == head.generation and not made[0][0].verdicts:
                connection.execute(steps.delete().where(steps.c.id == newest.id))  # the stretch goes on
            rows = [self._row(run_id, head.generation, step, result) for step, result in made]
            rows[-1]["head"] = to_json(head)
            ids = connection.scalars(
                steps.insert().returning(steps.c.id, sort_by_parameter_order=True), rows
            ).all()
            judged = [
                {"step_id": step_id, "window": verdict.window, "verdict": to_json(verdict)}
                for step_id, (step, _) in zip(ids, made, strict=True)
                for verdict in step.verdicts
            ]
            if judged:
                connection.execute(verdicts.insert(), judged)
        return replace(head, step_id=ids[-1])

    def rewind(self, run_id: int, head: Head, target: Head) -> None:
        """Starts a generation at `target`. Abandoned steps of its lineage come back as copies."""
        generation = head.generation + 1
        with self._database.write() as connection:
            lost = connection.execute(
                steps.select().where(self._own, _leading_to(target), ~_LIVE).order_by(steps.c.id)
            ).all()
            self._branch(connection, head.step_id, target.step_id, generation)
            for row in lost:
                values = row._asdict() | {"generation": generation, "abandoned_by": None}
                del values["id"]
                copy = connection.execute(steps.insert().values(values).returning(steps.c.id)).scalar_one()
                judged = sa.select(sa.literal(copy), verdicts.c.window, verdicts.c.verdict).where(
                    verdicts.c.step_id == row.id
                )
                connection.execute(verdicts.insert().from_select(list(verdicts.c), judged))
            marker = self._row(run_id, generation, Step(target.position.marks), Result())
            connection.execute(
                steps.insert().values(marker | {"head": to_json(replace(target, generation=generation))})
            )

    def _branch(
        self, connection: sa.Connection, expected: int, parent: int, generation: int
    ) -> sa.Row[Any, Any, Any] | None:
        """Returns the newest step, which must be `expected`, having abandoned those after `parent`."""
        query = sa.select(steps.c.id, steps.c.generation, steps.c.empty).where(self._own)
        newest = connection.execute(query.order_by(steps.c.id.desc()).limit(1)).first()
        if (newest.id if newest else 0) != expected:
            raise HeadMoved
        connection.execute(
            steps.update().where(self._own, _LIVE, steps.c.id > parent).values(abandoned_by=generation)
        )
        return newest

    def _row(self, run_id: int, generation: int, step: Step, result: Result) -> dict[str, object]:
        return {
            "model": self._model,
            "generation": generation,
            "run_id": run_id,
            "end": step.marks.end,
            "batch": step.marks.batch,
            "empty": not step.verdicts,
            "result": to_json(result),
            "head": None,
        }

    def _entries(self, *conditions: sa.ColumnElement[bool]) -> list[Entry]:
        query = sa.select(*steps.c["id", "generation", "run_id", "end", "batch", "result"])
        with self._database.read() as connection:
            rows = connection.execute(
                query.where(self._own, ~steps.c.empty, *conditions).order_by(steps.c.id)
            )
            return [
                Entry(
                    row.id,
                    row.generation,
                    row.run_id,
                    Marks(row.end, row.batch),
                    from_json(Result, row.result),
                )
                for row in rows
            ]


def _leading_to(head: Head) -> sa.ColumnElement[bool]:
    return sa.and_(steps.c.id <= head.step_id, sa.or_(_LIVE, steps.c.abandoned_by > head.generation))
