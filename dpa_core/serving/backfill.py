"""The backfill stage: a carousel that is short of products gets more from its product group."""

from collections.abc import Callable, Iterator

import numpy as np

from dpa_core.offset.kernel import Ints
from dpa_core.serving.auction_settings import LEAST_CAROUSEL
from dpa_core.serving.candidates import Candidate, Candidates, each, joined
from dpa_core.serving.champions import Champions
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.keys import runs
from dpa_core.serving.offers import TYPE_NAMES
from dpa_core.serving.ranking import Lineup, companions

_LEAST_NEIGHBOURS = 2
_FIRST_LOOK, _DEEPEST_LOOK = 16, 2000
"""How far down a group's products by popularity the search goes: at first, and if those will not do."""


class Backfill:
    def __init__(self, inventory: Inventory, champions: Champions) -> None:
        self._inventory, self._similar = inventory, champions.neighbours["similar"]
        shelves, offers = inventory.shelves, inventory.offers
        popular = shelves.find(champions.popular)
        ranks = np.full(len(shelves.keys) + 1, len(popular), np.int32)  # the last is ABSENT's
        ranks[popular] = np.arange(len(popular))
        servable = np.flatnonzero(shelves.drops[offers.products] == 0)
        by_rank = servable[runs(ranks[offers.products[servable]], len(popular) + 1)[1]]
        self._starts, by_group = runs(offers.groups[by_rank], len(inventory.groups))
        self._popular = offers.products[by_rank[by_group]]

    def fill(self, lineup: Lineup, vet: Callable[[Candidates], None]) -> Lineup:
        """With fillers that pass `vet`, from the ad's bid. With too few, the top product goes alone."""
        if lineup.gathered >= LEAST_CAROUSEL:
            return lineup
        inventory, (top,) = self._inventory, each(lineup.products[:1])
        for products in self._choices(top):
            fillers = inventory.offers.match(products, TYPE_NAMES[top.dpa_type])
            fillers["bid_micros"] = top.bid_micros
            vet(fillers)
            carousel = companions(joined(lineup.products, fillers), LEAST_CAROUSEL)
            if len(carousel) == LEAST_CAROUSEL:
                return Lineup(carousel, lineup.gathered)
        return Lineup(lineup.products[:1], 1)

    def _choices(self, top: Candidate) -> Iterator[Ints]:
        shelves = self._inventory.shelves
        neighbours = shelves.find(self._similar.of(shelves.keys[top.product : top.product + 1]))
        if len(neighbours) < _LEAST_NEIGHBOURS:
            neighbours = neighbours[:0]
        popular = self._popular[self._starts[top.group] : self._starts[top.group + 1]]
        yield np.concatenate([neighbours, popular[:_FIRST_LOOK]])
        if len(popular) > _FIRST_LOOK:
            yield np.concatenate([neighbours, popular[:_DEEPEST_LOOK]])
