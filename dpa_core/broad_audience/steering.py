"""From one campaign's estimates to its next modifiers."""

from collections.abc import Iterator, Mapping
from math import sqrt

import polars as pl

from dpa_core.broad_audience.settings import BroadAudienceSettings
from dpa_core.campaigns.advertisers import Campaign, micros
from dpa_core.clock import DAY, to_micros
from dpa_core.store.bids import BidChange

_PACE_STEP = 1.06
_BUDGET_SPENT, _BUDGET_SPARE = 0.97, 0.93
_LOWEST_PACE, _HIGHEST_PACE = 0.1, 3
_LEARNING_CONVERSIONS = 3
"""Raised bids stay until the campaign has spent what so many conversions may cost."""
_COPIED = (
    *("advertiser_id", "campaign_id", "dpa_type", "estimate", "target_cpa_micros"),
    *("spend_micros", "clicks", "conversions"),
)


def steer(
    campaign: Campaign,
    cells: pl.DataFrame,
    before: Mapping[str, BidChange],
    now: int,
    settings: BroadAudienceSettings,
) -> Iterator[BidChange]:
    """`cells` has a row of results and an estimate for each of its types, and `before` their last changes."""
    totals, prior = cells.select(pl.selectors.numeric().sum()).row(0, named=True), settings.prior_conversions
    widest, last = 1 + settings.max_step, next(iter(before.values()), None)
    pace = _next_pace(last.pace, campaign, totals, settings) if last else 1.0
    overrun = max((totals["owed"] + prior) / (totals["conversions"] + prior), 1)
    aim = pace / overrun / (1 + settings.caution / sqrt(totals["conversions"] + prior))
    for cell in cells.iter_rows(named=True):
        hope = 1 + settings.exploration / sqrt(cell["conversions"] + prior)
        wanted = min(cell["estimate"] * hope * aim, 1)
        previous = change.modifier if (change := before.get(cell["dpa_type"])) else None
        modifier = min(max(wanted, previous / widest), previous * widest) if previous else wanted
        reasons = {
            "first bid": previous is None,
            "too few conversions to judge": cell["conversions"] < prior,
            "measured CPA": cell["conversions"] >= prior,
            "the campaign is over its target": overrun > 1.02,
            "the budget runs out": pace < 1,
            "the campaign wins too little to learn": pace > 1,
            "step limited": modifier != wanted,
        }
        yield BidChange(
            time=now,
            previous=previous,
            modifier=modifier,
            reason="; ".join(reason for reason, holds in reasons.items() if holds),
            pace=pace,
            cpa_micros=round(cell["ripe_micros"] / cell["conversions"]) if cell["conversions"] else None,
            **{name: cell[name] for name in _COPIED},
        )


def _next_pace(
    pace: float, campaign: Campaign, totals: Mapping[str, float], settings: BroadAudienceSettings
) -> float:
    """A budget that runs out buys more at lower bids. Bids that win nothing may rest on a wrong estimate."""
    budget, spent, prior = _daily_budget(campaign), totals["last_day_micros"], settings.prior_conversions
    if spent >= _BUDGET_SPENT * budget:
        return max(min(pace, 1) / _PACE_STEP, _LOWEST_PACE)
    if not spent:
        doubt = prior / (totals["conversions"] + prior)
        return min(pace * (1 + settings.max_step), 1 + (_HIGHEST_PACE - 1) * doubt)
    if pace > 1 and totals["owed"] < _LEARNING_CONVERSIONS:
        return pace
    return min(pace * _PACE_STEP if spent < _BUDGET_SPARE * budget else pace, 1)


def _daily_budget(campaign: Campaign) -> float:
    """A total budget sets a pace only when the campaign has both its dates."""
    limits = [float("inf")]
    if campaign.daily_budget:
        limits.append(micros(campaign.daily_budget))
    if campaign.total_budget and campaign.start and campaign.end:
        days = (to_micros(campaign.end) - to_micros(campaign.start)) / DAY
        limits.append(micros(campaign.total_budget) / max(days, 1))
    return min(limits)
