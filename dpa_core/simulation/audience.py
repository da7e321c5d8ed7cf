"""People in front of dpa's ads: they ask for them, see those that win, click, buy and tire."""

import heapq
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from dpa_core.clock import DAY, MINUTE
from dpa_core.serving.ads import Ad
from dpa_core.serving.buckets import Bucket
from dpa_core.serving.delivery import Delivery
from dpa_core.serving.request import AdRequest, Page, User
from dpa_core.serving.state import tracking
from dpa_core.serving.state.allowances import Allowance
from dpa_core.serving.state.interface import Call, Event
from dpa_core.serving.state.request_log import RequestLog
from dpa_core.serving.state.tickets import Ticket
from dpa_core.simulation.draws import Draws, Floats, Integers
from dpa_core.simulation.notebook import Notebook, Showing
from dpa_core.simulation.oracle import bidders
from dpa_core.simulation.population import PAGES
from dpa_core.simulation.rates import click_rate, conversion_rate, fates
from dpa_core.simulation.shopping import orders
from dpa_core.simulation.visits import Visits
from dpa_core.simulation.world import World

_TICK = 5 * MINUTE
"""Requests are served for this long, and then all that came of them is tracked in one commit."""
_FATIGUE_HALF_LIFE = 3 * DAY


class _Ticking(Delivery):
    """Nothing is billed inside a tick, so spend is read once in each, and what is set aside stays so."""

    def __init__(self, delivery: Delivery) -> None:
        vars(self).update(vars(delivery))

    def tick(self, now: int) -> None:
        self._allowances = super()._read_allowances(now)

    def _read_allowances(self, now: int) -> dict[Bucket, Allowance]:
        return self._allowances


class _Shown(NamedTuple):
    visit: int
    ticket: Ticket
    filler: bool


class _Order(NamedTuple):
    time: int
    click_id: str
    person: int
    product: int


