"""A report on a period: its figures, and all that qualifies them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import polars as pl

from dpa_core.campaigns.book import Book
from dpa_core.clock import iso
from dpa_core.reporting.days import Calendar, Day
from dpa_core.reporting.design import Design, Question, find_design
from dpa_core.reporting.experiment import Experiment, busiest_first
from dpa_core.reporting.figures import Figure
from dpa_core.reporting.flags import Flag, gaps_in_the_log, held_windows
from dpa_core.reporting.happiness import Happiness, bucket_happiness, conversion_happiness
from dpa_core.reporting.performance import Performance
from dpa_core.reporting.reading import Reading
from dpa_core.reporting.settings import ReportSettings
from dpa_core.reporting.tallies import Sums, Tallies
from dpa_core.reporting.targets import Target, list_targets
from dpa_core.reporting.type_shares import TypeShare, type_shares
from dpa_core.store.events import Selection
from dpa_core.workspace import Workspace

MOST_SITES = 2000
OTHER_SITES = "(other sites)"


@dataclass(frozen=True)
class HappyShares:
    conversion: float | None
    trending: float | None


@dataclass(frozen=True)
class DayPerformance:
    day: Day
    performance: Performance
    types: tuple[TypeShare, ...]


@dataclass(frozen=True)
class SitePerformance:
    site: str | None
    performance: Performance


@dataclass(frozen=True)
class AdvertiserPerformance:
    advertiser_id: str | None
    performance: Performance


@dataclass(frozen=True)
class Report:
    """All but `experiment` and `trending_happiness` covers every event of the period, in a bucket or not."""

    happiness: HappyShares
    start: str | None
    end: str | None
    """The period asked for, [start, end). None is open."""
    currency: str
    flags: tuple[Flag, ...]
    """Warnings first."""
    performance: Performance
    experiment: Experiment | None
    conversion_happiness: Happiness
    trending_happiness: Happiness
    types: tuple[TypeShare, ...]
    days: tuple[DayPerformance, ...]
    sites: tuple[SitePerformance, ...]
    advertisers: tuple[AdvertiserPerformance, ...]
    targets: tuple[Target, ...]


def build_report(
    workspace: Workspace,
    start: int | None = None,
    end: int | None = None,
    *,
    experiment: str | None = None,
    control: str | None = None,
    test: str | None = None,
    shares: Mapping[str, float] | None = None,
) -> Report:
    """On the ads shown and clicked in [start, end), with those clicks' conversions whenever they came.

    Each other bucket is compared with the control, unless `test` names one.
    """
    settings, store = workspace.settings, workspace.events
    reading = Reading(store, Selection(store.newest_batch(), start, end))
    tallies = _with_small_sites_pooled(Tallies.of(reading.events()))
    calendar = Calendar.of(reading)
    design = find_design(tallies, settings.experiment, Question(experiment, control, test, shares or None))

    target_settings = settings.models.conversion.target_cpa
    given = {name: own.target_cpa for name, own in settings.advertisers.items() if own.target_cpa}
    conversion = conversion_happiness(tallies, settings.reports, target_settings.multiplier)
    trending = _trending_happiness(design, settings.reports)
    flags = [*(design.flags if design else ()), *gaps_in_the_log(reading, tallies)]
    flags += held_windows(workspace, reading.selection)
    sites = Sums.by(tallies.sites, "site")
    return Report(
        HappyShares(conversion.share.value, trending.share.value),
        None if start is None else iso(start),
        None if end is None else iso(end),
        settings.currency,
        tuple(sorted(flags, key=lambda flag: not flag.warning)),
        Performance.of(Sums.of(tallies.days)),
        Experiment.of(design, calendar.during(design.tallies, tallies), settings.reports) if design else None,
        conversion,
        trending,
        type_shares(tallies.types),
        tuple(_days(tallies, calendar)),
        tuple(
            SitePerformance(site or None, Performance.of(sites[site]))
            for site in busiest_first(tallies.sites)
        ),
        _advertisers(tallies),
        list_targets(tallies, Book.read(workspace.editions).advertisers, given, target_settings),
    )


def _with_small_sites_pooled(tallies: Tallies) -> Tallies:
    kept = pl.col("site").is_in(busiest_first(tallies.sites)[:MOST_SITES])
    site = pl.when(kept).then("site").otherwise(pl.lit(OTHER_SITES))
    return replace(tallies, sites=tallies.sites.with_columns(site=site))


def _trending_happiness(design: Design | None, settings: ReportSettings) -> Happiness:
    if design is None:
        return Happiness(Figure(reason="no event has a bucket"))
    if pair := design.trending_pair():
        return bucket_happiness(design.tallies, settings, *pair)
    if not design.pairs:
        return Happiness(Figure(reason="no bucket is compared with a control"))
    return Happiness(Figure(reason="no one pair of buckets differs in Trending-Prospecting; give --test"))


def _days(tallies: Tallies, calendar: Calendar) -> Iterator[DayPerformance]:
    for date, sums in Sums.by(tallies.days, "day").items():
        types = type_shares(tallies.types.filter(day=date))
        yield DayPerformance(calendar.day(date), Performance.of(sums), types)


def _advertisers(tallies: Tallies) -> tuple[AdvertiserPerformance, ...]:
    found = [
        AdvertiserPerformance(name or None, Performance.of(sums))
        for name, sums in Sums.by(tallies.advertisers, "advertiser_id").items()
    ]
    found.sort(
        key=lambda each: (each.performance.spend_micros or 0, each.performance.impressions), reverse=True
    )
    return tuple(found)
