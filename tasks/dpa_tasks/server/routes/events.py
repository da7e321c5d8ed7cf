"""`POST /v1/events`: what shops report."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request
from pydantic import BaseModel

from dpa_core import clock
from dpa_core.feeds.payloads import shop_events
from dpa_core.serving.cells import Id
from dpa_core.serving.reports import MOST_EVENTS, PixelEvent, Report, Reports, Search
from dpa_core.serving.state.interface import Deferred, Event
from dpa_core.serving.state.tracking import record_events
from dpa_tasks.server.access import has_key, key_needed, needs_key, opts_out, runtime_of
from dpa_tasks.server.metrics import EVENTS
from dpa_tasks.server.runtime import Runtime

router = APIRouter(tags=["events"], responses={401: {"description": "It needs the key"}})

_PAYLOAD_ROWS: dict[str, type[Report]] = {"pixel": PixelEvent, "searches": Search}
_MOST_FROM_A_BROWSER = 50
_MOST_PAYLOAD_ROWS = 20 * MOST_EVENTS


class Receipt(BaseModel):
    accepted: int
    duplicates: int
    ignored: int = 0


@router.post("/v1/events")
async def events(request: Request, reports: Reports, keyed: Annotated[bool, Depends(has_key)]) -> Receipt:
    """One event, or a list of them, taken whole or not at all. A reply of 200 means that they are on disk.

    A browser, with no key, may report views, add-to-carts and searches.
    """
    runtime, now = runtime_of(request), clock.now()
    reported = [(each.stored_as, each.event(now, keyed)) for each in reports.events]
    if not keyed:
        if any(report.needs_key for report in reports.events):
            raise key_needed("Purchases and conversions move money, so the shop's server must send them.")
        if len(reported) > _MOST_FROM_A_BROWSER:
            raise key_needed(f"More than {_MOST_FROM_A_BROWSER} events at once need the key.")
        owners = {event["advertiser_id"] for _, event in reported if "advertiser_id" in event}
        if unknown := owners - runtime.delivery.engine.inventory.advertisers:
            raise key_needed(f"{min(unknown)} has no catalog or campaigns, so its events need the key.")
        if opts_out(request):
            return Receipt(accepted=0, duplicates=0, ignored=len(reported))
    return await record(runtime, reported)


@router.post("/v1/events/payload", dependencies=[Depends(needs_key)])
async def payload(
    request: Request, advertiser_id: Annotated[Id, Query()], body: Annotated[dict[str, Any], Body()]
) -> Receipt:
    """A body of Meta's Conversions API or of GA4's Measurement Protocol, as the shop already sends it."""
    runtime, now = runtime_of(request), clock.now()
    found = await asyncio.to_thread(
        shop_events, body, advertiser_id, runtime.workspace.settings.currency, now
    )
    if sum(map(len, found.rows.values())) > _MOST_PAYLOAD_ROWS:
        raise HTTPException(
            413, f"It has more than {_MOST_PAYLOAD_ROWS:,} items, the limit. Send fewer at once."
        )
    rows = [
        (kind, _checked(_PAYLOAD_ROWS[kind], row, now)) for kind, own in found.rows.items() for row in own
    ]
    return (await record(runtime, rows)).model_copy(update={"ignored": found.ignored.total()})


async def record(runtime: Runtime, reported: Sequence[tuple[str, Event]]) -> Receipt:
    now, catalog_ids = clock.now(), await _catalog_ids(runtime, reported)
    events = [(kind, event, catalog_ids.get(place)) for place, (kind, event) in enumerate(reported)]
    try:
        new = await runtime.recorder.record(record_events, events, now)
    except Deferred:
        for kind, _ in reported:
            EVENTS.labels(kind, "deferred").inc()
        return Receipt(accepted=len(reported), duplicates=0)
    for (kind, _), is_new in zip(reported, new, strict=True):
        EVENTS.labels(kind, "counted" if is_new else "repeated").inc()
    return Receipt(accepted=sum(new), duplicates=len(new) - sum(new))


async def _catalog_ids(runtime: Runtime, reported: Sequence[tuple[str, Event]]) -> dict[int, str]:
    """By place, for the pixel events of advertisers whose pixel has ids of its own."""
    sent = {
        place: (event["advertiser_id"], event["product_id"])
        for place, (kind, event) in enumerate(reported)
        if kind == "pixel" and event["advertiser_id"] in runtime.shop_ids.rules
    }
    if not sent:
        return {}
    editions = runtime.delivery.engine.inventory.catalogs
    found = await asyncio.to_thread(runtime.shop_ids.of, list(sent.values()), editions, clock.now())
    return dict(zip(sent, found, strict=True))


def _checked(form: type[Report], row: dict[str, str | None], now: int) -> Event:
    """Its id stays as a file of the same payload would have it, and so do other cells, such as `quantity`."""
    report = form.model_validate({name: cell for name, cell in row.items() if name in form.model_fields})
    others = {
        name: cell.encode(errors="replace").decode()
        for name, cell in row.items()
        if cell and name not in form.model_fields
    }
    return {
        **others,
        **report.event(now, keyed=True),
        **({"event_id": report.event_id} if report.event_id else {}),
    }
