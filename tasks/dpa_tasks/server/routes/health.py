"""Readiness and metrics."""

from collections.abc import Iterator
from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric
from prometheus_client.core import GaugeMetricFamily
from pydantic import BaseModel, ConfigDict

from dpa_tasks.server.access import runtime_of
from dpa_tasks.server.metrics import exposition

router, liveness = APIRouter(tags=["operations"]), APIRouter(tags=["operations"])


class BucketHealth(BaseModel):
    share: float
    models: dict[str, int]


class Health(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    status: str = "ok"
    champions: dict[str, int]
    """The version of each model that serves."""
    experiment_id: str | None
    """Of the experiment that runs. One that waits for a model is named under `failing`."""
    buckets: dict[str, BucketHealth]
    catalog_version: int
    campaigns: int
    events_waiting: int
    """Acknowledged, and not yet in the event store."""
    redis: Literal["up", "down"] | None
    """While it is down, only campaigns with no budget serve, and events wait on this server's disk."""
    failing: list[str]
    """Background jobs whose last try failed. The log says why, and ads go on."""


@liveness.get("/ping", status_code=204)
async def ping() -> Response:
    """Does nothing, for a liveness probe."""
    return Response(status_code=204)


@router.get("/health")
async def health(request: Request) -> Health:
    """200 once this worker can serve."""
    runtime = runtime_of(request)
    delivery = runtime.delivery
    engine, redis = delivery.engine, runtime.redis
    waiting = await redis.waiting() if redis else runtime.state.waiting()
    return Health(
        champions=engine.champions.versions,
        experiment_id=delivery.experiment.id,
        buckets={
            bucket.name: BucketHealth(share=bucket.share, models=own.champions.versions)
            for bucket, own in delivery.engines.items()
            if bucket.name
        },
        catalog_version=engine.inventory.version,
        campaigns=len(engine.campaigns),
        events_waiting=waiting,
        redis=None if redis is None else "up" if redis.is_up else "down",
        failing=runtime.troubles(),
    )


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    return Response(exposition(_gauges(await health(request))), media_type=CONTENT_TYPE_LATEST)


def _gauges(now: Health) -> Iterator[Metric]:
    champions = GaugeMetricFamily("dpa_champion_version", "The version that serves", labels=["model"])
    for model, version in now.champions.items():
        champions.add_metric([model], version)
    yield champions
    shares = GaugeMetricFamily("dpa_bucket_share", "Of users and budgets", labels=["experiment_id", "bucket"])
    for name, bucket in now.buckets.items():
        shares.add_metric([now.experiment_id or "", name], bucket.share)
    yield shares
    yield GaugeMetricFamily("dpa_catalog_version", "Of catalogs and campaigns", now.catalog_version)
    yield GaugeMetricFamily(
        "dpa_events_waiting", "Acknowledged, and not yet in the event store", now.events_waiting
    )
    if now.redis:
        yield GaugeMetricFamily("dpa_redis_up", "Whether budgets can be checked", now.redis == "up")
    yield GaugeMetricFamily("dpa_failing_jobs", "Background jobs whose last try failed", len(now.failing))
