import io
import json
from hashlib import sha256
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.errors import DpaError
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.feeds.payloads import shop_events
from dpa_core.feeds.payloads.rows import as_frame

TIME = 1_700_000_000
PERSON = {"em": ["7b17fb0b"], "ph": "+15551234", "client_ip_address": "203.0.113.9", "fbp": "fb.1.2.3"}
BASKET = [{"id": "00123", "quantity": 2, "item_price": 10}, {"id": 1234567890123456789, "item_price": 5.0}]


def meta(name, /, event_id=None, time=TIME, user=None, **data):
    user = PERSON | {"external_id": ["u1"]} if user is None else user
    return {
        "event_name": name,
        "event_time": time,
        "event_id": event_id,
        "user_data": user,
        "custom_data": data,
    }


def ga4(*events, user="u1", time=TIME):
    events = [{"name": name, "params": params} for name, params in events]
    return {"client_id": "1.2", "user_id": user, "timestamp_micros": time * 10**6, "events": events}


def exported(name, params):
    def value(cell):
        return {"string_value": None, "double_value": None} | {
            "string_value" if isinstance(cell, str) else "double_value": cell
        }

    return {
        "event_name": name,
        "event_timestamp": str(TIME * 10**6),
        "user_id": "u1",
        "user_pseudo_id": "1.2",
        "event_params": [
            {"key": key, "value": value(cell)} for key, cell in params.items() if key != "items"
        ],
        "ecommerce": {"transaction_id": params.get("transaction_id", "(not set)")},
        "items": params.get("items", []),
    }


def lines(objects):
    return "\n".join(map(json.dumps, objects))


def parquet(rows):
    pl.read_ndjson(lines(rows).encode()).write_parquet(file := io.BytesIO())
    return file.getvalue()


META = [
    meta("PageView"),
    meta("ViewContent", "e1", content_ids=["v"]),
    meta("Search", "e1", search_string="red shoes", content_ids=["shown"]),
    meta("Purchase", "e1", contents=BASKET, content_ids=["00123"], value=30, currency="usd", order_id=77),
]
ITEMS = [{"item_id": "00123", "quantity": 2, "price": 10.0}, {"item_id": "1234567890123456789", "price": 5.0}]
GA4 = [
    ("page_view", {"page_location": "/?email=a@example.com"}),
    ("view_item", {"items": [{"item_id": "v"}]}),
    ("search", {"search_term": "red shoes"}),
    ("purchase", {"items": ITEMS, "value": 30.0, "currency": "USD", "transaction_id": "77"}),
]
FILES = {
    "meta body": json.dumps({"data": META, "access_token": "secret"}),
    "meta indented": json.dumps({"data": META}, indent=2),
    "meta windows": "\ufeff" + json.dumps({"data": META}, indent="\t").replace("\n", "\r\n"),
    "meta old mac": json.dumps({"data": META}, indent=1).replace("\n", "\r"),
    "meta exponents": json.dumps({"data": META}).replace(": 30", ": 3E1"),
    "meta bodies": lines({"data": [event]} for event in META),
    "meta indented bodies": "".join(json.dumps({"data": [event]}, indent=1) for event in META),
    "meta events": lines(META),
    "meta array": json.dumps(META),
    "meta array of bodies": json.dumps([{"data": META[:2]}, {"data": []}, {"data": META[2:]}], indent=2),
    "meta form field": json.dumps({"data": json.dumps(META)}),
    "ga4 body": json.dumps(ga4(*GA4), indent=2),
    "ga4 bodies": lines(ga4(event) for event in GA4),
    "bigquery": lines(exported(*event) for event in GA4),
    "bigquery array": json.dumps([exported(*event) for event in GA4], indent=2),
    "bigquery parquet": parquet(exported(*event) for event in GA4),
}


