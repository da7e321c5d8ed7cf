"""Writing new events as one sorted Parquet file.

Compressing would take longer than all the rest of an ingest, and gains little on short text beside a
dictionary. So only long text is compressed here, and compaction compresses everything later.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dpa_core.store import row_groups
from dpa_core.store.listing import Extent
from dpa_core.store.row_groups import schema_for
from dpa_core.store.sorting import sort_order
from dpa_core.store.text_columns import text_column

_LONG_TEXT_BYTES = 16


@dataclass(frozen=True)
class Contents:
    columns: Sequence[str]
    groups: Sequence[Extent]


def write_events(file: BinaryIO, events: pl.DataFrame) -> Contents:
    """Takes at least one event in its stored form, and leaves out blank columns."""
    size, types = row_groups.ROW_GROUP_ROWS, schema_for(events.columns)
    filled = [column.cast(types[column.name]) for column in events if column.null_count() < len(column)]
    order = sort_order(events["timestamp"].to_numpy(), events["_key"].to_numpy())
    typed = pl.DataFrame([column for column in filled if column.dtype != pl.String]).rechunk()[order]
    arrays = {
        column.name: typed[column.name].to_arrow()
        if column.name in typed
        else text_column(column, order, size)
        for column in filled
    }
    long = {column.name for column in filled if column.estimated_size() > _LONG_TEXT_BYTES * len(column)}
    schema = pa.schema(pa.field(name, array.type, array.null_count > 0) for name, array in arrays.items())
    encoded = pa.BufferOutputStream()  # each write to a Python file would wait for the interpreter's lock
    pq.write_table(
        pa.Table.from_arrays(list(arrays.values()), schema=schema),
        encoded,
        row_group_size=size,
        use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
        column_encoding={field.name: "DELTA_BINARY_PACKED" for field in schema if field.type == pa.int64()},
        compression={name: "lz4" if name in long else "none" for name in arrays},
        write_statistics=False,
        write_batch_size=size,
        store_schema=False,
    )
    file.write(encoded.getvalue())
    return Contents(list(arrays), [Extent.of(group) for group in typed.iter_slices(size)])
