import numpy as np
import polars as pl
import pytest

from dpa_core.clock import DAY, HOUR
from dpa_core.models import conversion
from dpa_core.store.links import count_unjoined
from tests.scenario import advance, configure, load, score, snapshot_of

RATES = {("p", "home"): 0.3, ("p", "news"): 0.15, ("q", "home"): 0.1, ("q", "news"): 0.05}
CELLS = {"product_id": [p for p, _ in RATES], "page_section": [s for _, s in RATES]}


def clicks_and_conversions(size=200_000, days=4):
    random = np.random.default_rng(1)
    cell = random.integers(0, 4, size)
    clicks = pl.DataFrame(CELLS)[cell].with_columns(
        timestamp=pl.Series(random.integers(0, days * DAY, size)), event_id=pl.int_range(size)
    )
    return clicks, clicks.filter(random.random(size) < np.array(list(RATES.values()))[cell])


def test_rates_near_thirty_percent_are_recovered(workspace):
    clicks, converted = clicks_and_conversions()
    load(workspace, "clicks", clicks)
    load(workspace, "conversions", timestamp=converted["timestamp"] + 1000, click_id=converted["event_id"])

    head = advance(workspace, "conversion", 5 * DAY)

    assert (head.events, head.positives) == (clicks.height + converted.height, converted.height)
    assert score(workspace, "conversion", **CELLS) == pytest.approx(list(RATES.values()), rel=0.12)


@pytest.mark.parametrize("with_users", [True, False])
def test_conversions_with_no_context_of_their_own_borrow_a_clicks(workspace, with_users):
    clicks, converted = clicks_and_conversions()
    users = {"user_id": pl.col("event_id")} if with_users else {}
    load(workspace, "clicks", clicks.with_columns(**users))
    load(workspace, "conversions", converted.select(pl.col("timestamp") + 1000, "product_id", **users))

    advance(workspace, "conversion", 5 * DAY)

    expected = list(RATES.values()) if with_users else [0.225, 0.225, 0.075, 0.075]
    assert score(workspace, "conversion", **CELLS) == pytest.approx(expected, rel=0.15)


def test_anonymous_conversions_borrow_from_many_clicks_however_those_are_stamped(workspace):
    sections = ["a", "b", "c", "d"]
    load(workspace, "clicks", timestamp=0, page_section=sections * 5000, dpa_type="retargeting", cost="0.50")
    load(workspace, "conversions", timestamp=[HOUR] * 6000)

    advance(workspace, "conversion", DAY)

    assert score(workspace, "conversion", page_section=sections) == pytest.approx([0.3] * 4, rel=0.2)
    assert snapshot_of(workspace, "conversion").products["target_cpa_micros"].to_list() == [2_500_000]


def test_a_conversion_waits_for_its_click_and_that_for_its_impression(workspace):
    load(workspace, "clicks", timestamp=0)
    load(
        workspace,
        "conversions",
        timestamp=[20 * DAY, 31 * DAY],
        click_id="c",
        event_id=["in time", "too late"],
    )
    load(workspace, "clicks", timestamp=HOUR, event_id="c", impression_id="i")
    assert advance(workspace, "conversion", 40 * DAY).events == 1
    assert count_unjoined(workspace.events, "conversions") == 2

    load(workspace, "impressions", timestamp=HOUR, event_id="i")

    head = advance(workspace, "conversion", 40 * DAY)
    assert (head.events, head.positives) == (3, 1)


def test_a_click_that_is_logged_both_ways_counts_once(workspace):
    load(workspace, "impressions", timestamp=[0, 1], event_id=["a", "b"], clicked=1)
    load(workspace, "clicks", timestamp=5, impression_id="a", converted_at=9)

    head = advance(workspace, "conversion", DAY)

    assert (head.events, head.positives) == (3, 1)


def test_a_window_too_large_for_memory_is_learned_whole(workspace, monkeypatch):
    monkeypatch.setattr(conversion, "MAX_EXAMPLES", 20_000)
    clicks, converted = clicks_and_conversions(days=1)
    load(workspace, "clicks", clicks)
    load(workspace, "conversions", timestamp=converted["timestamp"], click_id=converted["event_id"])

    assert advance(workspace, "conversion", DAY).events == clicks.height + converted.height
    assert score(workspace, "conversion", **CELLS) == pytest.approx(list(RATES.values()), rel=0.12)


def sales(workspace, advertiser, product, conversions, dpa_type="retargeting", cost=None, day=35):
    """Twice as many clicks as conversions."""
    time = day * DAY
    converted_at = [time + 1] * conversions + [None] * conversions
    load(
        workspace,
        "clicks",
        timestamp=time,
        converted_at=converted_at,
        advertiser_id=advertiser,
        product_id=product,
        dpa_type=dpa_type,
        cost=cost,
    )


def test_the_snapshot_is_the_top_k_of_the_last_thirty_days(workspace):
    workspace = configure(workspace, "[models.conversion]\ntop_k = 3")
    for product, conversions in {"d": 12, "c": 12, "b": 12, "a": 20, "few": 9}.items():
        sales(workspace, "shop", product, conversions)
    sales(workspace, "shop", "old", 50, day=1)
    advance(workspace, "conversion", 300 * DAY)

    products = snapshot_of(workspace, "conversion").products

    assert products.select("product_id", "conversions").rows() == [("a", 20), ("b", 12), ("c", 12)]


def test_target_cpa_is_given_or_else_measured(workspace):
    workspace = configure(workspace, "[advertisers.given]\ntarget_cpa = 12.34")
    sales(workspace, "given", "p", 10, cost="1")
    sales(workspace, "retargets", "p", 10, cost="0.50")
    sales(workspace, "retargets", "p", 10, "search", cost="0.10")
    sales(workspace, "prospects", "p", 9, cost="0.01")
    sales(workspace, "prospects", "p", 10, "search", cost="2")
    sales(workspace, "prospects", "p", 10, "trending", cost="1.10")
    sales(workspace, "prospects", "p", 10, "conversion", cost="0.05")
    sales(workspace, "free", "p", 10)
    advance(workspace, "conversion", 36 * DAY)

    products = snapshot_of(workspace, "conversion").products.sort("advertiser_id")

    assert products["target_cpa_micros"].to_list() == [None, 12_340_000, 3_300_000, 1_500_000]
    assert "not served: no spend" in products["target_cpa_basis"][0]