@pytest.fixture
def send(load):
    def send(*payloads, advertiser="shop"):
        return load(lines(payloads), "pixel", advertiser=advertiser)

    return send


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_events(load, stored, name):
    report = load(FILES[name], "searches" if "array" in name else "pixel", advertiser="shop")

    assert (report.accepted, report.duplicates, report.rejected, report.ignored) == (4, 0, 0, 1)
    pixel = stored("pixel").sort("product_id")
    assert pixel.select("product_id", "action", "order_id", "value_micros").rows() == [
        ("00123", "purchase", "77", 24_000_000),
        ("1234567890123456789", "purchase", "77", 6_000_000),
        ("v", "view", None, None),
    ]
    who = ("timestamp", "advertiser_id", "user_id")
    assert pixel.select(who).unique().rows() == [(TIME * 10**6, "shop", "u1")]
    assert stored("searches").select(*who, "query").rows() == [(TIME * 10**6, "shop", "u1", "red shoes")]


def test_the_same_file_is_loaded_once_under_either_kind(load):
    assert load(FILES["ga4 body"], "pixel", advertiser="shop").batches == {"pixel": 1, "searches": 2}
    again = load(FILES["ga4 body"], "searches", advertiser="shop")
    assert (again.accepted, again.duplicates, again.batch) == (0, 4, None)


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("repeated", [["a", "b"], ["b", "a"], ["a", "c", "d"], ["c"]])
def test_a_repeated_event_is_a_duplicate_whole(send, stored, small_chunks, together, repeated):
    first = meta("Purchase", "e", content_ids=["a", "b"], value=10)
    second = meta("Purchase", "e", TIME + 3, content_ids=repeated, value=10)

    reports = [send(second, first, second)] if together else [send(first), send(second, second)]

    assert reports[-1].duplicates == 2 * len(repeated)
    assert sorted(stored("pixel").select("product_id", "value_micros").rows()) == [("a", 5e6), ("b", 5e6)]


def test_metas_duplicates_share_pixel_name_and_id(send):
    view = meta("ViewContent", "e", content_ids="a")
    assert send(view, meta("AddToCart", "e", content_ids="a"), view | {"event_id": "f"}).accepted == 3
    assert send(view | {"event_time": TIME + 1}).accepted == 0
    assert send(view, advertiser="other").accepted == 1
    assert send({"pixel_id": "2", "data": [view]}).accepted == 1
    assert send(*[meta("ViewContent", content_ids="a")] * 2).accepted == 2


def test_ga4s_duplicates_are_one_users_purchases_with_one_transaction_id(send):
    name, params = GA4[-1]
    assert send(ga4(GA4[-1])).accepted == 2
    assert send(ga4(GA4[-1], time=TIME + 60), exported(*GA4[-1])).accepted == 0
    assert send(ga4(GA4[-1], user="u2")).accepted == 2
    assert send(ga4(*[(name, params | {"transaction_id": ""})] * 2)).accepted == 4


def test_a_value_in_another_currency_stays_text(send, stored):
    report = send(
        meta("Purchase", content_ids=["a"], value=1500, currency="JPY", content_type="product_group")
    )

    assert stored("pixel").select("foreign_value", "content_type").rows() == [
        ("1500.000000 JPY", "product_group")
    ]
    assert "value_micros" not in stored("pixel")
    assert "not in USD: 1" in report.notes[1]


def test_no_address_or_phone_number_is_stored_even_from_a_bad_row(send, workspace, stored):
    user = PERSON | {"external_id": "ann@example.com", "ge": [sha256(b"f").hexdigest()]}
    good = meta("ViewContent", user=user, content_ids='["a", "b"]')

    report = send(good, meta("AddToCart", user=user, value=3), {"user": user})

    assert [bad.cause.split(";")[0] for bad in report.examples] == [
        "product_id is missing",
        "the row is not one Meta or GA4 payload",
    ]
    assert stored("pixel").select("user_id", "gender").unique().rows() == [("fb.1.2.3", "f")]
    kept = stored("pixel").write_csv() + Path(report.rejects_file).read_text()
    assert not any(secret in kept for secret in ("ann@", "7b17fb0b", "5551234", "203.0.113"))


