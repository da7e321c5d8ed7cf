"""Logs as users have them."""

import polars as pl
from pytest import approx

from dpa_core.clock import DAY, HOUR, MINUTE
from dpa_core.reporting import build_report, tallies
from dpa_core.reporting import report as reports
from tests.ad_logs import Log, flags, two_buckets
from tests.scenario import T0, load


def daily(report):
    return {
        each.day.date[-2:]: (own.impressions, own.clicks, own.spend_micros, own.conversions)
        for each in report.days
        for own in [each.performance]
    }


def test_an_empty_workspace_has_an_empty_report(workspace):
    report = build_report(workspace)
    assert (report.happiness.conversion, report.happiness.trending, report.experiment) == (None, None, None)
    assert (report.days, report.flags, report.performance.ctr.reason) == ((), (), "no impressions")


def test_a_conversion_belongs_to_its_clicks_day_and_bucket_however_late(workspace):
    ads = {"event_id": ["i", "j"], "bucket": ["test", "control"], "cost": "9"}
    load(workspace, "impressions", timestamp=[DAY - MINUTE, 40 * DAY], **ads)
    clicks = {"event_id": ["c", "d"], "impression_id": ["i", "j"], "cost": ["2", None]}
    load(workspace, "clicks", timestamp=[DAY + MINUTE, 40 * DAY], **clicks)
    times = [DAY, 31 * DAY, 70 * DAY, 70 * DAY + 1]  # before its click, a month on, at the limit and past it
    load(workspace, "conversions", timestamp=times, click_id=["c", "c", "d", "d"], bucket="control")
    report = build_report(workspace)
    assert daily(report) == {"05": (1, 0, 0, 0), "06": (0, 1, 2_000_000, 2), "14": (1, 1, 9_000_000, 1)}
    assert [each.performance.conversions for each in report.experiment.buckets] == [1, 2]
    assert "unjoined_conversions" in flags(report)
    assert daily(build_report(workspace, T0 + DAY + MINUTE, T0 + 2 * DAY)) == {"06": (0, 1, 2_000_000, 2)}
    assert daily(build_report(workspace, T0, T0 + DAY + MINUTE)) == {"05": (1, 0, 0, 0)}


def test_a_click_reported_twice_counts_and_pays_once(workspace):
    load(workspace, "impressions", timestamp=[0], event_id="i", clicked=True, cost="2")
    load(workspace, "clicks", timestamp=[5, 6], impression_id=["i", "lost"], cost="2")
    report = build_report(workspace)
    assert daily(report) == {"05": (1, 1, 2_000_000, 0)} and "unjoined_clicks" in flags(report)


def test_purchases_and_conversions_with_no_click_id_go_to_their_users_last_click(workspace):
    log = Log().add(clicks=1, user_id="ann", bucket="control", at=0)
    log.add(clicks=1, user_id="bob", bucket="test", at=0).load(workspace)
    buyers = {"user_id": ["bob", "bob", "eve"], "order_id": ["1", "1", "2"], "product_id": ["p", "q", "p"]}
    load(workspace, "pixel", timestamp=2 * DAY, action="purchase", **buyers)
    load(workspace, "conversions", timestamp=3 * DAY, user_id=["bob", "ann", None])
    report = build_report(workspace)
    assert [each.performance.conversions for each in report.experiment.buckets] == [1, 2]
    assert daily(report) == {"05": (2, 2, 2_000_000, 3), "08": (0, 0, 0, 1)}
    assert "conversions_without_bucket" in flags(report)


def test_clicks_alone_give_conversions_and_say_why_the_rest_is_undefined(workspace):
    load(workspace, "clicks", timestamp=[0, 1, 2], converted_at=[DAY, None, None])
    report = build_report(workspace)
    whole = report.performance
    assert (whole.clicks, whole.conversions, whole.spend_micros, whole.requests) == (3, 1, None, None)
    reasons = [each.reason for each in (whole.ctr, whole.cpa_micros, whole.revenue_per_request_micros)]
    assert reasons == ["no impressions", "no click has a cost", "no requests logged"]
    assert flags(report) == {"no_user_ids", "unpriced_clicks"}


