"""Adding events: files are written first, and one transaction lists them as a batch."""

import json
from dataclasses import asdict, dataclass
from types import TracebackType
from typing import Self
from uuid import uuid4

import polars as pl
import sqlalchemy as sa

from dpa_core import clock
from dpa_core.store import row_groups
from dpa_core.store.database import Database
from dpa_core.store.files import FileStore
from dpa_core.store.id_index import extend_indexes
from dpa_core.store.row_groups import in_order, position, schema_for
from dpa_core.store.schema.events import batches, event_files, event_row_groups


@dataclass(frozen=True)
class Origin:
    """Where a batch came from, in enough detail to know the same data again."""

    kind: str
    source: str
    """The file's name."""
    fingerprint: str
    """Of the events as stored, whatever their order and format."""
    source_digest: str | None
    """Of the file's bytes, unzipped. None for rows that came from memory."""
    mapping_digest: str
    advertiser_id: str | None
    """The advertiser that the whole file was loaded for, if any."""


@dataclass(frozen=True)
class _Written:
    name: str
    kind: str
    columns: list[str]
    groups: list[dict[str, int]]


class BatchWriter:
    """Nothing is visible before `commit`, and leaving the block without it removes the files."""

    def __init__(self, database: Database, files: FileStore) -> None:
        self._database = database
        self._files = files
        self._written: list[_Written] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, _error: BaseException | None, _trace: TracebackType | None) -> None:
        for file in self._written:
            self._files.delete(file.name)

    def add(self, kind: str, events: pl.DataFrame) -> None:
        """Writes events in their stored form as one file."""
        if events.is_empty():
            return
        schema = schema_for(events.columns)
        filled = pl.DataFrame([column.cast(schema[column.name]) for column in events if column.count()])
        events = in_order(filled).rechunk()
        day = clock.iso(events["timestamp"][0])[:10]
        name = f"events/{kind}/{day}/{uuid4().hex}.parquet"
        size = row_groups.ROW_GROUP_ROWS
        with self._files.create(name) as file:
            events.write_parquet(file, compression="lz4", statistics=False, row_group_size=size)
        groups = [_listing(events.slice(start, size), start) for start in range(0, events.height, size)]
        self._written.append(_Written(name, kind, sorted(events.columns), groups))

    def commit(self, origin: Origin) -> int:
        """Returns the batch's number."""
        with self._database.write() as connection:
            insert = batches.insert().values(loaded_at=clock.now(), **asdict(origin))
            number: int = connection.execute(insert.returning(batches.c.number)).scalar_one()
            for file in self._written:
                _list_file(connection, number, file)
            # From here an interruption may leave unlisted files, but never a listing without its files.
            listed, self._written = self._written, []
        for kind in sorted({file.kind for file in listed if "event_id" in file.columns}):
            extend_indexes(self._database, self._files, kind)
        return number


def _listing(group: pl.DataFrame, first_row: int) -> dict[str, int]:
    (first_time, first_key), (last_time, last_key) = position(group, 0), position(group, -1)
    return {
        "first_row": first_row,
        "rows": group.height,
        "first_time": first_time,
        "first_key": first_key,
        "last_time": last_time,
        "last_key": last_key,
    }


def _list_file(connection: sa.Connection, batch: int, file: _Written) -> None:
    insert = event_files.insert().values(
        name=file.name,
        batch=batch,
        kind=file.kind,
        first_time=file.groups[0]["first_time"],
        last_time=file.groups[-1]["last_time"],
        rows=sum(group["rows"] for group in file.groups),
        column_names=json.dumps(file.columns),
        has_ids="event_id" in file.columns,
    )
    file_id = connection.execute(insert.returning(event_files.c.id)).scalar_one()
    connection.execute(event_row_groups.insert(), [{"file": file_id, **group} for group in file.groups])
