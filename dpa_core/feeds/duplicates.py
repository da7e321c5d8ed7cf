"""Telling new data from what is already stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dpa_core.errors import DpaError
from dpa_core.feeds.kinds import PAYLOAD_DIGEST
from dpa_core.feeds.staging import Piece, Staging
from dpa_core.hashing import Hashes, in_both
from dpa_core.store.batch_log import Load
from dpa_core.store.batches import Origin
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.tombstones import Tombstones


@dataclass(frozen=True)
class Distinct:
    """What is left of some events once copies of an id are taken out."""

    events: pl.DataFrame
    conflicts: pl.Series
    """The id of each copy whose content differed from the one that is kept."""
    earlier_batches: frozenset[int] = frozenset()
    """Those that hold ids which were taken out."""
    forgotten: int = 0
    """How many rows were taken out as forgotten users'."""


def earlier_load(stores: Sequence[EventStore], origin: Origin) -> Load | None:
    """The batch that already holds this data. Refuses a file that was read in another way before.

    Its rows would look new, and be counted twice.
    """
    earlier = [load for store in stores for load in store.loads_like(origin)]
    for load in earlier:
        other = load.origin
        # Read the same way, a file can still give more rows than before: those that lay in the future.
        same_way = (
            other.mapping_digest == origin.mapping_digest and other.advertiser_id == origin.advertiser_id
        )
        if other.fingerprint == origin.fingerprint or same_way:
            return load
    for load in earlier:
        other = load.origin
        if other.advertiser_id == origin.advertiser_id or None in (other.advertiser_id, origin.advertiser_id):
            raise DpaError(
                f"{origin.source} was already loaded (as {other.source}) with a different mapping or "
                "options. Loading it again would count its events twice. To read it this way, first run "
                f"`dpa retract {load.batch}`; to add rows that were rejected, put only those in a file."
            )
    return None


@dataclass(frozen=True)
class Sieve:
    """Decides which of one file's rows are stored."""

    stores: Sequence[EventStore]
    kind: str
    tombstones: Tombstones
    earlier: Load | None

    def stored_ids(self, staging: Staging) -> Hashes:
        """In order, the hashes of the file's ids that a store may hold."""
        if self.earlier or not any("event_id" in piece.columns for piece in staging.pieces):
            return np.empty(0, np.uint64)
        found = [store.known_ids(self.kind, staging.identities) for store in self.stores]
        return np.sort(np.concatenate(found))

    def passes_whole(self, piece: Piece, stored_ids: Hashes) -> bool:
        """Whether `new_events` would certainly keep every row. It reads little or nothing to tell."""
        if self.earlier or len(in_both(piece.identities, stored_ids)):
            return False
        markers = self.tombstones.hashes.keys() & set(piece.columns)
        return not (markers and self.tombstones.cover(piece.read(markers)).any())

    def new_events(self, distinct: Distinct) -> Distinct:
        theirs = self.tombstones.cover(distinct.events)
        events = distinct.events.filter(~theirs) if theirs.any() else distinct.events
        if self.earlier and self.earlier.incomplete:
            # Rows without an id were never left out, and those behind the horizon would undo retention.
            horizon = self.stores[0].horizon(self.kind) or 0
            events = events.drop_nulls("event_id").filter(pl.col("timestamp") >= horizon)
        elif self.earlier:
            return Distinct(events.clear(), distinct.conflicts.clear(), forgotten=int(theirs.sum()))
        new = _without_stored_ids(self.stores, self.kind, replace(distinct, events=events))
        return replace(new, forgotten=int(theirs.sum()))


def without_their_items(events: pl.DataFrame, copies: pl.Expr) -> pl.DataFrame:
    """A payload's event is a duplicate whole, though it lists other items than the one that is kept."""
    if PAYLOAD_DIGEST not in events:
        return events
    digest = pl.col(PAYLOAD_DIGEST)
    return events.filter(digest.is_null() | ~digest.is_in(digest.filter(copies).drop_nulls().implode()))


def _without_stored_ids(stores: Sequence[EventStore], kind: str, distinct: Distinct) -> Distinct:
    """An implied click has its impression's id, which an explicit click is free to use as well."""
    events, conflicts = distinct.events, [distinct.conflicts]
    earlier_batches: set[int] = set()
    for store in stores:
        stored = store.find(kind, events["event_id"], [], Selection(store.newest_batch()))
        stored = stored.filter(~stored["_implied"]).select("event_id", "_batch", stored_key="_key")
        if not stored.is_empty():
            copies = events.select("event_id", "_key").join(stored, on="event_id")
            conflicts.append(copies.filter(pl.col("_key") != pl.col("stored_key"))["event_id"])
            events = without_their_items(events, pl.col("event_id").is_in(conflicts[-1].implode()))
            events = events.join(stored, on="event_id", how="anti")
            earlier_batches.update(stored["_batch"].unique())
    return Distinct(events, pl.concat(conflicts), frozenset(earlier_batches))
