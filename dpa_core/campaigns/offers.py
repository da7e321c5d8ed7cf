"""Which products can be served as one DPA type, and on what terms."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from dpa_core.campaigns.advertisers import Advertiser, Campaign, DpaType, micros
from dpa_core.campaigns.book import Book
from dpa_core.campaigns.placements import placements
from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.products import can_be_served
from dpa_core.store.editions import Edition

_TERMS = {
    "campaign_id": pl.String(),
    "product_group_id": pl.String(),
    "bid_micros": pl.Int64(),
    "target_cpa_micros": pl.Int64(),
    "audience_share": pl.Float64(),
}
_SCHEMA = pl.Schema({"advertiser_id": pl.String(), "product_id": pl.String(), **_TERMS})


@dataclass(frozen=True)
class Offers:
    catalogs: Catalogs
    catalog_version: int
    dpa_type: DpaType
    start: int
    end: int
    """A campaign counts if it runs at some time in [`start`, `end`)."""

    def of(self, products: pl.DataFrame) -> pl.DataFrame:
        """Those that can be served, each with the terms of the first campaign that could serve it, if any.

        Without a catalog nothing is known against a product, and without campaigns only the catalog counts.
        """
        by_advertiser = products.select("advertiser_id", "product_id").drop_nulls().unique()
        parts = [
            self._of_advertiser(owner, own["product_id"]).with_columns(advertiser_id=pl.lit(owner))
            for (owner,), own in by_advertiser.group_by("advertiser_id")
        ]
        return pl.concat([pl.DataFrame(schema=_SCHEMA), *parts], how="diagonal")

    @cached_property
    def _live(self) -> dict[str, Edition]:
        return self.catalogs.live(self.catalog_version)

    @cached_property
    def _advertisers(self) -> dict[str, Advertiser]:
        return Book.read(self.catalogs.editions, self.catalog_version).advertisers

    def _of_advertiser(self, owner: str, ids: pl.Series) -> pl.DataFrame:
        advertiser = self._advertisers.get(owner, Advertiser())
        able = {
            name: campaign
            for name, campaign in advertiser.campaigns.items()
            if self.dpa_type in campaign.types and campaign.runs_within(self.start, self.end)
        }
        if owner not in self._live:
            if not able:
                return ids.to_frame()
            return ids.to_frame().join(_terms(able).drop("product_group_id", "bid_micros")[0], how="cross")
        asked = pl.col("product_id").is_in(ids.implode())
        servable = self.catalogs.products(self._live[owner]).filter(asked, can_be_served())
        if not advertiser.campaigns:
            return servable.select("product_id").collect(engine="streaming")
        placed = placements(servable, advertiser.model_copy(update={"campaigns": able}), self.start)
        first = placed.unique("product_id", keep="first").select("product_id", "product_group_id")
        return first.join(_terms(able), on="product_group_id")


def _terms(campaigns: dict[str, Campaign]) -> pl.DataFrame:
    rows = [
        (
            name,
            group_name,
            each.bid_micros(group),
            each.target_cpa and micros(each.target_cpa),
            each.audience_share,
        )
        for name, each in campaigns.items()
        for group_name, group in each.product_groups.items()
    ]
    return pl.DataFrame(rows, _TERMS, orient="row")
