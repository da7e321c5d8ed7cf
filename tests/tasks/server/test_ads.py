import pytest

from dpa_core.workspace import Workspace
from tests import marketplace
from tests.ad_server import InProcess, copy_champions, eventually, stored
from tests.campaigning import book
from tests.scenario import configure
from tests.shop import locate, stock

ANN = {"id": "ann", "age": 22, "gender": "f"}


def leader(ads):
    return ads[0]["advertiser_id"], ads[0]["dpa_type"], ads[0]["products"][0]["product_id"]


def test_an_anonymous_user_gets_a_prospecting_carousel(server):
    ads = server.ads({"age": 22, "gender": "female"}, count=5, section="style")

    assert [ad["advertiser_id"] for ad in ads] == ["shoes", "books"]
    assert {ad["dpa_type"] for ad in ads} <= {"conversion", "trending"}
    assert all(len(ad["products"]) >= 3 and ad["products"][0]["price"] == 10 for ad in ads)


@pytest.mark.parametrize("body", [None, {}, {"user": None, "page": {"carousel": None}}])
def test_every_part_of_a_request_is_optional(server, body):
    assert server.post("/v1/ads", json=body).json()["ads"]


def test_an_empty_workspace_serves_no_ads(workspace):
    with InProcess(workspace) as server:
        assert server.ads(ANN) == []
        assert server.health()["champions"] == {}


def test_a_mistake_names_its_key(server):
    response = server.post("/v1/ads", json={"page": {"floorprice": 1}})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (
        422,
        ["page", "floorprice"],
    )


def test_the_pages_floor_holds(server):
    assert {ad["bid"] for ad in server.ads(ANN, count=5, floor_price=0.5)} == {0.6}
    assert server.ads(ANN, floor_price="0.600001") == []


def test_a_shop_event_retargets_at_once_and_a_purchase_ends_that(server):
    seen = {"advertiser_id": "shoes", "product_id": "p0", "user_id": "ann"}
    server.report(keyed=False, action="view", **seen)
    assert leader(server.ads({"id": "ann"})) == ("shoes", "retargeting", "p0")

    server.report(action="purchase", **seen)
    assert leader(server.ads({"id": "ann"}, floor_price=0.7)) == ("shoes", "cross_sell", "p3")


def test_a_pixel_with_ids_of_its_own_retargets_at_once_with_no_word_from_the_ledger(market, monkeypatch):
    configure(market, '[advertisers.shoes]\npixel_id_prefix = "wc_"\npixel_id_ignore_case = true')
    server = InProcess(market)
    monkeypatch.setattr(server.workspace.database, "read", None)
    server.report(action="view", advertiser_id="shoes", product_id="wc_P1", user_id="ann")
    assert leader(server.ads({"id": "ann"})) == ("shoes", "retargeting", "p1")
    assert stored(market, "pixel", "product_id")["product_id"].to_list() == ["wc_P1"]


@pytest.mark.parametrize("header", ["Sec-GPC", "DNT"])
def test_a_browser_that_opts_out_is_anonymous(server, market, header):
    server.report(action="view", advertiser_id="shoes", product_id="p0", user_id="ann")
    (ad,) = server.post("/v1/ads", json={"user": ANN}, headers={header: "1"}).json()["ads"]
    server.get(ad["products"][0]["click_url"])

    assert ad["dpa_type"] != "retargeting"
    assert stored(market, "impressions", "user_id", "age").select("user_id", "age").rows() == [(None, None)]


def test_a_feature_of_ones_own_is_logged_and_no_other_column_can_be_set(market):
    configure(market, '[models.click]\nuser_features = ["weather", "age"]')
    with InProcess(market) as server:
        (ad,) = server.post("/v1/ads", json={"context": {"weather": "rain"}}).json()["ads"]
        server.get(ad["products"][0]["impression_url"])
        for name in ("clicked", "age", "bid", "anything"):
            assert server.post("/v1/ads", json={"context": {name: "1"}}).status_code == 400
    assert stored(market, "impressions", "weather")["weather"].to_list() == ["rain"]


def test_stock_price_and_campaign_changes_apply_with_no_restart(server, market):
    def first():
        return server.ads({"location": "44418"}, floor_price=0.55, carousel=False)

    assert leader(first()) == ("shoes", "location", "p6")
    stock(market, "shoes", [{"product_id": "p6", "price_micros": 7_500_000}], partial=True)
    eventually(lambda: first()[0]["products"][0]["price"] == 7.5)
    book(market, marketplace.CAMPAIGNS.replace("0.6", "0.7"))
    eventually(lambda: first()[0]["bid"] == 0.7)
    stock(market, "shoes", [{"product_id": "p6", "availability": "out_of_stock"}], partial=True)
    eventually(lambda: not first())


def test_a_damaged_local_copy_is_refused_and_the_last_champion_stays(market):
    server = InProcess(market)
    before = server.ads(ANN)[0]["pctr"]
    copy_champions(market, marketplace.champions(seed=1))
    (scorer,) = market.home.glob("serving/champions/click-2-*/scorer.npz")
    scorer.write_bytes(scorer.read_bytes()[:-100])

    server.runtime.follow_champions()

    health = server.health()
    assert (health["champions"]["click"], health["champions"]["conversion"]) == (1, 2)
    assert health["failing"] == ["Loading dpa-click"]
    assert server.ads(ANN)[0]["pctr"] == before


def test_a_lone_campaign_with_no_champions_serves_a_pages_words(workspace):
    stock(workspace, "acme", [{"product_id": "p7", "title": "Running shoes"}])
    book(workspace, '[advertisers.acme.campaigns.new]\ngoal = "prospecting"\nproduct_groups.all.bid = 0.3')
    assert leader(InProcess(workspace).ads(text="shoes for running")) == ("acme", "search", "p7")


def test_a_site_covers_its_subdomains_and_mobile_covers_phones(market):
    targeting = 'targeting = { devices = ["mobile"], excluded_sites = ["bad.example"] }'
    campaigns = marketplace.CAMPAIGNS.replace('goal = "prospecting"', f'goal = "prospecting", {targeting}')
    book(market, f'{campaigns}[publishers."news.example"]\nfloor_price = 0.9')
    server = InProcess(market)
    shown = [
        site
        for site in ("WWW.News.example", "m.bad.example", "notbad.example")
        if server.ads({"device": "phone"}, site=site)
    ]
    assert (shown, server.ads({"device": "desktop"})) == (["notbad.example"], [])


def test_one_advertiser_cannot_take_the_places_of_several_ads(market):
    stock(market, "shoes", [f"q{number}" for number in range(60)], partial=True)
    locate(market, "shoes", [(f"q{number}", "paris") for number in range(60)])
    book(market, marketplace.CAMPAIGNS.replace("0.6", "60"))
    assert [ad["advertiser_id"] for ad in InProcess(market).ads({"location": "paris"}, count=3)] == [
        "shoes",
        "books",
    ]


def test_a_long_page_in_any_script_fits_a_proxys_limit_on_urls(server):
    (ad,) = server.ads(ANN, text="靴と本" * 5000)
    assert len(ad["products"][0]["click_url"]) < 4000


def test_tracking_urls_use_the_public_address(market):
    configure(market, '[serving]\npublic_url = "https://ads.example/dpa/"')
    (ad,) = InProcess(Workspace.open(market.home)).ads(ANN)
    assert ad["products"][0]["click_url"].startswith("https://ads.example/dpa/v1/click/")
