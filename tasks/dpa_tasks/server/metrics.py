"""Prometheus metrics. Under `dpa serve` the workers' counts are summed, whichever one is asked."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest, multiprocess
from prometheus_client.registry import Collector

_COUNTED = CollectorRegistry()
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)

REQUESTS = Histogram(
    "dpa_request_seconds", "Time to answer", ["route", "status"], buckets=_SECONDS, registry=_COUNTED
)
ADS = Counter("dpa_ads", "Ads returned by /v1/ads", ["dpa_type"], registry=_COUNTED)
BIDS = Counter("dpa_bid_requests", "OpenRTB requests: bid, no_bid or late", ["outcome"], registry=_COUNTED)
EVENTS = Counter(
    "dpa_events",
    "Reported events: counted, repeated, deferred, expired or invalid",
    ["kind", "outcome"],
    registry=_COUNTED,
)
BILLED = Counter("dpa_billed_micros", "Charged for clicks", registry=_COUNTED)
WAIVED = Counter("dpa_waived_micros", "Not charged, as the budget had ended", registry=_COUNTED)
_BUCKET = ["experiment_id", "bucket"]
AD_REQUESTS = Counter("dpa_ad_requests", "Ad requests, filled or not", _BUCKET, registry=_COUNTED)
BUCKET_BILLED = Counter(
    "dpa_bucket_billed_micros", "Charged for clicks, by bucket", _BUCKET, registry=_COUNTED
)


@dataclass(frozen=True, eq=False)
class _Readings(Collector):
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def exposition(gauges: Iterable[Metric]) -> bytes:
    shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
    counted = multiprocess.MultiProcessCollector(None) if shared else _COUNTED  # type: ignore[no-untyped-call]
    return generate_latest(_Readings([*counted.collect(), *gauges]))
