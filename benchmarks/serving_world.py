"""A large simulated marketplace with all five champions, and what the engine alone costs in it.

The shapes are the paper's: K=1,000, T=3,500 and D=144. The models learn random labels, so only speed means
anything here.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import polars as pl
import typer

from benchmarks.words import invented_words, zipf
from dpa_core import clock
from dpa_core.campaigns.loading import load_campaigns
from dpa_core.catalog.updating import update_catalog
from dpa_core.features.logged import prepare
from dpa_core.models.audience import draw_curves, draw_thresholds, measure_levels
from dpa_core.models.recipe import ModelSettings
from dpa_core.models.recommendations.snapshot import POPULAR_SCHEMA, RELATED_SCHEMA, RelatedProducts
from dpa_core.models.snapshot import PRODUCT, Snapshot
from dpa_core.models.translation.table import ENTRY_SCHEMA, POOLED, TranslationTable
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.settings import FeatureSet
from dpa_core.search.terms import split_terms
from dpa_core.serving.champions import Champions
from dpa_core.serving.engine import Engine
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.offers import TYPE_NAMES
from dpa_core.serving.request import AdRequest, Page, Profile, ShopEvent, User
from dpa_core.workspace import Workspace

K, T = 1000, 3500
SITES = [f"site{number}.example" for number in range(10)]
SECTIONS = ["news", "sport", "finance", "style", "travel"]
AGES = [str(age) for age in range(18, 75)]
DEVICES = ["mobile", "desktop", "tablet"]

_WORDS, _TITLE_WORDS = 50_000, 8
_GROUPS, _LOCATIONS, _PAGES = 4, 1000, 500
_ACTIVE, _NEIGHBOURS = 20_000, 20
"""The products that shoppers touch, which have related products."""
_EVENTS = 200_000

Result = TypeVar("Result")


@dataclass(frozen=True)
class World:
    champions: Champions
    active: pl.DataFrame
    """The `advertiser_id`, `product_id` and `title` of the products that shoppers touch."""
    pages: list[Page]

    def visits(self, count: int, now: int, seed: int = 0) -> Iterator[tuple[AdRequest, Profile]]:
        """Each has age, gender, location and page text. Half are by shoppers, and a quarter have searched."""
        random = np.random.default_rng(seed)
        for number in range(count):
            age, gender, device = (str(random.choice(cells)) for cells in (AGES, ["f", "m"], DEVICES))
            user = User(f"u{number}", age, gender, str(random.integers(_LOCATIONS)), device)
            page = self.pages[zipf(random, _PAGES, 1)[0]]
            profile = (
                self._shopper(random, now, searched=number % 4 == 1) if number % 2 else Profile(known=True)
            )
            yield AdRequest(f"r{number}", now, user, page), profile

    def _shopper(self, random: np.random.Generator, now: int, searched: bool) -> Profile:
        seen = self.active[zipf(random, self.active.height, 10)].rows()
        actions = ["purchase", "add_to_cart", *["view"] * 8]
        return Profile(
            True,
            [
                ShopEvent(now - clock.HOUR, *row[:2], action)
                for row, action in zip(seen, actions, strict=True)
            ],
            [" ".join(seen[-1][2].split()[:2])] if searched else [],
            {
                "impression_history": "9-16",
                "ctr_advertiser_top": "|".join(sorted({row[0] for row in seen[:3]})),
            },
            {(row[0], "back"): "2" for row in seen[:5]},
            {row[:2]: "1-6h" for row in seen},
        )


def build(workspace: Workspace, products: int = 1_000_000, advertisers: int = 50) -> World:
    """Stores the catalogs, locations and campaigns. Publishing the champions is up to the caller."""
    random, words = np.random.default_rng(0), invented_words(_WORDS, 4)
    catalog = _catalog(random, words, products, advertisers)
    for (advertiser,), own in catalog.group_by("advertiser_id"):
        update_catalog(workspace.catalogs, advertiser, [own.drop("advertiser_id")])
        places = own.select(
            "product_id", location_id=_pick(random, range(_LOCATIONS), own.height)
        ).gather_every(5)
        update_catalog(workspace.catalogs, advertiser, [places], kind="locations")
    (workspace.home / "campaigns.toml").write_text(_campaigns(random, advertisers))
    load_campaigns(workspace.catalogs, workspace.home / "campaigns.toml")

    active = catalog.sample(min(_ACTIVE, products), shuffle=True, seed=0)
    active = active.with_columns(
        product_set_id="custom_label_0", product_group_id="new-" + pl.col("custom_label_0")
    )
    settings = workspace.settings.models
    click = settings.click.model_copy(
        update={"offset": settings.click.offset.model_copy(update={"own_vector_after": 3})}
    )
    converting = active.head(K).select(
        *PRODUCT,
        conversions=10,
        target_cpa_micros=pl.lit(12_000_000, pl.Int64),
        target_cpa_basis=pl.lit("given"),
    )
    champions = Champions(
        _learn(random, "click", click, active, 0.02),
        replace(_learn(random, "conversion", settings.conversion, active.head(K), 0.04), products=converting),
        _audiences(_learn(random, "lookalike", settings.lookalike, active.head(T), 0.1), active.head(T)),
        _related(random, active),
        _translations(random, words),
    )
    texts = [" ".join(words.gather(zipf(random, _WORDS, 12))) for _ in range(_PAGES)]
    pages = [Page(str(random.choice(SITES)), str(random.choice(SECTIONS)), ("en",), text) for text in texts]
    return World(champions, active.select(*PRODUCT, "title"), pages)


def main(products: int = 1_000_000, advertisers: int = 50, requests: int = 10_000) -> None:
    with TemporaryDirectory() as home:
        workspace, now = Workspace.create(Path(home)), clock.now()
        world = _timed("Simulating", lambda: build(workspace, products, advertisers))

        def load(previous: Engine | None, champions: Champions = world.champions) -> Engine:
            inventory = Inventory.load(workspace.catalogs, now, previous.inventory if previous else None)
            return Engine(inventory, champions, workspace.settings.auction)

        engine = _timed("The first engine", lambda: load(None))
        measure_serving(engine, list(world.visits(requests, now)))
        sold = world.active.filter(advertiser_id="a0").select(
            "product_id", availability=pl.lit("out_of_stock")
        )
        update_catalog(workspace.catalogs, "a0", [sold], partial=True)
        engine = _timed(f"After {sold.height:,} products sell out", lambda: load(engine))
        file = workspace.home / "campaigns.toml"
        file.write_text(file.read_text().replace("bid = 0.", "bid = 1."))
        load_campaigns(workspace.catalogs, file)
        engine = _timed("After every bid changes", lambda: load(engine))
        largest = workspace.catalogs.products(workspace.catalogs.live()["a0"])
        prices = largest.select("product_id", pl.col("price_micros") + 1).collect()
        update_catalog(workspace.catalogs, "a0", [prices], partial=True)
        engine = _timed(f"After {prices.height:,} prices change", lambda: load(engine))
        _timed("After a champion changes", lambda: load(engine, replace(world.champions)))


def measure_serving(engine: Engine, visits: list[tuple[AdRequest, Profile]]) -> None:
    """The first tenth compiles the kernels and meets the pages, and is not counted."""
    allowances, warm_up = np.full(len(engine.campaigns), 10**9), len(visits) // 10
    costs, winners = [], []
    for request, profile in visits:
        start = time.thread_time()
        ads = engine.serve(request, profile, allowances)
        costs.append((time.thread_time() - start) * 1e6)
        winners += [ad.dpa_type for ad in ads]
    median, p99 = np.percentile(costs[warm_up:], [50, 99])
    print(f"CPU µs a request: mean {np.mean(costs[warm_up:]):.0f}, median {median:.0f}, p99 {p99:.0f}")
    print("Wins:", ", ".join(f"{name} {winners.count(name):,}" for name in TYPE_NAMES))


def _timed(what: str, work: Callable[[], Result]) -> Result:
    start = time.process_time()
    result = work()
    print(f"{what}: {time.process_time() - start:.1f} CPU seconds")
    return result


def _pick(random: np.random.Generator, cells: list[str] | range, size: int) -> pl.Series:
    return pl.Series(cells).cast(pl.String).gather(random.integers(len(cells), size=size))


def _catalog(random: np.random.Generator, words: pl.Series, products: int, advertisers: int) -> pl.DataFrame:
    """Advertisers' sizes and titles' words follow Zipf's law. One product in twenty is out of stock."""
    number = pl.int_range(products).cast(pl.String)
    title = pl.concat_str(
        [pl.lit(words.gather(zipf(random, _WORDS, products))) for _ in range(_TITLE_WORDS)], separator=" "
    )
    return pl.select(
        advertiser_id="a" + pl.Series(zipf(random, advertisers, products)).cast(pl.String),
        product_id="p" + number,
        title=title,
        description="About " + title,
        link="https://shop.example/products/" + number,
        image_url="https://shop.example/images/" + number + ".jpg",
        price_micros=pl.Series(random.integers(5, 200, products) * 1_000_000),
        currency=pl.lit("USD"),
        availability=_pick(random, ["in_stock"] * 19 + ["out_of_stock"], products),
        language=pl.lit("en"),
        category="Goods > " + _pick(random, range(200), products),
        custom_label_0="set" + _pick(random, range(_GROUPS), products),
    )


