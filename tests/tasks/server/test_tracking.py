import base64
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from dpa_core import clock
from dpa_core.features.audience import History
from dpa_core.features.history import HISTORY_FEATURES, QUERY_COLUMNS, fill
from dpa_core.features.stored import past_events
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.store.events import Selection
from dpa_tasks.forgetting import forget_users
from dpa_tasks.server.keeper import Keeper
from tests import marketplace
from tests.ad_server import InProcess, eventually, stored
from tests.campaigning import book
from tests.serving_state import on_both_back_ends
from tests.shop import stock

ANN = {"id": "ann-1041", "age": 22, "gender": "f", "device": "mobile"}


def first_product(server, user=ANN):
    return server.ads(user)[0]["products"][0]


def test_an_impression_and_a_click_count_once_at_the_winning_bid(server, market):
    (ad,) = server.ads(ANN)
    product = ad["products"][1]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(server.get, [product["impression_url"], product["click_url"]] * 8))

    assert {reply.status_code for reply in replies} == {204, 302}
    assert replies[1].headers["location"] == f"https://shop.example/products/{product['product_id']}"
    assert stored(market, "impressions", "product_id", "slot").select("product_id", "slot").rows() == [
        (product["product_id"], "2")
    ]
    clicks = stored(market, "clicks", "impression_id", "cost_micros").select("impression_id", "cost_micros")
    assert clicks.rows() == [(product["impression_id"], round(ad["bid"] * 1e6))]


def test_a_click_whose_impression_was_blocked_brings_it(server, market):
    server.get(first_product(server)["click_url"])
    assert stored(market, "impressions", "user_id")["user_id"].to_list() == [ANN["id"]]


def test_a_changed_or_borrowed_url_counts_nothing_and_leads_nowhere(server, market):
    product = first_product(server)
    url, token = product["click_url"], product["impression_url"].rpartition("/")[2]
    flipped = url[:-60] + ("A" if url[-60] != "A" else "B") + url[-59:]
    for changed in (flipped, url[:-1], url + "A", url + "!", f"/v1/click/{token}", "/v1/click/é"):
        reply = server.get(changed)
        assert (reply.status_code, reply.headers.get("location")) == (403, None)
    assert stored(market, "clicks", "event_id").is_empty()
    assert (
        server.get(f"{url}?url=https://other.example").headers["location"].startswith("https://shop.example/")
    )


def test_a_url_shows_nothing_of_the_user(server):
    token = first_product(server)["click_url"].rpartition("/")[2]
    assert b"ann-1041" not in base64.urlsafe_b64decode(token + "==")


def test_an_expired_click_reaches_the_shop_and_is_not_billed(server, market, monkeypatch):
    product, later = first_product(server), clock.now() + clock.DAY + clock.SECOND
    monkeypatch.setattr(clock, "now", lambda: later)

    assert server.get(product["impression_url"]).status_code == 410
    assert server.get(product["click_url"]).status_code == 302
    assert stored(market, "impressions", "event_id").is_empty()


def test_a_link_may_carry_the_clicks_id(market):
    stock(
        market, "shoes", [{"product_id": "p4", "link": "https://shop.example/é?c={click_id}"}], partial=True
    )
    server = InProcess(market)
    (product,) = [each for each in server.ads(ANN)[0]["products"] if each["product_id"] == "p4"]
    location = server.get(product["click_url"]).headers["location"]
    assert location == f"https://shop.example/%C3%A9?c={product['impression_id']}"


