"""Removing users' events from every event file.

Tombstones are committed first and decide all the rest, so a repeat finishes what a kill interrupted.
"""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from dpa_core.store import row_groups
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.files import Rows
from dpa_core.store.id_index import extend_indexes
from dpa_core.store.listing import list_file, unlist_files
from dpa_core.store.revisions import raise_revision
from dpa_core.store.rewriting import ListedFile, events_of, listed_files, write_file
from dpa_core.store.schema.events import event_files, event_parts
from dpa_core.store.sweeping import remove_unlisted
from dpa_core.store.tombstones import Tombstones, bury, marker_columns

_POINTERS = {"impressions": "impression_id", "clicks": "click_id"}
"""The column by which other events point to each kind. Targets come before what points to them."""


def forget_events(store: EventStore, users: pl.Series) -> dict[str, int]:
    """Returns how many events of each kind went, implied ones included."""
    with store.writing(alone=True):
        with store.database.write() as connection:
            bury(connection, "user_id", users)
        stored: dict[str, list[str]] = defaultdict(list, {kind: [] for kind in _POINTERS})
        for file in store.files.walk("events"):
            if file.name.endswith(".parquet") and file.name.count("/") == 3:
                stored[file.name.split("/")[1]].append(file.name)
        removed = {kind: _forget_kind(store, kind, names) for kind, names in stored.items()}
        remove_unlisted(store)
    return {kind: events for kind, events in removed.items() if events}


def _forget_kind(store: EventStore, kind: str, names: list[str]) -> int:
    """The names are of unlisted files too: a standing click may point to a retracted impression."""
    tombstones = store.tombstones(kind)
    listed = {file.name: file for file in listed_files(store, event_files.c.kind == kind)}
    affected, event_ids = [], [pl.Series(dtype=pl.String)]
    schema = pl.Schema(dict.fromkeys(["event_id", *marker_columns(kind)], pl.String))
    for name in names:
        try:
            markers = store.files.read_rows([Rows(name)], schema)
        except (pl.exceptions.PolarsError, pa.ArrowInvalid):
            if name in listed:
                raise
            continue  # cut off by a kill
        if len(theirs := markers.filter(tombstones.cover(markers))):
            event_ids.append(theirs["event_id"].drop_nulls())
            affected += [listed[name]] if name in listed else []
    if kind in _POINTERS:
        own_ids = _not_others(store, kind, pl.concat(event_ids), tombstones)
        with store.database.write() as connection:
            bury(connection, _POINTERS[kind], own_ids)
    removed = sum(_rewrite(store, file, tombstones) for file in affected)
    extend_indexes(store.database, store.files, kind)
    return removed


def _not_others(store: EventStore, kind: str, event_ids: pl.Series, tombstones: Tombstones) -> pl.Series:
    """Less those that lead to someone else's event: retractions free ids, and implied clicks share them."""
    found = store.find(kind, event_ids, marker_columns(kind), Selection(store.newest_batch()))
    targets = found.sort("_implied").unique("event_id", keep="first")
    others = targets.filter(~tombstones.cover(targets))["event_id"]
    return event_ids.filter(~event_ids.is_in(others.implode()))


def _rewrite(store: EventStore, old: ListedFile, tombstones: Tombstones) -> int:
    parts: list[dict[str, int]] = []

    def kept() -> Iterator[pl.DataFrame]:
        time = pl.col("timestamp")
        for chunk in events_of(store, [old]):
            for group in chunk.filter(~tombstones.cover(chunk)).iter_slices(row_groups.ROW_GROUP_ROWS):
                by_batch = group.group_by(batch="_batch")
                parts.extend(
                    by_batch.agg(rows=pl.len(), first_time=time.min(), last_time=time.max()).to_dicts()
                )
                yield group

    new = write_file(store.files, old.kind, kept())
    removed = old.events - (new.rows if new else 0)
    with store.database.write() as connection:
        if new:
            batches = [part["batch"] for part in parts]
            file_id = list_file(connection, new, min(batches), max(batches))
            connection.execute(event_parts.insert().values(file=file_id, kind=old.kind), parts)
        unlist_files(connection, [old.id])
        if removed:
            raise_revision(connection, "forgetting")
    return removed
