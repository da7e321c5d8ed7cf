"""The event store: immutable Parquet files, which count once the database lists them in a batch."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from dpa_core.errors import Unavailable
from dpa_core.hashing import Hashes, stable_hash
from dpa_core.sieve import Sieve
from dpa_core.store import batch_log, revisions
from dpa_core.store.batch_log import Batch, Load
from dpa_core.store.batches import BatchWriter, Origin
from dpa_core.store.database import Database
from dpa_core.store.files import FileStore
from dpa_core.store.id_index import extend_indexes, known_ids, search_indexes
from dpa_core.store.listing import listed_groups
from dpa_core.store.merge import merge
from dpa_core.store.revisions import RETRACTED, Retraction
from dpa_core.store.row_groups import RowGroup, filled_columns, in_chunks, read_groups, schema_for
from dpa_core.store.schema.base import total
from dpa_core.store.schema.events import batch_contents, batches, event_files, event_parts, event_row_groups
from dpa_core.store.tombstones import Tombstones, read_tombstones

_FILE, _GROUP, _PART, _CONTENT = event_files.c, event_row_groups.c, event_parts.c, batch_contents.c
_IDS_PER_QUERY = 10_000
_FOOTERS_AT_ONCE = 16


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
        self.database = database
        self.files = files

    def newest_batch(self) -> int:
        """0 when there is none. A retracted batch keeps its number."""
        with self.database.read() as connection:
            return connection.execute(sa.select(sa.func.max(batches.c.number))).scalar() or 0

    def columns(self, kind: str, batch: int) -> set[str]:
        """The columns that came with a value in some batch up to this one."""
        loaded = (_CONTENT.kind == kind, _CONTENT.batch <= batch, _CONTENT.batch.not_in(RETRACTED))
        query = sa.select(_CONTENT.column_names).where(*loaded).distinct()
        with self.database.read() as connection:
            return {name for names in connection.scalars(query) for name in json.loads(names)}

    def span(self, kind: str, selection: Selection) -> tuple[int, int] | None:
        """Bounds on the lowest and highest selected timestamp, exact if the selection has no times."""
        query = sa.select(sa.func.min(_PART.first_time), sa.func.max(_PART.last_time))
        with self.database.read() as connection:
            lowest, highest = connection.execute(query.where(*_selected_parts(kind, selection))).one()
        if lowest is None:
            return None
        lowest = lowest if selection.start is None else max(lowest, selection.start)
        highest = highest if selection.end is None else min(highest, selection.end - 1)
        return (lowest, highest) if lowest <= highest else None

    def count(self, kind: str, selection: Selection) -> int:
        """An upper bound on the number of selected events, exact if the selection has no times."""
        query = sa.select(total(_PART.rows)).where(*_selected_parts(kind, selection))
        with self.database.read() as connection:
            return connection.scalar(query) or 0

    def with_gaps(self, kind: str, columns: Sequence[str], selection: Selection) -> list[str]:
        """Those of the columns that some selected event may lack. No event is read to tell."""
        with self.database.read() as connection:
            names = connection.scalars(sa.select(_FILE.name).where(*_selected_files(kind, selection))).all()
        filled = set(columns)
        with _files_in_place():
            while filled and names:
                filled = filled.intersection(
                    *map(filled_columns, self.files.footers(names[:_FOOTERS_AT_ONCE]))
                )
                names = names[_FOOTERS_AT_ONCE:]
        return [name for name in columns if name not in filled]

    def scan(
        self, kind: str, columns: Iterable[str], selection: Selection, ordered: bool = True
    ) -> Iterator[pl.DataFrame]:
        """The events in non-empty chunks of 500,000 at most; if `ordered`, by timestamp and then key."""
        schema = schema_for(columns)
        with self.database.read() as connection:
            groups = self._groups(connection, kind, selection)
            unselected = _unselected(connection, groups, selection)
        chunks = merge(groups, schema) if ordered else _unordered(groups, schema)
        return _within(chunks, selection, unselected)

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
        with self.database.read() as connection:
            groups = self._groups_with_ids(connection, kind, event_ids, selection) if len(event_ids) else []
            unselected = _unselected(connection, groups, selection)
        sieve = Sieve(len(event_ids))
        sieve.add(stable_hash(event_ids))
        likely = [
            chunk.filter(sieve.passes(stable_hash(chunk["event_id"])))
            for chunk in _within(_unordered(groups, schema), selection, unselected)
        ]
        wanted = pl.col("event_id").is_in(event_ids.implode())
        return pl.concat([pl.DataFrame(schema=schema), *likely]).filter(wanted)

    def known_ids(self, kind: str, hashes: Hashes) -> Hashes:
        """Those of the sorted hashes that are a stored id's. Only `find` tells whether its event stands."""
        with _files_in_place():
            return known_ids(self.database, self.files, kind, hashes)

    def writing(self, alone: bool = False) -> AbstractContextManager[None]:
        """Whoever adds files holds this, and whoever takes events or files away holds it `alone`."""
        return self.database.lock("events", shared=not alone)

    @contextmanager
    def new_batch(self, kind: str) -> Iterator[BatchWriter]:
        """Excludes other writers of the kind, so a check for duplicates holds until the commit."""
        with (
            self.database.lock(f"ingest-{kind}"),
            self.writing(),
            BatchWriter(self.database, self.files) as writer,
        ):
            yield writer

    def batches(self) -> list[Batch]:
        with self.database.read() as connection:
            return batch_log.read_batches(connection)

    def batch(self, number: int) -> Batch:
        with self.database.read() as connection:
            return batch_log.read_batches(connection, batches.c.number == number)[0]

    def find_batch(self, text: str) -> int:
        """By its number or its file's name. A name means the batch that is not retracted, if there is one."""
        with self.database.read() as connection:
            return batch_log.batch_named(connection, text)

    def loads_like(self, origin: Origin) -> list[Load]:
        """The standing loads of its kind that held the same events or came from the same bytes."""
        with self.database.read() as connection:
            return batch_log.loads_like(connection, origin)

    def batches_with_duplicates_after(self, batch: int) -> list[str]:
        """The names of later files that had rows left out as duplicates of this batch's.

        Once it is retracted, loading them again stores those rows.
        """
        with self.database.read() as connection:
            return batch_log.overlapping_sources(connection, batch)

    def tombstones(self, kind: str) -> Tombstones:
        with self.database.read() as connection:
            return read_tombstones(connection, kind)

    def revision(self) -> int:
        """0 at first. Rises whenever events are retracted, forgotten or deleted by retention."""
        with self.database.read() as connection:
            return revisions.current_revision(connection)

    def retract(self, batch: int, reason: str, by: str) -> Retraction:
        """Hides the batch from every read, and frees its file and its ids to be loaded again."""
        with self.writing(alone=True):
            with self.database.write() as connection:
                retraction = revisions.retract_batch(connection, batch, reason, by)
            for kind in retraction.kinds:
                extend_indexes(self.database, self.files, kind)
        return retraction

    def retractions(self, after_revision: int = 0) -> list[Retraction]:
        """Oldest first."""
        with self.database.read() as connection:
            return revisions.read_retractions(connection, after_revision)

    def horizon(self, kind: str) -> int | None:
        """Retention has deleted events before this time, though some may remain."""
        with self.database.read() as connection:
            return revisions.read_horizon(connection, kind)

    def delete_before(self, kind: str, time: int, batch: int) -> int:
        """Deletes the files that hold only events before `time`, of batches up to `batch`.

        Returns the number of events. A later sweep frees the space.
        """
        with self.writing(alone=True):
            with self.database.write() as connection:
                deleted = revisions.expire_files(connection, kind, time, batch)
            extend_indexes(self.database, self.files, kind)
        return deleted

    def _groups_with_ids(
        self, connection: sa.Connection, kind: str, event_ids: pl.Series, selection: Selection
    ) -> list[RowGroup]:
        query = sa.select(_FILE.id_index).where(*_selected_files(kind, selection), _FILE.has_ids).distinct()
        indexes = [name for name in connection.scalars(query) if name]
        groups = self._groups(connection, kind, selection, _FILE.has_ids, _FILE.id_index.is_(None))
        with _files_in_place():
            hits = search_indexes(self.files, indexes, event_ids) if indexes else []
        for start in range(0, len(hits), _IDS_PER_QUERY):
            among_hits = _GROUP.id.in_(hits[start : start + _IDS_PER_QUERY])
            groups += self._groups(connection, kind, selection, among_hits)
        return groups

    def _groups(
        self, connection: sa.Connection, kind: str, selection: Selection, *conditions: sa.ColumnElement[bool]
    ) -> list[RowGroup]:
        return listed_groups(connection, self.files, *overlapping_groups(kind, selection), *conditions)


