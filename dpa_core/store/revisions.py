"""Events taken out of the store. Each removal raises its revision, which outdates frozen plans."""

from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import sqlalchemy as sa

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.store.listing import unlist_files
from dpa_core.store.schema.base import total
from dpa_core.store.schema.events import (
    batch_contents,
    batches,
    event_files,
    event_parts,
    event_revisions,
    horizons,
    retractions,
)

RETRACTED = sa.select(retractions.c.batch)
"""The numbers of the retracted batches."""

_FILE, _PART, _CONTENT = event_files.c, event_parts.c, batch_contents.c


@dataclass(frozen=True)
class Retraction:
    revision: int
    batch: int
    kinds: frozenset[str]
    """Implied kinds too."""
    first_time: int
    """Of the batch's earliest event, of any kind."""


def current_revision(connection: sa.Connection) -> int:
    """0 until something is taken out."""
    return connection.scalar(sa.select(sa.func.max(event_revisions.c.number))) or 0


def raise_revision(connection: sa.Connection, cause: Literal["retraction", "forgetting", "retention"]) -> int:
    insert = event_revisions.insert().values(created_at=clock.now(), cause=cause)
    number: int = connection.execute(insert.returning(event_revisions.c.number)).scalar_one()
    return number


def read_retractions(connection: sa.Connection, after_revision: int) -> list[Retraction]:
    rows = connection.execute(
        sa.select(retractions.c.revision, retractions.c.batch, _CONTENT.kind, _CONTENT.first_time)
        .join(batch_contents, _CONTENT.batch == retractions.c.batch)
        .where(retractions.c.revision > after_revision)
        .order_by(retractions.c.revision)
    )
    found = []
    for (revision, batch), contents in groupby(rows, lambda row: (row.revision, row.batch)):
        first_times = {content.kind: content.first_time for content in contents}
        found.append(Retraction(revision, batch, frozenset(first_times), min(first_times.values())))
    return found


def retract_batch(connection: sa.Connection, batch: int, reason: str, by: str) -> Retraction:
    """Rows that share a file with other batches stay in it, unread, until the next compaction."""
    if not (0 < batch < 2**63 and connection.scalar(sa.select(sa.exists().where(batches.c.number == batch)))):
        raise DpaError(f"There is no batch {batch}. `dpa batches` lists them.")
    if connection.scalar(RETRACTED.where(retractions.c.batch == batch)):
        raise DpaError(f"Batch {batch} is already retracted. `dpa batches` says when and why.")
    revision = raise_revision(connection, "retraction")
    connection.execute(retractions.insert().values(batch=batch, revision=revision, reason=reason, by=by))
    connection.execute(event_parts.delete().where(_PART.batch == batch))
    emptied = sa.select(_FILE.id).where(~sa.exists().where(_PART.file == _FILE.id))
    unlist_files(connection, connection.scalars(emptied).all())
    return read_retractions(connection, revision - 1)[0]


def read_horizon(connection: sa.Connection, kind: str) -> int | None:
    time: int | None = connection.scalar(sa.select(horizons.c.time).where(horizons.c.kind == kind))
    return time


def expire_files(connection: sa.Connection, kind: str, time: int, batch: int) -> int:
    """Unlists the files that lie wholly before `time` and up to `batch`. Returns their events' number."""
    expired = sa.select(_FILE.id).where(_FILE.kind == kind, _FILE.last_time < time, _FILE.last_batch <= batch)
    events: int = connection.scalar(sa.select(total(_PART.rows)).where(_PART.file.in_(expired))) or 0
    if events:
        unlist_files(connection, connection.scalars(expired).all())
        horizon = max(time, read_horizon(connection, kind) or time)
        connection.execute(horizons.delete().where(horizons.c.kind == kind))
        connection.execute(horizons.insert().values(kind=kind, time=horizon))
        raise_revision(connection, "retention")
    return events
