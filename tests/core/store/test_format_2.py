"""A workspace of the release that wrote database format 2.

`format_2/` holds its files, and its database's rows. That release loaded a catalog of three products, an
update of p1's price, a location feed and `campaigns.toml`. Then came 40 impressions (10 clicked), 3
conversions and 40 add-to-carts, all made up and late on day 0, and it trained each model to the day's end.
"""

import pytest

from dpa_core.broad_audience.adjusting import adjust_bids
from dpa_core.campaigns.loading import load_campaigns
from dpa_core.clock import DAY
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.champions import Champions
from dpa_core.serving.engine import Engine
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.request import AdRequest, Page, Profile, User
from dpa_core.store.events import Selection
from tests.campaigning import book
from tests.marketplace import unlimited
from tests.scenario import T0, advance, load, score

SCORES = {"click": 0.00911906, "conversion": 0.34946047, "lookalike": 0.64033802}
"""As that release gave them."""


@pytest.fixture
def released(of_format):
    return of_format(2)


def test_its_events_and_models_open_whole(released):
    stored = {"impressions": 40, "clicks": 10, "conversions": 3, "pixel": 40, "requests": 0}
    assert {kind: released.events.read(kind, [], Selection(3)).height for kind in stored} == stored
    assert released.events.read("clicks", ["cost_micros"], Selection(3))["cost_micros"].sum() == 2_500_000
    assert load(released, "impressions", timestamp=0, event_id="i39").duplicates == 1
    scores = {model: score(released, model, age="25", gender="f", product_id="p0")[0] for model in SCORES}
    assert scores == pytest.approx(SCORES, rel=1e-5)


def test_its_catalog_and_campaigns_serve_and_its_campaigns_file_is_unchanged(released):
    engine = Engine(Inventory.load(released.catalogs, T0), Champions(), AuctionSettings())
    request = AdRequest("r", T0, User(), Page("news.example", text="product"), 1)

    (ad,) = engine.serve(request, Profile(), unlimited(engine))

    assert (ad.campaign_id, ad.bid_micros) == ("new", 400_000)
    assert [(product.product_id, product.price_micros) for product in ad.products] == [("p1", 7_000_000)]
    assert engine.inventory.locations.keys() == {"shop"}
    report = load_campaigns(released.catalogs, released.home / "campaigns.toml")
    assert (report.accepted, report.duplicates) == (0, 2)


def test_it_takes_a_broad_campaign(released):
    book(released, 'advertisers.shop.campaigns.all = { goal = "broad", daily_budget = 9, target_cpa = 5 }')
    assert len(adjust_bids(released, T0 + DAY)) == 7


def test_its_chains_train_on_with_no_rebuild(released):
    before = {model: released.ledger(model).head() for model in SCORES}
    user = {"product_id": "p0", "user_id": "u0", "age": 30, "gender": "f"}
    ids, clicked = [f"new{number}" for number in range(40)], [True] * 8 + [False] * 32
    load(released, "impressions", timestamp=DAY, event_id=ids, clicked=clicked, cost="0.25", **user)
    load(released, "conversions", timestamp=DAY + 1, click_id=ids[:2])
    load(released, "pixel", timestamp=range(DAY, DAY + 9), action="add_to_cart", **user)

    after = {model: advance(released, model, 2 * DAY) for model in SCORES}

    assert [head.positives for head in after.values()] == [10 + 8, 3 + 2, 40 + 9]
    for model, head in after.items():
        assert (head.generation, head.fingerprint) == (1, before[model].fingerprint)
