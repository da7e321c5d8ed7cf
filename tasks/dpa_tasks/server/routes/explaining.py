"""Why an ad is or is not shown, and what became of one that was. All of it needs the key."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel

from dpa_core import clock
from dpa_core.serving.asking import Asked
from dpa_core.serving.cells import Cell, Id
from dpa_core.serving.explanation import Explanation
from dpa_core.serving.standing import Standing
from dpa_core.serving.state.journal import Arrival, arrivals
from dpa_tasks.server.access import needs_key, runtime_of

router = APIRouter(
    tags=["explanations"],
    dependencies=[Depends(needs_key)],
    responses={401: {"description": "It needs the key"}},
)

_USERS_OFFERED = 50


class Question(Asked):
    advertiser_id: Id
    campaign_id: Cell = None
    product_id: Cell = None
    request_id: Cell = None
    """That of an ad request, so that ties fall as they did for it."""
    bucket: Cell = None
    """In place of the user's own."""


class Choices(BaseModel):
    users: list[str]
    sites: list[str]
    sections: list[str]
    advertisers: list[str]
    buckets: list[str]


@router.post("/v1/explain")
async def explain(request: Request, question: Question) -> Explanation:
    """For an ad request: the stage that dropped a product or campaign, or the parts of its bid."""
    runtime = runtime_of(request)
    asked = question.request(clock.now(), runtime.own_columns)
    asked = replace(asked, id=question.request_id or asked.id)
    about = (question.advertiser_id, question.product_id, question.campaign_id)
    delivery = runtime.delivery
    return await asyncio.to_thread(delivery.explain, asked, *about, delivery.bucket(asked, question.bucket))


@router.get("/v1/campaigns")
async def campaigns(
    request: Request, advertiser_id: str | None = None, campaign_id: str | None = None
) -> list[Standing]:
    """Whether each campaign can deliver, why not, and what it has spent."""
    return await asyncio.to_thread(
        runtime_of(request).delivery.standings, advertiser_id, campaign_id, clock.now()
    )


@router.get("/v1/arrivals")
def arrived(request: Request, impression_id: Annotated[list[Id], Query(max_length=200)]) -> list[Arrival]:
    """These impressions and their clicks, and whether each is in the event store yet."""
    runtime = runtime_of(request)
    return arrivals(runtime.state, runtime.workspace.events, impression_id)


@router.get("/v1/choices", include_in_schema=False)
def choices(request: Request) -> Choices:
    """What the preview offers."""
    runtime = runtime_of(request)
    book = runtime.delivery.engine.inventory.book
    return Choices(
        users=runtime.state.shoppers(_USERS_OFFERED),
        sites=sorted(book.publishers),
        sections=sorted({name for publisher in book.publishers.values() for name in publisher.sections}),
        advertisers=sorted(book.advertisers),
        buckets=sorted(runtime.delivery.experiment.buckets),
    )
