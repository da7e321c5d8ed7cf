import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from alembic import command

from dpa_core.store import id_index, merge, migrations, row_groups
from dpa_core.store.batches import Origin
from dpa_core.workspace import Workspace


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


@pytest.fixture
def of_format(tmp_path):
    def workspace(number):
        """As the release that wrote this format left it."""
        home = shutil.copytree(Path(__file__).with_name(f"format_{number}"), tmp_path / "workspace")
        with sa.create_engine(f"sqlite:///{home / 'dpa.db'}", poolclass=sa.NullPool).begin() as connection:
            command.upgrade(migrations.configuration(connection), str(number))
            for statement in (home / "rows.sql").read_text().splitlines():
                connection.exec_driver_sql(statement)
        return Workspace.open(home)

    return workspace