def _campaigns(random: np.random.Generator, advertisers: int) -> str:
    """Each advertiser retargets and prospects all its products, in four groups."""
    lines = []
    for advertiser in range(advertisers):
        lines += [
            f"[advertisers.a{advertiser}]",
            'campaigns.back.goal = "retargeting"',
            'campaigns.new.goal = "prospecting"',
        ]
        for name in (f"set{number}" for number in range(_GROUPS)):
            lines.append(f'product_sets.{name}.filter.custom_label_0.eq = "{name}"')
            for campaign in ("back", "new"):
                terms = f'{{ product_set = "{name}", bid = 0.{random.integers(30, 70)} }}'
                lines.append(f"campaigns.{campaign}.product_groups.{campaign}-{name} = {terms}")
    for number, site in enumerate(SITES):
        lines += [f'[publishers."{site}"]', "floor_price = 0.05", 'blocked_words = ["fgbb"]']
        lines += [f'blocked_categories = ["Goods > {number}"]', f'blocked_advertisers = ["a{number + 10}"]']
    return "\n".join(lines)


def _learn(
    random: np.random.Generator, model: str, settings: ModelSettings, products: pl.DataFrame, rate: float
) -> Snapshot:
    choices = {
        "age": AGES,
        "gender": ["f", "m"],
        "device": DEVICES,
        "page_section": SECTIONS,
        "dpa_type": list(TYPE_NAMES),
        "slot": range(1, 4),
        "frequency": range(20),
        "recency": ["none", "<1h", "1-6h", "1-3d"],
        "impression_history": range(100),
        "ctr_advertiser_top": products["advertiser_id"].unique().sort().to_list(),
    }
    events = products[random.integers(products.height, size=_EVENTS)].with_columns(
        **{name: _pick(random, cells, _EVENTS) for name, cells in choices.items()}
    )
    features = FeatureSet(settings.user_features, settings.product_features, settings.similarity_features)
    learner = OffsetModel(features, settings.offset)
    learner.learn(prepare(events, features.names), random.random(_EVENTS) < rate)
    return Snapshot(model, learner.scorer(), products.select(PRODUCT))


