"""`POST /v1/ads`, and the preview's way to it."""

from functools import cache

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json

from dpa_core import clock
from dpa_core.serving.ads import Ad
from dpa_core.serving.asking import Asked
from dpa_core.serving.cells import Cell
from dpa_core.serving.delivery import Delivery
from dpa_core.serving.request import AdRequest
from dpa_tasks.server.access import base_url, needs_key, opts_out, runtime_of
from dpa_tasks.server.metrics import ADS
from dpa_tasks.server.quick_route import QuickRoute

router = APIRouter(tags=["ads"], route_class=QuickRoute)
previewing = APIRouter(tags=["explanations"], dependencies=[Depends(needs_key)])

_NOTHING = Asked()
_counter = cache(ADS.labels)


class _Documented(BaseModel):
    """These only describe the reply, which is built as dicts for speed."""

    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid")


class ShownProduct(_Documented):
    product_id: str
    title: str
    price: float
    regular_price: float
    currency: str | None
    """The catalog's own."""
    image_url: str
    bid: float
    """What a click on it costs, in the workspace's currency."""
    impression_id: str
    """The `event_id` of its impression, and of its click."""
    impression_url: str
    """Fetch it when the product is seen."""
    click_url: str


class ShownAd(_Documented):
    advertiser_id: str
    sponsor: str
    campaign_id: str
    dpa_type: str
    bid: float
    """Its first product's, and the most that any click costs."""
    pctr: float
    products: list[ShownProduct]


class ShownAds(_Documented):
    ads: list[ShownAd]
    request_id: str
    champions: dict[str, int]
    """The version of each model that chose them."""
    bucket: str | None
    """The experiment's bucket that the user is in."""


class Previewed(Asked):
    bucket: Cell = None
    """In place of the user's own. The ads' tracking URLs then count nothing."""


@router.post("/v1/ads", response_model=ShownAds)
async def ads(request: Request, asked: Asked = _NOTHING) -> Response:
    """The best ads, at most one of each advertiser. `Sec-GPC: 1` or `DNT: 1` drops the user."""
    runtime = runtime_of(request)
    delivery = runtime.delivery
    ad_request = asked.request(clock.now(), runtime.own_columns, personal=not opts_out(request))
    runtime.count(delivery, ad_request)
    return await _reply(request, delivery, ad_request)


@previewing.post("/v1/preview", response_model=ShownAds, responses={401: {"description": "It needs the key"}})
async def preview(request: Request, asked: Previewed) -> Response:
    """As /v1/ads, but it is not logged as a request, and may look at any bucket."""
    runtime = runtime_of(request)
    ad_request = asked.request(clock.now(), runtime.own_columns)
    return await _reply(request, runtime.delivery, ad_request, asked.bucket)


async def _reply(
    asking: Request, delivery: Delivery, request: AdRequest, named: str | None = None
) -> Response:
    redis, base, bucket = runtime_of(asking).redis, base_url(asking), delivery.bucket(request, named)
    lookup = await redis.look_up(delivery, request.user.id, request.time) if redis else None
    served = delivery.ads(request, bucket=bucket, lookup=lookup)
    reply = {
        "ads": [_shown(delivery, base, request, ad, counted=named is None) for ad in served],
        "request_id": request.id,
        "champions": delivery.engines[bucket].champions.versions,
        "bucket": bucket.name or None,
    }
    return Response(to_json(reply), media_type="application/json")


def _shown(delivery: Delivery, base: str, request: AdRequest, ad: Ad, counted: bool) -> dict[str, object]:
    _counter(ad.dpa_type).inc()
    products = []
    for product, ticket in zip(ad.products, delivery.issue(request, ad, counted), strict=True):
        impression_url, click_url = delivery.urls(base, ticket, "impression", "click")
        products.append(
            {
                "product_id": product.product_id,
                "title": product.title,
                "price": product.price_micros / 1e6,
                "regular_price": product.regular_price_micros / 1e6,
                "currency": product.currency,
                "image_url": product.image_url,
                "bid": ticket.bid_micros / 1e6,
                "impression_id": ticket.id,
                "impression_url": impression_url,
                "click_url": click_url,
            }
        )
    return {
        "advertiser_id": ad.advertiser_id,
        "sponsor": ad.sponsor,
        "campaign_id": ad.campaign_id,
        "dpa_type": ad.dpa_type,
        "bid": ad.bid_micros / 1e6,
        "pctr": ad.pctr,
        "products": products,
    }
