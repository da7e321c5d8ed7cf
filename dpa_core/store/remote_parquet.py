"""Reading parts of a Parquet file where every read is a request."""

from collections.abc import Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from dpa_core.store.files import Rows

_READ_WHOLE_BYTES = 256 * 1024
"""Up to this size, the request that is saved takes longer than the columns that are not needed."""


def read_parts(source: pa.NativeFile, wanted: Sequence[Rows], schema: pa.Schema) -> pa.Table:
    if source.size() <= _READ_WHOLE_BYTES:
        source = pa.BufferReader(source.read_buffer())
    file = pq.ParquetFile(source, pre_buffer=True)
    sizes = [file.metadata.row_group(number).num_rows for number in range(file.num_row_groups)]
    starts = list(accumulate(sizes, initial=0))
    groups = [
        number
        for rows in wanted
        for number, start in enumerate(starts[:-1])
        if rows.count is None or rows.first <= start < rows.first + rows.count
    ]
    stored = set(file.schema_arrow.names)
    table = file.read_row_groups(groups, [name for name in schema.names if name in stored])
    height = sum(sizes[number] for number in groups)
    columns = [
        table[field.name].cast(field.type) if field.name in stored else pa.nulls(height, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)