def overlapping_groups(kind: str, selection: Selection) -> list[sa.ColumnElement[bool]]:
    """Conditions on files joined to their row groups."""
    return [*_selected_files(kind, selection), *_overlapping(event_row_groups, selection)]


def _selected_files(kind: str, selection: Selection) -> list[sa.ColumnElement[bool]]:
    conditions = [_FILE.kind == kind, _FILE.first_batch <= selection.batch]
    if selection.after_batch:
        conditions.append(_FILE.last_batch > selection.after_batch)
    return conditions + _overlapping(event_files, selection)


def _selected_parts(kind: str, selection: Selection) -> list[sa.ColumnElement[bool]]:
    conditions = [_PART.kind == kind, _PART.batch <= selection.batch]
    if selection.after_batch:
        conditions.append(_PART.batch > selection.after_batch)
    return conditions + _overlapping(event_parts, selection)


def _overlapping(table: sa.Table, selection: Selection) -> list[sa.ColumnElement[bool]]:
    conditions = []
    if selection.start is not None:
        conditions.append(table.c.last_time >= int(selection.start))
    if selection.end is not None:
        conditions.append(table.c.first_time < int(selection.end))
    return conditions


def _unselected(
    connection: sa.Connection, groups: Sequence[RowGroup], selection: Selection
) -> pl.Expr | None:
    """The rows of other batches, or of retracted ones, that compacted files hold too."""
    if all(group.batch is not None for group in groups):
        return None
    retracted = pl.Series(connection.scalars(RETRACTED).all(), dtype=pl.Int64).implode()
    batch = pl.col("_batch")
    return (batch <= selection.after_batch) | (batch > selection.batch) | batch.is_in(retracted)


def _unordered(groups: Sequence[RowGroup], schema: pl.Schema) -> Iterator[pl.DataFrame]:
    return (read_groups(chunk, schema) for chunk in in_chunks(groups))


def _within(
    chunks: Iterable[pl.DataFrame], selection: Selection, unselected: pl.Expr | None
) -> Iterator[pl.DataFrame]:
    with _files_in_place():
        for chunk in chunks:
            if selection.start is not None and (early := chunk["timestamp"] < selection.start).any():
                chunk = chunk.filter(~early)
            if selection.end is not None and (late := chunk["timestamp"] >= selection.end).any():
                chunk = chunk.filter(~late)
            if unselected is not None and (others := chunk.select(unselected).to_series()).any():
                chunk = chunk.filter(~others)
            if not chunk.is_empty():
                yield chunk


@contextmanager
def _files_in_place() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Unavailable(
            f"An event file is missing: {error}. If `dpa forget` or maintenance has just replaced it, run "
            "this again. Otherwise restore events/ from a backup."
        ) from error
