"""An event's key: a hash of its content, whatever file, order and format it came in."""

from functools import lru_cache
from typing import cast

import numpy as np
import polars as pl

from dpa_core.hashing import Hashes, mix, stable_hash


def content_keys(events: pl.DataFrame) -> Hashes:
    """A sum over each row's cells, so neither the order of columns nor blank ones matter."""
    total = np.zeros(events.height, np.uint64)
    for column in events:
        if column.null_count() == len(column):
            continue
        seed = _hash_of(column.name)
        if column.dtype == pl.String:
            cells = stable_hash(column, seed)
        else:
            cells = _mixed(column.cast(pl.Int64).fill_null(0).to_numpy().view(np.uint64) ^ np.uint64(seed))
        if column.dtype == pl.Boolean:  # false is as blank
            cells *= column.fill_null(False).to_numpy()
        elif column.has_nulls():
            cells *= column.is_not_null().to_numpy()
        total += cells
    return _mixed(total)


def keys_of_repeats(keys: Hashes, occurrence: Hashes) -> Hashes:
    """Distinct keys for the second and later of equal rows. Mixed, so they do not train back to back."""
    return _mixed(keys ^ _mixed(occurrence))


def keys_of_implied(keys: Hashes) -> Hashes:
    return _mixed(keys ^ np.uint64(_hash_of("_implied")))


def fingerprint_part(keys: Hashes) -> Hashes:
    """Adding these up over a file's chunks gives 128 bits that do not depend on the order of rows."""
    return np.array([keys.sum(), _mixed(keys).sum()], np.uint64)


def _mixed(values: Hashes) -> Hashes:
    return cast(Hashes, mix(cast(np.uint64, values)))


@lru_cache(maxsize=4096)
def _hash_of(name: str) -> int:
    return int(stable_hash(pl.Series([name]))[0])
