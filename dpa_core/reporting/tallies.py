"""Events summed in one pass. Memory follows users, advertisers, sites and days, never events.

A name that an event lacks is the empty text here, which no stored cell is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.clock import DAY
from dpa_core.hashing import stable_hash
from dpa_core.reporting.figures import GROUPS

BUCKET = ("experiment_id", "bucket")
NAMES = (*BUCKET, "site", "advertiser_id", "campaign_id", "dpa_type")

_SEED = 0x7265706F7274  # its own, so that a user's group says nothing of their bucket
_FOLD_AFTER = 500_000

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Sums:
    """Each by group of users."""

    requests: Counts
    impressions: Counts
    clicks: Counts
    conversions: Counts
    spend_micros: Counts
    unpriced: Counts
    """Clicks with no cost."""
    unrequested: Counts
    """Impressions and clicks of days on which no request is logged."""
    anonymous: Counts
    """Impressions and clicks with no user."""
    anonymous_requests: Counts

    @property
    def cost_unknown(self) -> bool:
        """There are clicks, and none has a cost. That is no spend of zero."""
        return bool(
            self.clicks.any() and (self.unpriced == self.clicks).all() and not self.spend_micros.any()
        )

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        return cls.by(rows.with_columns(all=pl.lit("")), "all").get("") or cls.zero()

    @classmethod
    def by(cls, rows: pl.DataFrame, key: str) -> dict[str, Self]:
        """For each value of a column of text, in order."""
        names = rows[key].unique().sort()
        sums = np.zeros((len(names), GROUPS, len(MEASURES)), np.int64)
        places = (rows[key].rank("dense").to_numpy() - 1, rows["group"].to_numpy())
        np.add.at(sums, places, rows.select(MEASURES).to_numpy())
        return {name: cls(*own.T) for name, own in zip(names, sums, strict=True)}

    @classmethod
    def zero(cls) -> Self:
        return cls(*np.zeros((len(MEASURES), GROUPS), np.int64))


MEASURES = tuple(Sums.__annotations__)
_TYPES = {
    **dict.fromkeys((*NAMES, "day"), pl.String()),
    **dict.fromkeys((*MEASURES, "group", "first", "last"), pl.Int64()),
    "user": pl.UInt64(),
    "asked": pl.Boolean(),
}


@dataclass(frozen=True)
class Tallies:
    """Every table is by `experiment_id` and `bucket`."""

    days: pl.DataFrame
    """`MEASURES` by `day` and `group`."""
    sites: pl.DataFrame
    """`MEASURES` by `site` and `group`."""
    advertisers: pl.DataFrame
    """`MEASURES` by `advertiser_id`, `campaign_id`, `dpa_type` and `group`."""
    types: pl.DataFrame
    """`MEASURES` by `day` and `dpa_type`."""
    spans: pl.DataFrame
    """When the `first` and the `last` ad was asked for or shown."""
    users: pl.DataFrame
    """Each bucket's distinct `user` and their `group`: those who `asked` for ads, and those who saw one."""

    @classmethod
    def of(cls, events: Iterable[pl.DataFrame]) -> Self:
        """Takes frames with `NAMES`, `user_id`, `request_id`, some of `MEASURES` and two times.

        `_counted_at` decides the day, and `_seen_at` is when the ad was shown.
        """
        sums = [pl.col(name).sum() for name in MEASURES]
        days, sites = _Tally(["day", "group"], sums), _Tally(["site", "group"], sums)
        advertisers = _Tally(["advertiser_id", "campaign_id", "dpa_type", "group"], sums)
        types, users = _Tally(["day", "dpa_type"], sums), _Tally(["asked", "user", "group"], [])
        spans = _Tally([], [pl.col("first").min(), pl.col("last").max()])
        for chunk in map(_keyed, filter(len, events)):
            days.add(chunk)
            sites.add(chunk)
            if "requests" not in chunk:
                advertisers.add(chunk)
                types.add(chunk)
            if "conversions" not in chunk:
                spans.add(chunk.select(*BUCKET, first="_seen_at", last="_seen_at"))
                known = chunk.filter(pl.col("user_id").is_not_null(), pl.col("bucket") != "")
                users.add(known.with_columns(asked="requests" in chunk))
        return cls(*(tally.total() for tally in (days, sites, advertisers, types, spans, users)))

    def where(self, condition: pl.Expr) -> Self:
        """Takes a condition on `experiment_id` and `bucket`."""
        return type(self)(*(table.filter(condition) for table in vars(self).values()))

    def under(self, experiment_id: str) -> Self:
        """With every event in that experiment."""
        return type(self)(
            *(each.with_columns(experiment_id=pl.lit(experiment_id)) for each in vars(self).values())
        )

    def users_of(self, bucket: str, asked: bool) -> Counts:
        """By group."""
        users = self.users.filter(bucket=bucket, asked=asked).unique("user")
        return np.bincount(users["group"].to_numpy(), minlength=GROUPS)


def day_of(time: str) -> pl.Expr:
    return (pl.col(time) // DAY).cast(pl.Date)


def hash_users(users: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each one's `user` and `group`."""
    hashes = pl.Series("user", stable_hash(users, _SEED))
    return hashes, (hashes % GROUPS).cast(pl.Int64).alias("group")


def _keyed(events: pl.DataFrame) -> pl.DataFrame:
    """With no user, a request is the unit or else a moment, which an ad shares with its click and sale."""
    unit = events.select(pl.coalesce("user_id", "request_id", pl.col("_seen_at").cast(pl.String)))
    days = events.select(day_of("_counted_at")).to_series()
    distinct = days.unique()
    return events.with_columns(
        pl.col(NAMES).fill_null(""),
        *hash_users(unit.to_series()),
        day=days.replace_strict(distinct, distinct.cast(pl.String), return_dtype=pl.String),
    )


class _Tally:
    def __init__(self, keys: Sequence[str], totals: Sequence[pl.Expr]) -> None:
        self._keys = [*BUCKET, *keys]
        self._totals = {total.meta.output_name(): total for total in totals}
        self._parts = [pl.DataFrame(schema={name: _TYPES[name] for name in (*self._keys, *self._totals)})]

    def add(self, events: pl.DataFrame) -> None:
        totals = [total.cast(pl.Int64) for name, total in self._totals.items() if name in events]
        self._parts.append(events.group_by(self._keys).agg(totals))
        if sum(map(len, self._parts)) > 2 * len(self._parts[0]) + _FOLD_AFTER:
            self._parts = [self.total()]

    def total(self) -> pl.DataFrame:
        return pl.concat(self._parts, how="diagonal").group_by(self._keys).agg(self._totals.values())
