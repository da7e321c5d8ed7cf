"""Trending prospecting: the lookalike snapshot's products, for users above the advertiser's threshold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpa_core.eligibility.source import Figures, Source, has_servable
from dpa_core.features.logged import prepare_one
from dpa_core.hashing import Hashes, hash_under, stable_hash
from dpa_core.models.snapshot import PRODUCT
from dpa_core.offset import kernel
from dpa_core.offset.factored import Factored
from dpa_core.offset.kernel import Doubles
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.candidates import NO_CANDIDATES, Candidate, Candidates
from dpa_core.serving.champions import Champions
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.keys import KeyIndex, product_keys
from dpa_core.serving.memo import Memo
from dpa_core.serving.visit import Visit

_NO_CHAMPION = "the lookalike model has no champion; run `dpa run lookalike`"
_TIE = 1e-5
"""A score this near its threshold, relatively, equals it: they were summed in different orders."""


class _Cell(NamedTuple):
    """What users of one age and gender may be shown."""

    offers: Candidates
    chances: Doubles
    """The share of these users that each is for: all, unless they tie at its threshold."""
    salts: Hashes
    """Of each one's advertiser."""


class Trending(Source):
    name = "trending"
    built_from = ("lookalike",)

    def __init__(self, inventory: Inventory, champions: Champions, settings: AuctionSettings) -> None:
        super().__init__(inventory, champions, settings)
        self._offers = NO_CANDIDATES
        if (snapshot := champions.lookalike) is None:
            return
        products = snapshot.products
        self._offers = self.match(inventory.rows(products))
        # They are scored as the snapshot describes them, as they were when its thresholds were drawn.
        described = products.select(sorted({*PRODUCT, *snapshot.scorer.features.product}))
        self._factored = Factored(snapshot.scorer, described)
        keys = product_keys(products["advertiser_id"], products["product_id"])
        places = KeyIndex(keys).first(inventory.shelves.keys[self._offers["product"]])
        self._vectors = self._factored.places[places]
        self._salts = stable_hash(products["advertiser_id"])[places]
        self._thresholds, self._tie_shares = np.zeros((2, len(places)))
        usual = products.get_column("advertiser_audience_share", default=products["audience_share"])
        shares = dict(zip(products["advertiser_id"], usual, strict=True))
        for number in np.unique(self._offers["campaign"]).tolist():
            advertiser_id, _, campaign = inventory.campaigns[number]
            own, share = self._offers["campaign"] == number, campaign.audience_share or shares[advertiser_id]
            self._thresholds[own], self._tie_shares[own] = snapshot.audience(advertiser_id, share)
        self._cells: Memo[_Cell] = Memo(512)

    def gather(self, visit: Visit) -> Candidates:
        """As in `in_audience`, a stable hash of the user breaks the tie at the threshold."""
        if not len(self._offers):
            return NO_CANDIDATES
        values = self._values(visit)
        offers, chances, salts = self._cells.recall(values, lambda: self._cell(values))
        return offers.compress(_lots(visit, salts) < chances) if len(offers) else offers

    def why_not(self, visit: Visit, offer: Candidate) -> str:
        if self.champions.lookalike is None:
            return _NO_CHAMPION
        if not (figures := self.figures(visit, offer)):
            return (
                "it is not in the lookalike snapshot, which holds the products most bought or carted of late"
            )
        score, threshold = figures["lookalike_score"], figures["threshold"]
        if "lot" in figures:
            share = figures["tie_share"]
            return f"the user ties at the threshold, {threshold:.4g}, where {share:.0%} are admitted by lot"
        return f"the user's lookalike score, {score:.4g}, is below the threshold, {threshold:.4g}"

    def figures(self, visit: Visit, offer: Candidate) -> Figures:
        if offer.offer not in self._offers["offer"]:
            return {}
        (at,) = np.flatnonzero(self._offers["offer"] == offer.offer)
        scores = self._scores(self._values(visit))
        figures = {"lookalike_score": scores[at], "threshold": self._thresholds[at]}
        if self._ties(scores)[at]:
            figures |= {"tie_share": self._tie_shares[at], "lot": _lots(visit, self._salts[at : at + 1])[0]}
        return {name: float(figure) for name, figure in figures.items()}

    def obstacle(self, campaign: int) -> str | None:
        if self.champions.lookalike is None:
            return _NO_CHAMPION
        if not has_servable(self._offers, campaign):
            return (
                "none of its servable products is in the lookalike snapshot; send its pixel's "
                "purchases and add-to-carts, with age and gender"
            )
        return None

    def _values(self, visit: Visit) -> tuple[str | None, ...]:
        return tuple([prepare_one(visit.columns, name) for name in self._factored.asked])

    def _cell(self, values: tuple[str | None, ...]) -> _Cell:
        scores = self._scores(values)
        chances = np.where(self._ties(scores), self._tie_shares, scores > self._thresholds)
        return _Cell(self._offers.compress(chances > 0), chances[chances > 0], self._salts[chances > 0])

    def _scores(self, values: tuple[str | None, ...]) -> Doubles:
        factored, count = self._factored, len(self._vectors)
        user = factored.users([[value] for value in values], 1)
        first, rest = np.zeros(count, np.int32), np.full(count, user.logits[0])
        return kernel.score_pairs(user.vectors, factored.vectors, first, self._vectors, rest)

    def _ties(self, scores: Doubles) -> NDArray[np.bool_]:
        return np.asarray(np.isclose(scores, self._thresholds, rtol=_TIE, atol=0))


def _lots(visit: Visit, salts: Hashes) -> Doubles:
    """A user with no id draws afresh with each request."""
    return hash_under(visit.columns.get("user_id") or visit.request.id, salts) / 2.0**64
