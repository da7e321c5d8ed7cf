import polars as pl
import pytest

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.serving.state import following, journal, tracking
from dpa_core.serving.state.embedded.state import EmbeddedState
from dpa_core.serving.state.history import read_profile


def report(state, event_id, time):
    event = {"event_id": event_id, "timestamp": str(time), "user_id": "ann", "query": event_id}
    state.commit(tracking.record_event, "searches", event, None, time)


def test_a_drain_that_dies_after_storing_stores_nothing_twice(state, workspace, monkeypatch):
    report(state, "a", clock.now())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(journal, "ingest_frame", lambda *arguments: (ingest_frame(*arguments), 1 / 0))
        journal.drain(state, workspace.events, "USD")
    report(state, "b", clock.now())
    assert state.waiting() == 2

    journal.drain(state, workspace.events, "USD")
    assert (state.waiting(), [batch.events for batch in workspace.events.batches()]) == (0, [1, 1])


def test_events_that_ingest_refuses_are_kept_and_hold_up_no_others(state, workspace):
    report(state, "from a clock years ahead", clock.now() + 999 * clock.DAY)
    journal.drain(state, workspace.events, "USD")

    (kept,) = workspace.home.glob("inbox/refused/searches/*.jsonl")
    assert "years ahead" in kept.read_text() and state.waiting() == 0


def test_a_click_joins_the_history_when_its_impression_comes(state, workspace):
    now = clock.now()
    ingest_frame(workspace.events, "clicks", pl.DataFrame({"timestamp": now - 5, "impression_id": "i"}))
    following.follow(state, workspace.described_events(), now)
    shown = {
        "timestamp": now - 9,
        "event_id": "i",
        "user_id": "ann",
        "advertiser_id": "shop",
        "product_id": "p",
    }
    ingest_frame(workspace.events, "impressions", pl.DataFrame(shown))
    following.follow(state, workspace.described_events(), now)

    assert read_profile(state, "ann", now).features["ctr_advertiser_top"] == "shop"


def test_a_drain_takes_the_journal_in_parts_and_leaves_what_comes_meanwhile(state):
    for name in "abcde":
        report(state, name, clock.now())
    parts = []
    for events in state.take_waiting(2):
        parts.append("".join(event["query"] for _, event in events))
        report(state, f"after {parts[-1]}", clock.now())

    assert parts == ["ab", "cd", "e"]
    newest = state.newest_waiting(["searches"], 9)
    assert [event["query"] for _, event in newest] == ["after e", "after cd", "after ab"]


def test_expiry_leaves_only_the_last_thirty_days(state, monkeypatch):
    monkeypatch.setattr("dpa_core.serving.state.embedded.state._SLICE_ROWS", 2)
    now = clock.now()
    for days in (1, 3, 29, 31, 40):
        seen = {"event_id": str(days), "timestamp": str(now - days * clock.DAY), "action": "view"}
        seen |= {"user_id": "ann", "advertiser_id": "shop", "product_id": str(days)}
        state.commit(tracking.record_event, "pixel", seen, None, now)
    assert len(read_profile(state, "ann", now - 20 * clock.DAY).shop_events) == 3
    state.expire(now)

    assert [each.product_id for each in read_profile(state, "ann", now - 20 * clock.DAY).shop_events] == [
        "29"
    ]
    assert sorted(state.shopped_products("shop", 9)) == ["1", "29", "3"]


def test_the_embedded_state_lets_old_ids_go(tmp_path):
    state, now = EmbeddedState(tmp_path), clock.now()
    for days in (1, 3):
        report(state, f"{days} days", now - days * clock.DAY)
    state.expire(now)
    assert [event_id for event_id, _ in state.counted(None, 0)] == ["searches 1 days"]


def test_a_newer_format_is_refused(tmp_path):
    state = EmbeddedState(tmp_path)
    state.file.connection.execute("PRAGMA user_version = 99")
    with pytest.raises(DpaError, match="format 99"):
        EmbeddedState(tmp_path)
