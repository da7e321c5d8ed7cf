import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core import clock
from dpa_core.catalog import described
from dpa_core.catalog.descriptions import Descriptions
from dpa_core.store.events import Selection
from dpa_core.workspace import Workspace
from tests.campaigning import book
from tests.scenario import T0, configure, load
from tests.shop import stock

CAMPAIGNS = """
    [advertisers.shop.product_sets.hats]
    filter.category.eq = "Hats"
    [advertisers.shop.product_sets.all]
    [advertisers.shop.campaigns.back]
    goal = "retargeting"
    product_groups.back-hats = { bid = 1, product_set = "hats" }
    [advertisers.shop.campaigns.new]
    goal = "prospecting"
    product_groups.new-hats = { bid = 1, product_set = "all", filter.category.eq = "Hats" }
"""


def categories(**by_product):
    return [{"product_id": product, "category": category} for product, category in by_product.items()]


def read(workspace, *columns, kind="impressions", as_of=None):
    store = workspace.described_events(as_of)
    events = store.read(kind, columns, Selection(store.newest_batch())).sort("timestamp")
    assert events.columns == ["timestamp", "_key", "_batch", *columns]
    return events.select(columns).rows() if len(columns) > 1 else events[columns[0]].to_list()


def delete_old_catalog_files(workspace):
    live = workspace.catalogs.live()["shop"].content
    for edition in workspace.editions.history("catalog"):
        for name in {*edition.content["base"], *edition.content["patch"]} - {*live["base"], *live["patch"]}:
            workspace.files.delete(name)


@pytest.mark.parametrize("rows_in_memory", [0, 1000])
def test_an_event_takes_only_what_it_lacks(workspace, monkeypatch, rows_in_memory):
    monkeypatch.setattr(described, "_ROWS_IN_MEMORY", rows_in_memory)
    stock(workspace, "shop", categories(p="Hats", q="Mugs"))
    book(workspace, CAMPAIGNS)
    rows = [
        {},
        {"campaign_id": "new"},
        {"product_group_id": "new-hats"},
        {"product_set_id": "own", "category": "Own"},
        {"product_id": "q"},
        {"product_id": "unknown"},
        {"advertiser_id": "other"},
    ]
    usual = {"advertiser_id": "shop", "product_id": "p"}
    load(
        workspace,
        "impressions",
        [usual | {"timestamp": n, "event_id": n} | row for n, row in enumerate(rows)],
    )

    assert read(workspace, "product_set_id", "product_group_id", "category") == [
        ("hats", "back-hats", "Hats"),
        ("all", "new-hats", "Hats"),
        ("all", "new-hats", "Hats"),
        ("own", "back-hats", "Own"),
        ("all", None, "Mugs"),
        (None, None, None),
        (None, None, None),
    ]
    found = workspace.described_events().find(
        "impressions", pl.Series(["0"]), ["product_group_id"], Selection(1)
    )
    assert found["product_group_id"].to_list() == ["back-hats"]


def test_a_column_counts_as_supplied_once_a_catalog_has_a_value_for_it(workspace):
    load(workspace, "impressions", timestamp=0)
    logged = workspace.events.columns("impressions", 1)

    def gained():
        return workspace.described_events().columns("impressions", 1) - logged

    stock(workspace, "shop", ["p"])
    assert gained() == set()
    stock(workspace, "shop", categories(p="Hats"))
    assert gained() == {"category"}
    book(workspace, CAMPAIGNS)
    assert gained() == {"category", "product_set_id", "product_group_id"}
    assert workspace.described_events().columns("pixel", 1) == set()


def test_first_campaigns_reach_back_and_later_ones_do_not(workspace, set_clock):
    load(workspace, "impressions", timestamp=[0, 15, 25, 35])
    for time, category in ((5, "Hats"), (10, "Mugs"), (20, "Hats")):
        set_clock(time)
        stock(workspace, "shop", categories(p=category))
    set_clock(28)
    before = book(workspace, CAMPAIGNS).edition
    set_clock(30)
    book(workspace, CAMPAIGNS.replace("back-hats", "renamed"))

    assert read(workspace, "product_group_id") == ["back-hats", None, "back-hats", "renamed"]
    assert read(workspace, "product_group_id", as_of=before)[3] == "back-hats"


