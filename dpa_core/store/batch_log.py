"""The record of what was loaded, which outlives the events themselves."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import PurePath
from typing import Any

import sqlalchemy as sa

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.store.batches import Origin
from dpa_core.store.revisions import RETRACTED
from dpa_core.store.schema.events import batch_contents, batch_overlaps, batches, event_revisions, retractions

_BATCH, _CONTENT, _OVERLAP = batches.c, batch_contents.c, batch_overlaps.c
_CANDIDATES_SHOWN = 10


@dataclass(frozen=True)
class Batch:
    """Its events and times are as loaded, and leave implied events out."""

    number: int
    kind: str
    source: str
    loaded_at: int
    events: int
    first_time: int
    last_time: int
    retracted_at: int | None
    retracted_by: str | None
    reason: str | None


@dataclass(frozen=True)
class Load:
    """A file's first load that still stands."""

    batch: int
    origin: Origin
    incomplete: bool
    """Some of its rows were left out as duplicates of a batch that has since been retracted."""


def read_batches(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Batch]:
    query = (
        sa.select(
            *(_BATCH.number, _BATCH.kind, _BATCH.source, _BATCH.loaded_at),
            *(_CONTENT.rows, _CONTENT.first_time, _CONTENT.last_time),
            *(event_revisions.c.created_at, retractions.c.by, retractions.c.reason),
        )
        .join_from(
            batches, batch_contents, (_CONTENT.batch == _BATCH.number) & (_CONTENT.kind == _BATCH.kind)
        )
        .outerjoin(retractions, retractions.c.batch == _BATCH.number)
        .outerjoin(event_revisions, event_revisions.c.number == retractions.c.revision)
    )
    rows: Iterable[Sequence[Any]] = connection.execute(query.where(*conditions).order_by(_BATCH.number))
    return [Batch(*row) for row in rows]


def batch_named(connection: sa.Connection, text: str) -> int:
    if text.isdecimal() and len(text) < 19 and read_batches(connection, _BATCH.number == int(text)):
        return int(text)
    named = read_batches(connection, _BATCH.source == printable_name(text))
    candidates = [batch for batch in named if batch.retracted_at is None] or named[-1:]
    if not candidates:
        raise DpaError(f"No batch has the number or the file name {text!r}. `dpa batches` lists them.")
    if len(candidates) > 1:
        newest = "; ".join(
            f"{batch.number} ({batch.events:,} {batch.kind}, loaded {clock.iso(batch.loaded_at)})"
            for batch in candidates[-_CANDIDATES_SHOWN:]
        )
        more = "; and earlier ones, which `dpa batches` lists" if len(candidates) > _CANDIDATES_SHOWN else ""
        raise DpaError(f"{len(candidates):,} batches came from {text!r}. Give one's number: {newest}{more}.")
    return candidates[0].number


def printable_name(path: str) -> str:
    """A file's name as batches record it. On disk it need not be UTF-8."""
    return PurePath(path).name.encode(errors="replace").decode()


def loads_like(connection: sa.Connection, origin: Origin) -> list[Load]:
    same = _BATCH.fingerprint == origin.fingerprint
    if origin.source_digest:
        same |= _BATCH.source_digest == origin.source_digest
    incomplete = sa.exists().where(_OVERLAP.batch == _BATCH.number, _OVERLAP.earlier_batch.in_(RETRACTED))
    query = sa.select(_BATCH.number, incomplete, *(_BATCH[field.name] for field in fields(Origin))).where(
        _BATCH.kind == origin.kind, same, _BATCH.completes.is_(None), _BATCH.number.not_in(RETRACTED)
    )
    rows = connection.execute(query.order_by(_BATCH.number))
    return [Load(number, Origin(*rest), lacks) for number, lacks, *rest in rows]


def own_columns(connection: sa.Connection, kind: str, after_batch: int, batch: int) -> set[str]:
    """The columns of the events in these batches that no other event implies."""
    query = (
        sa.select(_CONTENT.column_names)
        .join_from(batch_contents, batches)
        .where(_CONTENT.kind == kind, _BATCH.kind == kind, _BATCH.number.between(after_batch + 1, batch))
        .where(_BATCH.number.not_in(RETRACTED))
    )
    return {name for names in connection.scalars(query.distinct()) for name in json.loads(names)}


def overlapping_sources(connection: sa.Connection, batch: int) -> list[str]:
    standing = _OVERLAP.batch.is_(None) | _OVERLAP.batch.not_in(RETRACTED)
    query = sa.select(_OVERLAP.source).where(_OVERLAP.earlier_batch == batch, standing).order_by(_OVERLAP.id)
    return list(dict.fromkeys(connection.scalars(query)))
