"""The stored form of events: typed columns in sorted Parquet row groups."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from dpa_core.store.files import FileStore, Rows

ROW_GROUP_ROWS = 16_384
CHUNK_ROWS = 400_000

TYPED_COLUMNS: dict[str, pl.DataType] = {
    "timestamp": pl.Int64(),
    "_key": pl.UInt64(),
    "_batch": pl.Int64(),
    "_implied": pl.Boolean(),
    "_clicked_at": pl.Int64(),
    "clicked": pl.Boolean(),
    "cost_micros": pl.Int64(),
    "value_micros": pl.Int64(),
}
"""Every other column is text."""

Position = tuple[int, int]
"""An event's place in the stored order: its timestamp, then its key."""


@dataclass(frozen=True, slots=True)
class RowGroup:
    """Consecutive rows of one file, from position `first` to `last`, both included."""

    files: FileStore
    name: str
    first_row: int
    rows: int
    file_rows: int
    first: Position
    last: Position
    batch: int | None
    """None in a scratch or compacted file, which has a `_batch` column of its own."""


def schema_for(columns: Iterable[str]) -> pl.Schema:
    names = dict.fromkeys(["timestamp", "_key", "_batch", *columns])
    return pl.Schema({name: TYPED_COLUMNS.get(name, pl.String()) for name in names})


def position(events: pl.DataFrame, row: int) -> Position:
    return events["timestamp"][row], events["_key"][row]


def in_chunks(groups: Iterable[RowGroup]) -> Iterator[list[RowGroup]]:
    """The groups in their order, about `CHUNK_ROWS` rows at a time."""
    chunk: list[RowGroup] = []
    rows = 0
    for group in groups:
        chunk.append(group)
        rows += group.rows
        if rows >= CHUNK_ROWS:
            yield chunk
            chunk, rows = [], 0
    if chunk:
        yield chunk


def read_groups(groups: Sequence[RowGroup], schema: pl.Schema) -> pl.DataFrame:
    """Every row of one store's groups. A column that a file lacks is null, or false if it is a flag."""
    in_scan_order = [group for group in groups if group.rows == group.file_rows]
    parts = [group for group in groups if group.rows < group.file_rows]
    wanted = [Rows(group.name) for group in in_scan_order]
    for name, shared in groupby(sorted(parts, key=lambda group: group.name), lambda group: group.name):
        neighbours = sorted(shared, key=lambda group: group.first_row)
        wanted += [Rows(name, start, end - start) for start, end in _ranges(neighbours)]
        in_scan_order += neighbours
    events = groups[0].files.read_rows(wanted, schema)
    if any(group.batch is not None for group in groups):
        batches = np.array([group.batch or 0 for group in in_scan_order], np.int64)
        listed = pl.Series("_batch", np.repeat(batches, [group.rows for group in in_scan_order]))
        events = events.with_columns(listed if batches.all() else events["_batch"].fill_null(listed))
    flags = [name for name, dtype in schema.items() if dtype == pl.Boolean]
    return events.with_columns(events[name].fill_null(False) for name in flags)


def filled_columns(footer: pq.FileMetaData) -> set[str]:
    """Those that the file declares to have a value in every row."""
    return {column.name for column in footer.schema if not column.max_definition_level}


def _ranges(groups: Iterable[RowGroup]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for group in groups:
        start = ranges.pop()[0] if ranges and ranges[-1][1] == group.first_row else group.first_row
        ranges.append((start, group.first_row + group.rows))
    return ranges
