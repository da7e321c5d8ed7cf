from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from dpa_core.clock import DAY, HOUR, to_micros
from dpa_core.simulation.traffic import Market

OPENING = to_micros(datetime(2026, 1, 1))


@pytest.fixture(scope="module")
def market():
    return Market(opens_at=OPENING)


@pytest.fixture(scope="module")
def traffic(market):
    return market.traffic(OPENING, OPENING + 12 * DAY, 1000)


def assert_rates_are_true(rates, outcomes):
    """In each fifth by true rate, the count is within four standard deviations of the expected one."""
    for fifth in np.array_split(np.argsort(rates), 5):
        deviation = np.sqrt((rates[fifth] * (1 - rates[fifth])).sum())
        assert abs(outcomes[fifth].sum() - rates[fifth].sum()) < 4 * deviation


@settings(max_examples=4)
@given(cut=st.integers(0, 3 * DAY))
def test_events_do_not_depend_on_how_time_is_cut(market, cut):
    start, end = OPENING + DAY, OPENING + 4 * DAY
    whole = market.traffic(start, end, 100).by_kind()
    before = market.traffic(start, start + cut, 100).by_kind()
    after = market.traffic(start + cut, end, 100).by_kind()
    for kind, events in whole.items():
        assert_frame_equal(pl.concat([before[kind], after[kind]]), events)


def test_the_seed_decides_the_traffic():
    first, again, other = (Market(seed).traffic(OPENING, OPENING + HOUR, 100) for seed in (1, 1, 2))
    assert first.impressions.equals(again.impressions)
    assert not first.impressions.equals(other.impressions)


def test_nothing_happens_before_the_market_opens(market, traffic):
    for kind, events in market.traffic(OPENING - DAY, OPENING, 100).by_kind().items():
        assert events.is_empty()
        assert events.schema == traffic.by_kind()[kind].schema


def test_event_ids_are_unique(traffic):
    assert all(events["event_id"].is_unique().all() for events in traffic.by_kind().values())


def test_clicks_follow_their_impressions_and_a_few_are_slow(traffic):
    pairs = traffic.clicks.join(traffic.impressions, left_on="impression_id", right_on="event_id")
    delay = pairs["timestamp"] - pairs["timestamp_right"]
    assert len(pairs) == len(traffic.clicks)
    assert delay.min() > timedelta(0)
    assert 0.01 < (delay > timedelta(minutes=15)).mean() < 0.1


def test_conversions_follow_their_clicks_by_up_to_a_week(traffic):
    pairs = traffic.conversions.join(traffic.clicks, left_on="click_id", right_on="event_id")
    delay = pairs["timestamp"] - pairs["timestamp_right"]
    assert len(pairs) == len(traffic.conversions)
    assert timedelta(0) < delay.min() < timedelta(days=3) < delay.max() <= timedelta(days=7)


def test_clicks_happen_at_the_true_rate(market, traffic):
    clicked = traffic.impressions["event_id"].is_in(traffic.clicks["impression_id"].implode())
    assert_rates_are_true(market.true_ctr(traffic.impressions), clicked.to_numpy())


def test_conversions_happen_at_the_true_rate(market, traffic):
    settled = traffic.clicks.head(len(traffic.clicks) * 2 // 5)
    clicks = settled.join(traffic.impressions, left_on="impression_id", right_on="event_id")
    converted = clicks["event_id"].is_in(traffic.conversions["click_id"].implode())
    assert_rates_are_true(market.true_conversion_rate(clicks), converted.to_numpy())


def test_every_purchase_of_a_known_user_is_the_conversion_of_their_own_click(traffic):
    purchases = traffic.pixel.filter(action="purchase")
    guests = purchases["user_id"].str.ends_with("-guest").fill_null(False)
    clickers = traffic.impressions.select("user_id", click_id="event_id")
    orders = traffic.conversions.join(clickers, on="click_id")
    assert guests.any() and not set(purchases.filter(guests)["user_id"]) & set(clickers["user_id"])
    assert set(purchases.filter(~guests)["order_id", "user_id"].rows()) == set(
        orders["order_id", "user_id"].rows()
    )


def test_baskets_hold_kinds_that_go_together(traffic):
    baskets = traffic.pixel.filter(action="purchase", advertiser_id="alpine-outfitters").group_by("order_id")
    kinds = {frozenset(own["product_set_id"]) for _, own in baskets if own.height > 1}
    assert kinds == {frozenset({"tent", "backpack"}), frozenset({"boots", "jacket"})}


def test_most_searches_and_pages_share_no_word_with_any_title(market, traffic):
    in_titles = market.products["title"].str.to_lowercase().str.split(" ").explode().implode()
    for texts in (traffic.searches["query"], traffic.impressions["page_text"].drop_nulls()):
        words = texts.str.to_lowercase().str.split(" ")
        assert 0.35 < words.list.eval(pl.element().is_in(in_titles)).list.any().mean() < 0.45


def test_some_users_are_anonymous_and_a_few_make_many_of_the_requests(traffic):
    users = traffic.impressions["user_id"]
    counts = users.drop_nulls().value_counts(sort=True)["count"]
    assert 0.1 < users.is_null().mean() < 0.2
    assert counts.head(len(counts) // 10).sum() > 0.3 * counts.sum()


def test_a_newcomers_pixel_is_silent_until_it_starts():
    market = Market(opens_at=OPENING, newcomers_at=[OPENING + DAY])
    pixel = market.traffic(OPENING, OPENING + 2 * DAY, 1000).pixel.filter(advertiser_id="fable-books")
    assert OPENING + DAY <= to_micros(pixel["timestamp"].min()) < OPENING + DAY + 2 * HOUR


def test_once_its_ads_end_only_their_late_clicks_and_conversions_come(market):
    end = OPENING + DAY
    after = market.traffic(end, end + DAY, 3000, ads_until=end)
    earlier = set(market.traffic(OPENING, end, 3000).impressions["event_id"])
    assert after.impressions.is_empty() and after.pixel.height
    assert after.conversions.height and set(after.conversions["click_id"]) <= earlier


def test_one_advertiser_has_a_pixel_and_no_ads(traffic):
    assert set(traffic.pixel["advertiser_id"]) - set(traffic.impressions["advertiser_id"]) == {"fable-books"}


def test_a_large_market_has_distinct_products():
    pixel = Market(advertisers=15, products=300, opens_at=OPENING).traffic(0, OPENING + HOUR, 200_000).pixel
    assert pixel["advertiser_id"].n_unique() == 15
    assert pixel.n_unique(["advertiser_id", "product_id"]) == 300
