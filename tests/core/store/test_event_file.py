import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.store import row_groups
from dpa_core.store.event_file import write_draft
from dpa_core.store.sorting import sort_order

# Long texts that share their length and their start differ only in the buffer.
TEXT = st.none() | st.sampled_from(["", "a", "é", "twelve bytes", "twelve bytes!", "twelve bytes?", "x" * 99])
ROW = st.tuples(
    st.integers(0, 3),
    st.integers(0, 2**64 - 1),
    TEXT,
    st.sampled_from([None, "a", "a long text, of one kind", "a long text, of one sort"]),
    st.none() | st.booleans(),
    st.none() | st.integers(0, 2**62),
)
SCHEMA = row_groups.schema_for(["site", "device", "clicked", "cost_micros"])
del SCHEMA["_batch"]


@settings(derandomize=True, deadline=None)
@given(st.lists(ROW, min_size=1, max_size=40, unique_by=lambda row: row[:2]), st.sampled_from([1, 7, 16, 64]))
def test_a_file_holds_its_events_in_order_for_any_reader(tmp_path_factory, rows, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_groups, "ROW_GROUP_ROWS", size)
        draft = write_draft(
            tmp_path_factory.getbasetemp(), "clicks", pl.DataFrame(rows, SCHEMA, orient="row")
        )
    rows = sorted(rows, key=lambda row: row[:2])
    columns = zip(SCHEMA, map(list, zip(*rows, strict=True)), strict=True)
    expected = {name: cells for name, cells in columns if set(cells) != {None}}
    assert pl.read_parquet(draft.path).to_dict(as_series=False) == expected
    assert pq.ParquetFile(draft.path).read().to_pydict() == expected
    assert draft.columns == list(expected)
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    assert [tuple(vars(group).values()) for group in draft.groups] == [
        (len(group), *group[0][:2], *group[-1][:2]) for group in groups
    ]


def test_repeats_share_a_dictionary_and_long_text_is_compressed(tmp_path):
    numbers = pl.int_range(5_000, eager=True)
    events = pl.select(
        timestamp=numbers,
        _key=numbers,
        site=pl.format("site {}", numbers % 900),
        page=pl.format("https://shop.example/products/{}", numbers),
    )
    draft = write_draft(tmp_path, "clicks", events)
    site, page = map(pq.ParquetFile(draft.path).metadata.row_group(0).column, (2, 3))
    assert (site.has_dictionary_page, page.has_dictionary_page) == (True, False)
    assert page.total_compressed_size < page.total_uncompressed_size / 4
    assert pl.read_parquet(draft.path).equals(events)


@settings(derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([np.int64, np.uint64]))
def test_sort_order_is_pythons(data, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    first = st.integers(0, 40) | st.integers(high - 3, high) | st.integers(low, high)
    rows = data.draw(st.lists(st.tuples(first, st.integers(0, 3)), min_size=1))
    order = sort_order(*(np.array(column, dtype) for column in zip(*rows, strict=True)))
    assert sorted(order) == list(range(len(rows)))
    assert [rows[row] for row in order] == sorted(rows)
