from pathlib import Path

import pytest
from hypothesis import settings

import dpa_tasks  # noqa: F401  (turns telemetry off before any test imports MLflow)
from dpa_core.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def workspace(tmp_path):
    return Workspace.create(tmp_path / "workspace")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data (see docs/real-data.md)")
    return folder
