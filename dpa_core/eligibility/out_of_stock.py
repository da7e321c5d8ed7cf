"""Out-of-stock: substitutes for what the user looked at and can no longer buy."""

import numpy as np

from dpa_core.eligibility.source import Source
from dpa_core.hashing import Hashes
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.candidates import NO_CANDIDATES, Candidate, Candidates, Drop
from dpa_core.serving.champions import Champions
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.visit import Visit

_LATEST_PRODUCTS = 10


class OutOfStock(Source):
    name = "out_of_stock"
    built_from = ()

    def __init__(self, inventory: Inventory, champions: Champions, settings: AuctionSettings) -> None:
        super().__init__(inventory, champions, settings)
        # The last place is ABSENT's: some shops take a product off the feed when it sells out.
        self._gone = np.append(inventory.shelves.drops & Drop.OUT_OF_STOCK != 0, True)

    def gather(self, visit: Visit) -> Candidates:
        if not len(visit.shopping.keys) or not len(missed := self._missed(visit)):
            return NO_CANDIDATES
        return self.match(self.inventory.shelves.find(self.champions.neighbours["substitute"].of(missed)))

    def why_not(self, visit: Visit, offer: Candidate) -> str:
        if not len(self._missed(visit)):
            return "nothing that the user looked at is out of stock"
        return "it is not a substitute for what the user looked at that is out of stock"

    def obstacle(self, campaign: int) -> str | None:
        if self.champions.recommendations is None:
            return "the recommendations model has no champion; run `dpa run recommendations`"
        if self.inventory.campaigns[campaign][0] not in self.champions.neighbours["substitute"].advertisers:
            return "the recommendations champion has no substitutes for this advertiser's products yet"
        return None

    def _missed(self, visit: Visit) -> Hashes:
        """Whoever has just bought the last one needs no substitute."""
        shopping = visit.shopping
        gone: Hashes = shopping.keys[self._gone[shopping.rows]]
        if len(gone) and len(shopping.just_bought):
            gone = gone[(gone[:, np.newaxis] != shopping.just_bought).all(axis=1)]
        return gone[:_LATEST_PRODUCTS]
