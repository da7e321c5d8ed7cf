import tomllib

import pytest

from dpa_core.feeds import source
from dpa_core.feeds.cleaning import Reading
from dpa_core.feeds.ingest import ingest_path
from dpa_core.feeds.kinds import KINDS
from dpa_core.feeds.mapping import Mapping
from dpa_core.store.events import Selection


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load(workspace, write):
    """Ingests text or bytes as a file, with a mapping given as TOML text."""

    def load(content, kind="impressions", mapping="", name="log.csv", **options):
        reading = Reading(KINDS[kind], Mapping.model_validate(tomllib.loads(mapping)), **options)
        return ingest_path([workspace.events], write(content, name), reading)

    return load


@pytest.fixture
def stored(workspace):
    """All stored events of a kind, in order, with all their columns."""

    def stored(kind="impressions"):
        store = workspace.events
        batch = store.newest_batch()
        return store.read(kind, sorted(store.columns(kind, batch)), Selection(batch)).sort(
            "timestamp", "_key"
        )

    return stored


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 2)