def test_clicks_that_name_neither_an_impression_nor_a_bucket_are_flagged(workspace):
    Log().add(3, bucket="control").add(3, bucket="test").load(workspace)
    load(workspace, "clicks", timestamp=[0], cost="1")
    assert "clicks_without_bucket" in flags(build_report(workspace))


def test_revenue_per_request_needs_the_requests_of_every_day(workspace):
    Log().add(clicks=4, at=0).add(clicks=3, requests=6, at=DAY).load(workspace)
    report = build_report(workspace)
    assert report.performance.revenue_per_request_micros.reason == "some days have no requests logged"
    assert report.days[1].performance.revenue_per_request_micros.value == 500_000


def test_days_that_the_log_the_period_or_the_experiment_cut_short_are_partial(workspace):
    hours = pl.int_range(10, 4 * 24 + 6, eager=True)
    buckets = [None if hour < 30 else ("control", "test")[hour % 2] for hour in hours]
    load(workspace, "impressions", timestamp=hours * HOUR, bucket=buckets)
    report = build_report(workspace)
    assert [each.day.partial for each in report.days] == [True, False, False, False, True]
    assert [each.day.partial for each in report.experiment.comparisons[0].days] == [True, False, False, True]
    cut = build_report(workspace, T0 + DAY, T0 + 3 * DAY - MINUTE)
    assert [each.day.partial for each in cut.days] == [False, True]


def test_days_whose_conversions_are_still_arriving_follow_from_the_measured_delays(workspace):
    """Half come within the hour and half after 3 days, so the last 3 days have half of theirs."""
    times = pl.Series([day * DAY + place for day in range(20) for place in range(200)])
    converted = times + pl.Series([MINUTE, 3 * DAY] * 2000)
    load(workspace, "clicks", timestamp=times, converted_at=converted.set(converted > 19 * DAY + HOUR, None))
    days = [each.day for each in build_report(workspace).days]
    assert [day.conversions_arriving for day in days] == [False] * 17 + [True] * 3
    assert [day.conversions_arrived for day in days[-4:]] == approx([1, 0.5, 0.5, 0.5], abs=0.001)
    assert build_report(workspace, T0 + 18 * DAY, T0 + 19 * DAY).days[0].day == days[18]


def test_with_too_few_conversions_to_measure_delays_the_last_month_is_open(workspace):
    Log().add(conversions=1, at=0).add(conversions=1, at=35 * DAY).load(workspace)
    days = [each.day for each in build_report(workspace).days]
    assert [(day.conversions_arrived, day.conversions_arriving) for day in days] == [(1, False), (None, True)]


def test_folding_tallies_and_pooling_small_sites_change_no_total(workspace, monkeypatch):
    for site in ("a", "b", "c"):
        two_buckets(site=site).load(workspace)
    whole = build_report(workspace)
    monkeypatch.setattr(tallies, "_FOLD_AFTER", 0)
    assert build_report(workspace) == whole
    monkeypatch.setattr(reports, "MOST_SITES", 1)
    sites = build_report(workspace).sites
    assert [(each.site, each.performance.clicks) for each in sites] == [("(other sites)", 50), ("a", 25)]


def test_days_after_the_log_of_conversions_stops_are_not_complete(workspace):
    log = Log()
    for day in range(4):
        log.add(clicks=20, conversions=10 * (day < 2), at=day * DAY)
    days = [each.day for each in build_report(log.load(workspace)).days]
    assert [day.conversions_arrived for day in days] == [1, 1, 0, 0]


def test_a_log_of_clicks_alone_needs_the_requests_of_every_day_too(workspace):
    load(workspace, "clicks", timestamp=[HOUR, DAY + HOUR], cost=["1", "1"])
    report = build_report(Log().add(requests=4, at=HOUR).load(workspace))
    assert [each.performance.revenue_per_request_micros.value for each in report.days] == [250_000, None]
    assert report.performance.revenue_per_request_micros.value is None
