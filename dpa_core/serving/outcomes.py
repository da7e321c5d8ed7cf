"""What became of one offer in one request, and why."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dpa_core.eligibility.source import Figures, Source
from dpa_core.serving.auction_settings import LEAST_CAROUSEL
from dpa_core.serving.candidates import Candidate, Candidates, Drop, each
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.offers import PROSPECTING, TYPE_NAMES
from dpa_core.serving.ranking import Lineup
from dpa_core.serving.reasons import amount, filter_reason
from dpa_core.serving.visit import Visit


class Stage(IntEnum):
    """By how far a product got. One in no campaign had no chance, whether or not it was gathered."""

    MATCH, GATHER, FILTER, PRELIMINARY_AUCTION, DEDUPE, GROUP, AUCTION, SHOWN = range(8)

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Trace(NamedTuple):
    """What the stages leave behind."""

    visit: Visit
    candidates: Candidates
    ranked: Candidates
    """Those left after the dedupe, best first."""
    lineups: list[Lineup]
    """The winners."""


@dataclass(frozen=True)
class Outcome:
    """Of a product in one campaign, under one type. A figure is None if it did not get that far."""

    product_id: str
    campaign_id: str
    product_group_id: str
    dpa_type: str
    stage: str
    """The one that dropped it, or "shown"."""
    reason: str
    group_bid_micros: int
    floor_micros: int
    bid_micros: int | None
    pctr: float | None
    score_micros: float | None
    """pCTR · bid."""
    rank: int | None
    beaten_by: str | None
    """The advertiser that took the last place in the auction that it lost."""
    figures: Figures
    """The type's own, such as pCONV and the target CPA."""


def outcome(offer: Candidate, stage: Stage, trace: Trace, inventory: Inventory, source: Source) -> Outcome:
    group, ranked, rival = inventory.groups[offer.group], trace.ranked, _rival(stage, trace)
    ranks = np.flatnonzero((ranked["offer"] == offer.offer) & (ranked["dpa_type"] == offer.dpa_type))
    return Outcome(
        product_id=inventory.shelves.product(offer.product).product_id,
        campaign_id=group.campaign_id,
        product_group_id=group.product_group_id,
        dpa_type=TYPE_NAMES[offer.dpa_type],
        stage=stage.label,
        reason=_reason(offer, stage, trace, inventory, source),
        group_bid_micros=group.bid_micros,
        floor_micros=trace.visit.limits.floor_micros,
        bid_micros=offer.bid_micros or None,
        pctr=offer.pctr or None,
        score_micros=offer.pctr * offer.bid_micros or None,
        rank=int(ranks[0]) + 1 if len(ranks) else None,
        beaten_by=inventory.groups[rival.group].advertiser_id if rival else None,
        figures=source.figures(trace.visit, offer),
    )


def _rival(stage: Stage, trace: Trace) -> Candidate | None:
    if stage is Stage.AUCTION and trace.lineups:
        return each(trace.lineups[-1].products)[0]
    if stage is Stage.PRELIMINARY_AUCTION:
        passed = trace.candidates[np.isin(trace.candidates["drops"], (0, Drop.DUPLICATE))]
        return min(each(passed[PROSPECTING[passed["dpa_type"]]]), key=lambda candidate: candidate.score)
    return None


def _reason(offer: Candidate, stage: Stage, trace: Trace, inventory: Inventory, source: Source) -> str:
    if stage is Stage.GATHER:
        return source.why_not(trace.visit, offer)
    if stage is Stage.FILTER:
        return filter_reason(offer, trace.visit, inventory)
    if stage is Stage.DEDUPE:
        return "another type or campaign offers it with a score at least as high"
    if rival := _rival(stage, trace):
        places = len(trace.lineups) if stage is Stage.AUCTION else source.settings.prospecting_places
        last = "the only place" if places == 1 else f"the last of {places} places"
        winner = inventory.groups[rival.group].advertiser_id
        return f"its {_score(offer)} lost {last} to {winner}, with {_score(rival)}"
    for place, lineup in enumerate(trace.lineups, 1):
        members = each(lineup.products)
        if offer in members:
            role = f"with {_score(offer)}" if members.index(offer) < lineup.gathered else "as a filler"
            price = amount(min(offer.bid_micros, members[0].bid_micros))
            return f"it is in ad {place}, {role}, and a click costs {price}"
        if inventory.groups[members[0].group].advertiser_id == inventory.groups[offer.group].advertiser_id:
            return _left_out(offer, members, trace.visit, inventory)
    return "the request asks for no ads"


def _left_out(offer: Candidate, members: list[Candidate], visit: Visit, inventory: Inventory) -> str:
    shelves, top = inventory.shelves, members[0]
    lead = f"the advertiser's one ad is led by {shelves.product(top.product).product_id}"
    if top.group != offer.group:
        return f"{lead}, of another product group, {inventory.groups[top.group].product_group_id}"
    if not visit.request.page.carousel:
        return f"{lead}, and the page shows no carousel"
    if offer.dpa_type != top.dpa_type and offer.bid_micros < top.bid_micros:
        return f"{lead}, at {amount(top.bid_micros)} a click, and it bids only {amount(offer.bid_micros)}"
    for member in members:
        if member.item == offer.item:
            return f"the ad has {shelves.product(member.product).product_id}, a variant of the same item"
    if len(members) == 1:
        return f"{lead}, and a carousel needs {LEAST_CAROUSEL} items that pass the filters"
    return f"the carousel is full, with {len(members)} products that rank higher"


def _score(offer: Candidate) -> str:
    return f"pCTR {offer.pctr:.3%} × bid {amount(offer.bid_micros)}"
