"""The event store: immutable Parquet files, which count once the database lists them in a batch."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import polars as pl
import sqlalchemy as sa

from dpa_core.store.batches import BatchWriter, Origin
from dpa_core.store.database import Database
from dpa_core.store.files import FileStore
from dpa_core.store.id_index import search_indexes
from dpa_core.store.merge import merge
from dpa_core.store.row_groups import RowGroup, in_chunks, read_groups, schema_for
from dpa_core.store.schema.events import batches, event_files, event_row_groups

_FILE, _GROUP = event_files.c, event_row_groups.c
_IDS_PER_QUERY = 10_000


@dataclass(frozen=True)
class Selection:
    """The events of batches in (`after_batch`, `batch`] whose times are in [`start`, `end`)."""

    batch: int
    start: int | None = None
    end: int | None = None
    after_batch: int = 0


class EventStore:
    """Frames from here hold `timestamp`, `_key` and `_batch`, then the columns asked for."""

    def __init__(self, database: Database, files: FileStore) -> None:
        self._database = database
        self.files = files

    def newest_batch(self) -> int:
        """0 when there is none."""
        with self._database.read() as connection:
            return connection.execute(sa.select(sa.func.max(batches.c.number))).scalar() or 0

    def columns(self, kind: str, batch: int) -> set[str]:
        """The columns that have a value in some batch up to this one."""
        query = sa.select(_FILE.column_names).where(*_selected_files(kind, Selection(batch))).distinct()
        with self._database.read() as connection:
            return {name for names in connection.scalars(query) for name in json.loads(names)}

    def span(self, kind: str, selection: Selection) -> tuple[int, int] | None:
        """Bounds on the lowest and highest selected timestamp, exact if the selection has no times."""
        query = _over_groups(kind, selection, sa.func.min(_GROUP.first_time), sa.func.max(_GROUP.last_time))
        with self._database.read() as connection:
            lowest, highest = connection.execute(query).one()
        if lowest is None:
            return None
        lowest = lowest if selection.start is None else max(lowest, selection.start)
        highest = highest if selection.end is None else min(highest, selection.end - 1)
        return (lowest, highest) if lowest <= highest else None

    def count(self, kind: str, selection: Selection) -> int:
        """An upper bound on the number of selected events, exact if the selection has no times."""
        with self._database.read() as connection:
            return connection.execute(_over_groups(kind, selection, sa.func.sum(_GROUP.rows))).scalar() or 0

    def scan(
        self, kind: str, columns: Iterable[str], selection: Selection, ordered: bool = True
    ) -> Iterator[pl.DataFrame]:
        """The events in non-empty chunks of 500,000 at most; if `ordered`, by timestamp and then key."""
        schema = schema_for(columns)
        with self._database.read() as connection:
            groups = self._groups(connection, kind, selection)
        return _within(merge(groups, schema) if ordered else _unordered(groups, schema), selection)

    def read(self, kind: str, columns: Iterable[str], selection: Selection) -> pl.DataFrame:
        """The events as one frame, in no particular order."""
        schema = schema_for(columns)
        return pl.concat([pl.DataFrame(schema=schema), *self.scan(kind, schema, selection, ordered=False)])

    def find(
        self, kind: str, event_ids: pl.Series, columns: Iterable[str], selection: Selection
    ) -> pl.DataFrame:
        """The selected events that have these ids, implied ones too, with `event_id` and `_implied`."""
        schema = schema_for(["event_id", "_implied", *columns])
        event_ids = event_ids.cast(pl.String).drop_nulls().unique()
        groups = self._groups_with_ids(kind, event_ids, selection) if len(event_ids) else []
        wanted = pl.col("event_id").is_in(event_ids.implode())
        found = [chunk.filter(wanted) for chunk in _within(_unordered(groups, schema), selection)]
        return pl.concat([pl.DataFrame(schema=schema), *found])

    @contextmanager
    def new_batch(self, kind: str) -> Iterator[BatchWriter]:
        """Excludes other writers of the kind, so a check for duplicates holds until the commit."""
        with self._database.lock(f"ingest-{kind}"), BatchWriter(self._database, self.files) as writer:
            yield writer

    def batches_like(self, origin: Origin) -> list[Origin]:
        """The batches of its kind that hold the same events or came from the same bytes."""
        same = batches.c.fingerprint == origin.fingerprint
        if origin.source_digest:
            same |= batches.c.source_digest == origin.source_digest
        query = sa.select(*(batches.c[field.name] for field in fields(Origin)))
        with self._database.read() as connection:
            rows = connection.execute(query.where(batches.c.kind == origin.kind, same))
            return [Origin(*row) for row in rows]

    def _groups_with_ids(self, kind: str, event_ids: pl.Series, selection: Selection) -> list[RowGroup]:
        query = sa.select(_FILE.id_index).where(*_selected_files(kind, selection), _FILE.has_ids).distinct()
        with self._database.read() as connection:
            indexes = [name for name in connection.scalars(query) if name]
            groups = self._groups(connection, kind, selection, _FILE.has_ids, _FILE.id_index.is_(None))
            hits = search_indexes(self.files, indexes, event_ids) if indexes else []
            for start in range(0, len(hits), _IDS_PER_QUERY):
                among_hits = _GROUP.id.in_(hits[start : start + _IDS_PER_QUERY])
                groups += self._groups(connection, kind, selection, among_hits)
        return groups

    def _groups(
        self, connection: sa.Connection, kind: str, selection: Selection, *conditions: sa.ColumnElement[bool]
    ) -> list[RowGroup]:
        query = _over_groups(
            kind,
            selection,
            *(_FILE.name, _FILE.rows, _FILE.batch, _GROUP.first_row, _GROUP.rows),
            *(_GROUP.first_time, _GROUP.first_key, _GROUP.last_time, _GROUP.last_key),
        )
        listed = connection.execute(query.where(*conditions)).all()
        return [
            RowGroup(str(self.files.path(name)), row, rows, file_rows, (start, low), (end, high), batch)
            for name, file_rows, batch, row, rows, start, low, end, high in listed
        ]


def _selected_files(kind: str, selection: Selection) -> list[sa.ColumnElement[bool]]:
    """Every read passes here, so this alone decides which files count."""
    conditions = [_FILE.kind == kind, _FILE.batch <= selection.batch]
    if selection.after_batch:
        conditions.append(_FILE.batch > selection.after_batch)
    return conditions + _overlapping(event_files, selection)


def _overlapping(table: sa.Table, selection: Selection) -> list[sa.ColumnElement[bool]]:
    conditions = []
    if selection.start is not None:
        conditions.append(table.c.last_time >= int(selection.start))
    if selection.end is not None:
        conditions.append(table.c.first_time < int(selection.end))
    return conditions


def _over_groups(
    kind: str, selection: Selection, *values: sa.ColumnElement[Any]
) -> sa.Select[*tuple[Any, ...]]:
    return (
        sa.select(*values)
        .select_from(event_files.join(event_row_groups))
        .where(*_selected_files(kind, selection), *_overlapping(event_row_groups, selection))
    )


def _unordered(groups: Sequence[RowGroup], schema: pl.Schema) -> Iterator[pl.DataFrame]:
    return (read_groups(chunk, schema) for chunk in in_chunks(groups))


def _within(chunks: Iterable[pl.DataFrame], selection: Selection) -> Iterator[pl.DataFrame]:
    for chunk in chunks:
        if selection.start is not None and (early := chunk["timestamp"] < selection.start).any():
            chunk = chunk.filter(~early)
        if selection.end is not None and (late := chunk["timestamp"] >= selection.end).any():
            chunk = chunk.filter(~late)
        if not chunk.is_empty():
            yield chunk
