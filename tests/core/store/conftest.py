import numpy as np
import polars as pl
import pytest

from dpa_core.store import id_index, merge, row_groups
from dpa_core.store.batches import Origin


@pytest.fixture
def small_sizes(monkeypatch):
    """Lets a few dozen events reach row groups, chunks, merges on disk and shared indexes."""
    monkeypatch.setattr(row_groups, "ROW_GROUP_ROWS", 3)
    monkeypatch.setattr(row_groups, "CHUNK_ROWS", 8)
    monkeypatch.setattr(merge, "MAX_WAITING_ROWS", 7)
    monkeypatch.setattr(id_index, "MAX_UNINDEXED_FILES", 2)
    monkeypatch.setattr(id_index, "MAX_UNINDEXED_ROWS", 10)


@pytest.fixture
def origin():
    return lambda kind: Origin(kind, "test", "", None, "", None)


@pytest.fixture
def add(origin):
    def add(store, times, kind="clicks", **columns):
        """Commits one batch, and returns its events as a scan should give them."""
        keys = np.random.default_rng(store.newest_batch()).integers(0, 2**64, len(times), np.uint64)
        events = pl.DataFrame({"timestamp": times, "_key": keys, **columns})
        with store.new_batch(kind) as writer:
            writer.add(kind, events)
            batch = writer.commit(origin(kind))
        return events.with_columns(_batch=pl.lit(batch, pl.Int64))

    return add
