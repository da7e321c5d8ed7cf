import base64
import json

import pytest

from dpa_core.serving.state.spend import daily_spend
from tests.ad_server import InProcess, stored
from tests.scenario import configure
from tests.serving_state import on_both_back_ends
from tests.shop import stock

ASSETS = [
    {"id": 0, "required": 1, "title": {"len": 8}},
    {"id": 1, "required": 1, "img": {"type": 3, "wmin": 100}},
    {"id": 2, "data": {"type": 1}},
    {"id": 3, "data": {"type": 6}},
    {"id": 4, "video": {"mimes": ["video/mp4"]}},
]


def bid_request(native=None, imp=None, **fields):
    native = json.dumps(native or {"assets": ASSETS})
    user = {"id": "ann", "yob": 2000, "gender": "F"}
    imps = [{"id": "7", "native": {"request": native}, **(imp or {})}]
    return {"id": "auction", "imp": imps, "site": {"domain": "news.example"}, "user": user, **fields}


def bids(server, request):
    """Checks what any response must be."""
    response = server.post("/openrtb2/bid", json=request)
    if response.status_code == 204:
        assert not response.content
        return []
    reply = response.json()
    assert (response.status_code, reply["id"], reply["cur"]) == (200, request["id"], "USD")
    imps = {imp["id"]: imp for imp in request["imp"]}
    for bid in reply["seatbid"][0]["bid"]:
        asked, given = json.loads(imps[bid["impid"]]["native"]["request"]), json.loads(bid["adm"])
        assert ("native" in asked) == ("native" in given)
        asked, given = asked.get("native", asked), given.get("native", given)
        assets = {asset.get("id", place): asset for place, asset in enumerate(asked["assets"])}
        assert {id for id, asset in assets.items() if asset.get("required")} <= {
            each["id"] for each in given["assets"]
        }
        for asset in given["assets"]:
            (kind,) = asset.keys() - {"id"}
            text = asset[kind].get("text") or asset[kind].get("value") or ""
            assert len(text) <= assets[asset["id"]][kind].get("len", len(text))
        assert bid["price"] > 0 and bid["price"] >= imps[bid["impid"]].get("bidfloor", 0)
        assert bid["nurl"].endswith("=${AUCTION_PRICE}") and bid["burl"].endswith("=${AUCTION_PRICE}")
    return reply["seatbid"][0]["bid"]


def test_every_sample_request_gets_a_valid_bid_or_none(server, shared_data):
    answered = {}
    for path in (shared_data / "openrtb").glob("*.json"):
        sample = json.loads(path.read_text())
        if "response" not in path.name:
            request = bid_request(sample) if "assets" in sample else sample.get("mockBidRequest", sample)
            answered[path.stem] = bool(bids(server, request | {"tmax": None}))
    # Two ask for banners, and the third has "..." for its assets.
    assert [name for name in sorted(answered) if not answered[name]] == [
        f"ortb25_request_{name}" for name in ("mobile", "native-ad", "simple-banner")
    ]
    assert len(answered) == 10


@on_both_back_ends
def test_a_bid_is_a_thousand_impressions_worth_of_clicks(server, market):
    (bid,) = bids(server, bid_request())
    creative = json.loads(bid["adm"])
    server.get(bid["nurl"].replace("${AUCTION_PRICE}", "2.5"))
    assert stored(market, "impressions", "event_id").is_empty()
    for url in (
        bid["burl"].replace("${AUCTION_PRICE}", "2.5"),
        *creative["imptrackers"],
        creative["link"]["url"],
    ) * 2:
        assert server.get(url).status_code in (204, 302)

    (shown,) = stored(market, "impressions", "pctr", "bid").rows(named=True)
    assert bid["price"] == pytest.approx(1000 * float(shown["pctr"]) * float(shown["bid"]))
    spend = daily_spend(server.runtime.state)
    assert spend.select("impressions", "clicks", "billed_micros", "exchange_micros").rows() == [
        (1, 1, 600_000, 2500)
    ]
    assert creative["assets"] == [
        {"id": 0, "title": {"text": "Fine bo…"}},
        {"id": 1, "img": {"url": "https://shop.example/images/p4.jpg"}},
        {"id": 2, "data": {"value": "Shoe Shop"}},
        {"id": 3, "data": {"value": "10 USD"}},
    ]


def test_the_floor_is_for_a_thousand_impressions(server):
    (bid,) = bids(server, bid_request())
    assert bids(server, bid_request(imp={"bidfloor": bid["price"] - 0.01}))
    assert not bids(server, bid_request(imp={"bidfloor": bid["price"] + 0.01}))


@pytest.mark.parametrize(
    "request_",
    [
        bid_request(cur=["EUR"]),
        bid_request(imp={"bidfloor": 0.01, "bidfloorcur": "EUR"}),
        bid_request(imp={"secure": 1}),
        bid_request(imp={"pmp": {"private_auction": 1}}),
        bid_request(wlang=["ja"]),
        bid_request({"assets": [*ASSETS, {"id": 5, "required": 1, "video": {}}]}),
        bid_request({"assets": [{"id": 0, "required": 1, "data": {"type": 6, "len": 3}}]}),
        bid_request({"assets": [{"id": 0, "required": 1, "img": {"mimes": ["image/gif"]}}]}),
    ],
)
def test_what_cannot_be_met_gets_no_bid(server, request_):
    assert not bids(server, request_)


@pytest.mark.parametrize("blocks", [{"badv": ["shoes.example"]}, {"bcat": ["IAB18"]}])
def test_block_lists_hold(server, blocks):
    assert [bid["cid"] for bid in bids(server, bid_request(**blocks))] == ["books/new"]


