"""Parquet files, and frames that are already in memory."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.exceptions import PanicException, PolarsError

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.feeds import source as limits
from dpa_core.feeds.source import Chunk, Source, check_expansion, check_width
from dpa_core.views import Views

_BLOCK_ROWS = 16_384
_RECORD_ROWS = 1024
_CALENDAR_DAYS = 2_932_896  # from 1970 to the end of 9999
_TEXT_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_UNREADABLE = (pa.ArrowException, OSError, UnicodeError, PolarsError, PanicException)


class ParquetTable:
    """Structs become dotted columns, such as `user.id`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        with self._unzipped() as unzipped, _open(unzipped) as file:
            check_width(source.path, file.metadata.num_columns)
            self._groups = list(map(file.metadata.row_group, range(file.metadata.num_row_groups)))
            check_expansion(source.path, source.size, sum(group.total_byte_size for group in self._groups))
            self._schema, self._rows = file.schema_arrow, file.metadata.num_rows
            self._types = _as_frame(pa.Table.from_batches([], self._schema)).schema
            self.header = self._types.names()

    def chunks(self) -> Iterator[Chunk]:
        done = 0
        with self._unzipped() as source:
            for rows in self._by_polars(source) if self._suits_polars(source) else self._by_arrow(source):
                yield _chunk(rows, done, self._rows)
                done += rows.height

    def records(self) -> Iterator[tuple[dict[str, Any], float]]:
        """Each row with its nesting, and the share of the file read so far."""
        with self._unzipped() as source, _open(source) as file:
            rows = (row for block in file.iter_batches(_RECORD_ROWS) for row in block.to_pylist())
            yield from ((row, done / self._rows) for done, row in enumerate(rows))

    def _suits_polars(self, source: Source) -> bool:
        """Polars reads three times as fast as Arrow, but knows fewer types, and takes a row group whole."""
        most_rows, most_bytes = 4 * _chunk_rows(len(self.header)), 4 * limits.CHUNK_BYTES
        if (
            not all(_is_plain(field.type) for field in self._schema)
            or any(each.num_rows > most_rows or each.total_byte_size > most_bytes for each in self._groups)
            or any(map(_is_oddly_stored, self._column_chunks(source)))
        ):
            return False
        with source.open() as file:  # an event's key rests on its cells' text, and so on their types
            return pl.scan_parquet(file).collect_schema() == self._types

    def _column_chunks(self, source: Source) -> Iterator[pq.ColumnChunkMetaData]:
        """Arrow aborts the process if asked for a damaged one. Planning to read them all raises instead."""
        with source.open_native() as stored:
            next(pq.ParquetFile(stored, pre_buffer=True).iter_batches(1, use_threads=False), None)
        return (group.column(n) for group in self._groups for n in range(group.num_columns))

    def _by_polars(self, source: Source) -> Iterator[pl.DataFrame]:
        with source.open() as file:
            scan, start = pl.scan_parquet(file), 0
            for count in self._chunk_sizes():
                yield from _cut_by_bytes(scan.slice(start, count).collect().rechunk())
                start += count

    def _chunk_sizes(self) -> Iterator[int]:
        """Near the usual size, and ending where row groups do, so that few are read twice."""
        rows = size = 0
        usual = _chunk_rows(len(self.header))
        for group in self._groups:
            rows, size = rows + group.num_rows, size + group.total_byte_size
            if rows >= usual * 3 / 4 or size >= limits.CHUNK_BYTES or group is self._groups[-1]:
                parts = -(-rows // (usual * 5 // 4))
                yield from ((rows + part) // parts for part in range(parts))
                rows = size = 0

    def _by_arrow(self, source: Source) -> Iterator[pl.DataFrame]:
        blocks: list[pa.RecordBatch] = []
        rows = size = 0
        with _open(source) as file:
            for block in file.iter_batches(self._block_rows(source)):
                blocks.append(block)
                rows, size = rows + len(block), size + block.nbytes
                if rows >= _chunk_rows(len(self.header)) or size >= limits.CHUNK_BYTES:
                    yield _as_frame(pa.Table.from_batches(blocks))
                    blocks, rows, size = [], 0, 0
        if blocks:
            yield _as_frame(pa.Table.from_batches(blocks))

    def _block_rows(self, source: Source) -> int:
        """Text is stored once however often it repeats, so a small file can hold a huge block."""
        texts, widest = [field.name for field in self._schema if _is_text(field.type)], 1
        for column in self._column_chunks(source):
            if column.path_in_schema in texts and (deltas := _TEXT_DELTAS & {*column.encodings}):
                raise DpaError(
                    f"{self._source.path}, column {column.path_in_schema}: its text is stored as "
                    f"{min(deltas)}, whose size cannot be known before it is read. Export it with Parquet's "
                    "version 1 encodings, such as by parquet.writer.version=v1 in Spark."
                )
        with _open(source, dictionaries=texts) as file:
            for group in range(len(self._groups)):
                for first in islice(file.iter_batches(1, [group], texts), 1):
                    lengths = (Views.of(pl.Series(column.dictionary)).lengths for column in first.columns)
                    widest = max(widest, sum(int(each.max(initial=0)) for each in lengths))
        return min(_BLOCK_ROWS, limits.CHUNK_BYTES // 2 // widest + 1)

    @contextmanager
    def _unzipped(self) -> Iterator[Source]:
        """Parquet is read from its end, and gzip cannot seek."""
        source = self._source
        with NamedTemporaryFile(prefix="dpa-parquet-") as copy:
            if source.gzipped:
                with source.open() as file:
                    shutil.copyfileobj(file, copy)
                copy.flush()
                source = replace(source, path=Path(copy.name), gzipped=False)
            try:
                yield source
            except _UNREADABLE as error:
                raise DpaError(
                    f"{self._source.path} cannot be read as Parquet ({str(error).strip()}). Export it again."
                ) from error


class FrameTable:
    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame
        self.header = frame.columns

    def chunks(self) -> Iterator[Chunk]:
        size = _chunk_rows(self._frame.width)
        for start in range(0, self._frame.height, size):
            yield _chunk(self._frame.slice(start, size), start, self._frame.height)


@contextmanager
def _open(source: Source, dictionaries: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    with source.open_native() as stored:
        yield pq.ParquetFile(stored, read_dictionary=dictionaries)


def _chunk_rows(columns: int) -> int:
    return min(limits.CHUNK_ROWS, limits.CHUNK_CELLS // max(columns, 1))


def _is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def _is_plain(arrow_type: pa.DataType) -> bool:
    if pa.types.is_timestamp(arrow_type):
        return arrow_type.tz in (None, "UTC") and arrow_type.unit != "s"
    others = (pa.bool_(), pa.float32(), pa.float64(), pa.date32())
    return (
        _is_text(arrow_type)
        or pa.types.is_integer(arrow_type)
        or pa.types.is_decimal128(arrow_type)
        or arrow_type in others
    )


def _is_oddly_stored(column: pq.ColumnChunkMetaData) -> bool:
    """Deltas of text can unpack to any size, and each library reads an INT96 time in its own way."""
    return (
        "DELTA_BYTE_ARRAY" in column.encodings
        or column.physical_type == "INT96"
        or (column.physical_type == "FIXED_LEN_BYTE_ARRAY" and "BYTE_STREAM_SPLIT" in column.encodings)
    )


def _cut_by_bytes(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """Text is held once however often it repeats, but later steps may copy it for each row."""
    if rows.estimated_size() <= limits.CHUNK_BYTES:
        return [rows]
    texts = (Views.of(column).lengths for column in rows if column.dtype == pl.String)
    sizes = sum(texts, np.zeros(rows.height, np.int64))
    starts = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // limits.CHUNK_BYTES, prepend=-1))
    return [rows[start:end] for start, end in pairwise([*starts.tolist(), rows.height])]


def _as_frame(table: pa.Table) -> pl.DataFrame:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    for column in table.columns:
        column.validate(full=_is_text(column.type))  # Arrow's reader lets through what is not UTF-8
    return pl.DataFrame(
        table.cast(pa.schema(field.with_type(_known_type(field.type)) for field in table.schema))
    )


def _known_type(arrow_type: pa.DataType) -> pa.DataType:
    """Polars knows neither zones such as +05:30 nor decimals of 256 bits."""
    if pa.types.is_timestamp(arrow_type) and arrow_type.tz:
        return pa.timestamp(arrow_type.unit, "UTC")
    return pa.string() if pa.types.is_decimal256(arrow_type) else arrow_type


def _within_calendar(column: pl.Series) -> pl.Series:
    """Databases write "never" as the largest number, which no calendar reaches."""
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_unit != "ns":
        limit = _CALENDAR_DAYS * clock.DAY // (1000 if column.dtype.time_unit == "ms" else 1)
    elif column.dtype == pl.Date:
        limit = _CALENDAR_DAYS
    else:
        return column
    return column.to_physical().clip(-limit, limit).cast(column.dtype)


def _chunk(rows: pl.DataFrame, before: int, total: int) -> Chunk:
    numbers = pl.int_range(before + 1, before + rows.height + 1, eager=True)
    return Chunk(pl.DataFrame(list(map(_within_calendar, rows))), numbers, (), (before + rows.height) / total)
