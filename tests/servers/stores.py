"""Workspaces on PostgreSQL and S3, and tests that run both on those and on the embedded stores."""

import shutil

import pytest
from hypothesis import settings

from dpa_core.workspace import Workspace

on_both = pytest.mark.usefixtures("new_workspace")
"""Marks a contract: the test's `workspace` is embedded once, and once on PostgreSQL and S3."""


def shared_in(home, database, files):
    """The same two addresses in another folder make a second worker."""
    home.mkdir(exist_ok=True)
    (home / "dpa.toml").write_text(f'stores = {{database = "{database}", files = "{files}"}}\n')
    return Workspace.open(home)


@pytest.fixture
def shared_workspace(tmp_path, postgres_url, s3_url):
    return shared_in(tmp_path / "workspace", postgres_url, s3_url)


@pytest.fixture
def shared_registry(tmp_path, _empty_mlflow_store, monkeypatch):
    """One MLflow store for all the test's workspaces, outside their folders."""
    path = shutil.copy(_empty_mlflow_store, tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{path}")


@pytest.fixture(scope="session")
def _reused_database(postgres_server):
    """Making a database costs more than most of these tests do."""
    return postgres_server.new_database()


@pytest.fixture(params=["embedded", "shared"])
def new_workspace(request, tmp_path_factory):
    """Each call makes an empty one, in place of the last."""
    if request.param == "embedded":
        return lambda: Workspace.create(tmp_path_factory.mktemp("workspace"))
    database, s3, _ = map(request.getfixturevalue, ("_reused_database", "s3_server", "s3_url"))

    def make():
        import psycopg

        with psycopg.connect(database, autocommit=True) as connection:
            connection.execute("DROP SCHEMA IF EXISTS dpa CASCADE")
        return shared_in(tmp_path_factory.mktemp("workspace"), database, s3.new_prefix())

    return make


@pytest.fixture
def examples(request):
    """Hypothesis's settings for a contract. An example costs several times more on the shared stores."""
    share = 4 if request.node.callspec.params["new_workspace"] == "shared" else 1
    return lambda count: settings(max_examples=count // share)


def stored(workspace, folder, ending=""):
    return [file.name for file in workspace.files.walk(folder) if file.name.endswith(ending)]


def put(files, name, content):
    with files.create(name) as file:
        file.write(content.encode() if isinstance(content, str) else content)
