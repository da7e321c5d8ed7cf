"""An experiment's buckets, and how each compares with the control."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from dpa_core.reporting.days import Calendar, Day
from dpa_core.reporting.design import Design
from dpa_core.reporting.happiness import Happiness, bucket_happiness
from dpa_core.reporting.performance import Lifts, Performance
from dpa_core.reporting.settings import ReportSettings
from dpa_core.reporting.tallies import Sums
from dpa_core.reporting.type_shares import TypeShare, type_shares


@dataclass(frozen=True)
class Bucket:
    name: str
    share: float | None
    users: int | None
    """In requests. None where those name no user."""
    performance: Performance
    types: tuple[TypeShare, ...]


@dataclass(frozen=True)
class DayLifts:
    day: Day
    lifts: Lifts


@dataclass(frozen=True)
class SiteLifts:
    site: str | None
    test: Performance
    control: Performance
    lifts: Lifts


@dataclass(frozen=True)
class Comparison:
    test: str
    control: str
    lifts: Lifts
    happiness: Happiness
    """By the test bucket's CPA over the control's."""
    days: tuple[DayLifts, ...]
    sites: tuple[SiteLifts, ...]
    """The busiest first."""


@dataclass(frozen=True)
class Experiment:
    id: str | None
    control: str | None
    shares_from: str | None
    """given, dpa.toml, users in requests, requests, or assumed equal."""
    split_p_value: float | None
    """Of the test that users in requests follow the shares."""
    buckets: tuple[Bucket, ...]
    """The control first."""
    comparisons: tuple[Comparison, ...]

    @classmethod
    def of(cls, design: Design, calendar: Calendar, settings: ReportSettings) -> Self:
        return cls(
            design.id,
            design.control,
            design.sizes.source,
            design.sizes.split_p_value,
            tuple(_bucket(design, name) for name in design.buckets),
            tuple(_compare(design, *pair, calendar, settings) for pair in design.pairs),
        )


def busiest_first(sites: pl.DataFrame) -> list[str]:
    counts = ["impressions", "clicks", "requests"]
    totals = sites.group_by("site").agg(pl.col(counts).sum())
    return totals.sort(*counts, "site", descending=[True, True, True, False])["site"].to_list()


def _bucket(design: Design, name: str) -> Bucket:
    own = design.tallies.where(pl.col("bucket") == name)
    users = int(own.users_of(name, asked=True).sum()) or None
    performance = Performance.of(Sums.of(own.days))
    return Bucket(name, design.sizes.shares.get(name), users, performance, type_shares(own.types))


def _compare(
    design: Design, test: str, control: str, calendar: Calendar, settings: ReportSettings
) -> Comparison:
    known = design.sizes.by_group
    sizes = (known[test], known[control]) if known else None
    both = design.tallies.where(pl.col("bucket").is_in([test, control]))

    def sides(table: pl.DataFrame, key: str, names: list[str]) -> list[tuple[str, Sums, Sums]]:
        tested, base = (Sums.by(table.filter(bucket=bucket), key) for bucket in (test, control))
        return [(name, tested.get(name) or Sums.zero(), base.get(name) or Sums.zero()) for name in names]

    days = sides(both.days, "day", sorted(both.days["day"].unique()))
    sites = sides(both.sites, "site", busiest_first(both.sites))
    return Comparison(
        test,
        control,
        Lifts.of(Sums.of(both.days.filter(bucket=test)), Sums.of(both.days.filter(bucket=control)), sizes),
        bucket_happiness(both, settings, test, control),
        tuple(DayLifts(calendar.day(date), Lifts.of(tested, base, sizes)) for date, tested, base in days),
        tuple(
            SiteLifts(
                site or None, Performance.of(tested), Performance.of(base), Lifts.of(tested, base, sizes)
            )
            for site, tested, base in sites
        ),
    )
