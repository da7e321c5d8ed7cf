"""Happiness: the share of spend that comes from advertisers whose CPA is close enough to a reference CPA."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.reporting.figures import GROUPS, MIN_GROUPS, SIGNIFICANCE, TOO_FEW, Figure
from dpa_core.reporting.settings import ReportSettings
from dpa_core.reporting.tallies import Sums, Tallies

_RESAMPLES = 1000


@dataclass(frozen=True)
class Member:
    """An advertiser with enough conversions to count."""

    advertiser_id: str
    spend_micros: int
    conversions: int
    reference_spend_micros: int
    reference_conversions: int
    cpa_ratio: float | None
    """Its CPA over the reference CPA. None where that is zero."""
    happy: bool


@dataclass(frozen=True)
class Happiness:
    share: Figure
    measured: str | None = None
    """The DPA type or the bucket whose CPA is judged, and whose spend is the weight."""
    reference: str | None = None
    limit: float | None = None
    """The highest ratio of the two CPAs that is happy."""
    coverage: float | None = None
    """The share of the measured spend that comes from the advertisers that count."""
    advertisers: tuple[Member, ...] = ()
    """By spend, the largest first."""


def conversion_happiness(tallies: Tallies, settings: ReportSettings, multiplier: float) -> Happiness:
    limit = Fraction(str(multiplier)) * (1 + Fraction(str(settings.conversion_margin)))
    return _happiness(tallies, "dpa_type", ("conversion", "retargeting"), limit, settings.min_conversions)


def bucket_happiness(tallies: Tallies, settings: ReportSettings, test: str, control: str) -> Happiness:
    limit = 1 + Fraction(str(settings.trending_margin))
    return _happiness(tallies, "bucket", (test, control), limit, settings.min_conversions)


def _happiness(
    tallies: Tallies, column: str, sides: tuple[str, str], limit: Fraction, least: int
) -> Happiness:
    rows = tallies.advertisers.filter(pl.col("advertiser_id") != "")
    measured, reference = (Sums.by(rows.filter(pl.col(column) == side), "advertiser_id") for side in sides)
    both = {name: (own, reference[name]) for name, own in measured.items() if name in reference}
    priced = {name: pair for name, pair in both.items() if all(map(_has_cost, pair))}
    pairs = {name: pair for name, pair in priced.items() if all(side.conversions.any() for side in pair)}
    members = [
        _member(name, *pair, limit)
        for name, pair in pairs.items()
        if min(side.conversions.sum() for side in pair) >= least
    ]
    members.sort(key=lambda member: -member.spend_micros)
    spend = sum(member.spend_micros for member in members)
    if not spend:
        each = f"in each of {sides[0]} and {sides[1]}"
        if not measured:
            reason = f"no ad has the {column} {sides[0]}"
        elif members:
            reason = "the advertisers that count have no spend"
        elif both and not priced:
            reason = f"no advertiser has clicks with a cost {each}"
        else:
            reason = f"no advertiser has {least} conversions {each}"
        return Happiness(Figure(reason=reason), *sides, float(limit))
    share = sum(member.spend_micros for member in members if member.happy) / spend
    spread = (sum(pairs[member.advertiser_id][side].conversions for member in members) for side in (0, 1))
    if min(map(np.count_nonzero, spread)) < MIN_GROUPS:
        figure = Figure(share, reason=TOO_FEW)
    else:
        figure = _with_interval(share, _resample(list(pairs.values()), float(limit), least))
    coverage = spend / sum(int(own.spend_micros.sum()) for own in measured.values())
    return Happiness(figure, *sides, float(limit), coverage, tuple(members))


def _has_cost(side: Sums) -> bool:
    """Otherwise its CPA would pass for zero, which nothing set against it could match."""
    return bool(side.clicks.any() or side.spend_micros.any()) and not side.cost_unknown


def _member(name: str, own: Sums, reference: Sums, limit: Fraction) -> Member:
    """In whole numbers, so that a CPA exactly at the limit is happy."""
    spend, conversions, base_spend, base_conversions = (
        int(each.sum()) for side in (own, reference) for each in (side.spend_micros, side.conversions)
    )
    above, below = spend * base_conversions, base_spend * conversions
    ratio = above / below if below else None
    return Member(name, spend, conversions, base_spend, base_conversions, ratio, above <= limit * below)


def _resample(pairs: list[tuple[Sums, Sums]], limit: float, least: int) -> NDArray[np.float64]:
    """Happiness moves in steps, so groups of users are resampled. Who counts is decided afresh each time."""
    weights = np.random.default_rng(0).multinomial(GROUPS, np.full(GROUPS, 1 / GROUPS), _RESAMPLES)
    weights = weights.astype(np.float64)
    happy, counted = np.zeros((2, _RESAMPLES))
    for own, reference in pairs:
        totals = np.stack([own.spend_micros, own.conversions, reference.spend_micros, reference.conversions])
        spend, conversions, base_spend, base_conversions = totals @ weights.T
        weight = spend * (np.minimum(conversions, base_conversions) >= least)
        counted += weight
        happy += weight * (spend * base_conversions <= limit * base_spend * conversions)
    shares: NDArray[np.float64] = happy[counted > 0] / counted[counted > 0]
    return shares


def _with_interval(share: float, resampled: NDArray[np.float64]) -> Figure:
    """Resampling adds noise to noisy CPAs, which shifts the shares. So it spans their range both where
    they fell and moved back onto the observed share.
    """
    low, middle, high = np.quantile(resampled, [SIGNIFICANCE / 2, 0.5, 1 - SIGNIFICANCE / 2]).tolist()
    shift = share - middle
    return Figure(share, max(low + min(shift, 0), 0.0), min(high + max(shift, 0), 1.0))
