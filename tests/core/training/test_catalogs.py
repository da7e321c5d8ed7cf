"""How a chain follows catalogs and campaigns."""

import numpy as np
import pytest

from dpa_core.clock import DAY
from dpa_core.errors import DpaError
from dpa_tasks import pipeline
from tests.campaigning import book
from tests.scenario import T0, WINDOW, advance, at, configure, load, score, snapshot_of, steady
from tests.shop import stock

CAMPAIGNS = """
    [advertisers.shop.campaigns.c]
    goal = "retargeting"
    product_groups.first = { bid = 1, filter.retailer_id.eq = "p" }
"""


def advertise(workspace, text=CAMPAIGNS):
    stock(workspace, "shop", ["p"])
    book(workspace, text)


def backfill(workspace, start, end):
    pipeline.train(workspace, pipeline.validate(workspace, "click", at(end), review_from=at(start)))
    return workspace.ledger("click").head()


def test_a_first_catalog_lets_users_clicked_categories_be_learned(workspace):
    users = np.tile(np.arange(2000), 3)
    fond_of_hats, window = users % 2 == 0, np.repeat([0, 1, 2], 2000)
    first_shown = np.where(fond_of_hats, "hat", "mug")
    products, clicked = np.where(window == 0, first_shown, "p"), (window == 0) | fond_of_hats
    workspace = configure(
        workspace,
        '[models.click]\nuser_features = ["user_clicked_category"]\nvalidation.rate_tolerance = 100',
    )
    load(
        workspace,
        "impressions",
        timestamp=window * WINDOW,
        user_id=users,
        product_id=products,
        clicked=clicked,
    )
    assert workspace.recipe("click").features.user == ()
    kinds = {"hat": "Hats", "mug": "Mugs", "p": None}
    stock(workspace, "shop", [{"product_id": id_, "category": kind} for id_, kind in kinds.items()])

    advance(workspace, "click", 3 * WINDOW)

    hats, mugs = score(workspace, "click", user_clicked_category=["Hats", "Mugs"])
    assert hats > 0.8 > 0.2 > mugs


def test_a_catalog_that_stops_describing_the_traffic_holds_no_window(workspace, set_clock):
    steady(workspace, range(4))
    set_clock(0)
    advertise(workspace)
    set_clock(3 * WINDOW)
    stock(workspace, "shop", ["other"])
    set_clock(DAY)

    head = advance(workspace, "click", 4 * WINDOW)

    assert "product_group_id" in workspace.recipe("click").features.product
    assert (head.events, head.position.held) == (8000, {})


def test_a_rebuild_equals_the_chain_that_saw_each_change_as_it_came(workspace, set_clock):
    workspace = configure(workspace, "[models.click]\nclick_wait_minutes = 0")
    for window, group in enumerate(["first", "second", "third"]):
        set_clock(window * WINDOW)
        advertise(workspace, CAMPAIGNS.replace("first", group))
        steady(workspace, [window], per_window=200)
        set_clock((window + 1) * WINDOW)
        advance(workspace, "click", (window + 1) * WINDOW)
    asked = {"product_id": "new", "product_group_id": ["first", "second", "third", "unseen"]}
    live = score(workspace, "click", **asked)

    assert backfill(workspace, 0, 3 * WINDOW).generation == 1
    assert advance(workspace, "click", 3 * WINDOW, restate_from=0).generation == 2
    assert len(set(live)) == 4
    assert np.array_equal(score(workspace, "click", **asked), live)


def test_a_backfill_sees_a_first_catalog_and_an_undo_as_changed_input(workspace):
    steady(workspace, [0], per_window=100, advertiser_id="elder", product_group_id="logged")
    steady(workspace, [1], per_window=100)
    advance(workspace, "click", 2 * WINDOW)
    advertise(workspace)

    assert advance(workspace, "click", 2 * WINDOW).generation == 1
    assert backfill(workspace, 0, WINDOW).generation == 1
    assert [backfill(workspace, WINDOW, 2 * WINDOW).generation for _ in range(2)] == [2, 2]
    workspace.editions.undo("campaigns", "shop")
    assert backfill(workspace, WINDOW, 2 * WINDOW).generation == 3


def test_first_campaigns_rebuild_from_the_events_that_are_kept(workspace):
    for window in (0, 96):
        steady(workspace, [window], per_window=100, weather="dry")
    advance(workspace, "click", 2 * DAY)
    workspace.events.delete_before("impressions", T0 + DAY, 2)
    advertise(workspace)

    head = advance(workspace, "click", 2 * DAY)

    assert (head.generation, head.events) == (2, 100)
    with pytest.raises(DpaError, match="--partial-history"):
        advance(configure(workspace, '[models.click]\nuser_features = ["weather"]'), "click", 2 * DAY)


def test_a_run_trains_with_the_catalog_version_that_it_was_planned_at(workspace):
    steady(workspace, [0], per_window=100)
    stock(workspace, "shop", ["p"])
    run = pipeline.validate(workspace, "click", at(WINDOW))
    book(workspace, CAMPAIGNS)

    assert pipeline.train(workspace, run) == run
    assert workspace.runs.get(run).outcome.catalog_version == 1
    assert "product_group_id" not in snapshot_of(workspace, "click").features
    assert advance(workspace, "click", WINDOW).generation == 2
    assert "product_group_id" in snapshot_of(workspace, "click").features


def test_the_lookalike_model_follows_a_pixel_setting_and_then_the_catalog_that_it_needs(workspace):
    def published(workspace):
        advance(workspace, "lookalike", DAY)
        return snapshot_of(workspace, "lookalike").products["product_id"].to_list()

    load(workspace, "pixel", timestamp=0, product_id="gla_S", action="purchase", age=30, gender="f")
    assert published(workspace) == ["gla_S"]
    workspace = configure(workspace, '[advertisers.shop]\npixel_id_prefix = "gla_"\npixel_id_is = "sku"')
    assert published(workspace) == ["S"]
    stock(workspace, "shop", [{"product_id": "7", "sku": "S"}])
    assert published(workspace) == ["7"]
