"""Location: the products that an advertiser's feed ties to the user's location id."""

import numpy as np

from dpa_core.eligibility.source import Source, has_servable
from dpa_core.hashing import hash_texts
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.candidates import NO_CANDIDATES, Candidate, Candidates, joined, room_for
from dpa_core.serving.champions import Champions
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.keys import KeyIndex
from dpa_core.serving.memo import Memo
from dpa_core.serving.visit import Visit


class Location(Source):
    name = "location"
    built_from = ()

    def __init__(self, inventory: Inventory, champions: Champions, settings: AuctionSettings) -> None:
        super().__init__(inventory, champions, settings)
        feeds, no_keys = inventory.locations.values(), np.empty(0, np.uint64)
        self._index = KeyIndex(np.concatenate([no_keys, *(feed.locations for feed in feeds)]))
        self._products = inventory.shelves.find(np.concatenate([no_keys, *(feed.products for feed in feeds)]))
        self._nearby: Memo[Candidates] = Memo(2**20, room_for)

    def gather(self, visit: Visit) -> Candidates:
        location = visit.columns.get("location", "").lower()
        if not location:
            return NO_CANDIDATES
        offers = self._nearby.recall(
            location, lambda: self.match(self._products[self._index.all(hash_texts([location]))])
        )
        # None is better than another, so products that the click model cannot yet tell apart take turns.
        first = visit.lot % max(len(offers), 1)
        return joined(offers[first:], offers[:first])

    def why_not(self, visit: Visit, offer: Candidate) -> str:
        if location := visit.columns.get("location"):
            return f"the advertiser's location feed does not tie it to {location}"
        return "the request has no location"

    def obstacle(self, campaign: int) -> str | None:
        advertiser_id = self.inventory.campaigns[campaign][0]
        feed = self.inventory.locations.get(advertiser_id)
        if feed is None:
            return f"{advertiser_id} has no location feed; load one with `dpa ingest locations`"
        if not has_servable(self.match(self.inventory.shelves.find(feed.products)), campaign):
            return "the location feed names none of its servable products"
        return None
