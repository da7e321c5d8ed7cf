"""Moving the modifiers of every broad campaign that is due."""

from dataclasses import replace

import polars as pl

from dpa_core.broad_audience.estimates import estimate
from dpa_core.broad_audience.results import CAMPAIGN, KEY, TERMS, Ripeness, measure
from dpa_core.broad_audience.steering import steer
from dpa_core.campaigns.advertisers import Campaign, micros
from dpa_core.campaigns.book import Book
from dpa_core.clock import DAY
from dpa_core.models.checkpoint import load_delays
from dpa_core.models.conversion import LONGEST_LAG, Conversion
from dpa_core.models.lags import Lags
from dpa_core.store.bids import BidChange, BidKey, BidLog
from dpa_core.workspace import Workspace

_WIDTH = Conversion.width
"""Delays are measured in the conversion model's windows, so modifiers move once in each."""


def adjust_bids(workspace: Workspace, now: int, move: bool = True) -> list[BidChange]:
    """Safe to repeat. What is new in a campaign is logged at once, and modifiers `move` once in a window."""
    log, settings = BidLog(workspace.database), workspace.settings.broad_audience
    with workspace.database.lock("bids"):
        in_force, campaigns = log.in_force(), _broad_campaigns(workspace, now)
        own = {key: _own(in_force, key, campaign) for key, campaign in campaigns.items()}
        stocked = workspace.catalogs.live()
        due = {key for key in own if move and key[0] in stocked and _is_due(campaigns[key], own[key], now)}
        edited = {key for key in own if _is_edited(campaigns[key], own[key])}
        if not due | edited:
            return []
        estimates = _estimates(workspace, campaigns, now - now % _WIDTH)
        changes = [
            change if key in due else _held(change, own[key].get(change.dpa_type))
            for key, cells in estimates.group_by(CAMPAIGN, maintain_order=True)
            if key in due or key in edited
            for change in steer(campaigns[key], cells, own[key], now, settings)
        ]
        log.record(changes)
    return changes


def _estimates(workspace: Workspace, campaigns: dict[tuple[str, ...], Campaign], end: int) -> pl.DataFrame:
    settings = workspace.settings.broad_audience
    start = end - settings.look_back_days * DAY
    unmodified = [
        (*key, dpa_type, 0, micros(campaign.target_cpa), 1.0)
        for key, campaign in campaigns.items()
        for dpa_type in dict.fromkeys(campaign.types)
        if campaign.target_cpa
    ]
    logged = [
        (*change.key, change.time, change.target_cpa_micros, change.modifier)
        for change in BidLog(workspace.database).in_force_since(start)
    ]
    terms = pl.DataFrame([*unmodified, *logged], TERMS, orient="row")
    results = measure(workspace.events, start, end, _ripeness(workspace), terms)
    return estimate(results, terms.head(len(unmodified)).select(*KEY, "target_cpa_micros"), settings)


def _broad_campaigns(workspace: Workspace, now: int) -> dict[tuple[str, ...], Campaign]:
    return {
        (owner, name): campaign
        for owner, advertiser in Book.read(workspace.editions).advertisers.items()
        for name, campaign in advertiser.campaigns.items()
        if campaign.goal == "broad" and campaign.state(now) != "ended"
    }


def _own(in_force: dict[BidKey, BidChange], key: tuple[str, ...], campaign: Campaign) -> dict[str, BidChange]:
    return {name: change for name in campaign.types if (change := in_force.get((key[0], key[1], name)))}


def _is_due(campaign: Campaign, own: dict[str, BidChange], now: int) -> bool:
    """One that cannot deliver stands still, or it would take its lack of clicks for too low a bid."""
    moved_at = max((change.time for change in own.values()), default=now)
    return moved_at // _WIDTH < now // _WIDTH and campaign.state(now) == "running"


def _is_edited(campaign: Campaign, own: dict[str, BidChange]) -> bool:
    """A new type cannot bid until it is logged, and clicks are judged by the target that the log gives."""
    logged = {name: change.target_cpa_micros for name, change in own.items()}
    return logged != dict.fromkeys(campaign.types, campaign.target_cpa and micros(campaign.target_cpa))


def _held(change: BidChange, before: BidChange | None) -> BidChange:
    """An edit is no step."""
    if before is None:
        return change
    return replace(change, modifier=before.modifier, pace=before.pace, reason="the campaign was edited")


def _ripeness(workspace: Workspace) -> Ripeness:
    """By the delays that the conversion model has measured. Without any, bids err on the low side."""
    head = workspace.ledger(Conversion.name).head()
    delays, lags = load_delays(workspace.files, head.checkpoint if head else None)
    lags = lags or Lags(delays.last_step + 1)
    return Ripeness(_WIDTH, lags.advertisers(), delays.arrived_by(delays.last_step, LONGEST_LAG, lags))
