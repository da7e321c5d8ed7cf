"""Who is in the simulated market: invented shops, their products, people and pages."""

import numpy as np
import polars as pl

from dpa_core.simulation.draws import Draws

CITIES = pl.Series(["london", "tokyo", "chicago", "sydney", "toronto", "dublin"])
NOWHERE = -1
_KINDS_PER_SHOP = 4
"""The first goes with the second, and the third with the fourth."""

_SHOPS = pl.DataFrame(
    [
        ("alpine-outfitters", "outdoors", 34, -0.3, 120),
        ("bloom-beauty", "beauty", 30, 0.7, 35),
        ("circuit-corner", "electronics", 26, -0.6, 150),
        ("dovetail-home", "home", 46, 0.3, 90),
        ("evergreen-garden", "garden", 60, -0.1, 60),
        ("fable-books", "books", 52, 0.4, 20),
        ("gallop-sports", "sports", 24, -0.2, 70),
        ("harbor-kitchen", "kitchen", 42, 0.2, 45),
        ("indigo-apparel", "apparel", 36, 0.6, 55),
        ("juniper-kids", "children", 32, 0.4, 80),
        ("kestrel-tools", "tools", 50, -0.7, 50),
        ("lantern-pets", "pets", 64, 0.1, 30),
    ],
    schema=["name", "category", "ideal_age", "female_lean", "price"],
    orient="row",
)
_KINDS = {
    "outdoors": "tent/shelter backpack/rucksack boots/hikers jacket/anorak",
    "beauty": "serum/skincare lipstick/makeup perfume/scent shampoo/hairwash",
    "electronics": "headphones/cans keyboard/keypad camera/dslr speaker/boombox",
    "home": "lamp/light rug/carpet armchair/recliner kettle/teapot",
    "garden": "shears/clippers planter/pot mower/trimmer hammock/swing",
    "books": "novel/fiction cookbook/recipes atlas/maps biography/memoir",
    "sports": "sneakers/trainers socks/liners racket/bat balls/shuttles",
    "kitchen": "skillet/pan spatula/flipper blender/mixer tumbler/cup",
    "apparel": "sweater/jumper pants/trousers dress/frock purse/handbag",
    "children": "stroller/pram diapers/nappies crib/cot pacifier/dummy",
    "tools": "wrench/spanner flashlight/torch drill/driver screws/fixings",
    "pets": "leash/lead collar/harness aquarium/tank filter/pump",
}
"""Each is the word in its titles, and then the word that most people use for it."""
_STYLES = pl.Series(["Classic", "Compact", "Deluxe", "Everyday", "Signature"])

PAGES = pl.DataFrame(
    [
        ("daily.example", "home", 0.20, 0.10, 1, 0.6, 0.8, 1.0, 0.1),
        ("daily.example", "news", 0.20, 0.02, 1, 0.7, 0.6, 0.8, 0.3),
        ("daily.example", "finance", 0.10, 0.30, 1, 0.5, 1.7, 1.2, 0.2),
        ("leisure.example", "sport", 0.15, 0.05, 2, 1.0, 0.7, 0.9, 0.4),
        ("leisure.example", "lifestyle", 0.20, 0.20, 1, 1.6, 1.0, 1.5, 0.7),
        ("post.example", "mail", 0.15, 0.15, 2, 1.2, 1.4, 1.3, 0.0),
    ],
    schema=[
        "site",
        "page_section",
        "share",
        "floor_price",
        "ads",
        "clicking",
        "buying",
        "rivalry",
        "topical",
    ],
    orient="row",
)
"""A page has one carousel, or several ads of one product each. `clicking`, `buying` and `rivalry` multiply
the true rates and the competing bids, and `topical` is the share of pages about some kind of product."""


def make_products(seed: int, advertisers: int, products: int) -> pl.DataFrame:
    """Products are dealt to shops in turn, and within a shop to its kinds in turn."""
    number = np.arange(products)
    shop, place = number % advertisers, number // advertisers
    own, branch = _SHOPS[shop % len(_SHOPS)], pl.Series(shop // len(_SHOPS) + 1)
    words = (
        own["category"]
        .replace_strict(_KINDS)
        .str.split(" ")
        .list.get(pl.Series(place % _KINDS_PER_SHOP))
        .str.split("/")
    )
    kind, kind_name, draws = (
        place % _KINDS_PER_SHOP * advertisers + shop,
        words.list.first(),
        Draws(seed, number),
    )
    partner = (place % _KINDS_PER_SHOP ^ 1) * advertisers + shop
    is_local = (shop % 3 == 0) & draws.chance("local", 0.5)
    return pl.select(
        advertiser_id=pl.when(branch > 1).then(own["name"] + "-" + branch.cast(str)).otherwise(own["name"]),
        product_id=kind_name + "-" + pl.Series(place // _KINDS_PER_SHOP + 1).cast(str).str.zfill(2),
        product_set_id=kind_name,
        category=own["category"],
        product_category=kind_name,
        title=_STYLES.gather(place // _KINDS_PER_SHOP % len(_STYLES)) + " " + kind_name,
        price=(own["price"] * pl.Series(draws.between("price", 0.5, 1.5))).round(2),
        usual_bid=(0.15 * own["price"] ** 0.25).round(2),
        everyday_word=words.list.last(),
        shop=pl.Series(shop),
        kind=pl.Series(kind),
        complement=pl.Series(np.where(partner < products, partner, kind)),
        city=pl.Series(np.where(is_local, draws.below("city", len(CITIES)), NOWHERE)),
        popularity=pl.Series(np.exp(draws.between("popularity", -1.3, 1.3))),
        appeal=pl.Series(np.exp(draws.between("appeal", -0.7, 0.7))),
        persuasion=pl.Series(np.exp(draws.between("persuasion", -0.9, 0.9))),
        ideal_age=own["ideal_age"] + pl.Series(draws.between("ideal age", -8, 8)),
        female_lean=own["female_lean"] + pl.Series(draws.between("lean", -0.2, 0.2)),
    )


def make_people(seed: int, users: int) -> pl.DataFrame:
    """The first five columns are what requests and pixels tell of them."""
    draws = Draws(seed, np.arange(users))
    named, years = ~draws.chance("anonymous", 0.15), 18 + draws.below("age", 52)
    female, city = draws.chance("female", 0.5), draws.below("home", len(CITIES))
    device = draws.choice("device", {"phone": 0.6, "desktop": 0.3, "tablet": 0.1})

    def told(name: str, share: float, values: pl.Series) -> pl.Expr:
        return pl.when(pl.Series(named & draws.chance(f"{name} known", share))).then(values).alias(name)

    return pl.select(
        told("user_id", 1, "user-" + pl.Series(draws.serials).cast(str)),
        told("age", 0.95, pl.Series(years)),
        told("gender", 0.92, pl.Series(np.where(female, "female", "male"))),
        told("location", 0.7, CITIES.gather(city)),
        device=device,
        years=pl.Series(years),
        side=pl.Series(np.where(female, 1.0, -1.0)),
        city=pl.Series(city),
        activity=pl.Series(draws.factor("activity", 1)),
        clicking=device.replace_strict({"phone": 1.2, "desktop": 0.7, "tablet": 1.0})
        * pl.Series(draws.factor("clicking", 0.3)),
        buying=pl.Series(draws.factor("buying", 0.3)),
    )
