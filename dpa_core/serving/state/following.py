"""Keeping users' history in step with the event store, which files and the inbox also feed.

New batches are copied as they come. When stored events read differently than they did, as after a
retraction, a new sweep copies all of them over the old rows, and then deletes the rows that it did not reach.
"""

import json
from collections.abc import Iterator, Sequence

import polars as pl

from dpa_core.catalog.described import DescribedEvents
from dpa_core.features.history import LONGEST_SPAN
from dpa_core.features.past import REMEMBERED
from dpa_core.features.stored import past_events
from dpa_core.serving.state.forgetting import copy_tombstones
from dpa_core.serving.state.interface import Following, Row, State, Transaction
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.links import MAX_SKEW


def follow(state: State, store: DescribedEvents, now: int) -> None:
    state.mend()
    with state.lock("history"):
        reached, sweep, basis = state.following()
        newest, wanted = store.newest_batch(), _basis(store)
        if afresh := basis != wanted:
            reached, sweep = 0, sweep + 1
            copy_tombstones(state, store)
        elif reached == newest:
            return
        for kind in REMEMBERED:
            for events in _arrivals(store, kind, Selection(newest, now - LONGEST_SPAN, after_batch=reached)):
                _copy(state, kind, events, sweep)
        if afresh:
            state.drop_unswept(sweep)
        state.note_following(Following(newest, sweep, wanted))


def _basis(store: DescribedEvents) -> str:
    """What makes stored events read as they do. A first catalog describes earlier ones too."""
    return json.dumps([len(store.retractions()), store.pixel_rules(), store.first_catalogs()], sort_keys=True)


def _arrivals(store: EventStore, kind: str, new: Selection) -> Iterator[pl.DataFrame]:
    columns = ["user_id", "event_id", *REMEMBERED[kind][1:]]
    yield from past_events(store, kind, columns, new)
    if kind == "clicks" and new.after_batch and (shown := store.span("impressions", new)):
        # Earlier batches may hold clicks that waited for these impressions.
        since = Selection(new.batch, shown[0] - MAX_SKEW)
        waited = store.read("clicks", ["impression_id"], Selection(new.after_batch, since.start))
        if store.find("impressions", waited["impression_id"], [], new).height:
            yield from past_events(store, kind, columns, since)


def _copy(state: State, kind: str, events: pl.DataFrame, sweep: int) -> None:
    identity = pl.coalesce("event_id", pl.col("_key").cast(pl.String))
    rows = events.drop_nulls("user_id").select("user_id", identity, pl.lit(sweep), *REMEMBERED[kind])
    for some in rows.sort("user_id").iter_slices(state.rows_per_commit):
        state.commit(_remember, kind, some.rows())


def _remember(transaction: Transaction, kind: str, rows: Sequence[Row]) -> None:
    transaction.remember(kind, rows)
