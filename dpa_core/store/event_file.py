"""Writing new events as one sorted Parquet file.

Compressing would take longer than all the rest of an ingest, and gains little on short text beside a
dictionary. So only long text is compressed here, and compaction compresses everything later.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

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
class Draft:
    """An event file in a scratch folder, which a batch may take as it is."""

    path: Path
    kind: str
    columns: Sequence[str]
    groups: Sequence[Extent]


def write_draft(folder: Path, kind: str, events: pl.DataFrame) -> Draft:
    """Takes at least one event in its stored form, and leaves out blank columns."""
    size, types = row_groups.ROW_GROUP_ROWS, schema_for(events.columns)
    filled = [column.cast(types[column.name]) for column in events if column.null_count() < len(column)]
    order = sort_order(events["timestamp"].to_numpy(), events["_key"].to_numpy())
    typed = pl.DataFrame([column for column in filled if column.dtype != pl.String]).rechunk()[order]
    arrays = {
        each.name: typed[each.name].to_arrow() if each.name in typed else text_column(each, order, size)
        for each in filled
    }
    long = {column.name for column in filled if column.estimated_size() > _LONG_TEXT_BYTES * len(column)}
    path = folder / f"{uuid4().hex}.parquet"
    _write(path, arrays, compressed=long)
    return Draft(path, kind, list(arrays), [Extent.of(group) for group in typed.iter_slices(size)])


def _write(path: Path, arrays: Mapping[str, pa.Array | pa.ChunkedArray], compressed: Collection[str]) -> None:
    schema = pa.schema(pa.field(name, array.type, array.null_count > 0) for name, array in arrays.items())
    with pa.OSFile(os.fsencode(path), "wb") as file:
        pq.write_table(
            pa.Table.from_arrays(list(arrays.values()), schema=schema),
            file,
            row_group_size=row_groups.ROW_GROUP_ROWS,
            use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
            column_encoding={
                field.name: "DELTA_BINARY_PACKED" for field in schema if field.type == pa.int64()
            },
            compression={name: "lz4" if name in compressed else "none" for name in arrays},
            write_statistics=False,
            write_batch_size=row_groups.ROW_GROUP_ROWS,
            store_schema=False,
        )
        os.fsync(file.fileno())  # now, beside other work, and not while the batch holds its lock