@on_both_back_ends
def test_features_and_pctr_at_serving_equal_those_worked_out_from_the_log(server, market):
    days = [clock.now() - days * clock.DAY for days in (40, 20, 10, 2)]
    past = {"timestamp": days, "user_id": ANN["id"], "advertiser_id": "books"}
    for kind, own in (
        ("impressions", {"campaign_id": "new", "clicked": [1, 1, 1, 0]}),
        ("pixel", {"action": "view"}),
    ):
        ingest_frame(
            market.events, kind, pl.DataFrame({**past, "product_id": ["p1", "p2", "p3", "p5"], **own})
        )
    keeper, served = Keeper(market), {}
    keeper.follow_events()
    for visit in range(12):
        user = {"id": None} if visit % 5 == 4 else ANN
        if visit % 3 == 1:
            server.report(action="view", advertiser_id="shoes", product_id=f"p{visit % 4}", user_id=ANN["id"])
        if visit == 6:
            keeper.store_events()
            keeper.follow_events()
        for ad in server.ads(user, count=2, section="sport"):
            served[ad["products"][0]["impression_id"]] = ad["pctr"]
            for place, product in enumerate(ad["products"]):
                server.get(product["click_url" if (visit + place) % 4 == 0 else "impression_url"])

    click = marketplace.champions().click
    columns = dict.fromkeys(["event_id", "pctr", *QUERY_COLUMNS, *HISTORY_FEATURES, *click.columns])
    log = stored(market, "impressions", *columns).filter(pl.col("pctr").is_not_null())
    store, everything = market.described_events(), Selection(market.events.newest_batch())
    history = History(
        lambda kind, columns, *_: past_events(store, kind, columns, everything),
        lambda _: [log],
        HISTORY_FEATURES.values(),
    )
    blank = log.with_columns(**dict.fromkeys(HISTORY_FEATURES, pl.lit(None, pl.String)))
    derived = fill(history, blank, HISTORY_FEATURES)

    assert derived.select(*HISTORY_FEATURES).rows() == log.select(*HISTORY_FEATURES).rows()
    assert all(log[name].n_unique() > 2 for name in HISTORY_FEATURES)
    offline = click.score(derived.with_columns(slot=pl.lit("1")))
    assert log["pctr"].cast(float).to_list() == pytest.approx(offline, rel=1e-5)
    assert {id: float(pctr) for id, pctr in log.select("event_id", "pctr").rows() if id in served} == served


@on_both_back_ends
def test_a_budget_is_never_overrun_by_clicks_in_flight(market):
    book(
        market,
        marketplace.CAMPAIGNS.replace(
            '{ goal = "prospecting",', '{ total_budget = 1.5, goal = "prospecting",'
        ),
    )
    one, other = InProcess(market), InProcess(market)
    products = [first_product(one) for _ in range(4)]
    for server, product in zip([one, other] * 2, products, strict=True):
        assert server.get(product["click_url"]).status_code == 302

    assert stored(market, "clicks", "cost_micros")["cost_micros"].to_list() == [600_000, 600_000, 300_000, 0]
    for server in (one, other, InProcess(market)):
        assert [ad["advertiser_id"] for ad in server.ads(ANN, count=2)] == ["books"]
    (standing,) = one.get("/v1/campaigns?advertiser_id=shoes&campaign_id=new", headers=one.keyed).json()
    assert standing["blockers"] == ["its total budget is spent"]


def test_a_lowered_budget_holds_for_ads_already_served(server, market):
    product = first_product(server)
    book(
        market,
        marketplace.CAMPAIGNS.replace(
            '{ goal = "prospecting",', '{ daily_budget = 0.25, goal = "prospecting",'
        ),
    )
    eventually(lambda: server.health()["catalog_version"] == market.editions.newest())
    server.get(product["click_url"])
    assert stored(market, "clicks", "cost_micros")["cost_micros"].to_list() == [250_000]


@on_both_back_ends
def test_forgetting_reaches_a_running_server_and_its_ads_in_flight(server, market):
    seen = {"action": "view", "advertiser_id": "shoes", "product_id": "p0", "user_id": ANN["id"]}
    server.report(**seen)
    (ad,) = server.ads(ANN)
    server.get(ad["products"][0]["click_url"])

    forget_users(market, [ANN["id"]])
    server.get(ad["products"][1]["click_url"])
    server.report(**seen)

    assert (ad["dpa_type"], server.ads(ANN)[0]["dpa_type"]) == ("retargeting", "trending")
    assert stored(market, "clicks", "user_id")["user_id"].to_list() == [None]
    assert not [path for path in market.home.glob("serving/state.db*") if b"ann-1041" in path.read_bytes()]


def test_events_from_files_join_the_history_and_leave_it_when_retracted(server, market):
    keeper = Keeper(market)
    seen = {"action": "view", "advertiser_id": "shoes", "product_id": "p0", "user_id": ANN["id"]}
    batch = ingest_frame(market.events, "pixel", pl.DataFrame({"timestamp": clock.now(), **seen})).batch
    keeper.follow_events()
    assert server.ads(ANN)[0]["dpa_type"] == "retargeting"

    market.events.retract(batch, "wrong", "test")
    keeper.follow_events()
    assert server.ads(ANN)[0]["dpa_type"] == "trending"
