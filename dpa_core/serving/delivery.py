"""The engine, with buckets, users' history, budgets and tickets around it. The clock is passed in."""

import secrets
import threading
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from dpa_core.clock import HOUR
from dpa_core.errors import DpaError
from dpa_core.serving.ads import Ad
from dpa_core.serving.buckets import Assignment, Bucket
from dpa_core.serving.champions import Aliased
from dpa_core.serving.engine import Engine
from dpa_core.serving.experiment import bucket_engines
from dpa_core.serving.experiment_settings import NO_EXPERIMENT, ExperimentSettings
from dpa_core.serving.explanation import Explanation
from dpa_core.serving.request import AdRequest, Profile
from dpa_core.serving.settings import ServingSettings
from dpa_core.serving.standing import Standing, standings
from dpa_core.serving.state.allowances import Allowance, allow, allow_unchecked
from dpa_core.serving.state.history import ANONYMOUS, read_profile
from dpa_core.serving.state.interface import Event, State
from dpa_core.serving.state.keys import url_secret
from dpa_core.serving.state.pacing import Pacer
from dpa_core.serving.state.spend import Budget
from dpa_core.serving.state.spend_reader import SpendReader
from dpa_core.serving.state.tickets import Purpose, Seal, Ticket
from dpa_core.text import one_text

_FRESH_FOR = 200_000
"""Microseconds for which a reading of what all workers have spent is used."""


class Lookup(NamedTuple):
    """What a request has learned of the serving state."""

    profile: Profile
    spend_is_known: bool = True


UNREACHED = Lookup(ANONYMOUS, spend_is_known=False)


def request_id(now: int) -> str:
    """They sort by time, which keeps the tables that list them compact."""
    return f"{now:x}{secrets.token_hex(6)}"


