"""From a request to ads. An engine never changes: replace it whole, and no request sees a mixture."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dpa_core.campaigns.advertisers import Campaign
from dpa_core.eligibility import TYPES
from dpa_core.eligibility.source import LeftOut, Source
from dpa_core.offset.kernel import Numbers
from dpa_core.serving.ads import Ad, render
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.backfill import Backfill
from dpa_core.serving.buckets import EVERYONE, Bucket
from dpa_core.serving.candidates import CANDIDATE, Candidates, joined
from dpa_core.serving.champions import Champions
from dpa_core.serving.diagnosis import Diagnosis, Known, diagnose
from dpa_core.serving.explanation import Explanation, explain
from dpa_core.serving.filters import filter_candidates
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.offers import PROSPECTING, TYPE_NAMES
from dpa_core.serving.outcomes import Trace
from dpa_core.serving.prediction import Predict, Predictor
from dpa_core.serving.ranking import dedupe, first_price_auction, group, preliminary_auction, rank, score
from dpa_core.serving.request import AdRequest, Page, Profile, ShopEvent, User
from dpa_core.serving.visit import Visit

Part = TypeVar("Part")


class Engine:
    def __init__(
        self,
        inventory: Inventory,
        champions: Champions,
        settings: AuctionSettings,
        bucket: Bucket = EVERYONE,
        dpa_types: Collection[str] | None = None,
        like: Iterable["Engine"] = (),
    ) -> None:
        """It shares each part that one of the engines `like` it has built from the same things."""
        self.inventory, self.champions, self.settings, self.bucket = inventory, champions, settings, bucket
        self._parts: dict[Hashable, Any] = {}
        built = {
            key: part for each in like if each.inventory is inventory for key, part in each._parts.items()
        }
        running = {name for _, _, campaign in inventory.campaigns for name in campaign.types}
        self._types = {
            TYPE_NAMES.index(kind.name): self._source(built, kind)
            if dpa_types is None or kind.name in dpa_types
            else LeftOut(kind.name, inventory, champions, settings)
            for kind in TYPES
            if kind.name in running
        }
        self._click = self._part(built, "click", ["click"], self._click_predictor)
        self._backfill = self._part(
            built, "backfill", ["recommendations"], lambda: Backfill(inventory, champions)
        )
        self._warm_up()

    @property
    def campaigns(self) -> Sequence[tuple[str, str, Campaign]]:
        """Each with its advertiser's id and its own, in the order of `allowance_micros`."""
        return self.inventory.campaigns

    def serve(self, request: AdRequest, profile: Profile, allowance_micros: Numbers) -> list[Ad]:
        """The winning ads, best first. A campaign's allowance is the most that one more click may cost."""
        trace = self._run(request, profile, allowance_micros)
        return [render(lineup, trace.visit, self.inventory) for lineup in trace.lineups]

    def explain(
        self,
        request: AdRequest,
        profile: Profile,
        allowance_micros: Numbers,
        advertiser_id: str,
        product_id: str | None = None,
        campaign_id: str | None = None,
    ) -> Explanation:
        """What `serve` does with an advertiser's product, its campaign, or all that it has."""
        trace = self._run(request, profile, allowance_micros)
        return explain(trace, self.inventory, self._types, advertiser_id, product_id, campaign_id)

    def diagnose(
        self, advertiser_id: str, campaign_id: str, time: int, known: Known | None = None
    ) -> Diagnosis:
        """What keeps a campaign from delivering, whatever the request."""
        return diagnose(self.inventory, self._types, advertiser_id, campaign_id, time, known or Known())

    def _run(self, request: AdRequest, profile: Profile, allowance_micros: Numbers) -> Trace:
        """Every stage but rendering, which only the winners need."""
        inventory, settings = self.inventory, self.settings
        visit = Visit.of(request, profile, allowance_micros, inventory, settings, self.bucket)
        vet = partial(self._vet, visit, self._predict_clicks(visit))
        carousel = request.page.carousel

        candidates = self._gather_and_match(visit)
        vet(candidates)  # filter and score
        preliminary_auction(
            candidates, PROSPECTING, inventory.group_advertisers, settings.prospecting_places, request.count
        )
        ranked = dedupe(candidates, rank(candidates))
        lineups = group(ranked, inventory, settings.carousel_size if carousel else 1)
        fill = partial(self._backfill.fill, vet=partial(self._vet_fillers, visit, vet))
        filled = map(fill, lineups) if carousel else lineups
        return Trace(visit, candidates, ranked, first_price_auction(filled, request.count))

    def _part(
        self,
        built: Mapping[Hashable, Any],
        name: str,
        inputs: Iterable[str] | None,
        build: Callable[[], Part],
    ) -> Part:
        """Models are told apart by identity, which holds while an engine that has them lives.

        A shared part is a shallow copy, so that it need not keep another engine's champions in memory.
        """
        known = {each.name: id(getattr(self.champions, each.name)) for each in fields(Champions)} | dict(
            self.settings
        )
        key = name, *(known[each] for each in (known if inputs is None else inputs))
        part: Part = copy(built[key]) if key in built else build()
        self._parts[key] = part
        return part

    def _source(self, built: Mapping[Hashable, Any], kind: type[Source]) -> Source:
        build = partial(kind, self.inventory, self.champions, self.settings)
        source = self._part(built, kind.name, kind.built_from, build)
        source.champions, source.settings = self.champions, self.settings
        return source

    def _click_predictor(self) -> Predictor | None:
        every_offer = np.arange(len(self.inventory.offers.groups), dtype=np.int32)
        return Predictor(self.champions.click, self.inventory, every_offer) if self.champions.click else None

    def _warm_up(self) -> None:
        """Loads the compiled stages, or compiles them, so that no real request waits for that."""
        inventory, offers = self.inventory, self.inventory.offers
        if not len(offers.groups):
            return
        group_of_one, one = inventory.groups[offers.groups[0]], inventory.shelves.product(offers.products[0])
        product = group_of_one.advertiser_id, one.product_id
        profile = Profile(True, [ShopEvent(0, *product, "purchase")], ["word"], recency={product: "<1h"})
        request = AdRequest("", 0, User("someone", "30", "f", "somewhere", "mobile"), Page())
        self.serve(request, profile, np.zeros(len(self.campaigns), np.int64))
        next(group(np.zeros(1, CANDIDATE), self.inventory, 1))  # with no allowance, nothing got this far

    def _gather_and_match(self, visit: Visit) -> Candidates:
        """One stage, as a type whose products are always the same has matched them to campaigns ahead."""
        return joined(*[dpa_type.gather(visit) for dpa_type in self._types.values()])

    def _vet(self, visit: Visit, predict: Predict, candidates: Candidates) -> None:
        """Fillers go through here too."""
        filter_candidates(candidates, visit.limits)
        score(candidates, predict(candidates), float(visit.request.page.floor_cpm_micros), visit.lot)

    def _vet_fillers(self, visit: Visit, vet: Callable[[Candidates], None], fillers: Candidates) -> None:
        if len(fillers):
            self._types[fillers["dpa_type"][0]].price(visit, fillers)
        vet(fillers)

    def _predict_clicks(self, visit: Visit) -> Predict:
        if self._click is None:
            return lambda candidates: np.full(len(candidates), self.settings.prior_pctr)
        return self._click.for_visit(visit)
