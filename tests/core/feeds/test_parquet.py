"""Polars reads plain Parquet files and Arrow the rest. Users must not be able to tell."""

import io
from datetime import date
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpa_core.errors import DpaError
from dpa_core.feeds import source
from dpa_core.feeds.parquet import ParquetTable

PLAIN = pa.table(
    {
        "*": ["a", None, " b ", "", "a text of some length"],
        "^large$": pa.array(list("abcde"), pa.large_string()),
        "id": pa.array([0, 1, None, 2**64 - 1, 5], pa.uint64()),
        "share": pa.array([0.1, 7, None, float("nan"), 1e30], pa.float32()),
        "flag": [True, False, None, True, True],
        "day": [date(2024, 1, n) for n in range(1, 6)],
        "cost": pa.array([Decimal("0.29"), None, 1, 2, 3], pa.decimal128(10, 4)),
        "local": pa.array([0, 1, None, 2**63 - 1, 5], pa.timestamp("ms")),
        "utc": pa.array([0, 1, None, 3, 5], pa.timestamp("ns", "UTC")),
    }
)
NESTED = pa.array([{"x": 1}] * 5)


def chunks(write, table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return list(ParquetTable(source.inspect_source(write(file.getvalue()))).chunks())


@pytest.mark.parametrize("group_rows", [1, 3, 5])
def test_a_nested_column_changes_nothing_in_the_others(write, small_chunks, group_rows):
    plain = chunks(write, PLAIN, row_group_size=group_rows)
    nested = chunks(write, PLAIN.append_column("user", NESTED), row_group_size=group_rows)
    assert max(len(chunk.rows) for chunk in plain) == 2
    assert pl.concat(chunk.numbers for chunk in plain).to_list() == [1, 2, 3, 4, 5]
    by_polars, by_arrow = (pl.concat(chunk.rows for chunk in each) for each in (plain, nested))
    assert by_arrow.drop_in_place("user.x").to_list() == [1] * 5
    assert by_polars.schema == by_arrow.schema
    assert by_polars.equals(by_arrow)


def test_text_that_the_file_holds_once_counts_for_each_row(write, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 10_000)
    assert max(len(chunk.rows) for chunk in chunks(write, pa.table({"a": ["x" * 1000] * 100}))) <= 10


@pytest.mark.parametrize("others", [{}, {"user": NESTED}])
def test_text_that_is_not_utf_8_is_refused(write, others):
    text = pa.array([b"\x80" * 20] * 5).view(pa.string())
    with pytest.raises(DpaError, match="cannot be read as Parquet"):
        chunks(write, pa.table({"a": text, **others}))
