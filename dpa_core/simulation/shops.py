"""What the simulated advertisers and publishers supply: catalogs, locations, campaigns and floors."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tomli_w

from dpa_core.campaigns.loading import load_campaigns
from dpa_core.catalog.updating import update_catalog
from dpa_core.hashing import stable_hash
from dpa_core.simulation.population import CITIES, NOWHERE, PAGES
from dpa_core.simulation.world import World
from dpa_core.workspace import Workspace

SOURCE = "simulation"
"""What `dpa batches` and `dpa catalog` show in place of a file's name."""
PROSPECTING_BID = 0.8
"""Of a shop's usual bid."""

Tables = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Shop:
    id: str
    kinds: tuple[str, ...]
    """Each is a product set."""
    bid: float
    """What it usually pays for a retargeting click."""
    daily_budget: float
    """What it usually allows retargeting. Prospecting has half as much."""


def usual_campaigns(shop: Shop) -> Tables:
    """The tables under `[advertisers.ID.campaigns]`, with the names that the simulated log uses."""
    return {
        f"{shop.id}-{goal}": {
            "goal": goal,
            "daily_budget": round(budget, 2),
            "product_groups": {
                f"{kind}-{goal}": {"product_set": kind, "bid": round(bid, 2)} for kind in shop.kinds
            },
        }
        for goal, bid, budget in (
            ("retargeting", shop.bid, shop.daily_budget),
            ("prospecting", shop.bid * PROSPECTING_BID, shop.daily_budget / 2),
        )
    }


@dataclass(frozen=True)
class Shops:
    """A shop joins when its pixel starts."""

    world: World
    workspace: Workspace
    base_url: str = "https://shops.example"

    def stock(self, now: int) -> list[str]:
        """Loads the catalogs and locations of those that have just joined, and returns their ids."""
        catalogs = self.workspace.catalogs
        joined = self.world.products["pixel_from"] <= now
        new = self.catalog(now).filter(joined, ~pl.col("advertiser_id").is_in(list(catalogs.live())))
        for (shop,), own in new.group_by("advertiser_id", maintain_order=True):
            update_catalog(catalogs, shop, [own.drop("advertiser_id", "location_id")], source=SOURCE)
            if (local := own.select("product_id", "location_id").drop_nulls()).height:
                update_catalog(catalogs, shop, [local], kind="locations", source=SOURCE)
        return new["advertiser_id"].unique(maintain_order=True).to_list()

    def restock(self, since: int, now: int) -> None:
        """Reports what has sold out or come back."""
        stock = self.catalog(now).select("advertiser_id", "product_id", "availability")
        self.update(stock.filter(stock["availability"] != self.catalog(since)["availability"]))

    def update(self, products: pl.DataFrame) -> None:
        """Sends these cells of the products that are listed, as partial feeds."""
        catalogs = self.workspace.catalogs
        live = catalogs.live()
        for (shop,), own in products.group_by("advertiser_id", maintain_order=True):
            if shop in live:
                listed = catalogs.products(live[shop]).select("product_id").collect().to_series()
                cells = own.filter(pl.col("product_id").is_in(listed.implode())).drop("advertiser_id")
                update_catalog(catalogs, shop, [cells], source=SOURCE, partial=True)

    def campaign(
        self, path: Path, daily_budget: float, campaigns: Callable[[Shop], Tables] = usual_campaigns
    ) -> None:
        """Writes the campaigns file for all that have a catalog, and loads it."""
        live, advertisers = self.workspace.catalogs.live(), {}
        for (name,), own in self.world.products.group_by("advertiser_id", maintain_order=True):
            if name in live:
                kinds = tuple(own["product_category"].unique(maintain_order=True))
                advertisers[name] = {
                    "name": name.replace("-", " ").title(),
                    "domain": f"{name}.example",
                    "product_sets": {kind: {"filter": {"product_type": {"eq": kind}}} for kind in kinds},
                    "campaigns": campaigns(Shop(name, kinds, own["usual_bid"][0], daily_budget)),
                }
        publishers: Tables = {}
        for site, section, floor in PAGES["site", "page_section", "floor_price"].rows():
            publishers.setdefault(site, {"sections": {}})["sections"][section] = {"floor_price": floor}
        heading = f"# Simulated campaigns. Change them, then: dpa ingest campaigns {path.name}\n\n"
        path.write_text(
            heading + tomli_w.dumps({"advertisers": advertisers, "publishers": publishers}), "utf-8"
        )
        load_campaigns(self.workspace.catalogs, path)

    def catalog(
        self,
        now: int,
    ) -> pl.DataFrame:
        """A row for each of the world's products."""
        products = self.world.products
        in_stock = self.world.in_stock(np.arange(products.height), now)
        on_sale = pl.Series(stable_hash(products["product_id"]) % 5 == 0)
        cents, path = (pl.col("price") * 100).round(), pl.format("{}/{}", "advertiser_id", "product_id")
        return products.select(
            *("advertiser_id", "product_id", "category", "product_category", "title"),
            description=pl.format("A simulated {} from {}.", "product_category", "advertiser_id"),
            link=f"{self.base_url}/shop/" + path,
            image_url=f"{self.base_url}/pictures/" + path + ".svg",
            price_micros=cents.cast(pl.Int64) * 10_000,
            sale_price_micros=pl.when(on_sale).then((cents * 0.8).cast(pl.Int64) * 10_000),
            currency=pl.lit(self.workspace.settings.currency),
            availability=pl.Series(np.where(in_stock, "in_stock", "out_of_stock")),
            language=pl.lit("en"),
            location_id=pl.when(pl.col("city") != NOWHERE).then(pl.lit(CITIES).gather("city")),
        )
