"""Event files and their entries in the database: a file counts from the commit that lists it."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import uuid4

import polars as pl
import sqlalchemy as sa

from dpa_core import clock
from dpa_core.store.files import FileStore
from dpa_core.store.row_groups import RowGroup, position
from dpa_core.store.schema.events import event_files, event_parts, event_row_groups

_FILE, _GROUP = event_files.c, event_row_groups.c


@dataclass(frozen=True)
class Extent:
    """The size and the ends of one row group."""

    rows: int
    first_time: int
    first_key: int
    last_time: int
    last_key: int

    @classmethod
    def of(cls, events: pl.DataFrame) -> "Extent":
        return cls(events.height, *position(events, 0), *position(events, -1))


@dataclass(frozen=True)
class WrittenFile:
    """On disk, and not yet listed."""

    name: str
    kind: str
    columns: Sequence[str]
    groups: Sequence[Extent]

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)


def new_file_name(kind: str, time: int) -> str:
    return f"events/{kind}/{clock.iso(time)[:10]}/{uuid4().hex}.parquet"


def list_file(connection: sa.Connection, file: WrittenFile, first_batch: int, last_batch: int) -> int:
    """Returns the file's id. The caller lists its parts."""
    insert = event_files.insert().values(
        name=file.name,
        kind=file.kind,
        first_batch=first_batch,
        last_batch=last_batch,
        first_time=file.groups[0].first_time,
        last_time=file.groups[-1].last_time,
        rows=file.rows,
        column_names=json.dumps(sorted(file.columns)),
        has_ids="event_id" in file.columns,
    )
    file_id: int = connection.execute(insert.returning(_FILE.id)).scalar_one()
    groups, first_row = [], 0
    for group in file.groups:
        groups.append({"file": file_id, "first_row": first_row, **vars(group)})
        first_row += group.rows
    connection.execute(event_row_groups.insert(), groups)
    return file_id


def unlist_files(connection: sa.Connection, file_ids: Collection[int]) -> None:
    """They stay for running readers, until a sweep.

    Their id indexes go with them, so that no index in use remembers an event that has gone.
    """
    for file_id in file_ids:
        delete = event_files.delete().where(_FILE.id == file_id)
        connection.execute(event_parts.delete().where(event_parts.c.file == file_id))
        connection.execute(event_row_groups.delete().where(_GROUP.file == file_id))
        kind, index = connection.execute(delete.returning(_FILE.kind, _FILE.id_index)).one()
        if index:
            sharing = event_files.update().where(_FILE.kind == kind, _FILE.has_ids, _FILE.id_index == index)
            connection.execute(sharing.values(id_index=None))


def listed_groups(
    connection: sa.Connection, files: FileStore, *conditions: sa.ColumnElement[bool]
) -> list[RowGroup]:
    only_batch = sa.case((_FILE.first_batch == _FILE.last_batch, _FILE.first_batch))
    query = sa.select(
        *(_FILE.name, _FILE.rows, only_batch, _GROUP.first_row, _GROUP.rows),
        *(_GROUP.first_time, _GROUP.first_key, _GROUP.last_time, _GROUP.last_key),
    )
    listed = connection.execute(query.join_from(event_files, event_row_groups).where(*conditions)).all()
    return [
        RowGroup(files, name, row, rows, file_rows, (start, low), (end, high), batch)
        for name, file_rows, batch, row, rows, start, low, end, high in listed
    ]
