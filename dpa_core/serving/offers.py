"""Offers: each product in each campaign that holds it. The match stage finds a request's."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from dpa_core.campaigns.advertisers import DPA_TYPES, Advertiser, Campaign, DpaType, micros
from dpa_core.campaigns.placements import group_in
from dpa_core.offset.kernel import Ints
from dpa_core.serving.candidates import CANDIDATE, Candidates
from dpa_core.serving.keys import ABSENT, runs
from dpa_core.serving.shelves import Shelf, Shelves

TYPE_NAMES: tuple[str, ...] = get_args(DpaType)
"""A type's number is its place here."""
PROSPECTING = np.isin(TYPE_NAMES, DPA_TYPES["prospecting"])
GROUP_COLUMNS = ("advertiser_id", "campaign_id", "product_group_id", "product_set_id")

_TERMS = np.dtype(
    [("campaign", np.int32), ("dpa_types", np.int32), ("bid_micros", np.int64, len(TYPE_NAMES))]
)
_LISTING = np.dtype([(name, np.int32) for name in ("first_offer", "kind", "item", "drops")])
"""All that a request needs of a product, in one cache line."""
_TYPE_NUMBERS = {name: number for number, name in enumerate(TYPE_NAMES)}


@dataclass(frozen=True)
class Group:
    advertiser_id: str
    campaign_id: str
    product_group_id: str
    product_set_id: str | None
    bid_micros: int

    @cached_property
    def columns(self) -> dict[str, str]:
        """What its impressions log."""
        return {name: cell for name in GROUP_COLUMNS if (cell := getattr(self, name))}


class _Placed(NamedTuple):
    """The rows of a shelf that a campaign holds, and in which of its groups."""

    rows: Ints
    groups: Ints
    since: float
    until: float
    """A filter on sale prices holds only while no sale starts or ends."""


class Offers:
    """Numbered in the order of their products."""

    def __init__(
        self,
        shelves: Shelves,
        kinds: Ints,
        campaigns: Sequence[tuple[str, str, Campaign]],
        advertisers: Mapping[str, Advertiser],
        modifiers: Sequence[Mapping[str, float]],
        time: int,
        previous: "Offers | None",
    ) -> None:
        own_shelves: dict[str, list[tuple[Shelf, int]]] = {}
        for shelf, start in zip(shelves.all, shelves.starts, strict=False):
            own_shelves.setdefault(shelf.advertiser_id, []).append((shelf, start))

        self.product_groups: list[Group] = []
        self._placed: dict[tuple[Shelf, str], _Placed] = {}
        terms: list[tuple[int, int, list[int]]] = []
        products, groups = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for number, (advertiser_id, campaign_id, campaign) in enumerate(campaigns):
            advertiser = advertisers[advertiser_id]
            filters = repr(list(_filters(advertiser, campaign)))
            for shelf, start in own_shelves.get(advertiser_id, ()):
                placed = self._placed.get((shelf, filters)) or (
                    previous and previous._placed.get((shelf, filters))
                )
                if not placed or not placed.since <= time < placed.until:
                    placed = _place(shelf, advertiser, campaign, time)
                self._placed[shelf, filters] = placed
                live = shelves.live[start + placed.rows]
                products.append(start + placed.rows[live])
                groups.append(len(terms) + placed.groups[live])
            types = sum(1 << _TYPE_NUMBERS[name] for name in {*campaign.types})
            for name, group in campaign.product_groups.items():
                bid = campaign.bid_micros(group)
                self.product_groups.append(Group(advertiser_id, campaign_id, name, group.product_set, bid))
                terms.append((number, types, _bids_by_type(campaign, bid, modifiers[number])))

        self._terms = np.array(terms, _TERMS)
        starts, order = runs(np.concatenate(products), len(shelves.keys))
        self.products: Ints = np.concatenate(products)[order]
        self.groups: Ints = np.concatenate(groups)[order]
        listings = np.zeros(len(starts), _LISTING)
        listings["first_offer"] = starts
        for name, values in (("kind", kinds), ("item", shelves.items), ("drops", shelves.drops)):
            listings[name][:-1] = values
        self._tables = listings, self.groups, self._terms
        self.until = min((placed.until for placed in self._placed.values()), default=math.inf)

    def match(self, products: Ints, dpa_type: str) -> Candidates:
        """Their offers in the campaigns that run the type, in their order, each at its bid for the type."""
        return _match(products, _TYPE_NUMBERS[dpa_type], *self._tables)

    def highest_bid(self, groups: Ints, dpa_types: Sequence[str]) -> int:
        return int(self._terms["bid_micros"][groups][:, [_TYPE_NUMBERS[name] for name in dpa_types]].max())

    def in_campaign(self, campaign: int) -> NDArray[np.intp]:
        return np.flatnonzero(self._terms["campaign"][self.groups] == campaign)


def _bids_by_type(campaign: Campaign, bid_micros: int, modifiers: Mapping[str, float]) -> list[int]:
    """A broad campaign bids a share of its target CPA. Conversion-Prospecting sees to its own modifier."""
    if campaign.goal != "broad" or campaign.target_cpa is None:
        return [bid_micros] * len(TYPE_NAMES)
    shares = {**modifiers, "conversion": 1}
    return [min(int(shares.get(name, 0) * micros(campaign.target_cpa)), bid_micros) for name in TYPE_NAMES]


def _filters(advertiser: Advertiser, campaign: Campaign) -> Iterator[object]:
    """All that decides which group holds a product."""
    for group in campaign.product_groups.values():
        yield group.filter, advertiser.product_sets[group.product_set].filter if group.product_set else None


def _place(shelf: Shelf, advertiser: Advertiser, campaign: Campaign, time: int) -> _Placed:
    numbers = {name: str(number) for number, name in enumerate(campaign.product_groups)}
    group = group_in(advertiser, campaign, time, numbers.__getitem__)
    held = shelf.source.with_row_index("row").select("row", group=group.cast(pl.Int32)).drop_nulls().collect()
    changes = shelf.sale_times.tolist() if "sale_start" in group.meta.root_names() else []
    times = [-math.inf, *changes, math.inf]
    after = bisect_right(times, time)
    return _Placed(
        held["row"].to_numpy().astype(np.int32), held["group"].to_numpy(), *times[after - 1 : after + 1]
    )


@njit(cache=True, nogil=True)
def _match(
    products: Ints, dpa_type: int, listings: NDArray[Any], groups: Ints, terms: NDArray[Any]
) -> Candidates:
    most = 0
    for product in products:
        most += 0 if product == ABSENT else listings[product + 1].first_offer - listings[product].first_offer
    candidates, count = np.zeros(most, CANDIDATE), 0
    for product in products:
        if product == ABSENT:
            continue
        listing = listings[product]
        for offer in range(listing.first_offer, listings[product + 1].first_offer):
            group, candidate = terms[groups[offer]], candidates[count]
            candidate.product, candidate.offer, candidate.group = product, offer, groups[offer]
            candidate.kind, candidate.item, candidate.drops = listing.kind, listing.item, listing.drops
            candidate.campaign, candidate.bid_micros = group.campaign, group.bid_micros[dpa_type]
            candidate.dpa_type = dpa_type
            count += group.dpa_types >> dpa_type & 1
    return candidates[:count]
