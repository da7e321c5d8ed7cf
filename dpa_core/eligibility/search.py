"""Search: products for the user's searches and the page's words, through the translation table."""

import numpy as np

from dpa_core.eligibility.source import Figures, Source
from dpa_core.hashing import hash_under
from dpa_core.search.query import context_query
from dpa_core.search.wand import Mask
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.candidates import NO_CANDIDATES, Candidate, Candidates, Drop, joined, room_for
from dpa_core.serving.champions import Champions
from dpa_core.serving.filters import filter_candidates
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.memo import Memo
from dpa_core.serving.visit import Visit

_OF_A_CLASS = ~int(Drop.BLOCKED_CATEGORY | Drop.BLOCKED_WORD | Drop.JUST_BOUGHT)


class Search(Source):
    """Retrieval passes over what campaigns and languages rule out, or a spent budget could take every result.

    Products of one language and the same product groups are a class, and one of them is filtered for all.
    """

    name = "search"
    built_from = ("translation", "search_results")

    def __init__(self, inventory: Inventory, champions: Champions, settings: AuctionSettings) -> None:
        super().__init__(inventory, champions, settings)
        shelves, kinds = inventory.shelves, inventory.kinds
        offers = self.match(np.flatnonzero(shelves.drops == 0).astype(np.int32))
        signatures = np.zeros(len(shelves.keys), np.uint64)
        group_hashes = hash_under("group", np.arange(len(inventory.groups), dtype=np.uint64))
        np.add.at(signatures, offers["product"], group_hashes[offers["group"]])
        signatures ^= kinds.languages[kinds.of_product] * (signatures != 0)
        _, examples, classes = np.unique(signatures, return_index=True, return_inverse=True)
        self._examples = self.match(examples[signatures[examples] != 0].astype(np.int32))
        self._example_classes, self._class_count = classes[self._examples["product"]], len(examples) + 1
        of_row = np.append(classes, len(examples)).astype(np.int32)  # ABSENT has a class, never allowed
        self._volumes = [(volume, of_row[volume.products]) for volume in inventory.texts]
        self._found: Memo[Candidates] = Memo(2**21, room_for)
        self._sites = set(champions.translation.entries["site"].unique() if champions.translation else ())

    def gather(self, visit: Visit) -> Candidates:
        """The searches and the page are looked up apart, as each comes again and again, but not together."""
        site, searches, page_text = map(visit.columns.get, ("site", "query", "page_text"))
        if not (searches or page_text):
            return NO_CANDIDATES
        examples = joined(self._examples)
        filter_candidates(examples, visit.limits)
        passing = examples["drops"] & _OF_A_CLASS == 0
        limits = hash(passing.tobytes())

        def find(searches: str | None, page_text: str | None) -> Candidates:
            if not (searches or page_text):
                return NO_CANDIDATES
            key = site if site in self._sites else None, searches, page_text, limits
            return self._found.recall(key, lambda: self._retrieve(site, searches, page_text, passing))

        return joined(find(searches, None), find(None, page_text))

    def why_not(self, visit: Visit, offer: Candidate) -> str:
        if not {"query", "page_text"} & visit.columns.keys():
            return "the user has no recent search, and the page no text"
        return f"it is not among the {self.settings.search_results} best matches for the searches or the page"

    def figures(self, visit: Visit, offer: Candidate) -> Figures:
        return {"query": visit.columns.get("query")}

    def _retrieve(
        self, site: str | None, searches: str | None, page_text: str | None, passing: Mask
    ) -> Candidates:
        query, wanted = context_query([searches or ""], page_text), self.settings.search_results
        if self.champions.translation:
            query = self.champions.translation.translate(query, site)
        allowed = np.zeros(self._class_count, np.bool_)
        allowed[self._example_classes[passing]] = True
        hits = [
            (volume, volume.index.top(query, wanted, allowed, classes)) for volume, classes in self._volumes
        ]
        products = np.concatenate([volume.products[rows] for volume, (rows, _) in hits])
        scores = np.concatenate([scores for _, (_, scores) in hits])
        return self.match(products[np.argsort(-scores, kind="stable")[:wanted]])