def test_descriptions_outlive_the_catalogs_files(workspace, set_clock):
    load(workspace, "impressions", timestamp=[0, 15, 25])
    for time, category in ((5, "Old"), (10, "Middle"), (20, "New")):
        set_clock(time)
        stock(workspace, "shop", categories(p=category))
    Descriptions(workspace.catalogs).tidy(T0)
    delete_old_catalog_files(workspace)

    assert read(workspace, "category") == ["Old", "Middle", "New"]


def test_first_campaigns_pass_over_a_catalog_that_has_been_deleted(workspace, set_clock):
    load(workspace, "impressions", timestamp=[0, 15, 25])
    for time, category in ((5, "Hats"), (10, "Mugs"), (20, "Pens")):
        set_clock(time)
        stock(workspace, "shop", categories(p=category))
    delete_old_catalog_files(workspace)
    book(workspace, CAMPAIGNS)

    assert read(workspace, "product_group_id") == ["back-hats", "back-hats", None]


def test_lost_descriptions_are_derived_again(workspace, set_clock):
    load(workspace, "impressions", timestamp=[0, 15])
    for time, category in ((5, "Old"), (10, "New")):
        set_clock(time)
        stock(workspace, "shop", categories(p=category))
    read(workspace, "category")
    next(workspace.home.glob("descriptions/*")).unlink()

    assert read(workspace, "category") == ["Old", "New"]


def test_stock_and_bids_add_no_rows_and_superseded_layers_go(workspace, set_clock):
    def stored_rows():
        return sum(pl.read_parquet(path).height for path in workspace.home.glob("descriptions/*"))

    descriptions = Descriptions(workspace.catalogs)
    set_clock(0)
    stock(workspace, "shop", categories(**dict.fromkeys("abcdefghijklmnopqrst", "Hats")))
    descriptions.tidy(T0)
    book(workspace, CAMPAIGNS)
    stock(workspace, "shop", [{"product_id": "p", "availability": "out_of_stock"}], partial=True)
    book(workspace, CAMPAIGNS.replace("bid = 1", "bid = 2"))

    assert (descriptions.tidy(T0), stored_rows()) == (0, 40)
    assert (descriptions.tidy(T0 + 1), stored_rows()) == (1, 20)


def test_a_sku_means_the_product_that_had_it_at_the_time(workspace, set_clock):
    workspace = configure(workspace, '[advertisers.shop]\npixel_id_is = "sku"')
    load(workspace, "pixel", timestamp=[0, 15, 25], product_id="S", action="view")
    load(workspace, "impressions", timestamp=0, product_id="S")
    for time, product, sku in ((5, "1", "S"), (10, "2", "S"), (20, "2", "T")):
        set_clock(time)
        stock(workspace, "shop", [{"product_id": product, "sku": sku, "category": f"Kind {product}"}])

    assert read(workspace, "product_id", "category", kind="pixel") == [
        ("1", "Kind 1"),
        ("2", "Kind 2"),
        ("S", None),
    ]
    assert read(workspace, "product_id") == ["S"]


CATALOGS = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["X", "Y"]), min_size=1)
UPDATES = st.tuples(st.sampled_from(["full", "partial", "undo"]), CATALOGS, st.booleans())


@settings(max_examples=12)
@given(st.lists(UPDATES, min_size=2, max_size=6))
def test_events_are_described_by_the_standing_catalog_of_their_time(tmp_path_factory, updates):
    workspace = Workspace.create(tmp_path_factory.mktemp("history"))
    events = [(time, "abc"[time % 3]) for time in range(24)]
    load(workspace, "impressions", timestamp=[time for time, _ in events], product_id=[p for _, p in events])
    unchanging = dict.fromkeys(map(str, range(100)), "Z")  # so that small changes are stored as patches
    standing = []
    with pytest.MonkeyPatch.context() as patch:
        for step, (action, rows, is_read) in enumerate(updates, 1):
            patch.setattr(clock, "now", lambda step=step: T0 + 3 * step)
            if action == "undo" and standing:
                workspace.editions.undo("catalog", "shop")
                standing.pop()
            else:
                is_partial = action == "partial" and bool(standing)
                stock(workspace, "shop", categories(**rows, **({} if is_partial else unchanging)), is_partial)
                whole = standing[-1][1] | rows if is_partial else rows
                if not standing or whole != standing[-1][1]:
                    standing.append((3 * step if standing else 0, whole))
            if is_read:
                read(workspace, "category")

    assert read(workspace, "category") == [
        next((rows.get(product) for since, rows in reversed(standing) if since <= time), None)
        for time, product in events
    ]
