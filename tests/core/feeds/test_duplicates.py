import gzip
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.feeds.duplicates import Sieve
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.store import id_index
from dpa_core.store.events import Selection
from dpa_core.workspace import Workspace

T = 1_700_000_000
HEADER = "timestamp,advertiser_id,product_id"
LOG = f"{HEADER},cost\n{T},1,p,0.5\n{T},1,p,0.5\n{T + 1},1,q,\n"


def counts(report):
    return report.accepted, report.duplicates, report.conflicts


def test_equal_rows_without_ids_are_separate_events(load, stored, small_chunks):
    assert counts(load(f"{HEADER},clicked" + f"\n{T},a,p,1" * 9)) == (9, 0, 0)
    assert stored()["_key"].n_unique() == stored("clicks")["_key"].n_unique() == 9


def test_keys_never_change(load, stored):
    """Stored order, and so every trained model, rests on these."""
    load(LOG)
    assert stored()["_key"].to_list() == [7987213433711028003, 16891454709748992684, 8961917651073607759]


@pytest.mark.parametrize(
    "again",
    [
        LOG,
        gzip.compress(LOG.encode()),
        f"Cost;Product ID;timestamp;advertiser_id;x\n;q;{T + 1};1;\n0,50;p;{T}000;1;\n$.5;p;{T};1.0;\n",
    ],
)
def test_same_events_under_another_name_load_once(load, workspace, again):
    load(LOG)
    assert counts(load(again, name="other")) == (0, 3, 0)
    assert workspace.events.newest_batch() == 1


def test_typed_frame_is_the_same_data_as_its_csv(load, workspace):
    load(LOG)
    times = [datetime.fromtimestamp(seconds, UTC) for seconds in (T + 1, T, T)]
    frame = pl.DataFrame(
        {"cost": [None, 0.5, 0.5], "timestamp": times, "advertiser_id": 1.0, "product_id": ["q", "p", "p"]}
    )
    assert counts(ingest_frame(workspace.events, "impressions", frame)) == (0, 3, 0)


def test_swapping_cells_between_columns_or_kinds_makes_other_data(load):
    assert load(f"{HEADER}\n{T},a,b\n").accepted == 1
    assert load(f"{HEADER}\n{T},b,a\n").accepted == 1
    assert load(f"{HEADER}\n{T},b,a\n", "clicks").accepted == 1


def test_edited_mapping_does_not_double_a_file(load, stored):
    load(LOG)
    with pytest.raises(DpaError, match=r"already loaded .*different mapping"):
        load(gzip.compress(LOG.encode()), mapping='drop = ["cost"]', name="again.gz")
    assert counts(load(LOG, mapping='drop = ["nothing"]')) == (0, 3, 0)
    assert len(stored()) == 3


def test_file_is_not_doubled_once_its_future_row_has_come_due(load, monkeypatch):
    log = f"{HEADER}\n{T},a,p\n{T + 10 * 86_400},a,p\n"
    with monkeypatch.context() as earlier:
        earlier.setattr(clock, "now", lambda: T * clock.SECOND)
        assert load(log).rejected == 1
    assert load(log).accepted == 0


def test_same_file_for_another_advertiser_is_other_data(load):
    log = f"timestamp,product_id\n{T},p\n"
    assert [load(log, advertiser=name).accepted for name in "aba"] == [1, 1, 0]


def test_stored_id_is_a_duplicate_and_a_differing_copy_is_reported(load, stored):
    load(f"{HEADER},event_id,clicked\n{T},a,p,e1,0\n{T},a,p,e2,1\n")
    report = load(f"{HEADER},event_id,clicked\n{T},a,changed,e1,1\n{T},a,p,e2,1\n{T},a,p,e3,0\n{T},a,p,,0\n")
    assert counts(report) == (2, 2, 1)
    assert "'e1'" in report.notes[0]
    assert set(stored()["product_id"]) == {"p"}
    assert stored("clicks")["event_id"].to_list() == ["e2"]


def test_click_may_share_its_id_with_an_impression(load):
    load(f"{HEADER},event_id,clicked\n{T},a,p,1,1\n")
    assert counts(load(f"{HEADER},event_id\n{T},a,p,1\n", "clicks")) == (1, 0, 0)
    assert counts(load(f"{HEADER},event_id\n{T},a,p,1\n{T},a,p,2\n", "clicks")) == (1, 1, 0)


ROW = st.tuples(st.integers(T, T + 1), st.just("a"), st.sampled_from("pq"), st.sampled_from([None, "1", "2"]))


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ROW, min_size=2, max_size=8), st.randoms())
def test_row_order_changes_nothing(tmp_path_factory, small_chunks, rows, random):
    results = []
    for ordering in (rows, random.sample(rows, len(rows))):
        store = Workspace.create(tmp_path_factory.mktemp("workspace")).events
        schema = {"timestamp": pl.Int64} | dict.fromkeys(
            ["advertiser_id", "product_id", "event_id"], pl.String
        )
        report = ingest_frame(store, "impressions", pl.DataFrame(ordering, schema, orient="row"))
        results.append((counts(report), pl.concat(store.scan("impressions", schema, Selection(1))).rows()))
    ids = [row[-1] for row in rows]
    events = len(set(ids) - {None}) + ids.count(None)
    assert results[0] == results[1]
    assert results[0][0][:2] == (events, len(rows) - events)


def test_concurrent_ingests_store_each_id_once(workspace, stored):
    def ingest(first):
        ids = range(first, first + 100)
        frame = pl.DataFrame({"event_id": ids, "timestamp": T, "advertiser_id": "a", "product_id": "p"})
        return ingest_frame(Workspace.open(workspace.home).events, "impressions", frame).accepted

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(ingest, [0, 0, 10, 20, 30, 40])) == 140
    assert sorted(stored()["event_id"].cast(int)) == list(range(140))


CLICK = st.tuples(st.integers(T, T + 2), st.sampled_from([None, *"12345678"]), st.sampled_from([None, T + 9]))


@settings(derandomize=True, max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(CLICK, min_size=1, max_size=6), min_size=2, max_size=3), st.sampled_from([1, 32]))
def test_chunks_taken_whole_are_those_that_sieving_would_keep(
    tmp_path_factory, small_chunks, files, unindexed_files
):
    def outcome():
        store = Workspace.create(tmp_path_factory.mktemp("workspace")).events
        schema = {"timestamp": pl.Int64, "event_id": pl.String, "converted_at": pl.Int64}
        frames = (pl.DataFrame(rows, schema, orient="row").with_columns(impression_id=1) for rows in files)
        reports = [counts(ingest_frame(store, "clicks", frame)) for frame in frames]
        columns = [*schema, "click_id", "_clicked_at"]
        events = (store.read(kind, columns, Selection(3)) for kind in ("clicks", "conversions"))
        return reports, [each.sort("_batch", "_key").rows() for each in events]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(id_index, "MAX_UNINDEXED_FILES", unindexed_files)
        quick = outcome()
        patch.setattr(Sieve, "passes_whole", lambda *_: False)
        assert quick == outcome()
