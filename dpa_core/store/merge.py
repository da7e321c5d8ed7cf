"""Sorted files read as one sorted stream, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from dpa_core.store import row_groups
from dpa_core.store.local_files import LocalFiles
from dpa_core.store.row_groups import Position, RowGroup, in_chunks, position, read_groups
from dpa_core.store.sorting import Order, sort_order

MAX_WAITING_ROWS = 1_000_000
"""How many rows may wait in memory for earlier ones. Deeper overlaps are merged on disk first."""
_END = (2**63 - 1, 0)


def merge(groups: Sequence[RowGroup], schema: pl.Schema) -> Iterator[pl.DataFrame]:
    """All rows of the groups, in order of position."""
    if _deepest_overlap(groups) <= MAX_WAITING_ROWS:
        yield from _merge_in_memory(groups, schema)
        return
    with TemporaryDirectory(prefix="dpa-merge-") as scratch:
        merged = [group for share in _shares(groups) for group in _merge_to_file(share, schema, scratch)]
        yield from merge(merged, schema)


def _merge_in_memory(groups: Sequence[RowGroup], schema: pl.Schema) -> Iterator[pl.DataFrame]:
    """Reads groups in order of their first rows: what lies before the next unread group is complete."""
    chunks = list(in_chunks(sorted(groups, key=lambda group: group.first)))
    waiting = pl.DataFrame(schema=schema)
    for chunk, limit in zip(chunks, [*(chunk[0].first for chunk in chunks[1:]), _END], strict=False):
        waiting = pl.concat([waiting, read_groups(chunk, schema)])
        pieces, waiting = _take_complete(waiting, limit)
        yield from pieces


def _take_complete(events: pl.DataFrame, limit: Position) -> tuple[Iterator[pl.DataFrame], pl.DataFrame]:
    """The events up to the limit, in order, and the rest. A mere few wait for more."""
    complete = _up_to(events, limit)
    if complete.sum() < row_groups.CHUNK_ROWS // 4 and limit != _END:
        return iter(()), events
    ready, rest = events.filter(complete), events.filter(~complete)
    # What is left of a group keeps all of it in memory, until it is copied.
    return _in_order(ready), rest.rechunk() if rest.height < ready.height else rest


def _in_order(events: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Most logs come sorted, and checking is far cheaper than moving text."""
    pieces = -(-events.height // (row_groups.CHUNK_ROWS * 5 // 8))  # a reader may hold several at once
    times, keys = events["timestamp"].to_numpy(), events["_key"].to_numpy()
    if np.all((times[:-1] < times[1:]) | ((times[:-1] == times[1:]) & (keys[:-1] <= keys[1:]))):
        yield from events.iter_slices(-(-events.height // pieces))
        return
    for rows in np.array_split(sort_order(times, keys), pieces):
        yield _take(events, rows)


def _take(events: pl.DataFrame, rows: Order) -> pl.DataFrame:
    """Gathering from many chunks is slow. So one column at a time is joined up, which then fits the cache."""
    taken = np.zeros(events.height, np.bool_)
    taken[rows] = True
    places = pl.Series(taken.cumsum(dtype=np.uint32)[rows] - 1)
    return pl.DataFrame([column.rechunk().gather(places) for column in events.filter(taken)])


def _up_to(events: pl.DataFrame, limit: Position) -> pl.Series:
    time, key = limit
    return (events["timestamp"] < time) | ((events["timestamp"] == time) & (events["_key"] <= key))


def _deepest_overlap(groups: Sequence[RowGroup]) -> int:
    """The most rows in groups that all span one position."""
    edges = [(group.first, group.rows) for group in groups] + [(group.last, -group.rows) for group in groups]
    return max(accumulate(change for _, change in sorted(edges)), default=0)


def _shares(groups: Sequence[RowGroup]) -> Iterator[list[RowGroup]]:
    """Sets of whole files that can be merged in memory, where each file has one group waiting at most."""
    files = defaultdict(list)
    for group in groups:
        files[group.name].append(group)
    share: list[RowGroup] = []
    waiting = 0
    for file in files.values():
        share += file
        waiting += max(group.rows for group in file)
        if waiting >= MAX_WAITING_ROWS:
            yield share
            share, waiting = [], 0
    if share:
        yield share


def _merge_to_file(groups: Sequence[RowGroup], schema: pl.Schema, folder: str) -> list[RowGroup]:
    files, name = LocalFiles(Path(folder)), f"{uuid4().hex}.parquet"
    written: list[RowGroup] = []
    rows = 0
    arrow_schema = pl.DataFrame(schema=schema).to_arrow().schema
    with pq.ParquetWriter(
        files.locate(name), arrow_schema, compression="lz4", write_statistics=False
    ) as writer:
        for chunk in _merge_in_memory(groups, schema):
            for part in chunk.iter_slices(row_groups.ROW_GROUP_ROWS):
                writer.write_table(part.to_arrow())
                written.append(
                    RowGroup(files, name, rows, len(part), 0, position(part, 0), position(part, -1), None)
                )
                rows += len(part)
    return [replace(group, file_rows=rows) for group in written]