class Delivery:
    """For one engine. Any thread may look up or explain, and one serves."""

    def __init__(
        self,
        engine: Engine,
        state: State,
        settings: ServingSettings,
        experiment: ExperimentSettings = NO_EXPERIMENT,
        aliased: Aliased | None = None,
        like: Collection[Engine] = (),
    ) -> None:
        """`engine` serves as usual. Each bucket's is made from it, with parts of any engines `like` it."""
        self.engine, self.state, self.settings, self.aliased = engine, state, settings, aliased or {}
        self.awaited = [alias for alias in experiment.aliases if alias not in self.aliased]
        """Models and aliases without which the experiment does not run, or a bucket would be mislabelled."""
        self.experiment = NO_EXPERIMENT if self.awaited else experiment
        self.assignment = Assignment(self.experiment)
        self.engines = bucket_engines(engine, self.assignment.buckets, self.experiment, self.aliased, like)
        self.seal = Seal(url_secret(state, settings))
        self._numbers = engine.inventory.campaign_numbers
        self._pacer = Pacer([campaign for _, _, campaign in engine.campaigns])
        self._spends = SpendReader(self._numbers, self.assignment.buckets)
        self._allowances: dict[Bucket, Allowance] = {}
        self._unchecked = allow_unchecked(self._pacer)
        self._read_at: int | None = None
        self._reading = threading.Lock()

    def bucket(self, request: AdRequest, name: str | None = None) -> Bucket:
        """The request's own, unless an operator names one to look at."""
        if name is None:
            return self.assignment.of(request)
        if name not in self.experiment.buckets:
            known = ", ".join(sorted(self.experiment.buckets))
            raise DpaError(
                f"No bucket is named {name}. " + (f"Use one of: {known}." if known else "No experiment runs.")
            )
        return next(bucket for bucket in self.engines if bucket.name == name)

    def knows_spend(self, now: int) -> bool:
        return self._read_at is not None and abs(now - self._read_at) <= _FRESH_FOR

    def look_up(self, user_id: str | None, now: int) -> Lookup:
        """All that serving asks of the state. A caller who must not wait for it does this elsewhere."""
        if not self.knows_spend(now):
            with self._reading:
                if not self.knows_spend(now):
                    self._allowances, self._read_at = self._read_allowances(now), now
        return Lookup(read_profile(self.state, user_id, now))

    def ads(
        self,
        request: AdRequest,
        on_exchange: bool = False,
        bucket: Bucket | None = None,
        lookup: Lookup | None = None,
    ) -> list[Ad]:
        bucket = bucket or self.bucket(request)
        profile, spend_is_known = lookup or self.look_up(request.user.id, request.time)
        micros, losing, *_ = self._allowances[bucket] if spend_is_known else self._unchecked
        return self.engines[bucket].serve(request, profile, micros * ~losing if on_exchange else micros)

    def request_event(self, request: AdRequest) -> Event:
        """Its row of `requests`, filled or not. The cells are those that its impressions have."""
        cells = {
            "user_id": request.user.id,
            "site": request.page.site,
            **self.bucket(request).labels(request.context),
        }
        event = {name: cell for name, text in cells.items() if text and (cell := one_text(text))}
        return {"event_id": request.id, "timestamp": str(request.time), **event}

    def issue(self, request: AdRequest, ad: Ad, counted: bool = True) -> Iterator[Ticket]:
        """A ticket for each product. Their expected cost is set aside until spend is next read."""
        number, bucket = self._numbers[ad.advertiser_id, ad.campaign_id], self.bucket(request)
        budget = self._pacer.budgets[number]
        expires_at = request.time + int(self.settings.tracking_hours * HOUR) if counted else 0
        if counted:
            self._set_aside(bucket, number, round(sum(each.bid_micros * each.pctr for each in ad.products)))
        for slot, product in enumerate(ad.products, 1):
            yield Ticket(
                f"{request.id}-{number}-{slot}",
                request.time,
                expires_at,
                product.link,
                product.bid_micros,
                product.pctr,
                budget.daily_micros,
                budget.total_micros,
                product.logged,
                bucket,
            )

    def urls(self, base_url: str, ticket: Ticket, *purposes: Purpose) -> list[str]:
        tokens = self.seal.close(ticket, *purposes)
        return [f"{base_url}/v1/{purpose}/{token}" for purpose, token in zip(purposes, tokens, strict=True)]

    def budget(self, ticket: Ticket) -> Budget:
        """Its campaign's, as it is now."""
        number = self._numbers.get(ticket.campaign)
        if number is None:
            return Budget(ticket.daily_budget_micros, ticket.total_budget_micros)
        return self._pacer.budgets[number]

    def note_charge(self, ticket: Ticket, micros: int) -> None:
        """This worker's own clicks count at once, and others' when spend is next read."""
        if (number := self._numbers.get(ticket.campaign)) is not None:
            self._set_aside(ticket.bucket, number, micros)

    def explain(
        self,
        request: AdRequest,
        advertiser_id: str,
        product_id: str | None,
        campaign_id: str | None,
        bucket: Bucket | None = None,
    ) -> Explanation:
        bucket = bucket or self.bucket(request)
        profile = read_profile(self.state, request.user.id, request.time)
        micros = self._read_allowances(request.time)[bucket].micros
        found = self.engines[bucket].explain(request, profile, micros, advertiser_id, product_id, campaign_id)
        if not bucket.experiment_id:
            return found
        return replace(found, summary=f"In {bucket.title}, {found.summary}", bucket=bucket.name or None)

    def standings(self, advertiser_id: str | None, campaign_id: str | None, now: int) -> list[Standing]:
        """Of one campaign, an advertiser's, or all."""
        numbers = [
            number
            for number, (owner, name, _) in enumerate(self.engine.campaigns)
            if advertiser_id in (None, owner) and campaign_id in (None, name)
        ]
        if not numbers and (advertiser_id or campaign_id):
            asked = " of ".join(filter(None, [campaign_id, advertiser_id]))
            raise DpaError(f"No campaign matches {asked}. `dpa campaigns` lists them.")
        allowances = self._read_allowances(now)
        return list(standings(self.state, self.engines, self._pacer, allowances, numbers, now))

    def _read_allowances(self, now: int) -> dict[Bucket, Allowance]:
        limit, buckets = round(self.settings.exchange_loss_limit * 1_000_000), self.assignment.buckets
        return allow(self._spends.read(self.state, now), buckets, self._pacer, limit, now)

    def _set_aside(self, bucket: Bucket, number: int, micros: int) -> None:
        if allowance := self._allowances.get(bucket):
            allowance.micros[number] -= micros
