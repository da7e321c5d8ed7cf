"""`POST /openrtb2/bid`."""

from functools import partial
from time import perf_counter

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from dpa_core import clock
from dpa_core.serving.openrtb.bidding import Bidder
from dpa_core.serving.openrtb.objects import BidRequest
from dpa_tasks.server.access import base_url, runtime_of
from dpa_tasks.server.metrics import BIDS
from dpa_tasks.server.quick_route import QuickRoute

router = APIRouter(tags=["OpenRTB"], route_class=QuickRoute)

PATH = "/openrtb2/bid"
_VERSION = {"x-openrtb-version": "2.6"}


@router.post(PATH, responses={204: {"description": "No bid"}, 400: {"description": "Not a bid request"}})
async def bid(request: Request, bid_request: BidRequest) -> Response:
    """OpenRTB 2.6 with Native 1.2. Prices are for a thousand impressions: 1000 · pCTR · bid."""
    runtime = runtime_of(request)
    delivery, currency = runtime.delivery, runtime.workspace.settings.currency
    bidder = Bidder(delivery, currency, base_url(request), partial(runtime.count, delivery))
    now, lookup = clock.now(), None
    if runtime.redis:
        user = bidder.user(bid_request, now)
        lookup = await runtime.redis.look_up(delivery, user.id if user else None, now)
    response = bidder.respond(bid_request, now, lookup)
    late = 0 < (bid_request.tmax or 0) < 1000 * (perf_counter() - request.scope["started"])
    BIDS.labels("late" if late else "bid" if response else "no_bid").inc()
    if late or not response:
        return Response(status_code=204, headers=_VERSION)
    return Response(to_json(response), headers=_VERSION, media_type="application/json")
