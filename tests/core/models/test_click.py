import numpy as np
import polars as pl
import pytest

from dpa_core import clock
from dpa_core.clock import DAY, HOUR, MINUTE
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.simulation.traffic import Market
from dpa_core.store.links import count_unjoined
from tests.scenario import T0, WINDOW, advance, configure, held_windows, load, score, snapshot_of, steady


def totals(head):
    return head.events, head.positives


def test_a_click_within_the_wait_is_its_impressions_label(workspace):
    load(workspace, "impressions", timestamp=[0, 1, 2], event_id=["a", "b", "c"])
    load(workspace, "clicks", timestamp=[2 * WINDOW - 1, 2 * WINDOW], impression_id=["a", "b"])

    assert totals(advance(workspace, "click", WINDOW)) == (3, 1)
    assert totals(advance(workspace, "click", 2 * WINDOW)) == (3, 2)


def test_late_click_trains_once(workspace):
    load(workspace, "impressions", timestamp=[0, 1], event_id=["a", "b"], clicked=[0, 1])
    advance(workspace, "click", WINDOW)
    before = score(workspace, "click")

    load(workspace, "clicks", timestamp=[5, 6, 7], impression_id=["a", "a", "b"])
    assert totals(advance(workspace, "click", WINDOW)) == (2, 2)
    assert score(workspace, "click") > before

    load(workspace, "clicks", timestamp=[8, 9 * DAY], impression_id=["a", "a"])
    advance(workspace, "click", 8 * DAY)
    assert totals(advance(workspace, "click", 10 * DAY)) == (2, 2)


def test_a_click_waits_for_its_impression(workspace):
    load(workspace, "impressions", timestamp=0, event_id="a")
    load(workspace, "clicks", timestamp=10, impression_id="b")
    assert totals(advance(workspace, "click", 3 * DAY)) == (1, 0)
    assert count_unjoined(workspace.events, "clicks") == 1

    load(workspace, "impressions", timestamp=5, event_id="b")

    assert totals(advance(workspace, "click", 3 * DAY)) == (2, 1)
    assert count_unjoined(workspace.events, "clicks") == 0


def test_a_live_window_waits_by_the_clock(workspace, monkeypatch):
    steady(workspace, range(4), per_window=10)
    monkeypatch.setattr(clock, "now", lambda: T0 + 3 * WINDOW + MINUTE)

    assert advance(workspace, "click", 3 * WINDOW).position.marks.end == T0 + 2 * WINDOW


def test_slow_clicks_leave_pctr_unbiased_even_after_the_log_ends(workspace):
    random = np.random.default_rng(0)
    times = np.sort(random.integers(0, DAY, 100_000))
    clicked = np.flatnonzero(random.random(len(times)) < 0.1)
    load(workspace, "impressions", timestamp=times, event_id=range(len(times)))
    delays = random.exponential(HOUR, len(clicked)).astype(int)
    load(workspace, "clicks", timestamp=times[clicked] + delays, impression_id=clicked)

    head = advance(workspace, "click", 2 * DAY)

    assert (*totals(head), held_windows(head)) == (len(times), len(clicked), [])
    assert score(workspace, "click")[0] == pytest.approx(0.1, rel=0.1)


def test_a_days_clicks_that_come_after_its_impressions_rebuild_it(workspace):
    times = np.arange(0, DAY, DAY // 20_000)
    load(workspace, "impressions", timestamp=times, event_id=range(len(times)))
    advance(workspace, "click", DAY)
    load(workspace, "clicks", timestamp=times[::20], impression_id=range(0, len(times), 20))

    head = advance(workspace, "click", DAY)

    assert (head.generation, *totals(head)) == (2, 20_000, 1000)
    assert score(workspace, "click")[0] == pytest.approx(0.05, rel=0.1)


def test_the_snapshot_lists_products_with_their_own_vector(workspace):
    load(workspace, "impressions", timestamp=range(2199), product_id=["p"] * 1200 + ["q"] * 999)
    advance(workspace, "click", WINDOW)

    assert snapshot_of(workspace, "click").products.rows() == [("shop", "p", 1200)]


def test_known_simulated_rates_are_recovered(workspace):
    market = Market(opens_at=T0)
    for kind, events in market.traffic(T0, T0 + 2 * DAY, 8000).by_kind().items():
        ingest_frame(workspace.events, kind, events)
    fresh = market.traffic(T0 + 2 * DAY, T0 + 2 * DAY + 2 * HOUR, 8000).impressions
    truth = market.true_ctr(fresh)
    workspace = configure(
        workspace, '[models.click]\nuser_features = ["age", "gender", "page_section", "dpa_type", "device"]'
    )

    head = advance(workspace, "click", 2 * DAY)

    scores = snapshot_of(workspace, "click").score(fresh.drop("timestamp").cast(pl.String))
    assert held_windows(head) == []
    assert scores.mean() == pytest.approx(truth.mean(), rel=0.1)
    # Much of one impression's rate is its viewer's hidden wish, which no feature shows.
    cells = (
        fresh.with_columns(score=scores, truth=truth)
        .group_by("dpa_type", "page_section", "slot")
        .agg(pl.col("score", "truth").mean())
    )
    assert np.corrcoef(cells["score"], cells["truth"])[0, 1] > 0.95