class Audience:
    def __init__(self, world: World, start: int, requests_per_hour: float, shadow_share: float = 0) -> None:
        """The oracles bid on `shadow_share` of the requests."""
        self._world, self._start = world, start
        self._per_hour, self._shadow_share = requests_per_hour, shadow_share
        self._numbers = {
            key: row for row, key in enumerate(world.products["advertiser_id", "product_id"].rows())
        }
        self._seen = np.zeros((world.people.height, world.advertisers))
        self._clicks: list[tuple[int, Ticket]] = []
        self._orders: list[_Order] = []

    def browse(self, delivery: Delivery, start: int, end: int) -> Notebook:
        """Serves and tracks [start, end). Later clicks and purchases wait for a later call."""
        world, delivery, notebook = self._world, _Ticking(delivery), Notebook(self._numbers)
        visits = Visits.between(world, start, end, self._per_hour)
        requests, rivals = list(_requests(visits, world)), visits.rival_cpm(world)
        sampled = Draws(world.seed, visits.serial).chance("shadowed", self._shadow_share)
        oracles, log = bidders(delivery, world), RequestLog(delivery.state)
        for since, until in pairwise([*range(start, end, _TICK), end]):
            delivery.tick(since)
            shown: list[_Shown] = []
            for row in range(*visits.time.searchsorted([since, until])):
                request = requests[row]
                won = self._winners(delivery.ads(request), rivals[row])
                log.add(delivery.request_event(request))
                if sampled[row]:
                    rates = self._rates(visits[row : row + 1], np.arange(world.products.height), slot=1)
                    would_win = {
                        name: self._winners(bid(request, *rates), rivals[row])
                        for name, bid in oracles.items()
                    }
                    notebook.shadow(request, delivery.bucket(request), {"dpa": won, **would_win}, *rates)
                for ad in won:
                    tickets = zip(delivery.issue(request, ad), ad.products, strict=True)
                    shown += [_Shown(row, ticket, product.filler) for ticket, product in tickets]
            if shown:
                notebook.showings.append(self._show(visits, shown))
            log.flush()
            notebook.charges |= self._track(delivery, [each.ticket for each in shown], until)
        return notebook

    def _winners(self, ads: list[Ad], rival_cpm: float) -> list[Ad]:
        """An exchange is offered 1000 · pCTR · bid. A product that the world lacks never wins."""
        return [
            ad
            for ad in ads
            if ad.pctr * ad.bid_micros / 1000 > rival_cpm
            and all((ad.advertiser_id, product.product_id) in self._numbers for product in ad.products)
        ]

    def _rates(self, visits: Visits, product: Integers, slot: Integers | int) -> tuple[Floats, Floats]:
        world = self._world
        views = self._seen[visits.person, world.product["shop"][product]] / self._freshness(visits.time)
        return click_rate(world, visits, product, slot, views), conversion_rate(world, visits, product)

    def _freshness(self, time: Integers) -> Floats:
        """A view counts this much in `_seen`, so that older ones fade without being touched."""
        return np.asarray(np.exp2((time - self._start) / _FATIGUE_HALF_LIFE))

    def _show(self, visits: Visits, shown: list[_Shown]) -> Showing:
        rows, tickets, fillers = zip(*shown, strict=True)
        visits, logs = visits[np.array(rows)], [ticket.logged for ticket in tickets]
        product = np.array([self._numbers[log["advertiser_id"], log["product_id"]] for log in logs])
        slot = np.array([int(log["slot"]) for log in logs])
        ctr, cvr = self._rates(visits, product, slot)
        fate = fates(self._world, visits, product, ctr, cvr)
        viewers = visits.person, self._world.product["shop"][product]
        np.add.at(self._seen, viewers, self._freshness(visits.time) * (slot == 1))
        for at in np.flatnonzero(fate.clicked):
            heapq.heappush(self._clicks, (int(fate.clicked_at[at]), tickets[at]))
        for at in np.flatnonzero(fate.converted):
            order = _Order(int(fate.converted_at[at]), tickets[at].id, visits.person[at], product[at])
            heapq.heappush(self._orders, order)
        return Showing(tickets, fillers, ctr, cvr, np.where(fate.converted, fate.converted_at, 0))

    def _track(self, delivery: Delivery, shown: list[Ticket], until: int) -> dict[str, int]:
        """Returns what each click was billed."""
        clicks = []
        while self._clicks and self._clicks[0][0] < until:
            clicks.append(heapq.heappop(self._clicks))
        calls = [
            *(Call(tracking.record_impression, (ticket, ticket.time)) for ticket in shown),
            *(
                Call(tracking.record_click, (ticket, delivery.budget(ticket), time))
                for time, ticket in clicks
            ),
            Call(tracking.record_events, (list(self._due_orders(until)), until)),
        ]
        charges = delivery.state.commit(tracking.record_all, calls)[len(shown) : -1]
        return {
            ticket.id: charge.billed_micros
            for (_, ticket), charge in zip(clicks, charges, strict=True)
            if charge
        }

    def _due_orders(self, until: int) -> Iterator[tuple[str, Event, None]]:
        due = []
        while self._orders and self._orders[0].time < until:
            due.append(heapq.heappop(self._orders))
        if due:
            time, click_ids, person, product = zip(*due, strict=True)
            reports = orders(self._world, pl.Series(click_ids), *map(np.array, (time, person, product)))
            for kind, events in zip(("conversions", "pixel"), reports, strict=True):
                for cells in events.rename({"time": "timestamp"}).iter_rows(named=True):
                    yield kind, {name: str(cell) for name, cell in cells.items() if cell is not None}, None


def _requests(visits: Visits, world: World) -> Iterator[AdRequest]:
    context = visits.context(world).cast(pl.String).iter_rows()
    counts = PAGES["ads"].gather(visits.page)
    for time, count, (request_id, *user, site, section, text) in zip(
        visits.time.tolist(), counts, context, strict=True
    ):
        yield AdRequest(
            request_id, time, User(*user), Page(site, section, text=text, carousel=count == 1), count
        )
