"""Workspaces on PostgreSQL and S3, and tests that run both on those and on the embedded stores."""

import pytest

from dpa_core.workspace import Workspace


def shared_in(home, database, files):
    """The same two addresses in another folder make a second worker."""
    home.mkdir(exist_ok=True)
    (home / "dpa.toml").write_text(f'stores = {{database = "{database}", files = "{files}"}}\n')
    return Workspace.open(home)


@pytest.fixture
def shared_workspace(tmp_path, postgres_url, s3_url):
    return shared_in(tmp_path / "workspace", postgres_url, s3_url)


@pytest.fixture(params=["embedded", "shared"])
def new_workspace(request, tmp_path_factory):
    """Each call makes an empty one. A module whose `workspace` is one of these is a contract of both."""
    if request.param == "embedded":
        yield lambda: Workspace.create(tmp_path_factory.mktemp("workspace"))
        return
    postgres, s3, _ = map(request.getfixturevalue, ("postgres_server", "s3_server", "s3_url"))
    databases = []

    def make():
        databases.append(postgres.new_database())
        return shared_in(tmp_path_factory.mktemp("workspace"), databases[-1], s3.new_prefix())

    yield make
    for url in databases:
        postgres.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def stored(workspace, folder, ending=""):
    return [file.name for file in workspace.files.walk(folder) if file.name.endswith(ending)]


def put(files, name, content):
    with files.create(name) as file:
        file.write(content.encode() if isinstance(content, str) else content)
