"""What happens to an ad once it is served, and what shops report. Each is counted once.

Every function works inside the caller's transaction, so that many can share one write to disk.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dpa_core.clock import DAY
from dpa_core.serving.buckets import LABELS
from dpa_core.serving.state import history, spend
from dpa_core.serving.state.forgetting import is_forgotten
from dpa_core.serving.state.interface import Call, Event, Transaction
from dpa_core.serving.state.spend import Budget
from dpa_core.serving.state.tickets import Ticket
from dpa_core.text import micros_as_text

_IMPERSONAL = (
    *("advertiser_id", "campaign_id", "product_set_id", "product_group_id", "product_id", "dpa_type"),
    *("category", "product_category", "site", "page_section", "slot", "request_id"),
    *("dpa_type_experiment_id", *LABELS),
)
_ON_CLICKS = ("user_id", "advertiser_id", "campaign_id", "product_id")
_RETRIES_WITHIN = 2 * DAY
"""A shop's event is known again for this long. The event store knows it for ever."""


@dataclass(frozen=True)
class Charge:
    billed_micros: int
    waived_micros: int


def record_impression(transaction: Transaction, ticket: Ticket, now: int) -> bool:
    """Whether it is new. It is stamped with the time of its request, which its features are as of."""
    if not transaction.is_first(ticket.id, ticket.expires_at, now):
        return False
    impression = {
        **_context(transaction, ticket),
        "event_id": ticket.id,
        "timestamp": str(ticket.time),
        "bid": micros_as_text(ticket.bid_micros),
        "pctr": repr(ticket.pctr),
    }
    transaction.append("impressions", [impression])
    history.remember(transaction, "impressions", impression)
    spend.count(transaction, ticket.campaign, ticket.bucket, now, impressions=1)
    spend.reserve(transaction, ticket.campaign, ticket.bucket, now, ticket.expected_micros)
    return True


def record_click(transaction: Transaction, ticket: Ticket, budget: Budget, now: int) -> Charge | None:
    """None for a repeat. A click proves its impression, whose own report may have been blocked."""
    record_impression(transaction, ticket, now)
    if (shown_at := transaction.first_of("click", ticket.id, ticket.expires_at, now)) is None:
        return None
    spend.reserve(transaction, ticket.campaign, ticket.bucket, shown_at, -ticket.expected_micros)
    billed = spend.bill(transaction, ticket.campaign, ticket.bucket, budget, ticket.bid_micros, now)
    context = _context(transaction, ticket)
    click = {"event_id": ticket.id, "timestamp": str(max(now, ticket.time))}
    own = {name: context[name] for name in _ON_CLICKS if name in context}
    transaction.append(
        "clicks", [{**own, **click, "impression_id": ticket.id, "cost": micros_as_text(billed)}]
    )
    history.remember(transaction, "clicks", {**context, **click})
    return Charge(billed, ticket.bid_micros - billed)


def record_bill(transaction: Transaction, ticket: Ticket, price_micros: int, now: int) -> bool:
    """What an exchange charges the network for one impression. The advertiser still pays by the click."""
    record_impression(transaction, ticket, now)
    if transaction.first_of("bill", ticket.id, ticket.expires_at, now) is None:
        return False
    spend.count(transaction, ticket.campaign, ticket.bucket, now, exchange_micros=price_micros)
    return True


def record_event(transaction: Transaction, kind: str, event: Event, catalog_id: str | None, now: int) -> bool:
    """A pixel event, search or conversion. The log keeps the shop's product id, and history the catalog's."""
    if not transaction.is_first(f"{kind} {event['event_id']}", now + _RETRIES_WITHIN, now):
        return False
    if not is_forgotten(transaction, event.get("user_id")):
        transaction.append(kind, [event])
        history.remember(transaction, kind, {**event, "product_id": catalog_id} if catalog_id else event)
    return True


def record_events(
    transaction: Transaction, events: Sequence[tuple[str, Event, str | None]], now: int
) -> list[bool]:
    return [record_event(transaction, *each, now) for each in events]


RULES: Mapping[str, Callable[..., Any]] = {
    rule.__name__: rule for rule in (record_impression, record_click, record_bill, record_events)
}
"""What a `Call` may name. Calls wait on disk across an upgrade, so names and arguments stay as they are."""


def record_all(transaction: Transaction, calls: Sequence[Call]) -> list[Any]:
    return [rule(transaction, *arguments) for rule, arguments in calls]


def _context(transaction: Transaction, ticket: Ticket) -> Mapping[str, str]:
    """A forgotten user's ads are counted and billed as an anonymous user's."""
    if is_forgotten(transaction, ticket.logged.get("user_id")):
        return {name: cell for name, cell in ticket.logged.items() if name in _IMPERSONAL}
    return ticket.logged
