import pytest
from pytest import approx

from dpa_core.reporting import build_report
from tests.ad_logs import Log, experiment, people
from tests.campaigning import book
from tests.scenario import configure


def sell(log, advertiser, conversions, spend_micros, **context):
    """The first click pays for all."""
    cost = f"{spend_micros // 10**6}.{spend_micros % 10**6:06}"
    log.add(conversions=1, cost=cost, advertiser_id=advertiser, **context)
    return log.add(conversions=conversions - 1, cost="0", advertiser_id=advertiser, **context)


def test_conversion_happiness_is_exact_at_its_boundaries(workspace):
    log = Log()
    for name, own, reference in (
        ("at the limit", (10, 15_150_000), (10, 10_000_000)),
        ("a micro over", (20, 30_300_001), (10, 10_000_000)),
        ("at the limit, where floats are not", (11, 303 * 11 * 10_007), (13, 200 * 13 * 10_007)),
        ("nine prospects", (9, 900_000_000), (50, 1_000_000)),
        ("nine retargeted", (50, 1_000_000), (9, 900_000_000)),
    ):
        sell(log, name, *own, dpa_type="conversion")
        sell(log, name, *reference, dpa_type="retargeting")
        sell(log, name, 10, 500_000_000, dpa_type="cross_sell")
    report = build_report(log.load(workspace))
    happy, counted = 15_150_000 + 33_353_331, 15_150_000 + 33_353_331 + 30_300_001
    assert (report.happiness.conversion, report.happiness.trending) == (happy / counted, None)
    detail = report.conversion_happiness
    assert [(each.conversions, each.happy) for each in detail.advertisers] == [
        (11, True),
        (20, False),
        (10, True),
    ]
    assert (detail.limit, detail.coverage) == (1.515, counted / (counted + 901_000_000))
    assert report.trending_happiness.share.reason == "no event has a bucket"


def test_trending_happiness_weighs_the_test_buckets_spend(workspace):
    log = Log()
    for name, test, control in (
        ("at the limit", (10, 33_000_000), (20, 60_000_000)),
        ("a micro over", (10, 11_000_001), (10, 10_000_000)),
        ("too few", (10, 1_000_000), (9, 50_000_000)),
    ):
        sell(log, name, *test, bucket="test")
        sell(log, name, *control, bucket="control")
    assert build_report(log.load(workspace)).happiness.trending == 33_000_000 / 44_000_001
    lenient = configure(workspace, "[reports]\nmin_conversions = 9\ntrending_margin = 0.2")
    assert build_report(lenient).happiness.trending == 1


@pytest.mark.parametrize(("cost", "expected"), [("1", (0.5, 0.5)), ("1.1", (0, 1))])
def test_the_interval_of_happiness_shows_whether_other_users_could_change_it(workspace, cost, expected):
    """Every user is the same to `sure`, so it is always unhappy. `close` is happy by a margin, or by luck."""
    log = Log()
    for place, user in enumerate(people(100)):
        own = {"user_id": user, "advertiser_id": "close"}
        luck = 0 if cost == "1" else place % 2 * 2 - 1
        log.add(clicks=3 + luck, conversions=1, cost=cost, bucket="test", **own)
        log.add(clicks=3, conversions=1, bucket="control", **own)
        if cost == "1":
            own = {"user_id": user, "advertiser_id": "sure"}
            log.add(clicks=3, conversions=1, bucket="test", **own).add(conversions=1, bucket="control", **own)
    share = build_report(log.load(workspace)).trending_happiness.share
    assert (share.low, share.high) == expected


def test_of_many_buckets_the_trending_figure_is_of_the_pair_that_differs_in_trending(workspace):
    log = Log()
    for bucket, spend in (("control", 12), ("plain", 10), ("new", 100), ("bare", 100)):
        sell(log, "shop", 10, spend * 10**6, bucket=bucket, experiment_id="x", dpa_type="retargeting")
    log.load(workspace)
    unknown = build_report(workspace)
    assert unknown.happiness.trending is None and "--test" in unknown.trending_happiness.share.reason
    assert build_report(workspace, test="plain").happiness.trending == 1

    others = '"retargeting", "cross_sell", "out_of_stock", "search", "location", "conversion"'
    settings = experiment(control=0.2, new=0.2) + 'models.click = "challenger"\n'
    settings += '[experiment.buckets.bare]\nshare = 0.2\ndpa_types = ["retargeting"]\n'
    for without in (f"dpa_types = [{others}]", 'models.lookalike = "none"'):
        report = build_report(
            configure(workspace, f"{settings}[experiment.buckets.plain]\nshare = 0.2\n{without}")
        )
        trending = report.trending_happiness
        assert (trending.measured, trending.reference, report.happiness.trending) == ("control", "plain", 0)


