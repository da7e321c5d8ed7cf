"""What compaction, sweeping and retention promise, on either back end."""

from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpa_core import clock
from dpa_core.clock import DAY, HOUR
from dpa_core.errors import DpaError
from dpa_core.store import compaction
from dpa_core.store.compaction import compact
from dpa_core.store.events import Selection
from dpa_core.store.sweeping import sweep
from dpa_core.workspace import Workspace
from tests.servers.stores import on_both, put, stored

HALF_DAY = DAY // 2
BOUND = st.none() | st.integers(0, 5).map(lambda step: step * HALF_DAY)
TIMES = st.lists(st.integers(0, 4).map(lambda step: step * HALF_DAY), min_size=1, max_size=8)

pytestmark = on_both


def event_files(workspace):
    return stored(workspace, "events", ".parquet")


def everything(store):
    return store.read("clicks", ["event_id"], Selection(store.newest_batch())).sort("timestamp", "_key")


def reads(store, selection):
    columns = ["event_id", "site", "cost_micros", "_implied"]
    ids = pl.Series(["e0", "e2", "e5"])
    return {
        "scan": [row for chunk in store.scan("clicks", columns, selection) for row in chunk.rows()],
        "read": store.read("clicks", columns, selection).sort("_key").rows(),
        "find": store.find("clicks", ids, columns, selection).sort("_key").rows(),
        "span": store.span("clicks", selection),
        "count": store.count("clicks", selection),
        "columns": store.columns("clicks", selection.batch),
    }


def test_reads_are_the_same_with_and_without_compaction(
    tmp_path_factory, new_workspace, examples, monkeypatch, small_sizes, add
):
    @examples(15)
    @given(
        st.lists(
            st.tuples(TIMES, st.sampled_from(["add", "add", "compact", "retract"])), min_size=3, max_size=7
        ),
        st.builds(Selection, batch=st.integers(2, 7), start=BOUND, end=BOUND, after_batch=st.integers(0, 2)),
    )
    def check(steps, selection):
        monkeypatch.setattr(compaction, "MAX_FILE_ROWS", 16)
        plain, compacted = Workspace.create(tmp_path_factory.mktemp("plain")).events, new_workspace().events
        for number, (times, then) in enumerate(steps, 1):
            ids = {"event_id": [f"e{n}" for n in range(len(times))]}
            columns = [ids, {"site": "s", "cost_micros": number}, {**ids, "_implied": True}][number % 3]
            for store in (plain, compacted):
                add(store, times, **columns)
                if then == "retract" and number > 1:
                    store.retract(number - 1, "", "")
            if then == "compact":
                compact(compacted)
        for _ in range(2):
            for asked in (selection, Selection(len(steps))):
                assert reads(compacted, asked) == reads(plain, asked)
            compact(compacted)
            sweep(compacted, 0)

    check()


def test_a_days_batches_become_one_file_and_one_index(workspace, small_sizes, add):
    store = workspace.events
    for hour in range(0, 48, 4):
        add(store, [hour * HOUR, hour * HOUR + 1], event_id=[f"a{hour}", f"b{hour}"])
    assert (len(event_files(workspace)), len(stored(workspace, "events", ".npy"))) == (12, 6)
    assert (compact(store), compact(store), store.revision()) == (12, 0, 0)
    sweep(store, 0)
    assert (len(event_files(workspace)), len(stored(workspace, "events", ".npy"))) == (2, 2)
    assert store.find("clicks", pl.Series(["b28"]), [], Selection(12))["_batch"].to_list() == [8]


def test_retracted_rows_leave_a_shared_file_at_the_next_compaction(workspace, add):
    store = workspace.events
    for site in "abc":
        add(store, [1], site=site)
    compact(store)
    store.retract(2, "", "")
    assert (compact(store), sweep(store, 0)) == (1, 4)
    assert sorted(pl.read_parquet(workspace.files.read(*event_files(workspace)))["site"]) == ["a", "c"]


