"""The stages from scored candidates to each advertiser's lineup."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dpa_core.hashing import Hashes, mix
from dpa_core.offset.kernel import Doubles
from dpa_core.serving.candidates import Candidates, Drop
from dpa_core.serving.inventory import Inventory

_CPM_FLOOR, _CUT, _DUPLICATE = int(Drop.CPM_FLOOR), int(Drop.PRELIMINARY_AUCTION), int(Drop.DUPLICATE)
_TIE_BREAK = 1e-12 / 2**64


@dataclass(frozen=True, slots=True)
class Lineup:
    """One advertiser's ad: different items of one product group. The first is the advertiser's best."""

    products: Candidates
    gathered: int
    """So many were candidates. The rest are fillers."""


@njit(cache=True)
def score(candidates: Candidates, pctrs: Doubles, floor_cpm_micros: float, lot: int) -> None:
    """pCTR · bid, which an exchange's floor applies to.

    Campaigns that tie, as all do in a new network with equal bids, take turns by the request's `lot`.
    """
    for number, candidate in enumerate(candidates):
        if not candidate.drops:
            candidate.pctr = pctrs[number]
            expected = candidate.pctr * candidate.bid_micros
            candidate.score = expected * (1 + _TIE_BREAK * mix(np.uint64(lot ^ candidate.campaign)))
            candidate.drops = _CPM_FLOOR * (1000 * expected < floor_cpm_micros)


@njit(cache=True)
def preliminary_auction(
    candidates: Candidates, prospecting: NDArray[np.bool_], advertisers: Hashes, places: int, ads: int
) -> None:
    """Of the prospecting types' candidates, only the best `places` go on. The earlier wins a tie.

    An advertiser has one ad, so where several `ads` are wanted it gets only one ad's share of the places.
    """
    best, count, share = (
        np.empty(min(places, len(candidates)) + 1, np.int32),
        0,
        max(places // max(ads, 1), 1),
    )
    for number, candidate in enumerate(candidates):
        if candidate.drops or not prospecting[candidate.dpa_type]:
            continue
        candidate.drops = _CUT
        if count == places and candidates[best[count - 1]].score >= candidate.score:
            continue
        at, own = count, 0
        for place in range(count if share < places else 0):
            own += advertisers[candidates[best[place]].group] == advertisers[candidate.group]
            if own == share:  # it can only take the place of its advertiser's worst
                at = place
                break
        if at < count and candidates[best[at]].score >= candidate.score:
            continue
        count = min(count + (at == count), places)
        while at and candidates[best[at - 1]].score < candidate.score:
            best[at], at = best[at - 1], at - 1
        best[at] = number
    for number in best[:count]:
        candidates[number].drops = 0


@njit(cache=True)
def rank(candidates: Candidates) -> NDArray[np.intp]:
    """The numbers of those still in, best first. The earlier wins a tie, so a type's own order counts."""
    live = np.array([number for number, candidate in enumerate(candidates) if not candidate.drops], np.intp)
    return live[np.argsort(np.array([-candidates[number].score for number in live]), kind="mergesort")]


@njit(cache=True)
def dedupe(candidates: Candidates, ranked: NDArray[np.intp]) -> Candidates:
    """A product that several types or campaigns offer keeps its best score. Returns a copy of those left."""
    seen, kept, count = {np.int32(-1)}, np.empty(len(ranked), candidates.dtype), 0
    for number in ranked:
        candidate = candidates[number]
        if candidate.product in seen:
            candidate.drops = _DUPLICATE
        else:
            seen.add(candidate.product)
            kept[count] = candidate
            count += 1
    return kept[:count]


def group(ranked: Candidates, inventory: Inventory, size: int) -> Iterator[Lineup]:
    """A lineup of up to `size` for each advertiser, best first."""
    while len(ranked):
        products = companions(ranked, size)
        yield Lineup(products, len(products))
        advertisers = inventory.group_advertisers[ranked["group"]]
        ranked = ranked.compress(advertisers != advertisers[0])


def first_price_auction(lineups: Iterable[Lineup], count: int) -> list[Lineup]:
    """They come in order of pCTR · bid and each pays its own bid, so a loser is never even made."""
    return list(islice(lineups, max(count, 0)))


@njit(cache=True)
def companions(ranked: Candidates, size: int) -> Candidates:
    """The first, and the next different items of its group that are still in.

    Another type's lower bid stays out, or the ad would win at one type's price and be paid at the other's.
    """
    top, chosen, count = ranked[0], np.empty(size, ranked.dtype), 0
    for candidate in ranked:
        fits = candidate.group == top.group and count < size and not candidate.drops
        fits &= candidate.dpa_type == top.dpa_type or candidate.bid_micros >= top.bid_micros
        for member in chosen[:count]:
            fits &= member.item != candidate.item
        if fits:
            chosen[count] = candidate
            count += 1
    return chosen[:count]
