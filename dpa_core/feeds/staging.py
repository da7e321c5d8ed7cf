"""A file's good rows, parked on disk until the whole file has been judged.

They are parked as the event files that they will be, so a chunk with nothing to take out is written once.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from dpa_core.feeds.implied import with_implied, with_times_as_text
from dpa_core.feeds.keys import content_keys, fingerprint_part
from dpa_core.hashing import Hashes, stable_hash
from dpa_core.side_by_side import side_by_side
from dpa_core.store.event_file import Draft, write_draft


@dataclass(frozen=True)
class Piece:
    """One chunk. It keeps 8 bytes a row in memory."""

    drafts: Sequence[Draft]
    """Of its events, and then of those that they imply."""
    identities: Hashes
    """In order."""
    sums: Hashes
    """Its part of the fingerprint."""

    @property
    def columns(self) -> Sequence[str]:
        return self.drafts[0].columns

    def read(self, columns: Iterable[str]) -> pl.DataFrame:
        """Those of the columns that it has, and `event_id` in any case."""
        wanted = [name for name in self.columns if name in {*columns, "event_id"}]
        events = pl.read_parquet(self.drafts[0].path, columns=wanted, glob=False, hive_partitioning=False)
        return events if "event_id" in events else events.with_columns(event_id=pl.lit(None, pl.String))


class Staging:
    def __init__(self, kind: str, folder: Path, chunks: Iterable[pl.DataFrame]) -> None:
        """Takes chunks of cleaned events. Some are written while the next is read."""
        self.kind = kind
        self._folder = folder
        self.pieces = side_by_side(self._park, (events for events in chunks if not events.is_empty()))
        self.rows = sum(len(piece.identities) for piece in self.pieces)

    @property
    def fingerprint(self) -> str:
        sums = np.sum([piece.sums for piece in self.pieces], axis=0)
        return f"{self.rows}-{sums[0]:016x}{sums[1]:016x}"

    @cached_property
    def identities(self) -> Hashes:
        """Of all rows, in order."""
        hashes = np.concatenate([piece.identities for piece in self.pieces])
        hashes.sort()
        return hashes

    def _park(self, events: pl.DataFrame) -> Piece:
        keys = content_keys(events)
        events = with_times_as_text(self.kind, events).with_columns(_key=keys)
        drafts = [write_draft(self._folder, *stored) for stored in with_implied(self.kind, events)]
        return Piece(drafts, np.sort(identities(events)), fingerprint_part(keys))


def identities(events: pl.DataFrame) -> Hashes:
    """The hash of each row's id, or its key if it has none."""
    keys = events["_key"].to_numpy()
    if "event_id" not in events:
        return keys
    ids = events["event_id"]
    return np.where(ids.is_null(), keys, stable_hash(ids)) if ids.has_nulls() else stable_hash(ids)