@pytest.mark.parametrize("ids", ['["07", "b"]', "['07', 'b']", "[07,b]"])
def test_a_tag_may_print_its_list_of_ids_and_its_currency_s_sign(ids):
    rows = shop_events(meta("AddToCart", content_ids=ids, value=4, currency="$"), "shop").rows["pixel"]

    assert [(row["product_id"], row["value"]) for row in rows] == [("07", "2.000000"), ("b", "2.000000")]


def test_what_gives_no_row_is_counted_by_name(send):
    opted_out = meta("Purchase", content_ids="a") | {"opt_out": True}
    report = send({"data": [meta("Lead"), meta("Lead"), meta("Search", user={}), opted_out, 7]})
    assert report.left_out == {
        "Lead": 2,
        "Search with no user id": 1,
        "Purchase with opt_out": 1,
        "with no name": 1,
    }


@pytest.mark.parametrize(
    ("payload", "advertiser", "cause"),
    [
        (META[1], None, "Give --advertiser"),
        (
            meta("Purchase", content_ids=list(range(1001))),
            "shop",
            "row 1: An event has more than 1,000 items",
        ),
        (ga4(GA4[1]) | {"timestamp_micros": None}, "shop", "timestamp is missing"),
    ],
)
def test_refusals_name_the_cause(send, payload, advertiser, cause):
    with pytest.raises(DpaError, match=cause):
        send(payload, advertiser=advertiser)


def test_rows_that_only_look_like_payloads_are_read_as_rows(load, stored):
    row = {"event_name": "Purchase", "event_time": TIME, "sku": "p"}
    mapping = 'columns = {timestamp = "event_time", action = "event_name", product_id = "sku"}'
    load(json.dumps(row), "pixel", mapping, advertiser="shop")
    load(
        json.dumps(row | {"timestamp": TIME, "action": "view", "product_id": "q"}), "pixel", advertiser="shop"
    )
    assert sorted(stored("pixel")["product_id"]) == ["p", "q"]


def test_a_parsed_payload_gives_rows_whose_duplicates_are_known_from_files(load, workspace, stored):
    load(FILES["ga4 body"], "pixel", advertiser="shop")

    found = shop_events(ga4(*GA4) | {"timestamp_micros": None}, "shop", received_at=TIME * 10**6)

    reports = {
        kind: ingest_frame(workspace.events, kind, pl.DataFrame(rows)) for kind, rows in found.rows.items()
    }
    assert (reports["pixel"].accepted, reports["pixel"].duplicates) == (1, 2)
    assert set(stored("pixel")["timestamp"]) == {TIME * 10**6}
    assert found.ignored == {"page_view": 1}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.integers(0, 10**9), st.lists(st.tuples(st.integers(0, 9), st.none() | st.integers(0, 99)), min_size=1)
)
def test_the_items_values_add_up_to_the_orders(cents, basket):
    contents = [{"id": "p", "quantity": quantity, "item_price": price} for quantity, price in basket]
    rows = shop_events(meta("Purchase", contents=contents, value=cents / 100), "shop").rows["pixel"]
    assert sum(int(row["value"].replace(".", "")) for row in rows) == cents * 10_000


NAMES = (
    "data events name params items contents content_ids id item_id value price quantity currency user_data "
    "custom_data external_id ge event_params key ecommerce event_id transaction_id user_properties"
)
KEYS = st.sampled_from(NAMES.split())
JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["purchase", "[", "\ud800", "0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(KEYS, JUNK, max_size=5))
def test_members_of_any_type_give_rows_of_text(junk):
    for payload in (
        meta("Purchase") | {"custom_data": junk, "user_data": junk},
        ga4(("purchase", junk)),
        junk | {"event_name": "purchase", "event_timestamp": 1},
    ):
        assert as_frame(shop_events(payload, "shop").rows["pixel"]).height >= 1