def test_a_running_reader_outlives_compaction_and_a_patient_sweep(workspace, small_sizes, add, monkeypatch):
    store = workspace.events
    for batch in range(4):
        add(store, range(batch * 10, batch * 10 + 10))
    now = clock.now() + DAY  # written long ago, but replaced only now
    monkeypatch.setattr(clock, "now", lambda: now)
    reader, too_slow = (store.scan("clicks", [], Selection(4)) for _ in range(2))
    first = next(reader)
    assert (compact(store), sweep(store, HOUR)) == (4, 0)
    assert pl.concat([first, *reader])["timestamp"].to_list() == list(range(40))
    now += HOUR - 1
    assert sweep(store, HOUR) == 0
    now += 1
    assert sweep(store, HOUR) == 4
    with pytest.raises(DpaError, match="run this again"):
        list(too_slow)


def test_a_sweep_whose_notes_were_cut_off_waits_once_more(workspace, add):
    store = workspace.events
    add(store, [1])
    store.retract(1, "", "")
    put(workspace.files, "events/unlisted.json", '{"events/cli')
    assert (sweep(store, HOUR), sweep(store, 0), stored(workspace, "events")) == (0, 1, [])


def test_compaction_and_sweeps_beside_ingests_lose_nothing(workspace, small_sizes, add):
    store = workspace.events
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(lambda: [add(store, [n], event_id=f"e{n}") for n in range(15)])
        while not loading.done():
            compact(store)
            sweep(store, 0)
    loading.result()
    assert everything(store).select("timestamp", "_batch").rows() == [(n, n + 1) for n in range(15)]
    assert len(store.find("clicks", pl.Series([f"e{n}" for n in range(15)]), [], Selection(15))) == 15


def test_a_sweep_waits_for_the_files_that_an_ingest_is_writing(workspace, origin):
    store = workspace.events
    with ThreadPoolExecutor(1) as pool, store.new_batch("clicks") as writer:
        writer.add("clicks", pl.DataFrame({"timestamp": [1], "_key": np.uint64([1])}))
        sweeping = pool.submit(sweep, store, 0)
        wait([sweeping], timeout=0.3)
        writer.commit(origin("clicks"))
    assert (sweeping.result(), len(everything(store))) == (0, 1)


def test_a_compaction_that_fails_at_its_commit_changes_nothing(workspace, add, monkeypatch):
    store = workspace.events
    added = pl.concat([add(store, [1], event_id="a"), add(store, [2], event_id="b")])
    monkeypatch.setattr(compaction, "unlist_files", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        compact(store)
    assert sweep(store, 0) == 1
    assert everything(store).select(added.columns).equals(added)


def test_retention_takes_only_old_files_of_learned_batches(workspace, add):
    store = workspace.events
    for times in ([1, 2], [3, DAY], [4]):
        add(store, times)
    add(store, [1], kind="pixel")
    assert (store.delete_before("clicks", 2, 4), store.horizon("clicks"), store.revision()) == (0, None, 0)
    assert (store.delete_before("clicks", DAY, 2), store.horizon("clicks"), store.revision()) == (2, DAY, 1)
    assert everything(store)["timestamp"].to_list() == [3, 4, DAY]
    assert (store.delete_before("clicks", 5, 3), store.horizon("clicks")) == (1, DAY)
    assert (store.horizon("pixel"), store.count("pixel", Selection(4))) == (None, 1)


def test_retention_keeps_a_compacted_file_until_its_last_batch_is_learned(workspace, add):
    store = workspace.events
    for time in (1, 2, 3):
        add(store, [time])
    compact(store)
    store.retract(1, "", "")
    assert [store.delete_before("clicks", DAY, batch) for batch in (2, 3)] == [0, 2]
    sweep(store, 0)
    assert stored(workspace, "events") == []
    assert not list(workspace.home.glob("events/*"))
