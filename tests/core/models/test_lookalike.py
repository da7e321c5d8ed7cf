import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpa_core.clock import DAY
from dpa_core.models.audience import in_audience
from dpa_core.models.places import share_places
from tests.scenario import advance, configure, load, score, snapshot_of

CELLS = pl.DataFrame({"age": ["20-24", "30-34", "50+"] * 2, "gender": ["female"] * 3 + ["male"] * 3})
PUBLIC = np.array([0.1, 0.2, 0.1, 0.3, 0.2, 0.1])


def people(random, size, shares=PUBLIC):
    return CELLS[random.choice(len(shares), size, p=shares)]


def buy(workspace, products, day=0, **columns):
    load(
        workspace,
        "pixel",
        timestamp=day * DAY,
        product_id=products,
        **({"action": "purchase", "age": 30, "gender": "f"} | columns),
    )


@pytest.fixture
def shop(workspace):
    """Twenty products of two advertisers, each with its own buyers, and an impression log."""
    random = np.random.default_rng(0)
    workspace = configure(workspace, "[advertisers.b]\naudience_share = 0.3")
    viewers = people(random, 60_000).with_columns(timestamp=0, user_id=pl.int_range(pl.len()))
    load(workspace, "impressions", viewers)
    buyers = pl.concat(
        people(random, 100 + 40 * product, random.dirichlet(np.full(6, 2))).with_columns(
            advertiser_id=pl.lit("ab"[product % 2]), product_id=pl.lit(str(product // 2))
        )
        for product in range(20)
    )
    load(workspace, "pixel", buyers.with_columns(timestamp=0, action=pl.lit("add_to_cart")))
    advance(workspace, "lookalike", DAY)
    return snapshot_of(workspace, "lookalike"), buyers


def test_the_score_approximates_the_counted_ratio(shop):
    snapshot, buyers = shop
    cells = (
        buyers.group_by(pl.all())
        .len()
        .join(CELLS.with_columns(share=pl.Series(PUBLIC)), on=["age", "gender"])
    )
    ratio = (cells["len"] / (cells["len"] + 2000 * cells["share"])).to_numpy()

    scores = snapshot.score(cells)

    assert np.abs(scores - ratio).mean() < 0.03
    assert np.corrcoef(scores, ratio)[0, 1] > 0.95


@pytest.mark.parametrize(("advertiser", "share"), [("a", 0.05), ("b", 0.3)])
def test_an_audience_is_its_share_of_fresh_users(shop, advertiser, share):
    snapshot, _ = shop
    users = people(np.random.default_rng(9), 50_000)
    products = snapshot.products.filter(advertiser_id=advertiser)
    scores = snapshot.score(users.join(products, how="cross", maintain_order="left_right"))
    ids = pl.Series(range(users.height)).cast(pl.String) + "-fresh"

    eligible = in_audience(
        scores.reshape(users.height, -1).max(axis=1),
        ids,
        advertiser,
        *products.select("threshold", "tie_share").row(0),
    )

    assert eligible.mean() == pytest.approx(share, rel=0.06)


def test_only_known_buyers_of_the_top_products_train(workspace):
    workspace = configure(workspace, "[models.lookalike]\ntop_products = 2\nnegatives_per_product = 50")
    buy(workspace, ["a"] * 3 + ["b"] * 2 + ["c"])
    buy(workspace, ["c"] * 5, action="view")
    buy(workspace, ["c"] * 4, gender="unknown")

    head = advance(workspace, "lookalike", DAY)

    assert (head.events, head.positives) == (105, 5)
    assert workspace.runs.get(1).outcome.notes == {
        "dropped_unknown_age_or_gender": 4,
        "negatives_from": "pixel",
    }


def test_a_product_absent_for_ten_days_of_data_is_evicted(workspace):
    buy(workspace, ["gone"])
    for day in range(11):
        buy(workspace, ["stays"], day)

    def published(until):
        advance(workspace, "lookalike", until * DAY)
        return sorted(snapshot_of(workspace, "lookalike").products["product_id"])

    assert published(10) == ["gone", "stays"]
    assert published(11) == ["stays"]
    assert published(200) == ["stays"]
    buy(workspace, ["new"], 200)
    assert published(201) == ["new", "stays"]  # after a gap, eviction waits


def test_a_product_that_only_stragglers_bring_gets_its_negatives(workspace):
    buy(workspace, ["a"] * 1000)
    advance(workspace, "lookalike", DAY)
    buy(workspace, ["a"] + ["b"] * 8)

    head = advance(workspace, "lookalike", DAY)

    assert (head.generation, head.events) == (1, 1009 + 2 * 2000)
    assert score(workspace, "lookalike", product_id="b", age="30", gender="f") < 0.03


def test_a_first_impression_log_replaces_the_pixel_users_as_negatives(workspace):
    buy(workspace, ["a"] * 300)
    advance(workspace, "lookalike", DAY)
    load(workspace, "impressions", timestamp=0, age=[30, 60] * 50, gender="f")

    advance(workspace, "lookalike", DAY)

    alike, unlike = score(workspace, "lookalike", product_id="a", age=["30", "60"], gender="f")
    assert alike > 4 * unlike  # against pixel users, all of whom are 30, the two are equal


def test_weekly_data_evicts_too(workspace):
    buy(workspace, ["old"])
    for day in (7, 14):
        buy(workspace, ["new"], day)

    advance(workspace, "lookalike", 15 * DAY)

    assert snapshot_of(workspace, "lookalike").products["product_id"].to_list() == ["new"]


def test_places_follow_the_days_spend_and_some_are_kept_for_newcomers(workspace):
    workspace = configure(workspace, "[models.lookalike]\nsnapshot_size = 10\nnegatives_per_product = 10")
    for advertiser in ("big", "small", "new"):
        buy(workspace, [str(p) for p in range(12) for _ in range(p + 1)], advertiser_id=advertiser)
    load(
        workspace,
        "clicks",
        timestamp=5,
        advertiser_id=["big", "small"],
        product_group_id="g",
        cost=["30", "10"],
    )
    advance(workspace, "lookalike", DAY)

    products = snapshot_of(workspace, "lookalike").products

    places = dict(products.group_by("advertiser_id").agg(pl.col("product_id").cast(int)).rows())
    assert places == {"big": [11, 10, 9, 8, 7, 6], "small": [11, 10], "new": [11, 10]}


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 1000)), min_size=1, max_size=6), st.integers(1, 30)
)
def test_the_snapshot_is_full_whenever_there_are_enough_products(groups, places):
    rows = [
        ("shop", f"{group}-{p}", str(group), float(p))
        for group, (size, _) in enumerate(groups)
        for p in range(size)
    ]
    schema = {"advertiser_id": str, "product_id": str, "product_group_id": str, "popularity": float}
    spend = pl.DataFrame(
        {
            "advertiser_id": "shop",
            "product_group_id": map(str, range(len(groups))),
            "spend_micros": [s for _, s in groups],
        }
    )

    chosen = share_places(pl.DataFrame(rows, schema, orient="row"), spend, places, 0.2)

    assert chosen["product_id"].n_unique() == chosen.height == min(places, len(rows))
