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
from dpa_core.text import as_text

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


def test_a_date_is_a_date_however_its_writer_held_it(write):
    (chunk,) = chunks(write, pa.table({"day": pa.array([date(2024, 1, 1)], pa.date64())}))
    assert as_text(chunk.rows["day"]).to_list() == ["2024-01-01"]


def test_decimals_split_into_byte_streams_are_read(write):
    options = {"use_dictionary": False, "column_encoding": "BYTE_STREAM_SPLIT"}
    (chunk,) = chunks(write, PLAIN.select(["cost"]), **options)
    assert chunk.rows["cost"].to_list() == [Decimal("0.29"), None, 1, 2, 3]


@pytest.mark.parametrize("blanks", [0, 900])
def test_text_that_the_file_holds_once_counts_for_each_row(write, monkeypatch, blanks):
    monkeypatch.setattr(source, "CHUNK_BYTES", 10_000)
    cells = [None] * blanks + ["x" * 1000] * 100
    read = [chunk.rows["a"] for chunk in chunks(write, pa.table({"a": cells}))]
    assert max(each.count() for each in read) == 10
    assert pl.concat(read).to_list() == cells


@pytest.mark.parametrize("others", [{}, {"user": NESTED}])
def test_text_that_is_not_utf_8_is_refused(write, others):
    text = pa.array([b"\x80" * 20] * 5).view(pa.string())
    with pytest.raises(DpaError, match="cannot be read as Parquet"):
        chunks(write, pa.table({"a": text, **others}))


@pytest.mark.parametrize("damaged", [b"\x25\x00\x18\x04site", b"\x25\x02\x18\x04sit\xff"])
def test_a_damaged_footer_is_refused(load, damaged):
    """The column is said to have no nulls, against its statistics, or its name is not UTF-8."""
    pq.write_table(pa.table({"site": ["a", None]}), file := io.BytesIO(), store_schema=False)
    content = file.getvalue().replace(b"\x25\x02\x18\x04site", damaged)
    constants = 'constants = {timestamp = "2024-01-01", advertiser_id = "a", product_id = "p"}'
    with pytest.raises(DpaError, match="cannot be read as Parquet"):
        load(content, mapping=constants)


def test_text_stored_as_deltas_is_refused_by_name(write):
    with pytest.raises(DpaError, match=r"column id: its text is stored as DELTA_BYTE_ARRAY.*version 1"):
        chunks(write, pa.table({"id": ["a", "ab"]}), use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
