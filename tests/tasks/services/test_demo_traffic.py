from datetime import datetime

import polars as pl
import pytest

from dpa_core.clock import DAY, HOUR, to_micros
from dpa_core.errors import DpaError
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.simulation.traffic import Market
from dpa_core.store.events import Selection
from dpa_core.workspace import Workspace
from dpa_tasks.demo import traffic as demo
from dpa_tasks.demo.shops import open_shops
from dpa_tasks.demo.traffic import DemoTraffic
from dpa_tasks.ingest import store_served_events

NOW = to_micros(datetime(2026, 3, 4, 10, 7))
OPENING = to_micros(datetime(2026, 2, 28))
OWN_EVENT = pl.DataFrame({"timestamp": ["2026-03-04T09:00"], "advertiser_id": ["a"], "product_id": ["p"]})


@pytest.fixture(autouse=True)
def thin_traffic(monkeypatch):
    monkeypatch.setattr(demo, "IMPRESSIONS_PER_HOUR", 100)
    monkeypatch.setattr(demo, "REQUESTS_PER_HOUR", 10)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def started(workspace, now):
    """With no champions, so every pCTR is the prior."""
    traffic = DemoTraffic(Workspace.open(workspace.home), now)
    traffic.store_log()
    open_shops(workspace, "http://127.0.0.1:8000")
    traffic.catch_up(now)
    return traffic


def stored(workspace, kind, *columns):
    return workspace.events.read(kind, columns, Selection(workspace.events.newest_batch()))


def searches(start, end):
    return sorted(Market(opens_at=OPENING).traffic(start, end, 100).searches["event_id"])


def test_a_restart_fills_the_gap_and_then_deliveries_go_on_from_its_end(workspace):
    later = NOW + DAY + 5 * HOUR
    started(workspace, NOW)
    traffic = started(workspace, later)
    assert sorted(stored(workspace, "searches", "event_id")["event_id"]) == searches(OPENING, later)
    requests = stored(workspace, "requests", "bucket")
    assert set(requests["bucket"]) == {"control", "prospecting"}
    assert requests.height == pytest.approx(2 * 24 * 10, rel=0.05)

    for hours in (3, 6):
        traffic.deliver(later + hours * HOUR)

    delivered = pl.read_parquet(list((workspace.home / "inbox/searches").glob("*.parquet")))
    assert sorted(delivered["event_id"]) == searches(later, later + 6 * HOUR)
    store_served_events(workspace)
    assert stored(workspace, "requests", "bucket").height - requests.height == pytest.approx(6 * 10, rel=0.3)


def test_a_users_own_experiment_stays(workspace):
    (workspace.home / "dpa.toml").write_text('experiment = { id = "mine", buckets.control.share = 1 }')
    assert DemoTraffic(Workspace.open(workspace.home), NOW).workspace.settings.experiment.id == "mine"


@pytest.mark.parametrize("was_a_demo", [False, True])
def test_a_workspace_with_the_users_events_is_refused(workspace, was_a_demo):
    if was_a_demo:
        DemoTraffic(workspace, NOW)
    ingest_frame(workspace.events, "impressions", OWN_EVENT)
    with pytest.raises(DpaError, match="data of your own"):
        DemoTraffic(workspace, NOW)


def test_a_users_file_waiting_in_the_inbox_is_refused_too(workspace):
    OWN_EVENT.write_parquet(workspace.home / "inbox/impressions/mine.parquet", mkdir=True)
    with pytest.raises(DpaError, match="data of your own"):
        DemoTraffic(workspace, NOW)
