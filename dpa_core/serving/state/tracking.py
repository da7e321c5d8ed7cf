"""What happens to an ad once it is served, and what shops report. Each is counted once.

Every function works inside the caller's transaction, so that many can share one write to disk.
"""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass

from dpa_core.clock import DAY, MINUTE
from dpa_core.serving.buckets import LABELS
from dpa_core.serving.state import history, journal, spend
from dpa_core.serving.state.database import State
from dpa_core.serving.state.forgetting import is_forgotten
from dpa_core.serving.state.journal import Event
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


def record_impression(connection: sqlite3.Connection, ticket: Ticket, now: int) -> bool:
    """Whether it is new. It is stamped with the time of its request, which its features are as of."""
    if not _is_first(connection, ticket.id, ticket.expires_at, now):
        return False
    impression = {
        **_context(connection, ticket),
        "event_id": ticket.id,
        "timestamp": str(ticket.time),
        "bid": micros_as_text(ticket.bid_micros),
        "pctr": repr(ticket.pctr),
    }
    journal.append(connection, "impressions", impression)
    history.remember(connection, "impressions", impression)
    spend.count(connection, ticket.campaign, ticket.bucket, now, impressions=1)
    spend.reserve(connection, ticket.campaign, ticket.bucket, now, ticket.expected_micros)
    return True


def record_click(connection: sqlite3.Connection, ticket: Ticket, budget: Budget, now: int) -> Charge | None:
    """None for a repeat. A click proves its impression, whose own report may have been blocked."""
    record_impression(connection, ticket, now)
    if (shown_at := _first_of("click", connection, ticket)) is None:
        return None
    spend.reserve(connection, ticket.campaign, ticket.bucket, shown_at, -ticket.expected_micros)
    billed = spend.bill(connection, ticket.campaign, ticket.bucket, budget, ticket.bid_micros, now)
    context = _context(connection, ticket)
    click = {"event_id": ticket.id, "timestamp": str(max(now, ticket.time))}
    own = {name: context[name] for name in _ON_CLICKS if name in context}
    journal.append(
        connection, "clicks", {**own, **click, "impression_id": ticket.id, "cost": micros_as_text(billed)}
    )
    history.remember(connection, "clicks", {**context, **click})
    return Charge(billed, ticket.bid_micros - billed)


def record_bill(connection: sqlite3.Connection, ticket: Ticket, price_micros: int, now: int) -> bool:
    """What an exchange charges the network for one impression. The advertiser still pays by the click."""
    record_impression(connection, ticket, now)
    if _first_of("bill", connection, ticket) is None:
        return False
    spend.count(connection, ticket.campaign, ticket.bucket, now, exchange_micros=price_micros)
    return True


def record_event(
    connection: sqlite3.Connection, kind: str, event: Event, catalog_id: str | None, now: int
) -> bool:
    """A pixel event, search or conversion. The log keeps the shop's product id, and history the catalog's."""
    if not _is_first(connection, f"{kind} {event['event_id']}", now + _RETRIES_WITHIN, now):
        return False
    if not is_forgotten(connection, event.get("user_id")):
        journal.append(connection, kind, event)
        history.remember(connection, kind, {**event, "product_id": catalog_id} if catalog_id else event)
    return True


def expire(state: State, now: int) -> None:
    state.delete("counted", "id", "expires_at < ?", now - MINUTE)  # a worker may have just let it in
    with state.write() as connection:
        spend.drop_landed(connection, now)


def _is_first(connection: sqlite3.Connection, event_id: str, expires_at: int, now: int) -> bool:
    insert = "INSERT OR IGNORE INTO counted (id, expires_at, counted_at) VALUES (?, ?, ?)"
    return connection.execute(insert, (event_id, expires_at, now)).rowcount == 1


def _first_of(column: str, connection: sqlite3.Connection, ticket: Ticket) -> int | None:
    """Marks it on the ticket, and gives the time its impression was counted; None if it was marked."""
    update = f"UPDATE counted SET {column} = 1 WHERE id = ? AND NOT {column} RETURNING counted_at"
    return next((time for (time,) in connection.execute(update, [ticket.id]).fetchall()), None)


def _context(connection: sqlite3.Connection, ticket: Ticket) -> Mapping[str, str]:
    """A forgotten user's ads are counted and billed as an anonymous user's."""
    if is_forgotten(connection, ticket.logged.get("user_id")):
        return {name: cell for name, cell in ticket.logged.items() if name in _IMPERSONAL}
    return ticket.logged
