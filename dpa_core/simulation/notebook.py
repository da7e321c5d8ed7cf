"""The simulator's notes on a stretch of serving, and the tables that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from dpa_core.campaigns.advertisers import micros
from dpa_core.models.target_cpa import advertisers_targets
from dpa_core.serving.ads import Ad
from dpa_core.serving.buckets import Bucket
from dpa_core.serving.delivery import Delivery
from dpa_core.serving.engine import Engine
from dpa_core.serving.request import AdRequest
from dpa_core.serving.state.tickets import Ticket
from dpa_core.serving.visit import REFERENCE_SLOT
from dpa_core.simulation.draws import Floats, Integers
from dpa_core.simulation.rates import in_slot

_LOGGED = (
    *("request_id", "user_id", "site", "page_section", "bucket"),
    *("advertiser_id", "campaign_id", "product_group_id", "product_id", "dpa_type", "slot"),
)
_SHADOW = {
    **dict.fromkeys(("bidder", "request_id", "bucket", "advertiser_id", "product_id", "dpa_type"), pl.String),
    **dict.fromkeys(("time", "slot", "price_micros"), pl.Int64),
    **dict.fromkeys(("true_ctr", "true_cvr"), pl.Float64),
}
_GROUP = {"advertiser_id": pl.String, "product_group_id": pl.String, "group_bid_micros": pl.Int64}
_DAY = pl.col("time").cast(pl.Datetime("us")).dt.date().alias("day")


class Showing(NamedTuple):
    """Columns."""

    tickets: Sequence[Ticket]
    fillers: Sequence[bool]
    true_ctr: Floats
    true_cvr: Floats
    converted_at: Integers
    """0 for never."""


@dataclass
class Notebook:
    numbers: Mapping[tuple[str, str], int]
    """Each product's row in the world, by its advertiser's id and its own."""
    showings: list[Showing] = field(default_factory=list)
    charges: dict[str, int] = field(default_factory=dict)
    """What each click was billed, by its id. Its impression may be in an earlier notebook."""
    _shadows: list[tuple[object, ...]] = field(default_factory=list)

    def shadow(
        self,
        request: AdRequest,
        bucket: Bucket,
        won: Mapping[str, list[Ad]],
        ctr: Floats,
        cvr: Floats,
    ) -> None:
        """What each bidder wins. The rates are of the world's products."""
        for bidder, ads in won.items():
            for ad in ads:
                for slot, product in enumerate(ad.products, 1):
                    row = self.numbers[key := (ad.advertiser_id, product.product_id)]
                    names = bidder, request.id, bucket.name or None, *key, product.logged["dpa_type"]
                    self._shadows.append(
                        (*names, request.time, slot, product.bid_micros, ctr[row] * in_slot(slot), cvr[row])
                    )

    def shadows(self) -> pl.DataFrame:
        return pl.DataFrame(self._shadows, _SHADOW, orient="row").with_columns(_DAY)

    def impressions(self, delivery: Delivery) -> pl.DataFrame:
        """With the terms of the delivery that served them."""
        tickets = [ticket for showing in self.showings for ticket in showing.tickets]
        snapshots = [engine.champions.conversion for engine in delivery.engines.values()]
        columns = dict.fromkeys(
            [*_LOGGED, *(name for each in snapshots if each for name in each.columns)], pl.String
        )
        logged = pl.DataFrame([ticket.logged for ticket in tickets], columns)

        def column(name: str, dtype: type[pl.DataType]) -> pl.Series:
            parts = [getattr(showing, name) for showing in self.showings]
            return pl.Series(name, np.concatenate(parts) if parts else [], dtype)

        shown = logged.with_columns(
            column("true_ctr", pl.Float64),
            column("true_cvr", pl.Float64),
            column("converted_at", pl.Int64).replace(0, None),
            filler=column("fillers", pl.Boolean),
            event_id=pl.Series([ticket.id for ticket in tickets], dtype=pl.String),
            time=pl.Series([ticket.time for ticket in tickets], dtype=pl.Int64),
            price_micros=pl.Series([ticket.bid_micros for ticket in tickets], dtype=pl.Int64),
            pctr=pl.Series([ticket.pctr for ticket in tickets], dtype=pl.Float64),
        )
        priced = pl.concat(
            _with_terms(shown.filter(pl.col("bucket").fill_null("") == bucket.name), engine)
            for bucket, engine in delivery.engines.items()
        )
        unwanted = columns.keys() - _LOGGED
        return (
            priced.drop(unwanted).with_columns(_DAY, pl.col("slot").cast(pl.Int64)).sort("time", "event_id")
        )


def _with_terms(shown: pl.DataFrame, engine: Engine) -> pl.DataFrame:
    """pCONV and the target are those that Conversion-Prospecting went by, or would have."""
    snapshot = engine.champions.conversion
    published = advertisers_targets(snapshot.products) if snapshot else {}
    targets = [
        (owner, name, micros(campaign.target_cpa) if campaign.target_cpa else published.get(owner, [None])[0])
        for owner, name, campaign in engine.campaigns
    ]
    schema = {"advertiser_id": pl.String, "campaign_id": pl.String, "target_cpa_micros": pl.Int64}
    groups = [
        (each.advertiser_id, each.product_group_id, each.bid_micros) for each in engine.inventory.groups
    ]
    pconv = None
    if snapshot and shown.height:
        pconv = pl.Series(
            snapshot.score(shown.with_columns(slot=pl.lit(REFERENCE_SLOT)).select(snapshot.columns))
        )
    return (
        shown.with_columns(pconv=pl.lit(pconv, pl.Float64))
        .join(pl.DataFrame(targets, schema, orient="row"), ["advertiser_id", "campaign_id"])
        .join(pl.DataFrame(groups, _GROUP, orient="row"), ["advertiser_id", "product_group_id"])
    )
