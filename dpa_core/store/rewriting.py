"""Event files written anew, to take the place of others."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl
import pyarrow.parquet as pq
import sqlalchemy as sa

from dpa_core.store import row_groups
from dpa_core.store.events import EventStore
from dpa_core.store.files import FileStore
from dpa_core.store.listing import Extent, WrittenFile, listed_groups, new_file_name
from dpa_core.store.merge import merge
from dpa_core.store.revisions import RETRACTED
from dpa_core.store.row_groups import schema_for
from dpa_core.store.schema.base import total
from dpa_core.store.schema.events import event_files, event_parts

_FILE = event_files.c


@dataclass(frozen=True)
class ListedFile:
    id: int
    name: str
    kind: str
    last_time: int
    rows: int
    events: int
    """Its rows, less those of retracted batches."""
    columns: Sequence[str]


def listed_files(store: EventStore, *conditions: sa.ColumnElement[bool]) -> list[ListedFile]:
    """By their first events."""
    events = sa.select(total(event_parts.c.rows)).where(event_parts.c.file == _FILE.id).scalar_subquery()
    query = sa.select(
        _FILE.id, _FILE.name, _FILE.kind, _FILE.last_time, _FILE.rows, events, _FILE.column_names
    )
    with store.database.read() as connection:
        listed = connection.execute(query.where(*conditions).order_by(_FILE.first_time, _FILE.id)).all()
    return [
        ListedFile(file_id, name, kind, last_time, rows, live, json.loads(columns))
        for file_id, name, kind, last_time, rows, live, columns in listed
    ]


def events_of(store: EventStore, files: Sequence[ListedFile]) -> Iterator[pl.DataFrame]:
    """In order, with every column."""
    with store.database.read() as connection:
        groups = listed_groups(connection, store.files, _FILE.id.in_([file.id for file in files]))
        retracted = pl.Series(connection.scalars(RETRACTED).all(), dtype=pl.Int64).implode()
    for chunk in merge(groups, schema_for(name for file in files for name in file.columns)):
        yield chunk.filter(~pl.col("_batch").is_in(retracted))


def write_file(files: FileStore, kind: str, chunks: Iterable[pl.DataFrame]) -> WrittenFile | None:
    """Streams events that are in order to one file. None if there are none."""
    groups = (group for chunk in chunks for group in chunk.iter_slices(row_groups.ROW_GROUP_ROWS))
    if (first := next(groups, None)) is None:
        return None
    name, extents = new_file_name(kind, first["timestamp"][0]), []
    with (
        files.create(name) as file,
        pq.ParquetWriter(file, first.to_arrow().schema, compression="lz4", write_statistics=False) as writer,
    ):
        for group in chain([first], groups):
            writer.write_table(group.to_arrow())
            extents.append(Extent.of(group))
    return WrittenFile(name, kind, first.columns, extents)