def test_with_no_settings_the_log_tells_which_of_many_buckets_has_trending(workspace):
    log = Log()
    for bucket, dpa_type in (("control", "search"), ("one", "conversion"), ("two", "trending")):
        sell(log, "shop", 10, 10**6, bucket=bucket, dpa_type=dpa_type)
    trending = build_report(log.load(workspace)).trending_happiness
    assert (trending.measured, trending.reference, trending.share.value) == ("two", "control", 1)


def test_each_cpa_is_set_against_the_target_that_steers_it(workspace):
    workspace = configure(workspace, "[advertisers.told]\ntarget_cpa = 4")
    book(
        workspace,
        """
        [advertisers.booked.campaigns.wide]
        goal = "broad"
        target_cpa = 10
        daily_budget = 100
        product_groups.all = {}
        [advertisers.booked.campaigns.narrow]
        goal = "prospecting"
        target_cpa = 2
        product_groups.some = {bid = 1}
        """,
    )
    log = Log()
    for user in people(10):
        log.add(clicks=2, conversions=1, cost="3", advertiser_id="told", user_id=user)
    sell(log, "derived", 10, 20_000_000, dpa_type="retargeting")
    sell(log, "derived", 2, 9_000_000, dpa_type="conversion")
    sell(log, "booked", 1, 5_000_000, campaign_id="wide", dpa_type="search")
    sell(log, "booked", 1, 11_000_000, campaign_id="wide", dpa_type="conversion")
    sell(log, "booked", 3, 3_000_000, campaign_id="narrow", dpa_type="conversion")
    sell(log, "booked", 1, 50_000_000, campaign_id="narrow", dpa_type="trending")
    log.add(clicks=1, advertiser_id="new", dpa_type="trending")
    *known, new = build_report(log.load(workspace)).targets
    assert [
        (t.advertiser_id, t.campaign_id, t.dpa_type, t.cpa_micros.value, t.target_cpa_micros, t.target_basis)
        for t in known
    ] == [
        ("told", None, None, 6_000_000, 4_000_000, "dpa.toml"),
        ("booked", "wide", None, 8_000_000, 10_000_000, "its campaign"),
        ("derived", None, "conversion", 4_500_000, 3_000_000, "1.5 x retargeting CPA"),
        ("booked", "narrow", "conversion", 1_000_000, 2_000_000, "its campaign"),
    ]
    assert [each.cpa_over_target for each in known] == approx([1.5, 0.8, 1.5, 0.5])
    assert [each.clearly_over for each in known] == [True, False, False, False]
    assert (new.cpa_micros.reason, new.target_cpa_micros, new.cpa_over_target) == (
        "no conversions",
        None,
        None,
    )
    assert new.target_basis.endswith("give a target_cpa")


@pytest.mark.parametrize(("cost", "expected"), [(None, None), ("0", 0)])
def test_a_reference_with_no_cost_is_unknown_and_not_free(workspace, cost, expected):
    log = Log().add(conversions=10, dpa_type="conversion")
    report = build_report(log.add(conversions=10, cost=cost, dpa_type="retargeting").load(workspace))
    assert report.happiness.conversion == expected
    assert cost or "clicks with a cost" in report.conversion_happiness.share.reason


def test_a_third_bucket_does_not_displace_the_one_named_test(workspace):
    log = Log()
    for bucket, spend, dpa_type in (
        ("control", 10, "trending"),
        ("Test", 12, "trending"),
        ("rest", 99, "search"),
    ):
        sell(log, "shop", 10, spend * 10**6, bucket=bucket, dpa_type=dpa_type)
    trending = build_report(log.load(workspace)).trending_happiness
    assert (trending.measured, trending.reference, trending.share.value) == ("Test", "control", 0)
