"""What each campaign has been billed, and what its recent impressions are still expected to cost.

Everything is counted for `EVERYONE` and, in an experiment, for its bucket as well. A bucket may spend its
share of the pool: the budget, less what was billed outside the present split into buckets.
"""

import sqlite3
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.clock import DAY, MINUTE
from dpa_core.serving.buckets import EVERYONE, Bucket
from dpa_core.serving.experiment_settings import MILLION

CampaignKey = tuple[str, str]
"""An advertiser's id, and the campaign's."""

IN_FLIGHT_MINUTES = 5
"""How long an impression is expected to draw its click."""

ALL_DAYS = -1
_COUNTS = ("impressions", "clicks", "billed_micros", "waived_micros", "exchange_micros")
_ACCOUNT = "advertiser_id, campaign_id, experiment_id, split, bucket"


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


def count(
    connection: sqlite3.Connection, campaign: CampaignKey, bucket: Bucket, now: int, **amounts: int
) -> None:
    """Adds to some of the campaign's `_COUNTS`."""
    sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in amounts)
    connection.executemany(
        f"INSERT INTO spend (day, {_ACCOUNT}, {', '.join(amounts)}) "
        f"VALUES (?, ?, ?, ?, ?, ?{', ?' * len(amounts)}) ON CONFLICT DO UPDATE SET {sums}",
        [
            (day, *account, *amounts.values())
            for day in (now // DAY, ALL_DAYS)
            for account in _accounts(campaign, bucket)
        ],
    )
    _note_change(connection, campaign)


def reserve(
    connection: sqlite3.Connection, campaign: CampaignKey, bucket: Bucket, shown_at: int, micros: int
) -> None:
    """A negative amount releases."""
    connection.executemany(
        f"INSERT INTO in_flight (minute, {_ACCOUNT}, micros) VALUES (?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET micros = micros + excluded.micros",
        [(shown_at // MINUTE, *account, micros) for account in _accounts(campaign, bucket)],
    )
    _note_change(connection, campaign)


def bill(
    connection: sqlite3.Connection,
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
    left = [_left(connection, campaign, bucket, limit, day) for limit, day in limits if limit]
    charge = max(min([price_micros, *left]), 0)
    count(
        connection, campaign, bucket, now, clicks=1, billed_micros=charge, waived_micros=price_micros - charge
    )
    return charge


def daily_spend(connection: sqlite3.Connection, by_bucket: bool = False) -> pl.DataFrame:
    """A row for each UTC day and campaign, or for each of its buckets and what was in no experiment."""
    campaign, labels = ["day", "advertiser_id", "campaign_id"], ["experiment_id", "bucket"]
    schema = (
        {"day": pl.Int32}
        | dict.fromkeys([*campaign[1:], *labels], pl.String)
        | dict.fromkeys(_COUNTS, pl.Int64)
    )
    rows = connection.execute(f"SELECT {', '.join(schema)} FROM spend WHERE day >= 0").fetchall()
    table = pl.DataFrame(rows, schema, orient="row").with_columns(pl.col("day").cast(pl.Date))
    if not by_bucket:
        return table.filter(experiment_id="").drop(labels)
    inside = table.filter(pl.col("experiment_id") != "")
    taken_out = inside.with_columns(-pl.col(_COUNTS), experiment_id=pl.lit(""), bucket=pl.lit(""))
    parts = pl.concat([table, taken_out]).group_by(*campaign, *labels).sum()
    used = parts.filter(pl.any_horizontal(pl.col(_COUNTS) != 0))
    return used.sort(*campaign, *labels).with_columns(pl.col(labels).replace("", None))


def drop_landed(connection: sqlite3.Connection, now: int) -> None:
    connection.execute("DELETE FROM in_flight WHERE minute < ?", [now // MINUTE - IN_FLIGHT_MINUTES])


def _note_change(connection: sqlite3.Connection, campaign: CampaignKey) -> None:
    """The campaign's one row takes the next number, so that readers can pass over the other campaigns."""
    connection.execute("REPLACE INTO spend_changes (advertiser_id, campaign_id) VALUES (?, ?)", campaign)


def _accounts(campaign: CampaignKey, bucket: Bucket) -> list[tuple[str | int, ...]]:
    return [(*campaign, *each.account) for each in {EVERYONE, bucket}]


def _left(connection: sqlite3.Connection, campaign: CampaignKey, bucket: Bucket, limit: int, day: int) -> int:
    def billed(like: Bucket) -> dict[str, int]:
        query = """SELECT bucket, billed_micros FROM spend
            WHERE day = ? AND experiment_id = ? AND split = ? AND advertiser_id = ? AND campaign_id = ?"""
        return dict(connection.execute(query, (day, like.experiment_id, like.split, *campaign)).fetchall())

    left, by_bucket = limit - sum(billed(EVERYONE).values()), billed(bucket)
    pool = left + sum(by_bucket.values())
    return min(left, pool * bucket.millionths // MILLION - by_bucket.get(bucket.name, 0))
