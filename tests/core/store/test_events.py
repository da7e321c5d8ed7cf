"""What the event store promises, on either back end."""

import tempfile

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from dpa_core.feeds.ingest import ingest_frame
from dpa_core.store import id_index
from dpa_core.store.events import Selection
from dpa_core.store.sweeping import sweep
from tests.servers.stores import on_both, stored

BOUND = st.none() | st.integers(0, 6)

pytestmark = on_both


def test_reads_agree_with_filtering_and_sorting_everything(new_workspace, examples, small_sizes, add):
    @examples(25)
    @given(
        st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=14), min_size=1, max_size=7),
        st.builds(Selection, batch=st.integers(3, 7), start=BOUND, end=BOUND, after_batch=st.integers(0, 1)),
    )
    def check(batches, selection):
        store = new_workspace().events
        added = [add(store, times, event_id=[f"e{n}" for n in range(len(times))]) for times in batches]
        start, end = selection.start or 0, 6 if selection.end is None else selection.end
        expected = sorted(
            (time, key, batch, event_id)
            for time, key, event_id, batch in pl.concat(added).rows()
            if start <= time < end and selection.after_batch < batch <= selection.batch
        )

        chunks = list(store.scan("clicks", ["event_id"], selection))
        assert [row for chunk in chunks for row in chunk.rows()] == expected
        assert all(0 < len(chunk) <= 10 for chunk in chunks)
        assert sorted(store.read("clicks", ["event_id"], selection).rows()) == expected
        found = store.find("clicks", pl.Series(["e0", "e9", "e0", "absent", None]), [], selection)
        assert sorted(found.drop("_implied").rows()) == [row for row in expected if row[3] in ("e0", "e9")]
        assert store.count("clicks", selection) >= len(expected)
        if expected:
            lowest, highest = store.span("clicks", selection)
            assert start <= lowest <= expected[0][0] <= expected[-1][0] <= highest < end

    check()


def test_deep_overlap_merges_on_disk_and_cleans_up(workspace, small_sizes, tmp_path, monkeypatch, add):
    expected = pl.concat(add(workspace.events, [5] * 7, site=f"s{n}") for n in range(12)).sort("_key")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    chunks = workspace.events.scan("clicks", ["site"], Selection(12))
    first = next(chunks)
    assert list(tmp_path.glob("dpa-merge-*/*.parquet"))
    assert pl.concat([first, *chunks]).select(expected.columns).equals(expected)
    assert not list(tmp_path.glob("dpa-merge-*"))


def test_column_that_a_file_lacks_is_null_or_false(workspace, add):
    add(workspace.events, [1])
    add(workspace.events, [2], site="s", clicked=True, cost_micros=5)
    columns = ["site", "clicked", "cost_micros", "_implied", "never_seen"]
    (events,) = workspace.events.scan("clicks", columns, Selection(2))
    assert [row[3:] for row in events.rows()] == [
        (None, False, None, False, None),
        ("s", True, 5, False, None),
    ]
    assert workspace.events.read("pixel", columns, Selection(2)).schema == events.schema


def test_listing_answers_without_the_files(workspace, add):
    store = workspace.events
    assert (
        store.newest_batch(),
        store.span("clicks", Selection(0)),
        store.count("clicks", Selection(0)),
    ) == (0, None, 0)
    add(store, [7, 3], site=["s", None], blank=None)
    add(store, [9], device="d")
    add(store, [1], kind="pixel", action="view")
    workspace.files.delete(*stored(workspace, "events", ".parquet"))
    assert store.newest_batch() == 3
    assert store.columns("clicks", 1) == {"timestamp", "_key", "site"}
    assert store.columns("clicks", 3) == {"timestamp", "_key", "site", "device"}
    assert (store.span("clicks", Selection(3)), store.count("clicks", Selection(3))) == ((3, 9), 3)
    assert list(store.scan("clicks", [], Selection(3, start=10))) == []


def test_find_opens_only_files_that_hold_an_id(workspace, small_sizes, add):
    add(workspace.events, range(10), event_id=[f"old{n}" for n in range(10)])
    workspace.files.delete(*stored(workspace, "events", ".parquet"))
    add(workspace.events, range(10), event_id=[None, *(f"new{n}" for n in range(1, 10))])
    found = workspace.events.find("clicks", pl.Series(["new4", "absent", ""]), [], Selection(2))
    assert found.select("event_id", "timestamp").rows() == [("new4", 4)]


def test_files_are_invisible_until_the_commit(workspace):
    store = workspace.events
    with store.new_batch("clicks") as writer:
        writer.add("clicks", pl.DataFrame({"timestamp": [1], "_key": np.uint64([1])}))
        assert store.read("clicks", [], Selection(1)).is_empty()
    assert store.newest_batch() == 0
    assert not stored(workspace, "events")


def test_a_trickle_of_small_files_shares_one_index(workspace, monkeypatch):
    monkeypatch.setattr(id_index, "MAX_UNINDEXED_FILES", 2)
    store = workspace.events
    for number in range(6):
        row = {"timestamp": "2026-01-01", "event_id": f"e{number}", "user_id": "u", "query": "q"}
        ingest_frame(store, "searches", pl.DataFrame([row]), source="ad server")
    sweep(store, 0)

    assert len(stored(workspace, "events/searches/ids")) == 1
    found = store.find("searches", pl.Series(["e0", "e3", "e5", "e6"]), [], Selection(6))
    assert sorted(found["event_id"]) == ["e0", "e3", "e5"]
    assert {batch.source for batch in store.batches()} == {"ad server"}


def test_a_column_has_gaps_if_any_selected_file_has_them_or_lacks_it(workspace, add):
    store, columns = workspace.events, ["site", "slot", "age"]
    add(store, [1, 2], site=["a", "b"], slot=["1", "2"], age=["20", "30"])
    add(store, [3, 4], site=["a", "b"], slot=["1", None])

    assert store.with_gaps("clicks", columns, Selection(1)) == []
    assert store.with_gaps("clicks", columns, Selection(2)) == ["slot", "age"]
