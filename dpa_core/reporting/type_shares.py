"""Each DPA type's share of the traffic."""

from dataclasses import dataclass

import polars as pl

from dpa_core.campaigns.advertisers import DPA_TYPES


@dataclass(frozen=True)
class TypeShare:
    dpa_type: str | None
    impressions: int
    clicks: int
    conversions: int
    spend_micros: int
    share: float | None
    """Of impressions."""
    prospecting_share: float | None
    """Of the prospecting types' impressions, if it is one of them."""


def type_shares(types: pl.DataFrame) -> tuple[TypeShare, ...]:
    """From rows of `Tallies.types`. The largest first."""
    counts = ["impressions", "clicks", "conversions", "spend_micros"]
    shown = pl.col("impressions")
    prospected = pl.when(pl.col("dpa_type").is_in(DPA_TYPES["prospecting"])).then(shown)
    totals = types.group_by("dpa_type").agg(pl.col(counts).sum()).sort(*counts, "dpa_type", descending=True)
    totals = totals.with_columns(
        pl.col("dpa_type").replace("", None),
        share=(shown / shown.sum()).fill_nan(None),
        prospecting_share=(prospected / prospected.sum()).fill_nan(None),
    )
    return tuple(TypeShare(*row) for row in totals.iter_rows())
