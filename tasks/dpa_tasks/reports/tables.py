"""A report's tables as CSV for a spreadsheet: one flat row for each thing, and money in the currency."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from operator import attrgetter
from typing import Any, get_origin

import polars as pl

from dpa_core.feeds.export import without_formulas
from dpa_core.reporting.experiment import Bucket, Comparison, DayLifts, SiteLifts
from dpa_core.reporting.happiness import Happiness, Member
from dpa_core.reporting.report import AdvertiserPerformance, DayPerformance, Report, SitePerformance
from dpa_core.reporting.targets import Target
from dpa_core.reporting.type_shares import TypeShare

_UNSPOKEN = ("day", "performance", "value")
"""Fields that add nothing to a column's name."""
_PAIR = ("test", "control")
_DIGITS = 7
"""Of a ratio. Counts and totals are exact."""


def csv_files(report: Report) -> dict[str, str]:
    """Every file and column is there, whatever the report holds. An undefined figure is an empty cell."""
    buckets = report.experiment.buckets if report.experiment else ()
    pairs = report.experiment.comparisons if report.experiment else ()
    kinds = {"conversion": report.conversion_happiness, "trending": report.trending_happiness}
    return {
        "lifts.csv": _csv(Comparison, zip(pairs)),
        "daily_lifts.csv": _csv(DayLifts, ((p.test, p.control, day) for p in pairs for day in p.days), _PAIR),
        "site_lifts.csv": _csv(
            SiteLifts, ((p.test, p.control, site) for p in pairs for site in p.sites), _PAIR
        ),
        "buckets.csv": _csv(Bucket, zip(buckets)),
        "happiness.csv": _csv(Happiness, kinds.items(), ["kind"]),
        "happiness_advertisers.csv": _csv(
            Member, ((kind, member) for kind, own in kinds.items() for member in own.advertisers), ["kind"]
        ),
        "targets.csv": _csv(Target, zip(report.targets)),
        "advertisers.csv": _csv(AdvertiserPerformance, zip(report.advertisers)),
        "sites.csv": _csv(SitePerformance, zip(report.sites)),
        "days.csv": _csv(DayPerformance, zip(report.days)),
        "types.csv": _csv(
            TypeShare, ((each.day.date, kind) for each in report.days for kind in each.types), ["date"]
        ),
    }


def _csv(kind: type, rows: Iterable[tuple[Any, ...]], keys: Sequence[str] = ()) -> str:
    """Each row holds its `keys`, and then a dataclass of that `kind`."""
    rows = list(rows)
    columns = {key: [row[place] for row in rows] for place, key in enumerate(keys)}
    for path in _paths(kind):
        name = "_".join(part for part in path if part not in _UNSPOKEN).replace("lifts_", "lift_")
        cells = [attrgetter(".".join(path))(row[-1]) for row in rows]
        cells = [float(f"{cell:.{_DIGITS}g}") if isinstance(cell, float) else cell for cell in cells]
        if "_micros" in name:
            cells = [None if cell is None else round(cell / 1_000_000, 9) for cell in cells]
        columns[name.replace("_micros", "")] = cells
    return without_formulas(pl.DataFrame(columns, strict=False)).write_csv(float_scientific=False)


def _paths(kind: Any) -> Iterator[tuple[str, ...]]:
    """To each single value in a dataclass."""
    for field in fields(kind):
        if is_dataclass(field.type):
            yield from ((field.name, *path) for path in _paths(field.type))
        elif get_origin(field.type) is not tuple and field.name != "reason":
            yield (field.name,)
