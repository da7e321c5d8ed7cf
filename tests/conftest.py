import logging
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from dpa_core.workspace import Workspace
from dpa_tasks.cli.app import main
from dpa_tasks.registry.tracking import initialise_store

pytest_plugins = ["tests.servers.postgres", "tests.servers.redis", "tests.servers.s3", "tests.servers.stores"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_log_levels():
    """A command that runs in this process sets them as if the process ended with it."""
    yield
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("dpa_"):
            logging.getLogger(name).setLevel(logging.NOTSET)


@pytest.fixture
def workspace(request, tmp_path):
    if "new_workspace" in request.fixturenames:  # the test is `on_both` back ends
        return request.getfixturevalue("new_workspace")()
    return Workspace.create(tmp_path / "workspace")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data (see docs/real-data.md)")
    return folder


@pytest.fixture(scope="session")
def _empty_mlflow_store(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("mlflow"))
    initialise_store(workspace)
    return workspace.home / "mlflow.db"


@pytest.fixture
def tracked(workspace, _empty_mlflow_store, monkeypatch):
    """A workspace with a real MLflow store, copied because making one takes seconds."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    shutil.copy(_empty_mlflow_store, workspace.home)
    return workspace


@pytest.fixture
def dpa(tracked, capsys, monkeypatch):
    """Runs the command line in this process, on the `tracked` workspace."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["dpa", *map(str, arguments), "--home", str(tracked.home)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    return run


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold the time, and every test process must give a test the same name."""
    return argname if isinstance(val, bytes) else None
