"""Moving the modifiers of every broad campaign that is due."""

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


def adjust_bids(workspace: Workspace, now: int) -> list[BidChange]:
    """Safe to repeat: a campaign gets its first modifiers at once, and then moves once in a window."""
    log, settings = BidLog(workspace.database), workspace.settings.broad_audience
    with workspace.database.lock("bids"):
        in_force, campaigns = log.in_force(), _broad_campaigns(workspace, now)
        stocked = workspace.catalogs.live()
        due = {
            key
            for key, campaign in campaigns.items()
            if _is_due(campaign, _own(in_force, key, campaign), key[0] in stocked, now)
        }
        if not due:
            return []
        estimates = _estimates(workspace, campaigns, now - now % _WIDTH)
        changes = [
            change
            for key, cells in estimates.group_by(CAMPAIGN, maintain_order=True)
            if key in due
            for change in steer(campaigns[key], cells, _own(in_force, key, campaigns[key]), now, settings)
        ]
        log.record(changes)
    return changes


def _estimates(workspace: Workspace, campaigns: dict[tuple[str, ...], Campaign], end: int) -> pl.DataFrame:
    settings = workspace.settings.broad_audience
    start = end - settings.look_back_days * DAY
    unmodified = [
        (*key, dpa_type, start - _WIDTH, micros(campaign.target_cpa), 1.0)
        for key, campaign in campaigns.items()
        for dpa_type in dict.fromkeys(campaign.types)
        if campaign.target_cpa
    ]
    logged = [
        (*change.key, change.time, change.target_cpa_micros, change.modifier)
        for change in BidLog(workspace.database).since(start - _WIDTH)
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


def _is_due(campaign: Campaign, own: dict[str, BidChange], has_catalog: bool, now: int) -> bool:
    """One that cannot deliver stands still, or it would take its lack of clicks for too low a bid."""
    if own.keys() != {*campaign.types}:
        return True
    moved_at = max(change.time for change in own.values())
    return moved_at // _WIDTH < now // _WIDTH and has_catalog and campaign.state(now) == "running"


def _ripeness(workspace: Workspace) -> Ripeness:
    """By the delays that the conversion model has measured. Without any, bids err on the low side."""
    head = workspace.ledger(Conversion.name).head()
    delays, lags = load_delays(workspace.files, head.checkpoint if head else None)
    lags = lags or Lags(delays.last_step + 1)
    return Ripeness(_WIDTH, lags.advertisers(), delays.arrived_by(delays.last_step, LONGEST_LAG, lags))