def _audiences(snapshot: Snapshot, products: pl.DataFrame) -> Snapshot:
    raw = pl.DataFrame({"age": AGES}).join(pl.DataFrame({"gender": ["f", "m"]}), how="cross")
    users = prepare(raw, ["age", "gender"]).group_by("age", "gender").len("_users")
    products = products.select(*PRODUCT, "product_set_id")
    levels = measure_levels(snapshot.scorer, users, products)
    products = products.join(
        draw_thresholds(levels, products.with_columns(audience_share=0.05)), on="advertiser_id"
    )
    return replace(snapshot, products=products, curves=draw_curves(levels), levels=levels)


def _related(random: np.random.Generator, active: pl.DataFrame) -> RelatedProducts:
    parts = [
        own.select(PRODUCT)[np.repeat(np.arange(own.height), _NEIGHBOURS)].with_columns(
            related_product_id=_pick(random, own["product_id"].to_list(), own.height * _NEIGHBOURS),
            relation=pl.lit(relation),
            score=1.0,
        )
        for own in active.partition_by("advertiser_id")
        for relation in ("similar", "complement", "substitute")
    ]
    popular = active.sort("advertiser_id", maintain_order=True).select(*PRODUCT, score=1.0)
    return RelatedProducts(pl.concat(parts).cast(RELATED_SCHEMA), popular.cast(POPULAR_SCHEMA))


def _translations(random: np.random.Generator, words: pl.Series) -> TranslationTable:
    """Three ad terms for each of the 10,000 commonest words."""
    keys = split_terms(words.to_list()).keys
    context, ad = np.repeat(np.arange(10_000), 3), random.integers(_WORDS, size=30_000)
    columns = [
        pl.repeat(POOLED, len(ad), eager=True),
        words.gather(context),
        words.gather(ad),
        random.random(len(ad)) * 3,
        keys[context],
        keys[ad],
    ]
    return TranslationTable(pl.DataFrame(dict(zip(ENTRY_SCHEMA, columns, strict=True))).cast(ENTRY_SCHEMA))


if __name__ == "__main__":
    typer.run(main)
