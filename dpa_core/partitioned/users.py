"""Which partition an event belongs to."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from dpa_core.hashing import stable_hash
from dpa_core.partitioned.cluster import Parcel

_SEED = 0x5041_5254
"""Apart from the hashes that place users in buckets and in timelines."""


def partition_of(events: pl.DataFrame, partitions: int) -> pl.Series:
    """All of a user's events share one. Those with no user have no history, and spread by their `_key`."""
    hashes = events["_key"].to_numpy()
    if "user_id" in events:
        users = events["user_id"]
        hashes = np.where(users.is_null().to_numpy(), hashes, stable_hash(users, _SEED))
    return pl.Series(hashes % np.uint64(partitions), dtype=pl.Int32)


def by_user(events: pl.DataFrame, label: str, partitions: int) -> Iterator[Parcel]:
    return addressed(events, label, partition_of(events, partitions))


def addressed(rows: pl.DataFrame, label: str, places: pl.Series) -> Iterator[Parcel]:
    parts = rows.with_columns(_to=places).partition_by("_to", as_dict=True, include_key=False)
    return (Parcel(place, label, part) for (place,), part in parts.items())
