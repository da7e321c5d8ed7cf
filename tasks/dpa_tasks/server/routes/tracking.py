"""The tracking URLs. A reply that is no error means that the event is on disk."""

import re
from collections.abc import Awaitable
from decimal import Decimal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from dpa_core import clock
from dpa_core.serving.state.interface import Deferred, T
from dpa_core.serving.state.tickets import Purpose, Ticket
from dpa_core.serving.state.tracking import record_bill, record_click, record_impression
from dpa_tasks.server.access import runtime_of
from dpa_tasks.server.metrics import BILLED, BUCKET_BILLED, EVENTS, WAIVED

router = APIRouter(tags=["tracking"], responses={403: {"description": "Not a URL that this server made"}})

_CLICK_ID = re.compile(r"\{click_id\}|%7Bclick_id%7D", re.IGNORECASE)
_PRICE = re.compile(r"[0-9]{1,9}(\.[0-9]{0,30})?")


@router.get("/v1/impression/{token}", status_code=204, responses={410: {"description": "Expired"}})
@router.post("/v1/impression/{token}", status_code=204, include_in_schema=False)  # navigator.sendBeacon
async def impression(request: Request, token: str) -> None:
    """Counts the impression, once."""
    ticket, now = _open(request, token, "impression"), clock.now()
    if _has_expired("impression", ticket, now):
        raise HTTPException(410, "This URL has expired.")
    await _counted("impression", runtime_of(request).recorder.record(record_impression, ticket, now))


@router.get("/v1/click/{token}", status_code=302, response_class=RedirectResponse)
async def click(request: Request, token: str) -> Response:
    """Charges the winning bid once, and leads to the product. If expired, it only leads there."""
    runtime, ticket, now = runtime_of(request), _open(request, token, "click"), clock.now()
    if not _has_expired("click", ticket, now):
        budget = runtime.delivery.budget(ticket)
        if charge := await _counted("click", runtime.recorder.record(record_click, ticket, budget, now)):
            runtime.delivery.note_charge(ticket, charge.billed_micros)
            BILLED.inc(charge.billed_micros)
            BUCKET_BILLED.labels(ticket.bucket.experiment_id, ticket.bucket.name).inc(charge.billed_micros)
            WAIVED.inc(charge.waived_micros)
    return RedirectResponse(_CLICK_ID.sub(ticket.id, ticket.link), 302)


@router.get("/v1/win/{token}", status_code=204)
@router.post("/v1/win/{token}", status_code=204, include_in_schema=False)
async def win(request: Request, token: str) -> None:
    """An exchange's `nurl`. A win is not yet an impression, so only the metrics count it."""
    if not _has_expired("win", _open(request, token, "win"), clock.now()):
        EVENTS.labels("win", "counted").inc()


@router.get("/v1/bill/{token}", status_code=204)
@router.post("/v1/bill/{token}", status_code=204, include_in_schema=False)
async def bill(request: Request, token: str, price: str = "") -> None:
    """An exchange's `burl`: the impression, and its clearing price for a thousand.

    A price above our bid, or one that is no number, counts as our bid. `AUDIT` counts nothing.
    """
    ticket, now = _open(request, token, "bill"), clock.now()
    if price == "AUDIT" or _has_expired("bill", ticket, now):
        return
    offered = ticket.expected_micros
    micros = min(round(Decimal(price) * 1000), offered) if _PRICE.fullmatch(price) else offered
    await _counted("bill", runtime_of(request).recorder.record(record_bill, ticket, micros, now))


def _open(request: Request, token: str, purpose: Purpose) -> Ticket:
    if ticket := runtime_of(request).delivery.seal.open(token, purpose):
        return ticket
    EVENTS.labels(purpose, "invalid").inc()
    raise HTTPException(403, "This server did not make this URL, or it has been changed.")


def _has_expired(purpose: Purpose, ticket: Ticket, now: int) -> bool:
    if expired := now >= ticket.expires_at:
        EVENTS.labels(purpose, "expired").inc()
    return expired


async def _counted(purpose: Purpose, recording: Awaitable[T]) -> T | None:
    try:
        outcome = await recording
    except Deferred:
        EVENTS.labels(purpose, "deferred").inc()
        return None
    EVENTS.labels(purpose, "counted" if outcome else "repeated").inc()
    return outcome
