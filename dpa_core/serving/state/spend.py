"""What each campaign has been billed, and what its recent impressions are still expected to cost.

Everything is counted for `EVERYONE` and, in an experiment, for its bucket as well. A bucket may spend its
share of the pool: the budget, less what was billed outside the present split into buckets.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.clock import DAY, MINUTE
from dpa_core.serving.buckets import EVERYONE, Bucket
from dpa_core.serving.experiment_settings import MILLION
from dpa_core.serving.state.interface import Account, CampaignKey, State, Transaction

IN_FLIGHT_MINUTES = 5
"""How long an impression is expected to draw its click."""

ALL_DAYS = -1
COUNTS = ("impressions", "clicks", "billed_micros", "waived_micros", "exchange_micros")


@dataclass(frozen=True)
class Budget:
    daily_micros: int | None
    total_micros: int | None


@dataclass(frozen=True)
class Spend:
    today_micros: int
    total_micros: int
    in_flight_micros: int
    exchange_today_micros: int


SPEND = np.dtype([(field.name, np.int64) for field in fields(Spend)])
Spends = NDArray[Any]
"""A `SPEND` for each campaign."""


def count(transaction: Transaction, campaign: CampaignKey, bucket: Bucket, now: int, **amounts: int) -> None:
    """Adds to some of the campaign's `COUNTS`."""
    transaction.count((now // DAY, ALL_DAYS), _accounts(campaign, bucket), amounts)


def reserve(
    transaction: Transaction, campaign: CampaignKey, bucket: Bucket, shown_at: int, micros: int
) -> None:
    """A negative amount releases."""
    transaction.reserve(shown_at // MINUTE, _accounts(campaign, bucket), micros)


def minutes_in_flight(now: int) -> range:
    """Those whose reserves hold. The next may have just begun."""
    return range(now // MINUTE - IN_FLIGHT_MINUTES, now // MINUTE + 2)


def bill(
    transaction: Transaction,
    campaign: CampaignKey,
    bucket: Bucket,
    budget: Budget,
    price_micros: int,
    now: int,
) -> int:
    """Charges a click its price, or as much of it as the budget and the bucket's part of it have left.

    The rest is waived.
    """
    limits = ((budget.daily_micros, now // DAY), (budget.total_micros, ALL_DAYS))
    left = {day: _left(transaction, campaign, bucket, limit, day) for limit, day in limits if limit}
    if charge := max(min([price_micros, *left.values()]), 0):
        # Whichever bucket others bill, what is left here falls by no more than they bill, and never rises.
        for day, micros in left.items():
            transaction.allow_others(day, (*campaign, *EVERYONE.account), micros - charge)
    count(
        transaction,
        campaign,
        bucket,
        now,
        clicks=1,
        billed_micros=charge,
        waived_micros=price_micros - charge,
    )
    return charge


def daily_spend(state: State, by_bucket: bool = False) -> pl.DataFrame:
    """A row for each UTC day and campaign, or for each of its buckets and what was in no experiment."""
    campaign, labels = ["day", "advertiser_id", "campaign_id"], ["experiment_id", "bucket"]
    schema = (
        {"day": pl.Int32}
        | dict.fromkeys([*campaign[1:], *labels], pl.String)
        | dict.fromkeys(COUNTS, pl.Int64)
    )
    rows = sorted((*row[:4], *row[5:]) for row in state.spend_rows() if row[0] != ALL_DAYS)  # with no split
    table = pl.DataFrame(rows, schema, orient="row").with_columns(pl.col("day").cast(pl.Date))
    if not by_bucket:
        return table.filter(experiment_id="").drop(labels)
    inside = table.filter(pl.col("experiment_id") != "")
    taken_out = inside.with_columns(-pl.col(COUNTS), experiment_id=pl.lit(""), bucket=pl.lit(""))
    parts = pl.concat([table, taken_out]).group_by(*campaign, *labels).sum()
    used = parts.filter(pl.any_horizontal(pl.col(COUNTS) != 0))
    return used.sort(*campaign, *labels).with_columns(pl.col(labels).replace("", None))


def _accounts(campaign: CampaignKey, bucket: Bucket) -> list[Account]:
    return [(*campaign, *each.account) for each in {EVERYONE, bucket}]


def _left(transaction: Transaction, campaign: CampaignKey, bucket: Bucket, limit: int, day: int) -> int:
    left = limit - transaction.billed(day, (*campaign, *EVERYONE.account))[0]
    if bucket == EVERYONE:
        return left
    inside, own = transaction.billed(day, (*campaign, *bucket.account))
    return min(left, (left + inside) * bucket.millionths // MILLION - own)
