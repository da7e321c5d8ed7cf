"""Every figure of `two_buckets`, worked out by hand."""

from math import exp, log, sqrt
from statistics import pvariance

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from benchmarks.false_alarms import false_alarms
from dpa_core.clock import DAY, HOUR
from dpa_core.reporting import build_report
from dpa_core.reporting.figures import ChiSquared
from dpa_core.workspace import Workspace
from tests.ad_logs import Log, experiment, flags, people, two_buckets
from tests.scenario import configure

T_4, T_9 = 2.776445, 2.262157  # Student's 97.5% points, for 5 and for 10 users
OTHERS_CLICKS = (9, 9, 8, 8, 6)  # in the control, without each of its users


def error(value, without_each_user):
    """The jackknife's, over 100 groups. Leaving out an empty one changes nothing."""
    logs = [log(each) for each in [*without_each_user, *[value] * (100 - len(without_each_user))]]
    return sqrt(99 * pvariance(logs))


def interval(value, without_each_user, t=T_4):
    reach = exp(t * error(value, without_each_user))
    return value, value / reach, value * reach


def assert_figure(figure, *by_hand):
    assert (figure.value, figure.low, figure.high) == approx(interval(*by_hand), rel=1e-5)


def assert_lift(lift, test, control):
    """Takes each bucket's figure, followed by what it is without each of its users."""
    ratio = test[0] / control[0]
    without = [*(each / control[0] for each in test[1:]), *(test[0] / each for each in control[1:])]
    percents = [(each - 1) * 100 for each in interval(ratio, without)]
    assert (lift.value, lift.low, lift.high) == approx(percents, rel=1e-5)
    assert lift.p_value == approx(2 * stats.t.sf(abs(log(ratio)) / error(ratio, without), 4))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    workspace = configure(Workspace.create(tmp_path_factory.mktemp("two")), experiment(control=0.5, test=0.5))
    return build_report(two_buckets(site="news", experiment_id="x").load(workspace))


def test_a_buckets_totals_and_rates(report):
    control, test = report.experiment.buckets
    assert (control.name, control.share, control.users) == ("control", 0.5, 5)
    own = control.performance
    assert (own.requests, own.impressions, own.clicks, own.conversions) == (100, 50, 10, 5)
    assert (own.spend_micros, test.performance.spend_micros) == (5_000_000, 6_000_000)
    assert_figure(own.ctr, 10 / 50, [clicks / 40 for clicks in OTHERS_CLICKS])
    assert_figure(own.cpc_micros, 500_000, [500_000] * 5)
    assert_figure(own.revenue_per_request_micros, 50_000, [n * 500_000 / 80 for n in OTHERS_CLICKS])
    assert_figure(own.cpa_micros, 1_000_000, [clicks * 500_000 / 4 for clicks in OTHERS_CLICKS])


def test_lifts_of_totals_count_the_luck_of_who_is_in_which_bucket(report):
    (comparison,) = report.experiment.comparisons
    assert (comparison.test, comparison.control) == ("test", "control")
    assert_lift(comparison.lifts.delivery, [60, *[48] * 5], [50, *[40] * 5])
    assert_lift(comparison.lifts.spend, [6, *[4.8] * 5], [5, 4.5, 4.5, 4, 4, 3])
    assert_lift(comparison.lifts.conversions, [10, *[8] * 5], [5, *[4] * 5])


def test_lifts_of_rates_and_the_chi_squared_test(report):
    lifts = report.experiment.comparisons[0].lifts
    assert_lift(lifts.ctr, [15 / 60] * 6, [10 / 50, *(clicks / 40 for clicks in OTHERS_CLICKS)])
    assert_lift(lifts.revenue_per_request, [0.06] * 6, [0.05, *(n * 0.5 / 80 for n in OTHERS_CLICKS)])
    assert_lift(lifts.cpa, [0.6] * 6, [1, *(clicks * 0.5 / 4 for clicks in OTHERS_CLICKS)])
    assert (lifts.cpc.value, lifts.cpc.significant, lifts.ctr.significant) == (approx(-20), True, False)
    assert lifts.ctr_chi_squared.statistic == approx(110 * (15 * 40 - 10 * 45) ** 2 / (60 * 50 * 25 * 85))
    assert lifts.ctr_chi_squared.p_value == approx(0.5332, abs=1e-4)


