"""What a DPA type is to the engine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from dpa_core.campaigns.advertisers import DpaType
from dpa_core.offset.kernel import Ints
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.candidates import NO_CANDIDATES, Candidate, Candidates
from dpa_core.serving.champions import Champions
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.visit import Visit

Figures = Mapping[str, float | int | str | None]


class Source(ABC):
    """One is built with each engine, which is the time for anything slow. Requests leave it as it is."""

    name: DpaType
    built_from: ClassVar[tuple[str, ...] | None] = None
    """The models and auction settings that shape what it builds or remembers. Default: all of them.

    Engines that agree in these share that work, and each has its own `champions` and `settings`.
    """

    def __init__(self, inventory: Inventory, champions: Champions, settings: AuctionSettings) -> None:
        self.inventory, self.champions, self.settings = inventory, champions, settings

    @abstractmethod
    def gather(self, visit: Visit) -> Candidates:
        """What `match` gives for its products, best first. Later stages see to repeats and to filters.

        It may lower the bids. It may return what it has kept from before, which the engine never changes.
        """

    @abstractmethod
    def why_not(self, visit: Visit, offer: Candidate) -> str:
        """A clause on why it did not gather the offer, or bid 0 for it."""

    def price(self, visit: Visit, offers: Candidates) -> None:
        """Lowers their bids, if the type bids by the product. A carousel's fillers come here."""
        return

    def figures(self, visit: Visit, offer: Candidate) -> Figures:
        """What it went by, for an explanation."""
        return {}

    def obstacle(self, campaign: int) -> str | None:
        """A clause on why it can offer nothing of this campaign to anyone, with the remedy."""
        return None

    def match(self, products: Ints) -> Candidates:
        """The offers of these rows of the inventory, in the campaigns that run this type. ABSENT has none."""
        return self.inventory.offers.match(products, self.name)


class LeftOut(Source):
    """In place of a type that a bucket is not served."""

    _REASON = "the bucket's dpa_types leave it out"

    def __init__(
        self, name: DpaType, inventory: Inventory, champions: Champions, settings: AuctionSettings
    ) -> None:
        super().__init__(inventory, champions, settings)
        self.name = name

    def gather(self, visit: Visit) -> Candidates:
        return NO_CANDIDATES

    def why_not(self, visit: Visit, offer: Candidate) -> str:
        return self._REASON

    def obstacle(self, campaign: int) -> str:
        return self._REASON


def has_servable(offers: Candidates, campaign: int) -> bool:
    return bool(((offers["campaign"] == campaign) & (offers["drops"] == 0)).any())
