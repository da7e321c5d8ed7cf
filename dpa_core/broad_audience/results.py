"""What each campaign's clicks of each DPA type have cost and brought."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dpa_core.clock import DAY
from dpa_core.models.attribution import Attribution
from dpa_core.models.lags import Shares, rows_of
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.links import scan_clicks

CAMPAIGN = ["advertiser_id", "campaign_id"]
KEY = [*CAMPAIGN, "dpa_type"]

RESULTS = pl.Schema(
    dict.fromkeys(KEY, pl.String)
    | dict.fromkeys(["clicks", "conversions", "spend_micros", "last_day_micros"], pl.Int64)
    | dict.fromkeys(["ripe_clicks", "ripe_micros", "owed", "predicted"], pl.Float64)
)
"""A click and its cost are ripe by the share of conversions that have come by its age. `owed` is how many
conversions the ripe cost should have bought, at the target of its time, and `predicted` how many its bids
counted on before their modifier."""

TERMS = pl.Schema(
    dict.fromkeys(KEY, pl.String) | {"time": pl.Int64, "target_cpa_micros": pl.Int64, "modifier": pl.Float64}
)
"""What was in force from a `time` on."""


@dataclass(frozen=True)
class Ripeness:
    width: int
    advertisers: pl.Series
    arrived: Shares
    """By advertiser and lag, as `Lags.arrived_by` gives it."""

    def of(self, clicks: pl.DataFrame, end: int) -> pl.Series:
        ages = (end - 1) // self.width - clicks["timestamp"].to_numpy() // self.width
        rows = rows_of(clicks["advertiser_id"], self.advertisers)
        return pl.Series(self.arrived[rows, np.minimum(ages, self.arrived.shape[1] - 1)])


def measure(store: EventStore, start: int, end: int, ripeness: Ripeness, terms: pl.DataFrame) -> pl.DataFrame:
    """The `RESULTS` of the clicks in [start, end), which were bought on these `TERMS`."""
    batch, terms = store.newest_batch(), terms.sort("time", maintain_order=True)
    parts = [
        _tally(clicks, ripeness.of(clicks, end), terms, end)
        for clicks in scan_clicks(store, KEY, Selection(batch, start, end))
    ]
    conversions = Attribution(store, batch).conversions(KEY, start, end)
    conversions = conversions.filter(pl.col("_clicked_at") >= start)
    parts += [RESULTS.to_frame(), conversions.group_by(KEY).agg(conversions=pl.len())]
    totals = pl.concat(parts, how="diagonal_relaxed").group_by(KEY).sum()
    return totals.select(RESULTS.names()).cast(RESULTS).sort(KEY)


def _tally(clicks: pl.DataFrame, ripe: pl.Series, terms: pl.DataFrame, end: int) -> pl.DataFrame:
    priced = clicks.with_columns(_ripe=ripe).join_asof(
        terms, left_on="timestamp", right_on="time", by=KEY, check_sortedness=False
    )
    cost, counts = pl.col("cost_micros"), ~pl.col("_repeat")
    owed = pl.col("_ripe") * cost / pl.col("target_cpa_micros")
    return priced.group_by(KEY).agg(
        clicks=counts.sum(),
        spend_micros=cost.sum(),
        last_day_micros=cost.filter(pl.col("timestamp") >= end - DAY).sum(),
        ripe_clicks=(pl.col("_ripe") * counts).sum(),
        ripe_micros=(pl.col("_ripe") * cost).sum(),
        owed=owed.sum(),
        predicted=(owed / pl.col("modifier")).sum(),
    )