def test_all_traffic_and_its_types(report):
    whole = report.performance
    assert (whole.requests, whole.impressions, whole.clicks, whole.spend_micros) == (200, 110, 25, 11_000_000)
    assert_figure(whole.ctr, 25 / 110, [0.24, 0.24, 0.23, 0.23, 0.21, *[22 / 98] * 5], T_9)
    assert [tuple(vars(each).values()) for each in report.types] == [
        ("retargeting", 95, 20, 10, 9_000_000, approx(95 / 110), None),
        ("trending", 15, 5, 5, 2_000_000, approx(15 / 110), 1),
    ]
    assert [each.share for each in report.experiment.buckets[1].types] == [0.75, 0.25]
    assert [(each.site, each.performance) for each in report.sites] == [("news", whole)]
    assert report.advertisers[0].performance.cpa_micros == whole.cpa_micros
    assert not report.flags


def test_each_day_and_site_has_its_own_lifts_for_each_share_of_users(workspace):
    log = Log()
    for bucket, day, site, shown, clicks, requests in (
        ("control", 0, "news", 40, 8, 80),
        ("test", 0, "news", 11, 3, 20),
        ("control", 1, "mail", 20, 4, 40),
        ("test", 1, "mail", 4, 1, 8),
        ("control", 2, "blog", 4, 0, 4),
    ):
        cost = {"control": "1", "test": "2"}[bucket]
        log.add(shown, clicks, 0, cost, requests, day * DAY + HOUR, bucket=bucket, site=site)
    report = build_report(log.load(configure(workspace, experiment(control=0.4, test=0.1))))
    (comparison,) = report.experiment.comparisons
    assert [(each.lifts.delivery.value, each.lifts.spend.value) for each in comparison.days] == [
        (approx(10), approx(200)),
        (approx(-20), approx(100)),
        (-100, None),
    ]
    assert comparison.lifts.delivery.value == approx((15 * 4 / 64 - 1) * 100)
    news, mail, blog = (each.lifts for each in comparison.sites)
    assert (news.ctr.value, news.cpc.value, news.revenue_per_request.value) == approx((400 / 11, 100, 200))
    assert (mail.ctr.value, mail.cpc.value, mail.revenue_per_request.value) == approx((25, 100, 150))
    assert (blog.ctr.value, blog.ctr.reason) == (None, "no impressions in the test")
    assert "unequal_shares" in flags(report)


def test_a_much_smaller_bucket_is_taken_to_vary_as_much_as_the_larger(workspace):
    log, users = Log(), people(10)
    for place, (user, shown) in enumerate(zip(users, (2, 2, 2, 2, 42, 2, 2, 2, 2, 2), strict=True)):
        log.add(shown, user_id=user, bucket="control" if place < 5 else "test")
    report = build_report(log.load(workspace), shares={"control": 0.8, "test": 0.1})
    lift = report.experiment.comparisons[0].lifts.delivery
    reach = exp(T_4 * error(50, [48, 48, 48, 48, 8]) * sqrt(1 + 8))
    assert (lift.value, lift.high) == approx((60, (1.6 * reach - 1) * 100), rel=1e-4)


def test_one_eager_user_convinces_the_chi_squared_test_alone(workspace):
    log, users = Log(), people(21)
    for place, user in enumerate(users[:20]):
        log.add(20, 1, user_id=user, bucket="test" if place % 2 else "control")
    log.add(40, 30, user_id=users[20], bucket="test")
    lifts = build_report(log.load(workspace)).experiment.comparisons[0].lifts
    assert lifts.ctr_chi_squared.p_value < 0.001 and not lifts.ctr.significant


def test_four_users_give_a_value_and_no_interval(workspace):
    log = Log()
    for user in people(4):
        log.add(100, 10, user_id=user)
    ctr = build_report(log.load(workspace)).performance.ctr
    assert (ctr.value, ctr.low, ctr.high, ctr.reason) == (0.1, None, None, "too few users for an interval")


@given(st.lists(st.integers(1, 10**9), min_size=4, max_size=4))
def test_chi_squared_agrees_with_scipy(cells):
    expected = stats.chi2_contingency([cells[:2], cells[2:]], correction=False)
    found = ChiSquared.of(cells[0], cells[0] + cells[1], cells[2], cells[2] + cells[3])
    assert (found.statistic, found.p_value) == approx((expected.statistic, expected.pvalue), abs=1e-6)


def test_about_one_in_twenty_a_a_tests_is_significant():
    rates = false_alarms(tests=200, users=1000, test_share=0.5)
    assert rates.pop("ctr_chi_squared") > 0.2
    assert rates.pop("split_departs") <= 0.01
    assert len(rates) == 7 and all(0.01 <= rate <= 0.095 for rate in rates.values()), rates
    assert 0.03 <= sum(rates.values()) / 7 <= 0.07
