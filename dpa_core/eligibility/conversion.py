"""Conversion prospecting: the conversion snapshot's products, at min(pCONV · target CPA, the group's bid)."""

import numpy as np

from dpa_core.campaigns.advertisers import micros
from dpa_core.eligibility.source import Figures, Source, has_servable
from dpa_core.models.target_cpa import advertisers_targets
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.candidates import CANDIDATE, NO_CANDIDATES, Candidate, Candidates, joined
from dpa_core.serving.champions import Champions
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.memo import Memo
from dpa_core.serving.prediction import Predictor
from dpa_core.serving.visit import Visit

_NO_CHAMPION = "the conversion model has no champion; run `dpa run conversion`"


class Conversion(Source):
    name = "conversion"
    built_from = ("conversion",)

    def __init__(self, inventory: Inventory, champions: Champions, settings: AuctionSettings) -> None:
        super().__init__(inventory, champions, settings)
        self._offers = NO_CANDIDATES
        if (snapshot := champions.conversion) is None:
            return
        self._offers = self.match(inventory.rows(snapshot.products))
        with_fillers = np.flatnonzero(np.isin(inventory.offers.groups, self._offers["group"]))
        self._predictor = Predictor(snapshot, inventory, with_fillers.astype(np.int32))
        self._priced: Memo[Candidates] = Memo(2**19 // max(len(self._offers), 1000))
        published = advertisers_targets(snapshot.products)
        self._targets = [
            (micros(campaign.target_cpa), "the campaign's")
            if campaign.target_cpa
            else published.get(owner, (None, None))
            for owner, _, campaign in inventory.campaigns
        ]
        modifiers = [
            own.get(self.name, 0) if campaign.goal == "broad" else 1
            for (_, _, campaign), own in zip(inventory.campaigns, inventory.modifiers, strict=True)
        ]
        self._target_micros = np.array([target or 0 for target, _ in self._targets], np.float64) * modifiers

    def gather(self, visit: Visit) -> Candidates:
        if not len(self._offers):
            return NO_CANDIDATES
        return self._priced.recall(self._predictor.context(visit), lambda: self._priced_offers(visit))

    def price(self, visit: Visit, offers: Candidates) -> None:
        pconv = self._predictor.for_visit(visit, (self.name,))(offers)
        worth = (pconv * self._target_micros[offers["campaign"]]).astype(np.int64)
        offers["bid_micros"] = np.minimum(worth, offers["bid_micros"])

    def why_not(self, visit: Visit, offer: Candidate) -> str:
        if self.champions.conversion is None:
            return _NO_CHAMPION
        if offer.offer not in self._offers["offer"]:
            return "it is not in the conversion snapshot, which holds the products with most conversions"
        return self._lacks_target(offer.campaign) or "pCONV times the target CPA is less than one micro"

    def figures(self, visit: Visit, offer: Candidate) -> Figures:
        if offer.offer not in self._offers["offer"]:
            return {}
        (pconv,) = self._predictor.for_visit(visit, (self.name,))(
            np.array([offer._replace(drops=0)], CANDIDATE)
        )
        target, basis = self._targets[offer.campaign]
        figures = {"pconv": float(pconv), "target_cpa_micros": target, "target_cpa_basis": basis}
        modifier = self.inventory.modifiers[offer.campaign].get(self.name)
        return figures if modifier is None else {**figures, "bid_modifier": modifier}

    def obstacle(self, campaign: int) -> str | None:
        if self.champions.conversion is None:
            return _NO_CHAMPION
        if not has_servable(self._offers, campaign):
            return "none of its servable products has enough conversions to be in the conversion snapshot"
        return self._lacks_target(campaign)

    def _priced_offers(self, visit: Visit) -> Candidates:
        offers = joined(self._offers)
        self.price(visit, offers)
        return offers

    def _lacks_target(self, campaign: int) -> str | None:
        target, basis = self._targets[campaign]
        return None if target else f"it has no target CPA ({basis})"
