"""A tiny closed loop, through real serving, ingest and training."""

import shutil
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from dpa_core import clock
from dpa_core.catalog.products import in_stock
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.models.attribution import Attribution
from dpa_core.reporting import build_report
from dpa_core.serving.state.opening import open_state
from dpa_core.serving.state.spend import daily_spend
from dpa_core.simulation.population import PAGES
from dpa_core.simulation.scenario import Scenario
from dpa_core.simulation.shops import usual_campaigns
from dpa_core.simulation.visits import Visits
from dpa_core.workspace import Workspace
from dpa_tasks.simulation.loop import simulate

SMALL = {"seed": 100, "advertisers": 3, "newcomers": 1, "users": 600, "train_every_hours": 24}
TRAINED = Scenario(
    **SMALL,
    days=1,
    products=12,
    warm_days=3,
    requests_per_hour=80,
    shadow_share=0.3,
    models=("click", "conversion"),
)
UNTRAINED = Scenario(**SMALL, days=2, warm_days=0, products=40, requests_per_hour=8, models=())
BUDGET = 8
SETTINGS = """
auction.prior_pctr = 0.08
models.conversion.min_conversions = 3
[experiment]
id = "tiny"
buckets.control = { share = 0.3, dpa_types = ["retargeting"] }
buckets.all.share = 0.7
"""


def run(home, scenario):
    home.mkdir(exist_ok=True)
    (home / "dpa.toml").write_text(SETTINGS)
    workspace = Workspace.open(home)
    return workspace, simulate(workspace, scenario, campaigns)


def campaigns(shop):
    return {
        name: table | {"daily_budget": BUDGET, "target_cpa": 3}
        for name, table in usual_campaigns(shop).items()
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory, _empty_mlflow_store):
    home = tmp_path_factory.mktemp("trained")
    shutil.copy(_empty_mlflow_store, home)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        return run(home, TRAINED)


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    return run(tmp_path_factory.mktemp("untrained"), UNTRAINED)


def test_a_seed_gives_the_same_run_whatever_the_wall_clock(untrained, tmp_path):
    with clock.stopped_at(clock.now() + 1000 * clock.DAY):
        _, again = run(tmp_path, UNTRAINED)
    assert again.impressions["clicked"].any()
    assert_frame_equal(again.impressions, untrained[1].impressions, check_exact=True)
    assert_frame_equal(again.shadows, untrained[1].shadows, check_exact=True)


def test_the_truth_the_ad_servers_books_and_the_report_agree(trained):
    workspace, truth = trained
    totals = truth.totals().select(pl.col("impressions", "clicks", "spend_micros", "conversions").sum())
    books = daily_spend(open_state(workspace)).select("impressions", "clicks", "billed_micros")
    report = build_report(workspace, truth.start, truth.end).performance
    assert totals.row(0) == (report.impressions, report.clicks, report.spend_micros, report.conversions)
    assert totals.row(0)[:3] == books.sum().row(0) and report.conversions > 5
    assert report.requests == pytest.approx(24 * 80, abs=24)


def test_budgets_hold_and_some_bind(trained):
    spend = trained[1].totals("campaign_id")["spend_micros"]
    assert 0.7 * BUDGET * 1e6 < spend.max() <= BUDGET * 1e6


def test_dpa_credits_each_conversion_once_to_the_click_that_caused_it(trained):
    workspace, truth = trained
    credited = Attribution(workspace.events, workspace.events.newest_batch()).conversions(
        ["request_id", "product_id"], truth.start, truth.end
    )
    served = credited.filter(pl.col("_clicked_at") >= truth.start)
    caused = truth.impressions.filter(pl.col("converted_at") < truth.end)
    assert sorted(served["request_id", "product_id"].rows()) == sorted(
        caused["request_id", "product_id"].rows()
    )
    assert (truth.impressions["converted_at"] >= truth.end).any()


def test_clicks_and_conversions_come_at_the_true_rates(trained):
    shown = trained[1].impressions
    clicks = shown.filter("clicked")
    for count, rates in (
        (clicks.height, shown["true_ctr"]),
        (clicks["converted_at"].count(), clicks["true_cvr"]),
    ):
        assert abs(count - rates.sum()) < 3 * rates.sum() ** 0.5


def test_the_models_learn_what_was_served_and_each_bucket_gets_its_types(trained):
    workspace, truth = trained
    assert [workspace.versions(model).champion().number for model in TRAINED.models] == [2, 2]
    types = {bucket: set(own["dpa_type"]) for (bucket,), own in truth.impressions.group_by("bucket")}
    assert types == {"control": {"retargeting"}, "all": {"retargeting", "search", "location", "conversion"}}


