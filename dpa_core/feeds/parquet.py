"""Parquet files, and frames that are already in memory."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.feeds import source as limits
from dpa_core.feeds.source import Chunk, Source, check_expansion, check_width

_BLOCK_ROWS = 16_384
_RECORD_ROWS = 1024
_MOST_CHUNKS = 4
_CALENDAR_DAYS = 2_932_896  # from 1970 to the end of 9999


class ParquetTable:
    """Structs become dotted columns, such as `user.id`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        with self._open() as stored:
            file = pq.ParquetFile(stored)
            check_width(source.path, file.metadata.num_columns)
            self._groups = list(map(file.metadata.row_group, range(file.metadata.num_row_groups)))
            check_expansion(source.path, source.size, sum(group.total_byte_size for group in self._groups))
            self._schema, self._rows = file.schema_arrow, file.metadata.num_rows
            self.header = _as_frame(pa.Table.from_batches([], self._schema)).columns

    def chunks(self) -> Iterator[Chunk]:
        done = 0
        with self._open() as stored:
            for rows in self._by_polars(stored) if self._suits_polars() else self._by_arrow(stored):
                yield _chunk(rows, done, self._rows)
                done += rows.height

    def records(self) -> Iterator[tuple[dict[str, Any], float]]:
        """Each row with its nesting, and the share of the file read so far."""
        with self._open() as stored:
            blocks = pq.ParquetFile(stored).iter_batches(_RECORD_ROWS)
            rows = (row for block in blocks for row in block.to_pylist())
            yield from ((row, done / self._rows) for done, row in enumerate(rows))

    def _suits_polars(self) -> bool:
        """Polars reads three times as fast as Arrow, but knows fewer types, and takes a row group whole."""
        columns = (group.column(n) for group in self._groups for n in range(group.num_columns))
        return (
            all(_is_plain(field.type) for field in self._schema)
            and all(group.num_rows <= _MOST_CHUNKS * _chunk_rows(len(self.header)) for group in self._groups)
            and all(group.total_byte_size <= _MOST_CHUNKS * limits.CHUNK_BYTES for group in self._groups)
            # The first can unpack to any size, and the second is a time that each reads in its own way.
            and not any(
                "DELTA_BYTE_ARRAY" in each.encodings or each.physical_type == "INT96" for each in columns
            )
        )

    def _by_polars(self, stored: IO[bytes]) -> Iterator[pl.DataFrame]:
        scan, start = pl.scan_parquet(stored), 0
        for count in self._chunk_sizes():
            rows = scan.slice(start, count).collect().rechunk()
            # Text is held once however often it repeats, and each step after this one may copy it.
            yield from rows.iter_slices(-(-count // (int(rows.estimated_size()) // limits.CHUNK_BYTES + 1)))
            start += count

    def _chunk_sizes(self) -> Iterator[int]:
        """Small row groups are put together, and a large one is cut evenly."""
        rows = size = 0
        most_rows = _chunk_rows(len(self.header))
        for group in self._groups:
            if rows and (
                rows + group.num_rows > most_rows or size + group.total_byte_size > limits.CHUNK_BYTES
            ):
                yield from _cut_evenly(rows, most_rows)
                rows = size = 0
            rows, size = rows + group.num_rows, size + group.total_byte_size
        yield from _cut_evenly(rows, most_rows)

    def _by_arrow(self, stored: IO[bytes]) -> Iterator[pl.DataFrame]:
        blocks: list[pa.RecordBatch] = []
        rows = size = 0
        for block in pq.ParquetFile(stored).iter_batches(self._block_rows(stored)):
            blocks.append(block)
            rows, size = rows + len(block), size + block.nbytes
            if rows >= _chunk_rows(len(self.header)) or size >= limits.CHUNK_BYTES:
                yield _as_frame(pa.Table.from_batches(blocks))
                blocks, rows, size = [], 0, 0
        if blocks:
            yield _as_frame(pa.Table.from_batches(blocks))

    def _block_rows(self, stored: IO[bytes]) -> int:
        """Text is stored once however often it repeats, so a small file can hold a huge block."""
        texts = [field.name for field in self._schema if _is_text(field.type)]
        file, widest = pq.ParquetFile(stored, read_dictionary=texts), 1
        for group in range(len(self._groups)):
            for first in islice(file.iter_batches(1, [group], texts), 1):
                lengths = (
                    pl.Series(column.dictionary).str.len_bytes().to_numpy() for column in first.columns
                )
                widest = max(widest, sum(int(each.max(initial=0)) for each in lengths))
        return min(_BLOCK_ROWS, limits.CHUNK_BYTES // 2 // widest + 1)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self._source.open() as stored, TemporaryFile() as unzipped:
            if self._source.gzipped:  # Parquet is read from its end, and gzip cannot seek
                shutil.copyfileobj(stored, unzipped)
                unzipped.seek(0)
            try:
                yield unzipped if self._source.gzipped else stored
            except (
                pa.ArrowException,
                OSError,
                pl.exceptions.PolarsError,
                pl.exceptions.PanicException,
            ) as error:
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


def _cut_evenly(rows: int, most_rows: int) -> list[int]:
    parts = -(-rows // most_rows)
    return [(rows + part) // parts for part in range(parts)]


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
