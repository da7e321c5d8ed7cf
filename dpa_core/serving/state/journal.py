"""Acknowledged events, on their way to the event store."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from uuid import uuid4

import polars as pl

from dpa_core.campaigns.advertisers import micros
from dpa_core.errors import DpaError, Unavailable
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.feeds.kinds import KINDS
from dpa_core.serving.state.interface import State
from dpa_core.store.events import EventStore, Selection

log = logging.getLogger(__name__)

SOURCE = "ad server"
"""What `dpa batches` shows in place of a file's name."""

_BATCH_EVENTS = 100_000


@dataclass(frozen=True)
class Arrival:
    kind: str
    advertiser_id: str
    product_id: str
    cost_micros: int | None
    batch: int | None
    """None while it is in the journal."""


def drain(state: State, store: EventStore, currency: str) -> None:
    """Stores what the journal held when this began. After a kill, ingest takes the repeats as duplicates."""
    with suppress(Unavailable):  # a back end that is too full to take more can still be emptied
        state.mend()
    with state.lock("journal"):
        for events in state.take_waiting(_BATCH_EVENTS):
            by_kind = defaultdict(list)
            for kind, event in events:
                by_kind[kind].append(event)
            for kind in filter(by_kind.__contains__, KINDS):  # each before the kinds that point to it
                _store(store, kind, pl.DataFrame(by_kind[kind], infer_schema_length=None), currency)


def arrivals(state: State, store: EventStore, impression_ids: Sequence[str]) -> list[Arrival]:
    """These impressions and their clicks, clicks first."""
    found = {}
    # Before the store, or one on its way would be in neither.
    for kind, event in state.newest_waiting(("impressions", "clicks"), _BATCH_EVENTS):
        if event["event_id"] in impression_ids:
            cost = micros(Decimal(event["cost"])) if "cost" in event else None
            found[kind, event["event_id"]] = Arrival(
                kind, event["advertiser_id"], event["product_id"], cost, None
            )
    columns, everything = (
        ["advertiser_id", "product_id", "cost_micros", "_batch"],
        Selection(store.newest_batch()),
    )
    for kind in ("impressions", "clicks"):
        stored = store.find(kind, pl.Series(impression_ids, dtype=pl.String), columns, everything)
        found |= {
            (kind, row[0]): Arrival(kind, *row[1:]) for row in stored.select("event_id", *columns).rows()
        }
    return [found[key] for key in sorted(found)]


def _store(store: EventStore, kind: str, events: pl.DataFrame, currency: str) -> None:
    """Events that ingest refuses, as after the clock has jumped, must not hold up all that follow."""
    try:
        ingest_frame(store, kind, events, currency, SOURCE)
    except Unavailable:
        raise
    except DpaError as error:
        name = f"inbox/refused/{kind}/ad-server-{uuid4().hex[:8]}.jsonl"
        with store.files.create(name) as file:
            events.write_ndjson(file)
        log.warning("%s The events are in %s.", error, store.files.locate(name))