def test_an_ad_must_beat_its_floor_and_the_hidden_rival(trained):
    market, ads = TRAINED.market(), trained[1].impressions.filter(slot=1)
    rivals = Visits.named(market, ads["request_id"]).rival_cpm(market)
    assert (ads["pctr"] * ads["price_micros"] / 1000 > rivals).all()
    floors = ads.join(PAGES, on="page_section")
    assert (floors["price_micros"] >= floors["floor_price"] * 1e6).all()
    assert ads["site"].n_unique() == 3 and ads["user_id"].has_nulls()


def test_people_tire_of_a_shop_that_they_have_seen(trained):
    shown = trained[1].impressions.drop_nulls("user_id")
    shown = shown.with_columns(keenness=shown["true_ctr"] / TRAINED.market().true_ctr(shown))
    turn = pl.col("time").rank("dense").over("user_id", "advertiser_id")
    assert shown.filter(turn == 1)["keenness"].to_numpy() == pytest.approx(1)
    assert shown.filter(turn >= 4)["keenness"].mean() < 0.8


def test_the_oracle_bids_the_true_rate_times_the_target_up_to_the_cap(trained):
    shadows = trained[1].shadows.filter(slot=1, dpa_type="conversion")
    caps = (
        TRAINED.market().products.select("advertiser_id", cap=(pl.col("usual_bid") * 0.8).round(2)).unique()
    )
    bids = shadows.join(caps, on="advertiser_id").with_columns(
        off=(pl.min_horizontal(pl.col("true_cvr") * 3, "cap") * 1e6 - pl.col("price_micros")).abs()
    )
    worst = dict(bids.group_by("bidder").agg(pl.col("off").max()).rows())
    assert max(worst["oracle"], worst["conversion oracle"]) < 2 and worst["dpa"] > 10_000


def test_a_newcomer_is_served_once_its_pixel_starts(trained):
    ((name, since),) = trained[1].pixel_starts.items()
    assert since < trained[1].impressions.filter(advertiser_id=name)["time"].min() < since + clock.DAY


def test_stock_outs_reach_the_catalogs_as_partial_updates_and_stop_the_ads(untrained):
    workspace, truth = untrained
    updates = [each for each in workspace.editions.history("catalog") if each.changes["partial"]]
    assert updates and {each.created_at for each in updates} == {truth.start + clock.DAY}
    sold_out = pl.concat(workspace.catalogs.products(each).filter(~in_stock()).collect() for each in updates)
    later = truth.impressions.filter(pl.col("time") >= truth.start + clock.DAY)
    assert sold_out.height and not set(sold_out["product_id"]) & set(later["product_id"])


def test_a_workspace_with_data_is_refused(dpa, tracked):
    own = {"timestamp": ["2026-03-04T09:00"], "advertiser_id": ["a"], "product_id": ["p"]}
    ingest_frame(tracked.events, "impressions", pl.DataFrame(own))
    refused = dpa("simulate")
    assert (refused.returncode, tracked.editions.newest()) == (1, 0)
    assert "already holds" in refused.stderr


def test_a_registry_with_champions_is_refused(trained, dpa, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{trained[0].home / 'mlflow.db'}")
    refused = dpa("simulate")
    assert refused.returncode == 1 and "would replace them" in refused.stderr


def test_a_bucket_with_an_alias_is_refused(dpa, tracked):
    bucket = 'buckets.control = { share = 1, models.click = "next" }'
    (tracked.home / "dpa.toml").write_text(f'[experiment]\nid = "aliased"\n{bucket}')
    refused = dpa("simulate")
    assert refused.returncode == 1 and "alias next of dpa-click" in refused.stderr


def test_a_run_in_which_no_ad_wins_has_empty_totals(workspace):
    scenario = Scenario(
        days=1, warm_days=0, requests_per_hour=1, advertisers=1, newcomers=0, products=1, users=1, models=()
    )
    truth = simulate(workspace, scenario, lambda shop: {})
    assert truth.totals().is_empty() and truth.prospecting().is_empty()


@pytest.mark.parametrize(
    "options",
    [("--days", 0), ("--start", "soon"), ("--start", date.today()), ("--newcomers", 12)],
    ids=["no days", "no date", "future", "only newcomers"],
)
def test_a_run_that_cannot_be_is_wrong_usage(dpa, options):
    assert dpa("simulate", *options).returncode == 2
