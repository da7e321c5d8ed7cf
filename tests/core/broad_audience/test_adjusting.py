import csv
import io
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.broad_audience.adjusting import adjust_bids
from dpa_core.broad_audience.estimates import estimate
from dpa_core.broad_audience.results import RESULTS
from dpa_core.broad_audience.settings import BroadAudienceSettings
from dpa_core.broad_audience.steering import steer
from dpa_core.campaigns.advertisers import Campaign
from dpa_core.clock import DAY, HOUR
from dpa_core.errors import DpaError
from dpa_core.serving.offers import TYPE_NAMES
from dpa_core.store.bids import BidLog
from tests import marketplace
from tests.campaigning import book
from tests.scenario import T0, advance, load
from tests.shop import stock

BROAD = """
[advertisers.shop.campaigns.all]
goal = "broad"
daily_budget = 1000
target_cpa = 10
"""
CAMPAIGN = Campaign(goal="broad", daily_budget=1000, target_cpa=10, product_groups={"all": {}})


@pytest.fixture
def shop(workspace):
    stock(workspace, "shop", [{"product_id": "p"}])
    book(workspace, BROAD)
    return workspace


def buy(workspace, dpa_type, clicks, conversions, day=0, cost=0.5, delay=0):
    """That many clicks over one day, of which that many convert."""
    times, place = day * DAY + np.arange(clicks) * (DAY // clicks), np.arange(clicks)
    converts = (place + 1) * conversions // clicks > place * conversions // clicks
    converted_at = pl.Series(times + delay).scatter(np.flatnonzero(~converts), None)
    columns = {"campaign_id": "all", "dpa_type": dpa_type, "cost": cost}
    load(workspace, "clicks", timestamp=times, converted_at=converted_at, **columns)


def by_type(changes):
    return {change.dpa_type: change for change in changes}


def cells(**results):
    """One type's, as `estimate` gives them."""
    row = dict.fromkeys(RESULTS, 0) | {"advertiser_id": "a", "campaign_id": "c", "dpa_type": "search"}
    return pl.DataFrame([row | {"target_cpa_micros": 10_000_000, "estimate": 0.05} | results])


def step(before=None, campaign=CAMPAIGN, **results):
    earlier = {"search": before} if before else {}
    (change,) = steer(campaign, cells(**results), earlier, 0, BroadAudienceSettings())
    return change


def test_a_budget_and_a_target_are_all_that_a_campaign_needs(shop):
    assert by_type(adjust_bids(shop, T0)).keys() == {*TYPE_NAMES}
    for key in ("daily_budget", "target_cpa"):
        with pytest.raises(DpaError, match=r"campaigns\.all: a broad campaign needs a target_cpa, and a"):
            book(shop, BROAD.replace(key, f"# {key}"))


def test_each_type_is_judged_by_its_own_cpa_and_a_noisy_one_by_its_campaign(shop):
    buy(shop, "retargeting", 10_000, 1000)
    buy(shop, "trending", 50_000, 1000)
    buy(shop, "search", 2, 2)
    changes = by_type(adjust_bids(shop, T0 + DAY))
    assert changes["retargeting"].cpa_micros == 5_000_000
    assert changes["retargeting"].estimate == pytest.approx(0.1, rel=0.01)
    assert changes["trending"].estimate == pytest.approx(0.02, rel=0.01)
    assert changes["location"].estimate == pytest.approx(2002 / 60_002, rel=0.05)
    assert changes["location"].estimate < changes["search"].estimate < 0.05


def test_conversions_that_are_still_to_come_are_allowed_for(shop):
    for day in range(8):
        clicks = 1000 if day < 6 else 4000
        buy(shop, "search", clicks, clicks // 10, day, delay=2 * DAY)
    hasty = by_type(adjust_bids(shop, T0 + 8 * DAY - 1))["search"]
    advance(shop, "conversion", 8 * DAY)
    patient = by_type(adjust_bids(shop, T0 + 8 * DAY))["search"]
    assert hasty.estimate < 0.05
    assert patient.estimate == pytest.approx(0.1, rel=0.05)
    assert patient.cpa_micros == pytest.approx(5_000_000, rel=0.05)


def test_it_moves_once_in_a_window_by_bounded_steps_and_logs_each(shop):
    adjust_bids(shop, T0)
    buy(shop, "search", 1000, 200)
    for hour in range(24, 48):
        adjust_bids(shop, T0 + hour * HOUR)
    assert adjust_bids(shop, T0 + 30 * HOUR) == []
    logged = [change for change in BidLog(shop.database).since(0) if change.dpa_type == "search"]
    assert [(change.time - T0) // HOUR for change in logged] == [0, 24, 30, 36, 42]
    for before, after in pairwise(logged):
        assert after.previous == before.modifier
        assert after.modifier == pytest.approx(1.25 * before.modifier)
        assert "step limited" in after.reason
    assert BidLog(shop.database).in_force()["shop", "all", "search"] == logged[-1]


def test_a_campaign_that_cannot_deliver_stands_still(shop):
    book(shop, f"{BROAD}paused = true\n{BROAD.replace('shop', 'no-catalog')}")
    assert len(adjust_bids(shop, T0)) == 14
    assert adjust_bids(shop, T0 + DAY) == []


def test_conversion_prospecting_is_corrected_against_the_modifier_of_its_time(shop):
    first = by_type(adjust_bids(shop, T0))["conversion"]
    buy(shop, "conversion", 10_000, 490, cost=round(0.1 * 10 * first.modifier, 6))  # pCONV was 10%
    assert by_type(adjust_bids(shop, T0 + DAY))["conversion"].estimate == pytest.approx(500 / 1010, rel=1e-4)


def test_modifiers_that_were_frozen_for_long_still_price_their_clicks(shop):
    first = by_type(adjust_bids(shop, T0 - 90 * DAY))["conversion"]
    buy(shop, "conversion", 10_000, 490, cost=round(0.1 * 10 * first.modifier, 6))
    assert by_type(adjust_bids(shop, T0 + DAY))["conversion"].estimate == pytest.approx(500 / 1010, rel=1e-4)


def test_a_new_target_counts_from_its_own_time(shop):
    first = by_type(adjust_bids(shop, T0 - 2 * HOUR))["conversion"]
    book(shop, BROAD.replace("target_cpa = 10", "target_cpa = 20"))
    adjust_bids(shop, T0 - HOUR)
    buy(shop, "conversion", 10_000, 490, cost=round(0.1 * 20 * first.modifier, 6))
    assert by_type(adjust_bids(shop, T0 + DAY))["conversion"].estimate == pytest.approx(500 / 1010, rel=1e-4)


def test_a_new_type_is_no_step_for_the_others(shop):
    book(shop, f'{BROAD}dpa_types = ["search"]')
    (first,) = adjust_bids(shop, T0)
    book(shop, f'{BROAD}dpa_types = ["search", "location"]')
    changes = by_type(adjust_bids(shop, T0 + HOUR))
    assert (changes["search"].modifier, changes["location"].previous) == (first.modifier, None)


def test_loading_campaigns_moves_no_frozen_bid(dpa, tracked, tmp_path):
    stock(tracked, "shop", ["p"])
    book(tracked, BROAD)
    frozen = adjust_bids(tracked, T0)
    (tmp_path / "campaigns.toml").write_text(BROAD + BROAD.replace(".all", ".more"))
    assert dpa("ingest", "campaigns", tmp_path / "campaigns.toml").returncode == 0
    in_force = list(BidLog(tracked.database).in_force().values())
    assert (in_force[:7], len(in_force)) == (frozen, 14)


def test_a_conversion_counts_only_with_the_click_that_paid_for_it(shop):
    clicks = {"campaign_id": "all", "dpa_type": "search", "cost": 1}
    load(shop, "clicks", timestamp=[0, 20 * DAY], user_id=["before", "within"], **clicks)
    load(shop, "conversions", timestamp=25 * DAY, user_id=["before", "within"])
    change = by_type(adjust_bids(shop, T0 + 40 * DAY))["search"]
    assert (change.clicks, change.conversions) == (1, 1)


def test_a_name_that_the_event_store_would_change_is_refused(shop):
    with pytest.raises(DpaError, match="stored under shop/2, and not be measured; rename it"):
        book(shop, BROAD.replace(".all", '."2.0"'))


def test_its_diagnosis_compares_floors_with_what_it_bids(workspace):
    pages = 'targeting.sites = ["news.example"]\n[publishers."news.example"]\nfloor_price = 1'
    marketplace.fill(workspace, BROAD.replace("shop", "books") + f'dpa_types = ["search"]\n{pages}')
    adjust_bids(workspace, marketplace.NOW)
    (blocker,) = marketplace.engine(workspace).diagnose("books", "all", marketplace.NOW).blockers
    assert blocker.startswith("its highest bid, 0.") and "below the floor of news.example, 1.00" in blocker


def test_a_newcomer_with_a_high_target_starts_at_the_networks_price():
    known = cells(clicks=1000, ripe_clicks=1000, conversions=99, ripe_micros=500e6).select(*RESULTS)
    sofas = pl.select(
        advertiser_id=pl.lit("sofas"),
        campaign_id=pl.lit("c"),
        dpa_type=pl.lit("search"),
        target_cpa_micros=400_000_000,
    )
    (rate,) = estimate(known, sofas, BroadAudienceSettings())["estimate"]
    assert rate * 400 == pytest.approx(0.5, rel=0.05)


def test_bids_fall_while_the_budget_runs_out_and_come_back():
    settled = {"conversions": 500, "spend_micros": 5 * 10**9}
    first = step(**settled)
    lower = step(first, **settled, last_day_micros=10**9)
    assert lower.modifier < first.modifier and "budget" in lower.reason
    assert step(lower, **settled, last_day_micros=10**8).modifier == pytest.approx(first.modifier)


def test_a_newcomer_that_wins_nothing_tries_up_to_three_times_its_first_bid():
    first = change = step()
    for _ in range(20):
        change = step(change)
    assert change.modifier == pytest.approx(3 * first.modifier)
    assert step(change, owed=10, conversions=10, last_day_micros=10**8).modifier < change.modifier


def test_a_proven_campaign_hardly_raises_its_bids_during_an_outage():
    first = change = step(conversions=190)
    for _ in range(20):
        change = step(change, conversions=190)
    assert change.modifier == pytest.approx(1.1 * first.modifier)


def test_a_networks_first_clicks_leave_its_bids_as_they_were():
    results = cells(clicks=5, ripe_clicks=5, ripe_micros=400_000)
    targets = results.select("advertiser_id", "campaign_id", "dpa_type", "target_cpa_micros")
    (rate,) = estimate(results.select(*RESULTS), targets, BroadAudienceSettings())["estimate"]
    assert rate == pytest.approx(0.01, rel=0.1)


def test_an_overrun_is_paid_back():
    on_target, over = step(conversions=190, owed=190), step(conversions=190, owed=240)
    assert over.modifier == pytest.approx(0.8 * on_target.modifier)


@settings(max_examples=50)
@given(st.floats(1e-6, 1), st.floats(1e-9, 50), st.integers(0, 10**6), st.integers(0, 10**12))
def test_a_modifier_stays_in_bounds_whatever_is_measured(previous, rate, conversions, spend):
    before = replace(step(), modifier=previous)
    change = step(before, estimate=rate, conversions=conversions, owed=spend / 1e7, last_day_micros=spend)
    assert previous / 1.25 <= change.modifier <= min(previous * 1.25, 1)


@pytest.mark.parametrize("dpa_type", TYPE_NAMES)
def test_each_type_serves_at_its_modifier_and_never_above_the_advertisers_bid(workspace, dpa_type):
    campaign = BROAD.replace("shop", "shoes") + f'dpa_types = ["{dpa_type}"]\n'
    marketplace.fill(workspace, campaign)
    request, profile, _ = marketplace.winning(dpa_type)

    def serve():
        engine = marketplace.engine(workspace)
        arguments = request, profile, marketplace.unlimited(engine)
        return engine, engine.serve(*arguments), engine.explain(*arguments, "shoes").outcomes[0]

    engine, ads, _ = serve()
    assert not ads and "no bid modifiers yet" in engine.diagnose("shoes", "all", request.time).summary
    (change,) = adjust_bids(workspace, request.time)
    assert engine.inventory.outdated(workspace.catalogs, request.time)
    _, (ad,), outcome = serve()
    assert ad.bid_micros == pytest.approx(change.modifier * 1e7 * outcome.figures.get("pconv", 1), abs=1)
    book(workspace, f"{campaign}product_groups.all.bid = 0.01")
    assert serve()[1][0].bid_micros == 10_000


def test_the_command_line_sets_and_lists_them(dpa, tracked, tmp_path):
    assert dpa("bids").stdout.count("\n") == 1
    (tmp_path / "campaigns.toml").write_text(BROAD.replace("campaigns.all", 'campaigns."=1+1"'))
    assert dpa("ingest", "campaigns", tmp_path / "campaigns.toml").returncode == 0
    rows = list(csv.DictReader(io.StringIO(dpa("bids", "--since", "2020-01-01").stdout)))
    assert [(row["campaign_id"], float(row["target_cpa"])) for row in rows] == [("'=1+1", 10)] * 7
    assert "no bid of its own" in dpa("campaigns").stdout