def test_an_advertiser_with_no_domain_is_blocked_by_its_links(server):
    assert not bids(server, bid_request(badv=["shoes.example", "shop.example"]))


def test_a_campaign_whose_impressions_bring_no_clicks_leaves_the_exchanges(market, monkeypatch):
    configure(market, "[serving]\nexchange_loss_limit = 0.05")
    monkeypatch.setattr("dpa_core.serving.delivery._FRESH_FOR", -1)
    server, paid = InProcess(market), 0
    while offered := bids(server, bid_request(badv=["books"], user={})):
        server.get(offered[0]["burl"].replace("${AUCTION_PRICE}", "1.00"))
        paid += 1
        assert paid <= 50
    assert paid == 50
    assert "shoes" in [ad["advertiser_id"] for ad in server.ads(count=2)]


def test_a_sale_price_stands_beside_the_regular_one(market):
    stock(market, "shoes", [{"product_id": "p4", "sale_price_micros": 7_500_000}], partial=True)
    server = InProcess(market)
    for types, expected in (([6], ["7.50 USD"]), ([6, 7], ["10 USD", "7.50 USD"])):
        (bid,) = bids(
            server, bid_request({"assets": [{"id": each, "data": {"type": each}} for each in types]})
        )
        assert [asset["data"]["value"] for asset in json.loads(bid["adm"])["assets"]] == expected


def test_placements_are_separate_bids_of_different_advertisers(server):
    request = bid_request({"native": {"plcmtcnt": 3, "assets": ASSETS}})
    request["imp"].append(request["imp"][0] | {"id": "8"})
    assert [(bid["impid"], bid["cid"]) for bid in bids(server, request)] == [
        ("7", "shoes/new"),
        ("7", "books/new"),
    ]


def test_a_late_bid_is_withheld(server, monkeypatch):
    ticks = iter(range(1000))
    monkeypatch.setattr("dpa_tasks.server.gate.perf_counter", lambda: next(ticks))
    monkeypatch.setattr("dpa_tasks.server.routes.exchange.perf_counter", lambda: next(ticks))
    assert not bids(server, bid_request(tmax=999))
    assert bids(server, bid_request(tmax=1001))


def test_a_test_auction_is_never_billed(server, market):
    (bid,) = bids(server, bid_request(test=1))
    assert server.get(json.loads(bid["adm"])["link"]["url"]).status_code == 302
    assert server.get(bid["burl"]).status_code == 204
    assert daily_spend(server.runtime.state).is_empty()


def test_a_malformed_request_gets_400(server):
    assert server.post("/openrtb2/bid", json={"id": "1", "imp": []}).status_code == 400
    assert server.post("/openrtb2/bid", content=json.dumps(bid_request(bcat=["\ud800"]))).status_code == 400


def tc_string(vendors, purposes=(1, 3, 4), ranges=False):
    """Field by field, as TCF version 2 lays out its core segment."""
    fixed = f"{2:06b}" + "0" * (36 + 36 + 12 + 12 + 6 + 12 + 12 + 6 + 1 + 1 + 12)
    fixed += "".join("01"[purpose in purposes] for purpose in range(1, 25)) + "0" * (24 + 1 + 12)
    if ranges:
        listed = f"1{2:012b}0{1:016b}1{min(vendors):016b}{max(vendors):016b}"
    else:
        listed = "0" + "".join("01"[vendor in vendors] for vendor in range(1, max(vendors) + 1))
    bits = f"{fixed}{max(vendors):016b}{listed}"
    bits += "0" * (-len(bits) % 8)
    return base64.urlsafe_b64encode(int(bits, 2).to_bytes(len(bits) // 8)).decode().rstrip("=") + ".YAAA"


def test_personal_data_is_used_and_stored_only_where_the_flags_allow(market):
    configure(market, "[serving]\ntcf_vendor_id = 42")
    server, gdpr = InProcess(market), {"regs": {"gdpr": 1}}
    server.report(action="view", advertiser_id="shoes", product_id="p0", user_id="ann")
    allowed = [
        {},
        {"regs": {"gdpr": 0, "us_privacy": "1YNN"}, "device": {"geo": {"country": "DEU"}}},
        gdpr | {"consent": tc_string([42])},
        gdpr | {"consent": tc_string([40, 50], ranges=True)},
    ]
    refused = [
        {"regs": {"coppa": 1}},
        {"device": {"lmt": 1}},
        {"device": {"dnt": 1}},
        {"device": {"geo": {"country": "DEU"}}},
        {"regs": {"ext": {"gdpr": 1}}},
        {"regs": {"us_privacy": "1YYN"}},
        {"regs": {"gpp_sid": [7]}},
        {"regs": {"ext": {"gpp_sid": [7]}}},
        {"regs": {"ext": {"gpc": "1"}}},
        {"device": {"geo": {"country": "de"}}},
        {"consent": tc_string([7])},
        *(
            gdpr | {"consent": text}
            for text in ("", "1", "é", tc_string([41, 43]), tc_string([42], purposes=(1, 3)))
        ),
        gdpr | {"consent": tc_string([43, 50], ranges=True)},
    ]
    for flags in allowed + refused:
        request = bid_request(**flags)
        request["user"]["consent"] = flags.get("consent")
        (bid,) = bids(server, request)
        assert (bid["cid"] == "shoes/back") == (flags in allowed), flags
        server.get(bid["burl"])

    logged = stored(market, "impressions", "user_id", "age", "gender", "frequency").drop(
        "timestamp", "_key", "_batch"
    )
    assert logged["user_id"].to_list() == ["ann"] * len(allowed) + [None] * len(refused)
    assert set(logged[len(allowed) :].rows()) == {(None,) * 4}
